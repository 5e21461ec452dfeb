//! What the page shows.

use std::net::TcpListener;

use super::{KEY, dashboard, listening};
use crate::support::lab::MOSEY;
use crate::support::prelude::*;
use crate::support::process::Process;
use crate::support::redis::Redis;

#[test]
fn a_live_crawl_shows_its_workers_progress_rates_and_pauses() {
    let origin = Origin::start(&[A, B], |hit| (hit.host == B && hit.is_page()).then(|| Reply::status(429)));
    let fleet = listening(json!({ "budget": { "rate": 8 }, "retry": { "refused": { "base": "10m" } } }));
    let fleet = fleet.with(1, 2);
    let mut page = dashboard(&fleet);

    let job = fleet.enqueue(&[origin.urls(A, 1990), origin.urls(B, 10)].concat(), &[]);

    page.await_text("#workers", "2");
    for words in [&job, "running", "of 2,000 URLs", " left", &format!("{B} refused with 429")] {
        page.await_text("#jobs", words);
    }
    page.await_that("document.querySelector('#jobs progress').value > 0");
    page.await_that("(rate => rate > 1 && rate < 16)(parseFloat(document.querySelector('#rate').innerText))");
    let (flowing, refusing) = (format!("[data-key='{A}']"), format!("[data-key='{B}']"));
    page.await_text(&flowing, "of 8/s");
    page.await_text(&refusing, "refusing");
    wait_until("the pause to be marked", PATIENCE, || page.count(&format!("{refusing} path.by-site")) == 1);
    let drawn = ["rate", "budget", "by-site"].map(|line| page.count(&format!("{flowing} path.{line}")));
    assert_eq!(drawn, [1, 1, 0]);

    page.call(
        "Emulation.setDeviceMetricsOverride",
        json!({ "width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": true }),
    );
    assert_eq!(page.eval("document.documentElement.scrollWidth"), 360, "a phone must not scroll sideways");
}

#[test]
fn a_failure_links_to_its_trace_and_its_job_stays_in_view() {
    let origin = Origin::start(&[A], |hit| hit.is_page().then(|| Reply::status(500)));
    let collector = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut fleet = listening(json!({
        "api": { "trace_url": "http://traces.test/trace/{trace_id}" }, "retry": { "transient": { "attempts": 1 } },
    }));
    let [scheduler, worker] = ["scheduler", "worker"].map(|role| {
        let mut command = fleet.command(MOSEY, &[role]);
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", collector.local_addr().unwrap()));
        Process::spawn(command)
    });
    (fleet.schedulers, fleet.workers) = (vec![scheduler], vec![worker]);
    fleet.await_everyone();
    let mut page = dashboard(&fleet);

    let job = fleet.enqueue(&origin.urls(A, 1), &[]);
    fleet.finish(&job);

    page.await_text("#failures", &origin.url(A, "/p/0"));
    assert!(page.text("#failures").contains("the site answered 500"));
    let record: Value = serde_json::from_str(&fleet.ok(&["export", &job])).unwrap();
    let link = format!("http://traces.test/trace/{}", record["trace_id"].as_str().unwrap());
    assert_eq!(page.eval("document.querySelector('#failures .trace a').href"), link);
    page.await_text("#jobs .badge", "done");
}

#[test]
fn an_idle_fleet_says_what_to_do_and_an_outage_says_what_is_down() {
    let mut redis = Redis::start();
    let mut fleet = listening(json!({ "redis": redis.url(), "api": { "operator_key": KEY } })).with(1, 0);
    let mut page = dashboard(&fleet);
    assert!(page.text("#obstacles").contains("start one with mosey worker"));
    assert!(page.text("#jobs").contains("mosey crawl URL"));

    redis.kill();
    page.await_text("#outage", "cannot reach Redis");
    redis.revive();
    page.await_text("#link", "live");
    assert_eq!(page.text("#outage"), "");

    fleet.schedulers[0].kill();
    page.await_text("#outage", "The scheduler does not answer");
    fleet.schedulers[0].start();
    page.await_text("#link", "live");
}

#[test]
fn of_100_000_domains_one_page_is_sent_and_any_can_be_looked_up() {
    // With no worker, none of these names is resolved.
    let redis = Redis::start();
    let fleet = listening(json!({ "redis": redis.url(), "backlog_window": "1GB" })).with(1, 0);
    let urls: Vec<_> = (0..100_000).map(|n| format!("http://site{n}.test/")).collect();
    fleet.spawn(&["enqueue", "--from", &fleet.list(&urls)]).wait(5.0 * PATIENCE).exits(0);
    let mut page = dashboard(&fleet);

    assert_eq!(page.text("#backlog"), "100,000");
    assert_eq!(page.count("#domains .rows > li"), 12);
    assert_between("the reply's bytes", page.view().len() as f64, 1000.0..=50_000.0);

    let first = page.text("#domains .name");
    page.click("#domains .pager :last-child");
    page.await_text("#domains .pager", "Page 2");
    assert!(!page.text("#domains .rows").contains(&first));

    page.enter("#lookup input", "https://www.site54321.test/any/page");
    page.await_text("#panel .facts", "1 URL waiting");
    assert_eq!(page.text("#panel h2"), "site54321.test");
}

#[test]
fn a_keys_usage_and_its_flag_appear() {
    let (fleet, client) = crate::api::serving(json!({ "limit": "4/1h" }), json!({}), 0);
    let mut page = dashboard(&fleet);
    client.start(json!({ "urls": ["http://127.0.7.1/1", "http://127.0.7.1/2"] }));
    page.await_text("#keys", "2 of 4 used");
    assert!(page.text("#keys").contains("flagged"));
}
