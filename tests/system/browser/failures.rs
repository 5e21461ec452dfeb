//! Pages that misbehave, and a Chromium that dies or is not there.

use rustix::process::kill_process;

use super::{JAVASCRIPT, rendered, scripted, settings};
use crate::support::prelude::*;
use crate::support::process::descendants;
use crate::support::redis::Redis;
use crate::support::settings::merged;

#[test]
fn a_refusal_a_loop_or_a_flood_costs_a_page_one_attempt_at_most() {
    let origin = Origin::start(&[A], |hit| match (hit.path.as_str(), hit.nth) {
        ("/refused", 1) => Some(Reply::status(429)),
        ("/loops", 1) => Some(scripted("for (;;);")),
        ("/floods", _) => Some(scripted("for (let n = 0; n < 500; n++) fetch('/flood/' + n)")),
        _ => None,
    });
    let lab = Lab::new(settings(json!({ "browser": { "tabs": 1, "timeout": "6s", "max_requests": 10 } })));
    let records = lab.crawl(&["/refused", "/loops", "/floods"].map(|path| origin.url(A, path)), &JAVASCRIPT);
    assert_eq!(tally(&records), "3 fetched: 200");
    assert_eq!(["/refused", "/loops", "/floods"].map(|path| record_of(&records, path).attempts), [2, 2, 1]);
    assert_eq!(origin.hits_where(|hit| hit.path.starts_with("/flood/")).len(), 10);
}

#[test]
fn a_refusal_reaches_redis_after_its_page_has_given_up_waiting() {
    let origin = Origin::start(&[A, B], |hit| match hit.path.as_str() {
        "/page" => Some(scripted(&format!("fetch(`//{B}:${{location.port}}/busy`)"))),
        "/busy" => Some(Reply::status(429).header("retry-after", "600").after(1.0)),
        _ => None,
    });
    let mut redis = Redis::start();
    let timeouts = json!({ "fetch": { "timeout": "3s" }, "browser": { "timeout": "5s" } });
    let fleet = Fleet::idle(merged(settings(timeouts), json!({ "redis": redis.url() }))).with(1, 1);
    fleet.enqueue(&[origin.url(A, "/page")], &JAVASCRIPT);
    wait_until("the page's request", PATIENCE, || !origin.hits_where(|hit| hit.path == "/busy").is_empty());

    redis.kill();
    // A page waits for both timeouts and for a failover of 10 s.
    hold(20.0);
    redis.revive();

    wait_until("the pause", PATIENCE, || !fleet.json(&["domain", "show", B])["refusing_until"].is_null());
}

#[test]
fn what_a_page_asks_for_as_it_is_left_is_not_sent_for_the_next_page_in_its_tab() {
    let script = format!(
        "onpagehide = () => {{
            localStorage.left = 'yes';
            for (let n = 0; n < 200; n++) fetch('/left/' + n, {{ keepalive: true }})
        }};
        if (top === self && localStorage.left) fetch('/in-a-used-tab' + location.pathname);
        const frame = `//{B}:${{location.port}}/frame${{location.pathname}}`;
        if (top === self) document.write(`<iframe src=${{frame}}></iframe>`)"
    );
    let origin = Origin::start(&[A, B], move |hit| hit.is_page().then(|| scripted(&script)));
    let lab = Lab::new(settings(json!({ "browser": { "tabs": 1, "max_requests": 10 } })));
    let records = lab.crawl(&origin.urls(A, 3), &JAVASCRIPT);
    assert_eq!(tally(&records), "3 fetched: 200");
    let hits_below = |folder| origin.hits_where(|hit| hit.path.starts_with(folder)).len();
    assert_eq!(["/frame/", "/left/"].map(hits_below), [3, 0]);
    assert_ne!(hits_below("/in-a-used-tab/"), 0);
}

#[test]
fn a_crash_of_a_tab_or_of_the_browser_costs_one_attempt_and_no_chromium_outlives_its_worker() {
    let origin = Origin::start(&[A], |hit| match (hit.path.starts_with("/hold"), hit.nth) {
        (true, _) => Some(Reply::page().after(FOREVER)),
        (false, 1) if hit.is_page() => Some(scripted("fetch('/hold' + location.pathname)")),
        _ => None,
    });
    let mut fleet = Fleet::idle(settings(json!({}))).with(1, 1);
    for (path, victim) in [("/tab", "--type=renderer"), ("/browser", "--remote-debugging-pipe")] {
        let job = fleet.enqueue(&[origin.url(A, path)], &JAVASCRIPT);
        wait_until("the render", PATIENCE, || !origin.at(&format!("/hold{path}")).is_empty());
        for (pid, _) in descendants(fleet.workers[0].pid())
            .into_iter()
            .filter(|(_, line)| line.contains(victim) && !line.starts_with("/bin/sh"))
        {
            let _ = kill_process(pid, Signal::KILL);
        }
        let record = fleet.finish(&job).remove(0);
        assert_eq!((record.verdict().as_str(), record.attempts), ("fetched: 200", 2), "{path}");
    }

    let chromium = descendants(fleet.workers[0].pid());
    let profile = chromium
        .iter()
        .find_map(|(_, line)| line.split_once("--user-data-dir=")?.1.split(['\0', ' ']).next())
        .unwrap();
    fleet.workers[0].signal(Signal::KILL);
    let has_ended = |pid: rustix::process::Pid| {
        std::fs::read(format!("/proc/{}/cmdline", pid.as_raw_nonzero())).unwrap_or_default().is_empty()
    };
    wait_until("Chromium to end", PATIENCE, || {
        chromium.iter().all(|(pid, _)| has_ended(*pid)) && !std::fs::exists(profile).unwrap()
    });
    fleet.workers.clear();
}

