//! Look up tells a typo, a domain that is new to mosey, and one that it knows.

use super::browser::Browser;
use super::{KEY, dashboard, listening, request};
use crate::support::prelude::*;

/// The warning, if any, that comes with the domain's controls.
fn warning_for(page: &mut Browser, typed: &str) -> String {
    page.enter("#lookup input", typed);
    page.await_text("#panel .facts", "waiting");
    let warning = page.text("#panel .warning");
    page.click("#panel .close");
    warning
}

#[test]
fn a_typo_is_no_domain_and_gets_no_orders() {
    let fleet = listening(json!({ "api": { "operator_key": KEY } })).with(1, 0);
    let mut page = dashboard(&fleet);

    for typo in ["exampleorg", "example.con", "example,org", "shop.test", "10.1.2", "<b>"] {
        page.enter("#lookup input", typo);
        page.await_text("#panel .complaint", "That is no domain");
        assert_eq!((page.text("#panel h2"), page.text("#panel .content")), (typo.into(), String::new()));
        page.click("#panel .close");

        let order = request(&fleet, "POST", "domain").header("X-Mosey-Dashboard: 1");
        order.body(json!({ "domain": typo, "order": "block" })).send().expect(400);
    }
    assert_eq!(fleet.json(&["domain", "list"]), json!([]));
}

#[test]
fn a_domain_that_was_never_seen_is_called_so_and_can_be_blocked_ahead_of_time() {
    let fleet = listening(json!({})).with(1, 0);
    let mut page = dashboard(&fleet);

    page.enter("#lookup input", "https://www.example.org/a");
    page.await_text("#panel .warning", "mosey has never seen example.org");
    page.await_text("#panel .facts", "waiting");
    page.click("[data-order=block] [type=submit]");
    page.await_text("#confirm", "ahead of time");
    page.click("#confirm [value=yes]");

    page.await_text("#panel .badge", "blocked");
    assert_eq!(fleet.json(&["domain", "list"])[0]["domain"], "example.org");
}

#[test]
fn a_private_name_with_settings_orders_or_urls_is_a_domain() {
    // With no worker, none of these names is resolved.
    let fleet = listening(json!({ "domains": { "set.test": { "rate": 2 } } })).with(1, 0);
    fleet.ok(&["domain", "pause", "ordered.test"]);
    fleet.enqueue(&["http://waiting.test/".into()], &[]);
    let mut page = dashboard(&fleet);

    for name in ["set.test", "ordered.test", "www.waiting.test"] {
        assert_eq!(warning_for(&mut page, name), "", "{name}");
    }
}

#[test]
fn a_domain_that_was_crawled_is_known_also_from_the_stores_journal() {
    let origin = Origin::plain(&[A, B]);
    let mut lab = Lab::quick(json!({ "network": { "hosts": { "shop.test": B } } }));
    // An embedded crawl leaves all of its journal in the store.
    lab.crawl(&origin.urls(A, 1), &[]);
    let listen = format!("127.0.0.1:{}", crate::support::ports::free());
    lab.configure(json!({ "api": { "listen": listen, "operator_key": KEY } }));
    let server = lab.spawn(&["serve"]);
    wait_until("`serve` to listen", PATIENCE, || server.stdout().contains("dashboard"));
    let mut page = Browser::at(&format!("http://{listen}/#key={KEY}"));

    assert_eq!(warning_for(&mut page, A), "");
    assert!(warning_for(&mut page, B).contains("never seen"));

    lab.crawl(&origin.urls("shop.test", 1), &[]);
    assert_eq!(warning_for(&mut page, B), "");
}
