//! Work that a job needs of a scheduler. Only Redis has these steps.

use std::time::Duration;

use mosey_model::time::micros;
use mosey_model::{JobId, Time};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chore {
    pub kind: ChoreKind,
    pub job: JobId,
    /// When the job's round began.
    pub created: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChoreKind {
    /// Waiting URLs are to move to the store, or back.
    Backlog,
    /// A head and its parts have something to tell each other.
    Shards,
    /// The round has ended, and its segments can go.
    Segments,
}

/// Each comes again after `limits::CHORE` unless it is ended.
#[derive(Clone, Debug, Serialize)]
pub struct TakeChores {
    pub count: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Chores {
    pub chores: Vec<Chore>,
    /// Until the next is due.
    #[serde(with = "micros")]
    pub rest: Duration,
}

/// It ends for good once its job has been retired.
#[derive(Clone, Debug, Serialize)]
pub struct EndChore {
    pub chore: Chore,
    /// Until it is due again if there is news, and if there is none.
    #[serde(with = "micros")]
    pub rest: Duration,
    #[serde(with = "micros")]
    pub again_in: Duration,
}
