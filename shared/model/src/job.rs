//! What a job is asked to do, and how far it has come.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::budget::Limits;
use crate::headers::Header;
use crate::record::{Outcome, Reason};
use crate::scope::Scope;
use crate::{Domain, JobId, Time};

/// A job's options. They never change within a round.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobSpec {
    /// `None` follows links to any depth.
    pub depth: Option<u32>,
    pub scope: Scope,
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    pub max_pages: Option<u64>,
    pub priority: i32,
    pub no_bodies: bool,
    /// For each domain, on top of the domain's own budget.
    pub limits: Limits,
    pub contact: Option<String>,
    /// The seeds' hosts pass the address guard.
    pub trust_seeds: bool,
    /// In place of `cache.ttl`.
    pub max_age: Option<Duration>,
    /// Also read the sitemaps that the seeds' robots.txt names.
    pub sitemaps: bool,
    pub incremental: Option<Incremental>,
    /// A worker's own setting holds if it is stricter.
    pub personal_data: Policy,
    /// Also fetch what a page needs to be shown.
    pub assets: bool,
    /// Names of query parameters, with `*` for any text.
    pub drop_params: Vec<String>,
    pub headers: Vec<Header>,
    pub max_pages_per_domain: Option<u64>,
    pub max_time: Option<Duration>,
    pub mode: Mode,
    /// A CSS selector that a rendered page is ready with.
    pub wait_for: Option<String>,
    /// Whose it is, if it came through the API.
    pub tenant: Option<String>,
    /// As the `Job`'s.
    pub round: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Html,
    Javascript,
    Screenshot,
    Pdf,
}

impl Mode {
    pub const ALL: [Self; 4] = [Self::Html, Self::Javascript, Self::Screenshot, Self::Pdf];

    /// What a URL costs in an API quota.
    pub fn weight(self) -> u64 {
        match self {
            Self::Html => 1,
            Self::Javascript => 10,
            Self::Screenshot => 15,
            Self::Pdf => 20,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Incremental {
    pub name: String,
    /// Links that match are next pages, as those with `rel=next` are.
    pub next: Vec<String>,
    /// The last run lost a page of a listing, so this one follows pagination to its end.
    pub thorough: bool,
}

impl JobSpec {
    /// What is wrong with `wait_for`.
    pub fn check_rendering(&self) -> Result<(), &'static str> {
        match &self.wait_for {
            Some(_) if self.mode == Mode::Html => {
                Err("needs a mode that renders the page: javascript, screenshot or pdf")
            }
            Some(selector) if selector.trim().is_empty() || selector.len() > 500 => {
                Err("must be a CSS selector of up to 500 bytes")
            }
            _ => Ok(()),
        }
    }

    pub fn has_credentials(&self) -> bool {
        self.headers.iter().any(Header::is_credential)
    }

    /// Whether the seeds make a scope that other URLs are held against.
    pub fn has_scope(&self) -> bool {
        self.follows_links_at(0) || self.sitemaps
    }

    pub fn follows_links_at(&self, depth: u32) -> bool {
        self.depth.is_none_or(|deepest| depth < deepest)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    #[default]
    Running,
    Paused,
    Done,
    Cancelled,
}

impl JobState {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Done | Self::Cancelled)
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What kept a job from taking all of its URLs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StoppedBy {
    MaxPages,
    MaxPagesPerDomain,
    MaxTime,
    IntakeInterrupted,
    RedisFull,
}

/// A job as the frontier keeps it, and as the store keeps it once it has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    pub state: JobState,
    /// No more seeds will come.
    pub sealed: bool,
    pub stopped_by: Option<StoppedBy>,
    /// How often `mosey retry` has opened it again. Each round has all the records, in files of its own.
    pub round: u32,
    /// This round ended before all of its URLs were in, so the one before it stands.
    #[serde(default)]
    pub abandoned: bool,
    /// It takes no more URLs, and those that wait are skipped.
    #[serde(default)]
    pub out_of_time: bool,
    pub created: Time,
    pub ended: Option<Time>,
    /// When it last began to run, and how many URLs had settled by then.
    pub pace_from: (Time, u64),
    pub rules: Rules,
    pub counts: Counts,
    pub problems: Vec<Problem>,
    pub offers: Vec<Offer>,
    pub account: Option<Account>,
}

/// How a tenant's job pays.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    /// As it was at the start. A key's present one outranks it.
    pub tier: String,
    /// URLs that have been paid for, and have no ticket.
    pub credit: u64,
    /// In microseconds, as `NewJob` has it.
    pub awaited: i64,
    /// Set while it waits for its tenant's quota.
    pub short_until: Option<Time>,
}

/// Something that a site advertises, and that may spare it the crawl.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Offer {
    pub kind: OfferKind,
    /// Whose page has it.
    #[schema(value_type = String)]
    pub domain: Domain,
    pub url: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum OfferKind {
    Api,
    Feed,
}

/// The options that the frontier itself acts on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    pub priority: i32,
    pub follows_links: bool,
    pub incremental: bool,
    pub max_pages: Option<u64>,
    pub max_pages_per_domain: Option<u64>,
    /// In microseconds, from when it last began to run.
    pub max_time: Option<i64>,
    pub has_credentials: bool,
    pub tenant: Option<String>,
    /// Of each URL.
    pub cost: u64,
    /// Only a worker with a browser can take its URLs.
    pub renders: bool,
    pub limits: Limits,
}

impl From<&JobSpec> for Rules {
    fn from(spec: &JobSpec) -> Self {
        let JobSpec { priority, max_pages, max_pages_per_domain, limits, .. } = *spec;
        Self {
            priority,
            follows_links: spec.has_scope(),
            incremental: spec.incremental.is_some(),
            max_pages,
            max_pages_per_domain,
            max_time: spec.max_time.map(crate::time::micros::count),
            has_credentials: spec.has_credentials(),
            tenant: spec.tenant.clone(),
            cost: spec.mode.weight(),
            renders: spec.mode != Mode::Html,
            limits,
        }
    }
}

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
    pub count: u64,
    /// The first of them, and what happened to it.
    pub example: String,
}

/// What to do with personal data, from the most lenient to the strictest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Policy {
    #[default]
    Keep,
    Redact,
    Skip,
}
