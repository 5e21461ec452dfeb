//! A Redis that dies, stalls or forgets.

use super::{CONCURRENCY, Crawl, PAGES, RATE, RECOVERY, TIMEOUT, fleet};
use crate::support::prelude::*;
use crate::support::proxy::Proxy;
use crate::support::records::assert_one_each;
use crate::support::redis::Redis;

const LOST: &str = "Redis has lost its data";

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

/// A primary and its replica behind one address.
struct Pair {
    primary: Redis,
    replica: Redis,
    address: Proxy,
}

impl Pair {
    fn start() -> Self {
        let (primary, replica) = (Redis::start(), Redis::start());
        replica.ask::<()>(&["REPLICAOF", "127.0.0.1", &primary.port.to_string()]);
        let in_step = || replica.ask::<String>(&["INFO", "replication"]).contains("master_link_status:up");
        wait_until("the replica to catch up", PATIENCE, in_step);
        Self { address: Proxy::to(&primary.url()), primary, replica }
    }

    /// The failover will lose every write from here on, and none from before.
    fn stop_replicating(&self) {
        let offset = |redis: &Redis| {
            let info: redis::InfoDict = redis.ask(&["INFO", "replication"]);
            info.get::<u64>("master_repl_offset").unwrap()
        };
        let written = offset(&self.primary);
        wait_until("the replica to catch up", PATIENCE, || offset(&self.replica) >= written);
        self.replica.ask::<()>(&["REPLICAOF", "NO", "ONE"]);
    }

    fn fail_over(&mut self) {
        self.primary.kill();
        self.address.switch_to(&self.replica.url());
    }
}

/// Records reach the store by the thousand, and URLs that robots.txt forbids are the quickest to get.
fn site_with_a_closed_part() -> (Origin, Vec<String>) {
    let origin =
        Origin::start(&[A, B], |hit| (hit.host == B).then(|| Reply::text("User-agent: *\nDisallow: /")));
    let closed = origin.urls(B, 1100);
    (origin, closed)
}

fn unlimited() -> Value {
    json!({ "rate": 10_000, "concurrency": 50 })
}

fn await_stored_records(fleet: &Fleet, job: &str) {
    let folder = fleet.store().join("jobs").join(job);
    wait_until("records in the store", PATIENCE, || {
        let mut files = std::fs::read_dir(&folder).into_iter().flatten().flatten();
        files.any(|file| file.file_name().to_string_lossy().ends_with(".jsonl.gz"))
    });
}

#[test]
fn links_admitted_just_before_a_failover_are_not_lost_with_its_last_writes() {
    let mut redis = Pair::start();
    let mut crawl = Crawl::under_way(json!({ "redis": redis.address.url() }));

    redis.stop_replicating();
    crawl.origin.await_more(40);
    redis.fail_over();

    crawl.assert_silent_for(TIMEOUT - 0.1);
    crawl.assert_recovers();
}

#[test]
fn records_stored_just_before_a_failover_are_not_doubled_when_redis_forgets_them() {
    let ((origin, closed), mut redis) = (site_with_a_closed_part(), Pair::start());
    let mut fleet = fleet(json!({ "redis": redis.address.url(), "domains": { B: unlimited() } })).with(1, 0);
    let urls = [origin.urls(A, PAGES), closed].concat();
    let job = fleet.enqueue(&urls, &[]);

    redis.stop_replicating();
    fleet.add(0, 2);
    await_stored_records(&fleet, &job);
    redis.fail_over();

    assert_one_each(&fleet.finish(&job), &urls);
    assert_within_budget(&origin.on(A), RATE, 1, CONCURRENCY);
}

#[test]
fn when_redis_has_lost_everything_mosey_says_so_and_the_store_stays_readable() {
    let ((origin, closed), mut redis) = (site_with_a_closed_part(), Redis::start());
    let mut fleet = fleet(json!({ "redis": redis.url(), "domains": { B: unlimited() } })).with(1, 2);
    let urls = origin.urls(A, 10);
    let finished = fleet.enqueue(&urls, &[]);
    let records = fleet.finish(&finished);
    let unfinished = fleet.enqueue(&[origin.urls_under(A, "/more/", 2000), closed].concat(), &[]);
    await_stored_records(&fleet, &unfinished);

    redis.kill();
    redis.wipe();
    redis.revive();

    fleet.run(&["wait", &unfinished]).exits(1).says(LOST);
    wait_until("a process to log the loss", RECOVERY, || {
        fleet.schedulers.iter().chain(&fleet.workers).any(|process| process.stderr().contains(LOST))
    });
    assert_eq!(fleet.export(&finished), records);
    assert_eq!(fleet.ok(&["cat", &finished, &urls[0]]), Reply::PAGE);
    assert!(fleet.export_part(&unfinished).len() >= 1000);

    fleet.await_everyone();
    let afresh = origin.urls_under(A, "/afresh/", 30);
    assert_all_fetched(&fleet.crawl(&afresh, &[]), &afresh);
    assert_within_budget(&origin.on(A), RATE, 1, CONCURRENCY);
}
