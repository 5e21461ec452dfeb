//! One process and no servers.

use crate::support::lab::MOSEY;
use crate::support::prelude::*;
use crate::support::process::{self, Process};

/// Runs a crawl on a pseudo-terminal. All that it shows there arrives as stdout.
fn crawl_on_a_terminal(lab: &Lab, urls: &[String]) -> Process {
    let line = format!(r#"stty cols 120 rows 40; exec "$PROGRAM" crawl --from {}"#, lab.list(urls));
    let mut command =
        lab.command(process::installed("script").to_str().unwrap(), &["-qefc", &line, "/dev/null"]);
    command.env("PROGRAM", MOSEY).env("SHELL", "/bin/sh").env("TERM", "xterm");
    Process::spawn(command)
}

#[test]
fn a_first_crawl_needs_no_settings_file_and_says_where_its_results_are() {
    let origin = Origin::start(&[A], |hit| Some(Reply::tree(hit.number()?, 7)));
    let lab = Lab::bare();

    let crawl = lab.run(&["crawl", &origin.url(A, "/p/0"), "--contact", CONTACT]).exits(0).says("mosey-data");

    assert_all_fetched(&lab.export(&crawl.text()), &origin.urls(A, 7));
    assert_eq!(lab.ok(&["cat", &crawl.text(), &origin.url(A, "/p/6")]).matches("<a ").count(), 1);
    assert!(origin.hits().iter().all(|hit| hit.headers["user-agent"].contains(CONTACT)));
    assert_within_budget(&origin.hits(), 5.0, 1, 10);
}

#[test]
fn flags_set_the_rate_the_concurrency_and_the_store() {
    turns::take_two_cores();
    // The rate is what binds on A, and the concurrency on B.
    let origin =
        Origin::start(&[A, B], |hit| (hit.host == B && hit.is_page()).then(|| Reply::page().after(0.3)));
    let lab = Lab::bare();
    let list = lab.list(&[origin.urls(A, 60), origin.urls(B, 12)].concat());

    lab.ok(&["crawl", "--from", &list, "--rate", "30", "--concurrency", "2", "--store", "elsewhere"]);

    assert_within_budget(&origin.on(A), 30.0, 1, 2);
    assert_rate(&origin.on(A), 10.0..=32.0);
    assert_eq!(peak_concurrency(&origin.on(B)), 2);
    assert!(lab.path("elsewhere/warc").is_dir() && !lab.store().exists());
}

#[test]
fn a_variable_outranks_the_settings_file() {
    let origin = Origin::plain(&[A]);
    let lab = Lab::quick(json!({}));
    let mut crawl = lab.command(MOSEY, &["crawl", "--from", &lab.list(&origin.urls(A, 10))]);
    crawl.env("MOSEY_BUDGET__RATE", "10");

    process::run(crawl).exits(0);

    assert_within_budget(&origin.hits(), 10.0, 1, 10);
}

#[test]
fn a_store_that_is_being_crawled_can_be_read_but_not_crawled_from() {
    let origin = Origin::plain(&[A, B]);
    let lab = Lab::new(json!({ "budget": { "rate": 10 } }));
    let mut first = lab.spawn(&["crawl", "--from", &lab.list(&origin.urls(A, 1000))]);
    origin.await_hits(3);

    lab.run(&["crawl", &origin.url(B, "/")]).exits(1).says("mosey-data");

    let job = first.stdout().trim().to_owned();
    assert_eq!(lab.status(&job)["state"], "running");
    wait_until("records to export", PATIENCE, || !lab.export_part(&job).is_empty());
    assert!(first.is_alive() && origin.on(B).is_empty());
}

#[test]
fn a_crawl_can_be_cancelled_from_another_process() {
    let origin = Origin::plain(&[A]);
    let lab = Lab::new(json!({ "budget": { "rate": 10 } }));
    let mut crawl = lab.spawn(&["crawl", "--from", &lab.list(&origin.urls(A, 1000))]);
    origin.await_hits(3);

    lab.ok(&["cancel"]);

    let job = crawl.wait(PATIENCE).says("cancelled").text();
    assert_eq!(lab.status(&job)["state"], "cancelled");
}

#[test]
fn a_terminal_shows_progress_and_then_a_summary() {
    let origin = Origin::plain(&[A]);
    let lab = Lab::new(json!({ "budget": { "rate": 20 } }));
    let mut crawl = crawl_on_a_terminal(&lab, &origin.urls(A, 47));

    let shown = crawl.wait(PATIENCE).exits(0).text();

    assert!(shown.matches("\x1b[2K").count() > 2, "no line was redrawn: {shown:?}");
    let summary = shown.rsplit("\x1b[2K").next().unwrap();
    assert!(summary.contains("47") && summary.contains("mosey-data"), "{summary:?}");
}

#[test]
fn a_terminal_is_told_at_once_what_the_crawl_is_waiting_for() {
    let origin = Origin::start(&[A], |hit| hit.is_page().then(|| Reply::status(403)));
    let lab = Lab::quick(json!({ "retry": { "refused": { "base": "1h" } } }));
    let mut crawl = crawl_on_a_terminal(&lab, &origin.urls(A, 3));
    origin.await_hits(4);

    wait_until("word of the refusals", 10.0, || crawl.stdout().contains("refused with 403"));

    assert!(crawl.is_alive() && crawl.stdout().contains("next try"));
}

#[test]
fn output_that_is_not_a_terminal_has_no_control_codes() {
    let origin = Origin::plain(&[A]);
    let lab = Lab::new(json!({}));

    let crawl = lab.run(&["crawl", "--from", &lab.list(&origin.urls(A, 5))]).exits(0);

    assert!(!crawl.stderr.contains(['\x1b', '\r']), "{:?}", crawl.stderr);
    assert_eq!(crawl.text().lines().count(), 1, "stdout is the job's id alone");
}
