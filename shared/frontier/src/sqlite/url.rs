//! A URL as the tables of tickets and delays have it.

use std::sync::Arc;

use mosey_model::{Domain, JobId, Origin, Token};
use rusqlite::{Result, Row};

/// A URL that is out of its queue.
#[derive(Clone)]
pub(super) struct QueuedUrl {
    pub job: JobId,
    pub domain: Domain,
    pub origin: Origin,
    pub rank: u32,
    pub lost: u32,
    pub task: String,
}

impl QueuedUrl {
    /// From the columns `job, domain, origin, rank, lost, task`.
    pub(super) fn read(row: &Row<'_>) -> Result<Self> {
        let job = row.get(0)?;
        let domain = row.get(1)?;
        let origin = row.get(2)?;
        Ok(Self { job, domain, origin, rank: row.get(3)?, lost: row.get(4)?, task: row.get(5)? })
    }
}

/// A ticket's URL, and its claimant.
pub(super) type TicketState = (Arc<QueuedUrl>, Option<Token>);
