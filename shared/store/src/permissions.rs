//! Who may read a store in a folder: its owner, and the folder's group if that may write to it.
//!
//! The umask has no say, and the store's own folder is never changed, since it may hold other things.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown, lchown};
use std::path::Path;

use rustix::fs::OFlags;

const OWNER: u32 = 0o700;
const GROUP: u32 = 0o070;
const OTHERS: u32 = 0o007;
const READ_AND_WRITE: u32 = 0o666;
const WRITE: u32 = 0o222;
/// On a folder: what is made in it gets its group.
const SET_GROUP: u32 = 0o2000;

/// Closing these to others closes all that is in them, however much that is.
const FOLDERS: [&str; 7] = ["warc", "jobs", "journal", "incremental", "tenants", "fleets", "open"];
pub const DATABASE: &str = "frontier.sqlite";
pub const CRAWL_LOCK: &str = "crawl.lock";
pub const SERVE_LOCK: &str = "serve.lock";
/// Those of `serve`: the key that it made, and the jobs that each `Idempotency-Key` has made.
pub const API_KEY: &str = "api-key";
pub const REPLAYS: &str = "replays.sqlite";
/// SQLite makes them with the database's mode and owner.
const DATABASE_COMPANIONS: [&str; 2] = ["frontier.sqlite-wal", "frontier.sqlite-shm"];

/// The users of one store.
#[derive(Clone, Copy)]
pub struct Access {
    /// Whose `store.json` it is, once there is one.
    owner: Option<u32>,
    group: Option<u32>,
}

/// A folder that anybody may write to, such as `/tmp`, says nothing of its group.
fn is_shared(folder_mode: u32) -> bool {
    folder_mode & GROUP & WRITE != 0 && folder_mode & OTHERS & WRITE == 0
}

/// Makes the store's own folder, unless it is there.
pub(crate) fn create_root(root: &Path) -> io::Result<()> {
    root.parent().map(fs::create_dir_all).transpose()?;
    DirBuilder::new().recursive(true).mode(OWNER).create(root)
}

impl Access {
    pub fn of(root: &Path) -> io::Result<Self> {
        let folder = fs::metadata(root)?;
        let owner = fs::metadata(root.join("store.json")).ok().map(|identity| identity.uid());
        Ok(Self { owner, group: is_shared(folder.mode()).then(|| folder.gid()) })
    }

    /// Fails if it exists.
    pub(crate) fn create_file(self, path: &Path) -> io::Result<File> {
        let mode = OWNER & READ_AND_WRITE;
        let file = File::options().read(true).write(true).create_new(true).mode(mode).open(path)?;
        self.hand_over(&file, (OWNER | GROUP) & READ_AND_WRITE);
        Ok(file)
    }

    /// Makes an empty file, unless there is one.
    pub fn ensure_file(self, path: &Path) -> io::Result<()> {
        match self.create_file(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            created => created.map(drop),
        }
    }

    /// Makes a folder in one that exists, unless it is there.
    pub(crate) fn ensure_folder(self, path: &Path) -> io::Result<()> {
        match DirBuilder::new().mode(OWNER).create(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(()),
            created => created?,
        }
        // A link that was put in its place must not make root give away another folder.
        let no_link = (OFlags::NOFOLLOW | OFlags::DIRECTORY).bits().cast_signed();
        let folder = File::options().read(true).custom_flags(no_link).open(path)?;
        self.hand_over(&folder, OWNER | GROUP | SET_GROUP);
        Ok(())
    }

    /// Opens something new and private to the store's users. Where the system refuses, it stays private.
    fn hand_over(self, new: &File, shared_mode: u32) {
        // Only root can, and must, or one command under sudo would lock the fleet out.
        let _ = fchown(new, self.owner, None);
        if self.group.is_some() && fchown(new, None, self.group).is_ok() {
            let _ = new.set_permissions(Permissions::from_mode(shared_mode));
        }
    }

    /// SQLite gives the files beside a database the group of whoever opened it.
    pub fn share_database(self, root: &Path) {
        for name in DATABASE_COMPANIONS {
            let _ = lchown(root.join(name), None, self.group);
        }
    }

    /// Closes a store that others can read. Only a file's owner can, so the rest waits for that user's turn.
    pub fn close_to_others(self, root: &Path) {
        for name in DATABASE_COMPANIONS.into_iter().chain([DATABASE, CRAWL_LOCK]) {
            let _ = self.narrow(&root.join(name));
        }
        // It goes last, and so tells whether the rest has been done. A new store's is private from the
        // start, which spares the folders that were there before it.
        let identity = root.join("store.json");
        if fs::metadata(&identity).is_ok_and(|file| file.mode() & self.outsiders() != 0) {
            let failures = FOLDERS.iter().filter(|name| self.narrow(&root.join(name)).is_err()).count();
            if failures == 0 {
                let _ = self.narrow(&identity);
            }
        }
    }

    fn outsiders(self) -> u32 {
        if self.group.is_some() { OTHERS } else { GROUP | OTHERS }
    }

    /// By its path: closing a database's file would drop the locks that this process has on it.
    fn narrow(self, path: &Path) -> io::Result<()> {
        match fs::metadata(path) {
            Ok(found) if found.mode() & self.outsiders() != 0 => {
                fs::set_permissions(path, Permissions::from_mode(found.mode() & !self.outsiders()))
            }
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_shared_if_its_group_may_write_to_it_and_others_may_not() {
        assert!([0o770, 0o775, 0o2770, 0o2775].into_iter().all(is_shared));
        assert!(![0o700, 0o750, 0o755, 0o2755, 0o777, 0o1777].into_iter().any(is_shared));
    }
}
