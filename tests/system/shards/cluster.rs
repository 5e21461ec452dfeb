//! A crawl on three masters with replicas, with no setting but the address.

use super::Web;
use crate::faults::RECOVERY;
use crate::support::cluster::Cluster;
use crate::support::origin::addresses;
use crate::support::prelude::*;

const RATE: f64 = 2.0;

fn under_way(cluster: &Cluster) -> (Fleet, Web, String) {
    let settings =
        json!({ "redis": cluster.url(), "budget": { "rate": RATE }, "fetch": { "timeout": "2s" } });
    let (fleet, web) = (Fleet::idle(settings).with(2, 2), Web::of(24, 480));
    let job = web.start(&fleet, &[]);
    web.origin.await_hits(100);
    (fleet, web, job)
}

#[test]
fn every_master_takes_a_part_of_one_job_and_any_may_fail_over() {
    let mut cluster = Cluster::start();
    let (mut fleet, web, job) = under_way(&cluster);
    for master in cluster.masters() {
        assert!(
            !cluster.nodes[master].ask::<Vec<String>>(&["KEYS", &format!("*:job:{job}:seen")]).is_empty()
        );
    }

    for master in cluster.masters() {
        cluster.fail_over(master);
    }

    web.assert_crawled(&fleet, &job, RATE);
    fleet.assert_alive();
}

#[test]
fn a_master_that_is_down_for_a_minute_stops_only_its_own_domains() {
    let mut cluster = Cluster::start();
    let (fleet, web, job) = under_way(&cluster);
    let home = cluster.master_of(&fleet.setting("namespace"));
    let victim = cluster.masters().into_iter().find(|master| *master != home).unwrap();
    let both = [cluster.replica_of(victim), victim];

    both.iter().for_each(|node| cluster.nodes[*node].kill());
    let died = now();
    wait_until("`status` to name the shards", PATIENCE, || {
        fleet.status(&job)["waiting_for"].to_string().contains("Redis does not answer for shard")
    });
    fleet.run(&["export", &job]).exits(1).says("cannot all be read");
    let other = Origin::plain(&web.hosts);
    let is_up = |host: &&String| cluster.master_for(&fleet.setting("namespace"), host) != victim;
    let elsewhere = other.urls(web.hosts.iter().find(is_up).unwrap(), 3);
    assert_all_fetched(&fleet.finish(&fleet.enqueue(&elsewhere, &[])), &elsewhere);
    hold(60.0 - (now() - died).min(60.0));
    assert_eq!(fleet.status(&job)["state"], "running");
    both.iter().rev().for_each(|node| cluster.nodes[*node].revive());

    let seen = web.origin.count();
    wait_until("its domains to go on", RECOVERY, || web.origin.count() > seen);
    assert_all_fetched(&fleet.finish(&job), &web.urls());
    web.hosts.iter().for_each(|host| assert_within_budget(&web.origin.on(host), RATE, 1, 10));
}

#[test]
fn a_rendered_page_goes_without_a_script_whose_shard_is_down_and_says_so() {
    let mut cluster = Cluster::start();
    let fleet = Fleet::idle(json!({ "redis": cluster.url(), "browser": { "tabs": 1 } })).with(1, 1);
    let namespace = fleet.setting("namespace");
    let home = cluster.master_of(&namespace);
    let victim = cluster.masters().into_iter().find(|master| *master != home).unwrap();
    let hosts = [home, victim].map(|master| {
        addresses(100).into_iter().find(|host| cluster.master_for(&namespace, host) == master).unwrap()
    });
    let script_host = hosts[1].clone();
    let origin = Origin::start(&hosts, move |hit| match hit.path.as_str() {
        "/robots.txt" => None,
        "/app.js" => Some(Reply::of("text/javascript", "")),
        _ => Some(Reply::html(format!("<script src='{}'></script>", hit.url_on(&script_host, "/app.js")))),
    });
    let render = |path: &str| {
        let job = fleet.enqueue(&[origin.url(&hosts[0], path)], &["--mode", "javascript", "--depth", "0"]);
        assert_eq!(tally(&fleet.finish(&job)), "1 fetched: 200");
        fleet.rows(&[&job]).remove(0)
    };
    assert_eq!(render("/before")["partial"], Value::Null);

    for node in [cluster.replica_of(victim), victim] {
        cluster.nodes[node].kill();
    }

    let page = render("/during");
    assert_eq!(page["partial"], "body");
    assert!(page.to_string().contains("1 while a shard of Redis was down"), "{page}");
}

#[test]
fn a_job_goes_on_while_its_slots_are_moved() {
    let cluster = Cluster::start();
    let (mut fleet, web, job) = under_way(&cluster);
    let [first, second, third] = cluster.masters()[..] else { panic!() };

    cluster.move_keys(first, second);
    cluster.move_keys(third, first);

    web.assert_crawled(&fleet, &job, RATE);
    fleet.assert_alive();
}
