//! A Redis that dies, stalls or forgets.

use super::{Crawl, PAGES, RECOVERY, TIMEOUT, fleet};
use crate::support::prelude::*;
use crate::support::proxy::Proxy;
use crate::support::redis::Redis;

#[test]
fn nothing_is_fetched_while_redis_is_down_nor_for_one_timeout_after() {
    let mut redis = Redis::start();
    let mut crawl = Crawl::under_way(json!({ "redis": redis.url() }));

    redis.kill();
    crawl.assert_silent_for(3.0);
    let restarted = now();
    redis.revive();

    crawl.assert_recovers();
    let first = between(&crawl.origin.hits(), restarted, f64::INFINITY)[0].start;
    assert_between("the silence after the restart", first - restarted, TIMEOUT..=RECOVERY);
}

#[test]
fn a_namespaces_first_start_is_not_a_restart() {
    let (origin, redis) = (Origin::plain(&[A]), Redis::start());
    // Taken for a restart, it would silence the fleet for longer than the test waits.
    let fleet = fleet(json!({ "redis": redis.url(), "fetch": { "timeout": "5m" } })).with(1, 1);
    let urls = origin.urls(A, 3);

    assert_all_fetched(&fleet.crawl(&urls, &[]), &urls);
}

#[test]
fn a_stalled_redis_stops_the_fetching_and_wakes_into_no_burst() {
    let redis = Redis::start();
    let mut crawl = Crawl::under_way(json!({ "redis": redis.url() }));

    redis.process.signal(Signal::STOP);
    // Longer than a claim lasts, so that every deadline has passed when it wakes.
    crawl.assert_silent_for(12.0);
    redis.process.signal(Signal::CONT);

    crawl.assert_recovers();
}

#[test]
fn flushed_scripts_are_loaded_again() {
    let redis = Redis::start();
    let mut crawl = Crawl::under_way(json!({ "redis": redis.url() }));

    for _ in 0..5 {
        redis.ask::<()>(&["SCRIPT", "FLUSH"]);
        crawl.origin.await_more(10);
    }

    crawl.assert_recovers();
    assert_eq!(crawl.repeats(), 0);
}

#[test]
fn a_failover_that_loses_the_last_writes_still_leaves_one_record_for_each_url() {
    let (mut primary, replica) = (Redis::start(), Redis::start());
    replica.ask::<()>(&["REPLICAOF", "127.0.0.1", &primary.port.to_string()]);
    let in_step = || replica.ask::<String>(&["INFO", "replication"]).contains("master_link_status:up");
    wait_until("the replica to catch up", PATIENCE, in_step);
    let address = Proxy::to(&primary.url());
    let mut crawl = Crawl::on(fleet(json!({ "redis": address.url() })).with(1, 3), PAGES + 50);

    // From here on the primary's writes are lost: links admitted, and records already in the store.
    replica.ask::<()>(&["REPLICAOF", "NO", "ONE"]);
    let stored = crawl.origin.count();
    wait_until("more records", PATIENCE, || crawl.fleet.export(&crawl.job).len() > stored + 60);
    primary.kill();
    let failed_over = now();
    address.switch_to(&replica.url());

    crawl.assert_recovers();
    assert_eq!(between(&crawl.origin.hits(), failed_over + 0.5, failed_over + TIMEOUT).len(), 0);
}

#[test]
fn when_redis_has_lost_everything_mosey_says_so_and_the_store_stays_readable() {
    let (origin, mut redis) = (Origin::plain(&[A]), Redis::start());
    let mut fleet = fleet(json!({ "redis": redis.url() })).with(1, 2);
    let urls = origin.urls(A, 10);
    let finished = fleet.enqueue(&urls, &[]);
    let records = fleet.finish(&finished);
    let unfinished = fleet.enqueue(&origin.urls_under(A, "/more/", 2000), &[]);
    let folder = fleet.store().join("jobs").join(&unfinished);
    origin.await_more(60);
    wait_until("records in the store", PATIENCE, || folder.is_dir());

    redis.kill();
    redis.wipe();
    redis.revive();

    fleet.run(&["wait", &unfinished]).exits(1).says("Redis").says("lost");
    wait_until("the scheduler to say so", RECOVERY, || fleet.schedulers[0].stderr().contains("lost"));
    assert_eq!(fleet.export(&finished), records);
    assert_eq!(fleet.ok(&["cat", &finished, &urls[0]]), Reply::PAGE);
    assert!(!fleet.export(&unfinished).is_empty());

    fleet.await_everyone();
    let afresh = origin.urls_under(A, "/afresh/", 30);
    assert_all_fetched(&fleet.crawl(&afresh, &[]), &afresh);
    assert_within_budget(&origin.hits(), super::RATE, 1, super::CONCURRENCY);
}
