//! Real clients: Scrapy with the example middleware, and schemathesis.

use std::fs;
use std::path::Path;

use super::serving;
use crate::support::prelude::*;
use crate::support::process::{self, Process};
use crate::support::proxy::{Break, Proxy};

/// Installs the example's package, and runs its spider from a folder that has no other copy of it.
/// Scrapy's retries are off, so a request that fails once is lost.
fn start_scrapy(lab: &Lab, api: &str, key: &str, seed: &str) -> Process {
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/scrapy");
    let mut pip = lab.command(process::tool("clients", "pip").to_str().unwrap(), &["install"]);
    pip.args(["--no-index", "--no-build-isolation", "--no-deps", "--target", "packages"]).arg(&example);
    process::run(pip).exits(0);
    lab.write("spider.py", fs::read(example.join("spider.py")).unwrap());

    let mut scrapy = lab.command(process::tool("clients", "scrapy").to_str().unwrap(), &["runspider"]);
    scrapy.env("PYTHONPATH", lab.path("packages"));
    scrapy.args(["spider.py", "-L", "WARNING", "-s", "RETRY_ENABLED=0", "-a", &format!("url={seed}")]);
    scrapy.args(["-s", &format!("MOSEY_API={api}"), "-s", &format!("MOSEY_KEY={key}")]);
    Process::spawn(scrapy)
}

#[test]
fn scrapy_and_workers_together_stay_inside_one_budget() {
    // Scrapy uses a permit however late it gets the processor.
    turns::take_two_cores();
    let origin = Origin::start(&[A], |hit| Some(Reply::tree(hit.number()?, 60).after(0.05)));
    let (fleet, client) =
        serving(json!({ "permits": true }), json!({ "budget": { "rate": 10, "concurrency": 2 } }), 2);
    let api = format!("http://127.0.0.1:{}", client.port);
    let mut scrapy = start_scrapy(&fleet, &api, &client.key, &origin.url(A, "/scrapy/0"));
    origin.await_hits(2);

    let job = fleet.enqueue(&origin.urls(A, 60), &[]);
    assert_all_fetched(&fleet.finish(&job), &origin.urls(A, 60));
    scrapy.wait(PATIENCE).exits(0);

    let (hits, is_scrapys) = (origin.hits(), |hit: &&Hit| hit.path.starts_with("/scrapy/"));
    assert_eq!(hits.iter().filter(is_scrapys).count(), 60);
    assert_between(
        "Scrapy's share of 60 requests",
        hits[20..80].iter().filter(is_scrapys).count() as f64,
        10.0..=50.0,
    );
    assert_within_budget(&hits, 10.0, 1, 2);
    assert_eq!(fleet.json(&["audit", A])["requests"], hits.len());
}

#[test]
fn scrapy_waits_out_an_outage_and_a_paused_domain_while_it_crawls_another() {
    // Each page of B leads to the next, and to more pages of A than Scrapy's CONCURRENT_REQUESTS.
    let origin = Origin::start(&[A, B], |hit| {
        let next = (hit.number()? + 1) % 10;
        let links = (0..40).map(|n| hit.url_on(A, &format!("/p/{n}")));
        Some(Reply::links(links.chain([hit.url_on(B, &format!("/p/{next}"))])).after(0.02))
    });
    let (fleet, client) = serving(json!({ "permits": true }), json!({ "budget": { "concurrency": 2 } }), 0);
    fleet.ok(&["domain", "pause", A]);
    let api = Proxy::to(&format!("http://127.0.0.1:{}", client.port));
    api.fail(Break::Cut);

    let mut scrapy = start_scrapy(&fleet, &api.url(), &client.key, &origin.url(B, "/p/0"));
    wait_until("Scrapy to miss the API", PATIENCE, || scrapy.stderr().contains("Requests wait for mosey"));
    assert_eq!(origin.count(), 0);
    api.heal();

    wait_until("B's pages, and its robots.txt", PATIENCE, || origin.on(B).len() >= 11);
    assert!(origin.on(A).is_empty());
    fleet.ok(&["domain", "resume", A]);
    scrapy.wait(PATIENCE).exits(0);

    for (host, pages) in [(A, 40), (B, 10)] {
        let hits = origin.on(host);
        assert!(hits.iter().all(|hit| hit.nth == 1), "{host}: a page was fetched twice");
        assert_eq!(hits.len(), pages + 1, "{host}");
        assert!(peak_concurrency(&hits) <= 2, "{host}: too many requests at once");
        // Only its release tells mosey a request's status.
        assert_eq!(fleet.json(&["audit", host])["results"], json!({ "200": pages, "404": 1 }));
    }
}

/// With no worker, the URLs that it makes up are never fetched.
#[test]
fn schemathesis_finds_no_server_error_and_no_mismatch() {
    let tier = json!({ "limit": "1000000/1h", "max_jobs": 1000, "max_priority": 1000, "max_pages": 1_u64 << 52, "permits": true });
    let (fleet, client) = serving(tier, json!({ "budget": { "rate": 1000, "concurrency": 1000 } }), 0);
    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,\
                  response_schema_conformance,negative_data_rejection,ignored_auth,use_after_free";
    let (document, key) =
        (format!("http://127.0.0.1:{}/openapi.json", client.port), format!("X-API-Key: {}", client.key));
    let args = [
        "run",
        &document,
        "-H",
        &key,
        "--checks",
        checks,
        "--seed",
        "1",
        "--max-examples",
        "15",
        "--suppress-health-check",
        "all",
    ];
    let run = fleet.command(process::tool("clients", "schemathesis").to_str().unwrap(), &args);
    assert!(Process::spawn(run).wait(10.0 * PATIENCE).exits(0).text().contains("Tested: 14"));
}
