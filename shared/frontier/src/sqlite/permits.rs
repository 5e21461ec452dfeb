//! Permits, what their answers say of a site, and robots.txt.

use crate::limits::QUICK;
use std::time::Duration;

use mosey_model::journal::Event;
use mosey_model::report::{Grant, RetryAfter, Trouble, Verdict};
use mosey_model::{Time, Token};
use rusqlite::{Result, params};

use super::apply::Apply;
use super::gates::Gate;
use super::queues::Mark;
use super::sql::Sql;
use super::state::{Cell, GateState, Site, SiteHealth, Tx};
use crate::limits::{ADDRESS_RECHECK, IDLE, LEASE_GRACE, MEMORY, PENDING, RESERVE, ROBOTS_LIFE, STRIKES};
use crate::steps::{
    Acquire, Acquired, Charge, Hold, ProbeNow, ReadRobots, Release, Released, RobotsProgress, RobotsState,
    SaveRobots,
};

/// A domain's gate, or an origin.
trait HasHealth {
    fn health(&mut self) -> &mut SiteHealth;
}

impl HasHealth for GateState {
    fn health(&mut self) -> &mut SiteHealth {
        &mut self.health
    }
}

impl HasHealth for Site {
    fn health(&mut self) -> &mut SiteHealth {
        &mut self.health
    }
}

fn paused_for(health: &SiteHealth, permit: &Token) -> Option<Time> {
    health.paused_until.filter(|_| health.probe.as_ref() != Some(permit))
}

fn start_probe(cell: &mut Cell<impl HasHealth>, permit: &Token, lease_ends: Time) -> Option<Trouble> {
    let trouble = cell.value.health().trouble.clone()?;
    // The pause goes on for everyone else until the probe has its answer.
    let health = cell.keep(lease_ends + MEMORY).health();
    (health.probe, health.paused_until) = (Some(permit.clone()), Some(lease_ends));
    Some(trouble)
}

/// Returns the cause and the end of a pause that the verdict starts.
fn judge(
    cell: &mut Cell<impl HasHealth>,
    permit: &Token,
    verdict: &Verdict,
    now: Time,
) -> Option<(String, Time)> {
    let health = cell.value.health();
    let was_probe = health.probe.as_ref() == Some(permit);
    let matters = match verdict {
        // Permitted before the pause, which has already answered it.
        _ if health.trouble.is_some() => was_probe,
        Verdict::Neutral => false,
        Verdict::Healthy => health.strikes > 0,
        Verdict::Failed { .. } => true,
    };
    if !matters {
        return None;
    }
    (health.probe, health.paused_until) = (None, None);
    match verdict {
        Verdict::Neutral => {}
        Verdict::Healthy => {
            (health.strikes, health.trouble) = (0, None);
            health.recovered = was_probe.then_some(now).or(health.recovered);
        }
        Verdict::Failed { strikes, pause, trouble } => {
            health.strikes += strikes;
            if was_probe || health.strikes >= STRIKES {
                (health.trouble, health.paused_until) = (Some(Trouble::clone(trouble)), Some(now + *pause));
            }
        }
    }
    let pause = health.trouble.as_ref().map(|trouble| trouble.cause.clone()).zip(health.paused_until);
    cell.keep(pause.as_ref().map_or(now, |(_, ends)| *ends + MEMORY));
    pause
}

/// Returns the cause and the new end, if the pause is now shorter.
fn shorten_pause(cell: &mut Cell<impl HasHealth>, now: Time) -> Option<(String, Time)> {
    let health = cell.value.health();
    let trouble = health.trouble.as_ref().filter(|_| health.probe.is_none())?;
    let (cause, ends) = (trouble.cause.clone(), trouble.asked_until?.max(now));
    (Some(ends) < health.paused_until).then(|| {
        cell.keep(now).health().paused_until = Some(ends);
        (cause, ends)
    })
}

