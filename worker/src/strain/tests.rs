//! The rule against models of origins, in virtual time.

use std::ops::Range;

use mosey_frontier::limits::WINDOW;

use super::*;

const BUDGET: f64 = 100.0;

/// Evenly paced requests for `seconds`, each with whether it failed. `origin` is given the time, and
/// says whether it fails and how long it takes. A failed page answers its retry if `recovers`.
fn crawl(seconds: f64, recovers: bool, mut origin: impl FnMut(f64) -> (bool, f64)) -> Vec<(f64, bool)> {
    let mut now = 0.0;
    let mut log = Vec::new();
    let mut window = Window::default();
    let mut throttle = None::<Throttle>;
    let mut owed = 0;
    while now < seconds {
        let gap = throttle.as_ref().and_then(|throttle| throttle.rate).unwrap_or(BUDGET).recip();
        now += gap;
        let (failed, took) = origin(now);
        log.push((now, failed));
        let recovered = recovers && !failed && owed > 0;
        owed = owed + u32::from(failed) - u32::from(recovered);
        window.answers += 1;
        window.errors += u32::from(failed);
        window.recovered += u32::from(recovered);
        window.took += Duration::from_secs_f64(took);
        window.span += Duration::from_secs_f64(gap);
        if window.errors >= WINDOW_ERRORS || (window.answers >= WINDOW && window.span.as_secs() >= 1) {
            let strain =
                Strain { at: Time(0), window: std::mem::take(&mut window), budget: BUDGET, throttle };
            throttle = Some(judge(&strain, Time((now * 1e6) as i64)).0);
        }
    }
    log
}

/// Pages a second, and the share of errors.
fn during(log: &[(f64, bool)], span: Range<f64>) -> (f64, f64) {
    let count =
        |failed| log.iter().filter(|entry| span.contains(&entry.0) && entry.1 == failed).count() as f64;
    (count(false) / (span.end - span.start), count(true) / (count(true) + count(false)))
}

/// A token bucket, whose rate may change with time.
fn limited(burst: f64, capacity: impl Fn(f64) -> f64) -> impl FnMut(f64) -> (bool, f64) {
    let mut tokens = burst;
    let mut last = 0.0;
    move |now| {
        tokens = burst.min(tokens + (now - std::mem::replace(&mut last, now)) * capacity(now));
        let failed = tokens < 1.0;
        tokens -= f64::from(!failed);
        (failed, 0.02)
    }
}

#[test]
fn errors_settle_under_one_in_a_hundred_with_most_of_the_capacity_used() {
    for capacity in [5.0, 12.0, 30.0, 60.0, 85.0, 95.0] {
        for burst in [2.0, 5.0, capacity] {
            let settled = 30.0 + 1500.0 / capacity;
            let (rate, errors) =
                during(&crawl(10.0 * settled, true, limited(burst, |_| capacity)), settled..10.0 * settled);
            assert!(
                errors < 0.01 && rate > 0.7 * capacity,
                "capacity {capacity}, burst {burst}: {rate}/s, {errors}"
            );
        }
    }
}

#[test]
fn errors_settle_too_when_a_healthy_site_loses_capacity_at_once_or_in_steps() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let capacity = 20.0 + 75.0 * random.f64();
        let burst = 2.0 + 20.0 * random.f64();
        let from = 30.0 * random.f64();
        let steps = random.u8(..5);
        let step_takes = 10.0 * random.f64();
        let falling = |now: f64| match ((now - from) / step_takes).floor() {
            ..0.0 => 1000.0,
            step => capacity * 1.25_f64.powf((f64::from(steps) - step).max(0.0)),
        };
        let (rate, errors) = during(&crawl(600.0, true, limited(burst, falling)), 200.0..600.0);
        assert!(errors < 0.01 && rate > 0.7 * capacity, "seed {seed}: {rate}/s of {capacity}, {errors}");
    }
}

#[test]
fn a_site_that_recovers_gets_its_budget_back_gradually() {
    let log = crawl(300.0, true, limited(5.0, |now| if now < 100.0 { 20.0 } else { 1000.0 }));
    assert!(during(&log, 100.0..103.0).0 < 30.0);
    assert!(during(&log, 200.0..300.0).0 > 0.99 * BUDGET);
}

#[test]
fn broken_pages_and_slow_ones_cost_a_healthy_site_nothing() {
    let mut random = fastrand::Rng::with_seed(1);
    let log = crawl(600.0, false, |_| (random.f64() < 0.02, 1.0 + random.f64()));
    assert!(log.len() as f64 > 0.995 * 600.0 * BUDGET, "{}", log.len());
}

#[test]
fn errors_that_less_load_does_not_cure_are_put_up_with() {
    for (seed, share) in (0..20).zip([0.02, 0.05, 0.1, 0.15].into_iter().cycle()) {
        let mut random = fastrand::Rng::with_seed(seed);
        let log = crawl(1800.0, true, |_| (random.f64() < share, 0.02));
        assert!(
            during(&log, 300.0..1800.0).0 > 0.7 * BUDGET,
            "seed {seed}: {:?}",
            during(&log, 300.0..1800.0)
        );
    }
}

#[test]
fn replies_that_have_become_slow_bring_less_load_unless_they_are_still_quick() {
    let rate_when =
        |took| during(&crawl(60.0, true, |now| (false, if now < 20.0 { 0.1 } else { took })), 30.0..60.0).0;
    assert!(rate_when(1.5) < 0.2 * BUDGET);
    assert!(rate_when(0.9) > 0.99 * BUDGET);
}
