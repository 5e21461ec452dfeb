//! Firecrawl's routes, with what its clients send.

use super::{Client, on_both_servers, serving};
use crate::support::http::{Request, Response};
use crate::support::prelude::*;
use crate::support::settings::merged;

on_both_servers!(
    a_scrape_gives_the_formats_that_it_asks_for,
    an_option_that_would_change_the_result_is_refused_by_name,
    a_crawl_keeps_to_its_folder_and_its_patterns,
    a_batch_reports_its_errors_and_is_made_once,
    a_batch_accounts_for_each_url_that_redirects,
    a_seed_keeps_its_query_when_those_of_links_are_ignored,
    a_map_lists_what_it_had_no_time_to_fetch,
);

pub(super) fn site() -> Origin {
    Origin::start(&[A], |hit| {
        let page = |title: &str, links: &[&str]| {
            let links: String = links.iter().map(|link| format!("<a href={link}>link</a> ")).collect();
            Reply::html(format!(
                "<html lang=en><meta property=og:image content=a.png><title>{title}</title><nav>{links}</nav><main><h1>{title}</h1><p class=tip>Warm the pot.</main>"
            ))
        };
        Some(match hit.path.as_str() {
            "/robots.txt" => Reply::text("User-agent: *\nDisallow: /closed\nSitemap: /map.xml"),
            "/map.xml" => Reply::of("text/xml", "<urlset></urlset>"),
            "/" => page("Home", &["/docs/", "/shop"]),
            "/docs/" => page("Docs", &["/", "green", "black", "old"]),
            "/docs/old" => Reply::redirect(301, "/docs/older"),
            "/docs/older" => Reply::redirect(301, "/docs/white"),
            "/docs/green" | "/docs/black" | "/docs/white" | "/shop" => page(&hit.path, &[]),
            "/down" => Reply::status(500),
            "/to-down" => Reply::redirect(302, "/down"),
            "/to-mail" => Reply::redirect(302, "mailto:shop@a.test"),
            _ => Reply::status(404),
        })
    })
}

fn always_sent() -> Value {
    json!({ "onlyMainContent": true, "removeBase64Images": true, "blockAds": true, "storeInCache": true, "fastMode": false, "mobile": false, "maxAge": 14_400_000 })
}

fn post(client: &Client, route: &str, body: Value) -> Response {
    let request = Request::new("POST", client.port, &format!("/v2/{route}"));
    request
        .header(&format!("Authorization: Bearer {}", client.key))
        .body(merged(json!({ "origin": "sdk" }), body))
        .send()
}

/// The pages of a job, once it has completed.
fn pages(client: &Client, started: Response) -> Vec<Value> {
    let path = started.expect(200).json()["url"].as_str().unwrap().to_owned();
    wait_until("the job completes", PATIENCE, || {
        client.get(&path).expect(200).json()["status"] == "completed"
    });
    let (mut pages, mut next) = (Vec::new(), Some(path));
    while let Some(path) = next {
        let reply = client.get(&path).expect(200).json();
        pages.extend(reply["data"].as_array().unwrap().clone());
        next = reply["next"].as_str().map(String::from);
    }
    pages
}

fn paths<'a>(urls: impl IntoIterator<Item = &'a Value>) -> String {
    let mut paths = Vec::from_iter(
        urls.into_iter().map(|url| format!("/{}", url.as_str().unwrap().splitn(4, '/').last().unwrap())),
    );
    paths.sort();
    paths.join(" ")
}

fn a_scrape_gives_the_formats_that_it_asks_for(_: &Lab, client: &Client) {
    let origin = site();
    let scrape = |path, options| {
        post(client, "scrape", merged(merged(always_sent(), json!({ "url": origin.url(A, path) })), options))
    };
    let all = json!({ "formats": ["markdown", { "type": "html" }, "rawHtml", "links"] });
    let page = scrape("/", all).expect(200).json()["data"].take();
    assert_eq!(page["markdown"], "# Home\n\nWarm the pot.");
    assert!(
        page["html"].as_str().unwrap().contains("<h1>Home</h1><p class=\"tip\">Warm")
            && page["rawHtml"].as_str().unwrap().contains("<nav>")
    );
    assert_eq!(paths(page["links"].as_array().unwrap()), "/docs/ /shop");

    let moved = scrape("/docs/old", json!({ "excludeTags": ["h1"] })).expect(200).json()["data"].take();
    assert_eq!(moved["markdown"], "Warm the pot.");
    let metadata = json!({
        "title": "/docs/white", "language": "en", "sourceURL": origin.url(A, "/docs/old"), "url": origin.url(A, "/docs/white"),
        "og:image": "a.png", "ogImage": "a.png", "statusCode": 200, "contentType": moved["metadata"]["contentType"],
    });
    assert_eq!(moved["metadata"], metadata);
    assert!(
        scrape("/", json!({ "onlyMainContent": false })).json()["data"]["markdown"]
            .as_str()
            .unwrap()
            .starts_with("[link]")
    );
    assert_eq!(scrape("/absent", json!({})).expect(200).json()["data"]["metadata"]["statusCode"], 404);
    let closed = scrape("/closed", json!({})).expect(403).json();
    assert!(
        closed["success"] == false && closed["error"].as_str().unwrap().contains("robots.txt"),
        "{closed}"
    );
    scrape("/down", json!({})).expect(500);
}

