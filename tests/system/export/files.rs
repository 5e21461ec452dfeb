//! What `-o` does to a file that is there, and how an export says that it is partial.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use crate::support::lab::MOSEY;
use crate::support::prelude::*;
use crate::support::{process, records};

fn crawled(pages: usize) -> (Origin, Lab) {
    let origin = Origin::start(&[A], |hit| hit.is_page().then(|| Reply::html("word ".repeat(2000))));
    let lab = Lab::quick(json!({}));
    lab.job(&origin.urls(A, pages), &[]);
    (origin, lab)
}

fn read(lab: &Lab, name: &str) -> String {
    fs::read_to_string(lab.path(name)).unwrap()
}

fn temporary_files(folder: &Path) -> usize {
    let names = folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    names.filter(|name| name.to_string_lossy().starts_with(".mosey-")).count()
}

fn shell(lab: &Lab, script: &str) -> process::Output {
    process::run(lab.command("sh", &["-c", script, MOSEY]))
}

#[test]
fn an_export_that_fails_keeps_the_old_file_and_makes_no_new_one() {
    let (_origin, lab) = crawled(2);
    fs::rename(lab.store().join("warc"), lab.path("elsewhere")).unwrap();
    for options in
        [&["old.jsonl", "--body", "text"][..], &["old.csv", "--body", "text", "--follow"], &["old.warc"]]
    {
        lab.write(options[0], "yesterday");
        lab.run(&[&["export", "-o"], options].concat()).exits(1);
        assert_eq!(read(&lab, options[0]), "yesterday");
    }
    lab.run(&["export", "-o", "new.warc"]).exits(1);
    assert!(!lab.path("new.warc").exists());
    assert_eq!(temporary_files(&lab.path("")), 0);
}

#[test]
fn a_disk_with_no_room_leaves_the_old_file_and_the_old_markdown() {
    let origin =
        Origin::start(&[A], |hit| hit.is_page().then(|| Reply::html("word ".repeat(400_000)).gzipped()));
    let lab = Lab::quick(json!({}));
    lab.job(&[origin.url(A, "/page")], &[]);
    let folder = format!("md/{A}_{}", origin.port);
    for (options, file) in
        [("--body text -o old.jsonl", "old.jsonl"), ("--format markdown -o md", &format!("{folder}/page.md"))]
    {
        shell(&lab, &format!("$0 export {options}")).exits(0);
        let whole = read(&lab, file);
        // No file may grow past 1 MiB.
        shell(&lab, &format!("trap '' XFSZ; ulimit -f 2048; $0 export {options}"))
            .exits(1)
            .says("cannot write to");
        assert!(read(&lab, file) == whole, "{file} was cut");
    }
    assert_eq!(temporary_files(&lab.path("")) + temporary_files(&lab.path(&folder)), 0);
}

#[test]
fn a_replaced_file_keeps_its_permissions_and_its_symlink_and_a_new_one_obeys_the_umask() {
    let (_origin, lab) = crawled(2);
    let mode = |name| lab.path(name).metadata().unwrap().permissions().mode() & 0o777;
    lab.write("real", "yesterday");
    fs::set_permissions(lab.path("real"), Permissions::from_mode(0o640)).unwrap();
    symlink("real", lab.path("link")).unwrap();
    symlink("absent", lab.path("dangling")).unwrap();

    shell(&lab, "umask 002; $0 export -o link && $0 export -o dangling").exits(0);

    assert!(lab.path("link").is_symlink() && lab.path("dangling").is_symlink());
    assert_eq!([mode("real"), mode("absent")], [0o640, 0o664]);
    assert_eq!(["real", "absent"].map(|name| records::parse(&read(&lab, name)).len()), [2, 2]);
}

#[test]
fn a_pipe_or_an_open_descriptor_is_written_to_in_place() {
    let (_origin, lab) = crawled(2);
    assert_eq!(lab.ok(&["export", "-o", "/dev/stdout"]).lines().count(), 2);
    assert_eq!(shell(&lab, "mkfifo pipe; cat pipe & $0 export -o pipe; wait").text().lines().count(), 2);
    shell(&lab, "{ echo first; $0 export -o /dev/stdout; echo last; } >> log").exits(0);
    assert_eq!(read(&lab, "log").lines().count(), 4);
    lab.run(&["export", "-o", "/dev/full"]).exits(1).says("cannot write to /dev/full");
}

#[test]
fn following_fills_a_new_file_as_it_goes_and_an_interrupt_keeps_an_old_one() {
    let origin = Origin::plain(&[A, B]);
    let lab = Lab::quick(json!({}));
    lab.ok(&["domain", "pause", B]);
    let _crawl = lab.spawn(&["crawl", &origin.url(A, "/"), &origin.url(B, "/")]);
    origin.await_hits(2);
    lab.write("old", "yesterday");
    let mut exports = ["old", "new"].map(|name| lab.spawn(&["export", "--follow", "-o", name]));
    wait_until("both exports to write", PATIENCE, || {
        temporary_files(&lab.path("")) == 1 && lab.path("new").metadata().is_ok_and(|file| file.len() > 0)
    });

    for export in &mut exports {
        export.signal(Signal::INT);
        export.wait(PATIENCE).exits(1).says("interrupted");
    }

    assert_eq!(read(&lab, "old"), "yesterday");
    assert_eq!(records::parse(&read(&lab, "new")).len(), 1);
    assert_eq!(temporary_files(&lab.path("")), 0);
}

#[test]
fn the_export_of_an_unfinished_or_cancelled_job_has_its_records_and_exits_3() {
    let origin = Origin::plain(&[A, B]);
    let lab = Lab::quick(json!({}));
    lab.ok(&["domain", "pause", B]);
    let mut crawl = lab.spawn(&["crawl", &origin.url(A, "/"), &origin.url(B, "/")]);
    origin.await_hits(2);
    wait_until("a record", PATIENCE, || {
        !lab.run(&["export"]).exits(3).says("is unfinished").stdout.is_empty()
    });

    crawl.kill();
    lab.run(&["export", "--follow"]).exits(3).says("is unfinished");

    lab.ok(&["cancel"]);
    lab.run(&["export", "-o", "part.jsonl"]).exits(3).says("was cancelled");
    assert_eq!(tally(&records::parse(&read(&lab, "part.jsonl"))), "1 fetched: 200");

    lab.write("good.jsonl", "yesterday's");
    lab.run(&["export", "-o", "good.jsonl"]).exits(3).says("good.jsonl is left as it was");
    assert_eq!(read(&lab, "good.jsonl"), "yesterday's");
}

#[test]
fn the_export_of_a_job_that_met_its_own_limit_says_so_and_exits_0() {
    let (origin, lab) = crawled(2);
    assert_eq!(lab.run(&["export"]).exits(0).stderr, "");
    lab.job(&origin.urls(A, 2), &["--max-pages", "1"]);
    lab.run(&["export"]).exits(0).says("partial");
}
