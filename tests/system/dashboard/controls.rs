//! Each control, judged by what the site sees after the click.

use super::browser::Browser;
use super::{dashboard, listening};
use crate::support::prelude::*;
use crate::support::records::assert_all;

/// Far longer than the gap between two requests at any budget here.
const SILENCE: f64 = 2.0;

/// A crawl that outlasts the test, and its job's id.
fn crawling(origin: &Origin, rate: u32) -> (Fleet, Browser, String) {
    let fleet = listening(json!({ "budget": { "rate": rate } })).with(1, 1);
    let page = dashboard(&fleet);
    let job = fleet.enqueue(&origin.urls(A, 5000), &[]);
    origin.await_hits(3);
    (fleet, page, job)
}

/// Ten requests, after those that may have had their permits already.
fn next_hits(origin: &Origin) -> Vec<Hit> {
    let from = origin.count() + 3;
    origin.await_hits(from + 10);
    origin.hits().split_off(from)
}

#[test]
fn a_job_is_paused_resumed_and_once_that_is_confirmed_cancelled() {
    let origin = Origin::plain(&[A]);
    let (fleet, mut page, job) = crawling(&origin, 10);

    page.click("#jobs .toggle");
    page.await_text("#jobs .toggle", "Resume");
    origin.await_silence(SILENCE);
    assert_eq!(page.eval("document.activeElement.innerText"), "Resume", "a refresh must keep the focus");

    page.click("#jobs .toggle");
    origin.await_more(3);

    page.click("#jobs .cancel");
    page.click("#confirm [value=no]");
    origin.await_more(10);
    assert_eq!(fleet.status(&job)["state"], "running");

    page.click("#jobs .cancel");
    page.click("#confirm [value=yes]");
    page.await_text("#jobs .badge", "cancelled");
    origin.await_silence(SILENCE);
    assert_eq!(fleet.status(&job)["state"], "cancelled");
}

#[test]
fn a_domains_budget_is_set_and_reset() {
    let origin = Origin::plain(&[A]);
    let (_fleet, mut page, _) = crawling(&origin, 20);
    page.click("#domains .name");

    page.fill("[name=rate]", "3");
    page.click("[data-order=set] [type=submit]");
    page.await_text("#panel .facts", "of 3 requests a second");
    assert_within_budget(&next_hits(&origin), 3.0, 1, 10);

    page.click("[data-undo=reset]");
    page.await_text("#panel .facts", "of 20 requests a second");
    wait_until("a rate that 3 a second forbids", PATIENCE, || achieved_rate(&next_hits(&origin)) > 5.0);
}

#[test]
fn a_domain_is_paused_resumed_blocked_and_unblocked() {
    let origin = Origin::plain(&[A]);
    let (fleet, mut page, job) = crawling(&origin, 10);
    page.click("#domains .name");

    page.click("[data-order=pause] [type=submit]");
    wait_until("the pause to be marked", PATIENCE, || page.count("#panel path.by-operator") == 1);
    origin.await_silence(SILENCE);

    page.click("[data-undo=resume]");
    origin.await_more(3);

    fleet.ok(&["cancel", &job]);
    page.click("[data-order=block] [type=submit]");
    page.click("#confirm [value=yes]");
    page.await_text("#panel .badge", "blocked");
    assert_all(&fleet.crawl(&[origin.url(A, "/blocked")], &[]), "skipped: blocked");
    assert_eq!(origin.at("/blocked").len(), 0);

    page.click("[data-undo=unblock]");
    wait_until("the block to end", PATIENCE, || page.text("#panel .badge").is_empty());
    fleet.crawl(&[origin.url(A, "/unblocked")], &[]);
    assert_eq!(origin.at("/unblocked").len(), 1);
}

#[test]
fn bad_input_is_explained_and_changes_nothing() {
    let fleet = listening(json!({})).with(1, 0);
    let mut page = dashboard(&fleet);

    page.enter("#lookup input", "two words");
    page.await_text("#panel .complaint", "That is no domain: expected a domain such as example.org");
    page.click("#panel .close");

    page.enter("#lookup input", "example.org");
    page.enter("[name=rate]", "0");
    page.await_text("#panel .complaint", "Rate must be from 0.000001");
    page.enter("[name=length]", "soon");
    page.await_text("#panel .complaint", "is not a duration");

    assert_eq!(fleet.json(&["domain", "list"]), json!([]));
    assert_eq!(page.text("#link"), "live");
}
