//! A job's way out of the database, and a WARC file's way out of the store.

use std::time::Duration;

use mosey_model::Time;
use mosey_model::job::Job;
use rusqlite::{Result, params};

use super::apply::Apply;
use super::sql::Sql;
use super::state::Tx;
use super::tickets::EPOCH;
use crate::limits::{CONDEMNED, IDLE, MEMORY, RECORDS_IN_A_FILE};
use crate::steps::{Condemn, Forget, MarkArchived, ReadRecords, Records, Retire, Retired};

/// Rows that one `Retire` removes from a table.
const RETIRED_AT_ONCE: usize = 20_000;

impl Apply for ReadRecords {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Option<Records>> {
        let Some(job) = tx.job(&self.job)?.cloned() else { return Ok(None) };
        let from = self.from.unwrap_or(job.counts.archived);
        let count = if from < job.counts.archived { 0 } else { RECORDS_IN_A_FILE };
        let sql = "SELECT line FROM records WHERE job = ? AND number >= ? ORDER BY number LIMIT ?";
        Ok(Some(Records {
            job,
            epoch: EPOCH,
            lines: tx.db.column(sql, params![self.job, from.cast_signed(), count])?,
        }))
    }
}

impl Apply for MarkArchived {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<()> {
        let is_next = |job: &&Job| {
            (job.round, job.created, EPOCH) == (self.round, self.created, self.epoch)
                && job.counts.archived < self.upto
                && self.upto <= job.counts.settled
        };
        let Some(mut job) = tx.job(&self.job)?.filter(is_next).cloned() else { return Ok(()) };
        tx.db.run(
            "DELETE FROM records WHERE job = ? AND number < ?",
            params![job.id, self.upto.cast_signed()],
        )?;
        job.counts.archived = self.upto;
        if !job.state.has_ended() && job.counts.settled - self.upto < RECORDS_IN_A_FILE.into() {
            tx.db.run("UPDATE jobs SET to_archive = 0 WHERE id = ?", [&job.id])?;
        }
        tx.save_job(job)
    }
}

impl Apply for Retire {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Retired> {
        let cell = tx.jobs.cell(self.job.as_str())?;
        let Some(job) = cell.value.as_ref().filter(|_| cell.expires.is_none()) else {
            return Ok(Retired::Wholly);
        };
        let is_as_seen = (job.round, job.ended, EPOCH) == (self.round, self.ended, self.epoch);
        if !job.state.has_ended() || !is_as_seen || job.counts.archived < job.counts.settled {
            return Ok(Retired::NotYet);
        }
        let has_credentials = job.rules.has_credentials;
        let memory = if job.abandoned { Duration::ZERO } else { MEMORY };
        tx.close_tickets_of(&self.job)?;
        // Its marks go, and a later round must make them again.
        tx.answered.retain(|(job, _)| *job != self.job);
        for sql in [
            "DELETE FROM marks WHERE (job, kind, mark) IN (SELECT * FROM marks WHERE job = ? LIMIT ?)",
            "DELETE FROM known WHERE (job, mark) IN (SELECT job, mark FROM known WHERE job = ? LIMIT ?)",
            "DELETE FROM waiting WHERE (line, place) IN
             (SELECT line, place FROM lines CROSS JOIN waiting ON line = id WHERE job = ? LIMIT ?)",
        ] {
            if tx.db.run(sql, params![self.job, RETIRED_AT_ONCE as i64])? == RETIRED_AT_ONCE {
                return Ok(Retired::InPart);
            }
        }
        for sql in [
            "DELETE FROM turns WHERE job = ?1 AND domain IN (SELECT domain FROM unsettled WHERE job = ?1 AND count > 0)",
            "DELETE FROM naps WHERE sleeper = ?1 AND domain IN (SELECT domain FROM unsettled WHERE job = ?1 AND count > 0)",
            "DELETE FROM ready WHERE domain IN (SELECT domain FROM unsettled WHERE job = ? AND count > 0)
             AND domain NOT IN (SELECT domain FROM turns UNION SELECT domain FROM naps)",
            "DELETE FROM unsettled WHERE job = ?",
            "DELETE FROM taken WHERE job = ?",
            "DELETE FROM redirects WHERE job = ?",
            "DELETE FROM lines WHERE job = ?",
            "DELETE FROM retries WHERE job = ?",
            "DELETE FROM leftovers WHERE job = ?",
            "DELETE FROM jobs WHERE id = ?",
        ] {
            tx.db.run(sql, [&self.job])?;
        }
        let had_cookies = tx.db.run("DELETE FROM cookies WHERE job = ?", [&self.job])? > 0;
        tx.needs_scrubbing |= has_credentials || had_cookies;
        let cell = tx.jobs.cell(self.job.as_str())?;
        cell.expires = Some(tx.now + memory);
        cell.edit();
        // These read whole tables, and under `serve` many jobs end in a second.
        if tx.pruned.is_none_or(|pruned| tx.now - pruned >= IDLE) {
            tx.db.run("DELETE FROM cells WHERE expires <= ?", [tx.now])?;
            tx.db.run("DELETE FROM robots WHERE expires <= ?", [tx.now])?;
            tx.db.run("DELETE FROM cache WHERE expires <= ?", [tx.now])?;
            *tx.pruned = Some(tx.now);
        }
        Ok(Retired::Wholly)
    }
}

impl Apply for Forget {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<bool> {
        let cell = tx.jobs.cell(self.job.as_str())?;
        if cell.expires.is_some() {
            (*cell.edit(), cell.expires) = (None, Some(tx.now));
        }
        Ok(cell.value.is_none())
    }
}

impl Apply for Condemn {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Time> {
        if !self.files.is_empty()
            && std::mem::replace(&mut tx.meta.cell("")?.edit().condemned_until, tx.now + CONDEMNED) <= tx.now
        {
            tx.db.run("DELETE FROM condemned", [])?;
        }
        self.files
            .iter()
            .try_for_each(|file| tx.db.run("INSERT OR IGNORE INTO condemned VALUES (?)", [file]).map(drop))?;
        Ok(EPOCH)
    }
}

impl Tx<'_> {
    pub(super) fn is_condemned(&mut self, file: &str) -> Result<bool> {
        Ok(self.meta.get("")?.condemned_until > self.now
            && self.db.exists("SELECT 1 FROM condemned WHERE file = ?", [file])?)
    }
}
