//! One trace for a URL, decoded from real OTLP.

use std::collections::HashSet;

use opentelemetry_proto::tonic::trace::v1::span::SpanKind;

use super::collector::{Collector, Span, hex};
use crate::support::ports;
use crate::support::prelude::*;

fn export_to(lab: &mut Lab, collector: &Collector) {
    lab.set_variable("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.endpoint);
    lab.set_variable("OTEL_EXPORTER_OTLP_PROTOCOL", collector.protocol);
}

fn traced_fleet(collector: &Collector, settings: Value) -> Fleet {
    let mut fleet = Fleet::idle(settings);
    export_to(&mut fleet, collector);
    fleet.set_variable("OTEL_BSP_SCHEDULE_DELAY", "100");
    fleet
}

fn named<'a>(spans: &'a [Span], start: &str) -> Vec<&'a Span> {
    spans.iter().filter(|span| span.raw.name.starts_with(start)).collect()
}

fn values<'a>(spans: &[&'a Span], attribute: &str) -> Vec<&'a str> {
    spans.iter().map(|span| span.attributes.get(attribute).map_or("", String::as_str)).collect()
}

fn a_url_has_one_trace_through_both_kinds_of_retry(protocol: &'static str) {
    let origin = Origin::start(&[A], |hit| {
        (hit.is_page() && hit.nth < 3).then(|| Reply::status([500, 403][hit.nth - 1]))
    });
    let collector = Collector::start(protocol);
    let retry = json!({ "transient": { "base": "200ms" }, "refused": { "base": "600ms" } });
    let fleet = traced_fleet(&collector, json!({ "retry": retry })).with(1, 2);
    let job = fleet.enqueue(&[origin.url(A, "/p?page=2&token=hunter2")], &[]);
    let trace = fleet.finish(&job).remove(0).trace_id.unwrap();
    let spans = collector.trace_with(&trace, |spans| named(spans, "retry").len() == 2);

    let roots: Vec<_> = spans.iter().filter(|span| span.raw.parent_span_id.is_empty()).collect();
    assert_eq!(
        (roots.len(), &*roots[0].service, roots[0].raw.kind()),
        (1, "mosey-scheduler", SpanKind::Producer)
    );
    let (sends, visits) = (named(&spans, "send "), named(&spans, "process "));
    for (send, visit) in sends.iter().zip(&visits) {
        assert_eq!(
            (&visit.raw.parent_span_id, &*visit.service, visit.raw.kind()),
            (&send.raw.span_id, "mosey-worker", SpanKind::Consumer)
        );
        assert_eq!(values(&[send, visit], "messaging.system"), ["rabbitmq"; 2]);
        assert_eq!(values(&[send], "messaging.rabbitmq.destination.routing_key"), [format!("http.{A}")]);
    }
    assert!(visits.len() >= 3 && [sends.len(), named(&spans, "wait in queue").len()] == [visits.len(); 2]);

    let requests = named(&spans, "GET");
    assert_eq!(values(&requests, "http.response.status_code"), ["404", "500", "403", "200"]);
    assert_eq!(values(&requests, "http.request.resend_count"), ["", "", "1", "2"]);
    assert_eq!(values(&requests, "error.type"), ["404", "500", "403", ""]);
    assert_eq!(requests[3].attributes["url.full"], origin.url(A, "/p?page=2&token=REDACTED"));
    assert!(named(&spans, "wait for permit").len() >= 4 && named(&spans, "store").len() == 1);

    let retries = named(&spans, "retry");
    assert_eq!(values(&retries, "mosey.retry.class"), ["transient", "refused"]);
    for (delay, range) in values(&retries, "mosey.retry.delay_ms").iter().zip([100.0..=200.0, 300.0..=600.0])
    {
        assert_between("the delay", delay.parse().unwrap(), range);
    }
    assert!(
        spans.iter().all(|span| span.attributes["mosey.job"] == job && span.attributes["mosey.domain"] == A)
    );
    assert!(!format!("{:?}", collector.spans()).contains("hunter2"));
    assert!(
        origin
            .hits()
            .iter()
            .all(|hit| hit.headers.keys().all(|name| !name.contains("trace") && name != "baggage"))
    );
}

