//! A Redis that is set up to lose data is refused.

use super::fleet;
use crate::api::Client;
use crate::support::ports;
use crate::support::prelude::*;
use crate::support::redis::Redis;

const ENQUEUE: &[&str] = &["enqueue", "http://127.0.0.1:1/"];

#[test]
fn a_redis_that_forgets_or_evicts_is_refused_with_the_command_that_mends_it() {
    let redis = Redis::start();
    let fleet = fleet(json!({ "redis": redis.url() }));
    let accepting = fleet.variant(json!({ "redis_may_lose_data": true }));
    for [setting, risky, safe] in
        [["appendonly", "no", "yes"], ["maxmemory-policy", "allkeys-lru", "noeviction"]]
    {
        redis.ask::<()>(&["CONFIG", "SET", setting, risky]);
        for command in [ENQUEUE, &["scheduler"], &["worker"]] {
            fleet.run(command).exits(1).says(&format!("CONFIG SET {setting} {safe}"));
        }
        // What is there already can still be looked at.
        fleet.ok(&["status"]);
        fleet.ok(&[ENQUEUE, &["--config", &accepting]].concat());

        redis.ask::<()>(&["CONFIG", "SET", setting, safe]);
        fleet.ok(ENQUEUE);
    }
}

#[test]
fn a_replica_does_in_place_of_an_append_only_file() {
    let (primary, replica) = (Redis::start(), Redis::start());
    primary.ask::<()>(&["CONFIG", "SET", "appendonly", "no"]);
    replica.ask::<()>(&["REPLICAOF", "127.0.0.1", &primary.port.to_string()]);
    wait_until("the replica", PATIENCE, || {
        primary.ask::<String>(&["INFO", "replication"]).contains("state=online")
    });
    fleet(json!({ "redis": primary.url() })).ok(ENQUEUE);
}

#[test]
fn a_redis_whose_restarts_cannot_be_noticed_is_refused() {
    let redis = Redis::start();
    redis.ask::<()>(&["ACL", "SETUSER", "default", "-info"]);
    fleet(json!({ "redis": redis.url() })).run(ENQUEUE).exits(1).says("+info");
}

#[test]
fn the_api_takes_no_job_while_a_running_fleets_redis_forgets() {
    let (redis, port) = (Redis::start(), ports::free());
    let fleet =
        fleet(json!({ "redis": redis.url(), "api": { "listen": format!("127.0.0.1:{port}") } })).with(1, 0);
    let client = Client { port, key: fleet.ok(&["key", "create", "ann", "--tier", "enterprise"]) };
    let submit = || client.submit(json!({ "urls": ["http://127.0.0.1:1/"] })).status;

    redis.ask::<()>(&["CONFIG", "SET", "appendonly", "no"]);
    wait_until("the error", PATIENCE, || fleet.schedulers[0].stderr().contains("CONFIG SET appendonly yes"));
    assert_eq!(submit(), 503);

    redis.ask::<()>(&["CONFIG", "SET", "appendonly", "yes"]);
    wait_until("a job", PATIENCE, || submit() == 202);
}
