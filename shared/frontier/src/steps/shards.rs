//! What the shards of a split namespace tell each other, by way of a scheduler. Only Redis has these steps.
//!
//! A job has its head in the home shard, and a part in each shard that has some of its URLs.

use mosey_model::report::Verdict;
use std::time::Duration;

use mosey_model::job::{Job, PartEntry};
use mosey_model::task::PackedTask;
use mosey_model::time::micros;
use mosey_model::{Domain, Fault, JobId, Layout, Origin, Shard, Time, Token};
use serde::{Deserialize, Serialize};

use super::jobs::{Admission, Candidate};
use super::permits::Pool;

/// The reply is `None` for an empty namespace.
#[derive(Clone, Debug, Serialize)]
pub struct ReadLayout {}

/// Starts an epoch. The home shard also takes the new layout, unless it has a job, and says whether it did.
#[derive(Clone, Debug, Serialize)]
pub struct Resize {
    pub shards: Layout,
}

#[derive(Clone, Debug, Serialize)]
pub struct ReadPart {
    pub job: JobId,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct PartView {
    /// The shard's identity. One that comes back empty has another.
    pub born: Time,
    pub epoch: Time,
    pub now: Time,
    pub part: Option<Part>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Part {
    pub job: Job,
    /// The epoch and the version of the head as it last saw it, and when that was.
    pub copied: (Time, i64),
    pub aligned_at: Time,
    /// Running totals of what the head has given it.
    pub allowed: u64,
    pub paid: u64,
    pub need: Need,
    pub outboxes: Vec<Outbox>,
    pub inboxes: Vec<Inbox>,
}

/// What a part asks of its head, as running totals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Need {
    pub created: Time,
    pub pages: u64,
    pub credit: u64,
    /// It has no URL to fetch.
    pub is_idle: bool,
}

/// It keeps the parcels from number `first` up to `ends`, and the target had those below `sent` at `heard_at`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub struct Outbox {
    pub shard: Shard,
    pub first: u64,
    pub sent: u64,
    pub ends: u64,
    pub heard_at: Time,
}

/// It has the parcels below `upto`, as the source numbered them in `epoch`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub struct Inbox {
    pub shard: Shard,
    pub epoch: Time,
    pub upto: u64,
}

/// Makes a part known to its head, which gives it what it can of what it needs.
#[derive(Clone, Debug, Serialize)]
pub struct Enrol {
    pub job: JobId,
    pub shard: Shard,
    pub born: Time,
    pub need: Need,
    /// How many it is to have. A tenant has paid for them already.
    pub seeds: u64,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub enum Enrolled {
    Copy(Box<HeadCopy>),
    /// The shard has come back empty since the job first used it.
    Lost,
    /// The job's counts are final, but the store may still lack its summary.
    Finished,
    /// Whatever is left of the job can go.
    Gone,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeadCopy {
    pub job: Job,
    pub opener: Option<Token>,
    pub epoch: Time,
    pub part: PartEntry,
    /// All of `max_pages` has been given out.
    pub is_spent: bool,
}

/// Opens a part, or brings it in line with its head. An older copy changes nothing.
#[derive(Clone, Debug, Serialize)]
pub struct Align {
    pub job: JobId,
    pub copy: Box<HeadCopy>,
}

/// Every part has seen this version of the head. If that was sealed, `allowed` has all that they were allowed.
#[derive(Clone, Debug, Serialize)]
pub struct NoteAligned {
    pub job: JobId,
    pub created: Time,
    pub epoch: Time,
    pub version: i64,
    pub was_sealed: bool,
    pub allowed: Vec<(Shard, u64)>,
}

/// Before a file of records is replaced. It voids any `Finish` that is on its way, and is false after one.
#[derive(Clone, Debug, Serialize)]
pub struct Amend {
    pub job: JobId,
    pub created: Time,
}

/// Gives a head its final counts, or abandons its round, unless it has changed since it was read. A tenant gets back
/// what the parts have bought and not used, which is the `credit` of `sum`.
#[derive(Clone, Debug, Serialize)]
pub struct Finish {
    pub job: JobId,
    pub created: Time,
    pub epoch: Time,
    pub version: i64,
    pub parts: usize,
    pub sum: Box<Job>,
}

/// Ends a part and drops its records, so that it can be retired.
#[derive(Clone, Debug, Serialize)]
pub struct Discard {
    pub job: JobId,
    pub created: Time,
}

/// Some of a page's links, for another shard.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Parcel {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub anchors: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_redirect: bool,
    /// Each with the anchors that it needs.
    pub links: Vec<(PackedTask, Vec<String>)>,
}

impl Parcel {
    /// So that a hundred of them can be read in one step.
    pub const MOST_BYTES: usize = 8 << 10;

