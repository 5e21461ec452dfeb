//! Answers that a worker hears of, or reports, after their time.

use super::{TIMEOUT, fleet, freeze};
use crate::support::prelude::*;
use crate::support::redis::Redis;

#[test]
fn a_429_that_redis_hears_of_after_its_lease_still_pauses_the_domain() {
    let refusal = Reply::status(429).header("retry-after", "600").after(1.0);
    let origin = Origin::start(&[A, B], move |hit| (hit.path == "/busy").then(|| refusal.clone()));
    let redis = Redis::start();
    let fleet = fleet(json!({ "redis": redis.url() })).with(1, 1);
    fleet.enqueue(&[origin.url(A, "/busy")], &[]);
    origin.await_hits(2);

    freeze(std::slice::from_ref(&redis.process), TIMEOUT + 1.5);

    wait_until("the pause", PATIENCE, || !fleet.json(&["domain", "show", A])["refusing_until"].is_null());
    fleet.enqueue(&origin.urls(A, 10), &[]);
    fleet.crawl(&origin.urls(B, 10), &[]);
    assert_eq!(origin.on(A).len(), 2);
}

#[test]
fn a_worker_that_stood_still_reads_the_reply_that_has_arrived_and_blames_no_site() {
    let origin = Origin::start(&[A, B], |hit| match (hit.path.as_str(), hit.nth) {
        ("/arrives", _) => Some(Reply::page().after(1.0)),
        ("/pending", 1) => Some(Reply::page().after(FOREVER)),
        _ => None,
    });
    let fleet = fleet(json!({ "retry": { "transient": { "attempts": 1 } } })).with(1, 1);
    let urls = [origin.url(A, "/arrives"), origin.url(B, "/pending")];
    let job = fleet.enqueue(&urls, &[]);
    origin.await_hits(4);

    freeze(&fleet.workers, TIMEOUT + 1.0);

    assert_all_fetched(&fleet.finish(&job), &urls);
    assert_eq!(origin.paths(), ["/arrives", "/pending", "/pending"]);
}
