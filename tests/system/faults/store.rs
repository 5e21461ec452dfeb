//! A store that takes no more, or is not there.

use std::fs;

use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

use super::{Crawl, PAGES, fleet};
use crate::support::archive;
use crate::support::lab::MOSEY;
use crate::support::prelude::*;
use crate::support::process::Process;

const COMPLAINT: &str = "cannot use the store";

/// A fleet whose writes fail with an error, and not a signal, at the limit on file size.
fn limitable_fleet() -> Fleet {
    let mut fleet = fleet(json!({}));
    let start =
        |role| Process::spawn(fleet.command("sh", &["-c", r#"trap '' XFSZ; exec "$0" "$1""#, MOSEY, role]));
    (fleet.schedulers, fleet.workers) = (vec![start("scheduler")], vec![start("worker"), start("worker")]);
    fleet.await_everyone();
    fleet
}

/// With room for a few bytes, the write to a new file is torn and does not just fail.
fn set_disk_full(processes: &[Process], full: bool) {
    let usual = getrlimit(Resource::Fsize);
    let limit = if full { Rlimit { current: Some(40), ..usual } } else { usual };
    for process in processes {
        prlimit(Some(process.pid()), Resource::Fsize, limit).unwrap();
    }
}

#[test]
fn fetching_stops_while_the_store_is_full_and_goes_on_when_there_is_room() {
    let mut crawl = Crawl::on(limitable_fleet(), PAGES);
    // These need no links from pages that could not be stored, so only the store can stop them.
    let listed = Origin::plain(&[C]);
    let (urls, began) = (listed.urls(C, PAGES), now());
    let job = crawl.fleet.enqueue(&urls, &[]);
    listed.await_hits(5);

    set_disk_full(&crawl.fleet.workers, true);
    set_disk_full(&crawl.fleet.schedulers, true);
    listed.await_silence(3.0);

    assert!(listed.count() < PAGES - 20, "{} pages in {:.0} s", listed.count(), now() - began);
    archive::assert_bodies_are_stored(&crawl.fleet.store(), &crawl.fleet.export_part(&crawl.job));
    assert!(crawl.fleet.workers.iter().any(|worker| worker.stderr().contains(COMPLAINT)));

    set_disk_full(&crawl.fleet.workers, false);
    set_disk_full(&crawl.fleet.schedulers, false);
    crawl.assert_recovers();
    assert_all_fetched(&crawl.fleet.finish(&job), &urls);
    archive::assert_valid(&crawl.fleet.store());
}

#[test]
fn records_that_the_scheduler_cannot_store_are_kept_until_it_can() {
    let mut crawl = Crawl::on(limitable_fleet(), PAGES);

    set_disk_full(&crawl.fleet.schedulers, true);
    wait_until("word of the store", PATIENCE, || crawl.fleet.schedulers[0].stderr().contains(COMPLAINT));
    hold(2.0);
    set_disk_full(&crawl.fleet.schedulers, false);

    crawl.assert_recovers();
}

#[test]
fn no_record_is_written_and_fetching_stops_while_the_store_is_unreachable() {
    let origin = Origin::plain(&[A]);
    let fleet = fleet(json!({})).with(1, 2);
    let (folder, aside) = (fleet.store().join("warc"), fleet.path("aside"));
    fs::create_dir_all(&folder).unwrap();
    fs::rename(&folder, &aside).unwrap();
    fs::write(&folder, "a file where the folder was").unwrap();
    let urls = origin.urls(A, PAGES);

    let job = fleet.enqueue(&urls, &[]);
    wait_until("word of the store", PATIENCE, || {
        fleet.workers.iter().any(|w| w.stderr().contains(COMPLAINT))
    });
    origin.await_silence(3.0);

    assert!(origin.count() < PAGES - 20, "{} pages were fetched with nowhere to go", origin.count());
    let status = fleet.status(&job);
    assert_eq!(status["waiting"], PAGES);
    assert!(!status["waiting_for"].as_array().unwrap().is_empty(), "no reason is given: {status}");

    fs::remove_file(&folder).unwrap();
    fs::rename(&aside, &folder).unwrap();
    let records = fleet.finish(&job);
    assert_all_fetched(&records, &urls);
    archive::assert_bodies_are_stored(&fleet.store(), &records);
}

#[test]
fn a_page_is_not_asked_for_again_until_temporary_files_can_be_written() {
    let origin = Origin::start(&[A], |hit| hit.is_page().then(|| Reply::text(&"x".repeat(1 << 20))));
    let mut fleet = fleet(json!({}));
    let folder = fleet.path("temporary");
    fleet.set_variable("TMPDIR", &folder);
    fleet.add(1, 1);

    let job = fleet.enqueue(&origin.urls(A, 1), &[]);
    wait_until("the reason in `status`", PATIENCE, || {
        fleet.status(&job)["waiting_for"].to_string().contains("no worker is ready")
    });
    // Longer than the URL's own delay.
    origin.await_silence(11.0);
    assert_eq!(origin.pages().len(), 1);

    fs::create_dir(&folder).unwrap();
    assert_all_fetched(&fleet.finish(&job), &origin.urls(A, 1));
}
