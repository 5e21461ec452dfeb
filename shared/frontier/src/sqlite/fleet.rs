//! Live processes, the operator's orders, and the sweep for whatever has lapsed.

use std::time::Duration;

use mosey_model::job::StoppedBy;
use mosey_model::orders::Orders;
use mosey_model::{Domain, Time};
use rusqlite::{Result, params};

use super::apply::Apply;
use super::sql::{Packed, Sql};
use super::state::Tx;
use crate::limits::{CHUNK, LAPSE};
use crate::steps::{
    Beat, DomainReport, DomainSet, Fleet, Hold, Join, Joined, ListDomains, MemberKind, OrderDomain,
    ReadDomain, ReadFleet, Sweep, Swept,
};

impl Tx<'_> {
    pub(super) fn capacity(&self) -> Result<u64> {
        self.db.count("SELECT sum(capacity) FROM members", [])
    }

    /// How many pages the workers can render at once.
    pub(super) fn renders(&self) -> Result<u64> {
        self.db.count("SELECT sum(renders) FROM members", [])
    }

    fn report_on(&mut self, domain: &Domain) -> Result<DomainReport> {
        let refusing = self.gates.get(domain.as_str())?.health.as_hold(domain.as_str(), self.now);
        let sql = "SELECT sum(count) FROM jobs CROSS JOIN unsettled ON job = id WHERE domain = ?";
        Ok(DomainReport {
            domain: domain.clone(),
            budget: self.budget_for(domain)?,
            orders: self.orders_for(domain)?,
            pool: self.plan_for(domain)?.pool.clone(),
            waiting: self.db.count(sql, [domain])?,
            open: self.leases.slots.live(domain.as_str(), self.now),
            refusing,
        })
    }

    fn save_orders(&mut self, domain: &Domain, orders: Orders) -> Result<()> {
        if orders == Orders::default() {
            self.db.run("DELETE FROM ordered WHERE domain = ?", [domain])?;
        } else {
            self.db.run("INSERT OR IGNORE INTO ordered VALUES (?)", [domain])?;
        }
        *self.orders.cell(domain.as_str())?.edit() = orders;
        Ok(())
    }

    fn is_in_grace(&mut self, grace: Duration) -> Result<bool> {
        let meta = self.meta.cell("")?.edit();
        if meta.swept.replace(self.now).is_some_and(|swept| self.now - swept > grace) {
            meta.grace_ends = self.now + grace;
        }
        Ok(self.now < meta.grace_ends)
    }

    /// Only one process crawls from a store, so whatever an earlier one had out has ended with it.
    fn take_over(&mut self) -> Result<()> {
        self.db.run("DELETE FROM members", [])?;
        self.db.run("UPDATE tickets SET claimant = NULL", [])?;
        self.tickets.clear();
        while self.lapse_tickets(Time::NEVER)? > 0 {}
        Ok(())
    }
}

impl Apply for Join {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Joined> {
        let meta = tx.meta.cell("")?.edit();
        let data_lost = self.returning && meta.store.is_none();
        let store = meta.store.get_or_insert_with(|| self.store.clone()).clone();
        if let Some(budgets) = self.budgets.as_ref().filter(|_| store == self.store) {
            (meta.budget, meta.address_budget) = (Some(budgets.default), budgets.address);
            tx.db.run("DELETE FROM plans", [])?;
            for (domain, plan) in &budgets.domains {
                tx.db.run("INSERT INTO plans VALUES (?, ?)", params![domain, Packed(plan)])?;
            }
            tx.plans.clear();
            tx.db.run("UPDATE ready SET due = ?1 WHERE due > ?1", [tx.now])?;
            tx.take_over()?;
        }
        Ok(Joined { store, data_lost })
    }
}

impl Apply for Beat {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<bool> {
        let is_worker = self.role == MemberKind::Worker;
        let before = tx.db.value("SELECT capacity FROM members WHERE id = ?", [&self.member])?;
        tx.wakes_scheduler |= before != self.capacity || self.renders > 0;
        match self.capacity {
            Some(capacity) => tx.db.run(
                "INSERT OR REPLACE INTO members VALUES (?, ?, ?, ?, ?)",
                params![self.member, is_worker, capacity, tx.now + LAPSE, self.renders],
            )?,
            None => tx.db.run("DELETE FROM members WHERE id = ?", [&self.member])?,
        };
        let meta = tx.meta.get("")?;
        Ok(meta.store.is_some() && (is_worker || meta.budget.is_some()))
    }
}

