//! Token buckets with slots. A request passes its domain's gate, and any that its pool of domains, its
//! server's address, its job or its origin has.

use std::time::Duration;

use mosey_model::budget::{Budget, Limits};
use mosey_model::job::Job;
use mosey_model::time::micros;
use mosey_model::{Domain, JobId, Origin, Time, Token};
use rusqlite::Result;

use super::state::Tx;
use crate::limits::{BEAT, HORIZON, PENDING, RAMP, RECHECK, VISIT};
use crate::steps::Pace;

const SECOND: f64 = 1e6;

pub(super) struct Gate {
    pub id: String,
    pub rate: Option<f64>,
    pub burst: u32,
    pub concurrency: Option<u32>,
    pub probing: bool,
}

impl Gate {
    pub(super) fn of_pace(pace: &Pace) -> Self {
        Self::of_rate(format!("{} pace", pace.host), pace.rate)
    }

    pub(super) fn of_budget(id: String, Budget { rate, burst, concurrency }: Budget) -> Self {
        Self { id, rate: Some(rate), burst, concurrency: Some(concurrency), probing: false }
    }

    fn of_rate(id: String, rate: f64) -> Self {
        Self { id, rate: Some(rate), burst: 1, concurrency: None, probing: false }
    }

    pub(super) fn time_to_gain(&self, tokens: f64) -> Duration {
        Duration::from_micros(self.rate.map_or(0.0, |rate| (tokens * SECOND / rate).ceil()) as u64)
    }
}

/// Those that a bucket gains within `HORIZON`.
fn tokens_soon(rate: f64) -> f64 {
    HORIZON.as_micros() as f64 * rate / SECOND
}

/// Room for more tickets, or when to look again.
pub(super) type Room = std::result::Result<u32, Time>;

