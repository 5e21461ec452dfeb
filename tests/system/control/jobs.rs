//! `pause`, `resume` and `cancel`.

use super::{assert_restarts, hits_after};
use crate::support::prelude::*;
use crate::support::records::assert_all;

#[test]
fn a_paused_job_stands_still_while_others_go_on_and_loses_nothing() {
    let origin = Origin::plain(&[A, B]);
    let fleet = Fleet::start(json!({ "budget": { "rate": 20 } }));
    let urls = origin.urls(A, 80);
    let job = fleet.enqueue(&urls, &[]);
    fleet.enqueue(&origin.urls(B, 2000), &[]);
    origin.await_hits(10);

    let while_paused = hits_after(&fleet, &origin, &["pause", &job]);
    assert!(!while_paused.is_empty() && while_paused.iter().all(|hit| hit.host == B), "{while_paused:#?}");
    assert_eq!(fleet.status(&job)["state"], "paused");

    assert_restarts(&fleet, &origin, A, &["resume", &job]);
    assert_all_fetched(&fleet.finish(&job), &urls);
    assert_eq!(origin.on(A).len(), 81);
    assert_within_budget(&origin.on(A), 20.0, 1, 10);
}

#[test]
fn a_cancelled_job_stops_for_good_and_keeps_its_records() {
    let origin = Origin::start(&[A], |hit| Some(Reply::tree(hit.number()?, usize::MAX)));
    let fleet = Fleet::start(json!({ "budget": { "rate": 20 } }));
    let job = fleet.enqueue(&origin.urls(A, 2000), &["--depth", "all"]);
    let mut waiter = fleet.spawn(&["wait", &job]);
    wait_until("some records", PATIENCE, || fleet.status(&job)["fetched"].as_u64() >= Some(5));

    assert_eq!(hits_after(&fleet, &origin, &["cancel", &job]).len(), 0);

    waiter.wait(PATIENCE).says("cancelled");
    fleet.run(&["resume", &job]).exits(1).says("cancelled");
    assert_eq!(fleet.status(&job)["state"], "cancelled");
    let records = fleet.export_part(&job);
    assert!(records.len() >= 5);
    assert_all(&records, "fetched: 200");

    let later = origin.urls_under(A, "/later-", 3);
    assert_all_fetched(&fleet.finish(&fleet.enqueue(&later, &[])), &later);
}

#[test]
fn in_a_fleet_an_order_needs_the_jobs_id() {
    let origin = Origin::plain(&[A]);
    let fleet = Fleet::idle(json!({})).with(1, 0);
    let job = fleet.enqueue(&origin.urls(A, 1), &[]);

    for order in ["pause", "resume", "cancel"] {
        fleet.run(&[order]).exits(2);
        assert_ne!(fleet.run(&[order, "no-such-job"]).says("no-such-job").code, Some(0));
    }

    assert_eq!(fleet.status(&job)["state"], "running");
    fleet.ok(&["pause", &job]);
    assert_eq!(fleet.ok(&["resume", &job]), job);
}
