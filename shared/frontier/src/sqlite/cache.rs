//! The cache index.

use rusqlite::{Result, params};

use super::apply::Apply;
use super::sql::Sql;
use super::state::Tx;
use crate::steps::{CacheChange, ReadCache, ScrubCache};

impl Tx<'_> {
    pub(super) fn read_cache(&self, key: Option<&str>) -> Result<Option<String>> {
        self.db.value("SELECT entry FROM cache WHERE key = ? AND expires > ?", params![key, self.now])
    }

    pub(super) fn change_cache(&self, CacheChange { key, entry, life }: &CacheChange) -> Result<()> {
        match entry {
            Some(entry) => self
                .db
                .run("INSERT OR REPLACE INTO cache VALUES (?, ?, ?)", params![key, entry, self.now + *life]),
            None => self.db.run("DELETE FROM cache WHERE key = ?", [key]),
        }
        .map(drop)
    }
}

impl Apply for ReadCache {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Option<String>> {
        tx.read_cache(Some(&self.key))
    }
}

impl Apply for CacheChange {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<()> {
        tx.change_cache(self)
    }
}

impl Apply for ScrubCache {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<bool> {
        // Free pages still have the records that have moved to the store.
        tx.needs_scrubbing = true;
        tx.db.run(r#"DELETE FROM cache WHERE instr(entry, '"h":')"#, []).map(|_| false)
    }
}
