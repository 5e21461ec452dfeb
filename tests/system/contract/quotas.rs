//! The API's four algorithms in virtual time, each against a plain model. Only Redis has them.

use std::time::Duration;

use mosey_frontier::limits::BUCKET_WAIT;
use mosey_frontier::steps::*;
use mosey_model::keys::{Caller, Proof};
use mosey_model::orders::{ApiKey, OrderEntry, Webhook};
use mosey_model::quota::{Algorithm, Quota, Tier};
use mosey_runtime::settings::Settings;

use super::bench::*;

const SECOND: i64 = 1_000_000;

fn with(quota: Quota) -> Bench {
    let (bench, free) =
        (Bench::redis().staffed(FAST), Settings::default().api.tiers().remove("free").unwrap());
    bench.run(SetTiers { tiers: [("t".into(), Tier { quota, ..free })].into(), scheduler: None });
    let webhook = Webhook { url: String::new().into(), secret: String::new().into() };
    let key = ApiKey {
        name: "k".into(),
        digest: Some("d".into()),
        former: None,
        tier: "t".into(),
        operator: false,
        created: START,
        revoked: None,
        webhook: Some(webhook),
    };
    bench.apply(OrderEntry { keys: vec![key], ..OrderEntry::default() });
    bench
}

fn spend(bench: &Bench, cost: u64) -> Ruling {
    let caller = Some(Caller { name: "k".into(), proof: Proof::Digest("d".into()) });
    let guard = Guard { address: "a".into(), rule: Settings::default().api.ip_limit };
    bench.run(Decide { caller, guard, call: None, demand: Demand { cost, ..Demand::default() } }).ruling
}

fn admitted(bench: &Bench, requests: usize) -> usize {
    (0..requests).filter(|_| matches!(spend(bench, 1), Ruling::Admitted { .. })).count()
}

fn quota(algorithm: Algorithm, limit: u64, seconds: u64, capacity: u64) -> Quota {
    Quota { algorithm, limit, period: Duration::from_secs(seconds), capacity }
}

#[test]
fn a_bucket_of_20_that_refills_10_a_second_admits_20_of_25_and_5_more_half_a_second_later() {
    let bench = with(quota(Algorithm::TokenBucket, 10, 1, 20));
    assert_eq!(admitted(&bench, 25), 20);
    bench.pass(ms(500));
    assert_eq!(admitted(&bench, 25), 5);
    assert_eq!(spend(&bench, 21), Ruling::TooCostly { most: 20 });
}

#[test]
fn a_fixed_window_doubles_at_its_boundary_and_a_sliding_one_does_not() {
    let around_the_boundary = [Algorithm::FixedWindow, Algorithm::SlidingWindow].map(|algorithm| {
        let bench = with(quota(algorithm, 10, 60, 10));
        spend(&bench, 1);
        [59_000, 2000].map(|wait| (bench.pass(ms(wait)), admitted(&bench, 20)).1)
    });
    assert_eq!(around_the_boundary, [[9, 10], [9, 1]]);
}

#[test]
fn a_key_is_warned_once_in_a_window_and_flagged_only_for_a_rush() {
    let bench = with(quota(Algorithm::FixedWindow, 10, 60, 10));
    let is_flagged = || bench.run(ListKeys { after: None })[0].flagged.is_some();
    let warnings = || bench.run(TakeWebhooks { count: 10, lease: Duration::from_hours(1) }).len();
    spend(&bench, 4);
    bench.pass(ms(10_000));
    assert_eq!(
        (admitted(&bench, 3), warnings(), admitted(&bench, 3), warnings(), is_flagged()),
        (3, 0, 3, 1, false)
    );
    bench.pass(ms(50_000));
    assert_eq!((admitted(&bench, 10), warnings(), is_flagged()), (10, 1, true));
}

/// Every spend that was admitted, in whole microseconds.
struct Model {
    quota: Quota,
    spends: Vec<(i64, i64)>,
}

impl Model {
    fn period(&self) -> i64 {
        self.quota.period.as_micros() as i64
    }

    fn spent_after(&self, time: i64) -> i64 {
        self.spends.iter().filter(|(at, _)| *at > time).map(|(_, cost)| cost).sum()
    }

    /// Until a bucket has drained. The tests' periods are multiples of their limits.
    fn backlog(&self, now: i64) -> i64 {
        let empty_at = self.spends.iter().fold(0, |empty_at, (at, cost)| {
            empty_at.max(*at) + cost * self.period() / self.quota.limit as i64
        });
        (empty_at - now).max(0)
    }

    /// Whether it may be admitted, and whether it must be.
    fn verdict(&self, now: i64, cost: i64) -> (bool, bool) {
        let room = self.quota.capacity as i64 - cost;
        let has_tokens = self.backlog(now) <= room * self.period() / self.quota.limit as i64;
        let fits = match self.quota.algorithm {
            Algorithm::SlidingWindow => {
                return (
                    self.spent_after(now - self.period()) <= room,
                    self.spent_after(now - self.period() * 61 / 60) <= room,
                );
            }
            Algorithm::FixedWindow => {
                let start = self
                    .spends
                    .iter()
                    .fold(0, |start, (at, _)| if *at >= start + self.period() { *at } else { start });
                now >= start + self.period() || self.spent_after(start - 1) <= room
            }
            Algorithm::TokenBucket => has_tokens,
            Algorithm::LeakyBucket => has_tokens && self.backlog(now) <= BUCKET_WAIT.as_micros() as i64,
        };
        (fits, fits)
    }
}

#[test]
fn each_algorithm_agrees_with_its_model_and_admits_whoever_waits_as_told() {
    use Algorithm::*;
    for (seed, algorithm) in
        (0..16).zip([FixedWindow, SlidingWindow, TokenBucket, LeakyBucket].into_iter().cycle())
    {
        let mut random = fastrand::Rng::with_seed(seed);
        let limit = random.choice([4, 10, 25, 200]).unwrap();
        let capacity =
            if matches!(algorithm, FixedWindow | SlidingWindow) { limit } else { random.u64(2..30) };
        let mut model =
            Model { quota: quota(algorithm, limit, random.u64(1..40), capacity), spends: Vec::new() };
        let bench = with(model.quota);
        for _ in 0..200 {
            bench.pass(ms(if random.u8(..4) == 0 {
                random.u64(..(model.period() * 200 / SECOND) as u64)
            } else {
                0
            }));
            let cost = random.u64(1..=capacity.div_ceil(3));
            let (mut ruling, (may, must)) = (spend(&bench, cost), model.verdict(bench.now().0, cost as i64));
            assert!(
                if matches!(ruling, Ruling::Admitted { .. }) { may } else { !must },
                "seed {seed}: {ruling:?}"
            );
            if let (Ruling::Limited { wait, .. }, true) = (&ruling, random.bool()) {
                bench.pass(*wait);
                ruling = spend(&bench, cost);
                assert!(matches!(ruling, Ruling::Admitted { .. }), "seed {seed}: {ruling:?}");
                assert!(model.verdict(bench.now().0, cost as i64).0, "seed {seed}");
            }
            if let Ruling::Admitted { wait, .. } = ruling {
                let in_queue = if algorithm == LeakyBucket { model.backlog(bench.now().0) } else { 0 };
                assert!(
                    (wait.as_micros() as i64 - in_queue).abs() <= 1,
                    "seed {seed}: {wait:?} for {in_queue}"
                );
                model.spends.push((bench.now().0, cost as i64));
            }
        }
    }
}