impl Apply for ReadFleet {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Fleet> {
        let sql = "SELECT count(*) FROM members WHERE is_worker = ? AND lapses > ?";
        let live =
            |is_worker: bool| tx.db.value(sql, params![is_worker, tx.now]).map(Option::unwrap_or_default);
        Ok(Fleet {
            now: tx.now,
            workers: live(true)?,
            schedulers: live(false)?,
            capacity: tx.capacity()?,
            has_browser: tx.renders()? > 0,
            tickets: tx.db.count("SELECT count(*) FROM tickets", [])?,
            store: tx.meta.get("")?.store.clone(),
            full: false,
            held_until: None,
            awaits_orders: false,
            data_lost_at: None,
            shards_down: Vec::new(),
        })
    }
}

impl Apply for Sweep {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Swept> {
        tx.db.run("DELETE FROM members WHERE lapses <= ?", [tx.now])?;
        let sql = "SELECT domain FROM holds WHERE ends <= ? AND cause = ?";
        for domain in tx.db.column(sql, params![tx.now, Hold::BY_OPERATOR])? {
            let orders = tx.orders_for(&domain)?;
            tx.save_orders(&domain, orders)?;
        }
        tx.db.run("DELETE FROM holds WHERE ends <= ?", [tx.now])?;
        let in_grace = tx.is_in_grace(self.grace)?;
        tx.leases.slots.forget_ended(tx.now);
        tx.leases.pending.forget_ended(tx.now);
        let sql = "SELECT id FROM jobs WHERE intake_lapses <= ? ORDER BY intake_lapses, id";
        let interrupted = if in_grace { None } else { tx.db.value(sql, [tx.now])? };
        interrupted.iter().try_for_each(|job| tx.seal(job, Some(StoppedBy::IntakeInterrupted)))?;
        let out_of_time =
            tx.db.value("SELECT id FROM jobs WHERE time_ends <= ? ORDER BY time_ends, id", [tx.now])?;
        out_of_time.iter().try_for_each(|job| tx.end_time_of(job))?;
        let lapsed = if in_grace { 0 } else { tx.lapse_tickets(tx.now)? };
        Ok(Swept {
            lapsed,
            has_ended_one: interrupted.or(out_of_time).is_some(),
            to_archive: tx.db.column("SELECT id FROM jobs WHERE to_archive ORDER BY id LIMIT ?", [CHUNK])?,
        })
    }
}

impl Apply for ReadDomain {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<DomainReport> {
        tx.report_on(&self.domain)
    }
}

impl Apply for ListDomains {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Vec<DomainReport>> {
        let sql = match self.which {
            DomainSet::Busy => {
                "SELECT domain FROM unsettled WHERE count > 0 GROUP BY domain
                 ORDER BY sum(count) DESC, domain DESC LIMIT ? OFFSET ?"
            }
            DomainSet::Ordered => "SELECT domain FROM ordered ORDER BY domain LIMIT ? OFFSET ?",
        };
        let domains: Vec<Domain> = tx.db.column(sql, params![CHUNK, self.from.cast_signed()])?;
        domains.iter().map(|domain| tx.report_on(domain)).collect()
    }
}

impl Apply for OrderDomain {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<DomainReport> {
        let domain = &self.domain;
        let before = tx.orders_for(domain)?;
        let orders = before.clone().with(&self.order, tx.now);
        if orders.paused_until != before.paused_until {
            let ends = orders.paused_until.unwrap_or(tx.now);
            tx.note_pause(domain, domain.as_str(), Hold::BY_OPERATOR, ends)?;
        }
        if orders.blocked.is_some() {
            tx.recall_retries(Some(domain), None)?;
            // One that waits for a place is not ready, and its URLs need none to end.
            let sql = "INSERT OR IGNORE INTO ready SELECT domain, ? FROM turns WHERE domain = ? LIMIT 1";
            tx.db.run(sql, params![tx.now, domain])?;
        }
        tx.save_orders(domain, orders)?;
        tx.wake(domain, None, None)?;
        tx.report_on(domain)
    }
}
