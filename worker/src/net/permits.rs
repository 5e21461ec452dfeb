//! Waits for a permit. Of the visits that wait for the same thing only one polls the frontier, and a
//! slot that this worker frees wakes one more.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use mosey_frontier::Frontier;
use mosey_frontier::limits::RESERVE;
use mosey_frontier::steps::{
    Acquire, Acquired, Charge, Release, Released, SetThrottle, Target, reach_after, time_to_ask_again,
};
use mosey_model::failure::Failure;
use mosey_model::record::Reason;
use mosey_model::report::{Answer, Ending, Grant, Report, Verdict};
use mosey_model::{Fault, JobId, Origin, Time, Token};
use mosey_runtime::Services;
use quick_cache::sync::Cache;
use tokio::sync::{Mutex, MutexGuard, Notify};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::proxies::DIAGNOSIS;
use crate::{observe, strain};

/// A longer wait for a token is spent in the frontier, not in a worker.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// So is the rest of a wait that others have kept making longer.
const PATIENCE: Duration = Duration::from_secs(3);
/// With a longer wait for a token, a domain loses nothing if its steps wait for others to share their batch.
const UNHURRIED: Duration = Duration::from_millis(300);

pub(crate) struct Permits {
    frontier: Frontier,
    /// For the requests of a domain whose tokens are far apart.
    unhurried: Frontier,
    timeout: Duration,
    /// How long a slot may be held.
    lease: Duration,
    slack: Duration,
    waiters: Cache<(JobId, Origin), Arc<Waiters>>,
    warned: AtomicBool,
}

#[derive(Default)]
struct Waiters {
    /// Those whose permit was void have a head of their own, so that they need not go to the back.
    heads: [Mutex<()>; 2],
    slot_freed: Notify,
    /// Whoever is woken loses its place, which is in vain while they all wait for tokens.
    lacks_tokens: AtomicBool,
}

/// Leave to start one request, now. Only `Permits::acquire` makes one.
pub(crate) struct Permit<'a> {
    slot: Slot<'a>,
    void_at: Instant,
}

/// A lease on one of a domain's concurrency slots. If it is never released, it runs out.
pub(crate) struct Slot<'a> {
    permits: &'a Permits,
    waiters: Arc<Waiters>,
    id: Token,
    charge: Charge,
    pub grant: Box<Grant>,
    started: Instant,
    is_unhurried: bool,
    /// What the site did with the request, if one reached it.
    pub answer: Option<Answer>,
}

impl Permits {
    pub(crate) fn new(Services { frontier, settings, .. }: &Services) -> Self {
        Self {
            frontier: frontier.clone(),
            unhurried: frontier.unhurried(),
            timeout: settings.fetch.timeout,
            lease: settings.fetch.timeout
                + if settings.network.uses_proxies() { DIAGNOSIS } else { Duration::ZERO },
            slack: settings.worker.permit_slack,
            waiters: Cache::new(4 * usize::from(settings.worker.capacity).max(64)),
            warned: AtomicBool::new(false),
        }
    }

