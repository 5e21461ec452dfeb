//! Tenants, jobs and domains share the workers, and no work can fill them.

use mosey_frontier::steps::*;
use mosey_model::JobId;
use mosey_model::budget::Budget;
use mosey_model::job::JobSpec;

use super::bench::*;
use super::simulation::Simulation;
use super::usage::{assert_steady, during};

on_both_back_ends!(
    a_job_of_one_url_gets_a_place_at_once_beside_a_wide_job_of_silent_sites,
    a_quick_site_keeps_its_rate_beside_slow_ones_of_another_job,
    a_quick_site_keeps_its_rate_beside_slow_ones_of_its_own_job,
    jobs_get_places_by_their_priority_however_many_domains_they_have,
    a_jobs_domains_take_turns_at_one_place,
    a_paused_job_gives_up_its_turns_and_has_them_again_when_it_is_resumed,
    what_waits_for_a_place_is_counted_as_unserved,
);

/// So many URLs on each of so many domains, whose names start with `name`.
fn wide(name: &str, domains: usize, urls: usize) -> Vec<String> {
    (0..domains).flat_map(|n| numbered(&format!("{name}{n:03}"), urls)).collect()
}

fn with_places(bench: Bench, places: u32) -> Bench {
    let bench = bench.staffed(Budget::default());
    bench.set_capacity(Some(places));
    bench
}

fn latency(url: &str) -> std::time::Duration {
    ms(if url.starts_with("quick") { 30 } else { 20_000 })
}

fn a_job_of_one_url_gets_a_place_at_once_beside_a_wide_job_of_silent_sites(bench: Bench) {
    let bench = with_places(bench, 50);
    bench.job(&wide("silent", 300, 2));
    assert_eq!(bench.dispatch().len(), 47);

    bench.job(&["new/1"]);

    assert_eq!(bench.dispatched(), ["new/1"]);
}

fn a_quick_site_keeps_its_rate_beside_slow_ones_of_another_job(bench: Bench) {
    let bench = with_places(bench, 100);
    bench.job(&wide("slow", 30, 20));
    let mut crawl = Simulation::new(&bench, latency);
    crawl.run(3, |_, _| false);

    bench.job(&numbered("quick", 200));
    crawl.run(25, |_, _| false);

    assert_steady(&crawl.requests, "quick", 4..28, 2, 5.0);
    assert!(during(&crawl.requests, "slow", 20..28).len() >= 80, "the slow ones have most of the places");
}

fn a_quick_site_keeps_its_rate_beside_slow_ones_of_its_own_job(bench: Bench) {
    let bench = with_places(bench, 100);
    bench.job(&[numbered("quick", 200), wide("slow", 200, 2)].concat());
    let mut crawl = Simulation::new(&bench, latency);

    crawl.run(25, |_, _| false);

    assert_steady(&crawl.requests, "quick", 1..25, 2, 5.0);
}

/// Ends the oldest ticket, again and again, and gives how many places each job then holds.
fn places_held<const N: usize>(bench: &Bench, jobs: [&JobId; N]) -> [usize; N] {
    let mut held = bench.dispatch();
    for _ in 0..120 {
        bench.pass(ms(10));
        assert!(bench.settle(&held.remove(0)));
        held.extend(bench.dispatch());
    }
    jobs.map(|job| held.iter().filter(|issued| issued.job == *job).count())
}

fn jobs_get_places_by_their_priority_however_many_domains_they_have(bench: Bench) {
    let bench = bench.staffed(Budget { concurrency: 100, ..FAST });
    bench.set_capacity(Some(38));
    let job =
        |priority, seeds: Vec<String>| bench.job_with(JobSpec { priority, ..JobSpec::default() }, &seeds);
    let jobs = [job(0, wide("a", 100, 2)), job(0, wide("b", 1, 200)), job(10, wide("c", 2, 100))];

    assert_eq!(places_held(&bench, jobs.each_ref()), [9, 9, 18]);
}

fn a_jobs_domains_take_turns_at_one_place(bench: Bench) {
    let bench = with_places(bench, 1);
    bench.job(&wide("a", 3, 2));
    let order = [(); 6].map(|()| {
        bench.pass(ms(1));
        let [issued] = &bench.dispatch()[..] else { panic!("one at a time") };
        bench.settle(issued);
        short(issued)
    });
    let mut first_four = order[..4].to_vec();
    first_four.retain(|url| url.ends_with("/0"));
    assert_eq!(first_four, ["a000/0", "a001/0", "a002/0"], "{order:?}");
}

fn a_paused_job_gives_up_its_turns_and_has_them_again_when_it_is_resumed(bench: Bench) {
    let bench = with_places(bench, 1);
    let job = bench.job(&["a/1", "b/1"]);
    let first = bench.dispatch().remove(0);
    bench.order(&job, JobOrder::Pause);
    bench.settle(&first);
    assert_eq!(bench.dispatch(), []);

    bench.order(&job, JobOrder::Resume);

    assert_eq!(bench.dispatched(), ["b/1"]);
}

fn what_waits_for_a_place_is_counted_as_unserved(bench: Bench) {
    let bench = with_places(bench, 2);
    let job = bench.job(&wide("a", 101, 2));
    bench.dispatch();
    assert_eq!(bench.run(ReadLoad {}).unserved, 200);

    bench.order(&job, JobOrder::Cancel);

    assert_eq!(bench.run(ReadLoad {}).unserved, 0);
}

#[test]
fn tenants_get_equal_shares_however_many_jobs_they_have() {
    let bench = Bench::redis().staffed(Budget { concurrency: 100, ..FAST });
    bench.set_capacity(Some(38));
    let job = |tenant: &str, name| {
        let spec = JobSpec { tenant: Some(tenant.into()), ..JobSpec::default() };
        bench.job_with(spec, &wide(name, 5, 40))
    };
    let jobs = [job("ann", "a"), job("ann", "b"), job("ann", "c"), job("bob", "d")];

    let [a, b, c, of_bob] = places_held(&bench, jobs.each_ref());

    assert_eq!([a + b + c, of_bob], [19, 18]);
}
