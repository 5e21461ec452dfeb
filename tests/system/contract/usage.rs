//! A budget is used throughout, and not only at its best: no stretch of a crawl idles.

use std::ops::Range;

use mosey_model::Domain;
use mosey_model::budget::{Budget, Limits};
use mosey_model::job::JobSpec;
use mosey_model::orders::DomainOrder;
use mosey_model::plan::{Budgets, Plan};

use super::bench::*;
use super::simulation::{Request, Simulation};

on_both_back_ends!(
    two_jobs_on_two_domains_use_both_budgets,
    a_slow_domain_or_job_leaves_the_others_their_whole_rate,
    a_rate_that_is_raised_in_mid_job_is_used_at_once,
    a_slow_site_has_all_of_its_slots_in_use,
    a_struggling_site_stays_near_its_capacity_and_a_healthy_one_keeps_its_budget,
);

fn budget(rate: f64) -> Budget {
    Budget { rate, ..Budget::default() }
}

fn rate(rate: f64) -> Limits {
    Limits { rate: Some(rate), ..Limits::default() }
}

pub(super) fn during<'a>(requests: &'a [Request], prefix: &'a str, seconds: Range<u32>) -> Vec<&'a Request> {
    let seconds = f64::from(seconds.start)..f64::from(seconds.end);
    requests
        .iter()
        .filter(|request| request.url.starts_with(prefix) && seconds.contains(&request.at))
        .collect()
}

/// Each stretch of `length` seconds has the rate, to within one request and 3%.
#[track_caller]
pub(super) fn assert_steady(requests: &[Request], prefix: &str, seconds: Range<u32>, length: u32, rate: f64) {
    let expected = rate * f64::from(length);
    for from in seconds.step_by(length as usize) {
        let count = during(requests, prefix, from..from + length).len() as f64;
        assert!(
            (count - expected).abs() <= 1.0 + 0.03 * expected,
            "{prefix}: {count} of {expected} from second {from}"
        );
    }
}

fn two_jobs_on_two_domains_use_both_budgets(bench: Bench) {
    let bench = bench.staffed(budget(20.0));
    for _ in 0..2 {
        bench.job(&[numbered("a", 150), numbered("b", 150)].concat());
    }
    let mut crawl = Simulation::new(&bench, |_| ms(30));
    crawl.run(12, |_, _| false);
    for site in ["a/", "b/"] {
        assert_steady(&crawl.requests, site, 1..12, 1, 20.0);
    }
}

fn a_slow_domain_or_job_leaves_the_others_their_whole_rate(bench: Bench) {
    let slow = Plan { limits: rate(0.8), ..Plan::default() };
    bench.join(Budgets {
        default: budget(40.0),
        address: None,
        domains: [(Domain::of(&url("a")), slow)].into(),
    });
    bench.set_capacity(Some(500));
    bench.job_with(
        JobSpec { depth: Some(0), limits: rate(3.0), ..JobSpec::default() },
        &numbered("b/slow", 100),
    );
    bench.job(&[numbered("a", 100), numbered("b/fast", 500)].concat());
    let mut crawl = Simulation::new(&bench, |_| ms(30));
    crawl.run(11, |_, _| false);
    assert_steady(&crawl.requests, "a/", 1..11, 10, 0.8);
    assert_steady(&crawl.requests, "b/", 1..11, 1, 40.0);
    assert!(during(&crawl.requests, "b/slow", 1..11).len() <= 31);
}

fn a_rate_that_is_raised_in_mid_job_is_used_at_once(bench: Bench) {
    let bench = bench.staffed(Budget::default());
    bench.job(&numbered("a", 400));
    let mut crawl = Simulation::new(&bench, |_| ms(30));
    crawl.run(5, |_, _| false);
    bench.command("a", DomainOrder::Set(rate(40.0)));
    crawl.run(5, |_, _| false);
    assert_steady(&crawl.requests, "a/", 1..5, 1, 5.0);
    assert_steady(&crawl.requests, "a/", 6..10, 1, 40.0);
}

fn a_slow_site_has_all_of_its_slots_in_use(bench: Bench) {
    let bench = bench.staffed(Budget { concurrency: 4, ..FAST });
    bench.job(&numbered("a", 200));
    let mut crawl = Simulation::new(&bench, |_| ms(250));
    crawl.run(8, |_, _| false);
    assert_steady(&crawl.requests, "a/", 1..8, 1, 16.0);
}

fn a_struggling_site_stays_near_its_capacity_and_a_healthy_one_keeps_its_budget(bench: Bench) {
    const CAPACITY: f64 = 40.0;
    const BURST: f64 = 10.0;
    let bench = bench.staffed(budget(100.0));
    bench.command("b", DomainOrder::Set(rate(10.0)));
    bench.job(&[numbered("a", 4000), numbered("b", 1000)].concat());
    let mut tokens = BURST;
    let mut last = 0.0;
    let mut crawl = Simulation::new(&bench, |_| ms(20));

    crawl.run(80, |url, now| {
        // One page in a hundred is simply broken.
        if url.starts_with("b/") {
            return url.ends_with("99");
        }
        tokens = BURST.min(tokens + CAPACITY * (now - std::mem::replace(&mut last, now)));
        let fails = tokens < 1.0;
        tokens -= f64::from(!fails);
        fails
    });

    // The first cuts overshoot, and the search for the capacity takes some 600 requests.
    let settled = during(&crawl.requests, "a/", 35..80);
    let errors = settled.iter().filter(|request| request.failed).count();
    assert!(100 * errors <= settled.len(), "{errors} of {} requests failed", settled.len());
    for from in (35..80).step_by(5) {
        let in_use = during(&crawl.requests, "a/", from..from + 5).len() as f64 / 5.0 / CAPACITY;
        assert!((0.6..=1.05).contains(&in_use), "{in_use} of the capacity from second {from}");
    }
    assert_steady(&crawl.requests, "b/", 5..80, 5, 10.0);
}