    /// `had_waited` is for how long, if an earlier permit was void.
    pub(crate) async fn acquire(
        &self,
        charge: &Charge,
        target: &Arc<Target>,
        token_due: Instant,
        ahead: bool,
        had_waited: Option<Duration>,
        withdraw: &CancellationToken,
    ) -> Result<Permit<'_>, Unsent> {
        let key = (charge.job.clone(), charge.origin.clone());
        let waiters = self.waiters.get_or_insert_with(&key, || Ok::<_, Fault>(Arc::default()))?;
        let id = Token::generate();
        let began = Instant::now();
        let first = &waiters.heads[usize::from(had_waited.is_some())];
        let waited = || began.elapsed() + had_waited.unwrap_or_default();
        // Kept across turns of the loop, and with it this visit's place among those that wait for a slot.
        let mut slot_freed = pin!(waiters.slot_freed.notified());
        let mut head = None;
        let token_in = token_due - began;
        let mut pause = (token_in > reach_after(waited())).then(|| time_to_ask_again(token_in, waited()));
        let mut is_unhurried = token_in > UNHURRIED;
        while began.elapsed() < PATIENCE {
            tokio::select! {
                biased;
                () = withdraw.cancelled() => return Err(Unsent::Withdrawn),
                () = await_turn(first, &mut head, pause) => {}
                () = &mut slot_freed => slot_freed.set(waiters.slot_freed.notified()),
            }
            let reach = reach_after(waited());
            let acquire = Acquire {
                permit: id.clone(),
                charge: charge.clone(),
                target: target.clone(),
                timeout: self.lease,
                reach,
                shared: None,
                ahead,
            };
            let frontier = if is_unhurried { &self.unhurried } else { &self.frontier };
            // Were the time in this worker's own queue counted, void permits would keep that queue long for ever.
            let (acquired, asked) = frontier.acquire(acquire).await?;
            is_unhurried = match acquired {
                Acquired::Later(wait) => is_unhurried || wait > UNHURRIED,
                Acquired::Busy => false,
                _ => is_unhurried,
            };
            if let Acquired::Later(_) | Acquired::Busy = acquired {
                waiters.lacks_tokens.store(acquired != Acquired::Busy, Ordering::Relaxed);
            }
            pause = Some(match acquired {
                Acquired::Granted(grant) => {
                    drop(head);
                    let void_at = asked + grant.wait + self.slack;
                    let started = Instant::now() + grant.wait;
                    if !grant.wait.is_zero() {
                        tokio::time::sleep_until(started).await;
                    }
                    let slot = Slot {
                        permits: self,
                        waiters: waiters.clone(),
                        id,
                        charge: charge.clone(),
                        grant,
                        started,
                        is_unhurried,
                        answer: None,
                    };
                    return Ok(Permit { slot, void_at });
                }
                Acquired::Later(wait) if wait > LONGEST_WAIT => return Err(Unsent::NotNow(wait)),
                // Domains that share a slow budget get their tickets at the same moment. Chance gives each its turns.
                Acquired::Later(wait) if wait > LONGEST_WAIT / 2 => {
                    time_to_ask_again(wait, waited()) + (RESERVE / 10).mul_f64(fastrand::f64())
                }
                Acquired::Later(wait) => time_to_ask_again(wait, waited()),
                Acquired::Busy | Acquired::AskShared { .. } => {
                    (began.elapsed() / 4).clamp(Duration::from_millis(2), Duration::from_millis(20))
                }
                Acquired::Blocked(detail) => {
                    return Err(Unsent::Skipped(Ending { reason: Reason::Blocked, detail }));
                }
                Acquired::Withdrawn => return Err(Unsent::Withdrawn),
            });
        }
        Err(Unsent::NotNow(Duration::ZERO))
    }

    pub(crate) fn warn_of_lateness(&self) {
        if !self.warned.swap(true, Ordering::Relaxed) {
            tracing::warn!(
                "permits arrive over {:?} late and are void: this machine is overloaded, or Redis is far away \
                 and `worker.permit_slack` must be longer",
                self.slack
            );
        }
    }
}

/// `pause` is set once the visit has been refused.
async fn await_turn<'a>(
    first: &'a Mutex<()>,
    head: &mut Option<MutexGuard<'a, ()>>,
    pause: Option<Duration>,
) {
    if head.is_none() {
        let Ok(free) = first.try_lock() else {
            *head = Some(first.lock().await);
            return;
        };
        *head = pause.map(|_| free);
    }
    if let Some(pause) = pause {
        sleep(pause).await;
    }
}

impl<'a> Permit<'a> {
    /// A worker that stalled must not wake into a burst.
    pub(crate) fn is_void(&self) -> bool {
        Instant::now() > self.void_at
    }

    /// Of a probe: the proxy whose refusal began the pause.
    pub(crate) fn refused_proxy(&self) -> Option<u32> {
        let Grant { domain_trouble, origin_trouble, .. } = &*self.slot.grant;
        domain_trouble.iter().chain(origin_trouble).find_map(|trouble| trouble.proxy)
    }

