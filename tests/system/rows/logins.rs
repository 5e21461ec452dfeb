//! `--cookies`.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::prelude::*;

in_both_modes!(a_session_that_is_replaced_in_mid_job_loses_no_page_and_leaks_nowhere);

fn cookie(hit: &Hit) -> &str {
    hit.headers.get("cookie").map_or("", String::as_str)
}

fn save_cookies(lab: &Lab) {
    let cookie = json!({ "name": "session", "value": "secret-0", "domain": A, "path": "/", "expires": -1, "httpOnly": true });
    lab.write("state.json", json!({ "cookies": [cookie], "origins": [] }).to_string());
}

fn a_session_that_is_replaced_in_mid_job_loses_no_page_and_leaks_nowhere(lab: &Lab) {
    let session = AtomicUsize::new(0);
    let origin = Origin::start(&[A, B], move |hit| match hit.path.as_str() {
        _ if hit.host == B || !hit.is_page() => None,
        _ if cookie(hit) != format!("session=secret-{}", session.load(Ordering::SeqCst)) => {
            Some(Reply::status(401).after(0.2))
        }
        "/" => Some(Reply::links(
            (0..20).map(|n| format!("/p/{n}")).chain(["/logout".into(), hit.url_on(B, "/other")]),
        )),
        "/p/5" => {
            session.store(1, Ordering::SeqCst);
            Some(Reply::page().header("set-cookie", "session=secret-1; Path=/"))
        }
        _ => None,
    });
    save_cookies(lab);
    let done = lab
        .run(&["crawl", &origin.url(A, "/"), "--cookies", "state.json", "--scope", "any", "-o", "all.warc"])
        .exits(0);
    assert_eq!(tally(&lab.export(&done.text())), "22 fetched: 200, 1 skipped: trap");
    assert!(origin.on(B).iter().all(|hit| cookie(hit).is_empty()));
    assert!(
        !String::from_utf8_lossy(&std::fs::read(lab.path("all.warc")).unwrap()).contains("secret-")
            && !done.stderr.contains("secret-")
    );
    wait_until("a store without the cookie", PATIENCE, || {
        let found =
            lab.command("sh", &["-c", "find mosey-data -type f -exec gzip -cdf {} + | grep -ac secret-"]);
        crate::support::process::run(found).text() == "0"
    });
    assert_eq!(tally(&lab.crawl(&[origin.url(A, "/p/0")], &[])), "1 fetched: 401");
}

#[test]
fn a_login_that_runs_out_is_said_and_keeps_the_earlier_file() {
    let origin = Origin::start(&[A], |hit| match hit.number() {
        _ if hit.path == "/" => Some(Reply::links((0..10).map(|n| format!("/p/{n}")))),
        Some(number @ 4..) => Some(Reply::redirect(302, &format!("/users/sign_in?from={number}"))),
        _ => None,
    });
    let lab = Lab::quick(json!({ "budget": { "concurrency": 1 } }));
    save_cookies(&lab);
    lab.write("pages.csv", "yesterday");
    lab.run(&["crawl", &origin.url(A, "/"), "--cookies", "state.json", "-o", "pages.csv"])
        .exits(3)
        .says("The login has run out");
    assert_eq!(std::fs::read_to_string(lab.path("pages.csv")).unwrap(), "yesterday");
    assert!(lab.ok(&["status", lab.json(&["jobs"])[0]["id"].as_str().unwrap()]).contains("refused 6 URLs"));
}

#[test]
fn a_retry_needs_the_cookies_again() {
    let origin = Origin::start(&[A], |hit| (hit.is_page() && hit.nth == 1).then(|| Reply::status(500)));
    let lab = Lab::quick(json!({ "retry": { "transient": { "attempts": 1 } } }));
    save_cookies(&lab);
    let job = lab.job(&origin.urls(A, 1), &["--cookies", "state.json"]);
    lab.run(&["retry", &job]).exits(1).says("add --cookies");
    lab.ok(&["retry", &job, "--cookies", "state.json"]);
    assert_eq!(cookie(&origin.pages()[1]), "session=secret-0");
    lab.run(&["crawl", &origin.url(B, "/"), "--cookies", "state.json"])
        .exits(2)
        .says("no living cookie for the site");
}

#[test]
fn rendered_pages_share_the_jar_with_their_scripts() {
    let origin = Origin::start(&[A, B], |hit| match hit.path.as_str() {
        "/" => Some(Reply::html(format!(
            "<a href=/next></a><script>document.cookie = 'by=script'; fetch('/renew'); fetch('{}', {{credentials: 'include'}})</script>",
            hit.url_on(B, "/other")
        ))),
        "/renew" => Some(Reply::text("").header("set-cookie", "session=secret-1; Path=/; HttpOnly")),
        _ => None,
    });
    let lab = Lab::quick(json!({ "browser": { "tabs": 2 } }));
    let line = |host| format!("#HttpOnly_{host}\tFALSE\t/\tFALSE\t0\tsession\tsecret-0\n");
    lab.write("cookies.txt", line(A) + &line(B));
    lab.job(&[origin.url(A, "/")], &["--cookies", "cookies.txt", "--mode", "javascript"]);
    let sent = |path| {
        let mut pairs = Vec::from_iter(cookie(&origin.at(path)[0]).split("; ").map(String::from));
        pairs.sort();
        pairs.join(" ")
    };
    assert_eq!(
        ["/renew", "/next", "/other"].map(sent),
        ["by=script session=secret-0", "by=script session=secret-1", ""]
    );
}

#[test]
fn a_failure_may_replace_the_session_too() {
    let origin = Origin::start(&[A], |hit| {
        (hit.is_page() && hit.nth == 1)
            .then(|| Reply::status(500).header("set-cookie", "session=secret-1; Path=/"))
    });
    let lab = Lab::quick(json!({}));
    save_cookies(&lab);
    lab.job(&origin.urls(A, 1), &["--cookies", "state.json"]);
    assert_eq!(cookie(&origin.pages()[1]), "session=secret-1");
}
