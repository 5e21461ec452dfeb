//! Redis Cluster.

use super::servers::certificate::Certificate;
use super::servers::cluster::Cluster;
use super::{
    ENCODED_PASSWORD, assert_crawls, assert_recovers_after_one_timeout, assert_refused, fleet_on, under_way,
};
use crate::support::prelude::*;

/// As a namespace of version 0.1.0 is.
fn unsplit(cluster: &Cluster) -> Fleet {
    let mut fleet = fleet_on(&cluster.url());
    fleet.configure(json!({ "shards": 1 }));
    fleet
}

#[test]
fn a_fleet_spreads_over_a_cluster_with_tls_and_the_documented_acl() {
    let certificate = Certificate::new();
    let cluster = Cluster::start(Some(&certificate));
    let mut fleet = fleet_on(&cluster.url());
    fleet.trust(&certificate.authority_pem);

    assert_crawls(fleet);

    assert_eq!(cluster.masters.each_ref().map(|node| node.ask::<u64>(&["DBSIZE"]) > 0), [true; 3]);
}

#[test]
fn a_job_survives_the_death_of_its_master() {
    let mut cluster = Cluster::start(None);
    let mut crawl = under_way(unsplit(&cluster));

    cluster.masters[0].server.kill();

    assert_recovers_after_one_timeout(&mut crawl, cluster.replica.await_promotion());
}

#[test]
fn a_job_survives_a_master_that_falls_silent() {
    let cluster = Cluster::start(None);
    let mut crawl = under_way(unsplit(&cluster));

    cluster.masters[0].server.process.signal(Signal::STOP);

    assert_recovers_after_one_timeout(&mut crawl, cluster.replica.await_promotion());
}

#[test]
fn a_job_survives_its_slot_being_moved() {
    let cluster = Cluster::start(None);
    let mut crawl = under_way(unsplit(&cluster));

    cluster.move_the_namespace();

    crawl.assert_recovers();
}

#[test]
fn each_mistake_in_a_cluster_address_is_named() {
    let cluster = Cluster::start(None);

    let plain = format!("redis://mosey:{ENCODED_PASSWORD}@{}", cluster.masters[1].address());
    assert_refused(&fleet_on(&plain), "redis+cluster://");
    assert_refused(&fleet_on(&cluster.url().replace("s3cret", "s3cret-wrong")), "refused the login");
    assert_refused(
        &fleet_on(&cluster.url().replace(&format!("mosey:{ENCODED_PASSWORD}@"), "")),
        "refused the login",
    );
}
