//! The dashboard needs an operator's key, on loopback too.

use super::browser::Browser;
use super::{KEY, address, listening, printed_link};
use crate::support::http::Request;
use crate::support::lab::MOSEY;
use crate::support::prelude::*;
use crate::support::process::Process;

/// For each route, asked for as a proxy on this machine would pass them on.
fn statuses(fleet: &Fleet, key: Option<&str>) -> [u16; 7] {
    let host = fleet.settings["api"]["listen"].as_str().unwrap();
    let port = host.rsplit_once(':').unwrap().1.parse().unwrap();
    let key = key.map(|key| format!("\r\nX-API-Key: {key}")).unwrap_or_default();
    let headers = format!("Host: {host}\r\nX-Mosey-Dashboard: 1\r\nContent-Type: application/json{key}");
    let requests = [
        Request::get(port, "/dashboard/view"),
        Request::get(port, "/dashboard/job-view?id=none"),
        Request::get(port, "/dashboard/lookup?domain=example.org"),
        Request::get(port, "/dashboard/shards"),
        Request::new("POST", port, "/dashboard/retry").body(json!({ "job": "none" })),
        Request::new("POST", port, "/dashboard/domain").body(json!({ "domain": A, "order": "pause" })),
        Request::new("POST", port, "/dashboard/job").body(json!({ "job": "none", "order": "pause" })),
    ];
    requests.map(|request| request.header(&headers).send().status)
}

const ADMITTED: [u16; 7] = [200, 400, 200, 200, 400, 204, 400];

#[test]
fn with_no_key_set_only_the_printed_key_or_an_operators_opens_it_and_the_log_has_neither() {
    let fleet = listening(json!({})).with(1, 0);
    let link = printed_link(&fleet);
    let made = link.split_once("#key=").unwrap().1;
    let tenants = fleet.ok(&["key", "create", "ann", "--tier", "pro"]);
    let operators = fleet.ok(&["key", "create", "boss", "--operator"]);

    for key in [None, Some(""), Some(&made[1..]), Some(&tenants)] {
        assert_eq!(statuses(&fleet, key), [401; 7], "{key:?}");
    }
    assert_eq!(fleet.json(&["domain", "list"]), json!([]));
    assert_eq!(statuses(&fleet, Some(made)), ADMITTED);
    assert_eq!(statuses(&fleet, Some(&operators)), ADMITTED);
    assert!(fleet.schedulers[0].stdout().contains("within 15 minutes"));
    assert!([made, &operators].iter().all(|key| !fleet.schedulers[0].stderr().contains(key)));
}

#[test]
fn a_key_that_is_set_is_needed_on_loopback_and_is_never_printed() {
    let fleet = listening(json!({ "api": { "operator_key": KEY } })).with(1, 0);

    assert_eq!(statuses(&fleet, None), [401; 7]);
    assert_eq!(statuses(&fleet, Some(KEY)), ADMITTED);
    assert_eq!(fleet.schedulers[0].stdout(), "");
}

#[test]
fn a_link_on_a_terminal_does_not_expire() {
    let fleet = listening(json!({}));
    let line = format!("exec {MOSEY} scheduler");
    let scheduler = Process::spawn(fleet.command("script", &["-qfc", &line, "/dev/null"]));

    let expected = format!("open this link: {}#key=", address(&fleet));
    wait_until("the link", PATIENCE, || scheduler.stdout().contains(&expected));
}

#[test]
fn the_link_logs_in_leaves_the_address_bar_and_gives_other_ports_nothing() {
    let neighbour = Origin::plain(&["127.0.0.1"]);
    let fleet = listening(json!({})).with(1, 0);
    let link = printed_link(&fleet);
    let mut page = Browser::at(&link);
    page.await_text("#link", "live");
    assert_eq!(page.eval("location.href"), address(&fleet));
    let kept = page.eval("Object.values(localStorage)[0]");
    assert!(!link.contains(kept.as_str().unwrap()), "the browser must keep a key that does not expire");

    page.open(&neighbour.url("127.0.0.1", "/"));
    page.await_that("document.title == 'A page'");
    assert_eq!(page.eval("localStorage.length + document.cookie.length"), 0);
    assert!(neighbour.hits().iter().all(|hit| !hit.headers.contains_key("cookie")));

    // Neither leaving the page nor a wrong link ends the login.
    page.open(&format!("{}#key=wrong", address(&fleet)));
    page.await_text("#link", "live");
}

#[test]
fn after_a_restart_the_page_asks_for_a_key_and_takes_the_new_link() {
    let mut fleet = listening(json!({})).with(1, 0);
    let old_link = printed_link(&fleet);
    let mut page = Browser::at(&old_link);
    page.await_text("#link", "live");

    fleet.schedulers[0].kill();
    fleet.schedulers[0].start();
    page.await_text("#login", "no longer valid");
    assert_eq!(page.text("main"), "");

    wait_until("a new link", PATIENCE, || printed_link(&fleet) != old_link);
    page.open(&printed_link(&fleet));
    page.await_text("#link", "live");
}

#[test]
fn the_form_takes_the_right_key_until_the_user_logs_out() {
    let fleet = listening(json!({ "api": { "operator_key": KEY } })).with(1, 0);
    let mut page = Browser::at(&address(&fleet));

    page.enter("#login input", "ключ");
    page.await_text("#login .complaint", "That key is wrong");
    page.enter("#login input", KEY);
    page.await_text("#link", "live");
    assert_eq!(page.text("#login"), "");

    page.click("#logout");
    page.await_text("#link", "logged out");
    assert_eq!(page.eval("localStorage.length"), 0);
}
