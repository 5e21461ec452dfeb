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

/// The statement that reads on in a table, and the table that comes after it. Tickets and retries come first,
/// since each moves to `leftovers` in the end.
///
/// A row is a cursor and an item. Another job's row has no item, but counts, so that a step's work is bounded.
/// A scrub between two steps does no harm: VACUUM keeps the rowids of a table that has an index.
fn reading_of(table: &str) -> (&'static str, Option<&'static str>) {
    match table {
        "tickets" => (
            "SELECT id, iif(job = ?, task, NULL) FROM tickets WHERE id > ? ORDER BY id LIMIT ?",
            Some("retries"),
        ),
        "retries" => (
            "SELECT CAST(rowid AS TEXT), iif(job = ?, task, NULL) FROM retries
             WHERE rowid > ? ORDER BY rowid LIMIT ?",
            Some("leftovers"),
        ),
        "leftovers" => (
            "SELECT CAST(rowid AS TEXT), iif(job = ?, task, NULL) FROM leftovers
             WHERE rowid > ? ORDER BY rowid LIMIT ?",
            Some("lines"),
        ),
        "lines" => (
            "SELECT CAST(id AS TEXT), iif(job = ?, CAST(id AS TEXT), NULL) FROM lines
             WHERE id > ? ORDER BY id LIMIT ?",
            None,
        ),
        _ => (
            "SELECT CAST(place AS TEXT), task FROM waiting WHERE line = ? AND place > ? ORDER BY place LIMIT ?",
            None,
        ),
    }
}

/// `owner` is a job, or in `waiting` a queue.
fn start_of(table: &str, owner: &str) -> LeftoverPlace {
    let cursor = if table == "tickets" { String::new() } else { i64::MIN.to_string() };
    LeftoverPlace { kind: table.into(), name: owner.into(), cursor }
}

impl Apply for ReadLeftovers {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Leftovers> {
        let mut found = Leftovers::default();
        if tx.job(&self.job)?.is_none_or(|job| job.created != self.created) {
            return Ok(found);
        }
        let place = self.place.clone().unwrap_or_else(|| start_of("tickets", self.job.as_str()));
        let (sql, next_table) = reading_of(&place.kind);
        let rows: Vec<(String, Option<String>)> =
            tx.db.all(sql, params![place.name, place.cursor, SEARCHED], |row| row.try_into())?;
        let next = match rows.get(SEARCHED as usize - 1) {
            Some((last, _)) => Some(LeftoverPlace { cursor: last.clone(), ..place.clone() }),
            None => next_table.map(|table| start_of(table, &place.name)),
        };
        let items = rows.into_iter().filter_map(|(_, item)| item);
        if place.kind == "lines" {
            found.places.extend(items.map(|queue| start_of("waiting", &queue)));
        } else {
            found.tasks.extend(items);
        }
        found.places.extend(next);
        Ok(found)
    }
}