fn an_option_that_would_change_the_result_is_refused_by_name(_: &Lab, client: &Client) {
    let origin = site();
    for (route, options, name) in [
        ("scrape", json!({ "proxy": "stealth" }), "`proxy`"),
        ("scrape", json!({ "mobile": true }), "`mobile`"),
        ("scrape", json!({ "actions": [{ "type": "click" }] }), "`actions`"),
        ("scrape", json!({ "formats": [{ "type": "json", "prompt": "x" }] }), "\"json\" in `formats`"),
        ("scrape", json!({ "storeInCache": false }), "`storeInCache`"),
        ("scrape", json!({ "includeTags": ["a["] }), "`includeTags`"),
        ("crawl", json!({ "ignoreRobotsTxt": true }), "`ignoreRobotsTxt`"),
        ("crawl", json!({ "scrapeOptions": { "location": { "country": "DE" } } }), "`location`"),
        ("crawl", json!({ "webhook": "http://127.0.0.1/" }), "`webhook`"),
        ("map", json!({ "limit": "many" }), "`limit`"),
    ] {
        let reply =
            post(client, route, merged(json!({ "url": origin.url(A, "/") }), options)).expect(400).json();
        assert!(reply["success"] == false && reply["error"].as_str().unwrap().contains(name), "{reply}");
    }
    assert_eq!(post(client, "search", json!({})).expect(404).json()["success"], false);
    assert_eq!(post(&client.with("wrong"), "scrape", json!({})).expect(401).json()["success"], false);
    assert_eq!(origin.count(), 0);
}

fn a_crawl_keeps_to_its_folder_and_its_patterns(_: &Lab, client: &Client) {
    let origin = site();
    let usual = json!({
        "url": origin.url(A, "/docs/"), "deduplicateSimilarURLs": true, "ignoreQueryParameters": false, "crawlEntireDomain": false,
        "allowExternalLinks": false, "allowSubdomains": false, "ignoreRobotsTxt": false, "regexOnFullURL": false, "zeroDataRetention": false,
    });
    let crawl = |options| pages(client, post(client, "crawl", merged(usual.clone(), options)));
    for (options, expected) in [
        (json!({}), "/docs/ /docs/black /docs/green /docs/white"),
        (json!({ "allowSubdomains": true }), "/docs/ /docs/black /docs/green /docs/white"),
        (json!({ "crawlEntireDomain": true, "excludePaths": ["^/docs/[bo]"] }), "/ /docs/ /docs/green /shop"),
        (json!({ "includePaths": ["^/docs/g.*$"] }), "/docs/ /docs/green"),
        (json!({ "maxDiscoveryDepth": 0, "sitemap": "skip" }), "/docs/"),
        (json!({ "limit": 2 }), "/docs/ /docs/green"),
    ] {
        assert_eq!(
            paths(crawl(options.clone()).iter().map(|page| &page["metadata"]["url"])),
            expected,
            "{options}"
        );
    }
    let page =
        crawl(json!({ "limit": 1, "scrapeOptions": merged(always_sent(), json!({ "formats": ["links"] })) }))
            .remove(0);
    assert_eq!((page.get("markdown"), page["links"].as_array().unwrap().len()), (None, 4));
}

fn a_batch_reports_its_errors_and_is_made_once(lab: &Lab, client: &Client) {
    let origin = site();
    let mut urls = ["/shop#top", "/docs/old", "/docs/older", "/closed", "/down"]
        .map(|path| origin.url(A, path))
        .to_vec();
    urls.push("not a URL".into());
    let body = merged(always_sent(), json!({ "urls": urls, "ignoreInvalidURLs": true }));
    let start =
        || client.request("POST", "/v2/batch/scrape").header("x-idempotency-key: once").body(&body).send();
    let first = start().expect(200).json();
    assert_eq!(
        (start().json()["id"].clone(), &first["invalidURLs"]),
        (first["id"].clone(), &json!(["not a URL"]))
    );

    assert_eq!(
        paths(pages(client, start()).iter().map(|page| &page["metadata"]["sourceURL"])),
        "/docs/old /docs/older /shop#top"
    );
    let errors = client.get(&format!("{}/errors", first["url"].as_str().unwrap())).expect(200).json();
    assert_eq!(paths(errors["errors"].as_array().unwrap().iter().map(|error| &error["url"])), "/down");
    assert_eq!(paths(errors["robotsBlocked"].as_array().unwrap()), "/closed");

    lab.ok(&["domain", "pause", A]);
    let waiting = post(client, "batch/scrape", json!({ "urls": [origin.url(A, "/new")] })).expect(200).json();
    let path = waiting["url"].as_str().unwrap();
    assert_eq!(client.get(path).json()["status"], "scraping");
    assert_eq!(client.request("DELETE", path).send().expect(200).json()["status"], "cancelled");
    assert_eq!(client.get(path).json()["status"], "cancelled");
    post(client, "scrape", json!({ "url": origin.url(A, "/new"), "timeout": 500 })).expect(408);
    assert!(lab.json(&["jobs"]).as_array().unwrap().iter().all(|job| job["state"] != "running"));
}

