//! The URLs that a job never got to.

use mosey_model::JobId;
use mosey_model::job::JobState;
use rusqlite::{Result, params};

use super::apply::Apply;
use super::sql::Sql;
use super::state::Tx;
use super::url::QueuedUrl;
use crate::limits::SEARCHED;
use crate::steps::{LeftoverPlace, Leftovers, ReadLeftovers};

impl Tx<'_> {
    pub(super) fn leave_over(&self, job: &JobId, mark: Option<&str>, task: &str) -> Result<()> {
        self.db.run("INSERT OR IGNORE INTO leftovers VALUES (?, ?, ?)", params![job, mark, task]).map(drop)
    }

    /// For a URL that has come back to a job that has ended.
    pub(super) fn leave_over_if_cancelled(&mut self, url: &QueuedUrl) -> Result<()> {
        let cell = self.jobs.cell(url.job.as_str())?;
        let is_cancelled = cell.value.as_ref().is_some_and(|job| job.state == JobState::Cancelled);
        if is_cancelled && cell.expires.is_none() {
            self.leave_over(&url.job, None, &url.task)
        } else {
            Ok(())
        }
    }
}

impl Apply for ReadLeftovers {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Leftovers> {
        let mut found = Leftovers::default();
        if tx.job(&self.job)?.is_none_or(|job| job.created != self.created) {
            return Ok(found);
        }
        let queue = |line: i64, after: i64| LeftoverPlace {
            kind: "queue".into(),
            name: line.to_string(),
            cursor: after.to_string(),
        };
        let Some(LeftoverPlace { name, cursor, .. }) = &self.place else {
            let sql =
                "SELECT task FROM tickets WHERE job = ?1 UNION ALL SELECT task FROM retries WHERE job = ?1
                       UNION ALL SELECT task FROM leftovers WHERE job = ?1";
            found.tasks = tx.db.column(sql, [&self.job])?;
            let lines = tx.db.column("SELECT id FROM lines WHERE job = ? ORDER BY id", [&self.job])?;
            found.places = lines.into_iter().map(|line| queue(line, i64::MIN)).collect();
            return Ok(found);
        };
        let [line, after] = [name, cursor].map(|number| number.parse::<i64>().unwrap_or_default());
        let sql = "SELECT place, task FROM waiting WHERE line = ? AND place > ? ORDER BY place LIMIT ?";
        let rows: Vec<(i64, String)> =
            tx.db.all(sql, params![line, after, SEARCHED], |row| row.try_into())?;
        found.places.extend(rows.get(SEARCHED as usize - 1).map(|(last, _)| queue(line, *last)));
        found.tasks = rows.into_iter().map(|(_, task)| task).collect();
        Ok(found)
    }
}
