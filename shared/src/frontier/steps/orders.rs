//! What an operator has ordered: a domain's budget, pause or block, and the API's keys.
//!
//! A fleet writes each order to the store's log first, and Redis applies the log's entries in turn. Embedded
//! mode's database is itself in the store, so it takes a [`Command`] directly.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Webhook;
use crate::budget::Limits;
use crate::time::micros;
use crate::{Domain, Time};

#[derive(Clone, Debug, Serialize)]
pub enum DomainOrder {
    Set(Limits),
    Reset,
    Pause(#[serde(with = "micros")] Duration),
    Resume,
    Block(String),
    Unblock,
}

impl DomainOrder {
    /// For a block whose giver names none.
    pub const NO_REASON: &str = "no reason given";

    /// A block, or what its reason must be.
    pub fn block(reason: String) -> Result<Self, String> {
        const LONGEST: usize = 500;
        if reason.len() > LONGEST || reason.contains(char::is_control) {
            return Err(format!("must be one line of at most {LONGEST} bytes"));
        }
        Ok(Self::Block(reason))
    }
}

/// The orders in force for a domain.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Orders {
    pub limits: Limits,
    pub paused_until: Option<Time>,
    pub blocked: Option<String>,
}

impl Orders {
    pub fn with(mut self, order: &DomainOrder, now: Time) -> Self {
        match order {
            DomainOrder::Set(limits) => self.limits = limits.or(self.limits),
            DomainOrder::Reset => self.limits = Limits::default(),
            DomainOrder::Pause(length) => self.paused_until = Some(now + *length).filter(|ends| *ends > now),
            DomainOrder::Resume => self.paused_until = None,
            DomainOrder::Block(reason) => self.blocked = Some(reason.clone()),
            DomainOrder::Unblock => self.blocked = None,
        }
        self
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApiKey {
    pub name: String,
    /// `None` once it is revoked.
    pub digest: Option<String>,
    pub tier: String,
    pub operator: bool,
    pub created: Time,
    pub revoked: Option<Time>,
    pub webhook: Option<Webhook>,
}

/// An entry of the log. It has the new state of each domain and key that it changes, so applying it twice
/// does no harm.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OrderEntry {
    pub domains: Vec<(Domain, Orders)>,
    pub keys: Vec<ApiKey>,
    /// It has all that was in force, so the entries before it may be missing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_snapshot: bool,
}

impl OrderEntry {
    pub fn is_empty(&self) -> bool {
        self.domains.is_empty() && self.keys.is_empty()
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Command {
    pub domain: Domain,
    pub order: DomainOrder,
}

#[derive(Clone, Debug, Serialize)]
pub struct ReadOrderState {}

/// How far Redis has come in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub struct OrderState {
    pub now: Time,
    /// When Redis last restarted or was found empty. `None` while no store is bound to the namespace.
    pub epoch: Option<Time>,
    /// The number of the last entry that it has applied.
    pub applied: u64,
    /// It has caught up with the log in this epoch. Until then it grants no permit and accepts no key.
    pub is_restored: bool,
    /// The namespace is still in format 1, which has no log.
    pub predates_log: bool,
}

/// Applies entry number `upto`, or with `upto` equal to `after` a part of the next. The reply is false if
/// Redis has restarted since `epoch`, or lacks entry `after`.
#[derive(Clone, Debug, Serialize)]
pub struct ApplyOrders {
    pub epoch: Time,
    pub after: u64,
    pub upto: u64,
    pub entry: OrderEntry,
}

/// Redis has every entry that was in the log when `epoch` began.
#[derive(Clone, Debug, Serialize)]
pub struct EndRestore {
    pub epoch: Time,
}

/// By name, from this one on.
#[derive(Clone, Debug, Serialize)]
pub struct ReadKeys {
    pub from: String,
    pub count: u32,
}
