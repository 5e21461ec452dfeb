//! 403, 429, and 503 with Retry-After: the site has said no, and is left alone for long.

use std::sync::Mutex;

use jiff::fmt::rfc2822::DateTimePrinter;
use jiff::{SignedDuration, Timestamp};

use crate::support::prelude::*;

/// A request that had its permit before a refusal may still arrive this long after it.
const IN_FLIGHT: f64 = 0.3;

fn first_with(origin: &Origin, status: u16) -> Hit {
    origin.hits_where(|hit| hit.status == Some(status)).remove(0)
}

#[test]
fn a_429_pauses_its_domain_on_every_worker_and_no_other_domain() {
    let origin = Origin::start(&[A, B], |hit| {
        (hit.host == A && hit.path == "/p/8" && hit.nth == 1)
            .then(|| Reply::status(429).header("retry-after", "3"))
    });
    let fleet =
        Fleet::start(json!({ "budget": { "rate": 10 }, "retry": { "refused": { "base": "200ms" } } }));
    let urls = [origin.urls(A, 16), origin.urls(B, 45)].concat();

    let records = fleet.crawl(&urls, &[]);

    assert_all_fetched(&records, &urls);
    assert_eq!(record_of(&records, &origin.url(A, "/p/8")).attempts, 2);
    let refused = first_with(&origin, 429).end;
    let during = |host| between(&origin.on(host), refused + IN_FLIGHT, refused + 3.0).len();
    assert_eq!(during(A), 0);
    assert!(during(B) >= 10, "the other domain got {} requests", during(B));
    assert_within_budget(&origin.on(A), 10.0, 1, 10);
}

#[test]
fn retry_after_may_be_a_date() {
    static ALLOWED_FROM: Mutex<f64> = Mutex::new(f64::NAN);
    let origin = Origin::start(&[A], |hit| {
        (hit.is_page() && hit.nth == 1).then(|| {
            let (clock, wall_clock) = (now(), Timestamp::now());
            let date = Timestamp::from_second(wall_clock.as_second()).unwrap() + SignedDuration::from_secs(3);
            *ALLOWED_FROM.lock().unwrap() = clock + date.duration_since(wall_clock).as_secs_f64();
            let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&date).unwrap();
            Reply::status(429).header("retry-after", &date)
        })
    });
    let fleet = Fleet::idle(json!({ "retry": { "refused": { "base": "100ms" } } })).with(1, 2);
    let urls = origin.urls(A, 1);

    assert_all_fetched(&fleet.crawl(&urls, &[]), &urls);

    assert_between(
        "the retry's lateness",
        origin.pages()[1].start - *ALLOWED_FROM.lock().unwrap(),
        -0.05..=5.0,
    );
}

#[test]
fn retry_after_is_honoured_on_a_403_and_a_503() {
    let origin = Origin::start(&[A, B], |hit| {
        let status = if hit.host == A { 403 } else { 503 };
        (hit.is_page() && hit.nth == 1).then(|| Reply::status(status).header("retry-after", "2"))
    });
    let lab =
        Lab::quick(json!({ "retry": { "refused": { "base": "100ms" }, "transient": { "base": "100ms" } } }));
    let urls = [A, B].map(|host| origin.url(host, "/page"));

    assert_all_fetched(&lab.crawl(&urls, &[]), &urls);

    for hits in [origin.on(A), origin.on(B)] {
        assert_between("the wait", hits[2].start - hits[1].end, 1.99..=7.0);
    }
}

#[test]
fn a_403_sends_only_its_own_url_into_ever_longer_waits_and_then_fails_it() {
    let origin = Origin::start(&[A], |hit| (hit.path == "/p/2").then(|| Reply::status(403)));
    let retry = json!({ "refused": { "base": "2s", "attempts": 3 }, "transient": { "base": "10ms" } });
    let fleet = Fleet::start(json!({ "budget": { "rate": 20 }, "retry": retry }));

    let job = fleet.enqueue(&origin.urls(A, 30), &[]);
    fleet.run(&["wait", &job]).exits(3);

    let records = fleet.export(&job);
    let forbidden = record_of(&records, "/p/2");
    assert_eq!(
        (forbidden.verdict().as_str(), forbidden.status, forbidden.attempts),
        ("failed: refused", Some(403), 3)
    );
    assert_eq!(records.iter().filter(|record| record.outcome == "fetched").count(), 29);
    let tries = origin.at("/p/2");
    assert_eq!(tries.len(), 3);
    assert_between("the first wait", tries[1].start - tries[0].end, 0.99..=4.0);
    assert_between("the second wait", tries[2].start - tries[1].end, 1.99..=6.0);
    assert!(
        !between(&origin.pages(), tries[0].end + IN_FLIGHT, tries[1].start).is_empty(),
        "the site stood still"
    );
}

