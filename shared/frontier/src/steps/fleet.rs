use mosey_model::budget::Budget;
use mosey_model::orders::Orders;
use mosey_model::plan::{Budgets, Plan};
use mosey_model::{Domain, Shard, Time, Token};
use serde::{Deserialize, Serialize};

use super::jobs::Hold;

/// Binds the namespace to a store, unless it has one.
#[derive(Clone, Debug, Serialize)]
pub struct Join {
    pub store: String,
    /// The store has served this namespace before, so a frontier that does not know it has lost its data.
    pub returning: bool,
    /// A scheduler's, which replace those in force.
    pub budgets: Option<Budgets>,
    /// Whose they are.
    pub scheduler: Option<Token>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Joined {
    pub store: String,
    pub data_lost: bool,
}

/// Says that a process lives. The reply is false if it must `Join` again.
#[derive(Clone, Debug, Serialize)]
pub struct Beat {
    pub member: Token,
    pub role: MemberKind,
    /// Tickets that it can work on at once. `None` leaves the fleet.
    pub capacity: Option<u32>,
    /// The same, of URLs that are to be rendered.
    pub renders: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MemberKind {
    Scheduler,
    Worker,
}

/// The live schedulers, and whose settings are in force.
#[derive(Clone, Debug, Serialize)]
pub struct ReadSchedulers {}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Schedulers {
    pub alive: Vec<Token>,
    pub budgets_of: Option<Token>,
    pub tiers_of: Option<Token>,
}

/// The budgets and tiers in force.
#[derive(Clone, Debug, Serialize)]
pub struct ReadSettings {}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct SettingsInForce {
    pub budget: Option<Budget>,
    pub address_budget: Option<Budget>,
    pub plans: Vec<(Domain, Plan)>,
    /// Each as JSON would have it.
    pub tiers: Vec<(String, serde_json::Value)>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ReadFleet {}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Fleet {
    pub now: Time,
    pub workers: u32,
    pub schedulers: u32,
    pub capacity: u64,
    pub has_browser: bool,
    pub tickets: u64,
    pub store: Option<String>,
    /// Redis is near its memory limit.
    pub full: bool,
    /// After a restart or a failover of Redis, no permit is granted until then.
    pub held_until: Option<Time>,
    /// Nor until a scheduler has restored the orders from the store.
    pub awaits_orders: bool,
    pub data_lost_at: Option<Time>,
    /// Those that the report lacks.
    #[serde(default)]
    pub shards_down: Vec<Shard>,
}

/// The reply is `None` if Redis refuses INFO.
#[derive(Clone, Debug, Serialize)]
pub struct ReadDurability {}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Durability {
    pub eviction_policy: String,
    pub has_append_only_file: bool,
    pub replicas: u32,
}

#[derive(Clone, Debug, Serialize)]
pub struct ReadDomain {
    pub domain: Domain,
}

/// A chunk of domains, starting at number `from`.
#[derive(Clone, Debug, Serialize)]
pub struct ListDomains {
    pub which: DomainSet,
    pub from: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum DomainSet {
    /// Those with unsettled URLs, the most first.
    Busy,
    /// Those with an operator's orders, by name.
    Ordered,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct DomainReport {
    pub domain: Domain,
    /// With the orders applied.
    pub budget: Budget,
    pub orders: Orders,
    /// Set if it draws on one budget with other domains.
    pub pool: Option<Domain>,
    /// URLs that have not settled, of all jobs.
    pub waiting: u64,
    /// Requests open now.
    pub open: u32,
    /// A pause that the site's own refusals caused.
    pub refusing: Option<Hold>,
}

impl DomainReport {
    /// An operator's pause, and the site's own.
    pub fn holds(&self) -> impl Iterator<Item = Hold> {
        let by_operator =
            |ends| Hold { subject: self.domain.to_string(), cause: Hold::BY_OPERATOR.into(), ends };
        self.orders.paused_until.map(by_operator).into_iter().chain(self.refusing.clone())
    }
}
