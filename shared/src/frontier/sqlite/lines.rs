//! Where URLs wait: lines, a domain's turns among its jobs, naps, and delays.

use std::collections::HashMap;

use rusqlite::{Result, Row, params};

use super::Apply;
use super::state::{Sql, Tx, is_runnable};
use crate::frontier::limits::{CHUNK, VISIT};
use crate::frontier::steps::{Admission, Candidate, OutOfScope, Sift};
use crate::job::{Job, StoppedBy};
use crate::{Domain, JobId, Origin, Time};

#[derive(Clone, Copy)]
pub(super) enum Mark {
    Seen = 0,
    Anchor = 1,
    Answered = 2,
}

/// A URL that is out of its line.
pub(super) struct Url {
    pub job: JobId,
    pub domain: Domain,
    pub origin: Origin,
    pub rank: u32,
    pub lost: u32,
    pub task: String,
}

impl Url {
    /// From the columns `job, domain, origin, rank, lost, task`.
    pub(super) fn read(row: &Row<'_>) -> Result<Self> {
        let (job, domain, origin) = (row.get(0)?, row.get(1)?, row.get(2)?);
        Ok(Self { job, domain, origin, rank: row.get(3)?, lost: row.get(4)?, task: row.get(5)? })
    }
}

impl Tx<'_> {
    /// Whether the mark is new.
    pub(super) fn mark(&self, job: &JobId, kind: Mark, mark: &str) -> Result<bool> {
        Ok(self.db.run("INSERT OR IGNORE INTO marks VALUES (?, ?, ?)", params![job, kind as u8, mark])? == 1)
    }

    pub(super) fn has_mark(&self, job: &JobId, kind: Mark, mark: &str) -> Result<bool> {
        self.db.exists(
            "SELECT 1 FROM marks WHERE job = ? AND kind = ? AND mark = ?",
            params![job, kind as u8, mark],
        )
    }

    pub(super) fn join_turns(&mut self, job: &Job, domain: &Domain) -> Result<()> {
        let values = params![domain, job.id, job.rules.priority, self.next_number()?];
        self.db.run("INSERT OR IGNORE INTO turns VALUES (?, ?, ?, ?)", values)?;
        let sql = "INSERT INTO ready VALUES (?1, ?2) ON CONFLICT DO UPDATE SET due = ?2 WHERE due > ?2";
        self.db.run(sql, params![domain, self.now])?;
        self.stirred = true;
        Ok(())
    }

    pub(super) fn leave_turns(&self, job: &JobId, domain: &Domain) -> Result<()> {
        self.db.run("DELETE FROM turns WHERE domain = ? AND job = ?", params![domain, job]).map(drop)
    }

    fn line_for(&mut self, job: &Job, domain: &Domain, origin: &Origin, rank: u32) -> Result<i64> {
        let sql = "SELECT id FROM lines WHERE job = ? AND origin = ? AND rank = ?";
        if let Some(line) = self.db.value(sql, params![job.id, origin, rank])? {
            return Ok(line);
        }
        self.db.run(
            "INSERT INTO lines VALUES (NULL, ?, ?, ?, ?, NULL)",
            params![job.id, domain, origin, rank],
        )?;
        let line = self.db.last_insert_rowid();
        if is_runnable(job) {
            self.join_turns(job, domain)?;
        }
        Ok(line)
    }

    pub(super) fn return_to_line(&mut self, job: &Job, url: &Url) -> Result<()> {
        let line = self.line_for(job, &url.domain, &url.origin, url.rank)?;
        let values = params![line, -self.next_number()?, url.lost, url.task];
        self.db.run("INSERT INTO waiting VALUES (?, ?, ?, ?)", values).map(drop)
    }

    pub(super) fn nap(&self, domain: &Domain, sleeper: &str, ends: Time) -> Result<()> {
        self.db.run("INSERT OR REPLACE INTO naps VALUES (?, ?, ?)", params![domain, sleeper, ends]).map(drop)
    }

    /// Returns how many lines it moved.
    fn unpark(&mut self, domain: &Domain, origin: &str) -> Result<u32> {
        let sql = "SELECT id, job FROM lines WHERE origin = ? AND parked IS NOT NULL ORDER BY parked LIMIT ?";
        let parked: Vec<(i64, JobId)> = self.db.all(sql, params![origin, VISIT], |row| row.try_into())?;
        for (line, job) in &parked {
            self.db.run("UPDATE lines SET parked = NULL WHERE id = ?", [line])?;
            if let Some(job) = self.runnable_job(job)? {
                self.join_turns(&job, domain)?;
            }
        }
        Ok(parked.len() as u32)
    }

    pub(super) fn end_naps(&mut self, domain: &Domain) -> Result<u32> {
        let sql = "SELECT sleeper FROM naps WHERE domain = ? AND ends <= ? ORDER BY ends, sleeper LIMIT ?";
        let mut moved = 0;
        // A block ends the URLs of parked lines too.
        let by = if self.orders_for(domain)?.blocked.is_some() { Time::NEVER } else { self.now };
        for sleeper in self.db.column::<String>(sql, params![domain, by, VISIT])? {
            let mut count = 1;
            if sleeper.contains("://") {
                count = self.unpark(domain, &sleeper)?;
            } else if let Some(job) = self.jobs.get(&sleeper)?.clone().filter(is_runnable) {
                self.join_turns(&job, domain)?;
            }
            moved += count;
            if count < VISIT {
                self.db.run("DELETE FROM naps WHERE domain = ? AND sleeper = ?", params![domain, sleeper])?;
            }
            if moved >= VISIT {
                break;
            }
        }
        Ok(moved)
    }

    /// Something that the domain, the job or the origin waited for may have happened.
    pub(super) fn nudge(
        &mut self,
        domain: &Domain,
        job: Option<&JobId>,
        origin: Option<&Origin>,
    ) -> Result<()> {
        let sql =
            "UPDATE naps SET ends = ?1 WHERE domain = ?2 AND (sleeper = ?3 OR sleeper = ?4) AND ends > ?1";
        self.db.run(sql, params![self.now, domain, job, origin])?;
        self.db.run("UPDATE ready SET due = ?1 WHERE domain = ?2 AND due > ?1", params![self.now, domain])?;
        self.stirred = true;
        Ok(())
    }

    pub(super) fn note_hold(&self, domain: &Domain, subject: &str, cause: &str, ends: Time) -> Result<()> {
        self.db
            .run("INSERT OR REPLACE INTO holds VALUES (?, ?, ?, ?)", params![domain, subject, cause, ends])
            .map(drop)
    }

    pub(super) fn count_unsettled(&self, job: &JobId, domain: &Domain, change: i64) -> Result<()> {
        let sql = "INSERT INTO unsettled VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET count = count + ?3";
        self.db.run(sql, params![job, domain, change]).map(drop)
    }

    /// Puts a job back in turn at its domains.
    pub(super) fn rejoin(&mut self, job: &Job) -> Result<()> {
        if is_runnable(job) {
            let sql = "INSERT OR IGNORE INTO turns SELECT domain, job, ?, ? FROM unsettled WHERE job = ? AND count > 0";
            self.db.run(sql, params![job.rules.priority, self.next_number()?, job.id])?;
            let sql = "INSERT INTO ready SELECT domain, ?1 FROM unsettled WHERE job = ?2 AND count > 0
                       ON CONFLICT DO UPDATE SET due = ?1 WHERE due > ?1";
            self.db.run(sql, params![self.now, job.id])?;
            self.stirred = true;
        }
        Ok(())
    }

    fn is_in_scope(&self, job: &JobId, needs: &[String]) -> Result<bool> {
        for anchor in needs {
            if self.has_mark(job, Mark::Anchor, anchor)? {
                return Ok(true);
            }
        }
        Ok(needs.is_empty())
    }

    /// When an earlier run of an incremental job fetched it.
    fn known_since(&self, job: &Job, mark: &str) -> Result<Option<Time>> {
        if !job.rules.incremental {
            return Ok(None);
        }
        self.db.value("SELECT fetched FROM known WHERE job = ? AND mark = ?", params![job.id, mark])
    }

    fn take_if_new(&self, job: &mut Job, candidate: &Candidate) -> Result<bool> {
        let known = self.known_since(job, &candidate.mark)?;
        if known >= Some(candidate.changed) {
            return Ok(false);
        }
        let pages = job.counts.accepted - job.counts.redirected;
        if !candidate.is_redirect && job.rules.max_pages.is_some_and(|limit| pages >= limit) {
            if job.stopped_by.is_none() && !self.has_mark(&job.id, Mark::Seen, &candidate.mark)? {
                job.stopped_by = Some(StoppedBy::MaxPages);
            }
            return Ok(false);
        }
        let is_new = self.mark(&job.id, Mark::Seen, &candidate.mark)?;
        job.counts.accepted += u64::from(is_new);
        job.counts.left_alone -= u64::from(is_new && known.is_some());
        job.counts.deepest = job.counts.deepest.max(if is_new { candidate.rank } else { 0 });
        job.counts.redirected += u64::from(is_new && candidate.is_redirect);
        Ok(is_new)
    }

    pub(super) fn admit(&mut self, job: &mut Job, admission: &Admission) -> Result<OutOfScope> {
        for anchor in &admission.anchors {
            self.mark(&job.id, Mark::Anchor, anchor)?;
        }
        for (mark, fetched) in &admission.known {
            job.counts.left_alone += u64::from(self.known_since(job, mark)?.is_none());
            self.db.run("INSERT OR REPLACE INTO known VALUES (?, ?, ?)", params![job.id, mark, fetched])?;
        }
        let (mut out_of_scope, mut lines) = (Vec::new(), HashMap::new());
        for (position, candidate) in admission.candidates.iter().enumerate() {
            let Candidate { domain, origin, rank, task, needs, .. } = candidate;
            if !self.is_in_scope(&job.id, needs)? {
                out_of_scope.push(position);
            } else if self.take_if_new(job, candidate)? {
                let (line, added) = match lines.get(&(domain, origin, *rank)) {
                    Some(known) => *known,
                    None => (self.line_for(job, domain, origin, *rank)?, 0),
                };
                lines.insert((domain, origin, *rank), (line, added + 1));
                self.db.run(
                    "INSERT INTO waiting VALUES (?, ?, 0, ?)",
                    params![line, self.next_number()?, task.0],
                )?;
            }
        }
        for ((domain, ..), (_, added)) in lines {
            self.count_unsettled(&job.id, domain, added)?;
        }
        self.save_job(job)?;
        Ok(out_of_scope)
    }

    pub(super) fn delay_url(&self, url: &Url, cause: &str, due: Time) -> Result<()> {
        let values = params![due, cause, url.job, url.domain, url.origin, url.rank, url.lost, url.task];
        self.db.run("INSERT INTO retries VALUES (?, ?, ?, ?, ?, ?, ?, ?)", values).map(drop)
    }

    pub(super) fn end_delays(&mut self) -> Result<()> {
        let sql = "SELECT job, domain, origin, rank, lost, task, rowid FROM retries WHERE due <= ? ORDER BY due LIMIT ?";
        let read = |row: &Row<'_>| Ok((Url::read(row)?, row.get::<_, i64>(6)?));
        for (url, row) in self.db.all(sql, params![self.now, CHUNK], read)? {
            self.db.run("DELETE FROM retries WHERE rowid = ?", [row])?;
            if let Some(job) = self.open_job(&url.job)? {
                self.return_to_line(&job, &url)?;
            }
        }
        Ok(())
    }
}

impl Apply for Sift {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Vec<usize>> {
        let (Some(job), mut positions) = (tx.open_job(&self.job)?, Vec::new()) else { return Ok(Vec::new()) };
        for (position, Candidate { mark, needs, .. }) in self.candidates.iter().enumerate() {
            if tx.is_in_scope(&job.id, needs)? && tx.known_since(&job, mark)?.is_none() {
                positions.push(position);
            }
        }
        Ok(positions)
    }
}
