use std::time::Duration;

use mosey_model::job::Offer;
use mosey_model::record::{Outcome, Reason, Record};
use mosey_model::report::Ending;
use mosey_model::retry::Retry;
use mosey_model::task::PackedTask;
use mosey_model::time::micros;
use mosey_model::{Domain, JobId, Origin, Ticket, Time, Token};
use serde::{Deserialize, Serialize};

use super::jobs::{Admission, Candidate};

/// Takes due URLs from ready domains, as far as the live workers have room.
#[derive(Clone, Debug, Serialize)]
pub struct Dispatch {
    /// The tickets are named after it.
    pub seed: Token,
    /// `fetch.timeout`: how long nothing is dispatched after Redis has restarted.
    #[serde(with = "micros")]
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Dispatched {
    pub tickets: Vec<Issued>,
    /// Until more may be due, unless the frontier changes first.
    #[serde(with = "micros")]
    pub rest: Duration,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Issued {
    pub ticket: Ticket,
    pub job: JobId,
    pub domain: Domain,
    pub task: PackedTask,
    /// It has had a ticket before.
    pub again: bool,
    pub renders: bool,
    /// Set if the URL is to end without a request.
    pub ending: Option<Ending>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Claim {
    pub ticket: Ticket,
    pub claimant: Token,
    /// What to look up in the cache index.
    pub cache_key: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Claimed {
    pub job: JobId,
    pub domain: Domain,
    pub origin: Origin,
    pub task: PackedTask,
    /// When Redis last restarted: links admitted before then may have been lost.
    pub epoch: Time,
    /// When the origin's robots.txt expires, if it is known. This names the copy in force.
    pub robots: Option<Time>,
    pub round: u32,
    pub now: Time,
    /// The cache index's entry.
    pub cached: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Renew {
    pub tickets: Vec<Ticket>,
}

/// The positions of the candidates that are in scope and new to an incremental job's earlier runs.
#[derive(Clone, Debug, Serialize)]
pub struct Sift {
    pub job: JobId,
    #[serde(serialize_with = "super::jobs::in_columns")]
    pub candidates: Vec<Candidate>,
}

/// Remembers a redirect by its two marks. The reply is whether it closes a loop.
#[derive(Clone, Debug, Serialize)]
pub struct NoteRedirect {
    pub job: JobId,
    pub from: String,
    pub to: String,
}

/// The links of a page that has too many for one `Settle`.
#[derive(Clone, Debug, Serialize)]
pub struct AddLinks {
    pub ticket: Ticket,
    pub links: Admission,
}

/// The positions of the candidates that had no anchor. The reply is `None` for a stale ticket.
pub type OutOfScope = Vec<usize>;

/// Admits a page's links and writes its record.
#[derive(Clone, Debug, Serialize)]
pub struct Settle {
    pub ticket: Ticket,
    pub claimant: Option<Token>,
    pub links: Admission,
    /// The claim's, if links were sent ahead. After a restart they may be lost, and the URL goes back.
    pub epoch: Option<Time>,
    /// The record, as JSON.
    pub line: String,
    pub outcome: Outcome,
    pub reason: Option<Reason>,
    pub example: String,
    pub trace_id: Option<String>,
    pub is_page: bool,
    pub is_redirect: bool,
    /// On this ticket, and released.
    pub had_permit: bool,
    pub bytes: u64,
    pub saved_bytes: u64,
    pub offers: Vec<Offer>,
    pub cache: Option<CacheChange>,
    /// The file that the record points into, and the cache key that may have led there.
    pub stored: Option<(String, String)>,
}

/// For what a rendered page loads, which has no claim of its own.
#[derive(Clone, Debug, Serialize)]
pub struct ReadCache {
    pub key: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct CacheChange {
    pub key: String,
    /// Only workers read it. `None` removes the key.
    pub entry: Option<String>,
    #[serde(with = "micros")]
    pub life: Duration,
}

impl Settle {
    pub fn new(ticket: Ticket, claimant: Option<Token>, record: &Record) -> Self {
        Self {
            ticket,
            claimant,
            links: Admission::default(),
            epoch: None,
            line: serde_json::to_string(record).expect("a record is plain data"),
            outcome: record.outcome,
            reason: record.reason,
            example: record
                .detail
                .as_ref()
                .map(|why| mosey_model::redact::urls(&format!("{}: {why}", record.url)))
                .unwrap_or_default(),
            trace_id: record.trace_id.clone(),
            is_page: record.is_page(),
            is_redirect: record.location.is_some(),
            had_permit: record.duration_ms.is_some(),
            bytes: 0,
            saved_bytes: 0,
            offers: Vec::new(),
            cache: None,
            stored: None,
        }
    }
}

/// Sends a URL back: to its place, or to wait for another try.
#[derive(Clone, Debug, Serialize)]
pub struct Requeue {
    pub ticket: Ticket,
    pub claimant: Option<Token>,
    pub retry: Option<Retry>,
}

/// Ends whatever has passed its deadline: tickets, claims, intakes and processes.
#[derive(Clone, Debug, Serialize)]
pub struct Sweep {
    /// After a longer gap between sweeps nothing lapses for this long. The frontier may have been out
    /// of reach, and the living need time to be heard.
    #[serde(with = "micros")]
    pub grace: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Swept {
    pub lapsed: u32,
    /// Jobs that have ended, or that have a file's worth of records for the store.
    pub to_archive: Vec<JobId>,
}
