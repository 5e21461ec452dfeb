//! How far a job has come.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::record::{Outcome, Reason};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    /// Batches of seeds.
    pub batches: u64,
    pub accepted: u64,
    /// Of `accepted`, assets and the targets of redirects, which `max_pages` does not count.
    pub uncounted: u64,
    pub settled: u64,
    pub fetched: u64,
    pub unchanged: u64,
    pub cached: u64,
    pub skipped: u64,
    pub failed: u64,
    /// Replies with a 2xx status.
    pub pages: u64,
    /// Body bytes, as they were sent.
    pub bytes: u64,
    /// The same, of the stored bodies that were used in place of new ones.
    pub saved_bytes: u64,
    /// URLs that an incremental job knows from earlier ones and has not asked for.
    pub left_alone: u64,
    /// The greatest depth among the accepted URLs.
    pub deepest: u32,
    /// Records that have moved to the store.
    pub archived: u64,
}

impl Counts {
    pub(super) fn add(&mut self, other: Self) {
        self.accepted += other.accepted;
        self.uncounted += other.uncounted;
        self.settled += other.settled;
        self.fetched += other.fetched;
        self.unchanged += other.unchanged;
        self.cached += other.cached;
        self.skipped += other.skipped;
        self.failed += other.failed;
        self.pages += other.pages;
        self.bytes += other.bytes;
        self.saved_bytes += other.saved_bytes;
        self.left_alone += other.left_alone;
        self.deepest = self.deepest.max(other.deepest);
        self.archived += other.archived;
    }

    pub fn of_outcome(&mut self, outcome: Outcome) -> &mut u64 {
        match outcome {
            Outcome::Unchanged => &mut self.unchanged,
            Outcome::Cached => &mut self.cached,
            Outcome::Fetched => &mut self.fetched,
            Outcome::Skipped => &mut self.skipped,
            Outcome::Failed => &mut self.failed,
        }
    }

    pub fn pages_accepted(&self) -> u64 {
        self.accepted.saturating_sub(self.uncounted)
    }

    pub fn waiting(&self) -> u64 {
        self.accepted - self.settled
    }
}

/// The URLs of a job that were skipped or failed for one reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub outcome: Outcome,
    pub reason: Reason,
    /// Of those that were refused, since a 403 asks for something other than a 429 does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    pub count: u64,
    /// The first of them, and what happened to it.
    pub example: String,
}
