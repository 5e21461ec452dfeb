//! A Redis that Sentinel watches.

use super::servers::certificate::Certificate;
use super::servers::sentinel::Watched;
use super::{
    ENCODED_PASSWORD, assert_crawls, assert_recovers_after_one_timeout, assert_refused, assert_waits,
    fleet_on, under_way,
};
use crate::faults::TIMEOUT;
use crate::support::prelude::*;

#[test]
fn a_fleet_finds_its_master_and_database_over_tls_with_the_first_sentinel_frozen() {
    let certificate = Certificate::new();
    let redis = Watched::start(Some(&certificate));
    let mut fleet = fleet_on(&redis.url());
    fleet.trust(&certificate.authority_pem);
    redis.sentinels[0].server.process.signal(Signal::STOP);

    assert_crawls(fleet);

    let keyspace: String = redis.master.ask(&["INFO", "keyspace"]);
    assert!(keyspace.contains("db3:") && !keyspace.contains("db0:"), "{keyspace}");
}

#[test]
fn a_job_survives_the_death_of_the_master_and_of_a_sentinel() {
    let mut redis = Watched::start(None);
    let mut crawl = under_way(fleet_on(&redis.url()));

    redis.sentinels[0].server.kill();
    redis.master.server.kill();

    assert_recovers_after_one_timeout(&mut crawl, redis.await_failover());
}

#[test]
fn a_job_survives_a_master_that_falls_silent() {
    let redis = Watched::start(None);
    let mut crawl = under_way(fleet_on(&redis.url()));

    redis.master.server.process.signal(Signal::STOP);

    assert_recovers_after_one_timeout(&mut crawl, redis.await_failover());
}

/// For some seconds there are two masters, each with a budget to give out.
#[test]
fn a_fleet_leaves_a_replaced_master_that_still_answers() {
    let redis = Watched::start(None);
    let mut crawl = under_way(fleet_on(&redis.url()));

    // The last one, so that the first two go on naming the old master for a while.
    redis.sentinels[2].ask::<()>(&["SENTINEL", "FAILOVER", "main"]);
    let promoted = redis.await_failover();

    crawl.assert_recovers();
    let starts: Vec<_> = between(&crawl.origin.hits(), promoted - 1.0, f64::INFINITY);
    let silence = starts.windows(2).map(|pair| pair[1].start - pair[0].start).fold(0.0, f64::max);
    assert!(silence >= TIMEOUT, "the longest silence after the failover was {silence:.3} s");
}

#[test]
fn each_mistake_in_a_sentinel_address_is_named() {
    let redis = Watched::start(None);
    let with = |right: &str, wrong: &str| fleet_on(&redis.url().replace(right, wrong));
    let sentinel_password = format!("?sentinel_password={ENCODED_PASSWORD}");

    assert_refused(&with("mosey:s3cret", "mosey:s3cret-wrong"), "refused the login");
    assert_refused(&with("password=s3cret", "password=s3cret-wrong"), "sentinel_password");
    assert_refused(&with(&sentinel_password, ""), "sentinel_password");
    assert_waits(&with("/main/", "/other/"), "master named `other`");
    let plain = format!("redis://:{ENCODED_PASSWORD}@{}", redis.sentinels[0].address());
    assert_waits(&fleet_on(&plain), "redis+sentinel://");
}
