//! Keys, settings and stops in a fleet that goes on, and a job that sick sites hold up.

use crate::api::{Client, serving};
use crate::support::http::Response;
use crate::support::prelude::*;

#[test]
fn a_key_is_rotated_with_no_gap_and_gets_another_tier() {
    let (fleet, first) = serving(json!({}), json!({}), 0);
    let rotate =
        |grace| Client { key: fleet.ok(&["key", "rotate", "one", "--grace", grace]), ..first.clone() };
    let statuses =
        |clients: &[&Client]| Vec::from_iter(clients.iter().map(|client| client.get("/me/usage").status));
    let second = rotate("1h");
    assert_eq!(statuses(&[&first, &second]), [200, 200]);
    let third = rotate("0s");
    assert_eq!(statuses(&[&first, &second, &third]), [401, 401, 200]);
    fleet.ok(&["key", "set", "one", "--tier", "pro"]);
    assert_eq!(third.get("/me/usage").json()["tier"], "pro");
    fleet.run(&["key", "set", "one", "--tier", "gold"]).exits(2);
    let fourth = rotate("1h");
    fleet.ok(&["key", "revoke", "one"]);
    assert_eq!(statuses(&[&third, &fourth]), [401, 401]);
}

#[test]
fn a_passing_scheduler_leaves_none_of_its_settings_and_config_check_shows_them() {
    let (fleet, client) = serving(json!({}), json!({ "shards": 2, "domains": { A: { "rate": 0.125 } } }), 0);
    assert!(fleet.ok(&["config", "check"]).contains("these budgets and tiers are in force"));
    let listen = format!("127.0.0.1:{}", crate::support::ports::free());
    let old = fleet.variant(json!({ "domains": { A: { "rate": 9 } }, "api": { "listen": listen, "tiers": { "test": { "limit": "7/1h" } } } }));
    let checked = fleet.ok(&["--config", &old, "config", "check"]);
    assert!(
        checked.contains("rate 9, burst 1, concurrency 10 here; rate 0.125")
            && checked.contains("api.tiers.test.quota"),
        "{checked}"
    );

    let in_force = || {
        (
            fleet.json(&["domain", "show", A])["rate"].as_f64().unwrap(),
            client.get("/me/usage").json()["limit"].as_u64().unwrap(),
        )
    };
    let mut passing = fleet.spawn(&["--config", &old, "scheduler"]);
    wait_until("the newer settings", PATIENCE, || in_force() == (9.0, 7));
    passing.signal(Signal::TERM);
    passing.wait(PATIENCE).exits(0);
    wait_until("the live scheduler's settings", PATIENCE, || in_force() == (0.125, 1000));

    let unreachable = fleet.variant(json!({ "amqp": "amqp://127.0.0.1:1" }));
    assert!(
        fleet
            .run(&["--config", &unreachable, "config", "check"])
            .exits(1)
            .text()
            .contains("FAILED: cannot use RabbitMQ")
    );
}

#[test]
fn a_scheduler_that_is_stopped_answers_the_requests_that_it_has() {
    let origin = Origin::slow(&[A], 2.0);
    let (mut fleet, client) = serving(json!({}), json!({}), 1);
    let scrape = client.request("GET", &format!("/api/scrape?url={}", origin.url(A, "/"))).begin().unwrap();
    wait_until("its job", PATIENCE, || fleet.json(&["jobs"]) != json!([]));
    fleet.schedulers[0].signal(Signal::TERM);
    assert_eq!(Response::read(scrape).expect(200).json()["status"], 200);
    fleet.schedulers[0].wait(PATIENCE).exits(0);
}

#[test]
fn the_time_left_counts_a_pause_and_wait_gives_up_in_time() {
    let origin = Origin::start(&[A, B], |hit| {
        (hit.host == B && hit.is_page()).then(|| Reply::status(429).header("retry-after", "3000"))
    });
    let fleet = Fleet::idle(json!({ "budget": { "rate": 200 } })).with(1, 1);
    let job = fleet.enqueue(&[origin.urls(A, 5), origin.urls(B, 1)].concat(), &[]);
    wait_until("the pause in the time left", PATIENCE, || {
        fleet.status(&job)["seconds_left"].as_u64() > Some(2900)
    });
    fleet.run(&["wait", &job, "--timeout", "100ms"]).exits(3).says("goes on").says("at least");
}

#[test]
fn the_summary_tells_a_403_from_a_429() {
    let origin = Origin::start(&[A, B], |hit| {
        hit.is_page().then(|| Reply::status(if hit.host == A { 403 } else { 429 }))
    });
    let lab = Lab::quick(json!({ "retry": { "refused": { "attempts": 1 } } }));
    lab.run(&["crawl", &origin.url(A, "/"), &origin.url(B, "/")])
        .exits(3)
        .says("(refused with 403)")
        .says("(refused with 429)");
}