#[test]
fn without_chromium_a_job_that_needs_it_says_so_and_others_go_on() {
    let (origin, mut lab) = (Origin::plain(&[A]), Lab::new(settings(json!({}))));
    let crawl = ["crawl", &origin.url(A, "/"), "--mode", "pdf"];
    lab.run(
        &[&["--config", &lab.variant(json!({ "browser": { "path": "/bin/false" } }))], &crawl[..]].concat(),
    )
    .exits(1)
    .says("cannot start /bin/false");
    lab.set_variable("PATH", "/nowhere");
    lab.run(&crawl).exits(1).says("needs Chromium");
    assert!(origin.pages().is_empty());

    let mut fleet = Fleet::idle(settings(json!({ "browser": { "tabs": 0 } }))).with(1, 1);
    let job = fleet.enqueue(&[origin.url(A, "/")], &JAVASCRIPT);
    assert_eq!(tally(&fleet.crawl(&origin.urls(A, 3), &[])), "3 fetched: 200");
    assert!(fleet.ok(&["status", &job]).contains("no worker has a browser"));
    fleet.configure(json!({ "browser": { "tabs": 1 } }));
    fleet.add(0, 1);
    assert_eq!(tally(&fleet.finish(&job)), "1 fetched: 200");
}

#[test]
fn a_403_or_a_timeout_of_the_page_and_a_429_for_its_own_script_are_retried() {
    let origin = Origin::start(&[A, B, C], |hit| match (hit.path.as_str(), hit.nth) {
        ("/forbidden", 1) => Some(Reply::status(403)),
        ("/slow", 1) => Some(Reply::page().after(FOREVER)),
        ("/app.js", 1) => Some(Reply::status(429)),
        ("/scripted", _) => Some(Reply::html("<script src=app.js></script>")),
        _ => None,
    });
    let lab = Lab::new(settings(json!({ "fetch": { "timeout": "3s" } })));
    let urls = [origin.url(A, "/forbidden"), origin.url(B, "/slow"), origin.url(C, "/scripted")];
    let records = lab.crawl(&urls, &JAVASCRIPT);
    assert_eq!(tally(&records), "3 fetched: 200");
    assert!(records.iter().all(|record| record.attempts == 2), "{records:?}");
}

#[test]
fn a_page_that_is_never_idle_is_stored_as_it_stands_without_what_is_excluded() {
    let origin = Origin::start(&[A], |hit| {
        (hit.path == "/")
            .then(|| scripted("show('here'); fetch('/ad'); setInterval(() => fetch('/tick'), 200)"))
    });
    let lab = Lab::new(settings(json!({ "browser": { "timeout": "8s" } })));
    assert!(rendered(&lab, &origin.url(A, "/"), &["--exclude", "/ad$"]).contains("[here]"));
    assert!(
        lab.ok(&["export"]).contains("1 by --exclude; it was still loading") && origin.at("/ad").is_empty()
    );
}

#[test]
fn a_page_that_lacks_a_part_says_so_and_is_not_cached() {
    let origin = Origin::start(&[A], |hit| match hit.path.as_str() {
        "/robots.txt" => Some(Reply::text("User-agent: *\nDisallow: /forbidden.js")),
        "/tall" => Some(Reply::html("<div style='height:20000px'></div>")),
        "/failing.js" => Some(Reply::status(500)),
        "/half.js" => Some(Reply::part("text/javascript", "document.title = 'ran'", 1000)),
        path if path.ends_with(".js") => None,
        path => Some(Reply::html(format!("<script src={path}.js></script>"))),
    });
    let lab = Lab::new(settings(json!({})));
    for (path, mode, partial, later) in [
        ("/failing", "javascript", json!("body"), "fetched"),
        ("/half", "javascript", json!("body"), "fetched"),
        ("/tall", "screenshot", json!("body"), "fetched"),
        ("/excluded", "javascript", json!(null), "fetched"),
        ("/forbidden", "javascript", json!(null), "cached"),
    ] {
        let options = ["--mode", mode, "--depth", "0", "--exclude", "excluded.js"];
        let crawl = || lab.rows(&[&lab.job(&[origin.url(A, path)], &options)]).remove(0);
        let first = crawl();
        assert_eq!((&first["partial"], &first["title"]), (&partial, &json!(null)), "{path}");
        assert_eq!(crawl()["outcome"], later, "{path}");
    }
}

#[test]
fn a_request_that_is_left_out_while_the_page_is_printed_is_noted() {
    let script = "onbeforeprint = () => {
        const request = new XMLHttpRequest();
        request.open('GET', '/ad', false);
        request.send()
    }";
    let origin = Origin::start(&[A], move |hit| (hit.path == "/").then(|| scripted(script)));
    let lab = Lab::new(settings(json!({})));
    let job = lab.job(&[origin.url(A, "/")], &["--mode", "pdf", "--exclude", "/ad$"]);
    assert!(lab.ok(&["export", &job]).contains("1 by --exclude"));
}
