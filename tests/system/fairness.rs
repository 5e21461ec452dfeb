//! Who goes next when there is more to fetch than budget.

use crate::support::prelude::*;

/// Counts the other pages that were asked for after `from` and before the last one under `prefix`.
fn overtakers(origin: &Origin, prefix: &str, from: f64) -> usize {
    let last = origin.hits_where(|hit| hit.path.starts_with(prefix)).pop().unwrap();
    between(&origin.pages(), from, last.start).iter().filter(|hit| !hit.path.starts_with(prefix)).count()
}

/// A worker that a busy machine holds up would give its URL back, which then comes a second later.
fn with_no_void_permits() -> Value {
    json!({ "budget": { "rate": 20 }, "worker": { "permit_slack": "900ms" } })
}

#[test]
fn a_huge_backlog_delays_no_other_domain_in_its_own_job() {
    let origin = Origin::plain(&[A, B]);
    let fleet = Fleet::start(json!({ "budget": { "rate": 10 } }));

    fleet.enqueue(&[origin.urls(A, 20_000), origin.urls_under(B, "/late/", 10)].concat(), &[]);
    let accepted = now();
    wait_until("the second domain's pages", PATIENCE, || origin.on(B).len() == 11);

    assert_between("the pages that went ahead", overtakers(&origin, "/late/", accepted) as f64, 0.0..=40.0);
}

#[test]
fn a_huge_backlog_delays_no_later_job_on_its_domain() {
    let origin = Origin::plain(&[A]);
    let fleet = Fleet::start(json!({ "budget": { "rate": 10 } }));
    fleet.enqueue(&origin.urls(A, 20_000), &[]);
    origin.await_hits(5);
    let late = origin.urls_under(A, "/late/", 10);

    let job = fleet.enqueue(&late, &[]);
    let accepted = now();
    assert_all_fetched(&fleet.finish(&job), &late);

    // The jobs take turns, after what was already dispatched.
    assert_between("the pages that went ahead", overtakers(&origin, "/late/", accepted) as f64, 5.0..=35.0);
    assert_within_budget(&origin.hits(), 10.0, 1, 10);
}

#[test]
fn a_higher_priority_goes_first() {
    let origin = Origin::plain(&[A]);
    let fleet = Fleet::start(with_no_void_permits());
    fleet.enqueue(&origin.urls(A, 1000), &[]);
    origin.await_hits(5);
    let urgent = origin.urls_under(A, "/urgent/", 70);

    let job = fleet.enqueue(&urgent, &["--priority", "5"]);
    let in_force = now() + 2.0;
    assert_all_fetched(&fleet.finish(&job), &urgent);

    // A second's worth is out with the workers, in no strict order, when the other job has its turn again.
    let arrivals = origin.hits_where(|hit| hit.path.starts_with("/urgent/"));
    let pages = Vec::from_iter(
        between(&origin.pages(), in_force, arrivals[48].start).into_iter().map(|hit| hit.path),
    );
    assert!(pages.iter().all(|path| path.starts_with("/urgent/")), "{pages:?}");
    // A second's worth at each end. Taking turns would make it 90.
    assert_between(
        "the pages that went ahead",
        overtakers(&origin, "/urgent/", in_force - 2.0) as f64,
        0.0..=55.0,
    );
    origin.await_more(5);
}

#[test]
fn a_site_that_hangs_delays_no_other() {
    let origin =
        Origin::start(&[A, B], |hit| (hit.host == A && hit.is_page()).then(|| Reply::page().after(FOREVER)));
    let fleet = Fleet::idle(json!({ "budget": { "rate": 100 }, "fetch": { "timeout": "5m" } })).with(1, 1);
    fleet.enqueue(&origin.urls(A, 5000), &[]);
    origin.await_hits(11);
    let urls = origin.urls(B, 20);

    assert_all_fetched(&fleet.crawl(&urls, &[]), &urls);

    assert_eq!(origin.on(A).len(), 11);
}

#[test]
fn a_domains_urls_keep_their_order_across_workers() {
    let (origin, fleet) = (Origin::plain(&[A]), Fleet::idle(with_no_void_permits()).with(1, 3));
    let urls = origin.urls(A, 100);
    fleet.finish(&fleet.enqueue(&urls, &[]));
    let place = |hit: &Hit| urls.iter().position(|url| url.ends_with(&hit.path)).unwrap();
    let order = Vec::from_iter(origin.pages().iter().map(place));
    // A second's worth is dispatched at once, and those are of one age.
    assert!(order.iter().enumerate().all(|(arrival, place)| arrival <= place + 20), "{order:?}");
}
