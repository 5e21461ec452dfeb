//! What an operator has ordered outlives Redis.

use std::fs;

use super::fleet;
use crate::api::Client;
use crate::support::ports;
use crate::support::prelude::*;
use crate::support::process::Process;
use crate::support::redis::Redis;

struct Ordered {
    fleet: Fleet,
    redis: Redis,
    origin: Origin,
    kept: Client,
    revoked: Client,
}

impl Ordered {
    /// A running fleet with two keys, and no other order yet.
    fn start() -> Self {
        let (redis, port) = (Redis::start(), ports::free());
        let fleet = fleet(json!({ "redis": redis.url(), "api": { "listen": format!("127.0.0.1:{port}") } }));
        let fleet = fleet.with(1, 1);
        let [kept, revoked] = ["kept", "revoked"]
            .map(|name| Client { port, key: fleet.ok(&["key", "create", name, "--tier", "pro"]) });
        Self { fleet, redis, origin: Origin::plain(&[A, B]), kept, revoked }
    }

    fn give_orders(&self) {
        self.fleet.ok(&["key", "revoke", "revoked"]);
        self.fleet.ok(&["key", "webhook", "kept", &self.origin.url(B, "/hook")]);
        self.fleet.ok(&["domain", "block", A, "--reason", "the owner asked"]);
        self.fleet.ok(&["domain", "set", A, "--rate", "0.5"]);
        self.fleet.ok(&["domain", "pause", C, "--for", "1h"]);
    }

    /// The append-only file stays as it is now.
    fn stop_saving(&self) {
        self.redis.ask::<()>(&["CONFIG", "SET", "appendonly", "no"]);
    }

    fn assert_orders_hold(&self) {
        wait_until("the API", PATIENCE, || {
            assert_ne!(self.revoked.get("/me/usage").status, 200, "a revoked key has come back");
            self.kept.get("/me/usage").status == 200
        });
        self.revoked.get("/me/usage").expect(401);
        assert_eq!(self.fleet.json(&["key", "list"])[0]["webhook"], true);
        assert_eq!(self.fleet.crawl(&[self.origin.url(A, "/")], &[])[0].verdict(), "skipped: blocked");
        assert_eq!(self.origin.on(A).len(), 0);
        assert_eq!(self.fleet.json(&["domain", "show", A])["rate"], 0.5);
        assert_eq!(self.fleet.json(&["domain", "show", C])["paused"], true);
    }
}

#[test]
fn orders_and_keys_come_back_to_an_empty_redis() {
    let mut ordered = Ordered::start();
    ordered.give_orders();
    ordered.redis.kill();
    ordered.redis.wipe();
    ordered.redis.revive();
    ordered.assert_orders_hold();
}

#[test]
fn an_older_redis_serves_nothing_until_it_has_caught_up_with_the_store() {
    let mut ordered = Ordered::start();
    ordered.fleet.ok(&["domain", "pause", A, "--for", "1s"]);
    ordered.stop_saving();
    ordered.give_orders();
    let (store, away) = (ordered.fleet.store(), ordered.fleet.path("unmounted"));
    fs::rename(&store, &away).unwrap();
    ordered.redis.kill();
    ordered.redis.revive();

    let job = ordered.fleet.enqueue(&[ordered.origin.url(A, "/early")], &[]);
    let began = now();
    while now() < began + super::TIMEOUT + 2.0 {
        ordered.revoked.get("/me/usage").expect(503);
        hold(0.1);
    }
    assert!(ordered.fleet.ok(&["status"]).contains("may have lost orders"));
    fs::rename(&away, &store).unwrap();

    assert_eq!(ordered.fleet.finish(&job)[0].verdict(), "skipped: blocked");
    ordered.assert_orders_hold();
}

#[test]
fn a_command_shows_and_keeps_the_orders_while_no_scheduler_runs() {
    let redis = Redis::start();
    let fleet = fleet(json!({ "redis": redis.url() }));
    fleet.ok(&["domain", "block", A]);
    redis.ask::<()>(&["FLUSHALL"]);
    assert_eq!(fleet.json(&["domain", "list"])[0]["blocked"], "no reason given");
    redis.ask::<()>(&["FLUSHALL"]);
    fleet.ok(&["domain", "set", A, "--rate", "2"]);
    assert_eq!(fleet.json(&["domain", "show", A])["blocked"], "no reason given");
}

