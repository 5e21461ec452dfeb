//! A mistake gets a message that names it: never a panic, a hang or a password.

use url::Url;

use crate::support::lab::MOSEY;
use crate::support::prelude::*;
use crate::support::proxy::{Break, Proxy};
use crate::support::redis::Redis;
use crate::support::{ports, process, servers};

const PASSWORD: &str = "correct-horse";

fn with_password(server_url: &str) -> String {
    let mut url = Url::parse(server_url).unwrap();
    url.set_password(Some(PASSWORD)).unwrap();
    url.into()
}

#[track_caller]
fn assert_discreet(stderr: &str) {
    assert!(!stderr.contains(PASSWORD), "the password is shown: {stderr}");
}

#[test]
fn a_wrong_setting_is_named_and_nothing_is_fetched() {
    let origin = Origin::plain(&[A]);
    let closed = format!("127.0.0.1:{}", ports::free());
    let (redis, amqp) = (format!("redis://:{PASSWORD}@{closed}"), format!("amqp://me:{PASSWORD}@{closed}"));
    let cases = [
        (json!({ "budgit": { "rate": 1 } }), "budgit"),
        (json!({ "budget": { "rait": 1 } }), "rait"),
        (json!({ "budget": { "rate": "fast" } }), "rate"),
        (json!({ "budget": { "rate": 0 } }), "rate"),
        (json!({ "budget": { "rate": -1 } }), "rate"),
        (json!({ "budget": { "burst": 0 } }), "burst"),
        (json!({ "domains": { "example.com": { "concurrency": 0 } } }), "concurrency"),
        (json!({ "fetch": { "timeout": "soon" } }), "timeout"),
        (json!({ "fetch": { "max_body": "large" } }), "max_body"),
        (json!({ "retry": { "transient": { "attempts": 0 } } }), "attempts"),
        (json!({ "network": { "allow": ["127.0.0.0/99"] } }), "allow"),
        (json!({ "network": { "hosts": { "example.com": "here" } } }), "hosts"),
        (json!({ "contact": "two\nlines" }), "contact"),
        (json!({ "redis": redis }), "amqp"),
        (json!({ "amqp": amqp }), "redis"),
        (json!({ "redis": amqp, "amqp": amqp }), "redis"),
        (json!({ "redis": redis, "amqp": redis }), "amqp"),
        (json!({ "redis": format!("redis://:{PASSWORD}@127.0.0.1:port"), "amqp": amqp }), "redis"),
    ];
    let lab = Lab::new(json!({}));

    for (settings, name) in cases {
        let output = lab.run(&["--config", &lab.variant(settings.clone()), "crawl", &origin.url(A, "/")]);
        assert_eq!(output.code, Some(2), "{settings}: {}", output.stderr);
        assert_discreet(&output.says(name).stderr);
    }
    assert_eq!(origin.connections(), 0);
}

#[test]
fn a_settings_file_that_is_missing_or_broken_is_named_without_quoting_its_password() {
    let lab = Lab::bare();
    lab.write("broken.toml", format!("redis = \"redis://:{PASSWORD}@127.0.0.1:{}\n", ports::free()));

    lab.run(&["--config", "absent.toml", "status"]).exits(2).says("absent.toml");
    assert_discreet(&lab.run(&["--config", "broken.toml", "status"]).exits(2).says("broken.toml").stderr);
}

#[test]
fn an_unknown_variable_only_warns_but_a_wrong_value_is_an_error() {
    let origin = Origin::plain(&[A]);
    let lab = Lab::quick(json!({}));
    let crawl_with = |name, value| {
        let mut command = lab.command(MOSEY, &["crawl", &origin.url(A, "/")]);
        command.env(name, value);
        process::run(command)
    };

    crawl_with("MOSEY_PORT", "7474").exits(0).says("MOSEY_PORT");
    crawl_with("MOSEY_BUDGET__RATE", "fast").exits(2).says("MOSEY_BUDGET__RATE");
}

#[test]
fn a_wrong_argument_is_named_and_nothing_is_fetched() {
    let origin = Origin::plain(&[A]);
    let lab = Lab::quick(json!({}));
    let url = origin.url(A, "/");

    for bad_url in ["http://", "ftp://127.0.7.1/file", "http://127.0.7.1:99999/"] {
        lab.run(&["crawl", bad_url]).exits(2).says(bad_url);
    }
    for (flag, value) in [("--depth", "deep"), ("--scope", "world"), ("--include", "("), ("--rate", "0")] {
        lab.run(&["crawl", &url, flag, value]).exits(2).says(flag);
    }
    lab.run(&["crawl"]).exits(2).says("URL");
    assert_ne!(lab.run(&["crawl", "--from", "absent.txt"]).says("absent.txt").code, Some(0));
    assert_eq!(origin.connections(), 0);
}

