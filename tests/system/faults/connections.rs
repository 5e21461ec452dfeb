//! Connections to the servers that are cut, or go silent.

use super::{Crawl, PAGES, fleet};
use crate::support::prelude::*;
use crate::support::proxy::{Break, Proxy};
use crate::support::servers;

/// Starts a crawl whose schedulers and workers reach one server by way of a proxy.
fn by_way_of(proxy: &Proxy, server: &str, pages: usize) -> Crawl {
    let mut fleet = fleet(json!({}));
    let direct = fleet.setting(server);
    fleet.configure(json!({ server: proxy.url() }));
    fleet.add(1, 3);
    fleet.configure(json!({ server: direct }));
    Crawl::on(fleet, pages)
}

fn assert_survives(server: &str, url: &str, how: Break) {
    let proxy = Proxy::to(url);
    let mut crawl = by_way_of(&proxy, server, PAGES);

    proxy.fail(how);
    hold(2.0);
    proxy.heal();

    crawl.assert_recovers();
}

#[test]
fn cut_connections_to_redis_are_replaced() {
    assert_survives("redis", &servers::redis_url(), Break::Cut);
}

#[test]
fn silent_connections_to_redis_are_replaced() {
    assert_survives("redis", &servers::redis_url(), Break::BlackHole);
}

#[test]
fn cut_connections_to_rabbitmq_are_replaced() {
    assert_survives("amqp", &servers::amqp_url(), Break::Cut);
}

#[test]
fn silent_connections_to_rabbitmq_are_replaced() {
    assert_survives("amqp", &servers::amqp_url(), Break::BlackHole);
}

#[test]
fn a_permit_that_arrives_late_is_not_used() {
    let proxy = Proxy::to(&servers::redis_url());
    let mut crawl = by_way_of(&proxy, "redis", PAGES);

    // More than the 50 ms of slack and the 100 ms for which a token may be reserved.
    proxy.delay_replies(0.2);
    crawl.assert_silent_for(3.0);
    proxy.delay_replies(0.0);

    crawl.assert_recovers();
    assert_eq!(crawl.repeats(), 0);
}

fn assert_survives_lost_replies(how: Break, times: usize) {
    let proxy = Proxy::to(&servers::redis_url());
    let mut crawl = by_way_of(&proxy, "redis", PAGES);

    for round in 0..times {
        // Uneven gaps, so that the losses fall on different scripts.
        proxy.lose_a_reply(5 + round % 7, how);
        wait_until("a script to lose its reply", PATIENCE, || proxy.has_lost_the_reply());
    }

    crawl.assert_recovers();
}

#[test]
fn a_script_whose_connection_is_cut_before_its_reply_takes_effect_once() {
    assert_survives_lost_replies(Break::Cut, 25);
}

#[test]
fn a_script_whose_reply_never_comes_takes_effect_once() {
    assert_survives_lost_replies(Break::BlackHole, 4);
}

#[test]
fn enqueue_accepts_its_whole_list_once_or_none_of_it_whichever_reply_it_loses() {
    let (origin, proxy) = (Origin::plain(&[A]), Proxy::to(&servers::redis_url()));
    let fleet = fleet(json!({ "budget": { "rate": 200 } })).with(1, 1);
    let config = fleet.variant(json!({ "redis": proxy.url() }));
    let (mut accepted, mut rounds_survived) = (0, 0);

    for spared in 0..50 {
        let urls = origin.urls_under(A, &format!("/{spared}/"), 5);
        proxy.lose_a_reply(spared, Break::Cut);
        let enqueue = fleet.run(&["--config", &config, "enqueue", "--from", &fleet.list(&urls)]);

        // A job's id is the promise, and comes with success. Otherwise the user runs it again.
        if enqueue.text().is_empty() {
            enqueue.exits(1).says("Redis");
            continue;
        }
        let job = enqueue.exits(0).text();
        assert_all_fetched(&fleet.finish(&job), &urls);
        assert_eq!(fleet.status(&job)["accepted"], urls.len());
        accepted += urls.len();
        if !proxy.has_lost_the_reply() {
            break;
        }
        rounds_survived += 1;
    }

    assert!(rounds_survived > 0, "no lost reply was survived");
    assert_eq!(origin.pages().len(), accepted);
}
