//! Crawling through real proxies.

use std::collections::HashSet;

use crate::support::forward::{Forward, PASSWORD};
use crate::support::origin::tls::Authority;
use crate::support::ports;
use crate::support::prelude::*;
use crate::support::records::assert_all;

fn through<'a>(proxies: impl IntoIterator<Item = &'a Forward>) -> Value {
    json!({ "proxies": proxies.into_iter().map(Forward::url).collect::<Vec<_>>() })
}

/// The port of the tinyproxy that a plain request came through.
fn via(hit: &Hit) -> u16 {
    hit.headers["via"].split(' ').nth(1).unwrap().parse().unwrap()
}

fn of_each_kind(authority: &Authority) -> [Forward; 4] {
    [
        Forward::http(),
        Forward::https(authority.server("localhost", "http/1.1")),
        Forward::socks("socks5"),
        Forward::socks("socks5h"),
    ]
}

#[test]
fn each_kind_of_proxy_carries_http_and_https_and_its_password_shows_nowhere() {
    let authority = Authority::new();
    let (plain, secure) = (Origin::plain(&[A]), Origin::secure(B, authority.server(B, "h2"), |_| None));
    let urls = [plain.urls(A, 3), secure.urls(B, 3)].concat();
    for proxy in of_each_kind(&authority) {
        let mut lab = Lab::quick(json!({ "network": through([&proxy]) }));
        lab.trust(&authority.pem);

        let crawl = lab.run(&["crawl", "--from", &lab.list(&urls)]).exits(0);

        assert_all_fetched(&lab.export(&crawl.text()), &urls);
        wait_until("the proxy's log", PATIENCE, || proxy.has_reached(A) && proxy.has_reached(B));
        assert!(!crawl.stderr.contains(PASSWORD));
    }
    assert!(
        [plain.hits(), secure.hits()]
            .concat()
            .iter()
            .all(|hit| !hit.headers.contains_key("proxy-authorization"))
    );
}

#[test]
fn fifty_proxies_take_turns_and_add_no_load() {
    let (origin, proxies) = (Origin::slow(&[A], 0.05), [(); 50].map(|()| Forward::http()));
    let fleet =
        Fleet::idle(json!({ "budget": { "rate": 20, "concurrency": 2 }, "network": through(&proxies) }))
            .with(1, 2);
    let urls = origin.urls(A, 130);

    assert_all_fetched(&fleet.crawl(&urls, &[]), &urls);

    assert_within_budget(&origin.hits(), 20.0, 1, 2);
    assert_eq!(origin.hits().iter().map(via).collect::<HashSet<_>>().len(), 50);
}

#[test]
fn a_proxy_that_is_dead_silent_or_refuses_the_login_costs_no_attempt_and_no_pause() {
    let authority = Authority::new();
    let (plain, secure) = (Origin::plain(&[A]), Origin::secure(B, authority.server(B, "h2"), |_| None));
    let (good, socks, silent) = (Forward::http(), Forward::socks("socks5"), Forward::http());
    silent.process.signal(Signal::STOP);
    let wrong = |proxy: &Forward| proxy.url().replace(PASSWORD, "wrong-secret");
    let dead = |scheme| format!("{scheme}://127.0.0.1:{}", ports::free());
    for (urls, host) in [(plain.urls(A, 12), A), (secure.urls(B, 12), B)] {
        let proxies = [dead("http"), dead("socks5"), wrong(&good), wrong(&socks), silent.url(), good.url()];
        let mut lab = Lab::quick(json!({
            "network": { "proxies": proxies }, "fetch": { "timeout": "2s" }, "retry": { "transient": { "attempts": 1 } },
        }));
        lab.trust(&authority.pem);

        let crawl = lab
            .run(&["crawl", "--from", &lab.list(&urls)])
            .exits(0)
            .says("refused the user name and password");

        let records = lab.export(&crawl.text());
        assert_all_fetched(&records, &urls);
        assert!(records.iter().all(|record| record.attempts == 1), "{records:#?}");
        assert_eq!(lab.json(&["audit", host])["pauses"], json!([]));
        assert!(!crawl.stderr.contains("wrong-secret"));
    }
}

