use std::collections::BTreeMap;
use std::time::Duration;

use mosey_model::job::{Counts, JobState, Mode};
use mosey_model::keys::Caller;
use mosey_model::orders::Webhook;
use mosey_model::quota::{Quota, Tier};
use mosey_model::report::Grant;
use mosey_model::time::micros;
use mosey_model::{JobId, Time, Token};
use serde::{Deserialize, Serialize};

use super::jobs::CreateJob;
use super::permits::Charge;

#[derive(Clone, Debug, Serialize)]
pub struct SetTiers {
    pub tiers: BTreeMap<String, Tier>,
    /// Whose they are.
    pub scheduler: Option<Token>,
}

/// Whether it is among those in force.
#[derive(Clone, Debug, Serialize)]
pub struct HasTier {
    pub tier: String,
}

/// Clears a key's flag for review. The reply is whether there is such a key.
#[derive(Clone, Debug, Serialize)]
pub struct Unflag {
    pub name: String,
}

/// By name, a chunk at a time.
#[derive(Clone, Debug, Serialize)]
pub struct ListKeys {
    pub after: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeyReport {
    pub name: String,
    pub tier: String,
    pub operator: bool,
    pub created: Time,
    pub revoked: Option<Time>,
    pub flagged: Option<Time>,
    pub has_webhook: bool,
    /// For which too many were already waiting.
    pub dropped_events: u64,
    /// Unknown while no scheduler has its tier.
    pub usage: Option<Usage>,
    pub jobs: u32,
}

/// A tenant's jobs that have not been retired.
#[derive(Clone, Debug, Serialize)]
pub struct ListOwnJobs {
    pub tenant: String,
}

/// Checks who is calling and all of their limits. It spends, and creates the job, only if all allow it.
#[derive(Clone, Debug, Serialize)]
pub struct Decide {
    pub caller: Option<Caller>,
    pub guard: Guard,
    /// Names the request's lease. Without it the request does not count as in flight.
    pub call: Option<Token>,
    pub demand: Demand,
}

/// A client's address, and its limit for requests with no valid key.
#[derive(Clone, Debug, Serialize)]
pub struct Guard {
    pub address: String,
    pub rule: Quota,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Demand {
    pub cost: u64,
    pub permits: bool,
    /// It makes an ended job run again.
    pub reopens: bool,
    pub job: Option<Box<NewJob>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct NewJob {
    pub create: CreateJob,
    pub mode: Mode,
    pub seeds: u64,
    /// The caller waits this long for the result, and needs no webhook for an earlier end.
    #[serde(with = "micros")]
    pub awaited: Duration,
    pub once: Option<Once>,
}

/// Digests of an `Idempotency-Key`, and of the request that it came with.
#[derive(Clone, Debug, Serialize)]
pub struct Once {
    pub key: String,
    pub request: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Decision {
    pub ruling: Ruling,
    pub usage: Option<Usage>,
    #[serde(default)]
    pub operator: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub enum Ruling {
    Admitted {
        /// In a leaky bucket's queue.
        #[serde(with = "micros")]
        wait: Duration,
        /// This request has flagged the tenant for review.
        flagged: bool,
        /// The job that the same `Idempotency-Key` made before.
        replay: Option<JobId>,
    },
    /// There is no such key, or it was revoked.
    Unknown,
    Limited {
        by: Limit,
        #[serde(with = "micros")]
        wait: Duration,
    },
    TooCostly {
        most: u64,
    },
    Forbidden {
        what: String,
        most: i64,
    },
    /// The `Idempotency-Key` came with another request before.
    OtherRequest,
    Full,
    /// No scheduler has put its tiers in force yet, or restored the keys.
    NotReady,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Quota,
    Address,
    Concurrency,
    Jobs,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Empty for a caller with no valid key.
    pub tier: String,
    pub limit: u64,
    pub remaining: u64,
    /// When all of it is back.
    pub reset: Time,
}

/// Renews or ends a request's lease.
#[derive(Clone, Debug, Serialize)]
pub struct HoldCall {
    pub tenant: String,
    pub call: Token,
    pub goes_on: bool,
}

/// Checks that a tenant can pay for a permit. With the `loan` of one that was granted, it also pays.
#[derive(Clone, Debug, Serialize)]
pub struct Lend {
    pub caller: String,
    pub tier: String,
    pub guard: Guard,
    pub loan: Option<NewLoan>,
}

#[derive(Clone, Debug, Serialize)]
pub struct NewLoan {
    pub permit: Token,
    pub charge: Charge,
    pub grant: Grant,
    #[serde(with = "micros")]
    pub timeout: Duration,
}

/// Gives what its `Release` needs, if the permit is the tenant's.
#[derive(Clone, Debug, Serialize)]
pub struct ReadLoan {
    pub tenant: String,
    pub permit: Token,
}

/// After its `Release`.
#[derive(Clone, Debug, Serialize)]
pub struct EndLoan {
    pub permit: Token,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Loan {
    pub charge: Charge,
    pub grant: Grant,
    pub now: Time,
}

/// Those that are due. Each comes again after `lease` unless it is ended.
#[derive(Clone, Debug, Serialize)]
pub struct TakeWebhooks {
    pub count: usize,
    #[serde(with = "micros")]
    pub lease: Duration,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Announcement {
    pub id: String,
    pub tenant: String,
    pub at: Time,
    pub event: News,
    /// With this one.
    pub attempts: usize,
    /// `None` if it has been removed since.
    pub webhook: Option<Webhook>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub enum News {
    QuotaLow { used: u64, limit: u64 },
    JobEnded { job: JobId, state: JobState, counts: Counts },
}

#[derive(Clone, Debug, Serialize)]
pub struct EndWebhook {
    pub tenant: String,
    pub id: String,
    /// Zero ends it for good.
    #[serde(with = "micros")]
    pub again_in: Duration,
}
