//! What a domain may be sent now: an operator's orders, over its hours, over its plan, over the default.

use std::sync::Arc;

use mosey_model::budget::Budget;
use mosey_model::orders::Orders;
use mosey_model::plan::Plan;
use mosey_model::{Domain, Time};
use rusqlite::Result;

use super::sql::{Packed, Sql};
use super::state::Tx;

impl Tx<'_> {
    pub(super) fn orders_for(&mut self, domain: &Domain) -> Result<Orders> {
        let orders = self.orders.get(domain.as_str())?.clone();
        Ok(Orders { paused_until: orders.paused_until.filter(|ends| *ends > self.now), ..orders })
    }

    pub(super) fn plan_for(&mut self, domain: &Domain) -> Result<Arc<Plan>> {
        if !self.plans.contains_key(domain) {
            let plan: Option<Packed<Plan>> =
                self.db.value("SELECT plan FROM plans WHERE domain = ?", [domain])?;
            self.plans.insert(domain.clone(), Arc::new(plan.map(|plan| plan.0).unwrap_or_default()));
        }
        Ok(self.plans[domain].clone())
    }

    pub(super) fn budget_for(&mut self, domain: &Domain) -> Result<Budget> {
        let plan = self.plan_for(domain)?;
        let base = match plan.lender(domain) {
            Some(lender) => self.budget_for(lender)?,
            None => self.meta.get("")?.budget.unwrap_or_default(),
        };
        Ok(self.orders.get(domain.as_str())?.limits.over(plan.limits_at(self.now).over(base)))
    }

    pub(super) fn budget_changes(&mut self, domain: &Domain) -> Result<Time> {
        let own = self.plan_for(domain)?;
        let shared = self.plan_for(own.pool.as_ref().unwrap_or(domain))?;
        let hours = own.hours.iter().chain(&shared.hours);
        Ok(hours.map(|hours| hours.at(self.now).1).min().unwrap_or(Time::NEVER))
    }
}