#[test]
fn a_site_that_is_down_or_asks_for_a_login_is_not_taken_for_a_dead_proxy() {
    let (authority, origin) =
        (Authority::new(), Origin::start(&[A], |hit| hit.is_page().then(|| Reply::status(407))));
    let down = format!("https://{B}:{}/", ports::free_on(&[B]));
    for proxy in of_each_kind(&authority) {
        let mut lab = Lab::quick(
            json!({ "network": through([&proxy]), "retry": { "transient": { "base": "20ms", "attempts": 2 } } }),
        );
        lab.trust(&authority.pem);

        let crawl = lab.run(&["crawl", &down, &origin.url(A, "/")]).exits(3);

        assert_eq!(tally(&lab.export(&crawl.text())), "1 failed: connection, 1 fetched: 407");
        assert!(!crawl.stderr.contains("rests"), "{}", crawl.stderr);
    }
}

#[test]
fn with_no_proxy_nothing_is_sent_until_the_file_names_one() {
    let (origin, mut first, second) = (Origin::plain(&[A]), Forward::http(), Forward::http());
    let mut fleet =
        Fleet::idle(json!({ "budget": { "rate": 20 }, "network": { "proxy_file": "proxies.txt" } }));
    fleet.write("proxies.txt", format!("\u{feff}# rented\r\n\r\nnonsense\r\n {} \r\n", first.url()));
    fleet.add(1, 2);
    let urls = origin.urls(A, 80);
    let job = fleet.enqueue(&urls, &[]);
    origin.await_hits(10);

    first.process.kill();
    wait_until("the reason in `status`", PATIENCE, || {
        fleet.status(&job)["waiting_for"].to_string().contains("proxies")
    });
    origin.await_silence(1.0);
    fleet.write("proxies.txt", second.url());

    assert_all_fetched(&fleet.finish(&job), &urls);
    let mut ports: Vec<_> = origin.hits().iter().map(via).collect();
    ports.dedup();
    assert_eq!(ports, [first.port, second.port]);
    assert!(fleet.workers[0].stderr().contains("line 3, left out"));
}

#[test]
fn a_proxy_that_comes_back_is_used_again() {
    let (origin, mut proxy) = (Origin::plain(&[A]), Forward::http());
    let lab = Lab::quick(json!({ "network": through([&proxy]) }));
    proxy.process.kill();
    let mut crawl = lab.spawn(&["crawl", &origin.url(A, "/")]);
    wait_until("word of it", PATIENCE, || crawl.stderr().contains("until there is a proxy that works"));

    proxy.process.start();

    assert_all(&lab.export(&crawl.wait(PATIENCE).exits(0).text()), "fetched: 200");
}

#[test]
fn a_refusal_is_never_answered_by_switching_proxy() {
    let origin = Origin::start(&[A, B], |hit| match (hit.host.as_str(), hit.number()) {
        (A, Some(0)) => Some(Reply::status(403)),
        (B, Some(_)) => Some(Reply::status(429)),
        _ => None,
    });
    let proxies = [(); 5].map(|()| Forward::http());
    let fleet = Fleet::start(json!({
        "budget": { "rate": 4, "concurrency": 1 }, "retry": { "refused": { "base": "100ms" } }, "network": through(&proxies),
    }));

    fleet.crawl(&[origin.urls(A, 8), origin.urls(B, 8)].concat(), &[]);

    for host in [A, B] {
        let refused = origin.hits_where(|hit| hit.host == host && matches!(hit.status, Some(403 | 429)));
        assert_eq!(
            (refused.len(), refused.iter().map(via).collect::<HashSet<_>>().len()),
            (4, 1),
            "{refused:#?}"
        );
    }
}

#[test]
fn the_address_guard_holds_through_a_proxy() {
    let (origin, proxy) = (Origin::plain(&[A, B]), Forward::http());
    let network = json!({ "proxies": [proxy.url()], "allow": [format!("{A}/32")], "hosts": { "inside.example.com": B } });
    let fleet = Fleet::idle(json!({ "network": network })).with(1, 1);

    let records = fleet.crawl(&[A, B, "inside.example.com"].map(|host| origin.url(host, "/")), &[]);

    assert_eq!(tally(&records), "1 fetched: 200, 2 skipped: private_address");
    assert!(origin.hits().iter().all(|hit| hit.host == A));
}

#[test]
fn a_rendered_pages_requests_go_through_the_proxy_too() {
    let origin =
        Origin::start(&[A], |hit| (hit.path == "/").then(|| Reply::html("<script src=a.js></script>")));
    let proxy = Forward::http();
    let lab = Lab::quick(json!({ "network": through([&proxy]), "browser": { "tabs": 1 } }));
    lab.crawl(&[origin.url(A, "/")], &["--mode", "javascript"]);
    assert_eq!(via(&origin.at("/a.js")[0]), via(&origin.at("/")[0]));
}
