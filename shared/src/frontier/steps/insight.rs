use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Hold;
use crate::budget::Budget;
use crate::record::Reason;
use crate::task::PackedTask;
use crate::time::micros;
use crate::{Domain, JobId, Origin, Time, Token};

/// A line of the journal, which the steps write as they grant and release permits. It is what
/// `audit` and the dashboard know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub at: Time,
    pub domain: Domain,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    Granted {
        permit: Token,
        job: JobId,
        /// The tenant that it was for.
        key: Option<String>,
        starts: Time,
        budget: Budget,
    },
    /// With no answer if nothing reached the site. A worker that dies writes none of these.
    Released { permit: Token, answer: Option<Answer> },
    /// Of the domain or one of its origins. An operator's `resume` is a pause that ends at once.
    Paused { subject: String, cause: String, ends: Time },
    /// A sample: a batch writes at most `FAILURES_NOTED`.
    Failed {
        job: JobId,
        reason: Reason,
        /// The URL, a colon and a space, and what happened.
        example: String,
        trace_id: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    /// One word: a status, or the reason that there was none.
    pub result: String,
    pub refused: bool,
    #[serde(with = "micros")]
    pub took: Duration,
}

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
    pub entries: Vec<Entry>,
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
    pub pile: Pile,
    /// What its `PackedTask` starts with.
    pub needle: String,
    /// The `next` of the reply before.
    pub cursor: Option<i64>,
}

#[derive(Clone, Debug, Serialize)]
pub enum Pile {
    Line { origin: Origin, rank: u32 },
    Retries(String),
    Tickets,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Searched {
    pub found: Option<Sighting>,
    /// Set if there is more to search.
    pub next: Option<i64>,
    /// A line's URLs that are ahead of it, or all of them if it is not there. Zero until the search ends.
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
    pub eased_rate: Option<f64>,
    /// Set while it is on probes.
    pub down: Option<Hold>,
}
