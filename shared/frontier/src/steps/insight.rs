use mosey_model::journal::JournalEntry;
use mosey_model::task::PackedTask;
use mosey_model::{Domain, JobId, Origin, Time};
use serde::{Deserialize, Serialize};

use super::jobs::Hold;

/// Up to `count` entries from number `from` on, or from the oldest if that one has been trimmed.
#[derive(Clone, Debug, Serialize)]
pub struct ReadJournal {
    pub from: u64,
    pub count: u32,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Journal {
    pub now: Time,
    /// The number of `entries[0]`.
    pub first: u64,
    /// The number that the next entry to be written gets.
    pub end: u64,
    pub entries: Vec<JournalEntry>,
}

/// Drops the entries below number `upto`, which the store now has.
#[derive(Clone, Debug, Serialize)]
pub struct TrimJournal {
    pub upto: u64,
    /// The time of the last of them. If Redis has lost writes, another entry may have its number.
    pub last: Time,
}

#[derive(Clone, Debug, Serialize)]
pub struct ReadLoad {}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub struct Load {
    /// URLs that would be dispatched now if the workers had room, estimated from a sample of domains.
    pub unserved: u64,
    /// Domains and origins that are paused.
    pub holds: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct HasSeen {
    pub job: JobId,
    pub mark: String,
}

/// Looks for a URL in a piece of one place where it may be.
#[derive(Clone, Debug, Serialize)]
pub struct Search {
    pub job: JobId,
    pub area: SearchArea,
    /// What its `PackedTask` starts with.
    pub needle: String,
    /// The `next` of the reply before.
    pub cursor: Option<i64>,
}

#[derive(Clone, Debug, Serialize)]
pub enum SearchArea {
    Queue { origin: Origin, rank: u32 },
    Retries(String),
    Tickets,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Searched {
    pub found: Option<Sighting>,
    /// Set if there is more to search.
    pub next: Option<i64>,
    /// A queue's URLs that are ahead of it, or all of them if it is not there. Zero until the search ends.
    pub ahead: u64,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Sighting {
    pub task: PackedTask,
    /// Of a retry.
    pub due: Option<Time>,
    /// Of a ticket.
    pub claimed: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct ReadOrigin {
    pub domain: Domain,
    pub origin: Origin,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct OriginReport {
    /// What its Crawl-delay allows, in requests a second.
    pub rate: Option<f64>,
    /// The same by its host's own limit, and while it is struggling.
    pub host_rate: Option<f64>,
    pub throttled_rate: Option<f64>,
    /// Set while it is on probes.
    pub down: Option<Hold>,
}
