//! Streams and schedules.

use std::collections::BTreeSet;
use std::fs;

use super::{KEY, dashboard, listening, request};
use crate::support::prelude::*;

#[test]
fn streams_and_schedules_come_and_go_and_a_last_run_leads_to_its_job() {
    let origin = Origin::plain(&[A]);
    let fleet = listening(json!({})).with(1, 1);
    let mut page = dashboard(&fleet);
    assert_eq!(page.text("#streams") + &page.text("#schedules"), "");

    let queue = fleet.ok(&["stream", "create", "pages"]);
    let times = ["--cron", "0 0 29 2 *", "--timezone", "Europe/Paris"];
    fleet.ok(&[&["schedule", "add", "teas", &origin.url(A, "/")], &times[..]].concat());
    let job = fleet.ok(&["schedule", "run", "teas"]);

    for words in [&queue, "0 messages waiting · read by 1 scheduler"] {
        page.await_text("#streams", words);
    }
    for words in ["teas", "0 0 29 2 * in Europe/Paris", "next at 20", &job, "done"] {
        page.await_text("#schedules", words);
    }
    page.click("#schedules a");
    page.await_text("#job .facts", "teas · 1 fetched");
    page.click("#job .close");

    page.call(
        "Emulation.setDeviceMetricsOverride",
        json!({ "width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": true }),
    );
    assert_eq!(page.eval("document.documentElement.scrollWidth"), 360, "a phone must not scroll sideways");

    fleet.ok(&["stream", "delete", "pages"]);
    fleet.ok(&["schedule", "remove", "teas"]);
    wait_until("both to go", PATIENCE, || (page.text("#streams") + &page.text("#schedules")).is_empty());
}

#[test]
fn a_damaged_schedule_is_named_and_the_rest_of_the_page_goes_on() {
    let fleet = listening(json!({})).with(1, 0);
    fleet.ok(&["schedule", "add", "teas", &format!("http://{A}/"), "--cron", "0 0 29 2 *"]);
    let folder = fleet.store().join("schedules").join(fleet.setting("namespace"));
    fs::write(folder.join("broken.json"), "{").unwrap();
    let mut page = dashboard(&fleet);

    page.await_text("#schedules .complaint", "broken.json in the store is malformed");
    page.await_text("#schedules .rows", "teas");
    assert_eq!(page.text("#link"), "live");
}

#[test]
fn the_store_is_read_at_its_own_pace_however_often_the_view_is_asked_for() {
    let fleet = listening(json!({ "api": { "operator_key": KEY } })).with(1, 0);
    let mut reads = BTreeSet::new();
    let began = now();

    wait_until("a second read", PATIENCE, || {
        reads.extend(request(&fleet, "GET", "view").send().json()["standing"]["at"].as_i64());
        reads.len() == 2
    });

    assert!(now() - began >= 5.0);
}
