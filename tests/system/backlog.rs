//! A job with more waiting URLs than Redis keeps.

use crate::support::origin::addresses;
use crate::support::prelude::*;
use crate::support::redis::{self, Redis};
use crate::support::{records, settings};

fn with_small_window(changes: Value) -> Fleet {
    let fleet = Fleet::idle(settings::merged(
        json!({ "backlog_window": "20kB", "budget": { "rate": 1000 } }),
        changes,
    ));
    let fleet = fleet.with(1, 0);
    wait_until("the window to be in force", PATIENCE, || {
        let (url, pattern) = (fleet.setting("redis"), format!("{{{}*}}:meta", fleet.setting("namespace")));
        let has_it = |key: &String| redis::ask(&url, &["HEXISTS", key, "window"]).unwrap();
        redis::keys(&url, &pattern).unwrap().iter().all(has_it)
    });
    fleet
}

fn has_segments(fleet: &Fleet, job: &str) -> bool {
    fleet.store().join("backlog").join(job).exists()
}

fn await_segments(fleet: &Fleet, job: &str) {
    wait_until("a segment", PATIENCE, || has_segments(fleet, job));
}

#[test]
fn a_list_comes_back_from_the_store_in_its_order() {
    let origin = Origin::plain(&[A]);
    let mut fleet = with_small_window(json!({ "budget": { "rate": 200 } }));
    let urls = origin.urls(A, 1500);
    let job = fleet.enqueue(&urls, &["--no-bodies"]);
    await_segments(&fleet, &job);
    let why = fleet.json(&["why", &urls[1400]]);
    assert!(why["state"] == "waiting" && why["because"].to_string().contains("in the store"), "{why}");
    fleet.ok(&["pause", &job]);
    fleet.add(0, 1);
    fleet.ok(&["resume", &job]);

    assert_all_fetched(&fleet.finish(&job), &urls);

    // One may wait long for its permit, but none is further ahead than there are tickets out. A block has about 400.
    let ahead = origin
        .pages()
        .into_iter()
        .enumerate()
        .map(|(place, hit)| hit.number().unwrap().saturating_sub(place));
    assert_between("the furthest that a URL was ahead", ahead.max().unwrap() as f64, 0.0..=250.0);
    fleet.ok(&["delete", &job]);
    assert!(!has_segments(&fleet, &job));
}

#[test]
fn domains_that_are_paused_keep_no_other_in_the_store() {
    let hosts = addresses(41);
    let (free, paused) = hosts.split_last().unwrap();
    let origin = Origin::plain(&hosts);
    let mut fleet = with_small_window(json!({}));
    paused.iter().for_each(|host| drop(fleet.ok(&["domain", "pause", host])));
    let urls: Vec<_> = hosts.iter().flat_map(|host| origin.urls(host, 100)).collect();
    // With a limit, the list is taken in its order.
    let job = fleet.enqueue(&urls, &["--no-bodies", "--max-pages", "5000"]);
    await_segments(&fleet, &job);

    fleet.add(0, 1);

    wait_until("the last domain's pages", PATIENCE, || fleet.status(&job)["fetched"] == 100);
    assert_eq!(origin.on(free).len(), origin.count());
    assert_eq!(fleet.status(&job)["waiting"], 4000);
    let (url, queues) = (fleet.setting("redis"), format!("*:job:{job}:line:*"));
    let length = |queue: &String| redis::ask::<usize>(&url, &["LLEN", queue]).unwrap();
    let in_redis: usize = redis::keys(&url, &queues).unwrap().iter().map(length).sum();
    assert!(in_redis < 2000, "{in_redis} of the paused URLs have come back to Redis");
}

#[test]
fn links_that_have_spilled_are_fetched_once_and_the_shallow_first() {
    let origin = Origin::start(&[A], |hit| match hit.path.as_str() {
        "/" => Some(Reply::links((0..1200).map(|n| format!("/near/{n}")))),
        near if near.starts_with("/near") => {
            Some(Reply::links([format!("/far/{}", hit.number()? / 4), "/".into()]))
        }
        _ => None,
    });
    // Records come in the order in which URLs end, and a slow worker is overtaken on all that it holds.
    let mut fleet = with_small_window(json!({ "worker": { "capacity": 40 } }));
    fleet.add(0, 2);

    let job = fleet.job(&[origin.url(A, "/")], &["--no-bodies"]);

    let records = fleet.export(&job);
    assert_eq!((tally(&records).as_str(), origin.pages().len()), ("1501 fetched: 200", 1501));
    let first_far = records.iter().position(|record| record.depth == 2).unwrap();
    assert!(has_segments(&fleet, &job) && first_far > 1000, "{first_far}");
}

#[test]
fn max_time_gives_every_url_in_the_store_its_record() {
    let hosts = addresses(200);
    let origin = Origin::plain(&hosts[..1]);
    let fleet = with_small_window(json!({}));
    let wide = hosts[1..].iter().flat_map(|host| origin.urls(host, 5));
    let urls: Vec<_> = origin.urls(&hosts[0], 12_000).into_iter().chain(wide).collect();
    // The time of a job that follows links starts when its list has been read.
    let job = fleet.enqueue(&urls, &["--depth", "1", "--max-time", "1s"]);
    wait_until("the job's time to be over", PATIENCE, || fleet.status(&job)["stopped_by"] == "max_time");

    let _worker = fleet.spawn(&["worker"]);
    let records = fleet.finish(&job);

    records::assert_one_each(&records, &urls);
    records::assert_all(&records, "skipped: max_time");
    assert_eq!(fleet.status(&job)["skipped"], urls.len());
}

#[test]
fn a_long_list_takes_little_of_redis_and_knows_each_of_its_urls() {
    let redis = Redis::start();
    let fleet = with_small_window(json!({ "redis": redis.url(), "shards": 1, "backlog_window": "300kB" }));
    let urls: Vec<_> = (0..120_000).map(|n| format!("http://{A}:1/a/rather/long/path/{n}")).collect();
    let repeats: Vec<_> = urls.iter().step_by(7).map(|url| format!("{url}#again")).collect();

    let job = fleet.enqueue(&[urls, repeats].concat(), &[]);

    assert_eq!(fleet.status(&job)["accepted"], 120_000);
    let bytes = || -> u64 {
        let sum = "local sum = 0 for _, key in ipairs(redis.call('KEYS', '*')) do \
                   sum = sum + (redis.call('MEMORY', 'USAGE', key) or 0) end return sum";
        redis.ask(&["EVAL", sum, "0"])
    };
    // The first 30,000 marks take half of it.
    wait_until("the list to move to the store", PATIENCE, || bytes() < 45 * 120_000);
    fleet.ok(&["cancel", &job]);
    wait_until("the job to leave Redis", PATIENCE, || bytes() < 20_000);
}
