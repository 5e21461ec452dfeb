//! Hours, shared budgets, hosts' limits and strain.

use std::time::Duration;

use jiff::tz::TimeZone;
use mosey_frontier::limits::{MEMORY, WINDOW_ERRORS};
use mosey_frontier::steps::*;
use mosey_model::budget::{Budget, Limits};
use mosey_model::hours::{HoursEntry, Timetable};
use mosey_model::orders::DomainOrder;
use mosey_model::plan::{Budgets, Plan};
use mosey_model::report::{Report, Sample};
use mosey_model::{Domain, Time};

use super::bench::*;

on_both_back_ends!(
    hours_follow_the_timetable_through_a_year,
    a_domain_that_waits_for_a_slow_budget_wakes_when_its_hours_end,
    domains_in_a_pool_share_its_tokens_and_slots,
    a_throttle_lowers_the_rate_until_it_is_forgotten,
);

fn rate(rate: f64) -> Limits {
    Limits { rate: Some(rate), ..Limits::default() }
}

fn planned(bench: Bench, plans: impl IntoIterator<Item = (&'static str, Plan)>) -> Bench {
    let domains = plans.into_iter().map(|(site, plan)| (Domain::of(&url(site)), plan)).collect();
    bench.join(Budgets { default: FAST, address: None, domains });
    bench.set_capacity(Some(500));
    bench
}

fn timetable(days: Vec<usize>, from: usize, to: usize, limits: Limits) -> Timetable {
    Timetable::new(
        &[HoursEntry { days, from, to, limits }],
        &TimeZone::get("America/New_York").unwrap(),
        START.timestamp(),
    )
}

fn hours_follow_the_timetable_through_a_year(bench: Bench) {
    let hours = timetable(vec![5, 6], 22 * 60, 150, rate(2.0));
    let bench =
        planned(bench, [("a", Plan { limits: rate(7.0), hours: Some(hours.clone()), ..Plan::default() })]);
    while bench.now() < START + Duration::from_hours(366 * 24) {
        let (limits, ends) = hours.at(bench.now());
        for moment in [Time(ends.0 - 1), ends] {
            assert_eq!(
                bench.run(ReadDomain { domain: Domain::of(&url("a")) }).budget.rate,
                limits.rate.unwrap_or(7.0)
            );
            bench.pass(moment - bench.now());
        }
    }
}

fn a_domain_that_waits_for_a_slow_budget_wakes_when_its_hours_end(bench: Bench) {
    // It starts at 03:00 in New York.
    let hours = Some(timetable((0..7).collect(), 0, 4 * 60, Limits { burst: Some(1), ..rate(1e-5) }));
    let bench = planned(bench, [("a", Plan { hours, ..Plan::default() })]);
    bench.job(&numbered("a", 3));
    let first = bench.dispatch().remove(0);
    bench.release(&first, bench.permit(&first), Report::default());
    assert_eq!(bench.dispatch(), []);
    bench.pass(Duration::from_hours(1));
    assert_eq!(bench.dispatched(), ["a/1", "a/2"]);
}

fn domains_in_a_pool_share_its_tokens_and_slots(bench: Bench) {
    let pool = Plan { pool: Some(Domain::of(&url("a"))), ..Plan::default() };
    let limits = Limits { rate: Some(2.0), burst: Some(1), concurrency: Some(1) };
    let bench = planned(bench, [("a", Plan { limits, ..pool.clone() }), ("b", pool)]);
    bench.job(&["a/1", "a/2", "b/1", "b/2"]);
    let tickets = bench.dispatch();
    assert_eq!(tickets.iter().map(short).collect::<Vec<_>>(), ["a/1", "b/1"]);
    bench.permit(&tickets[0]);
    assert_eq!(bench.acquire(&tickets[1]).1, Acquired::Later(ms(500)));
    bench.pass(ms(500));
    assert_eq!(bench.acquire(&tickets[1]).1, Acquired::Busy);
    bench.command("a", DomainOrder::Set(Limits { concurrency: Some(2), ..Limits::default() }));
    bench.permit(&tickets[1]);
}

fn a_throttle_lowers_the_rate_until_it_is_forgotten(bench: Bench) {
    let bench = bench.staffed(Budget { rate: 100.0, ..FAST });
    bench.job(&["a/1"]);
    let issued = bench.dispatch().remove(0);
    let fail = |took| {
        let sample = Some(Sample { error: true, recovered: false, took });
        bench.release(&issued, bench.permit(&issued), Report { sample, ..Report::default() }).strain
    };
    let strain = (0..WINDOW_ERRORS).filter_map(|_| fail(ms(5))).next().unwrap();
    assert_eq!((strain.window.errors, strain.budget, strain.throttle), (WINDOW_ERRORS, 100.0, None));

    let (Charge { domain, origin, .. }, throttle) =
        (charge(&issued), Throttle { rate: Some(2.0), memory: "memory".into() });
    bench.run(SetThrottle { domain, origin, throttle: throttle.clone(), judged: bench.now(), cut: true });
    let later = |took| {
        bench.pass(ms(500));
        fail(took)
    };
    assert!((0..WINDOW_ERRORS).all(|_| later(ms(9000)).is_none()), "these began before the cut");
    assert_eq!((0..WINDOW_ERRORS).filter_map(|_| later(ms(5))).next().unwrap().throttle, Some(throttle));
    assert_eq!(bench.acquire(&issued).1, Acquired::Later(ms(500)));
    bench.pass(MEMORY);
    bench.permit(&issued);
    bench.permit(&issued);
}