#[test]
fn a_url_has_one_trace_over_http() {
    a_url_has_one_trace_through_both_kinds_of_retry("http/protobuf");
}

#[test]
fn a_url_has_one_trace_over_grpc() {
    a_url_has_one_trace_through_both_kinds_of_retry("grpc");
}

#[test]
fn a_url_whose_message_was_lost_stays_in_its_trace() {
    let (origin, collector) = (Origin::plain(&[A]), Collector::start("http/protobuf"));
    let mut fleet = traced_fleet(&collector, json!({})).with(1, 1);
    // A worker is listed a moment before it offers room.
    let earlier = fleet.crawl(&Origin::plain(&[B]).urls(B, 1), &[]).remove(0).trace_id;
    fleet.workers.clear();
    let job = fleet.enqueue(&origin.urls(A, 1), &[]);
    let queues = fleet.queues().await_declared();
    let is_its_own = |message: Vec<u8>| String::from_utf8_lossy(&message).contains(&job);
    wait_until("the message", PATIENCE, || queues.take().is_some_and(is_its_own));
    fleet.add(0, 1);

    let spans = collector.trace(fleet.finish(&job)[0].trace_id.as_ref().unwrap());
    assert!(named(&spans, "send ").len() >= 2);
    let mut traces = HashSet::<_>::from_iter(collector.spans().into_iter().map(|span| span.trace));
    traces.remove(&earlier.unwrap());
    assert_eq!(traces.len(), 1);
}

#[test]
fn an_embedded_crawl_flushes_at_exit_and_links_each_page_to_its_parent() {
    for protocol in ["http/protobuf", "grpc"] {
        let (origin, collector) =
            (Origin::start(&[A], |hit| Some(Reply::tree(hit.number()?, 3))), Collector::start(protocol));
        let mut lab = Lab::quick(json!({}));
        export_to(&mut lab, &collector);
        lab.set_variable("OTEL_BSP_SCHEDULE_DELAY", "3600000");
        let records = lab.crawl(&origin.urls(A, 1), &[]);

        let root = |path| collector.trace(record_of(&records, path).trace_id.as_ref().unwrap()).remove(0);
        let (seed, child) = (root("/p/0"), root("/p/2"));
        assert_eq!((&*seed.service, seed.raw.links.len()), ("mosey", 0));
        assert_eq!(
            (hex(&child.raw.links[0].trace_id), &child.raw.links[0].span_id),
            (seed.trace, &seed.raw.span_id)
        );
    }
}

#[test]
fn a_sampled_url_has_all_its_spans_and_any_other_none() {
    let origin =
        Origin::start(&[A], |hit| (hit.number()? % 8 == 0 && hit.nth == 1).then(|| Reply::status(500)));
    let collector = Collector::start("http/protobuf");
    let mut lab = Lab::quick(json!({ "retry": { "transient": { "base": "20ms" } } }));
    export_to(&mut lab, &collector);
    lab.set_variable("OTEL_TRACES_SAMPLER", "parentbased_traceidratio");
    lab.set_variable("OTEL_TRACES_SAMPLER_ARG", "0.5");
    lab.set_variable("OTEL_SERVICE_NAME", "prices");
    let records = lab.crawl(&origin.urls(A, 80), &[]);

    let traced: HashSet<_> = records.iter().filter_map(|record| record.trace_id.clone()).collect();
    assert!((1..80).contains(&traced.len()), "{}", traced.len());
    assert_eq!(collector.spans().into_iter().map(|span| span.trace).collect::<HashSet<_>>(), traced);
    assert!(traced.iter().all(|trace| collector.trace(trace)[0].service == "prices"));
}

