//! A machine that runs short of files or disk.

use crate::support::origin::addresses;
use crate::support::prelude::*;
use crate::support::process;

const MOSEY: &str = env!("CARGO_BIN_EXE_mosey");

#[test]
fn with_few_open_files_no_healthy_url_fails() {
    let hosts = addresses(150);
    let origin = Origin::slow(&hosts, 1.0);
    let lab = Lab::quick(json!({ "retry": { "transient": { "attempts": 1 } } }));
    let urls: Vec<_> = hosts.iter().map(|host| origin.url(host, "/p/0")).collect();
    let crawl = lab.command("prlimit", &["--nofile=128:128", MOSEY, "crawl", "--from", &lab.list(&urls)]);
    assert_all_fetched(&lab.export(&process::run(crawl).exits(0).text()), &urls);
}

#[test]
fn delete_and_gc_free_a_full_disk() {
    let origin = Origin::start(&[A], |hit| {
        hit.is_page().then(|| Reply::of("image/png", Vec::from_iter((0..200_000).map(|_| fastrand::u8(..)))))
    });
    let lab = Lab::quick(json!({ "store": "disk/store" }));
    let script = "mkdir disk; mount -t tmpfs -o size=8m none disk; job=$($0 crawl $1)
        cat /dev/zero > disk/a || true; $0 delete $job
        cat /dev/zero > disk/b || true; $0 gc";
    let freed =
        process::run(lab.command("unshare", &["-rm", "sh", "-ec", script, MOSEY, &origin.url(A, "/")]));
    freed.exits(0).says("No space left").says("1 WARC file");
}

#[test]
fn a_delete_that_was_killed_leaves_the_other_commands_working_and_can_be_repeated() {
    let origin = Origin::plain(&[A]);
    let lab = Lab::quick(json!({}));
    let kept = lab.job(&origin.urls(A, 1), &[]);
    let halved = lab.job(&[origin.url(A, "/other")], &[]);
    for file in std::fs::read_dir(lab.store().join("jobs").join(&halved)).unwrap().map(Result::unwrap) {
        if file.file_name() != "job.json" {
            std::fs::remove_file(file.path()).unwrap();
        }
    }
    assert!(lab.ok(&["jobs"]).contains("records are missing"));
    assert!(lab.ok(&["why", &origin.url(A, "/p/0")]).contains(&kept));
    lab.ok(&["delete", &halved]);
    assert!(!lab.ok(&["jobs"]).contains(&halved));
}

#[test]
fn status_without_a_job_says_what_each_job_waits_for() {
    let origin = Origin::start(&[A], |hit| hit.is_page().then(|| Reply::status(500)));
    let lab = Lab::quick(json!({ "retry": { "transient": { "base": "1h" } } }));
    let _crawl = lab.spawn(&["crawl", &origin.url(A, "/p/0")]);
    origin.await_hits(2);
    wait_until("the cause in `status`", PATIENCE, || {
        lab.ok(&["status"]).lines().any(|line| line.starts_with("  ") && line.contains("500"))
    });
}