#[test]
fn a_bad_line_is_reported_by_its_number_and_the_rest_of_the_list_is_fetched() {
    let origin = Origin::plain(&[A]);
    let fleet = Fleet::idle(json!({ "budget": { "rate": 100 } })).with(1, 1);
    let urls = origin.urls(A, 3);
    let lines = [urls[0].as_bytes(), b"not a URL", urls[1].as_bytes(), b"\xff\xfe\x00", urls[2].as_bytes()];
    fleet.write("list.txt", lines.join(&b'\n'));

    let enqueued = fleet.run(&["enqueue", "--from", "list.txt"]).exits(0).says("line 2").says("line 4");

    assert_all_fetched(&fleet.finish(&enqueued.text()), &urls);
}

#[test]
fn a_row_whose_url_an_earlier_row_has_is_named() {
    let origin = Origin::plain(&[A]);
    let lab = Lab::quick(json!({}));
    let shirt = origin.url(A, "/shirt");
    let hat = origin.url(A, "/hat");
    lab.write("list.csv", format!("sku,url\nRED,{shirt}#red\nBLUE,{shirt}?utm=1\nRED,{shirt}\nHAT,{hat}\n"));

    lab.run(&["crawl", &hat, "--from", "list.csv", "--drop-param", "utm"])
        .exits(0)
        .says("line 3, left out: line 2 has the same URL")
        .says("line 5, left out: the command line has the same URL")
        .says("1 duplicate row left out");

    assert_eq!(lab.rows(&["--url", "shirt"])[0]["meta"], json!({ "sku": "RED" }));
}

#[test]
fn a_site_that_is_not_on_loopback_needs_a_contact() {
    Lab::bare().run(&["crawl", "http://gone.invalid./"]).exits(2).says("--contact");
}

#[test]
fn the_fleets_processes_ask_for_servers() {
    let lab = Lab::new(json!({}));
    for process in ["scheduler", "worker"] {
        lab.run(&[process]).exits(2).says("redis");
    }
}

#[test]
fn a_store_that_cannot_be_made_is_named() {
    let origin = Origin::plain(&[A]);
    let lab = Lab::quick(json!({ "store": "a-file/store" }));
    lab.write("a-file", "");

    lab.run(&["crawl", &origin.url(A, "/")]).exits(1).says("a-file/store");

    assert_eq!(origin.connections(), 0);
}

#[test]
fn commands_give_up_on_a_redis_that_is_absent_or_silent() {
    let silent = Proxy::to(&servers::redis_url());
    silent.fail(Break::BlackHole);
    let urls = [format!("redis://127.0.0.1:{}", ports::free()), silent.url()];
    let lab = Lab::new(json!({ "amqp": format!("amqp://127.0.0.1:{}", ports::free()) }));

    let mut commands = Vec::new();
    for url in &urls {
        let config = lab.variant(json!({ "redis": with_password(url) }));
        for args in [&["status"][..], &["enqueue", "http://127.0.7.1/"]] {
            commands.push((lab.spawn(&[&["--config", &config], args].concat()), url));
        }
    }

    for (mut command, url) in commands {
        let address = format!("127.0.0.1:{}", Url::parse(url).unwrap().port().unwrap());
        assert_discreet(&command.wait(20.0).exits(1).says(&address).stderr);
    }
}

#[test]
fn a_wrong_redis_password_ends_any_command() {
    let redis = Redis::start();
    redis.ask::<()>(&["CONFIG", "SET", "requirepass", "another"]);
    let fleet = Fleet::idle(json!({ "redis": with_password(&redis.url()) }));

    for command in ["scheduler", "worker", "status"] {
        assert_discreet(&fleet.run(&[command]).exits(1).says("password in `redis`").stderr);
    }
}

#[test]
fn a_wrong_rabbitmq_password_ends_the_fleets_processes() {
    let fleet = Fleet::idle(json!({ "amqp": with_password(&servers::amqp_url()) }));

    for command in ["scheduler", "worker"] {
        assert_discreet(&fleet.run(&[command]).exits(1).says("password in `amqp`").stderr);
    }
}

#[test]
fn a_store_with_a_password_in_it_is_refused_without_showing_it() {
    let refused =
        Lab::bare().run(&["status", "--store", "s3://key:hunter2@bucket/prefix"]).exits(2).says("--store");
    assert!(!refused.stderr.contains("hunter2"), "{}", refused.stderr);
}
