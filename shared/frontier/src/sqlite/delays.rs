//! URLs that wait for another try.

use std::time::Duration;

use mosey_model::job::Job;
use mosey_model::time::micros;
use mosey_model::{Domain, JobId};
use rusqlite::{Result, Row, params};

use super::sql::Sql;
use super::state::Tx;
use super::url::QueuedUrl;
use crate::limits::{CHUNK, RECALL};

impl Tx<'_> {
    /// Makes the retries of a blocked domain, or of a job that is out of time, due in their order.
    pub(super) fn recall_retries(&self, domain: Option<&Domain>, job: Option<&JobId>) -> Result<()> {
        let sql = "UPDATE retries SET due = due - ? WHERE (domain = ? OR job = ?) AND due > ?";
        self.db.run(sql, params![micros::count(RECALL), domain, job, self.now]).map(drop)
    }

    /// One that will only end waits for nothing.
    pub(super) fn delay_url(
        &mut self,
        job: &Job,
        url: &QueuedUrl,
        cause: &str,
        delay: Duration,
    ) -> Result<()> {
        let will_end = job.out_of_time || self.orders_for(&url.domain)?.blocked.is_some();
        let due = if will_end { self.now } else { self.now + delay };
        let values = params![due, cause, url.job, url.domain, url.origin, url.rank, url.lost, url.task];
        self.db.run("INSERT INTO retries VALUES (?, ?, ?, ?, ?, ?, ?, ?)", values).map(drop)
    }

    pub(super) fn end_delays(&mut self) -> Result<()> {
        let sql = "SELECT job, domain, origin, rank, lost, task, rowid FROM retries WHERE due <= ? ORDER BY due LIMIT ?";
        let read = |row: &Row<'_>| Ok((QueuedUrl::read(row)?, row.get::<_, i64>(6)?));
        for (url, row) in self.db.all(sql, params![self.now, CHUNK], read)? {
            self.db.run("DELETE FROM retries WHERE rowid = ?", [row])?;
            match self.open_job(&url.job)? {
                Some(job) => self.return_to_queue(&job, &url)?,
                None => self.leave_over_if_cancelled(&url)?,
            }
        }
        Ok(())
    }
}
