//! What a domain owes to the server address at which it is reached: an operator's orders for it, and its budget.

use std::time::Duration;

use mosey_model::budget::{Budget, Limits};
use mosey_model::orders::Orders;
use mosey_model::{Domain, Time, Token};
use rusqlite::Result;

use super::gates::Gate;
use super::state::Tx;
use crate::limits::{HORIZON, RECHECK, RESERVE, TICK};
use crate::steps::Acquired;

impl Tx<'_> {
    /// The one that pays, which has the strictest orders, and those.
    pub(super) fn choose_address(&mut self, addresses: &[Domain]) -> Result<Option<(Domain, Orders)>> {
        let leniency = |Orders { blocked, paused_until, limits, .. }: &Orders| {
            [blocked.is_some(), paused_until.is_some(), *limits != Limits::default(), true]
                .iter()
                .position(|has| *has)
        };
        let all = addresses.iter().map(|address| Ok((address, self.orders_for(address)?)));
        let strictest =
            all.collect::<Result<Vec<_>>>()?.into_iter().min_by_key(|(_, orders)| leniency(orders));
        Ok(strictest.map(|(address, orders)| (address.clone(), orders)))
    }

    pub(super) fn address_gate(&mut self, address: &Domain, domain: &Domain) -> Result<Option<Gate>> {
        let limits = self.orders_for(address)?.limits;
        let budget = match self.meta.get("")?.address_budget {
            Some(base) => base.at_least(self.budget_for(domain)?),
            None if limits == Limits::default() => return Ok(None),
            None => Budget { burst: self.budget_for(domain)?.burst, ..Budget::BOUNDLESS },
        };
        Ok(Some(Gate::of_budget(format!("{address} address"), limits.over(budget))))
    }

    /// The wait for its token, or its refusal.
    pub(super) fn ask_address(
        &mut self,
        gate: &Gate,
        domain: &Domain,
        permit: &Token,
        reach: Duration,
    ) -> Result<std::result::Result<Duration, Acquired>> {
        let (wait, gap) = (gate.time_to_gain(1.0 - self.tokens_at(gate, self.now)?), gate.time_to_gain(1.0));
        let (now, near) = (self.now, reach.max(RESERVE));
        // While some wait for a token all must, or those that have just had one would take the next too.
        let has_queue = wait > near || self.gates.get(&gate.id)?.queue_ends > now;
        let turn = if has_queue { self.call_back(gate, domain, wait, gap, HORIZON)? } else { wait };
        let wait = if turn > near {
            let state = self.gates.cell(&gate.id)?.keep(now + turn);
            state.queue_ends = state.queue_ends.max(now + turn);
            turn
        } else if wait > reach {
            wait
        } else if self.has_free_slot(gate, permit) {
            if has_queue {
                self.gates.cell(domain.as_str())?.keep(now).called = Time(0);
            }
            return Ok(Ok(wait));
        } else {
            match self.call_back(gate, domain, TICK, gap.max(TICK), Duration::ZERO)? {
                wait if wait > RECHECK => wait,
                _ => return Ok(Err(Acquired::Busy)),
            }
        };
        self.come_back(domain, wait).map(Err)
    }

    /// Domains are spaced by `gap`, so that they do not all ask for the next token or slot. One keeps its place
    /// until it is `grace` late.
    fn call_back(
        &mut self,
        gate: &Gate,
        domain: &Domain,
        wait: Duration,
        gap: Duration,
        grace: Duration,
    ) -> Result<Duration> {
        let mut time = self.gates.get(domain.as_str())?.called;
        if time + grace <= self.now {
            let last = self.gates.get(&gate.id)?.called;
            time = (self.now + wait).max(if last > self.now { last + gap } else { self.now });
            for id in [&gate.id, domain.as_str()] {
                self.gates.cell(id)?.keep(time).called = time;
            }
        }
        Ok(wait.max(time - self.now))
    }

    /// The domain gets no tickets until shortly before then.
    pub(super) fn come_back(&mut self, domain: &Domain, wait: Duration) -> Result<Acquired> {
        if wait > HORIZON {
            let now = self.now;
            self.gates.cell(domain.as_str())?.keep(now + wait).wanted_until = Some(now + (wait - HORIZON));
        }
        Ok(Acquired::Later(wait))
    }
}