fn a_batch_accounts_for_each_url_that_redirects(_: &Lab, client: &Client) {
    let origin = site();
    let urls = [origin.url(A, "/to-down"), origin.url(A, "/to-mail"), origin.urls(A, 2).join("\n")];
    let started = post(client, "batch/scrape", json!({ "urls": urls }));
    let job = started.json();
    assert_eq!(job["invalidURLs"], json!([urls[2]]));

    let pages = pages(client, started);

    assert_eq!(paths(pages.iter().map(|page| &page["metadata"]["sourceURL"])), "/to-mail");
    assert!(pages[0]["warning"].as_str().unwrap().contains("not followed"));
    let errors = client.get(&format!("{}/errors", job["url"].as_str().unwrap())).expect(200).json();
    assert_eq!(errors["errors"][0]["url"], urls[0]);
}

fn a_seed_keeps_its_query_when_those_of_links_are_ignored(_: &Lab, client: &Client) {
    let origin =
        Origin::start(&[A], |hit| hit.is_page().then(|| Reply::html("<a href=/other?from=item>x</a>")));
    let crawl = json!({ "url": origin.url(A, "/item?id=7"), "crawlEntireDomain": true, "ignoreQueryParameters": true, "sitemap": "skip" });

    pages(client, post(client, "crawl", crawl));

    assert_eq!(origin.paths(), ["/item?id=7", "/other"]);
}

fn a_map_lists_what_it_had_no_time_to_fetch(lab: &Lab, client: &Client) {
    let origin = Origin::start(&[A], |hit| {
        let entries: String = (0..300).map(|number| format!("<url><loc>/tea/{number}</loc></url>")).collect();
        Some(match hit.path.as_str() {
            "/robots.txt" => Reply::text("Sitemap: /map.xml"),
            "/map.xml" => Reply::of("text/xml", format!("<urlset>{entries}</urlset>")),
            _ => Reply::html("<title>Tea</title>"),
        })
    });
    lab.ok(&["domain", "set", A, "--rate", "10"]);
    let map = |options| {
        post(client, "map", merged(json!({ "url": origin.url(A, "/"), "timeout": 8000 }), options))
            .expect(200)
            .json()
    };
    let all = map(json!({}));
    assert_eq!(all["links"].as_array().unwrap().len(), 301);
    assert_eq!(all["links"][0], json!({ "url": origin.url(A, "/"), "title": "Tea" }));
    assert_within_budget(&origin.hits(), 10.0, 1, 10);
    assert_eq!(
        paths(
            map(json!({ "search": "TEA/299" }))["links"].as_array().unwrap().iter().map(|link| &link["url"])
        ),
        "/tea/299"
    );
    assert_eq!(map(json!({ "limit": 3 }))["links"].as_array().unwrap().len(), 3);
}

#[test]
fn a_program_stays_inside_its_tier_and_sees_only_its_own_jobs() {
    let origin = Origin::start(&[A], |hit| Some(Reply::tree(hit.number()?, 50)));
    let (fleet, client) =
        serving(json!({ "limit": "7/1h", "max_pages": 5, "modes": ["html"] }), json!({}), 1);
    let url = origin.url(A, "/0");
    let refused = post(&client, "crawl", json!({ "url": url, "limit": 6 })).expect(403).json();
    assert!(refused["error"].as_str().unwrap().contains("at most 5"), "{refused}");
    post(&client, "scrape", json!({ "url": url, "formats": ["screenshot"] })).expect(403);

    let started = post(&client, "crawl", json!({ "url": url, "crawlEntireDomain": true }));
    client.named(&fleet, "other").get(started.json()["url"].as_str().unwrap()).expect(404);
    assert_eq!((pages(&client, started).len(), client.remaining()), (5, 2));
    assert_eq!([(); 3].map(|()| post(&client, "scrape", json!({ "url": url })).status), [200, 200, 429]);
}

#[test]
fn a_page_that_needs_its_scripts_is_rendered_and_can_be_pictured() {
    let page = "<div id=app></div><script>app.innerHTML = '<h1>Made by a script</h1>'</script>";
    let origin = Origin::start(&[A], move |hit| (hit.path == "/").then(|| Reply::html(page)));
    turns::take_two_cores();
    let mut lab = Lab::quick(json!({ "browser": { "tabs": 1 } }));
    let (_server, client) = super::serve(&mut lab);

    let page =
        post(&client, "scrape", json!({ "url": origin.url(A, "/"), "formats": ["markdown", "screenshot"] }))
            .expect(200)
            .json();
    assert_eq!(page["data"]["markdown"], "# Made by a script");
    assert!(page["data"]["screenshot"].as_str().unwrap().starts_with("data:image/png;base64,iVBOR"));
}
