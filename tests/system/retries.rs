//! Failures that are worth a quick retry, and answers that are final.

use crate::support::origin;
use crate::support::prelude::*;
use crate::support::records::assert_all;

#[test]
fn a_5xx_is_retried_after_waits_that_double_up_to_the_cap() {
    let origin = Origin::start(&[A], |hit| (hit.is_page() && hit.nth <= 5).then(|| Reply::status(502)));
    let retry = json!({ "transient": { "base": "300ms", "cap": "1200ms" } });
    let fleet = Fleet::idle(json!({ "budget": { "rate": 100 }, "retry": retry })).with(1, 2);
    let urls = origin.urls(A, 1);

    let records = fleet.crawl(&urls, &[]);

    assert_all_fetched(&records, &urls);
    assert_eq!(records[0].attempts, 6);
    for (tries, longest) in origin.pages().windows(2).zip([0.3, 0.6, 1.2, 1.2, 1.2]) {
        assert_between("a wait", tries[1].start - tries[0].end, longest / 2.0 - 0.01..=longest + 1.0);
    }
}

#[test]
fn requests_that_time_out_together_are_not_retried_together() {
    let hosts = origin::addresses(24);
    let origin =
        Origin::start(&hosts, |hit| (hit.is_page() && hit.nth == 1).then(|| Reply::page().after(FOREVER)));
    let fleet =
        Fleet::start(json!({ "fetch": { "timeout": "1s" }, "retry": { "transient": { "base": "3s" } } }));
    let urls: Vec<_> = hosts.iter().map(|host| origin.url(host, "/page")).collect();

    assert_all_fetched(&fleet.crawl(&urls, &[]), &urls);

    let tries = |host: &String| origin.hits_where(|hit| hit.is_page() && hit.host == *host);
    let mut waits: Vec<_> = hosts.iter().map(tries).map(|tries| tries[1].start - tries[0].end).collect();
    waits.sort_by(f64::total_cmp);
    let (shortest, longest) = (waits[0], waits[waits.len() - 1]);
    assert!(shortest > 1.3 && longest < 5.0 && longest - shortest > 0.5, "waits of {waits:.2?}");
}

#[test]
fn each_kind_of_failure_uses_up_its_attempts_and_is_named() {
    let half_a_reply = "HTTP/1.1 200 OK\r\ncontent-length: 100\r\n\r\nhalf";
    let cases = [
        (Reply::status(500), "failed: server_error"),
        (Reply::page().after(FOREVER), "failed: timeout"),
        (Reply::stalled(half_a_reply), "failed: timeout"),
        (Reply::raw(half_a_reply), "failed: connection"),
        (Reply::raw(""), "failed: connection"),
    ];
    let (hosts, replies) = (origin::addresses(5), cases.clone());
    let origin = Origin::start(&hosts, move |hit| Some(replies[hit.number()?].0.clone()));
    let retry = json!({ "transient": { "base": "50ms", "attempts": 3 } });
    let lab = Lab::quick(json!({ "fetch": { "timeout": "700ms" }, "retry": retry }));
    let urls: Vec<_> = hosts.iter().enumerate().map(|(n, host)| origin.url(host, &format!("/{n}"))).collect();

    let records = lab.crawl(&urls, &[]);

    for (n, (_, verdict)) in cases.iter().enumerate() {
        let record = record_of(&records, &urls[n]);
        // The first silence is taken for a kept connection that was closed.
        let requests = if n == 4 { 4 } else { 3 };
        assert_eq!((record.verdict().as_str(), record.attempts), (*verdict, requests), "case {n}");
        assert_eq!(origin.at(&format!("/{n}")).len(), requests as usize, "case {n}");
    }
}

#[test]
fn a_408_is_retried_and_other_4xx_answers_are_final() {
    let origin =
        Origin::start(&[A], |hit| Some(Reply::status(hit.number().filter(|_| hit.nth == 1)? as u16)));
    let lab = Lab::quick(json!({ "retry": { "transient": { "base": "50ms" } } }));
    let finals = [204, 400, 401, 404, 410, 451];
    let urls: Vec<_> =
        finals.iter().chain(&[408]).map(|status| origin.url(A, &format!("/{status}"))).collect();

    let records = lab.crawl(&urls, &[]);

    for status in finals {
        assert_eq!(record_of(&records, &format!("/{status}")).verdict(), format!("fetched: {status}"));
    }
    assert_eq!(record_of(&records, "/408").verdict(), "fetched: 200");
    assert_eq!(origin.pages().len(), finals.len() + 2);
}

#[test]
fn a_reply_that_is_not_http_fails_only_its_own_url() {
    let origin =
        Origin::start(&[A], |hit| (hit.path == "/bad").then(|| Reply::raw("220 mail ready\r\n\r\n")));
    let lab = Lab::quick(json!({ "retry": { "transient": { "base": "50ms", "attempts": 2 } } }));

    let records = lab.crawl(&["/bad", "/good"].map(|path| origin.url(A, path)), &[]);

    assert_eq!(record_of(&records, "/bad").verdict(), "failed: bad_reply");
    assert_eq!(record_of(&records, "/good").verdict(), "fetched: 200");
}

#[test]
fn a_body_over_the_limit_as_sent_or_once_decoded_is_dropped_and_not_retried() {
    let body = |size| Reply::of("text/plain", vec![b'x'; size]);
    let replies = [body(65_537), body(65_537).chunked(), body(2_000_000).gzipped(), body(65_536)];
    let origin = Origin::start(&[A], move |hit| Some(replies[hit.number()?].clone()));
    let urls = origin.urls(A, 4);

    let records = Lab::quick(json!({ "fetch": { "max_body": "64KiB" } })).crawl(&urls, &[]);

    for url in &urls[..3] {
        assert_eq!(record_of(&records, url).reason.as_deref(), Some("too_large"), "{url}");
    }
    assert_eq!(record_of(&records, &urls[3]).size, Some(65_536));
    assert_eq!(origin.pages().len(), 4);
}

#[test]
fn a_name_that_does_not_exist_fails_fast() {
    // A single retry would outlast the test.
    let fleet = Fleet::idle(json!({ "retry": { "transient": { "base": "1h", "cap": "1h" } } })).with(1, 1);
    // The resolver answers for .invalid by itself (RFC 6761); the dot keeps search domains out.
    let urls = ["/a", "/b", "/c"].map(|path| format!("http://gone.invalid.{path}"));

    let records = fleet.crawl(&urls, &[]);

    assert_eq!(records.len(), 3);
    assert_all(&records, "failed: dns");
}

#[test]
fn no_worker_sleeps_through_a_delay() {
    let hosts = origin::addresses(100);
    let origin = Origin::start(&hosts, |hit| hit.number().map(|status| Reply::status(status as u16)));
    let hour = json!({ "base": "1h", "cap": "1h" });
    let settings = json!({ "budget": { "rate": 100 }, "retry": { "refused": hour, "transient": hour } });
    let mut fleet = Fleet::idle(settings).with(1, 1);
    let failing = |host: &String| ["/403", "/500"].map(|path| origin.url(host, path));

    let job = fleet.enqueue(&hosts.iter().flat_map(failing).collect::<Vec<_>>(), &[]);
    origin.await_hits(3 * hosts.len());

    let urls = origin.urls_under(&hosts[0], "/fine-", 5);
    assert_all_fetched(&fleet.crawl(&urls, &[]), &urls);
    // A worker that held any of the delayed URLs could not drain.
    fleet.workers[0].signal(Signal::TERM);
    fleet.workers[0].wait(10.0).exits(0);
    assert_eq!(fleet.status(&job)["waiting"], 200);
}