impl Apply for ProbeNow {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<()> {
        let Self { domain, origin, despite_refusals } = self;
        let of_origin = shorten_pause(tx.sites.cell(origin.as_str())?, tx.now);
        let of_domain = despite_refusals.then_some(tx.gates.cell(domain.as_str())?);
        let of_domain = of_domain.and_then(|cell| shorten_pause(cell, tx.now));
        for (subject, pause) in [(origin.as_str(), of_origin), (domain.as_str(), of_domain)] {
            if let Some((cause, ends)) = pause {
                tx.note_pause(domain, subject, &cause, ends)?;
                tx.wake(domain, None, Some(origin))?;
            }
        }
        Ok(())
    }
}

impl Apply for Acquire {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Acquired> {
        let acquired = self.grant(tx)?;
        let wait = match acquired {
            Acquired::Busy if self.ahead => Duration::ZERO,
            Acquired::Later(wait) if self.ahead => wait.min(PENDING),
            _ => return Ok(acquired),
        };
        tx.gates.cell(self.charge.domain.as_str())?.keep(tx.now).wanted_until = Some(tx.now + wait + RESERVE);
        Ok(acquired)
    }
}

impl Acquire {
    fn grant(&self, tx: &mut Tx<'_>) -> Result<Acquired> {
        let Charge { job, ticket, domain, origin, .. } = &self.charge;
        let permit = &self.permit;
        let now = tx.now;
        let orders = tx.orders_for(domain)?;
        let (address, of_address) = tx.choose_address(&self.target.addresses)?.unzip();
        let of_address = of_address.unwrap_or_default();
        if tx.runnable_job(job)?.is_none() || tx.find_ticket(ticket)?.is_none() {
            return Ok(Acquired::Withdrawn);
        } else if let Some(reason) = orders.blocked.or(of_address.blocked) {
            return Ok(Acquired::Blocked(reason));
        }
        let held_until = orders
            .paused_until
            .max(paused_for(&tx.gates.get(domain.as_str())?.health, permit))
            .max(paused_for(&tx.sites.get(origin.as_str())?.health, permit));
        if let Some(held_until) = held_until.filter(|time| *time > now) {
            return Ok(Acquired::Later(held_until - now));
        } else if let Some((address, paused_until)) = address.as_ref().zip(of_address.paused_until) {
            // Renewed while the domain asks. Its reader takes the end from the address's orders.
            tx.note_hold(domain, address.as_str(), Hold::BY_OPERATOR, now + 3 * ADDRESS_RECHECK)?;
            return tx.come_back(domain, ADDRESS_RECHECK.min(paused_until - now));
        }
        let mut gates = tx.gates_for(job, domain, origin)?;
        let mut wait = Duration::ZERO;
        for gate in &gates {
            wait = wait.max(gate.time_to_gain(1.0 - tx.tokens_at(gate, now)?));
        }
        if wait > self.reach {
            return Ok(Acquired::Later(wait));
        } else if !gates.iter().all(|gate| tx.has_free_slot(gate, permit)) {
            return Ok(Acquired::Busy);
        }
        let mut drawn_on = None;
        if let Some(address) = &address
            && let Some(gate) = tx.address_gate(address, domain)?
        {
            match tx.ask_address(&gate, domain, permit, self.reach)? {
                Ok(for_token) => wait = wait.max(for_token),
                Err(refusal) => return Ok(refusal),
            }
            gates.push(gate);
            drawn_on = Some(address.clone());
        }
        let at = now + wait;
        let lease_ends = at + self.timeout + LEASE_GRACE;
        for gate in &gates {
            if gate.rate.is_some() {
                let tokens = tx.tokens_at(gate, at)?;
                tx.set_tokens(gate, tokens - 1.0, at)?;
            }
            if gate.concurrency.is_some() {
                tx.leases.slots.grant(&gate.id, permit.as_str(), lease_ends);
            }
            if !self.target.is_preliminary {
                tx.leases.pending.end(&gate.id, ticket.as_str());
            }
        }
        let budget = tx.budget_for(domain)?;
        tx.journal(
            domain,
            Event::Granted {
                permit: permit.clone(),
                job: job.clone(),
                key: None,
                starts: at,
                budget,
                url: Some(self.target.url.clone()),
                address,
            },
        )?;
        let domain_trouble = start_probe(tx.gates.cell(domain.as_str())?, permit, lease_ends);
        let origin_trouble = start_probe(tx.sites.cell(origin.as_str())?, permit, lease_ends);
        for (subject, trouble) in [(domain.as_str(), &domain_trouble), (origin.as_str(), &origin_trouble)] {
            if trouble.is_some() {
                tx.note_hold(domain, subject, Hold::BY_PROBE, lease_ends)?;
            }
        }
        Ok(Acquired::Granted(Box::new(Grant { at, wait, domain_trouble, origin_trouble, address: drawn_on })))
    }
}

