//! The browser has no network of its own.

use std::net::UdpSocket;

use super::{JAVASCRIPT, rendered, scripted, settings};
use crate::support::prelude::*;

#[test]
fn every_kind_of_request_is_ours_and_pays_its_own_domain() {
    let origin = Origin::start(&[A, B, C], |hit| {
        let script = |text: &str| Reply::of("text/javascript", text);
        Some(match hit.path.as_str() {
            "/robots.txt" => Reply::text("User-agent: *\nDisallow: /no"),
            "/" => scripted(&format!(
                "document.write('<iframe src={}></iframe><script src={}><\\/script>'); fetch('/no'); fetch('{}');
                 new Worker('/worker.js').onmessage = event => show(event.data);
                 fetch('/post', {{ method: 'POST', body: 'query' }}).then(reply => reply.text()).then(show)",
                hit.url_on(B, "/frame"), hit.url_on(B, "/moves.js"), hit.url_on(C, "/inside"),
            )),
            "/frame" => scripted("fetch('/of-frame')"),
            "/moves.js" => Reply::redirect(302, "/moved.js"),
            "/moved.js" => script("show('moved')").gzipped(),
            "/worker.js" => script("fetch('/of-worker').then(reply => postMessage(reply.status))"),
            "/post" => Reply::text(&hit.body),
            _ => return None,
        })
    });
    let fleet = Fleet::idle(settings(
        json!({ "budget": { "rate": 1.5, "concurrency": 1 }, "network": { "allow": [A, B] } }),
    ))
    .with(1, 1);
    let page = rendered(&fleet, &origin.url(A, "/"), &["-H", "Authorization: ours"]);

    assert!(["[moved]", "[200]", "[query]"].iter().all(|shown| page.contains(shown)), "{page}");
    assert_eq!(
        origin.paths(),
        ["/", "/frame", "/moved.js", "/moves.js", "/of-frame", "/of-worker", "/post", "/worker.js"]
    );
    assert!(fleet.rows(&[])[0]["detail"].as_str().unwrap().ends_with("1 private_address, 1 robots"));
    for hit in origin.hits() {
        assert!(
            hit.headers["user-agent"].starts_with("mosey/") && !hit.headers.contains_key("sec-ch-ua"),
            "{hit:?}"
        );
        assert_eq!(hit.headers.contains_key("authorization"), hit.host == A && hit.is_page(), "{hit:?}");
    }
    for host in [A, B] {
        assert_within_budget(&origin.on(host), 1.5, 1, 1);
        assert_eq!(fleet.json(&["audit", host])["requests"], origin.on(host).len());
    }
}

#[test]
fn what_cannot_be_intercepted_reaches_no_listener() {
    let (listener, datagrams) = (Origin::plain(&[B]), UdpSocket::bind((B, 0)).unwrap());
    let (tcp, udp) = (format!("{B}:{}", listener.port), datagrams.local_addr().unwrap());
    let attempts = format!(
        "const attempt = (name, act) => {{ try {{ act() }} finally {{ show(name) }} }};
         attempt('socket', () => new WebSocket('ws://{tcp}/'));
         attempt('transport', () => new WebTransport('https://{udp}/').ready.catch(() => 0));
         attempt('rtc', () => {{
             const urls = ['stun:{udp}', 'turn:{udp}', 'turn:{tcp}?transport=tcp'];
             const peer = new RTCPeerConnection({{ iceServers: [{{ urls, username: 'a', credential: 'b' }}] }});
             peer.createDataChannel('a'); peer.setLocalDescription();
         }});
         attempt('hints', () => document.write(['prefetch', 'preconnect', 'dns-prefetch', 'prerender'].map(rel => `<link rel=${{rel}} href=http://{tcp}/>`)));
         attempt('rules', () => document.write('<script type=speculationrules>{{\"prefetch\":[{{\"urls\":[\"http://{tcp}/\"]}}]}}<\\/script>'));
         attempt('beacon', () => navigator.sendBeacon('http://{tcp}/'));
         attempt('popup', () => open('http://{tcp}/'));
         attempt('shared', () => new SharedWorker(URL.createObjectURL(new Blob([`fetch('http://{tcp}/')`]))));
         attempt('service', () => navigator.serviceWorker.register('/service.js').catch(() => 0));
         setTimeout(() => document.body.id = 'done', 3000)"
    );
    let origin = Origin::start(&[A], move |hit| (hit.path == "/").then(|| scripted(&attempts)));
    let page = rendered(&Lab::new(settings(json!({}))), &origin.url(A, "/"), &["--wait-for", "#done"]);

    assert!(page.contains("[service]"), "{page}");
    datagrams.set_nonblocking(true).unwrap();
    assert_eq!(
        (listener.connections(), datagrams.recv(&mut [0; 1]).is_ok()),
        (0, false),
        "{:?}",
        listener.hits()
    );
    assert!(origin.hits().iter().all(|hit| hit.headers["user-agent"].starts_with("mosey/")));
}

