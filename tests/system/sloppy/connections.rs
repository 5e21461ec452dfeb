//! What costs another request, and never a site.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::lab;
use crate::support::origin::tls::Authority;
use crate::support::prelude::*;

#[test]
fn a_missing_intermediate_is_fetched_once_on_a_permit_and_is_not_trusted_for_that() {
    let (root, stranger) = (Authority::new(), Authority::new());
    let ((middle, of_middle), (rogue, of_rogue)) = (root.intermediate(), stranger.intermediate());
    let issuer = Origin::start(&[B], move |hit| match hit.path.as_str() {
        "/middle" => Some(Reply::of("application/pkix-cert", of_middle.clone())),
        "/rogue" => Some(Reply::of("application/pkix-cert", of_rogue.clone())),
        _ => Some(Reply::status(404)),
    });
    let crawl = |lab: &mut Lab, signer: &Authority, path| {
        let origin = Origin::secure(A, signer.server_naming_issuer(A, &issuer.url(B, path)), |_| None);
        lab.trust(&root.pem);
        tally(&lab.crawl(&origin.urls(A, 3), &[]))
    };
    let mut lab = lab();
    assert_eq!(crawl(&mut lab, &middle, "/middle"), "3 fetched: 200");
    assert_eq!(crawl(&mut lab, &rogue, "/rogue"), "3 failed: tls");
    assert_eq!(crawl(&mut lab, &middle, "/gone"), "3 failed: tls");

    let mut guarded = Lab::quick(json!({ "network": { "allow": [] } }));
    assert_eq!(crawl(&mut guarded, &middle, "/middle"), "3 failed: tls");
    lab.ok(&["domain", "block", B]);
    assert_eq!(crawl(&mut lab, &middle, "/middle"), "3 failed: tls");
    assert_eq!(issuer.paths(), ["/gone", "/middle", "/rogue"]);
}

#[test]
fn a_server_that_asks_for_http1_gets_it() {
    let authority = Authority::new();
    let origin =
        Origin::secure(A, authority.server(A, "h2,http/1.1"), |hit| hit.http2.then(Reply::http1_required));
    let mut lab = lab();
    lab.trust(&authority.pem);
    let urls = origin.urls(A, 5);
    assert_all_fetched(&lab.crawl(&urls, &[]), &urls);
    assert_eq!(origin.hits_where(|hit| hit.http2).len(), 1);
}

#[test]
fn a_kept_connection_that_was_closed_costs_a_permit_and_none_of_the_tries() {
    let count = AtomicUsize::new(0);
    let origin = Origin::start(&[A], move |hit| {
        (hit.nth == 1 && count.fetch_add(1, Ordering::Relaxed) % 2 == 1).then(|| Reply::raw(""))
    });
    let lab = Lab::new(
        json!({ "budget": { "rate": 20, "concurrency": 1 }, "retry": { "transient": { "attempts": 1 } } }),
    );
    let urls = origin.urls(A, 20);
    assert_all_fetched(&lab.crawl(&urls, &[]), &urls);
    assert_eq!(origin.count(), 31);
    assert_within_budget(&origin.hits(), 20.0, 1, 1);
}

#[test]
fn a_handshake_that_cannot_succeed_says_why() {
    let authority = Authority::new();
    let mut lab = lab();
    lab.trust(&authority.pem);
    for (server, why) in [
        (authority.expired_server(A), "has expired"),
        (authority.server(B, "h2"), "is for another name"),
        (Authority::new().server(A, "h2"), "no authority that this machine trusts"),
    ] {
        let record = lab.crawl(&Origin::secure(A, server, |_| None).urls(A, 1), &[]).remove(0);
        assert!(record.detail.as_ref().unwrap().contains(why), "{record:?}");
    }
}
