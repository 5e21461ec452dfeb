//! Embedded mode is stopped or killed, and `mosey resume` finishes the job.

use std::fs;
use std::io::Write;

use crate::support::archive;
use crate::support::prelude::*;

const RATE: f64 = 40.0;

fn lab() -> Lab {
    Lab::new(json!({ "budget": { "rate": RATE }, "fetch": { "timeout": "2s" } }))
}

fn tree(pages: usize, seconds: f64) -> Origin {
    Origin::start(&[A], move |hit| Some(Reply::tree(hit.number()?, pages).after(seconds)))
}

#[test]
fn a_crawl_killed_again_and_again_is_finished_by_resume() {
    let (origin, lab) = (tree(150, 0.03), lab());
    let mut process = lab.spawn(&["crawl", &origin.url(A, "/p/0")]);

    // The first two deaths come during robots.txt and the seed.
    for requests in [1, 2, 7, 30, 13, 25] {
        origin.await_more(requests);
        process.kill();
        process = lab.spawn(&["resume"]);
    }

    let records = lab.export(&process.wait(PATIENCE).exits(0).text());
    assert_all_fetched(&records, &origin.urls(A, 150));
    assert_within_budget(&origin.hits(), RATE, 1, 10);
    archive::assert_bodies_are_stored(&lab.store(), &records);
    archive::assert_valid(&lab.store());
}

#[test]
fn a_kill_during_start_up_leaves_a_store_that_works() {
    let origin = tree(3, 0.0);
    let seed = origin.url(A, "/p/0");

    for milliseconds in [2, 5, 10, 15, 20, 30, 45, 70] {
        let lab = lab();
        let mut crawl = lab.spawn(&["crawl", &seed]);
        hold(f64::from(milliseconds) / 1000.0);
        crawl.kill();

        // Once its id is printed the job exists; before that the user starts again.
        let id = crawl.stdout();
        let job = if id.is_empty() { lab.ok(&["crawl", &seed]) } else { lab.ok(&["resume", id.trim()]) };
        assert_all_fetched(&lab.export(&job), &origin.urls(A, 3));
    }
}

#[test]
fn a_torn_warc_tail_harms_no_reader() {
    let (origin, lab) = (tree(60, 0.0), lab());
    let mut crawl = lab.spawn(&["crawl", &origin.url(A, "/p/0")]);
    origin.await_hits(20);
    crawl.kill();
    let job = crawl.stdout().trim().to_owned();
    for path in archive::files(&lab.store()) {
        let half_a_record = &fs::read(&path).unwrap()[..100];
        fs::File::options().append(true).open(&path).unwrap().write_all(half_a_record).unwrap();
    }

    assert!(lab.ok(&["cat", &job, &origin.url(A, "/p/0")]).starts_with(Reply::PAGE));
    assert_eq!(lab.ok(&["resume"]), job);

    let records = lab.export(&job);
    assert_all_fetched(&records, &origin.urls(A, 60));
    archive::assert_bodies_are_stored(&lab.store(), &records);
    archive::assert_valid(&lab.store());
}

#[test]
fn ctrl_c_and_sigterm_drain_and_pause_the_job() {
    let (origin, lab) = (tree(60, 0.3), lab());
    let mut process = lab.spawn(&["crawl", &origin.url(A, "/p/0")]);

    for signal in [Signal::INT, Signal::TERM] {
        origin.await_more(10);
        process.signal(signal);
        let job = process.wait(PATIENCE).exits(1).says("mosey resume").text();

        assert!(origin.hits().iter().all(|hit| hit.status.is_some()), "a request was abandoned");
        assert_eq!(lab.store().join("open").read_dir().unwrap().count(), 0, "a WARC file was left open");
        let status = lab.status(&job);
        assert_eq!((&status["state"], &status["fetched"]), (&json!("paused"), &json!(origin.pages().len())));
        process = lab.spawn(&["resume"]);
    }

    assert_all_fetched(&lab.export(&process.wait(PATIENCE).exits(0).text()), &origin.urls(A, 60));
    assert_eq!(origin.pages().len(), 60);
}

#[test]
fn a_sites_retry_after_outlives_the_process_that_was_told() {
    let refusal = || Reply::status(429).header("retry-after", "4");
    let origin = Origin::start(&[A], move |hit| (hit.path == "/p/0" && hit.nth == 1).then(refusal));
    let lab = Lab::new(json!({ "retry": { "refused": { "base": "100ms" } } }));
    let urls = origin.urls(A, 1);
    let mut crawl = lab.spawn(&["crawl", &urls[0]]);
    origin.await_hits(2);
    origin.await_silence(1.0);

    crawl.kill();
    assert_all_fetched(&lab.export(&lab.ok(&["resume"])), &urls);

    let pages = origin.pages();
    assert_between("the wait", pages[1].start - pages[0].end, 3.99..=PATIENCE);
}
