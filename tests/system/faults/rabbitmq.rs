//! A broker that dies, loses, repeats, blocks, or carries nonsense.

use super::{Crawl, PAGES, fleet};
use crate::support::prelude::*;
use crate::support::rabbitmq::RabbitMq;

#[test]
fn a_job_survives_the_broker_being_killed() {
    let mut broker = RabbitMq::start();
    let mut crawl = Crawl::under_way(json!({ "amqp": broker.url() }));

    broker.kill();
    broker.revive();

    crawl.assert_recovers();
}

#[test]
fn a_job_survives_the_broker_coming_back_with_no_queues() {
    let mut broker = RabbitMq::start();
    let mut crawl = Crawl::under_way(json!({ "amqp": broker.url() }));

    broker.kill();
    broker.wipe();
    broker.revive();

    crawl.assert_recovers();
}

#[test]
fn a_job_goes_on_once_a_memory_alarm_is_over() {
    let broker = RabbitMq::start();
    let fleet = fleet(json!({ "amqp": broker.url() })).with(1, 3);
    // The alarm takes seconds to raise, and the job must outlast them.
    let mut crawl = Crawl::on(fleet, 3 * PAGES);

    broker.set_alarm(true);
    crawl.origin.await_silence(3.0);
    assert_eq!(crawl.fleet.status(&crawl.job)["state"], "running");
    broker.set_alarm(false);

    crawl.assert_recovers();
}

/// Leaves messages in the queue: with a worker at hand it is nearly always empty.
fn strand_messages(crawl: &mut Crawl) {
    crawl.fleet.workers.clear();
    wait_until("messages to return to the queue", PATIENCE, || crawl.fleet.queues().depth("http") > 0);
}

#[test]
fn purged_messages_are_published_again() {
    let mut crawl = Crawl::under_way(json!({}));
    strand_messages(&mut crawl);

    assert!(crawl.fleet.queues().purge() > 0);
    crawl.fleet.add(0, 2);

    crawl.assert_recovers();
}

#[test]
fn a_message_delivered_many_times_is_fetched_and_recorded_once() {
    let origin = Origin::plain(&[A]);
    let mut fleet = fleet(json!({})).with(1, 1);
    let (urls, queues) = (origin.urls(A, 3), fleet.queues().await_declared());
    // A worker is listed a moment before it offers room.
    fleet.crawl(&Origin::plain(&[B]).urls(B, 1), &[]);
    // It still counts as live for a moment, so the scheduler publishes, and nobody consumes.
    fleet.workers.clear();
    let job = fleet.enqueue(&urls, &[]);
    let mut message = None;
    wait_until("a message", PATIENCE, || {
        message = queues.take();
        message.is_some()
    });

    for _ in 0..5 {
        queues.publish(A, message.as_ref().unwrap());
    }
    fleet.add(0, 3);

    assert_all_fetched(&fleet.finish(&job), &urls);
    assert_eq!(origin.paths(), ["/p/0", "/p/1", "/p/2"]);
    assert_eq!(queues.depth("dead"), 0);
}

#[test]
fn malformed_messages_are_set_aside_in_the_dead_letter_queue() {
    let mut crawl = Crawl::under_way(json!({}));
    let queues = crawl.fleet.queues();

    for nonsense in [&b"not JSON"[..], b"", b"\xff\xfe", br#"{"url": 7}"#] {
        queues.publish(A, nonsense);
    }

    crawl.assert_recovers();
    wait_until("four dead letters", PATIENCE, || queues.depth("dead") == 4);
}