impl Tx<'_> {
    pub(super) fn domain_gate(&mut self, domain: &Domain) -> Result<Gate> {
        let Budget { mut rate, mut burst, mut concurrency } = self.budget_for(domain)?;
        let health = &self.gates.get(domain.as_str())?.health;
        let probing = health.trouble.is_some();
        if probing {
            (burst, concurrency) = (1, 1);
        } else if let Some(recovered) = health.recovered.filter(|recovered| self.now < *recovered + RAMP) {
            let share = 0.25 + 0.75 * (self.now.0 - recovered.0) as f64 / RAMP.as_micros() as f64;
            (rate, burst, concurrency) = (rate * share, 1, ((f64::from(concurrency) * share) as u32).max(1));
        }
        Ok(Gate { id: domain.to_string(), rate: Some(rate), burst, concurrency: Some(concurrency), probing })
    }

    pub(super) fn job_gate(&mut self, job: &JobId, domain: &Domain) -> Result<Option<Gate>> {
        let limits = self.job(job)?.map(|job: &Job| job.rules.limits).unwrap_or_default();
        if limits.rate.is_none() && limits.concurrency.is_none() {
            return Ok(None);
        }
        let id = format!("{domain} {job}");
        let burst = self.budget_for(domain)?.burst;
        Ok(Some(Gate { id, rate: limits.rate, burst, concurrency: limits.concurrency, probing: false }))
    }

    pub(super) fn pool_gate(&mut self, domain: &Domain) -> Result<Option<Gate>> {
        let Some(pool) = &self.plan_for(domain)?.pool else { return Ok(None) };
        Ok(Some(Gate::of_budget(format!("{pool} pool"), self.budget_for(pool)?)))
    }

    pub(super) fn host_gate(&mut self, domain: &Domain, origin: &Origin) -> Result<Option<Gate>> {
        let Some(&Limits { rate, burst, concurrency }) = self.plan_for(domain)?.hosts.get(origin.host())
        else {
            return Ok(None);
        };
        let burst = burst.unwrap_or(self.budget_for(domain)?.burst);
        Ok(Some(Gate { id: format!("{} host", origin.host()), rate, burst, concurrency, probing: false }))
    }

    /// That of its Crawl-delay comes first.
    pub(super) fn origin_gates(&mut self, domain: &Domain, origin: &Origin) -> Result<[Option<Gate>; 3]> {
        let pace = self.sites.get(origin.as_str())?.pace.as_ref().map(Gate::of_pace);
        let throttled = self.throttle_at(origin)?.and_then(|throttle| throttle.rate);
        Ok([
            pace,
            self.host_gate(domain, origin)?,
            throttled.map(|rate| Gate::of_rate(format!("{origin} ease"), rate)),
        ])
    }

    pub(super) fn gates_for(&mut self, job: &JobId, domain: &Domain, origin: &Origin) -> Result<Vec<Gate>> {
        let gates = [Some(self.domain_gate(domain)?), self.pool_gate(domain)?, self.job_gate(job, domain)?];
        Ok(gates.into_iter().chain(self.origin_gates(domain, origin)?).flatten().collect())
    }

    pub(super) fn has_free_slot(&self, gate: &Gate, permit: &Token) -> bool {
        let slots = &self.leases.slots;
        gate.concurrency.is_none_or(|most| slots.live(&gate.id, self.now) < most)
            || slots.holds(&gate.id, permit.as_str(), self.now)
    }

    /// Below zero while a token is reserved for a later moment.
    pub(super) fn tokens_at(&mut self, gate: &Gate, time: Time) -> Result<f64> {
        let burst = f64::from(gate.burst);
        Ok(match (self.gates.get(&gate.id)?.bucket, gate.rate) {
            (Some((tokens, spent)), Some(rate)) => {
                burst.min(tokens + (time.0 - spent.0) as f64 * rate / SECOND)
            }
            _ => burst,
        })
    }

    pub(super) fn set_tokens(&mut self, gate: &Gate, tokens: f64, time: Time) -> Result<()> {
        let full_again = time + gate.time_to_gain(f64::from(gate.burst) - tokens);
        self.gates.cell(&gate.id)?.keep(full_again).bucket = Some((tokens, time));
        Ok(())
    }

    /// This second of the clock, the requests that ended in it, and those of the second before.
    fn completions(&mut self, gate: &Gate) -> Result<(i64, u32, u32)> {
        let this_second = self.now.0 / 1_000_000;
        Ok(match self.gates.get(&gate.id)?.completions {
            current @ (second, ..) if second == this_second => current,
            (second, completed, _) if second + 1 == this_second => (this_second, 0, completed),
            _ => (this_second, 0, 0),
        })
    }

    /// They let more tickets out than the gate has free slots, so a gate whose bucket would not does without them.
    pub(super) fn count_completion(&mut self, gate: &Gate) -> Result<()> {
        let open = f64::from(self.leases.slots.live(&gate.id, self.now));
        let most_taken = gate.rate.map(|rate| f64::from(gate.burst) + tokens_soon(rate) + open);
        if most_taken.is_some_and(|most| Some(most) <= gate.concurrency.map(f64::from)) {
            return Ok(());
        }
        let (second, current, before) = self.completions(gate)?;
        self.gates.cell(&gate.id)?.keep(self.now).completions = (second, current + 1, before);
        Ok(())
    }

    pub(super) fn room_at(&mut self, gate: &Gate) -> Result<Room> {
        let pending = self.leases.pending.live(&gate.id, self.now);
        let mut room = VISIT;
        if let Some(concurrency) = gate.concurrency {
            let (_, current, before) = self.completions(gate)?;
            let spare = if gate.probing { 0 } else { current.max(before) };
            let taken = pending + self.leases.slots.live(&gate.id, self.now);
            room = room.min((concurrency + spare).saturating_sub(taken));
            if room == 0 {
                return Ok(Err(self.now + RECHECK));
            }
        }
        Ok(self.room_in_bucket(gate, pending)?.map(|in_bucket| in_bucket.min(room)))
    }

    pub(super) fn room_in_bucket(&mut self, gate: &Gate, pending: u32) -> Result<Room> {
        let Some(rate) = gate.rate else { return Ok(Ok(VISIT)) };
        let tokens = self.tokens_at(gate, self.now)? + tokens_soon(rate) - f64::from(pending);
        if tokens >= 1.0 {
            return Ok(Ok(tokens as u32));
        }
        let wait = gate.time_to_gain(1.0 - tokens);
        let later = self.now + if pending > 0 { wait.min(PENDING) } else { wait };
        Ok(Err(Time(later.0 + (-later.0).rem_euclid(micros::count(BEAT)))))
    }
}
