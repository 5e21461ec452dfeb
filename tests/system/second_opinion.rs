//! The budget as nginx's `limit_req` and `limit_conn` judge it, in case our own judge is wrong.

use crate::support::nginx::{Nginx, TOO_FAST, TOO_MANY};
use crate::support::prelude::*;

#[test]
fn nginx_set_to_the_same_budget_refuses_nothing() {
    // The rate is what binds on A, and the concurrency on B.
    let origin =
        Origin::start(&[A, B], |hit| (hit.host == B && hit.is_page()).then(|| Reply::page().after(0.4)));
    let guards = [A, B].map(|address| Nginx::guard(&origin, address, 20, 3));
    let fleet = Fleet::idle(json!({ "budget": { "rate": 20, "concurrency": 3 } })).with(2, 4);
    let urls = [guards[0].urls("/p/", 80), guards[1].urls("/p/", 30)].concat();

    assert_all_fetched(&fleet.crawl(&urls, &[]), &urls);

    for nginx in &guards {
        assert_eq!((nginx.served(TOO_FAST).len(), nginx.served(TOO_MANY).len()), (0, 0));
    }
    assert_eq!(origin.pages().len(), urls.len());
}

#[test]
fn nginx_does_refuse_a_larger_budget() {
    let origin = Origin::slow(&[A], 1.0);
    let nginx = Nginx::guard(&origin, A, 20, 3);

    Lab::quick(json!({})).crawl(&nginx.urls("/p/", 150), &[]);

    assert!(!nginx.served(TOO_FAST).is_empty() && !nginx.served(TOO_MANY).is_empty());
}
