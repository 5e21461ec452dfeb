//! What an operator has ordered: a domain's budget, pause or block, and the API's keys.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::budget::Limits;
use crate::secret::Secret;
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
    /// The digest from before it was rotated, and until when that still works.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub former: Option<(String, Time)>,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Webhook {
    pub url: Secret,
    pub secret: Secret,
}
