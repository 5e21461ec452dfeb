//! A store in a folder. Each writer appends to a WARC file of its own.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tempfile::NamedTempFile;

use crate::identity::{Provenance, Signature, signed_warc_name};
use crate::objects::{Objects, WarcWriter};
use crate::permissions::{self, Access};
use crate::spool::Spool;

/// The size that the WARC standard suggests.
const WARC_FILE_SIZE: u64 = 1_000_000_000;
/// `gc` frees only whole files that are closed.
const WARC_FILE_AGE: Duration = Duration::from_hours(1);
/// Holds a note for each WARC file that is being written. Its writer keeps the note locked.
pub(crate) const OPEN_FILES: &str = "open";
/// Starts the name of a file in the root that is not yet in its place.
const DRAFT: &str = ".mosey-draft-";

pub(crate) struct Folder {
    root: PathBuf,
}

impl Folder {
    pub(crate) fn new(root: PathBuf) -> Self {
        Self { root }
    }
}

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Makes the name of a new file durable, with those of the folders between it and the root.
fn sync_folders(root: &Path, name: &str) -> io::Result<()> {
    Path::new(name).ancestors().skip(1).try_for_each(|folder| File::open(root.join(folder))?.sync_all())
}

/// Makes the folders on the way to a file. Only `store.json` creates the root: a root that has gone is an
/// unmounted disk, not a new store.
fn create_folders(root: &Path, name: &str) -> io::Result<Access> {
    if name == "store.json" {
        permissions::create_root(root)?;
    } else {
        fs::metadata(root.join("store.json"))?;
    }
    let access = Access::of(root)?;
    for (end, _) in name.match_indices('/') {
        access.ensure_folder(&root.join(&name[..end]))?;
    }
    Ok(access)
}

fn locked_draft(root: &Path, access: &Access) -> io::Result<NamedTempFile> {
    let draft = tempfile::Builder::new().prefix(DRAFT).make_in(root, |path| access.create_file(path))?;
    draft.as_file().lock().map(|()| draft)
}

/// Those of killed writers, which may hold what has since been deleted or purged. An empty one may be about to be locked.
pub(crate) fn remove_abandoned_drafts(root: &Path) -> io::Result<()> {
    for entry in unless_missing(fs::read_dir(root))?.into_iter().flatten() {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with(DRAFT)
            // It may have moved to its place, or be another user's.
            && let Ok(draft) = File::options().write(true).open(entry.path())
            && draft.metadata()?.len() > 0
            && draft.try_lock().is_ok()
        {
            unless_missing(fs::remove_file(entry.path()))?;
        }
    }
    Ok(())
}

#[async_trait]
impl Objects for Folder {
    async fn put(&self, name: &str, bytes: Vec<u8>, replace: bool) -> io::Result<bool> {
        let root = self.root.clone();
        let name = name.to_owned();
        blocking(move || {
            let access = create_folders(&root, &name)?;
            let path = root.join(&name);
            let mut draft = locked_draft(&root, &access)?;
            draft.write_all(&bytes)?;
            draft.as_file().sync_all()?;
            match if replace { draft.persist(path) } else { draft.persist_noclobber(path) } {
                Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => Err(failed.error),
                put => sync_folders(&root, &name).map(|()| put.is_ok()),
            }
        })
        .await
    }

    async fn get(&self, name: &str, range: Option<Range<u64>>) -> io::Result<Option<Vec<u8>>> {
        let path = self.root.join(name);
        let range = range.unwrap_or(0..u64::MAX);
        blocking(move || {
            let Some(mut file) = unless_missing(File::open(path))? else { return Ok(None) };
            let mut bytes = Vec::new();
            file.seek(SeekFrom::Start(range.start))?;
            file.take(range.end - range.start).read_to_end(&mut bytes)?;
            Ok(Some(bytes))
        })
        .await
    }

    async fn list(&self, name: &str) -> io::Result<Vec<String>> {
        let path = self.root.join(name);
        blocking(move || {
            let entries = unless_missing(fs::read_dir(path))?.into_iter().flatten();
            entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        })
        .await
    }

    async fn size(&self, name: &str) -> io::Result<u64> {
        let path = self.root.join(name);
        blocking(move || Ok(unless_missing(fs::metadata(path))?.map_or(0, |file| file.len()))).await
    }

    async fn remove(&self, name: &str) -> io::Result<()> {
        let path = self.root.join(name);
        // Several processes write feeds at once, and one may have just made the folder.
        let is_in_subfolder = name.matches('/').count() > 1 && !name.starts_with("feeds/");
        blocking(move || {
            unless_missing(fs::remove_file(&path))?;
            // As on S3, the folder of a job or an hour goes with its last file. Until then this fails.
            let _ = path.parent().filter(|_| is_in_subfolder).map(fs::remove_dir);
            Ok(())
        })
        .await
    }

    /// In place, since a writer may be appending to the file.
    async fn blank(&self, name: &str, places: Vec<Range<u64>>) -> io::Result<()> {
        let path = self.root.join(name);
        blocking(move || {
            let Some(file) = unless_missing(File::options().write(true).open(path))? else { return Ok(()) };
            let mut out = BufWriter::with_capacity(256 << 10, &file);
            for Range { start, end } in places {
                // Its writer cuts off a commit that has failed.
                if end <= file.metadata()?.len() {
                    out.seek(SeekFrom::Start(start))?;
                    crate::warc::write_filler(&mut out, end - start)?;
                }
            }
            out.flush()?;
            file.sync_data()
        })
        .await
    }

