//! Streams, `--publish`, and a crawl that a program steers.

use std::collections::BTreeMap;

use super::run_example;
use crate::support::prelude::*;
use crate::support::redis::Redis;

fn site(seconds: f64) -> Origin {
    Origin::start(&[A], move |hit| match hit.path.as_str() {
        "/moved" => Some(Reply::redirect(301, "/p/1")),
        _ => hit.is_page().then(|| Reply::page().after(seconds)),
    })
}

/// By their ids, each once.
fn await_results(fleet: &Fleet, count: usize) -> Vec<Value> {
    let mut results = BTreeMap::new();
    wait_until("the results", 3.0 * PATIENCE, || {
        results.extend(
            fleet.queues().take_results().into_iter().map(|result| (result["id"].to_string(), result)),
        );
        results.len() >= count
    });
    results.into_values().collect()
}

fn await_no_feeds(fleet: &Fleet) {
    let feeds = fleet.store().join("feeds").join(fleet.setting("namespace"));
    wait_until("the feeds to go", PATIENCE, || feeds.read_dir().unwrap().count() == 0);
}

#[test]
fn every_message_gets_a_result_whatever_it_has() {
    let (origin, fleet) = (site(0.0), Fleet::idle(json!({ "budget": { "rate": 200 } })).with(1, 1));
    let own_job = fleet.job(&origin.urls_under(A, "/own/", 1), &[]);
    fleet.ok(&["stream", "create", "pages", "--field", "name=page:title"]);
    fleet.queues().bind_results(1000);
    let page = origin.url(A, "/p/0");
    let with_meta = json!({ "url": page, "meta": { "sku": 7 } }).to_string();
    fleet.queues().send(
        "pages",
        &[page.clone(), with_meta, origin.url(A, "/moved"), "{nonsense".into(), "ftp://a.test/".into()],
    );

    let mut results = await_results(&fleet, 5);
    results.sort_by_key(|result| result["to"].to_string());
    let fetched = json!(format!("pages.fetched.{A}"));
    for (result, url, meta) in [
        (&results[0], &page, json!(null)),
        (&results[1], &page, json!({ "sku": 7 })),
        (&results[2], &origin.url(A, "/p/1"), json!(null)),
    ] {
        assert_eq!(
            [&result["key"], &result["url"], &result["meta"], &result["fields"]["name"]],
            [&fetched, &json!(url), &meta, &json!("A page")]
        );
    }
    assert!(
        results[3..].iter().all(|result| result["reason"] == "not_accepted" && result["detail"].is_string()),
        "{results:?}"
    );
    await_no_feeds(&fleet);
    assert_eq!(fleet.rows(&[]), fleet.rows(&[&own_job]));

    let asked = run_example(
        &fleet,
        "stream.py",
        &[&fleet.setting("amqp"), &fleet.setting("namespace"), "pages", &page],
    );
    assert_eq!(asked.exits(0).text(), format!("{page} cached 200 A page"));
    assert_eq!(fleet.json(&["stream", "list"])[0]["waiting"], 0);
    fleet.ok(&["stream", "delete", "pages"]);
    assert_eq!(fleet.json(&["stream", "list"]), json!([]));
}

#[test]
fn no_result_is_lost_with_a_scheduler_with_redis_or_to_a_slow_consumer() {
    let (origin, redis) = (site(0.2), Redis::start());
    let settings =
        json!({ "redis": redis.url(), "shards": 2, "budget": { "rate": 20 }, "fetch": { "timeout": "2s" } });
    let mut fleet = Fleet::idle(settings).with(1, 1);
    fleet.ok(&["stream", "create", "pages"]);
    fleet.queues().bind_results(10);
    fleet.queues().send("pages", &origin.urls(A, 100));
    origin.await_hits(20);
    fleet.schedulers[0].kill();
    fleet.schedulers[0].start();
    origin.await_more(20);
    redis.ask::<()>(&["FLUSHALL"]);

    let mut answered = BTreeMap::new();
    wait_until("a result for each message", 3.0 * PATIENCE, || {
        answered.extend(
            fleet
                .queues()
                .take_results()
                .into_iter()
                .map(|result| (result["to"].to_string(), result["status"].clone())),
        );
        answered.len() == 100
    });
    assert!(answered.values().all(|status| *status == 200), "{answered:?}");
}

#[test]
fn a_job_publishes_each_record_and_a_retry_only_its_new_ones() {
    let origin =
        Origin::start(&[A], |hit| (hit.number() == Some(1) && hit.nth == 1).then(|| Reply::status(500)));
    let fleet =
        Fleet::idle(json!({ "budget": { "rate": 200 }, "retry": { "transient": { "attempts": 1 } } }))
            .with(1, 1);
    fleet.queues().bind_results(1000);
    let job = fleet.job(&origin.urls(A, 3), &["--publish"]);
    let mut keys = Vec::from_iter(
        await_results(&fleet, 3).into_iter().map(|result| result["key"].as_str().unwrap().to_owned()),
    );
    keys.sort();
    assert_eq!(keys, ["failed", "fetched", "fetched"].map(|outcome| format!("{job}.{outcome}.{A}")));
    await_no_feeds(&fleet);
    fleet.ok(&["retry", &job]);
    assert_eq!(await_results(&fleet, 1)[0]["url"], json!(origin.url(A, "/p/1")));
    await_no_feeds(&fleet);
    assert!(fleet.queues().take_results().is_empty());
}

#[test]
fn a_retry_before_the_first_round_is_published_loses_no_record_and_doubles_none() {
    let origin =
        Origin::start(&[A], |hit| (hit.number() == Some(1) && hit.nth == 1).then(|| Reply::status(500)));
    let fleet =
        Fleet::idle(json!({ "budget": { "rate": 200 }, "retry": { "transient": { "attempts": 1 } } }))
            .with(1, 1);
    fleet.ok(&["stream", "list"]);
    fleet.queues().bind_results(5);
    let job = fleet.job(&origin.urls(A, 30), &["--publish"]);
    fleet.ok(&["retry", &job]);
    let results = await_results(&fleet, 31);
    await_no_feeds(&fleet);
    let count = |outcome: &str| results.iter().filter(|result| result["outcome"] == outcome).count();
    assert_eq!((count("fetched"), count("failed")), (30, 1));
}

#[test]
fn a_program_steers_a_crawl_and_knows_when_it_has_ended() {
    let origin = Origin::start(&[A], |hit| match hit.path.as_str() {
        "/" => Some(Reply::html(
            "<title>Home</title><a href=moved#top></a><a href=archive/1></a><a href=mailto:a@a.test>",
        )),
        "/moved" => Some(Reply::redirect(301, "/teas")),
        "/teas" => Some(Reply::html("<title>Teas</title><a href=/></a><a href=green></a><a href=gr%65en>")),
        _ => None,
    });
    let fleet = Fleet::idle(json!({ "budget": { "rate": 200 } })).with(1, 1);
    let home = origin.url(A, "/");
    let expected = r#"HOME 200 null|HOMEmoved 301 {"found_on": "Home"}|HOMEteas 200 {"found_on": "Home"}|HOMEgreen 200 {"found_on": "Teas"}"#;
    assert_eq!(
        run_example(&fleet, "steer.py", &[home.trim_end_matches('/')]).exits(0).text(),
        expected.replace("HOME", &home).replace('|', "\n")
    );

    fleet.write("again.jsonl", fleet.ok(&["export", "--url", "green"]));
    let again = fleet.ok(&["crawl", "--from", "again.jsonl"]);
    assert_eq!(fleet.rows(&[&again])[0]["meta"], json!({ "found_on": "Teas" }));
}