#[test]
fn orders_that_are_given_at_once_all_count_and_one_key_gets_the_name() {
    let fleet = fleet(json!({}));
    let mut commands = [
        &["domain", "block", A][..],
        &["domain", "pause", A],
        &["domain", "set", A, "--rate", "2"],
        &["domain", "set", A, "--burst", "3"],
        &["key", "create", "ann", "--tier", "free"],
        &["key", "create", "ann", "--tier", "pro"],
    ]
    .map(|command| fleet.spawn(command));
    let failures =
        commands.iter_mut().map(|command| command.wait(PATIENCE)).filter(|done| done.code != Some(0));

    let [failure] = &Vec::from_iter(failures)[..] else { panic!("not exactly one command failed") };
    assert!(failure.stderr.contains("there is a key named ann"), "{failure:?}");
    let shown = fleet.json(&["domain", "show", A]);
    let parts = ["blocked", "paused", "rate", "burst"].map(|part| shown[part].clone());
    assert_eq!(json!(parts), json!(["no reason given", true, 2.0, 3]));
}

fn write_entry(fleet: &Fleet, number: u32, domains: impl Iterator<Item = String>) {
    let folder = fleet.store().join("orders").join(fleet.setting("namespace"));
    let domains: Vec<_> = domains.map(|domain| json!([domain, { "blocked": "asked" }])).collect();
    let entry = json!({ "version": 2, "domains": domains, "keys": [] });
    fleet.write("entry", entry.to_string());
    fs::create_dir_all(&folder).unwrap();
    fs::rename(fleet.path("entry"), folder.join(format!("{number:012}.json"))).unwrap();
}

#[test]
fn a_scheduler_applies_an_order_whose_command_died_once_it_was_stored() {
    let fleet = fleet(json!({})).with(1, 0);
    write_entry(&fleet, 1, (0..450).map(|n| format!("d{n}.test")));
    wait_until("the orders", PATIENCE, || fleet.json(&["domain", "list"]).as_array().unwrap().len() == 450);
}

#[test]
fn a_log_with_a_hole_is_not_passed_off_as_whole() {
    let redis = Redis::start();
    let fleet = fleet(json!({ "redis": redis.url() }));
    fleet.ok(&["domain", "block", A]);
    write_entry(&fleet, 3, [B.to_owned()].into_iter());
    redis.ask::<()>(&["FLUSHALL"]);
    fleet.run(&["scheduler"]).exits(1).says("order 2 is missing");
}

#[test]
fn an_order_is_refused_with_another_store_than_the_fleets() {
    let fleet = fleet(json!({})).with(1, 0);
    fleet.run(&["domain", "block", A, "--store", "elsewhere"]).exits(1).says("is not the store of namespace");
    assert_eq!(fleet.json(&["domain", "list"]), json!([]));
}

#[test]
fn a_store_that_is_an_old_backup_gets_the_orders_that_it_lacks() {
    let redis = Redis::start();
    let fleet = fleet(json!({ "redis": redis.url() }));
    for domain in [A, B] {
        fleet.ok(&["domain", "block", domain]);
    }
    let log = fleet.store().join("orders").join(fleet.setting("namespace"));
    fs::remove_file(log.join("000000000002.json")).unwrap();
    fleet.ok(&["domain", "block", C]);

    redis.ask::<()>(&["FLUSHALL"]);

    assert_eq!(fleet.json(&["domain", "list"]).as_array().unwrap().len(), 3);
}

#[test]
fn an_empty_redis_waits_for_a_store_that_is_away() {
    let ordered = Ordered::start();
    let Ordered { fleet, redis, .. } = &ordered;
    ordered.give_orders();
    fs::rename(fleet.store(), fleet.path("away")).unwrap();

    redis.ask::<()>(&["FLUSHALL"]);

    let waits = |process: &Process| process.stderr().contains("is not the store of namespace");
    wait_until("both to wait", PATIENCE, || fleet.schedulers.iter().chain(&fleet.workers).all(waits));
    assert!(!fleet.store().join("store.json").exists());
    let _ = fs::remove_dir_all(fleet.store());
    fs::rename(fleet.path("away"), fleet.store()).unwrap();
    ordered.assert_orders_hold();
}
