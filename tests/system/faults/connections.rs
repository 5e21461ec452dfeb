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
fn enqueue_accepts_each_url_once_whichever_reply_it_loses() {
    let (origin, proxy) = (Origin::plain(&[A]), Proxy::to(&servers::redis_url()));
    let fleet = fleet(json!({ "budget": { "rate": 200 } })).with(1, 1);
    let config = fleet.variant(json!({ "redis": proxy.url() }));

    for spared in 0.. {
        let urls = origin.urls_under(A, &format!("/{spared}/"), 5);
        proxy.lose_a_reply(spared, Break::Cut);
        let job = fleet.ok(&["--config", &config, "enqueue", "--from", &fleet.list(&urls)]);

        assert_all_fetched(&fleet.finish(&job), &urls);
        assert_eq!(fleet.status(&job)["accepted"], 5);
        if !proxy.has_lost_the_reply() {
            assert!(spared > 0, "no reply was lost");
            break;
        }
    }
}