    pub(crate) fn into_slot(self) -> Slot<'a> {
        self.slot
    }
}

impl Slot<'_> {
    pub(crate) fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// On the frontier's clock.
    pub(crate) fn now(&self) -> Time {
        self.grant.at + self.elapsed()
    }

    /// A second or more before the lease ends.
    pub(crate) fn deadline(&self) -> Instant {
        self.started + self.permits.timeout
    }

    /// Nothing was sent, so the token goes back too.
    pub(crate) async fn hand_back(self) -> Result<(), Fault> {
        let unspent = Some(self.grant.at);
        self.release(Report { unspent, ..Report::default() }).await.map(drop)
    }

    pub(crate) async fn release(self, report: Report) -> Result<Released, Fault> {
        // Only if the domain's next request is sure to come after it.
        let is_healthy = report.domain == Verdict::Healthy && report.origin == Verdict::Healthy;
        let is_unhurried = self.is_unhurried && is_healthy && self.elapsed() < UNHURRIED * 4 / 5;
        let report = Report { answer: self.answer, ..report };
        let release = Release {
            permit: self.id,
            charge: self.charge.clone(),
            address: self.grant.address.clone(),
            report: report.clone(),
        };
        let frontier = if is_unhurried { &self.permits.unhurried } else { &self.permits.frontier };
        // The next in line asks at once, so that in a busy worker the slot changes hands within one batch.
        let hands_over = is_healthy && !is_unhurried && release.address.is_none();
        let wake_next = || {
            if !self.waiters.lacks_tokens.load(Ordering::Relaxed) {
                self.waiters.slot_freed.notify_one();
            }
        };
        let has_complaint =
            [&report.domain, &report.origin].iter().any(|it| matches!(it, Verdict::Failed { .. }));
        let released = if has_complaint {
            // In a task of its own, so that a caller who gives up waiting cannot lose a refusal or a failure.
            let frontier = frontier.clone();
            let reported = tokio::spawn(async move { frontier.release(release).await });
            reported.await.map_err(|error| Fault::Fatal(error.to_string()))??
        } else {
            let released = Box::pin(frontier.release(release));
            tokio::join!(biased; released, async { hands_over.then(wake_next) }).0?
        };
        // A shared budget's slot is free only now.
        if !hands_over || released.pool.is_some() {
            wake_next();
        }
        if released.paused {
            observe::pause(&self.charge, &report);
        }
        if let Some(window) = &released.strain {
            let (throttle, cut) = strain::judge(window, self.grant.at);
            let (domain, origin) = (self.charge.origins_domain(), self.charge.origin.clone());
            if let (true, Some(rate)) = (cut, throttle.rate) {
                observe::slowdown(&self.charge, rate);
            }
            frontier.insist(SetThrottle { domain, origin, throttle, judged: window.at, cut }).await?;
        }
        Ok(released)
    }
}

/// Why no request was sent.
pub(crate) enum Unsent {
    /// A rule forbids it.
    Skipped(Ending),
    /// The budget has no room for at least this long.
    NotNow(Duration),
    /// Its robots.txt could not be had, and its origin is on probes.
    NoRobots,
    /// Its robots.txt or a certificate could not be had, by a fault of this machine.
    Shortage(Failure),
    /// Its job or its worker is stopping.
    Withdrawn,
    /// The frontier has failed for good.
    Fault(Fault),
}

impl From<Fault> for Unsent {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_waiter_asks_again_while_the_token_can_be_reserved_and_the_oldest_first() {
        let ms = Duration::from_millis;
        let asks = [0, 500, 1000, 2500].map(|waited| time_to_ask_again(ms(400), ms(waited)));
        assert!(asks.is_sorted_by(|newer, older| newer > older), "{asks:?}");
        assert!(asks.iter().all(|ask| (ms(400) - RESERVE..ms(400)).contains(ask)), "{asks:?}");
    }
}
