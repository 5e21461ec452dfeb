//! The crawled site goes down. The retry settings scale a long outage down to seconds.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{CONCURRENCY, Crawl, RATE, fleet};
use crate::support::prelude::*;
use crate::support::records::{assert_all, assert_one_each};

/// A URL that was retried by itself would run out of attempts in 2.4 s.
fn retry() -> Value {
    json!({ "transient": { "base": "200ms", "cap": "1s", "attempts": 5 } })
}

/// A site that answers 502 for as long as the flag is set.
fn failing_site() -> (Origin, Arc<AtomicBool>) {
    let down = Arc::new(AtomicBool::new(false));
    let flag = down.clone();
    (Origin::start(&[A], move |_| flag.load(Ordering::SeqCst).then(|| Reply::status(502).after(0.1))), down)
}

#[test]
fn a_site_that_is_down_gets_only_probes_and_its_backlog_is_fetched_when_it_is_back() {
    let (origin, down) = failing_site();
    let fleet = fleet(json!({ "retry": retry() })).with(1, 3);
    let urls = origin.urls(A, 60);
    let job = fleet.enqueue(&urls, &[]);
    origin.await_hits(15);

    down.store(true, Ordering::SeqCst);
    let began = now();
    hold(8.0);
    // It is not named in the moment of a probe.
    wait_until("`status` to name the site", PATIENCE, || {
        fleet.status(&job)["waiting_for"].to_string().contains(A)
    });
    down.store(false, Ordering::SeqCst);

    let probes = between(&origin.hits(), began + 2.0, began + 8.0);
    assert_between("the number of probes in six seconds", probes.len() as f64, 2.0..=14.0);
    assert_eq!(peak_concurrency(&probes), 1);
    assert_all_fetched(&fleet.finish(&job), &urls);
    assert_within_budget(&origin.hits(), RATE, 1, CONCURRENCY);
}

#[test]
fn a_site_that_refuses_connections_for_a_while_loses_no_page() {
    let mut crawl = Crawl::under_way(json!({ "retry": retry() }));

    crawl.origin.go_down();
    hold(6.0);
    crawl.origin.come_up();

    crawl.assert_recovers();
}

#[test]
fn a_site_that_stays_down_is_given_up_after_the_patience() {
    let (origin, down) = failing_site();
    let mut retry = retry();
    retry["patience"] = "5s".into();
    let fleet = fleet(json!({ "retry": retry })).with(1, 3);
    let urls = origin.urls(A, 500);
    let job = fleet.enqueue(&urls, &[]);
    origin.await_hits(10);

    let began = now();
    down.store(true, Ordering::SeqCst);
    let mut records = fleet.finish(&job);

    assert_between("the time until the job ended", now() - began, 4.5..=PATIENCE);
    assert_one_each(&records, &urls);
    records.retain(|record| record.outcome != "fetched");
    assert_all(&records, "failed: server_error");
    assert!(origin.count() < 60, "{} requests", origin.count());
}

#[test]
fn a_site_that_never_answered_is_given_up_after_a_few_probes() {
    let mut origin = Origin::plain(&[A]);
    origin.go_down();
    let fleet = fleet(json!({ "retry": retry() })).with(1, 3);
    let urls = origin.urls(A, 500);

    let records = fleet.crawl(&urls, &[]);

    assert_one_each(&records, &urls);
    assert!(records.iter().all(|record| record.outcome == "failed" && record.reason.is_some()));
    assert!(records.iter().map(|record| record.attempts).sum::<u32>() <= 5);
}

#[test]
fn one_host_being_down_holds_up_no_other_of_its_domain() {
    let (up, down) = ("up.example.com", "down.example.com");
    let origin = Origin::start(&[A], move |hit| (hit.host == down).then(|| Reply::status(502)));
    let retry = json!({ "transient": { "base": "1h", "cap": "1h" } });
    let fleet = fleet(json!({ "retry": retry, "network": { "hosts": { up: A, down: A } } })).with(1, 2);

    let job = fleet.enqueue(&[origin.urls(down, 200), origin.urls(up, 20)].concat(), &[]);

    wait_until("the healthy host's pages", PATIENCE, || fleet.status(&job)["fetched"] == 20);
    assert_eq!(origin.on(down).len(), 1);
}
