//! What a tier allows, and what is left after a crash.

use std::io::Write;
use std::net::TcpStream;

use super::{Client, serving};
use crate::support::http::{Request, Response};
use crate::support::ports;
use crate::support::prelude::*;
use crate::support::proxy::{Break, Proxy};
use crate::support::servers;

fn one_url(client: &Client) -> Response {
    client.submit(json!({ "urls": ["http://127.0.7.1/"] }))
}

#[test]
fn two_schedulers_enforce_one_quota_that_a_restart_does_not_forget() {
    let (mut fleet, first) = serving(json!({ "limit": "20/1h" }), json!({}), 0);
    let second = Client { port: ports::free(), ..first.clone() };
    let config = fleet.variant(json!({ "api": { "listen": format!("127.0.0.1:{}", second.port) } }));
    let mut other = fleet.spawn(&["--config", &config, "scheduler"]);
    other.await_ready(|| second.get("/me/usage").status == 200);
    let admitted = std::thread::scope(|scope| {
        let calls: Vec<_> = [&first, &second]
            .into_iter()
            .cycle()
            .take(25)
            .map(|client| scope.spawn(|| one_url(client).status))
            .collect();
        calls.into_iter().filter_map(|call| call.join().ok()).filter(|status| *status == 202).count()
    });
    assert_eq!(admitted, 20);
    one_url(&first).expect(429);
    let log = fleet.schedulers[0].stderr();
    wait_until("the event", PATIENCE, || {
        fleet.schedulers[0].stderr().contains(r#""event":"rate_limit_exceeded","key":"one""#)
    });
    assert!(!log.contains(&first.key));

    fleet.schedulers[0].kill();
    fleet.schedulers[0].start();
    fleet.schedulers[0].await_ready(|| first.get("/me/usage").status == 200);
    let refusal = one_url(&first).expect(429);
    assert_eq!((refusal.number("x-ratelimit-limit"), refusal.number("x-ratelimit-remaining")), (20, 0));
    assert_between("Retry-After", refusal.number("retry-after") as f64, 3400.0..=3600.0);
    assert!(fleet.ok(&["key", "list"]).contains("flagged for review"));
    fleet.ok(&["key", "unflag", "one"]);
    assert_eq!(fleet.json(&["key", "list"])[0]["flagged_at"], Value::Null);
}

#[test]
fn the_list_of_keys_says_why_a_limit_is_unknown() {
    let (mut fleet, _) = serving(json!({}), json!({}), 0);
    assert!(!fleet.ok(&["key", "list"]).contains("unknown"));

    fleet.schedulers[0].kill();
    let config = fleet.variant(json!({ "api": { "tiers": null } }));
    let _without_the_tier = fleet.spawn(&["--config", &config, "scheduler"]);

    wait_until("the note", PATIENCE, || fleet.ok(&["key", "list"]).contains("its limit is unknown"));
}

#[test]
fn a_tier_caps_cost_modes_priority_pages_and_jobs_and_a_refusal_spends_nothing() {
    let tier = json!({ "limit": "35/1h", "modes": ["html", "pdf"], "max_pages": 5, "max_jobs": 2 });
    let (_fleet, client) = serving(tier, json!({}), 0);
    let urls = |count| (0..count).map(|n| format!("http://127.0.7.1/{n}")).collect::<Vec<_>>();
    for (job, status) in [
        (json!({ "urls": urls(2), "mode": "pdf" }), 422),
        (json!({ "urls": urls(1), "mode": "screenshot" }), 403),
        (json!({ "urls": urls(1), "priority": 1 }), 403),
        (json!({ "urls": urls(6) }), 403),
        (json!({ "urls": urls(1), "max_pages": 6 }), 403),
    ] {
        assert!(!client.submit(job).expect(status).headers.contains_key("retry-after"));
    }
    let (job, _) =
        (client.start(json!({ "urls": urls(1), "mode": "pdf" })), client.start(json!({ "urls": urls(5) })));
    one_url(&client).expect(429);
    assert_eq!(client.remaining(), 10);
    client.request("POST", &format!("/api/jobs/{job}/cancel")).send().expect(200);
    one_url(&client).expect(202);
}

/// Each job has one failed URL, whose next request hangs. Gives the statuses of retries that overlap.
fn retry_at_once(max_jobs: u32, job_count: usize, retried: [usize; 3]) -> [u16; 3] {
    let origin = Origin::start(&[A], |hit| {
        hit.is_page().then(|| if hit.nth == 1 { Reply::status(500) } else { Reply::page().after(FOREVER) })
    });
    let proxy = Proxy::to(&servers::redis_url());
    let changes = json!({ "redis": proxy.url(), "retry": { "transient": { "attempts": 1 } } });
    let (mut fleet, client) = serving(json!({ "max_jobs": max_jobs }), changes, 1);
    fleet.configure(json!({ "redis": servers::redis_url() }));
    let jobs = Vec::from_iter(origin.urls(A, job_count).iter().map(|url| {
        let job = client.start(json!({ "urls": [url] }));
        fleet.finish(&job);
        job
    }));
    proxy.delay_replies(0.05);
    let mut statuses = std::thread::scope(|scope| {
        let retries = retried.map(|at| client.request("POST", &format!("/api/jobs/{}/retry", jobs[at])));
        retries.map(|retry| scope.spawn(|| retry.send().status)).map(|retry| retry.join().unwrap())
    });
    statuses.sort_unstable();
    assert!(jobs.iter().all(|job| fleet.status(job)["accepted"] == 1));
    let scheduler = &fleet.schedulers[0];
    if statuses.contains(&429) {
        wait_until("the log event", PATIENCE, || scheduler.stderr().contains(r#""limit":"jobs""#));
    }
    statuses
}

#[test]
fn retries_at_the_same_moment_stay_within_the_tiers_jobs() {
    assert_eq!(retry_at_once(1, 3, [0, 1, 2]), [200, 429, 429]);
}

#[test]
fn of_retries_of_one_job_at_the_same_moment_one_is_taken() {
    assert_eq!(retry_at_once(5, 1, [0, 0, 0]), [200, 409, 409]);
}

#[test]
fn a_running_job_pays_for_its_links_and_waits_when_the_quota_is_spent() {
    let origin = Origin::start(&[A], |hit| Some(Reply::tree(hit.number()?, usize::MAX)));
    let (fleet, client) = serving(json!({ "limit": "10/3s", "max_pages": 25 }), json!({}), 1);
    let job = client.start(json!({ "urls": origin.urls(A, 1), "depth": "all" }));
    wait_until("the job to wait", PATIENCE, || {
        client.get(&format!("/api/jobs/{job}")).text().contains("quota is spent")
    });
    assert_eq!(tally(&fleet.finish(&job)), "25 fetched: 200");
    let pages = origin.pages();
    assert!(pages[24].start - pages[0].start > 4.5);
}

#[test]
fn neither_a_dropped_connection_nor_a_crash_leaks_a_place() {
    let origin = Origin::slow(&[A], FOREVER);
    let (mut fleet, client) = serving(json!({ "concurrency": 1 }), json!({}), 1);
    let hang = |path| {
        let stream = client.request("GET", &format!("/api/scrape?url={}", origin.url(A, path))).begin();
        wait_until("the request", PATIENCE, || !origin.at(path).is_empty());
        client.get("/api/jobs").expect(429);
        client.get("/me/usage").expect(200);
        stream
    };
    drop(hang("/dropped"));
    wait_until("the place", 5.0, || client.get("/api/jobs").status == 200);
    let _stream = hang("/crashed");
    fleet.schedulers[0].kill();
    fleet.schedulers[0].start();
    wait_until("the place", PATIENCE, || client.get("/api/jobs").status == 200);
}

#[test]
fn addresses_are_limited_without_a_key_and_inside_a_tier() {
    let api = json!({ "api": { "ip_limit": "2/1h", "trusted_proxies": ["127.0.0.1"] } });
    let (_fleet, client) = serving(json!({ "ip_limit": "1/1h" }), api, 0);
    let from = |address: &str, request: Request| {
        request.header(&format!("X-Forwarded-For: {address}")).send().status
    };
    let keyless = ["2001:db8::1", "2001:db8::2", "2001:db8::3", "2001:db8:1::1"]
        .map(|address| from(address, Request::get(client.port, "/api/jobs")));
    assert_eq!(keyless, [401, 401, 429, 401]);
    assert_eq!(from("2001:db8::1", Request::get(client.port, "/healthz")), 200);
    let job = || client.request("POST", "/api/jobs").body(json!({ "urls": ["http://127.0.7.1/"] }));
    assert_eq!(
        ["2001:db8::1", "2001:db8::1", "192.0.2.1"].map(|address| from(address, job())),
        [202, 429, 202]
    );
    assert_eq!(client.remaining(), 998);
}

#[test]
fn with_redis_silent_the_answer_is_a_503_that_names_no_server() {
    let redis = Proxy::to(&servers::redis_url());
    let (_fleet, client) = serving(json!({}), json!({ "redis": redis.url() }), 0);
    redis.fail(Break::BlackHole);
    assert!(!one_url(&client).expect(503).text().contains("127.0.0.1"));
}

#[test]
fn a_job_that_was_answered_with_a_503_and_never_made_takes_no_name() {
    let redis = Proxy::to(&servers::redis_url());
    let (_fleet, client) = serving(json!({}), json!({ "redis": redis.url() }), 0);
    let nightly = json!({ "urls": ["http://127.0.7.1/"], "name": "nightly" });
    let job = client.start(nightly.clone());
    let mistyped = Client { key: format!("{}x", client.key), ..client.clone() };

    redis.fail(Break::BlackHole);
    mistyped.submit(nightly).expect(503);
    redis.heal();

    wait_until("Redis", PATIENCE, || client.get("/me/usage").status == 200);
    assert_eq!(client.get("/api/jobs/nightly").expect(200).json()["id"], job);
}

#[test]
fn an_oversized_or_slow_request_is_refused() {
    let (_fleet, client) = serving(json!({}), json!({}), 0);
    let head = |length| {
        format!("POST /api/jobs HTTP/1.0\r\nX-API-Key: {}\r\nContent-Length: {length}\r\n\r\n{{", client.key)
    };
    let streams = [head(3 << 20), head(100), "GET /api/jobs HTTP/1.1\r\nHo".into()].map(|start| {
        let mut stream = TcpStream::connect(("127.0.0.1", client.port)).unwrap();
        stream.write_all(start.as_bytes()).unwrap();
        stream
    });
    assert_eq!(
        streams.map(|stream| Response::read(stream).json()["error"].clone()),
        ["body_too_large", "request_timeout", "request_timeout"]
    );
}
