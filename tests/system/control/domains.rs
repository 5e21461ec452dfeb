//! `mosey domain`.

use super::{IN_FORCE_AFTER, assert_restarts, hits_after};
use crate::support::prelude::*;
use crate::support::records::{assert_all, assert_one_each};

fn budget(shown: &Value) -> [f64; 3] {
    ["rate", "burst", "concurrency"].map(|key| shown[key].as_f64().unwrap())
}

#[test]
fn set_changes_the_rate_in_mid_job_and_reset_undoes_it() {
    turns::take_two_cores();
    let origin = Origin::plain(&[A]);
    let fleet = Fleet::start(json!({ "budget": { "rate": 4 } }));
    fleet.enqueue(&origin.urls(A, 2000), &[]);
    origin.await_hits(3);

    let raised = hits_after(&fleet, &origin, &["domain", "set", A, "--rate", "40"]);
    assert_within_budget(&raised, 40.0, 1, 10);
    assert_rate(&raised, 15.0..=45.0);

    assert_within_budget(&hits_after(&fleet, &origin, &["domain", "reset", A]), 4.0, 1, 10);
}

#[test]
fn set_lowers_the_concurrency_in_mid_job() {
    let origin = Origin::slow(&[A], 0.3);
    let fleet = Fleet::start(json!({ "budget": { "rate": 100 } }));
    fleet.enqueue(&origin.urls(A, 2000), &[]);
    wait_until("many requests at once", PATIENCE, || peak_concurrency(&origin.hits()) > 4);

    assert_eq!(
        peak_concurrency(&hits_after(&fleet, &origin, &["domain", "set", A, "--concurrency", "2"])),
        2
    );
}

#[test]
fn set_outranks_the_settings_even_of_a_later_scheduler() {
    let settings =
        json!({ "budget": { "rate": 7, "burst": 2 }, "domains": { "example.com": { "rate": 0.5 } } });
    let mut fleet = Fleet::idle(settings).with(1, 0);
    assert_eq!(budget(&fleet.json(&["domain", "show", "example.org"])), [7.0, 2.0, 10.0]);
    assert_eq!(budget(&fleet.json(&["domain", "show", "example.com"])), [0.5, 2.0, 10.0]);

    let printed = fleet.ok(&["domain", "set", "Shop.Example.com", "--rate", "3"]);
    fleet.ok(&["domain", "set", "example.com", "--burst", "4"]);
    fleet.add(1, 0);

    assert!(printed.contains("example.com") && !printed.to_lowercase().contains("shop."), "{printed}");
    assert_eq!(budget(&fleet.json(&["domain", "show", "example.com"])), [3.0, 4.0, 10.0]);
    assert!(fleet.ok(&["domain", "list", "--json"]).contains(r#""example.com""#));
}

#[test]
fn reset_leaves_a_pause_and_a_block_in_place() {
    let fleet = Fleet::idle(json!({})).with(1, 0);
    fleet.ok(&["domain", "set", "example.com", "--rate", "1"]);
    fleet.ok(&["domain", "pause", "example.com"]);
    fleet.ok(&["domain", "block", "example.com", "--reason", "the owner asked"]);
    let before = fleet.json(&["domain", "show", "example.com"]);

    fleet.ok(&["domain", "reset", "example.com"]);

    let (after, untouched) =
        (fleet.json(&["domain", "show", "example.com"]), fleet.json(&["domain", "show", "example.org"]));
    assert_eq!(budget(&after), budget(&untouched));
    for key in ["paused", "blocked"] {
        assert!(after[key] == before[key] && after[key] != untouched[key], "{key}: {after}");
    }
    assert!(fleet.ok(&["domain", "show", "example.com"]).contains("the owner asked"));
}

#[test]
fn a_paused_domain_gets_nothing_until_it_is_resumed() {
    let origin = Origin::plain(&[A, B]);
    let fleet = Fleet::start(json!({ "budget": { "rate": 20 } }));
    let urls = origin.urls(A, 80);
    let job = fleet.enqueue(&urls, &[]);
    fleet.enqueue(&origin.urls(B, 2000), &[]);
    origin.await_hits(10);

    let while_paused = hits_after(&fleet, &origin, &["domain", "pause", A]);
    assert!(!while_paused.is_empty() && while_paused.iter().all(|hit| hit.host == B), "{while_paused:#?}");
    assert!(fleet.status(&job)["waiting_for"].to_string().contains(A));

    assert_restarts(&fleet, &origin, A, &["domain", "resume", A]);
    assert_all_fetched(&fleet.finish(&job), &urls);
}

#[test]
fn a_pause_for_a_while_ends_by_itself() {
    let origin = Origin::plain(&[A]);
    let fleet = Fleet::idle(json!({})).with(1, 1);
    let (urls, ordered) = (origin.urls(A, 2), now());

    fleet.ok(&["domain", "pause", A, "--for", "3s"]);
    assert_all_fetched(&fleet.crawl(&urls, &[]), &urls);

    assert_between("the pause", origin.hits()[0].start - ordered, 2.99..=8.0);
}

#[test]
fn a_blocked_domains_urls_end_skipped_until_it_is_unblocked() {
    let origin = Origin::plain(&[A]);
    let fleet = Fleet::start(json!({ "budget": { "rate": 10 } }));
    let urls = origin.urls(A, 2000);
    let job = fleet.enqueue(&urls, &[]);
    origin.await_hits(5);

    fleet.ok(&["domain", "block", A, "--reason", "the owner asked"]);
    let in_force = now() + IN_FORCE_AFTER;

    let mut records = fleet.finish(&job);
    assert_one_each(&records, &urls);
    records.retain(|record| record.outcome != "fetched");
    assert_all(&records, "skipped: blocked");
    assert_all(&fleet.crawl(&origin.urls_under(A, "/later/", 3), &[]), "skipped: blocked");
    assert_eq!(between(&origin.hits(), in_force, f64::INFINITY).len(), 0);

    fleet.ok(&["domain", "unblock", A]);
    let again = origin.urls_under(A, "/again/", 3);
    assert_all_fetched(&fleet.crawl(&again, &[]), &again);
}
