//! `mosey serve`.

use std::os::unix::fs::PermissionsExt;

use super::serve;
use crate::support::http::Request;
use crate::support::prelude::*;

#[test]
fn a_restart_keeps_its_key_and_goes_on_with_its_jobs() {
    for signal in [Signal::TERM, Signal::KILL] {
        let origin = Origin::plain(&[A]);
        let mut lab = Lab::new(json!({ "budget": { "rate": 20 }, "fetch": { "timeout": "2s" } }));
        let (mut server, client) = serve(&mut lab);
        let urls = origin.urls(A, 40);
        let submit = |client: &super::Client, urls: &[String]| {
            client
                .request("POST", "/api/jobs")
                .header("Idempotency-Key: once")
                .body(json!({ "urls": urls }))
                .send()
        };
        let job = submit(&client, &urls).expect(202).json()["id"].clone();
        origin.await_hits(5);
        server.signal(signal);
        server.wait(PATIENCE);

        let (_server, again) = serve(&mut lab);
        assert_eq!(again.key, client.key);
        assert_eq!(submit(&again, &urls).expect(202).json()["id"], job);
        submit(&again, &urls[..1]).expect(422);
        assert_all_fetched(&lab.finish(job.as_str().unwrap()), &urls);
        assert_within_budget(&origin.hits(), 20.0, 1, 10);
    }
}

#[test]
fn the_other_commands_work_on_its_store_and_inside_its_budget() {
    let origin = Origin::plain(&[A]);
    let mut lab = Lab::new(json!({ "budget": { "rate": 40 } }));
    let (_server, client) = serve(&mut lab);
    let of_api = client.start(json!({ "urls": origin.urls_under(A, "/api", 30) }));

    let urls = origin.urls(A, 30);
    assert_all_fetched(&lab.crawl(&urls, &["--rate", "1000"]), &urls);
    lab.finish(&lab.enqueue(&origin.urls_under(A, "/later", 3), &[]));
    assert_eq!(lab.finish(&of_api).len(), 30);
    assert_within_budget(&origin.hits(), 40.0, 1, 10);
    assert_eq!(client.get("/api/jobs").expect(200).json()["jobs"].as_array().unwrap().len(), 3);

    lab.ok(&["domain", "block", A]);
    let blocked = client.get(&format!("/api/scrape?url={}", origin.url(A, "/new"))).expect(200).json();
    assert_eq!(blocked["reason"], "blocked");
    lab.ok(&["delete", &of_api]);
    client.get(&format!("/api/jobs/{of_api}")).expect(404);
    lab.run(&["serve"]).exits(1).says("another mosey is crawling");
}

#[test]
fn nothing_is_crawled_or_shown_without_its_key() {
    let origin = Origin::plain(&[A]);
    let mut lab = Lab::quick(json!({}));
    let (server, client) = serve(&mut lab);
    let url = origin.url(A, "/0");
    let scrape = format!("/api/scrape?url={url}");
    for (method, path) in [
        ("GET", &*scrape),
        ("POST", "/api/jobs"),
        ("GET", "/api/jobs"),
        ("POST", "/v2/scrape"),
        ("POST", "/v2/map"),
        ("GET", "/dashboard/view"),
        ("GET", "/metrics"),
    ] {
        for sent in ["Origin: http://example.org", "X-API-Key: wrong"] {
            let body = if path == "/api/jobs" { json!({ "urls": [url] }) } else { json!({ "url": url }) };
            let reply = Request::new(method, client.port, path)
                .header("Host: localhost")
                .header(sent)
                .body(body)
                .send()
                .expect(401);
            assert!(!reply.headers.contains_key("access-control-allow-origin"));
        }
    }
    assert_eq!((origin.count(), lab.json(&["jobs"])), (0, json!([])));
    client.get("/dashboard/view").expect(200);
    assert!(!server.stderr().contains(&client.key));
    assert_eq!(lab.store().join("api-key").metadata().unwrap().permissions().mode() & 0o077, 0);
}

#[test]
fn its_urls_pass_the_address_guard_even_where_the_user_has_crawled() {
    let origin = Origin::plain(&[A]);
    let mut lab = Lab::quick(json!({ "network": { "allow": [] } }));
    let (_server, client) = serve(&mut lab);
    let urls = origin.urls(A, 2);
    assert_all_fetched(&lab.crawl(&urls[..1], &[]), &urls[..1]);

    let before = origin.count();
    for url in urls {
        let page = client.get(&format!("/api/scrape?url={url}")).expect(200).json();
        assert_eq!((&page["reason"], &page["body"]), (&json!("private_address"), &Value::Null), "{page}");
    }
    assert_eq!(origin.count(), before);
    assert!(
        client
            .submit(json!({ "urls": origin.urls(A, 1), "mode": "javascript" }))
            .expect(400)
            .text()
            .contains("Chromium")
    );
}
