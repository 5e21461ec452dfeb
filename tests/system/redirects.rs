//! A redirect is a record, and its target a URL of its own.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::prelude::*;

#[test]
fn every_kind_of_redirect_is_recorded_and_its_target_fetched_at_the_same_depth() {
    let origin = Origin::start(&[A], |hit| {
        Some(Reply::redirect(hit.number()? as u16, &format!("../new{}.html#top", hit.path)))
    });
    let statuses = [301, 302, 303, 307, 308];

    let seeds = statuses.map(|status| origin.url(A, &format!("/{status}")));
    let records = Lab::quick(json!({})).crawl(&seeds, &["--depth", "0"]);

    assert_eq!(records.len(), 10);
    for (status, seed) in statuses.iter().zip(&seeds) {
        let (redirect, target) =
            (record_of(&records, seed), record_of(&records, &format!("/new/{status}.html")));
        assert_eq!(redirect.verdict(), format!("fetched: {status}"));
        assert!(redirect.location.as_ref().unwrap().starts_with(&target.url), "{redirect:?}");
        assert_eq!((target.verdict().as_str(), target.depth), ("fetched: 200", 0));
    }
}

#[test]
fn a_redirect_pays_the_budget_of_its_target_and_obeys_its_robots_txt() {
    let origin = Origin::start(&[A, B, C], |hit| match (hit.host == C, hit.is_page()) {
        (true, false) => Some(Reply::text("User-agent: *\nDisallow: /*/p/0$")),
        (false, true) => Some(Reply::redirect(302, &hit.url_on(C, &format!("/{}{}", hit.host, hit.path)))),
        _ => None,
    });
    let fleet = Fleet::start(json!({ "budget": { "rate": 100 }, "domains": { C: { "rate": 10 } } }));

    let records = fleet.crawl(&[origin.urls(A, 12), origin.urls(B, 12)].concat(), &[]);

    assert_eq!(records.len(), 48);
    assert_eq!(records.iter().filter(|record| record.verdict() == "skipped: robots").count(), 2);
    assert_eq!(origin.on(C).len(), 1 + 22);
    assert_within_budget(&origin.on(C), 10.0, 1, 10);
}

#[test]
fn a_chain_of_redirects_is_followed_for_ten_hops() {
    let origin = Origin::start(&[A], |hit| Some(Reply::redirect(302, &(hit.number()? + 1).to_string())));

    let records = Lab::quick(json!({})).crawl(&origin.urls(A, 1), &[]);

    assert_eq!(origin.pages().len(), 11);
    assert_eq!(
        records.iter().filter(|record| record.reason.as_deref() == Some("too_many_redirects")).count(),
        1
    );
}

#[test]
fn a_loop_of_redirects_is_walked_once() {
    let origin =
        Origin::start(&[A], |hit| Some(Reply::redirect(302, &((hit.number()? + 1) % 3).to_string())));

    let records = Lab::quick(json!({})).crawl(&origin.urls(A, 1), &[]);

    assert_eq!(tally(&records), "1 failed: redirect_loop, 2 fetched: 302");
    assert_eq!(origin.paths(), ["/p/0", "/p/1", "/p/2"]);
}

#[test]
fn a_seeds_redirect_widens_the_scope_and_a_links_does_not() {
    let origin = Origin::start(&[A, B, C], |hit| match hit.path.as_str() {
        "/seed" => Some(Reply::redirect(301, &hit.url_on(B, "/home"))),
        "/home" => Some(Reply::links(["/inside", "/leaves"])),
        "/leaves" => Some(Reply::redirect(302, &hit.url_on(C, "/outside"))),
        _ => None,
    });
    let fleet = Fleet::start(json!({ "budget": { "rate": 100 } }));

    let records = fleet.crawl(&[origin.url(A, "/seed")], &[]);

    assert_eq!(origin.paths(), ["/home", "/inside", "/leaves", "/seed"]);
    assert_eq!(record_of(&records, "/leaves").location, Some(origin.url(C, "/outside")));
    assert!(origin.on(C).is_empty());
}

#[test]
fn a_link_that_was_out_of_scope_is_followed_once_a_seed_has_redirected_there() {
    let has_arrived = AtomicBool::new(false);
    let origin = Origin::start(&[A, B, C], move |hit| {
        let outside = hit.url_on(B, "/linked");
        match (hit.path.as_str(), hit.number()) {
            ("/seed", _) => Some(Reply::redirect(301, &hit.url_on(B, "/home")).after(1.0)),
            ("/home", _) => {
                has_arrived.store(true, Ordering::SeqCst);
                None
            }
            ("/last", _) => Some(Reply::links([outside])),
            (_, Some(_)) if has_arrived.load(Ordering::SeqCst) => Some(Reply::links(["/last"])),
            (_, Some(n)) => Some(Reply::links([outside, format!("/{}", n + 1)]).after(0.1)),
            _ => None,
        }
    });

    Lab::quick(json!({})).crawl(&[origin.url(A, "/0"), origin.url(C, "/seed")], &[]);

    assert_eq!(origin.at("/linked").len(), 1);
}
