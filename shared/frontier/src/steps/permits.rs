use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use mosey_model::budget::{Budget, Limits};
use mosey_model::report::{Grant, Report};
use mosey_model::time::micros;
use mosey_model::{Domain, JobId, Origin, Ticket, Time, Token};
use serde::{Deserialize, Serialize};

use crate::limits::RESERVE;

/// Whom a request is for, and who pays for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Charge {
    pub job: JobId,
    pub ticket: Ticket,
    /// Whose budget pays: not the ticket's domain when a robots.txt redirects elsewhere.
    pub domain: Domain,
    /// Whose health the answer speaks for.
    pub origin: Origin,
    /// For a request that another domain may pay for, in a shard in which its job has no part.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guest: Option<Arc<Guest>>,
}

/// What a permit needs of its job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Guest {
    pub tenant: Option<String>,
    pub limits: Limits,
}

impl Charge {
    /// For a request that another crawler makes.
    pub fn external(url: &url::Url, tenant: &str) -> Self {
        Self {
            job: JobId::external(),
            ticket: Ticket::external(),
            domain: Domain::of(url),
            origin: Origin::of(url),
            guest: Some(Arc::new(Guest { tenant: Some(tenant.into()), limits: Limits::default() })),
        }
    }

    /// The one that keeps the origin's state. Only for a guest can it be another than the one that pays.
    pub fn origins_domain(&self) -> Domain {
        if self.guest.is_some() { self.origin.domain() } else { self.domain.clone() }
    }

    pub(crate) fn is_external(&self) -> bool {
        self.job.as_str() == JobId::external().as_str()
    }
}

/// Where a request goes.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Target {
    /// For the journal.
    pub url: String,
    /// Those of its host, unless somebody else resolves it. The first pays, unless another has stricter orders.
    pub addresses: Vec<Domain>,
    /// The ticket's own URL comes after it, as after a robots.txt. So the ticket still counts against its domain.
    pub is_preliminary: bool,
}

impl Target {
    /// The addresses are sorted, so that names with the same ones draw on the same budget.
    pub fn new(url: &url::Url, addresses: &[IpAddr], is_preliminary: bool) -> Arc<Self> {
        let mut addresses = addresses.to_vec();
        addresses.sort_unstable();
        Arc::new(Self {
            url: url.to_string(),
            addresses: addresses.into_iter().map(Domain::of_address).collect(),
            is_preliminary,
        })
    }
}

/// A budget that several domains share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pool {
    pub name: Domain,
    /// Set if the name is a server's address, whose budget depends on the domain that asks.
    pub budget: Option<Budget>,
    /// That domain's own, unless an operator's order for the address outranks it.
    pub floor: Option<Budget>,
}

/// Checks any pause, takes a slot and spends a token.
#[derive(Clone, Debug, Serialize)]
pub struct Acquire {
    pub permit: Token,
    pub charge: Charge,
    pub target: Arc<Target>,
    #[serde(with = "micros")]
    pub timeout: Duration,
    /// How far ahead it may reserve a token.
    #[serde(with = "micros")]
    pub reach: Duration,
    /// After `Acquired::AskShared`.
    pub shared: Option<SharedAnswer>,
    /// A rendered page waits for it, so the domain gets no new tickets while it is refused.
    pub ahead: bool,
}

