//! A tenant gets nothing of another's, or of the operator's.

use super::{Client, serving};
use crate::support::prelude::*;

fn scrape(client: &Client, url: &str, options: &str) -> Value {
    client.get(&format!("/api/scrape?url={url}{options}")).expect(200).json()
}

fn with_credential(lent: bool) -> Value {
    let headers = json!({ "Authorization": "operator", "Accept-Language": "de" });
    json!({ "browser": { "tabs": 1 }, "domains": { A: { "headers": headers, "lend_credentials": lent } } })
}

#[test]
fn a_cached_page_or_redirect_serves_only_whoever_fetched_it() {
    let origin = Origin::start(&[A], |hit| match hit.path.as_str() {
        "/old" => Some(Reply::redirect(301, "/new")),
        "/new" if hit.headers.contains_key("if-none-match") => Some(Reply::status(304)),
        "/new" => Some(Reply::text(&format!("visitor {}", hit.nth)).header("etag", "\"same\"")),
        _ => None,
    });
    let (fleet, ann) = serving(json!({}), json!({}), 1);
    let bob = ann.named(&fleet, "bob");
    let url = origin.url(A, "/old");
    fleet.crawl(std::slice::from_ref(&url), &[]);

    let pages = [&ann, &bob, &ann].map(|client| scrape(client, &url, ""));

    assert_eq!(pages.each_ref().map(|page| &page["body"]), ["visitor 2", "visitor 3", "visitor 2"]);
    assert_eq!(pages.each_ref().map(|page| &page["outcome"]), ["fetched", "fetched", "cached"]);
    assert_eq!(origin.at("/old").len(), 3);
    assert_eq!(tally(&fleet.crawl(&[url], &[])), "1 cached: 200, 1 cached: 301");
}

#[test]
fn what_only_a_deleted_job_had_reaches_no_other_tenant() {
    let origin = Origin::start(&[A], |hit| (hit.nth > 1).then(|| Reply::status(404)));
    let (fleet, ann) = serving(json!({}), json!({}), 1);
    let url = origin.url(A, "/valid-once");
    let job = scrape(&ann, &url, "")["job"].as_str().unwrap().to_owned();
    ann.request("DELETE", &format!("/api/jobs/{job}")).send().expect(204);
    assert_eq!(scrape(&ann.named(&fleet, "bob"), &url, "")["status"], 404);
}

#[test]
fn a_rendered_session_and_its_scripts_stay_with_their_tenant() {
    let origin = Origin::start(&[A], |hit| match hit.path.as_str() {
        "/welcome" => Some(Reply::links(["/account"]).header("set-cookie", "session=ann")),
        "/account" => Some(Reply::html("<script src=/me.js></script>")),
        "/me.js" => Some(Reply::of(
            "text/javascript",
            format!("document.title = 'visit {} ' + document.cookie", hit.nth),
        )),
        _ => None,
    });
    let (fleet, ann) = serving(json!({}), json!({ "browser": { "tabs": 1 } }), 1);
    let job = ann.start(json!({ "urls": [origin.url(A, "/welcome")], "depth": 1, "mode": "javascript" }));
    assert_eq!(record_of(&fleet.finish(&job), "/account").title.as_deref(), Some("visit 1 session=ann"));

    let titles = ["bob", "cat"].map(|name| {
        scrape(&ann.named(&fleet, name), &origin.url(A, "/account"), "&mode=javascript")["title"].clone()
    });

    assert_eq!(titles, ["visit 2", "visit 3"]);
}

#[test]
fn a_domains_credential_goes_with_a_tenants_requests_only_if_it_is_lent() {
    for lent in [false, true] {
        let origin =
            Origin::start(&[A], |hit| (hit.path == "/").then(|| Reply::html("<script src=a.js></script>")));
        let (_fleet, client) = serving(json!({}), with_credential(lent), 1);

        scrape(&client, &origin.url(A, "/"), "&mode=javascript");

        assert_eq!(origin.paths(), ["/", "/a.js"]);
        for hit in origin.hits() {
            assert_eq!(hit.headers.contains_key("authorization"), lent, "{hit:?}");
            assert_eq!(hit.headers["accept-language"], "de");
        }
    }
}

