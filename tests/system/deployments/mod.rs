//! The ways in which servers are really run: S3, Sentinel, Cluster, passwords and TLS.
//!
//! `scripts/test-deployments` installs what these need. [`servers`] starts it.

mod cluster;
mod rabbitmq_access;
mod redis_access;
mod s3;
mod sentinel;
mod servers;

use crate::faults::{Crawl, PAGES, RECOVERY, TIMEOUT, fleet};
use crate::support::prelude::*;

/// With every character that means something in a URL.
const PASSWORD: &str = "s3cret@:/?%+&=,";
const ENCODED_PASSWORD: &str = "s3cret%40%3A%2F%3F%25%2B%26%3D%2C";
/// In each password of these tests, right or wrong, encoded or not.
const SECRET: &str = "s3cret";

/// Crawls two sites to the end with a whole fleet, which must be refused nothing and show no password.
#[track_caller]
fn assert_crawls(fleet: Fleet) {
    let mut crawl = Crawl::on(fleet.with(1, 2), 30);
    crawl.assert_recovers();
    for process in crawl.fleet.schedulers.iter().chain(&crawl.fleet.workers) {
        let log = process.stderr();
        assert!(!log.contains(SECRET) && !log.contains("Redis refuses"), "{log}");
    }
}

/// Both of a fleet's processes end at once, and say why.
#[track_caller]
fn assert_refused(fleet: &Fleet, words: &str) {
    for role in ["scheduler", "worker"] {
        let log = fleet.run(&[role]).exits(1).says(words).stderr;
        assert!(!log.contains(SECRET), "{log}");
    }
}

/// Both of a fleet's processes say what is wrong, and wait for it to be put right.
#[track_caller]
fn assert_waits(fleet: &Fleet, words: &str) {
    for mut process in ["scheduler", "worker"].map(|role| fleet.spawn(&[role])) {
        wait_until(&format!("the words {words:?}"), PATIENCE / 3.0, || process.stderr().contains(words));
        assert!(process.is_alive() && !process.stderr().contains(SECRET), "{}", process.stderr());
    }
}

fn under_way(fleet: Fleet) -> Crawl {
    Crawl::on(fleet.with(1, 2), PAGES)
}

/// `not_yet` is the last moment at which the new master was seen not to be one. The old one has
/// been silent for longer than a permit lasts by then.
#[track_caller]
fn assert_recovers_after_one_timeout(crawl: &mut Crawl, not_yet: f64) {
    crawl.assert_recovers();
    let after = between(&crawl.origin.hits(), not_yet, f64::INFINITY);
    assert!(!after.is_empty(), "the job was over before the failover");
    assert_between("the silence after the failover", after[0].start - not_yet, TIMEOUT..=RECOVERY);
}

fn fleet_on(redis: &str) -> Fleet {
    fleet(json!({ "redis": redis, "namespace": servers::node::namespace() }))
}
