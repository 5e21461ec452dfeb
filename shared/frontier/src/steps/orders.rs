//! What an operator has ordered: a domain's budget, pause or block, and the API's keys.
//!
//! A fleet writes each order to the store's log first, and Redis applies the log's entries in turn. Embedded
//! mode's database is itself in the store, so it takes an [`OrderDomain`] directly.

use mosey_model::orders::{DomainOrder, OrderEntry};
use mosey_model::{Domain, Time};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize)]
pub struct OrderDomain {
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
    /// Of other shards' domains. A domain here may share their budgets, or be reached at them.
    pub elsewhere: Vec<(mosey_model::Domain, mosey_model::orders::Orders)>,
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
