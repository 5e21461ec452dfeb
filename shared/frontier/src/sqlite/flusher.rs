//! Sends the write-ahead log to the disk in the background. A checkpoint, which every step waits for,
//! then has little of it left to sync.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::thread::{Builder, JoinHandle};

/// About a tenth of those between two checkpoints of a busy crawl.
const ROWS: u64 = 5000;

pub(super) struct Flusher {
    log: PathBuf,
    flushed_rows: u64,
    running: Option<JoinHandle<()>>,
}

impl Flusher {
    pub(super) fn of(database: &Path) -> Self {
        let mut log = database.as_os_str().to_owned();
        log.push("-wal");
        Self { log: log.into(), flushed_rows: 0, running: None }
    }

    /// `changed_rows` counts from when the database was opened.
    pub(super) fn keep_up_with(&mut self, changed_rows: u64) {
        if changed_rows >= self.flushed_rows + ROWS
            && self.running.as_ref().is_none_or(JoinHandle::is_finished)
        {
            // SQLite holds no lock on the log that closing it could drop, and its own sync reports any error.
            let log = self.log.clone();
            let flush = move || drop(File::open(log).and_then(|log| log.sync_data()));
            (self.flushed_rows, self.running) = (changed_rows, Builder::new().spawn(flush).ok());
        }
    }
}
