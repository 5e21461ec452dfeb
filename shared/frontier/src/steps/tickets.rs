use std::collections::HashMap;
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
use crate::limits::DURABLE;

/// Takes due URLs from ready domains, as far as the live workers have room.
#[derive(Clone, Debug, Serialize)]
pub struct Dispatch {
    /// The tickets are named after it.
    pub seed: Token,
    /// `fetch.timeout`: how long nothing is dispatched after Redis has restarted.
    #[serde(with = "micros")]
    pub timeout: Duration,
    /// Set in a namespace that is split.
    pub elsewhere: Option<Elsewhere>,
}

/// What the other shards have of the workers' places.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Elsewhere {
    pub tickets: u64,
    /// By the name of a share or a flow.
    pub held: HashMap<String, u64>,
    /// The most places that this dispatch fills, since others run at the same time.
    pub most: u32,
}

/// What one shard has of the workers' places.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct PlaceUsage {
    /// The whole fleet's.
    pub capacity: u64,
    pub tickets: u64,
    /// The shares and flows that hold the most.
    pub held: Vec<(String, u64)>,
    pub has_waiters: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Dispatched {
    pub tickets: Vec<Issued>,
    /// Until more may be due, unless the frontier changes first.
    #[serde(with = "micros")]
    pub rest: Duration,
    /// For an `Elsewhere`.
    pub usage: Option<PlaceUsage>,
}

/// The script gives its fields in this order.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Issued {
    /// It has had a ticket before.
    pub again: bool,
    pub renders: bool,
    /// Set if the URL is to end without a request.
    pub ending: Option<Ending>,
    pub job: JobId,
    pub domain: Domain,
    pub task: PackedTask,
    pub ticket: Ticket,
}

#[derive(Clone, Debug, Serialize)]
pub struct Claim {
    pub ticket: Ticket,
    pub claimant: Token,
    /// What to look up in the cache index.
    pub cache_key: Option<String>,
}

/// The script gives its fields in this order.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Claimed {
    /// When Redis last restarted: links admitted before then may have been lost.
    pub epoch: Time,
    pub now: Time,
    /// How often any job has gained anchors in this shard. Until it rises, what is out of scope there stays out.
    pub widenings: u64,
    pub job: JobId,
    pub domain: Domain,
    pub task: PackedTask,
    pub origin: Origin,
    /// When the origin's robots.txt expires, if it is known. This names the copy in force, or the one that
    /// was as the ticket was dispatched.
    pub robots: Option<Time>,
    pub round: u32,
    /// The cache index's entry.
    pub cached: Option<String>,
    /// Its domain has no token for at least this long, so that asking for a permit would be in vain.
    #[serde(with = "micros")]
    pub token_in: Duration,
}

impl Claimed {
    /// Its shard may have lost an earlier visit's parcels, after another shard had taken them. That one may yet
    /// lose them too, so what it has seen proves nothing.
    pub fn follows_a_restart(&self) -> bool {
        self.now - self.epoch < 2 * DURABLE
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Renew {
    pub tickets: Vec<Ticket>,
}

/// What the job knows of each candidate. The reply is empty if it has ended, unless a part answers.
#[derive(Clone, Debug, Serialize)]
pub struct Sift {
    pub job: JobId,
    #[serde(serialize_with = "super::jobs::in_columns")]
    pub candidates: Vec<Candidate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub struct Sifted {
    pub is_in_scope: bool,
    pub is_seen: bool,
    /// When an earlier run of an incremental job fetched it.
    pub known_since: Option<Time>,
}

/// Follows the redirects from `to` on, as far as this shard knows them or until they reach `from`. The reply is the
/// last that it reached, unless the job has ended.
#[derive(Clone, Debug, Serialize)]
pub struct NoteRedirect {
    pub job: JobId,
    pub from: String,
    pub to: String,
    /// First it remembers that `from` redirects to `to`.
    pub is_new: bool,
}

/// The links of a page that has too many for one `Settle`.
#[derive(Clone, Debug, Serialize)]
pub struct AddLinks {
    pub ticket: Ticket,
    pub links: Admission,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub enum Added {
    Taken(OutOfScope),
    /// Earlier links are still on their way to the store or to other shards. It took none.
    Later,
    /// The job is out of time.
    Closed,
    /// The ticket has lapsed, or its job has ended.
    Stale,
}

/// The positions of the candidates that had no anchor.
pub type OutOfScope = Vec<usize>;

/// Admits a page's links and writes its record. The reply is `None` for a stale ticket.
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
    /// Its status, if it was refused.
    pub refusal: Option<u16>,
    pub example: String,
    pub trace_id: Option<String>,
    pub is_page: bool,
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
            refusal: record.status.filter(|_| record.reason == Some(Reason::Refused)),
            example: record
                .detail
                .as_ref()
                .map(|why| mosey_model::redact::urls(&format!("{}: {why}", record.url)))
                .unwrap_or_default(),
            trace_id: record.trace_id.clone(),
            is_page: record.is_page(),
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
    /// The bytes of waiting URLs that the shard may keep in Redis.
    pub window: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Swept {
    pub lapsed: u32,
    /// It has ended a job's time or intake. One sweep ends only one of each, so more may be due.
    pub has_ended_one: bool,
    /// Jobs that have ended, or that have a file's worth of records for the store.
    pub to_archive: Vec<JobId>,
}

/// For a purge. An entry of the cache does not say whose it is, but only those of pictures have any content: a title.
/// This drops them from one part of the cache, and replies whether there is a further part.
#[derive(Clone, Debug, Serialize)]
pub struct ScrubCache {
    pub part: u32,
}
