//! `mosey audit`, against the origin's own log.

use std::collections::BTreeMap;

use crate::support::prelude::*;

fn statuses(hits: &[Hit]) -> Value {
    let mut counts = BTreeMap::<String, u64>::new();
    hits.iter().for_each(|hit| *counts.entry(hit.status.unwrap().to_string()).or_default() += 1);
    json!(counts)
}

fn busiest_second(hits: &[Hit]) -> f64 {
    hits.iter().map(|first| between(hits, first.start, first.start + 1.0).len()).max().unwrap() as f64
}

fn seconds_between(earlier: &Value, later: &Value) -> f64 {
    let [earlier, later] =
        [earlier, later].map(|time| time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap());
    later.duration_since(earlier).as_secs_f64()
}

#[test]
fn a_fleets_audit_agrees_with_the_origin_before_and_after_it_moves_to_the_store() {
    let origin = Origin::start(&[A, B], |hit| match (hit.path.as_str(), hit.nth) {
        ("/one/20", 1) => Some(Reply::status(429).header("retry-after", "2")),
        ("/two/3", 1) => Some(Reply::status(403)),
        _ => hit.is_page().then(|| Reply::page().after(0.3)),
    });
    let settings =
        json!({ "budget": { "rate": 20, "concurrency": 4 }, "retry": { "refused": { "base": "1s" } } });
    let mut fleet = Fleet::idle(settings).with(2, 0);
    let lists =
        [origin.urls_under(A, "/one/", 25), [origin.urls_under(A, "/two/", 15), origin.urls(B, 5)].concat()];
    let jobs = lists.map(|urls| fleet.enqueue(&urls, &[]));
    // Only now, so that the jobs take turns from the start and the 403 comes first.
    fleet.add(0, 3);
    jobs.iter().for_each(|job| drop(fleet.finish(job)));
    fleet.ok(&["domain", "set", A, "--rate", "1"]);

    let (hits, audit) = (origin.on(A), fleet.json(&["audit", A]));
    assert_eq!(
        [&audit["requests"], &audit["results"], &audit["over_budget"]],
        [&json!(hits.len()), &statuses(&hits), &json!(0)]
    );
    assert_eq!(audit["peak_concurrency"]["requests"], peak_concurrency(&hits));
    assert_eq!(audit["busiest_second"]["budget"], json!({ "rate": 20.0, "burst": 1, "concurrency": 4 }));
    let busiest = busiest_second(&hits);
    assert_between(
        "the busiest second",
        audit["busiest_second"]["requests"].as_f64().unwrap(),
        busiest - 2.0..=busiest + 2.0,
    );
    let sum = |list: &str, field: &str| {
        audit[list].as_array().unwrap().iter().map(|item| item[field].as_u64().unwrap()).sum::<u64>()
    };
    assert_eq!([sum("periods", "requests"), sum("jobs", "requests"), sum("jobs", "refusals")], [43, 43, 2]);

    let [forbidden, throttled] = &audit["refusals"].as_array().unwrap()[..] else { panic!("{audit}") };
    assert_eq!(
        [&forbidden["status"], &forbidden["job"], &forbidden["paused_until"]],
        [&json!(403), &json!(jobs[1]), &Value::Null]
    );
    assert_eq!(
        (&throttled["status"], seconds_between(&throttled["at"], &throttled["paused_until"])),
        (&json!(429), 2.0)
    );
    assert!(seconds_between(&throttled["at"], &throttled["next_request"]) >= 2.0);
    let text = fleet.ok(&["audit", &origin.url(A, "/any")]);
    assert!(text.contains("43 requests") && text.contains("the domain was paused until"), "{text}");

    let journal = format!("{}journal", fleet.key_prefix());
    wait_until("the journal to leave Redis", PATIENCE, || {
        crate::support::redis::ask(&fleet.setting("redis"), &["EXISTS", &journal]) == Ok(0)
    });
    let stored = fleet.json(&["audit", A]);
    for field in
        ["requests", "results", "busiest_second", "peak_concurrency", "periods", "jobs", "refusals", "pauses"]
    {
        assert_eq!(stored[field], audit[field], "{field}");
    }
    assert_eq!(fleet.json(&["audit", A, "--since", "1ms"])["requests"], 0);
}

#[test]
fn a_request_whose_worker_died_is_in_the_audit() {
    let origin = Origin::slow(&[A], FOREVER);
    let mut fleet = Fleet::idle(json!({})).with(1, 1);
    fleet.enqueue(&origin.urls(A, 3), &[]);
    origin.await_hits(4);
    fleet.workers.clear();
    assert_eq!(fleet.json(&["audit", A])["results"], json!({ "404": 1, "unreported": 3 }));
}

#[test]
fn an_embedded_audit_spans_crawls_and_leaves_out_what_never_connected() {
    let mut origin = Origin::plain(&[A]);
    let lab = Lab::quick(
        json!({ "cache": { "ttl": "0s" }, "retry": { "transient": { "base": "20ms", "attempts": 2 } } }),
    );
    lab.crawl(&origin.urls(A, 4), &[]);
    lab.crawl(&origin.urls(A, 3), &[]);
    origin.go_down();
    lab.crawl(&origin.urls(A, 3), &[]);
    let audit = lab.json(&["audit", A]);
    assert_eq!((&audit["results"], audit["jobs"].as_array().unwrap().len()), (&statuses(&origin.hits()), 2));
    assert_eq!(audit["pauses"][0]["cause"], "connection");
}