impl Release {
    /// For a 429 that `judge` has not seen, or has passed over. It begins a pause, or makes the one in force
    /// last for its Retry-After. Returns whether that is news, which the 429s of one moment are not.
    fn obey_refusal(&self, tx: &mut Tx<'_>) -> Result<bool> {
        let (Some(RetryAfter(retry_after)), Verdict::Failed { pause, trouble, .. }) =
            (self.report.retry_after, &self.report.domain)
        else {
            return Ok(false);
        };
        let domain = &self.charge.domain;
        let cell = tx.gates.cell(domain.as_str())?;
        if let Some(Trouble { asked_until: Some(asked_until), .. }) = &mut cell.value.health.trouble
            && *asked_until < tx.now + retry_after
        {
            *asked_until = tx.now + retry_after;
            cell.keep(tx.now);
        }
        let paused_until = cell.value.health.paused_until.filter(|_| cell.value.health.probe.is_none());
        let paused_until = paused_until.unwrap_or_default();
        let ends = tx.now + if paused_until > tx.now { retry_after } else { *pause };
        if ends <= paused_until {
            return Ok(false);
        }
        let health = &mut cell.keep(ends + MEMORY).health;
        if health.probe.take().as_ref() == Some(&self.permit) {
            health.trouble = None;
        }
        health.paused_until = Some(ends);
        let cause = health.trouble.get_or_insert_with(|| Trouble::clone(trouble)).cause.clone();
        tx.note_hold(domain, domain.as_str(), &cause, ends)?;
        let is_news = paused_until <= tx.now || ends > paused_until + Duration::from_secs(1);
        if is_news {
            tx.journal(domain, Event::Paused { subject: domain.to_string(), cause, ends })?;
        }
        Ok(is_news)
    }
}

impl Apply for Release {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Released> {
        let Charge { job, domain, origin, .. } = &self.charge;
        let permit = &self.permit;
        let report = &self.report;
        let mut paused = false;
        let mut strain = None;
        tx.journal(domain, Event::Released { permit: permit.clone(), answer: report.answer.clone() })?;
        if tx.leases.slots.holds(domain.as_str(), permit.as_str(), tx.now) {
            let mut gates = tx.gates_for(job, domain, origin)?;
            if let Some(address) = &self.address {
                gates.extend(tx.address_gate(address, domain)?);
            }
            for gate in &gates {
                if gate.concurrency.is_some() {
                    tx.leases.slots.end(&gate.id, permit.as_str());
                    tx.count_completion(gate)?;
                }
                if let Some((tokens, spent)) = tx.gates.get(&gate.id)?.bucket
                    && report.unspent == Some(spent)
                {
                    tx.set_tokens(gate, tokens + 1.0, spent)?;
                }
            }
            if let Some(sample) = report.sample {
                if let Some(answer) = &report.answer {
                    tx.sites.cell(origin.as_str())?.keep(tx.now).is_quick = answer.took < QUICK;
                }
                strain = tx.add_sample(domain, origin, sample)?;
            }
            let probes = [
                (domain.as_str(), tx.gates.get(domain.as_str())?.health.probe.clone()),
                (origin.as_str(), tx.sites.get(origin.as_str())?.health.probe.clone()),
            ];
            for (subject, _) in probes.iter().filter(|(_, probe)| probe.as_ref() == Some(permit)) {
                let sql = "DELETE FROM holds WHERE domain = ? AND subject = ? AND cause = ?";
                tx.db.run(sql, params![domain, subject, Hold::BY_PROBE])?;
            }
            for (subject, pause) in [
                (domain.as_str(), judge(tx.gates.cell(domain.as_str())?, permit, &report.domain, tx.now)),
                (origin.as_str(), judge(tx.sites.cell(origin.as_str())?, permit, &report.origin, tx.now)),
            ] {
                if let Some((cause, ends)) = pause {
                    tx.note_pause(domain, subject, &cause, ends)?;
                    paused = true;
                }
                if report.answered
                    && tx.job(job)?.is_some_and(|job| !job.state.has_ended())
                    && tx.answered.insert((job.clone(), subject.into()))
                {
                    tx.mark(job, Mark::Answered, subject)?;
                }
            }
            tx.wake_after_one(domain, job, origin)?;
        }
        paused |= self.obey_refusal(tx)?;
        let troubled = tx.gates.get(domain.as_str())?.health.trouble.is_some()
            || tx.sites.get(origin.as_str())?.health.trouble.is_some();
        Ok(Released { pool: None, troubled, paused, strain })
    }
}