#[test]
fn five_403s_in_a_row_pause_the_domain() {
    let origin = Origin::start(&[A], |hit| hit.is_page().then(|| Reply::status(403)));
    let fleet = Fleet::start(json!({ "budget": { "rate": 10 }, "retry": { "refused": { "base": "1h" } } }));

    let job = fleet.enqueue(&origin.urls(A, 50), &[]);
    origin.await_hits(6);
    origin.await_silence(2.0);

    assert_between("the number of pages asked for", origin.pages().len() as f64, 5.0..=9.0);
    let status = fleet.status(&job);
    assert_eq!((&status["state"], &status["waiting"]), (&json!("running"), &json!(50)));
    assert!(!status["waiting_for"].as_array().unwrap().is_empty(), "no reason is given: {status}");
}

#[test]
fn a_pause_ends_with_a_single_probe() {
    let origin = Origin::start(&[A], |hit| match (hit.number()?, hit.nth) {
        (12, 1) => Some(Reply::status(429).header("retry-after", "2")),
        _ => Some(Reply::page().after(0.4)),
    });
    let budget = json!({ "rate": 50, "burst": 10 });
    let fleet = Fleet::start(json!({ "budget": budget, "retry": { "refused": { "base": "200ms" } } }));
    let urls = origin.urls(A, 36);

    assert_all_fetched(&fleet.crawl(&urls, &[]), &urls);

    let afterwards = between(&origin.hits(), first_with(&origin, 429).end + IN_FLIGHT, f64::INFINITY);
    assert!(afterwards[1].start >= afterwards[0].end, "a request joined the probe: {:#?}", &afterwards[..2]);
}

#[test]
fn refusals_of_requests_that_were_already_open_do_not_lengthen_the_pause() {
    let origin =
        Origin::start(&[A], |hit| (hit.is_page() && hit.nth == 1).then(|| Reply::status(429).after(1.5)));
    let budget = json!({ "rate": 100, "burst": 10 });
    let fleet = Fleet::start(json!({ "budget": budget, "retry": { "refused": { "base": "1s" } } }));
    let urls = origin.urls(A, 8);

    assert_all_fetched(&fleet.crawl(&urls, &[]), &urls);

    // Counted as eight pauses in a row, they would come to more than a minute.
    let pages = origin.pages();
    assert_eq!(peak_concurrency(&pages[..8]), 8);
    assert_between("the pause", pages[8].start - pages[0].end, 0.49..=6.0);
}

#[test]
fn a_site_that_refuses_everything_gets_a_few_probes_and_the_job_ends() {
    let origin = Origin::start(&[A], |_| Some(Reply::status(429)));
    let fleet = Fleet::start(json!({ "retry": { "refused": { "base": "200ms", "attempts": 3 } } }));

    let records = fleet.crawl(&origin.urls(A, 200), &[]);

    assert_eq!(records.len(), 200);
    assert!(records.iter().all(|record| record.outcome == "failed"));
    assert_between("the number of requests", origin.count() as f64, 3.0..=4.0);
}

#[test]
fn a_url_that_was_never_requested_does_not_say_that_the_site_answered_it() {
    let origin = Origin::start(&[A], |hit| hit.is_page().then(|| Reply::status(429)));
    let refused = json!({ "base": "10ms", "attempts": 2 });
    let lab = Lab::new(json!({ "budget": { "concurrency": 1 }, "retry": { "refused": refused } }));

    let records = lab.crawl(&origin.urls(A, 10), &[]);

    let unrequested: Vec<_> = records.iter().filter(|record| record.attempts == 0).collect();
    assert_eq!(unrequested.len(), 10 - origin.hits_where(|hit| hit.is_page() && hit.nth == 1).len());
    assert!(!unrequested.is_empty());
    for record in unrequested {
        let detail = record.detail.as_deref().unwrap();
        assert!(detail.starts_with("never requested") && !detail.contains("answered"), "{detail}");
        assert_eq!((record.verdict().as_str(), record.status), ("failed: refused", None));
    }
}
