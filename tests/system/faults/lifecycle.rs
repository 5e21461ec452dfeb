//! Starting before the servers, and stopping in good order.

use super::{Crawl, PAGES, RECOVERY, fleet};
use crate::support::prelude::*;
use crate::support::proxy::{Break, Proxy};
use crate::support::redis::Redis;
use crate::support::servers;

#[test]
fn sigterm_drains_a_worker() {
    assert_drains(Signal::TERM);
}

#[test]
fn ctrl_c_drains_a_worker() {
    assert_drains(Signal::INT);
}

fn assert_drains(signal: Signal) {
    let origin = Origin::start(&[A], |hit| (hit.number()? < 8).then(|| Reply::page().after(1.5)));
    let mut fleet = fleet(json!({ "fetch": { "timeout": "30s" } })).with(1, 1);
    let urls = origin.urls(A, 20);
    let job = fleet.enqueue(&urls, &[]);
    origin.await_hits(4);

    let mut worker = fleet.workers.remove(0);
    worker.signal(signal);
    worker.wait(PATIENCE).exits(0);

    let asked = origin.pages();
    assert!(asked.len() < 10 && asked.iter().all(|hit| hit.status == Some(200)), "{asked:#?}");
    assert_eq!(fleet.status(&job)["fetched"], asked.len());
    assert_eq!(fleet.json(&["status"])["workers"], 0);
    assert_eq!(fleet.store().join("open").read_dir().unwrap().count(), 0, "a WARC file was left open");

    fleet.add(0, 1);
    // Sooner than a claim would lapse: the rest was given back.
    wait_until("the rest", 8.0, || origin.pages().len() >= urls.len());
    assert_all_fetched(&fleet.finish(&job), &urls);
    assert_eq!(origin.pages().len(), urls.len());
}

#[test]
fn a_rolling_restart_of_the_whole_fleet_repeats_no_request() {
    let mut crawl = Crawl::on(fleet(json!({})).with(1, 2), PAGES);

    for process in crawl.fleet.schedulers.iter_mut().chain(&mut crawl.fleet.workers) {
        process.signal(Signal::TERM);
        process.wait(PATIENCE).exits(0);
        process.start();
        crawl.origin.await_more(10);
    }

    crawl.assert_recovers();
    assert_eq!(crawl.repeats(), 0);
}

#[test]
fn processes_started_before_their_servers_wait_and_say_what_for() {
    let origin = Origin::plain(&[A]);
    let (mut redis, rabbitmq) = (Redis::start(), Proxy::to(&servers::amqp_url()));
    redis.kill();
    rabbitmq.fail(Break::Cut);
    let mut fleet = fleet(json!({ "redis": redis.url(), "amqp": rabbitmq.url() }));
    let (scheduler, worker) = (fleet.spawn(&["scheduler"]), fleet.spawn(&["worker"]));
    let both_mention = |server| [&scheduler, &worker].iter().all(|process| process.stderr().contains(server));

    wait_until("word of Redis", RECOVERY, || both_mention("cannot use Redis"));
    redis.revive();
    wait_until("word of RabbitMQ", RECOVERY, || both_mention("cannot use RabbitMQ"));
    rabbitmq.heal();

    fleet.schedulers.push(scheduler);
    fleet.workers.push(worker);
    fleet.await_everyone();
    let urls = origin.urls(A, 5);
    assert_all_fetched(&fleet.crawl(&urls, &[]), &urls);
    fleet.workers.clear();
    fleet.schedulers.clear();
    fleet.queues().delete().unwrap();
}

#[test]
fn a_process_that_is_waiting_for_its_servers_can_be_stopped() {
    let mut redis = Redis::start();
    redis.kill();
    let fleet = fleet(json!({ "redis": redis.url() }));

    for mut process in [fleet.spawn(&["scheduler"]), fleet.spawn(&["worker"])] {
        wait_until("word of Redis", RECOVERY, || process.stderr().contains("cannot use Redis"));
        process.signal(Signal::TERM);
        process.wait(10.0).exits(0);
    }
}
