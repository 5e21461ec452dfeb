//! What any deployment must do: start, crawl, show it in Prometheus, notice an outage, and stop.

use super::monitoring::{self, Prometheus};
use super::stack::{Container, FROM_AFAR, Stack};
use crate::support::prelude::*;
use crate::support::{process, records};

/// `container` finds one by its name, and `key` is the operator key.
pub(super) fn run(stack: &Stack, container: impl Fn(&str) -> Container, key: &str) {
    let mut redis = stack.start(&container("redis"));
    let _rabbitmq = stack.start(&container("rabbitmq"));
    let _prometheus = stack.start(&container("prometheus"));
    let mut members = vec![stack.start(&container("scheduler"))];
    members.extend(stack.start_workers(&container("worker")));
    let prometheus = Prometheus { port: stack.port(9090) };
    // A rate needs a sample from before the crawl.
    prometheus.await_value("sum(up)", members.len());

    let setting =
        |name| process::run(redis.place.command(&["redis-cli", "-p", "6379", "config", "get", name]));
    assert_eq!(setting("appendonly").text(), "appendonly\nyes");
    assert_eq!(setting("maxmemory-policy").text(), "maxmemory-policy\nnoeviction");

    for port in [stack.port(7474), stack.port(7475)] {
        assert_eq!([status(port, "wrong"), status(port, key)], ["401", "200"]);
    }

    let origin = Origin::plain(&[A]);
    let urls = origin.urls(A, 12);
    let mosey =
        |args: &[&str]| process::run(members[0].place.command(&[&["mosey"], args].concat())).exits(0).text();
    let seeds: Vec<_> = urls.iter().map(String::as_str).collect();
    let job = mosey(&[&["crawl", "--contact", CONTACT], &seeds[..]].concat());
    assert_all_fetched(&records::parse(&mosey(&["export", &job])), &urls);
    // A worker stored it, and the scheduler's container reads it.
    assert_eq!(mosey(&["cat", &job, &urls[0]]), Reply::PAGE);

    prometheus.await_value(r#"sum(mosey_urls_total{outcome="fetched"})"#, urls.len());
    prometheus.await_value("max(mosey_workers)", members.len() - 1);
    monitoring::assert_every_query_has_data(&prometheus);
    prometheus.await_value(r#"count(ALERTS{severity="critical"}) or vector(0)"#, 0);

    redis.process.kill();
    wait_until("the probes to fail", PATIENCE, || members.iter().all(|member| !member.place.is_ready()));
    prometheus.await_value(r#"count(ALERTS{alertname="MoseyNotReady", part="frontier"})"#, 1);
    redis.process.start();
    wait_until("the probes to pass", PATIENCE, || members.iter().all(|member| member.place.is_ready()));

    for member in &mut members {
        member.process.signal(Signal::TERM);
        let log = member.process.wait(super::drain_seconds() as f64).exits(0).stderr;
        assert!(!log.contains("is not a setting") && !log.contains(key), "{log}");
    }
}

/// The HTTP status that a browser on another machine would get with this password.
fn status(port: u16, password: &str) -> String {
    let (url, login) = (format!("http://127.0.0.1:{port}/metrics"), format!("operator:{password}"));
    let host = format!("Host: {FROM_AFAR}:{port}");
    super::tool(
        "curl",
        &["-s", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code}", "-H", &host, "-u", &login, &url],
    )
}
