//! Real clients: Scrapy with the example middleware, and schemathesis.

use std::path::Path;

use super::serving;
use crate::support::prelude::*;
use crate::support::process::{self, Process};

#[test]
fn scrapy_and_workers_together_stay_inside_one_budget() {
    // Scrapy uses a permit however late it gets the processor.
    turns::take_two_cores();
    let origin = Origin::start(&[A], |hit| Some(Reply::tree(hit.number()?, 60).after(0.05)));
    let (fleet, client) =
        serving(json!({ "permits": true }), json!({ "budget": { "rate": 10, "concurrency": 2 } }), 2);
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/scrapy");
    let mut scrapy =
        fleet.command(process::tool("clients", "scrapy").to_str().unwrap(), &["runspider", "-L", "WARNING"]);
    scrapy
        .arg(example.join("spider.py"))
        .env("PYTHONPATH", &example)
        .args(["-a", &format!("url={}", origin.url(A, "/scrapy/0"))]);
    scrapy.args([
        "-s",
        &format!("MOSEY_API=http://127.0.0.1:{}", client.port),
        "-s",
        &format!("MOSEY_KEY={}", client.key),
    ]);
    let mut scrapy = Process::spawn(scrapy);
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
