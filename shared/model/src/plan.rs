//! The budgets that a settings file gives each domain.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::budget::{Budget, Limits};
use crate::hours::Timetable;
use crate::{Domain, Time};

/// The budgets of a settings file.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Budgets {
    pub default: Budget,
    /// For all domains on one server address together.
    pub address: Option<Budget>,
    pub domains: BTreeMap<Domain, Plan>,
}

/// What the settings say of one domain.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    pub limits: Limits,
    pub hours: Option<Timetable>,
    /// The domain whose budget this one draws on. One that others draw on names itself.
    pub pool: Option<Domain>,
    #[serde(deserialize_with = "lua_map")]
    pub hosts: BTreeMap<String, Limits>,
}

/// Lua writes an empty map as an empty list.
fn lua_map<'de, D: serde::Deserializer<'de>>(from: D) -> Result<BTreeMap<String, Limits>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Table {
        Map(BTreeMap<String, Limits>),
        Empty([u8; 0]),
    }
    Ok(match Table::deserialize(from)? {
        Table::Map(map) => map,
        Table::Empty([]) => BTreeMap::new(),
    })
}

impl Plan {
    /// The domain whose budget gives the values that this plan leaves open.
    pub fn lender(&self, own: &Domain) -> Option<&Domain> {
        self.pool.as_ref().filter(|pool| *pool != own)
    }

    /// Whatever the moment at which each was made.
    pub fn is_like(&self, other: &Self, now: Time) -> bool {
        let has_same_hours = match (&self.hours, &other.hours) {
            (Some(own), Some(other)) => own.is_like(other, now),
            (own, other) => own.is_none() && other.is_none(),
        };
        has_same_hours && (self.limits, &self.pool, &self.hosts) == (other.limits, &other.pool, &other.hosts)
    }

    pub fn limits_at(&self, now: Time) -> Limits {
        self.hours.as_ref().map_or(self.limits, |hours| hours.at(now).0.or(self.limits))
    }
}

impl Budgets {
    /// Without any operator's orders.
    pub fn of(&self, domain: &Domain, now: Time) -> Budget {
        let Some(plan) = self.domains.get(domain) else { return self.default };
        plan.limits_at(now).over(plan.lender(domain).map_or(self.default, |lender| self.of(lender, now)))
    }
}
