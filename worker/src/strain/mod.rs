//! How much less a struggling origin gets. The rate is cut on errors or slow replies, climbs back
//! quickly, and creeps where the origin last failed, since each overshoot costs it a few errors.

use std::time::Duration;

use mosey_frontier::limits::{MEMORY, WINDOW_ERRORS};
use mosey_frontier::steps::{Strain, Throttle, Window};
use mosey_model::Time;
use mosey_model::failure::{Failure, Kind};
use mosey_model::report::Sample;
use mosey_model::task::Task;
use serde::{Deserialize, Serialize};

/// The share of errors that any site has.
const BACKGROUND: f64 = 0.004;
/// Errors beyond that share which call for a cut.
const DEBT: f64 = 2.5;
/// This share of a window is a run of errors.
const RUN: f64 = 0.25;
/// In seconds. Replies are slow above this, if they are also `SLOWER` times their usual.
const SLOW: f64 = 1.0;
const SLOWER: f64 = 3.0;
/// While replies stay slow, what counts as usual doubles in this many seconds.
const HABITUATION: f64 = 300.0;
/// Growth for each window, and near the ceiling for each answer.
const CLIMB: f64 = 1.2;
const CREEP: f64 = 1.0004;
/// After this many answers with no cut, an origin that has its whole budget back starts afresh.
const CALM: u32 = 2000;
/// Cuts are judged useless only at this share of the rate. If a capacity is to blame, it is then so far
/// below that rate that the climb back shows it.
const MUCH_LESS: f64 = 0.6;
const LOWEST_RATE: f64 = 0.2;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct ThrottleMemory {
    /// The mean reply, in seconds.
    usual: Option<f64>,
    debt: f64,
    /// Pages that failed and then answered, beyond the background.
    recovered: f64,
    /// The rate at which it last failed after coping with less.
    ceiling: Option<f64>,
    floor: f64,
    has_grown: bool,
    /// Since the last cut.
    answers: u32,
    errors: u32,
    /// Cuts in a row at ever lower rates: each one's rate, and the share of errors before it.
    cuts: Vec<(f64, f64)>,
    /// A share of errors that less load did not lower, and until when it is put up with.
    tolerated: Option<(f64, Time)>,
}

/// `task` has not yet counted the failure. A page that has failed before says nothing by failing again.
pub fn sample(task: &Task, failure: Option<&Failure>, took: Duration) -> Option<Sample> {
    match failure.map(|failure| failure.kind) {
        None => Some(Sample { error: false, recovered: task.transients > 0, took }),
        Some(Kind::Transient) if task.transients == 0 => Some(Sample { error: true, recovered: false, took }),
        Some(_) => None,
    }
}

/// Also whether the rate is cut.
pub fn judge(Strain { window, budget, throttle, .. }: &Strain, now: Time) -> (Throttle, bool) {
    let mut memory: ThrottleMemory = throttle
        .as_ref()
        .and_then(|throttle| serde_json::from_str(&throttle.memory).ok())
        .unwrap_or_default();
    let throttled = throttle.as_ref().and_then(|throttle| throttle.rate).filter(|rate| rate < budget);
    let sent = (f64::from(window.answers) / window.span.as_secs_f64()).min(throttled.unwrap_or(*budget));
    let is_slow = memory.is_slow(window);
    let is_failing = memory.is_failing(window, throttled.is_some(), now);
    let cut = is_slow || (is_failing && !memory.gives_up(sent, now));
    let rate = match throttled {
        _ if cut => Some(memory.cut(window, sent, throttled.is_some()).min(*budget)),
        Some(rate) if memory.debt < DEBT / 2.0 || memory.tolerated.is_some() => {
            Some(memory.grow(window, rate)).filter(|rate| rate < budget)
        }
        held => held,
    };
    (Throttle { rate, memory: serde_json::to_string(&memory).expect("plain data") }, cut)
}

impl ThrottleMemory {
    fn is_slow(&mut self, window: &Window) -> bool {
        let mean = window.took.as_secs_f64() / f64::from(window.answers);
        let usual = self.usual.unwrap_or(mean);
        let habit = usual * (window.span.as_secs_f64() / HABITUATION).exp2();
        // Errors come faster than pages do, or are timeouts.
        if window.errors == 0 {
            self.usual = Some(if mean < usual { 0.9 * usual + 0.1 * mean } else { mean.min(habit) });
        }
        mean > SLOW && mean > SLOWER * usual
    }

    /// A few broken pages are no strain, so a trickle of errors counts only if pages then recover.
    fn is_failing(&mut self, window: &Window, is_throttled: bool, now: Time) -> bool {
        let answers = f64::from(window.answers);
        let errors = f64::from(window.errors);
        self.tolerated.take_if(|(_, until)| *until <= now);
        let tolerated = self.tolerated.map_or(0.0, |(share, _)| share);
        let limit = DEBT + 60.0 * tolerated;
        self.debt =
            (self.debt + errors - (BACKGROUND + 2.0 * tolerated).min(RUN) * answers).clamp(0.0, limit);
        self.recovered =
            (self.recovered + f64::from(window.recovered) - BACKGROUND * answers).clamp(0.0, 2.0 * DEBT);
        (self.answers, self.errors) =
            (self.answers.saturating_add(window.answers), self.errors.saturating_add(window.errors));
        let is_run = window.errors >= WINDOW_ERRORS && errors >= RUN * answers;
        window.errors > 0 && self.debt >= limit && (is_run || is_throttled || self.recovered >= DEBT)
    }

    /// Whether cutting has proved useless against a modest share of errors.
    fn gives_up(&mut self, sent: f64, now: Time) -> bool {
        let share = f64::from(self.errors) / f64::from(self.answers);
        // More load has brought more errors after all, as when the cuts only followed a falling capacity.
        self.tolerated = None;
        let can_fall = sent > self.floor;
        if share >= RUN || self.cuts.last().is_some_and(|(rate, _)| can_fall && sent > 0.9 * rate) {
            self.cuts.clear();
        }
        self.cuts.push((sent, share));
        let [(first_rate, first), _, _, ..] = self.cuts[..] else { return false };
        if can_fall && sent > MUCH_LESS * first_rate {
            return false;
        } else if share < 0.5 * first {
            self.cuts.remove(0);
            return false;
        }
        let mean = self.cuts.iter().map(|(_, share)| share).sum::<f64>() / self.cuts.len() as f64;
        self.cuts.clear();
        (self.tolerated, self.ceiling, self.debt) = (Some((mean, now + MEMORY)), None, 0.0);
        true
    }

    fn cut(&mut self, window: &Window, sent: f64, was_throttled: bool) -> f64 {
        if !was_throttled {
            self.floor = (sent / 32.0).max(LOWEST_RATE);
        }
        self.ceiling = (self.has_grown && (was_throttled || self.answers < CALM)).then_some(sent);
        (self.has_grown, self.debt, self.answers, self.errors) = (false, 0.0, 0, 0);
        let served = 1.0 - f64::from(window.errors) / f64::from(window.answers);
        (sent * (0.9 * served).clamp(0.25, 0.72)).max(self.floor)
    }

    fn grow(&mut self, window: &Window, rate: f64) -> f64 {
        self.has_grown = true;
        match self.ceiling {
            Some(ceiling) if rate < 0.7 * ceiling => (rate * CLIMB).min(0.7 * ceiling),
            Some(ceiling) if rate < 1.1 * ceiling => rate * CREEP.powf(window.answers.into()).min(1.05),
            _ => rate * CLIMB,
        }
    }
}

#[cfg(test)]
mod tests;
