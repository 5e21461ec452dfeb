//! The ways out of a job that sick sites hold up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::prelude::*;
use crate::support::records::assert_one_each;

in_both_modes!(
    filters_choose_what_is_retried_and_the_other_records_stay,
    a_retry_fetches_what_max_time_left_and_the_links_that_came_late,
    a_job_that_was_cancelled_before_it_began_is_retried_one_domain_at_a_time,
);

/// Runs it to its end, in either mode.
fn retry(lab: &Lab, job: &str, options: &[&str], count: &str) {
    lab.run(&[&["retry", job], options].concat()).says(&format!("has {count} to fetch"));
    lab.run(&["wait", job]);
}

fn filters_choose_what_is_retried_and_the_other_records_stay(lab: &Lab) {
    let origin = Origin::start(&[A, B], |hit| {
        let status = if hit.path == "/gone" { 404 } else { 500 };
        (hit.is_page() && hit.nth == 1).then(|| Reply::status(status))
    });
    let urls = [origin.urls(A, 2), origin.urls(B, 2), vec![origin.url(A, "/gone")]].concat();
    let job = lab.job(&urls, &[]);
    let statuses = || {
        let records = lab.export(&job);
        assert_one_each(&records, &urls);
        Vec::from_iter(urls.iter().map(|url| record_of(&records, url).status.unwrap()))
    };

    retry(lab, &job, &["--domain", B], "2 more URLs");
    assert_eq!(statuses(), [500, 500, 200, 200, 404]);
    retry(lab, &job, &["--status", "4xx"], "1 more URL");
    retry(lab, &job, &["--url", "/1$"], "1 more URL");
    assert_eq!(statuses(), [500, 200, 200, 200, 200]);
    let status = lab.status(&job);
    assert_eq!([&status["failed"], &status["fetched"], &status["problems"][0]["count"]], [1, 4, 1]);
    retry(lab, &job, &[], "1 more URL");
    assert_eq!((statuses(), origin.pages().len()), (vec![200; 5], 10));
}

fn a_retry_fetches_what_max_time_left_and_the_links_that_came_late(lab: &Lab) {
    let origin = Origin::start(&[A, B], |hit| (hit.path == "/").then(|| Reply::links(["/late"]).after(5.0)));
    lab.ok(&["domain", "pause", B]);
    let seeds = [vec![origin.url(A, "/")], origin.urls(B, 2)].concat();
    let job = lab.job(&seeds, &["--max-time", "3s"]);
    assert_eq!(lab.status(&job)["stopped_by"], "max_time");
    lab.ok(&["domain", "resume", B]);

    // A busy machine may need more than one round of that length.
    wait_until("the last round", PATIENCE, || {
        lab.run(&["retry", &job]);
        lab.run(&["wait", &job]);
        lab.status(&job)["stopped_by"].is_null()
    });

    assert_all_fetched(&lab.export(&job), &[seeds, vec![origin.url(A, "/late")]].concat());
}

fn a_job_that_was_cancelled_before_it_began_is_retried_one_domain_at_a_time(lab: &Lab) {
    let origin = Origin::start(&[A, B], |hit| (hit.path == "/").then(|| Reply::links(["/below"])));
    let order = |order| [A, B].map(|host| lab.ok(&["domain", order, host]));
    order("pause");
    let job = lab.enqueue(&[A, B].map(|host| origin.url(host, "/")), &["--depth", "all"]);
    lab.ok(&["cancel", &job]);
    order("resume");
    let urls = |host| vec![origin.url(host, "/"), origin.url(host, "/below")];

    retry(lab, &job, &["--domain", A], "1 more URL");
    assert_all_fetched(&lab.export_part(&job), &urls(A));
    retry(lab, &job, &["--domain", B], "1 more URL");
    assert_all_fetched(&lab.export(&job), &[urls(A), urls(B)].concat());
    retry(lab, &job, &[], "0 more URLs");
}

#[test]
fn a_cancel_loses_no_url_wherever_it_waits_and_a_healed_site_is_probed_at_once() {
    for shards in [1, 2] {
        let is_sick = Arc::new(AtomicBool::new(true));
        let sick = is_sick.clone();
        let origin = Origin::start(&[A, B, C], move |hit| {
            let reply = match hit.host.as_str() {
                A => Reply::status(429),
                B => Reply::status(500),
                _ => Reply::page().after(20.0),
            };
            (hit.is_page() && sick.load(Ordering::Relaxed)).then_some(reply)
        });
        let hour = json!({ "base": "1h", "cap": "1h" });
        let fleet = Fleet::idle(json!({
            "shards": shards, "backlog_window": "2kB", "budget": { "rate": 500 },
            "retry": { "refused": hour, "transient": hour },
        }))
        .with(1, 1);
        let urls = [origin.urls(A, 200), origin.urls(B, 200), origin.urls(C, 3)].concat();
        let job = fleet.enqueue(&urls, &[]);
        wait_until("two pauses, and a request in flight", PATIENCE, || {
            let pauses = |host| fleet.json(&["audit", host])["pauses"] != json!([]);
            pauses(A) && pauses(B) && fleet.json(&["domain", "show", C])["open"] != 0
        });
        fleet.ok(&["cancel", &job]);
        is_sick.store(false, Ordering::Relaxed);

        retry(&fleet, &job, &[], "403 more URLs");

        assert_all_fetched(&fleet.export(&job), &urls);
        fleet.ok(&["delete", &job]);
        assert!(!fleet.store().join("jobs").join(&job).exists());
    }
}

#[test]
fn a_retry_waits_for_retry_after() {
    let origin =
        Origin::start(&[A], |hit| hit.is_page().then(|| Reply::status(429).header("retry-after", "3000")));
    let fleet = Fleet::idle(json!({ "retry": { "refused": { "attempts": 1 } } })).with(1, 1);
    let job = fleet.job(&origin.urls(A, 1), &[]);
    fleet.ok(&["retry", &job]);
    wait_until("the pause in the time left", PATIENCE, || {
        fleet.status(&job)["seconds_left"].as_u64() > Some(2900)
    });
    assert_eq!(origin.pages().len(), 1);
}
