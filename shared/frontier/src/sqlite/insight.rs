//! Steps that only look: the journal, the load, and where a URL is.

use crate::limits::SAMPLED;
use mosey_model::journal::{Event, JournalEntry};
use mosey_model::task::PackedTask;
use mosey_model::{Domain, JobId, Origin};
use rusqlite::{Result, params};

use super::apply::Apply;
use super::queues::Mark;
use super::sql::{Packed, Sql};
use super::state::Tx;
use crate::limits::{CHUNK, SEARCHED};
use crate::steps::{
    HasSeen, Journal, Load, OriginReport, ReadJournal, ReadLoad, ReadOrigin, Search, SearchArea, Searched,
    Sighting, TrimJournal,
};

impl Tx<'_> {
    pub(super) fn journal(&mut self, domain: &Domain, event: Event) -> Result<()> {
        let entry = JournalEntry { at: self.now, domain: domain.clone(), event };
        let (_, end) = &mut self.meta.cell("")?.edit().journal;
        *end += 1;
        self.db
            .run("INSERT INTO journal VALUES (?, ?)", params![end.cast_signed() - 1, Packed(entry)])
            .map(drop)
    }
}

impl Apply for ReadJournal {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Journal> {
        let (oldest, end) = tx.meta.get("")?.journal;
        let first = self.from.clamp(oldest, end);
        let sql = "SELECT entry FROM journal WHERE number >= ? ORDER BY number LIMIT ?";
        let entries = tx.db.all(sql, params![first.cast_signed(), self.count], |row| {
            Ok(row.get::<_, Packed<JournalEntry>>(0)?.0)
        })?;
        Ok(Journal { now: tx.now, first, end, entries })
    }
}

impl Apply for TrimJournal {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<()> {
        let last: Option<Packed<JournalEntry>> =
            tx.db.value("SELECT entry FROM journal WHERE number = ?", [self.upto.cast_signed() - 1])?;
        if last.is_some_and(|last| last.0.at == self.last) {
            tx.meta.cell("")?.edit().journal.0 = self.upto;
            tx.db.run("DELETE FROM journal WHERE number < ?", [self.upto.cast_signed()])?;
        }
        Ok(())
    }
}

impl Tx<'_> {
    /// How many URLs `total` domains could take, by a sample of them with a job for each.
    fn estimate(&mut self, sample: &[(Domain, Option<JobId>)], total: u64) -> Result<u64> {
        let mut sum = 0;
        for (domain, job) in sample {
            if let Some(job) = job
                && self.runnable_job(job)?.is_some()
            {
                let sql = "SELECT count FROM unsettled WHERE job = ? AND domain = ?";
                let waiting = self.db.count(sql, params![job, domain])?;
                sum += waiting.min(self.room_at_domain(domain)?.unwrap_or(0).into());
            }
        }
        Ok((sum * total).checked_div(sample.len() as u64).unwrap_or(0))
    }
}

impl Apply for ReadLoad {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Load> {
        let mut unserved = 0;
        if tx.capacity()? == 0 {
            let sql = "SELECT domain, (SELECT job FROM turns WHERE domain = ready.domain ORDER BY priority DESC, turn, job)
                       FROM ready WHERE due <= ? ORDER BY due, domain LIMIT ?";
            let sample = tx.db.all(sql, params![tx.now, CHUNK / 2], |row| row.try_into())?;
            unserved =
                tx.estimate(&sample, tx.db.count("SELECT count(*) FROM ready WHERE due <= ?", [tx.now])?)?;
        }
        let sql = "SELECT kind, job, count(*) FROM awaiting_place WHERE kind != 'browser' GROUP BY kind, job";
        for (kind, job, total) in tx.db.all(sql, [], |row| <(String, JobId, u32)>::try_from(row))? {
            let sql = "SELECT domain, job FROM awaiting_place WHERE kind = ? AND job = ? ORDER BY since, domain LIMIT ?";
            let sample = tx.db.all(sql, params![kind, job, SAMPLED], |row| row.try_into())?;
            unserved += tx.estimate(&sample, total.into())?;
        }
        Ok(Load { unserved, holds: tx.db.count("SELECT count(*) FROM holds WHERE ends > ?", [tx.now])? })
    }
}

impl Apply for ReadOrigin {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<OriginReport> {
        let host_rate = tx.host_gate(&self.domain, &self.origin)?.and_then(|gate| gate.rate);
        let throttled_rate = tx.throttle_at(&self.origin)?.and_then(|throttle| throttle.rate);
        let site = tx.sites.get(self.origin.as_str())?;
        Ok(OriginReport {
            host_rate,
            throttled_rate,
            rate: site.pace.as_ref().map(|pace| pace.rate),
            down: site.health.as_hold(self.origin.as_str(), tx.now),
        })
    }
}

impl Apply for HasSeen {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<bool> {
        tx.has_mark(&self.job, Mark::Seen, &self.mark)
    }
}

impl Search {
    fn in_queue(&self, tx: &Tx<'_>, origin: &Origin, rank: u32) -> Result<Searched> {
        let queue = tx.find_queue(&self.job, origin, rank)?;
        let sql = "SELECT place, task FROM waiting WHERE line = ? AND place < ? ORDER BY place DESC LIMIT ?";
        let items: Vec<(i64, String)> =
            tx.db
                .all(sql, params![queue, self.cursor.unwrap_or(i64::MAX), SEARCHED], |row| row.try_into())?;
        let next = items.last().map(|(place, _)| *place).filter(|_| items.len() == SEARCHED as usize);
        let found = items.into_iter().find(|(_, task)| task.starts_with(&self.needle));
        if found.is_none() && next.is_some() {
            return Ok(Searched { next, ..Searched::default() });
        }
        let place = found.as_ref().map_or(i64::MAX, |(place, _)| *place);
        let ahead = tx
            .db
            .count("SELECT count(*) FROM waiting WHERE line = ? AND place < ?", params![queue, place])?;
        let found = found.map(|(_, task)| Sighting { task: PackedTask(task), due: None, claimed: false });
        Ok(Searched { found, next: None, ahead })
    }
}

impl Apply for Search {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Searched> {
        let read = |row: &rusqlite::Row<'_>| {
            Ok(Sighting { task: PackedTask(row.get(0)?), due: row.get(1)?, claimed: row.get(2)? })
        };
        let found = match &self.area {
            SearchArea::Queue { origin, rank } => return self.in_queue(tx, origin, *rank),
            SearchArea::Retries(cause) => {
                let sql =
                    "SELECT task, due, 0 FROM retries WHERE job = ? AND cause = ? AND instr(task, ?) = 1";
                tx.db.one(sql, params![self.job, cause, self.needle], read)?
            }
            SearchArea::Tickets => {
                let sql = "SELECT task, NULL, claimant IS NOT NULL FROM tickets WHERE job = ? AND instr(task, ?) = 1";
                tx.db.one(sql, params![self.job, self.needle], read)?
            }
        };
        Ok(Searched { found, ..Searched::default() })
    }
}