#[test]
fn nothing_is_traced_unless_it_is_asked_for() {
    let (origin, collector) = (Origin::plain(&[A]), Collector::start("http/protobuf"));
    for off in [None, Some(("OTEL_SDK_DISABLED", "true")), Some(("OTEL_TRACES_EXPORTER", "none"))] {
        let mut lab = Lab::quick(json!({}));
        if let Some((name, value)) = off {
            export_to(&mut lab, &collector);
            lab.set_variable(name, value);
        }
        assert_eq!(lab.crawl(&origin.urls(A, 1), &[])[0].trace_id, None);
    }
    assert_eq!(collector.spans().len(), 0);
}

#[test]
fn a_collector_that_never_answers_holds_up_no_crawl() {
    let origin = Origin::plain(&[A]);
    let port = ports::free();
    let _silent = std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
    for protocol in ["http/protobuf", "grpc"] {
        let mut lab = Lab::quick(json!({}));
        lab.set_variable("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://127.0.0.1:{port}"));
        lab.set_variable("OTEL_EXPORTER_OTLP_PROTOCOL", protocol);
        // Were anything to wait for an export, the test's patience would run out first.
        lab.set_variable("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000");
        lab.set_variable("OTEL_BSP_MAX_QUEUE_SIZE", "16");
        let urls = origin.urls(A, 100);
        assert_all_fetched(&lab.crawl(&urls, &[]), &urls);
    }
}

#[test]
fn a_wrong_endpoint_is_refused_and_an_unknown_protocol_is_only_named() {
    let origin = Origin::plain(&[A]);
    for (endpoint, protocol, exit, named) in [
        ("me:hunter2@nowhere", "grpc", 2, "_ENDPOINT"),
        ("http://127.0.0.1:1", "udp", 0, "_PROTOCOL is"),
        ("127.0.0.1:1", "grpc", 0, "Job done"),
    ] {
        let mut lab = Lab::quick(json!({}));
        lab.set_variable("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint);
        lab.set_variable("OTEL_EXPORTER_OTLP_PROTOCOL", protocol);
        assert!(!lab.run(&["crawl", &origin.url(A, "/")]).exits(exit).says(named).stderr.contains("hunter2"));
    }
}

#[test]
fn a_callers_trace_goes_on_through_the_api_to_the_request() {
    let (origin, collector, port) = (Origin::plain(&[A]), Collector::start("http/protobuf"), ports::free());
    let fleet =
        traced_fleet(&collector, json!({ "api": { "listen": format!("127.0.0.1:{port}") } })).with(1, 1);
    let client = crate::api::Client { port, key: fleet.ok(&["key", "create", "one", "--tier", "free"]) };
    let (trace, parent) = ("ab".repeat(16), "cd".repeat(8));
    let scrape = client.request("GET", &format!("/api/scrape?url={}", origin.url(A, "/")));
    assert_eq!(
        scrape.header(&format!("traceparent: 00-{trace}-{parent}-01")).send().json()["trace_id"],
        trace
    );

    let spans = collector
        .trace_with(&trace, |spans| named(spans, "GET").len() == 3 && !named(spans, "send ").is_empty());
    let server = named(&spans, "GET /api/scrape")[0];
    assert_eq!(
        (hex(&server.raw.parent_span_id), &named(&spans, "send ")[0].raw.parent_span_id),
        (parent, &server.raw.span_id)
    );
}

#[test]
fn a_rendered_pages_requests_are_in_its_trace() {
    let origin =
        Origin::start(&[A], |hit| (hit.path == "/").then(|| Reply::html("<script src=a.js></script>")));
    let collector = Collector::start("http/protobuf");
    let fleet = traced_fleet(&collector, json!({ "browser": { "tabs": 1 } })).with(1, 1);
    let job = fleet.enqueue(&[origin.url(A, "/")], &["--mode", "javascript"]);
    let trace = fleet.finish(&job).remove(0).trace_id.unwrap();
    let spans = collector.trace_with(&trace, |spans| !named(spans, "render").is_empty());
    assert_eq!(
        values(&named(&spans, "GET"), "url.full"),
        ["/robots.txt", "/", "/a.js"].map(|path| origin.url(A, path))
    );
}