impl Apply for ReadRobots {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<RobotsState> {
        if let Some(expires) = tx.known_robots(&self.origin)?
            && let Some(body) = tx.db.value("SELECT body FROM robots WHERE origin = ?", [&self.origin])?
        {
            return Ok(RobotsState::Known { body, expires });
        }
        let is_lone_ticket = tx.sites.get(self.origin.as_str())?.lone_ticket.as_ref() == Some(&self.ticket);
        if !is_lone_ticket && tx.has_ticket_out(&self.origin)? {
            return Ok(RobotsState::BeingFetched);
        }
        let site = tx.sites.cell(self.origin.as_str())?.keep(tx.now + MEMORY);
        (site.lone_ticket, site.robots) = (Some(self.ticket.clone()), None);
        let is_recent = site.rests_until.is_some_and(|rested| tx.now < rested + IDLE);
        Ok(RobotsState::Fetch(site.robots_next.clone().filter(|_| is_recent).unwrap_or_default()))
    }
}

impl Apply for SaveRobots {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Option<Time>> {
        let cell = tx.sites.cell(self.origin.as_str())?;
        let outdated_at = self.claimed + ROBOTS_LIFE;
        if outdated_at <= tx.now || Some(outdated_at) < cell.value.robots {
            return Ok(None);
        }
        match &self.progress {
            RobotsProgress::Redirected { next, rest } => {
                let site = cell.keep(tx.now + *rest);
                (site.robots_next, site.rests_until) = (Some(next.clone()), Some(tx.now + *rest));
                Ok(None)
            }
            RobotsProgress::OtherPace(other) => {
                if cell.value.pace.as_ref().is_none_or(|pace| other.rate < pace.rate) {
                    cell.keep(tx.now).pace = Some(other.clone());
                }
                Ok(None)
            }
            RobotsProgress::GivenUp(ticket) => {
                if cell.value.lone_ticket.as_ref() == Some(ticket) {
                    cell.keep(tx.now).lone_ticket = None;
                }
                Ok(None)
            }
            RobotsProgress::Done { body, pace } => {
                let expires = tx.now + ROBOTS_LIFE;
                let site = cell.keep(expires);
                (site.robots, site.pace, site.robots_next, site.rests_until) =
                    (Some(expires), pace.clone(), None, None);
                tx.db.run(
                    "INSERT OR REPLACE INTO robots VALUES (?, ?, ?)",
                    params![self.origin, body, expires],
                )?;
                if let Some(gate) = pace.as_ref().map(Gate::of_pace) {
                    // The request for robots.txt counts too.
                    let tokens = tx.tokens_at(&gate, tx.now)?;
                    tx.set_tokens(&gate, tokens.min(0.0), tx.now)?;
                }
                tx.wake(&self.domain, None, Some(&self.origin)).map(|()| Some(expires))
            }
        }
    }
}