#[test]
fn a_script_that_pages_share_comes_from_the_cache_and_is_then_revalidated() {
    let origin = Origin::start(&[A], |hit| match hit.path.as_str() {
        "/app.js" if hit.headers.contains_key("if-none-match") => Some(Reply::status(304)),
        "/app.js" => Some(Reply::of("text/javascript", "document.title = 'ran'").header("etag", "\"1\"")),
        _ => hit.is_page().then(|| Reply::html("<script src=/app.js></script>")),
    });
    let lab = Lab::new(settings(json!({ "browser": { "tabs": 1 } })));
    let records = [
        lab.crawl(&origin.urls(A, 3), &JAVASCRIPT),
        lab.crawl(&origin.urls(A, 1), &["--mode", "javascript", "--max-age", "0s"]),
    ]
    .concat();
    assert!(records.iter().all(|record| record.title.as_deref() == Some("ran")), "{records:?}");
    assert_eq!(Vec::from_iter(origin.at("/app.js").iter().map(|hit| hit.status)), [Some(200), Some(304)]);
}

#[test]
fn a_pages_requests_go_ahead_of_a_backlog_and_their_wait_is_not_held_against_it() {
    let script =
        "Promise.all([...Array(30).keys()].map(n => fetch('/part/' + n))).then(all => show(all.length))";
    let origin = Origin::start(&[A], move |hit| (hit.path == "/").then(|| scripted(script)));
    let fleet =
        Fleet::idle(settings(json!({ "budget": { "rate": 4 }, "browser": { "timeout": "5s" } }))).with(1, 1);
    fleet.enqueue(&origin.urls(A, 1000), &[]);

    assert!(rendered(&fleet, &origin.url(A, "/"), &[]).contains("[30]"));
    let parts = origin.hits_where(|hit| hit.path.starts_with("/part/"));
    assert_between(
        "the requests among 30 parts",
        between(&origin.hits(), parts[0].start, parts[29].start).len() as f64,
        29.0..=38.0,
    );
}

#[test]
fn the_cache_answers_no_poll_and_passes_no_session_to_another_job() {
    let origin = Origin::start(&[A], |hit| match hit.path.as_str() {
        "/?1" | "/?2" => Some(scripted(
            "const text = async path => (await fetch(path)).text();
             (async () => {
                 while (await text('/status') != 'done');
                 await text('/login');
                 document.body.append(Object.assign(document.createElement('script'), { src: 'me.js' }));
             })()",
        )),
        "/status" => Some(Reply::text(if hit.nth < 3 { "pending" } else { "done" })),
        "/login" => Some(Reply::text("").header("set-cookie", &format!("session={}", hit.nth))),
        "/me.js" => Some(Reply::of("text/javascript", format!("show('{}')", hit.headers["cookie"]))),
        _ => None,
    });
    let lab = Lab::new(settings(json!({})));
    for session in 1..=2 {
        let page = rendered(&lab, &origin.url(A, &format!("/?{session}")), &[]);
        assert!(page.contains(&format!("[session={session}]")), "{page}");
    }
}

#[test]
fn another_domains_page_or_frame_cannot_spend_a_domains_credentials() {
    let origin = Origin::start(&[A, B], |hit| match hit.path.as_str() {
        "/own" => {
            Some(scripted(&format!("document.write('<iframe src={}></iframe>')", hit.url_on(B, "/frame"))))
        }
        "/frame" | "/other" => {
            Some(scripted(&format!("fetch('{}', {{ method: 'POST' }})", hit.url_on(A, "/act"))))
        }
        _ => None,
    });
    let lab = Lab::new(settings(json!({ "domains": { A: { "headers": { "Authorization": "ours" } } } })));
    lab.crawl(&[origin.url(A, "/own"), origin.url(B, "/other")], &["--mode", "javascript", "--depth", "0"]);
    let has_credentials =
        |path| Vec::from_iter(origin.at(path).iter().map(|hit| hit.headers.contains_key("authorization")));
    assert_eq!((has_credentials("/own"), has_credentials("/act")), (vec![true], vec![false; 2]));
}

#[test]
fn the_cache_gives_a_page_no_script_that_the_guard_would_refuse_it() {
    let origin = Origin::start(&[A, B], |hit| match hit.path.as_str() {
        "/inside.js" => Some(Reply::of("text/javascript", "document.title = 'inside'")),
        _ => hit
            .is_page()
            .then(|| Reply::html(format!("<script src={}></script>", hit.url_on(B, "/inside.js")))),
    });
    let lab = Lab::new(settings(json!({ "network": { "allow": null } })));
    let titles = [B, A].map(|host| lab.crawl(&[origin.url(host, "/")], &JAVASCRIPT).remove(0).title);
    assert_eq!(titles, [Some("inside".into()), None]);
}