#[test]
fn a_page_that_was_fetched_with_a_lent_credential_is_not_served_once_the_loan_has_ended() {
    let origin = Origin::start(&[A], |hit| {
        Some(Reply::text(hit.headers.get("authorization").map_or("guest", String::as_str)))
    });
    let (mut fleet, client) = serving(json!({}), with_credential(true), 1);
    assert_eq!(scrape(&client, &origin.url(A, "/"), "")["body"], "operator");

    fleet.workers[0].signal(Signal::TERM);
    fleet.workers.remove(0).wait(PATIENCE).exits(0);
    fleet.configure(with_credential(false));
    fleet.add(0, 1);

    assert_eq!(scrape(&client, &origin.url(A, "/"), "")["body"], "guest");
}

#[test]
fn the_operator_and_the_tenants_each_obey_the_robots_txt_that_they_are_given() {
    let (fleet, client) = serving(json!({}), with_credential(false), 1);
    for operator_is_first in [true, false] {
        let origin = Origin::start(&[A], |hit| {
            let rule = if hit.headers.contains_key("authorization") { "/0" } else { "/1" };
            (!hit.is_page()).then(|| Reply::text(&format!("User-agent: *\nDisallow: /p{rule}")))
        });
        let urls = origin.urls(A, 10);
        for is_operator in [operator_is_first, !operator_is_first, operator_is_first] {
            let job =
                if is_operator { fleet.enqueue(&urls, &[]) } else { client.start(json!({ "urls": urls })) };
            let records = fleet.finish(&job);
            let skipped = records.iter().filter(|record| record.verdict() == "skipped: robots");
            assert_eq!(Vec::from_iter(skipped.map(|record| &record.url)), [&urls[usize::from(!is_operator)]]);
        }
        // The tenants' is fetched again once the operator's has taken its place.
        assert_eq!(origin.at("/robots.txt").len(), if operator_is_first { 2 } else { 3 });
    }
}

#[test]
fn a_tenants_robots_txt_gets_past_a_redirect_that_has_to_wait_for_its_budget() {
    let origin = Origin::start(&[A, B], |hit| match (hit.host == A, hit.is_page()) {
        (true, false) if !hit.headers.contains_key("authorization") => {
            Some(Reply::redirect(302, &hit.url_on(B, "/rules")))
        }
        (false, true) => Some(Reply::text("User-agent: *\nDisallow: /")),
        _ => None,
    });
    let (fleet, client) = serving(json!({}), with_credential(false), 1);
    fleet.crawl(&origin.urls(A, 1), &[]);
    fleet.ok(&["domain", "pause", B, "--for", "3s"]);

    let records = fleet.finish(&client.start(json!({ "urls": origin.urls(A, 1) })));

    assert_eq!((tally(&records).as_str(), origin.at("/robots.txt").len()), ("1 skipped: robots", 2));
}

#[test]
fn the_crawl_delay_that_only_tenants_are_given_holds() {
    let origin = Origin::start(&[A], |hit| {
        let is_for_tenant = !hit.is_page() && !hit.headers.contains_key("authorization");
        is_for_tenant.then(|| Reply::text("User-agent: *\nCrawl-delay: 600"))
    });
    let (fleet, client) = serving(json!({}), with_credential(false), 1);
    fleet.crawl(&[origin.url(A, "/first")], &[]);

    let urls = origin.urls(A, 5);
    let job = client.start(json!({ "urls": urls }));

    wait_until("the delay", PATIENCE, || {
        urls.iter().any(|url| fleet.ok(&["why", url, "--job", &job]).contains("Crawl-delay"))
    });
    assert!(origin.paths().len() <= 2, "{:?}", origin.paths());
}

#[test]
fn a_name_lists_the_operators_jobs_unless_a_key_is_given() {
    let origin = Origin::plain(&[A]);
    let (fleet, ann) = serving(json!({}), json!({}), 1);
    let urls = origin.urls(A, 1);
    let own = fleet.enqueue(&urls, &["--name", "teas"]);
    let of_tenant = ann.start(json!({ "urls": urls, "name": "teas" }));
    let listed = |options: &[&str]| {
        let jobs = fleet.json(&[&["jobs", "--name", "teas"], options].concat());
        Vec::from_iter(jobs.as_array().unwrap().iter().map(|job| job["id"].clone()))
    };
    assert_eq!([listed(&[]), listed(&["--key", "one"])], [[json!(own)], [json!(of_tenant)]]);
}
