//! What the last release left behind opens whole.
//!
//! The golden folders come from that release's binary. It crawled one site to the end and retried a failed
//! page, took orders and made keys, and was killed halfway through a second site. `left.json` has what it
//! had reported by then.

use lapin::types::{AMQPValue, FieldTable};

use super::{copy_golden, read_golden};
use crate::support::http::Request;
use crate::support::prelude::*;
use crate::support::redis::Redis;
use crate::support::{archive, ports, records};

/// It is in the stored URLs, and below the ports that other tests get.
const PORT: u16 = 9474;
const PAGES: usize = 40;

struct Left {
    reported: Value,
    origin: Origin,
    /// Those of the ended job, of the unfinished one, and the blocked one.
    hosts: [&'static str; 3],
}

impl Left {
    fn by(mode: &str, hosts: [&'static str; 3], lab: &Lab) -> Self {
        copy_golden(&format!("release-d569a9b/{mode}/mosey-data"), &lab.store());
        let reported = read_golden(&format!("release-d569a9b/{mode}/left.json")).parse().unwrap();
        let origin = Origin::on_port(&hosts, PORT, |hit| Some(Reply::tree(hit.number()?, PAGES)));
        Self { reported, origin, hosts }
    }

    fn text(&self, name: &str) -> &str {
        self.reported[name].as_str().unwrap()
    }

    fn assert_the_ended_job_is_whole(&self, lab: &Lab) {
        let job = self.text("ended");
        let mut expected = self.reported["records"].clone();
        // That release did not note it.
        expected.as_array_mut().unwrap().iter_mut().for_each(|record| record["address"] = Value::Null);
        assert_eq!(Value::from(lab.rows(&[job])), expected);
        assert_eq!(lab.status(job)["fetched"], PAGES);
        let body = lab.ok(&["cat", job, &self.origin.url(self.hosts[0], "/p/5")]);
        assert!(body.contains(r#"<a href="11">"#), "{body}");
    }

    fn assert_the_unfinished_job_ends(&self, lab: &Lab) {
        let job = self.text("unfinished");
        lab.ok(&["resume", job]);
        let records = lab.finish(job);

        // The release may have stored a page and not its record.
        records::assert_one_each(&records, &self.origin.urls(self.hosts[1], PAGES));
        assert!(records.iter().all(|record| record.status == Some(200)), "{records:#?}");
        archive::assert_bodies_are_stored(&lab.store(), &records);
        let settled = self.reported["settled"].as_array().unwrap();
        for hit in self.origin.pages() {
            let url = self.origin.url(&hit.host, &hit.path);
            assert!(!settled.contains(&url.as_str().into()), "{url} was fetched again");
        }
    }

    fn assert_the_orders_hold(&self, lab: &Lab) {
        let records = lab.crawl(&[self.origin.url(self.hosts[2], "/p/0")], &[]);
        assert_eq!(records[0].verdict(), "skipped: blocked");
        assert_eq!(records[0].detail.as_deref(), Some("the owner asked"));
        assert_eq!(self.origin.on(self.hosts[2]).len(), 0);
        assert_eq!(lab.json(&["domain", "show", "slow.test"])["rate"], 0.5);
        assert_eq!(lab.json(&["domain", "show", "paused.test"])["paused"], true);
    }
}

#[test]
fn an_embedded_store_of_the_release_opens_whole_and_its_job_goes_on() {
    let lab = Lab::quick(json!({}));
    let left = Left::by("embedded", ["127.0.9.1", "127.0.9.2", "127.0.9.3"], &lab);

    left.assert_the_ended_job_is_whole(&lab);
    left.assert_the_unfinished_job_ends(&lab);
    left.assert_the_orders_hold(&lab);
}

/// As the release declared them, with the messages that were in flight. RabbitMQ refuses to declare a
/// queue again with other arguments.
fn restore_queues(fleet: &Fleet, domain: &str) {
    let text = |text: &str| AMQPValue::LongString(text.into());
    let mut lane = FieldTable::default();
    lane.insert("x-queue-type".into(), text("quorum"));
    lane.insert("x-dead-letter-exchange".into(), text(""));
    lane.insert("x-dead-letter-routing-key".into(), text("released.dead"));
    lane.insert("x-delivery-limit".into(), AMQPValue::LongLongInt(1_000_000));
    let mut dead = FieldTable::default();
    dead.insert("x-max-length".into(), AMQPValue::LongLongInt(10_000));

    let queues = fleet.queues();
    for (name, arguments) in [("http", lane.clone()), ("browser", lane), ("dead", dead)] {
        queues.declare(name, arguments);
    }
    for message in read_golden("release-d569a9b/fleet/messages.jsonl").lines() {
        queues.publish(domain, message.as_bytes());
    }
}

#[test]
fn a_fleet_of_the_release_opens_whole_and_its_job_goes_on() {
    let mut redis = Redis::start();
    redis.kill();
    redis.wipe();
    copy_golden("release-d569a9b/fleet/appendonlydir", &redis.data_folder());
    redis.revive();
    let port = ports::free();
    let mut fleet = Fleet::idle(json!({
        "redis": redis.url(),
        "namespace": "released",
        "budget": { "rate": 200 },
        "fetch": { "timeout": "2s" },
        "api": { "listen": format!("127.0.0.1:{port}") },
    }));
    fleet.configure(json!({ "shards": null }));
    let left = Left::by("fleet", ["127.0.9.4", "127.0.9.5", "127.0.9.6"], &fleet);
    restore_queues(&fleet, left.hosts[1]);
    fleet.add(1, 2);

    left.assert_the_ended_job_is_whole(&fleet);
    left.assert_the_unfinished_job_ends(&fleet);
    assert_eq!(fleet.queues().depth("dead"), 0);

    let assert_orders_and_keys_hold = |fleet: &Fleet| {
        left.assert_the_orders_hold(fleet);
        let get = |key, path: &str| {
            Request::get(port, path).header(&format!("X-API-Key: {}", left.text(key))).send()
        };
        assert_eq!(get("key", "/me/usage").expect(200).json()["tier"], "pro");
        assert_eq!(get("key", "/api/jobs").json()["jobs"][0]["id"], left.text("scrape"));
        assert_eq!(get("revoked_key", "/me/usage").status, 401);
        assert_eq!(fleet.json(&["key", "list"])[0]["webhook"], true);
    };
    assert_orders_and_keys_hold(&fleet);

    // The release had them only in Redis.
    redis.ask::<()>(&["FLUSHALL"]);
    fleet.await_everyone();
    assert_orders_and_keys_hold(&fleet);
}