    pub fn pack(&self) -> String {
        serde_json::to_string(self).expect("a parcel is plain data")
    }

    pub fn unpack(packed: &str) -> Result<Admission, Fault> {
        let Self { anchors, is_redirect, links } = serde_json::from_str(packed)
            .map_err(|error| Fault::Fatal(format!("unreadable links from another shard: {error}")))?;
        let candidates = links.into_iter().map(|(task, needs)| Ok(Candidate::new(&task.unpack()?, needs)));
        let candidates = candidates.collect::<Result<_, Fault>>()?;
        Ok(Admission { anchors, is_redirect, candidates, ..Admission::default() })
    }
}

/// Parcels that the target has not shown yet.
#[derive(Clone, Debug, Serialize)]
pub struct ReadOutbox {
    pub job: JobId,
    pub created: Time,
    pub target: Shard,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Parcels {
    pub epoch: Time,
    /// The numbers of the oldest that is kept, and of `parcels[0]`.
    pub first: u64,
    pub from: u64,
    pub parcels: Vec<String>,
}

/// Admits the parcels from number `from` up to `upto`, if they follow those that the target has. The reply is
/// `None` if it has no open part.
#[derive(Clone, Debug, Serialize)]
pub struct Deliver {
    pub job: JobId,
    pub created: Time,
    pub source: Shard,
    pub epoch: Time,
    pub first: u64,
    pub from: u64,
    pub upto: u64,
    pub links: Vec<Admission>,
}

/// The target has the parcels below `upto`, and can no longer lose those below `safe`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    pub upto: u64,
    pub safe: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct NoteDelivered {
    pub job: JobId,
    pub created: Time,
    pub target: Shard,
    pub epoch: Time,
    pub receipt: Receipt,
}

/// Asks a shared budget for a token and a slot, no sooner than `wait` from now and no later than `reach`.
#[derive(Clone, Debug, Serialize)]
pub struct AcquireShared {
    pub pool: Pool,
    pub domain: Domain,
    pub permit: Token,
    #[serde(with = "micros")]
    pub wait: Duration,
    #[serde(with = "micros")]
    pub reach: Duration,
    #[serde(with = "micros")]
    pub timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum AcquiredShared {
    Granted {
        at: Time,
        #[serde(with = "micros")]
        wait: Duration,
        #[serde(with = "micros")]
        alone_for: Duration,
    },
    Later(#[serde(with = "micros")] Duration),
    Busy,
}

#[derive(Clone, Debug, Serialize)]
pub struct ReleaseShared {
    pub pool: Domain,
    pub is_address: bool,
    pub permit: Token,
    /// The `at` of a grant that was not used.
    pub unspent: Option<Time>,
}

/// For a robots.txt that has redirected to another shard, whose `Release` cannot speak for the origin. Applies any
/// verdict as a probe's, and gives the origin's trouble.
#[derive(Clone, Debug, Serialize)]
pub struct JudgeOrigin {
    pub domain: Domain,
    pub origin: Origin,
    pub permit: Token,
    pub verdict: Option<Verdict>,
}
