//! The cookies and storage that a tab carries from page to page stay with their job.

use super::{JAVASCRIPT, rendered, scripted, settings};
use crate::support::prelude::*;

/// `/welcome` runs `sign_in` and then links to `/account`, which shows what `who` gives.
fn site(sign_in: &'static str, who: &'static str) -> Origin {
    let ready = "document.body.insertAdjacentHTML('beforeend', '<a href=/account>')";
    Origin::start(&[A], move |hit| match hit.path.as_str() {
        "/welcome" => Some(scripted(&format!("(async () => {{ {sign_in}; {ready} }})()"))),
        "/account" => {
            Some(scripted(&format!("(async () => {{ show(({who}) ? 'Ann' : 'nobody'); {ready} }})()")))
        }
        "/login" => Some(Reply::text("").header("set-cookie", "session=ann; HttpOnly; Path=/me")),
        "/me" => Some(Reply::text(hit.headers.get("cookie").map_or("", String::as_str))),
        _ => None,
    })
}

/// Whom `/account` greets in a job that starts at this path.
fn greeted(lab: &Lab, origin: &Origin, start: &str, options: &[&str]) -> &'static str {
    let options = [&JAVASCRIPT, &["--wait-for", "a"], options].concat();
    let job = lab.job(&[origin.url(A, start)], &options);
    let page = lab.ok(&["cat", &job, &origin.url(A, "/account")]);
    ["Ann", "nobody"].into_iter().find(|name| page.contains(&format!("[{name}]"))).unwrap()
}

fn one_tab() -> Lab {
    Lab::new(settings(json!({ "browser": { "tabs": 1 } })))
}

#[test]
fn no_kind_of_state_reaches_a_later_job_through_the_cache() {
    let lab = one_tab();
    for (sign_in, who) in [
        ("await fetch('/login')", "await (await fetch('/me')).text()"),
        ("localStorage.ann = 1", "localStorage.ann"),
        ("onpagehide = () => localStorage.ann = 1", "localStorage.ann"),
        ("localStorage.ann = 1", "[localStorage.ann, localStorage.clear()][0]"),
        ("sessionStorage.ann = 1", "sessionStorage.ann"),
        (
            "await new Promise(done => indexedDB.open('ann').onsuccess = done)",
            "(await indexedDB.databases()).length",
        ),
        ("await caches.open('ann')", "await caches.has('ann')"),
        (
            "await (await navigator.storage.getDirectory()).getFileHandle('ann', { create: true })",
            "(await (await navigator.storage.getDirectory()).keys().next()).value",
        ),
    ] {
        let origin = site(sign_in, who);
        let names = ["/welcome", "/account"].map(|start| greeted(&lab, &origin, start, &[]));
        assert_eq!(names, ["Ann", "nobody"], "{sign_in}");
    }
}

#[test]
fn the_cache_keeps_no_job_from_its_own_session() {
    let origin = site("localStorage.ann = 1", "localStorage.ann");
    let lab = one_tab();
    let names = ["/account", "/welcome", "/welcome"].map(|start| greeted(&lab, &origin, start, &[]));
    assert_eq!(names, ["nobody", "Ann", "Ann"]);
}

#[test]
fn pages_that_no_state_has_reached_are_still_cached() {
    let origin =
        Origin::start(&[A], |hit| (hit.path == "/").then(|| Reply::page().header("set-cookie", "a=1")));
    let lab =
        Lab::new(settings(json!({ "browser": { "tabs": 1 }, "network": { "hosts": { "plain.test": A } } })));
    // A page on loopback is a secure context, and one under a name is not.
    let stateless = vec![origin.url(A, "/1"), origin.url(A, "/2"), origin.url("plain.test", "/3")];
    for (urls, verdict) in [(stateless, "3 cached: 200"), (vec![origin.url(A, "/")], "1 cached: 200")] {
        let crawl = || lab.crawl(&urls, &["--mode", "javascript", "--depth", "0"]);
        crawl();
        assert_eq!(tally(&crawl()), verdict);
    }
}

#[test]
fn a_script_that_starts_a_session_or_is_for_one_page_is_not_shared() {
    for (name, value) in [("set-cookie", "session=1"), ("vary", "Referer"), ("cache-control", "private")] {
        let origin = Origin::start(&[A], move |hit| match hit.path.as_str() {
            "/own.js" => Some(
                Reply::of("text/javascript", format!("document.title = 'for {}'", hit.nth))
                    .header(name, value),
            ),
            _ => hit.is_page().then(|| Reply::html("<script src=/own.js></script>")),
        });
        let lab = one_tab();
        for visit in 1..=2 {
            let page = rendered(&lab, &origin.url(A, &format!("/{visit}")), &[]);
            assert!(page.contains(&format!("for {visit}")), "{name}: {page}");
        }
    }
}

#[test]
fn a_page_that_is_rendered_afresh_gets_its_data_afresh() {
    let origin = Origin::start(&[A], |hit| match hit.path.as_str() {
        "/price" => Some(Reply::text(&format!("price {}", hit.nth))),
        "/ad.js" | "/robots.txt" => None,
        _ => Some(Reply::html(
            "<script src=/ad.js></script><script>fetch('/price').then(r => r.text()).then(t => document.title = t)</script>",
        )),
    });
    let lab = Lab::new(settings(json!({})));
    // What `--exclude` has cut short is not cached as a page.
    let title =
        || lab.crawl(&[origin.url(A, "/")], &["--mode", "javascript", "--exclude", "ad.js"]).remove(0).title;
    assert_eq!([title().unwrap(), title().unwrap()], ["price 1", "price 2"]);
}
