//! Writes a file so that it replaces the old one whole, or not at all.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Seek};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// As many as Linux follows.
const MOST_SYMLINKS: usize = 40;

/// The regular file that a path leads to, which need not exist yet. `None` for what can only be written
/// to in place: a pipe, a device, or an open descriptor such as `/dev/stdout`.
pub(super) fn regular_file(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MOST_SYMLINKS {
        let folder = path.parent().unwrap_or(&path).canonicalize()?;
        if folder.starts_with("/proc") || folder.starts_with("/dev/fd") {
            return Ok(None);
        }
        match fs::symlink_metadata(&path) {
            Ok(found) if found.is_symlink() => path = folder.join(fs::read_link(&path)?),
            Ok(found) => return Ok(found.is_file().then_some(path)),
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Some(path)),
            Err(error) => return Err(error),
        }
    }
    Err(io::Error::other("too many levels of symbolic links"))
}

/// A temporary file, which goes if this is dropped before its `commit`.
pub(super) struct Replacement {
    temporary: NamedTempFile,
    target: PathBuf,
    /// Only then can it be renamed.
    is_beside_target: bool,
}

impl Replacement {
    /// `target` is a `regular_file`.
    pub(super) fn begin(target: PathBuf) -> io::Result<Self> {
        // Opened for writing, since a rename would also replace a file that is read-only.
        let old = match File::options().write(true).open(&target) {
            Ok(file) => Some(file.metadata()?),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        // The umask applies, as to any new file.
        let mode = Permissions::from_mode(if old.is_some() { 0o600 } else { 0o666 });
        let folder = target.parent().unwrap_or(&target);
        match tempfile::Builder::new().prefix(".mosey-").permissions(mode).tempfile_in(folder) {
            Ok(temporary) => {
                old.iter().try_for_each(|old| inherit_access(temporary.as_file(), old))?;
                Ok(Self { temporary, target, is_beside_target: true })
            }
            Err(error) if old.is_some() && forbids_new_names(&error) => {
                Ok(Self { temporary: NamedTempFile::new()?, target, is_beside_target: false })
            }
            Err(error) => Err(error),
        }
    }

    pub(super) fn file(&self) -> &File {
        self.temporary.as_file()
    }

    pub(super) fn would_lose_content(&self) -> bool {
        self.target.metadata().is_ok_and(|old| old.len() > 0)
    }

    pub(super) fn commit(self) -> io::Result<()> {
        let mut temporary = self.temporary;
        if self.is_beside_target {
            match temporary.persist(&self.target) {
                Ok(_) => return Ok(()),
                Err(failed) if forbids_new_names(&failed.error) => temporary = failed.file,
                Err(failed) => return Err(failed.error),
            }
        }
        temporary.rewind()?;
        io::copy(&mut temporary, &mut File::create(&self.target)?).map(drop)
    }
}

/// A file may be writable though its folder is not, or be a mount point, as in a container.
fn forbids_new_names(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem | ErrorKind::ResourceBusy
    )
}

fn inherit_access(file: &File, old: &Metadata) -> io::Result<()> {
    // Only root can give a file away, and others only to their own groups.
    let _ = fchown(file, Some(old.uid()), None);
    let has_old_group = fchown(file, None, Some(old.gid())).is_ok();
    // What the old group was allowed is not for another.
    let mode = old.mode() & if has_old_group { 0o777 } else { 0o707 };
    match file.set_permissions(Permissions::from_mode(mode)) {
        // Such as FAT, which has no permissions.
        Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::Unsupported) => Ok(()),
        set => set,
    }
}