    fn warc_writer(self: Arc<Self>) -> Box<dyn WarcWriter> {
        Box::new(Appender { root: self.root.clone(), file: None })
    }
}

struct Appender {
    root: PathBuf,
    file: Option<WarcFile>,
}

/// Dropping it cuts off whatever was not committed.
struct WarcFile {
    name: String,
    path: PathBuf,
    file: File,
    committed: u64,
    created: Instant,
    note: PathBuf,
    _lock: File,
}

impl WarcFile {
    fn create(root: &Path) -> io::Result<Self> {
        let name = signed_warc_name(&fs::read(root.join("store.json"))?)?;
        let path = root.join(&name);
        let note = name.replacen("warc", OPEN_FILES, 1).replace(".warc.gz", "");
        let access = create_folders(root, &name)?;
        create_folders(root, &note)?;
        let note = root.join(note);
        // Locked before it has its name, so that nobody takes it for a dead writer's.
        let lock = locked_draft(root, &access)?.persist(&note)?;
        let file = access.create_file(&path).inspect_err(|_| drop(fs::remove_file(&note)))?;
        let warc = Self { name, path, file, committed: 0, created: Instant::now(), note, _lock: lock };
        sync_folders(root, &warc.name)?;
        Ok(warc)
    }

    fn append(&mut self, members: &mut [Spool]) -> io::Result<u64> {
        let mut out = BufWriter::with_capacity(256 << 10, &self.file);
        let header =
            if self.committed == 0 { crate::warc::info_member(&self.name, &[])? } else { Vec::new() };
        out.write_all(&header)?;
        let first = self.committed + header.len() as u64;
        let mut end = first;
        for member in members {
            member.rewind()?;
            end += io::copy(member, &mut out)?;
        }
        out.flush()?;
        self.file.sync_data()?;
        // Writes to a file that was deleted or moved away succeed, and nobody could read them.
        fs::metadata(&self.path)?;
        self.committed = end;
        Ok(first)
    }
}

impl Drop for WarcFile {
    fn drop(&mut self) {
        if cut_to(&self.file, &self.path, self.committed).is_ok() {
            let _ = fs::remove_file(&self.note);
        }
    }
}

fn cut_to(file: &File, path: &Path, length: u64) -> io::Result<()> {
    if length == 0 { unless_missing(fs::remove_file(path)).map(drop) } else { file.set_len(length) }
}

/// Cuts the torn tail off each file whose writer was killed, so that any WARC reader accepts it.
pub(crate) fn mend_abandoned_files(root: &Path) -> io::Result<()> {
    for note in unless_missing(fs::read_dir(root.join(OPEN_FILES)))?.into_iter().flatten() {
        let note = note?;
        if !is_our_note(root, &note)? {
            continue;
        }
        let Some(lock) = unless_missing(File::options().write(true).open(note.path()))? else { continue };
        if lock.try_lock().is_ok() {
            let path = root.join("warc").join(note.file_name()).with_extension("warc.gz");
            if let Some(file) = unless_missing(File::options().read(true).write(true).open(&path))?
                && let Some(whole) = crate::warc::torn_at(&file)?
            {
                cut_to(&file, &path, whole)?;
            }
            unless_missing(fs::remove_file(note.path()))?;
        }
    }
    Ok(())
}

/// The folder may have held other files before it became a store.
fn is_our_note(root: &Path, note: &fs::DirEntry) -> io::Result<bool> {
    let signature = Signature::of(&fs::read(root.join("store.json"))?)?;
    let provenance = signature.provenance(&note.file_name().to_string_lossy());
    let is_empty = unless_missing(note.metadata())?.is_some_and(|file| file.is_file() && file.len() == 0);
    Ok(is_empty && provenance != Provenance::Foreign)
}

#[async_trait]
impl WarcWriter for Appender {
    async fn commit(&mut self, members: &mut Vec<Spool>) -> io::Result<(String, u64)> {
        let root = self.root.clone();
        let file = self.file.take();
        let mut taken = std::mem::take(members);
        let (appended, taken) = blocking(move || {
            let file = file
                .filter(|file| file.committed < WARC_FILE_SIZE && file.created.elapsed() < WARC_FILE_AGE)
                .map_or_else(|| WarcFile::create(&root), Ok);
            Ok((file.and_then(|mut file| Ok((file.append(&mut taken)?, file))), taken))
        })
        .await?;
        *members = taken;
        // After a failure the next commit starts a new file: a failed fsync may have dropped pages.
        let (offset, file) = appended?;
        Ok((self.file.insert(file).name.clone(), offset))
    }

    /// On a fast disk, an fsync for every few bodies would cost as much CPU as packing them.
    fn interval(&self) -> Duration {
        Duration::from_millis(20)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draft_is_removed_only_once_its_writer_has_gone() {
        let root = tempfile::tempdir().unwrap();
        let mut draft = locked_draft(root.path(), &Access::of(root.path()).unwrap()).unwrap();
        draft.write_all(b"a title").unwrap();
        let (writer, path) = draft.keep().unwrap();
        let survives = || remove_abandoned_drafts(root.path()).map(|()| path.exists()).unwrap();

        assert!(survives());
        drop(writer);
        assert!(!survives());
    }
}
