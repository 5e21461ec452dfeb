//! `/metrics`, `/healthz` and `/readyz`.

use std::collections::HashMap;

use crate::support::http::Request;
use crate::support::origin::addresses;
use crate::support::prelude::*;
use crate::support::proxy::{Break, Proxy};
use crate::support::{ports, servers};

const KEY: &str = "0123456789abcdef-hunter2";

/// The status and the body, or status 0 if nothing listens yet.
fn get(port: u16, path: &str, headers: &str) -> (u16, String) {
    let reply = Request::get(port, path).header(headers).send();
    (reply.status, reply.text())
}

fn scrape(port: u16) -> HashMap<String, f64> {
    let (status, text) = get(port, "/metrics", "Host: 127.0.0.1");
    assert_eq!(status, 200, "{text}");
    let samples = text.lines().filter_map(|line| line.strip_prefix("mosey_")?.rsplit_once(' '));
    samples.map(|(series, value)| (series.replace('"', ""), value.parse().unwrap())).collect()
}

/// The scheduler's port and the worker's.
fn listening(mut settings: Value) -> (Fleet, [u16; 2]) {
    let ports = [ports::free(), ports::free()];
    settings["api"]["listen"] = format!("127.0.0.1:{}", ports[0]).into();
    settings["worker"]["listen"] = format!("127.0.0.1:{}", ports[1]).into();
    (Fleet::idle(settings), ports)
}

#[test]
fn a_workers_counters_agree_with_the_origin_and_name_no_site() {
    let origin = Origin::start(&[A, B], |hit| match (hit.number()?, hit.nth) {
        (0, 1) => Some(Reply::status(if hit.host == A { 429 } else { 500 })),
        (1, _) => Some(Reply::redirect(301, "2")),
        _ => None,
    });
    let retry = json!({ "refused": { "base": "100ms" }, "transient": { "base": "100ms" } });
    let (fleet, [scheduler, worker]) = listening(json!({ "budget": { "rate": 50 }, "retry": retry }));
    let fleet = fleet.with(1, 1);
    let series_before = scrape(worker).len();
    fleet.finish(&fleet.enqueue(&[origin.urls(A, 5), origin.urls(B, 5)].concat(), &[]));

    let metrics = scrape(worker);
    let requests = ["ok", "redirect", "client_error", "refused", "transient"]
        .map(|class| metrics[&format!("requests_total{{class={class}}}")]);
    assert_eq!(requests, [8.0, 2.0, 2.0, 1.0, 1.0]);
    assert_eq!(metrics["request_duration_seconds_count"], origin.count() as f64);
    assert_eq!(metrics["received_bytes_total"], 8.0 * Reply::PAGE.len() as f64);
    let others = [
        "urls_total{outcome=fetched}",
        "retries_total{class=refused}",
        "retries_total{class=transient}",
        "pauses_total",
    ];
    assert_eq!(others.map(|series| metrics[series]), [10.0, 1.0, 1.0, 1.0]);
    assert!(metrics["permit_wait_seconds_count"] >= 14.0 && metrics["stored_bytes_total"] > 0.0);
    assert!(metrics["cache_lookups_total{cache=robots,result=hit}"] >= 10.0);
    assert_eq!(metrics.len(), series_before);
    let fleet_wide = scrape(scheduler);
    assert_eq!(["workers", "schedulers", "backlog_urls"].map(|series| fleet_wide[series]), [1.0, 1.0, 0.0]);
}

#[test]
fn only_work_that_lacks_a_worker_is_unserved() {
    let hosts = addresses(6);
    let origin = Origin::plain(&hosts);
    let (fleet, [scheduler, _]) = listening(json!({ "budget": { "rate": 0.01 } }));
    let mut fleet = fleet.with(1, 0);
    fleet.enqueue(&hosts.iter().flat_map(|host| origin.urls(host, 100)).collect::<Vec<_>>(), &[]);
    let gauges =
        || ["backlog_urls", "unserved_urls", "jobs{state=running}"].map(|series| scrape(scheduler)[series]);
    assert_eq!(gauges(), [600.0, 6.0, 1.0]);

    fleet.add(0, 1);
    origin.await_hits(6);
    assert_eq!(gauges(), [600.0, 0.0, 1.0]);
}

#[test]
fn a_process_is_alive_throughout_and_ready_only_with_its_servers() {
    let (redis, rabbitmq) = (Proxy::to(&servers::redis_url()), Proxy::to(&servers::amqp_url()));
    let (mut fleet, ports) = listening(json!({ "redis": redis.url(), "amqp": rabbitmq.url() }));
    let await_answer = |status, words: &str| {
        for port in ports {
            wait_until(
                words,
                PATIENCE,
                || matches!(get(port, "/readyz", ""), (got, text) if got == status && text.contains(words)),
            );
            assert_eq!(get(port, "/healthz", "").0, 200);
        }
    };
    redis.fail(Break::Cut);
    fleet.workers = ["scheduler", "worker"].map(|role| fleet.spawn(&[role])).into();
    await_answer(503, "frontier");
    assert_eq!(scrape(ports[0])["ready{part=frontier}"], 0.0);
    redis.heal();
    await_answer(200, "ready");
    for (server, part) in [(&rabbitmq, "queue"), (&redis, "frontier")] {
        server.fail(Break::Cut);
        await_answer(503, part);
        server.heal();
        await_answer(200, "ready");
    }
}

#[test]
fn with_no_key_set_metrics_are_open_only_when_they_are_asked_for_as_loopback() {
    let (fleet, ports) = listening(json!({}));
    let _fleet = fleet.with(1, 1);
    for port in ports {
        let asked_as =
            ["Host: localhost", "Host: mosey.example.com", "Host: localhost\r\nX-Real-IP: 192.0.2.1"];
        assert_eq!(asked_as.map(|headers| get(port, "/metrics", headers).0), [200, 401, 401]);
    }
}

#[test]
fn metrics_need_the_key_that_is_set_on_loopback_too() {
    let (fleet, ports) = listening(json!({ "api": { "operator_key": KEY } }));
    let fleet = fleet.with(1, 1);
    for port in ports {
        let status = |path, key: &str| get(port, path, &format!("Host: 127.0.0.1{key}")).0;
        let (right, wrong) = (format!("\r\nAuthorization: Bearer {KEY}"), "\r\nX-API-Key: wrong");
        assert_eq!(
            [
                status("/metrics", ""),
                status("/metrics", wrong),
                status("/metrics", &right),
                status("/healthz", "")
            ],
            [401, 401, 200, 200]
        );
    }
    let second = fleet.run(&["worker"]).exits(1).says(&format!("cannot listen on 127.0.0.1:{}", ports[1]));
    assert!(
        ![second.stderr, fleet.workers[0].stderr(), fleet.schedulers[0].stderr()]
            .concat()
            .contains("hunter2")
    );
}