/// What a shared budget in another shard has said.
#[derive(Clone, Copy, Debug, Serialize)]
pub enum SharedAnswer {
    Granted {
        #[serde(with = "micros")]
        wait: Duration,
        /// For so long the domain need not ask its address.
        #[serde(with = "micros")]
        alone_for: Duration,
    },
    /// The domain gets no tickets until shortly before then.
    Later(#[serde(with = "micros")] Duration),
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub enum Acquired {
    Granted(Box<Grant>),
    /// It could be granted after this wait, if these budgets in other shards agree. Nothing was taken.
    AskShared {
        pools: Vec<Pool>,
        #[serde(with = "micros")]
        wait: Duration,
    },
    /// No token or a pause, for at least this long.
    Later(#[serde(with = "micros")] Duration),
    /// Every slot is taken.
    Busy,
    /// The operator has blocked the domain, with this reason.
    Blocked(String),
    /// The ticket has lapsed, or its job is not running.
    Withdrawn,
}

/// Whoever has waited longest reaches furthest ahead, which keeps URLs in order across workers.
pub fn reach_after(waited: Duration) -> Duration {
    (RESERVE / 2).mul_f64(1.0 + waited.div_duration_f64(Duration::from_millis(1500)).min(1.0))
}

/// After `Acquired::Later`: when the next token comes within reach.
pub fn time_to_ask_again(token_in: Duration, waited: Duration) -> Duration {
    token_in
        .saturating_sub(reach_after(waited + token_in.saturating_sub(RESERVE)))
        .max(Duration::from_millis(1))
}

/// An origin's samples, added up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub answers: u32,
    pub errors: u32,
    pub recovered: u32,
    #[serde(with = "micros")]
    pub took: Duration,
    /// Without the gaps in which nothing was asked.
    #[serde(with = "micros")]
    pub span: Duration,
}

/// A window that has closed, for the worker to judge.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Strain {
    pub at: Time,
    pub window: Window,
    /// The rate of the domain's budget.
    pub budget: f64,
    pub throttle: Option<Throttle>,
}

/// How far an origin is spared. Workers compute it; the frontier keeps it for `MEMORY`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Throttle {
    pub rate: Option<f64>,
    /// Only workers read it.
    pub memory: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct SetThrottle {
    /// The origin's own.
    pub domain: Domain,
    pub origin: Origin,
    pub throttle: Throttle,
    /// The `at` of the window. A judgement is dropped if it is old, or if the rate has been cut since.
    pub judged: Time,
    /// The rate has been cut, so requests that are already out say nothing of it.
    pub cut: bool,
}

/// Frees a slot and applies any pause, so that no permit is granted between the two.
#[derive(Clone, Debug, Serialize)]
pub struct Release {
    pub permit: Token,
    pub charge: Charge,
    /// That of its grant.
    pub address: Option<Domain>,
    pub report: Report,
}

/// The script gives its fields in this order.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Released {
    /// The domain or the origin is on probes.
    pub troubled: bool,
    /// This release began a pause.
    pub paused: bool,
    pub strain: Option<Strain>,
    /// A budget that the domain shares, if that lies in another shard.
    pub pool: Option<Domain>,
}

/// Ends the part of an origin's pause that the site did not ask for, so that its next probe goes now.
#[derive(Clone, Debug, Serialize)]
pub struct ProbeNow {
    pub domain: Domain,
    pub origin: Origin,
    /// The same for the domain, which is paused by refusals.
    pub despite_refusals: bool,
}

/// Gives an origin's robots.txt, or makes this ticket the one that fetches it.
#[derive(Clone, Debug, Serialize)]
pub struct ReadRobots {
    pub domain: Domain,
    pub origin: Origin,
    pub ticket: Ticket,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub enum RobotsState {
    Known {
        body: String,
        expires: Time,
    },
    /// The caller fetches it, from where a `Redirected` left off unless that is empty.
    Fetch(String),
    BeingFetched,
}

/// If it has saved a copy, the reply is when that expires.
#[derive(Clone, Debug, Serialize)]
pub struct SaveRobots {
    pub domain: Domain,
    pub origin: Origin,
    /// When the fetcher claimed its ticket. A copy that was saved since then stays.
    pub claimed: Time,
    pub progress: RobotsProgress,
}

#[derive(Clone, Debug, Serialize)]
pub enum RobotsProgress {
    Done {
        body: String,
        pace: Option<Pace>,
    },
    /// The next request is for `next`, and the origin's URLs rest until then. It is forgotten `IDLE` later.
    Redirected {
        next: String,
        #[serde(with = "micros")]
        rest: Duration,
    },
    /// The Crawl-delay of a second copy, which the fleet does not keep. The slower of the two holds.
    OtherPace(Pace),
    /// By a ticket that stays out, as a rendered page's does. Another may try.
    GivenUp(Ticket),
}

/// A Crawl-delay. It belongs to the host, so that http and https do not get one each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    pub host: String,
    pub rate: f64,
}
