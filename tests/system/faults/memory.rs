//! Redis near its `maxmemory`.

use crate::support::prelude::*;
use crate::support::redis::Redis;

fn used_memory(redis: &Redis) -> u64 {
    let info: String = redis.ask(&["INFO", "memory"]);
    info.lines().find_map(|line| line.strip_prefix("used_memory:")).unwrap().parse().unwrap()
}

fn limit_to(redis: &Redis, bytes: u64) {
    redis.ask::<()>(&["CONFIG", "SET", "maxmemory", &bytes.to_string()]);
}

#[test]
fn intake_stops_short_of_the_limit_and_says_how_far_it_came() {
    let redis = Redis::start();
    let fleet = Fleet::idle(json!({ "redis": redis.url() }));
    let limit = 2 * used_memory(&redis) + 4_000_000;
    limit_to(&redis, limit);
    let urls: Vec<_> = (0..100_000).map(|n| format!("http://{A}:1/a/rather/long/path/{n}")).collect();

    let refused = fleet.run(&["enqueue", "--from", &fleet.list(&urls)]).exits(1).says("80% of its maxmemory");
    let status = fleet.status(&refused.text());
    let taken = status["accepted"].as_u64().unwrap();
    assert!(taken > 10_000 && used_memory(&redis) < limit, "{taken}");
    assert_eq!(status["stopped_by"], "redis_full");
    let said = refused.stderr.replace(',', "");
    let (_, rest) = said.split_once(&format!("was given {taken} URLs among them the first ")).expect(&said);
    let first: u64 = rest.split(' ').next().unwrap().parse().unwrap();
    assert!(first <= taken && taken - first <= 4000, "{said}");
}

#[test]
fn jobs_go_on_in_a_redis_that_is_short_of_memory_and_no_new_one_starts() {
    let origin = Origin::start(&[A, B], |hit| Some(Reply::tree(hit.number()?, 120)));
    let redis = Redis::start();
    let fleet = Fleet::start(json!({ "redis": redis.url(), "budget": { "rate": 20 } }));
    redis.ask::<()>(&["SETRANGE", "ballast", "40000000", "x"]);
    fleet.ok(&["domain", "pause", A]);
    let crawl = fleet.enqueue(&origin.urls(A, 1), &["--depth", "all"]);
    let list = fleet.enqueue(&origin.urls(B, 120), &[]);
    origin.await_hits(10);

    limit_to(&redis, used_memory(&redis) * 115 / 100);
    wait_until("the reason in `status`", PATIENCE, || {
        fleet.status(&crawl)["waiting_for"].to_string().contains("maxmemory")
    });
    assert_eq!(fleet.run(&["enqueue", &origin.url(A, "/")]).exits(1).says("maxmemory").text(), "");
    fleet.ok(&["domain", "resume", A]);

    assert_all_fetched(&fleet.finish(&list), &origin.urls(B, 120));
    assert_all_fetched(&fleet.finish(&crawl), &origin.urls(A, 120));
}

#[test]
fn a_job_whose_links_a_full_redis_cannot_take_finishes_what_it_has_and_says_so() {
    let origin =
        Origin::start(&[A], |hit| hit.is_page().then(|| Reply::links((0..2000).map(|n| format!("/{n}")))));
    let redis = Redis::start();
    let fleet = Fleet::idle(json!({ "redis": redis.url(), "shards": 1 })).with(1, 0);
    let job = fleet.enqueue(&[origin.url(A, "/first")], &["--depth", "all"]);
    redis.ask::<()>(&["SETRANGE", "ballast", "200000000", "x"]);
    limit_to(&redis, used_memory(&redis) * 103 / 100);
    wait_until("the reason in `status`", PATIENCE, || {
        fleet.status(&job)["waiting_for"].to_string().contains("maxmemory")
    });

    let _worker = fleet.spawn(&["worker"]);
    fleet.run(&["wait", &job]).says("Redis was short of memory");

    assert_eq!(fleet.status(&job)["stopped_by"], "redis_full");
    assert_all_fetched(&fleet.export_part(&job), &[origin.url(A, "/first")]);
}

#[test]
fn cancelling_frees_a_redis_that_is_over_its_limit() {
    let redis = Redis::start();
    let fleet = Fleet::idle(json!({ "redis": redis.url(), "backlog_window": "1GB" })).with(1, 0);
    let empty = used_memory(&redis);
    let job = fleet.enqueue(
        &(0..60_000).map(|n| format!("http://{A}:1/a/rather/long/path/{n}")).collect::<Vec<_>>(),
        &[],
    );
    let limit = empty.midpoint(used_memory(&redis));
    limit_to(&redis, limit);

    fleet.ok(&["cancel", &job]);
    wait_until("the memory to be freed", PATIENCE, || used_memory(&redis) < limit);
    assert_eq!(fleet.status(&job)["state"], "cancelled");
}
