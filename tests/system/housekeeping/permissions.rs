//! Which users of the machine can read a store.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::copy_released_store;
use crate::support::lab::MOSEY;
use crate::support::prelude::*;
use crate::support::process::{self, Process};

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().mode() & 0o777
}

fn make_folder(path: &Path, mode: u32) {
    fs::create_dir_all(path).unwrap();
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// What lies below a folder, leaving out what is inside folders that `enters` refuses.
fn below(folder: &Path, enters: fn(&Path) -> bool) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() && enters(&path) {
            found.extend(below(&path, enters));
        }
        found.push(path);
    }
    found
}

fn modes_below(folder: &Path) -> BTreeSet<u32> {
    below(folder, |_| true).iter().map(|path| mode(path)).collect()
}

/// Leaves an ended job, and a crawl that waits with its database open.
fn crawl_with_umask(lab: &Lab, umask: &str) -> Process {
    let origin = Origin::plain(&[A]);
    let spawn = |args: &[&str]| {
        let script = format!(r#"umask {umask}; exec "$@""#);
        Process::spawn(lab.command("sh", &[&["-c", &script, "sh", MOSEY], args].concat()))
    };
    spawn(&["crawl", &origin.url(A, "/")]).wait(PATIENCE).exits(0);
    spawn(&["domain", "pause", A]).wait(PATIENCE).exits(0);
    let crawl = spawn(&["crawl", &origin.url(A, "/"), "-H", "Authorization: Bearer hunter2"]);
    wait_until("the crawl to wait", PATIENCE, || crawl.stderr().contains("is paused"));
    assert!(["wal", "shm"].iter().all(|end| lab.store().join(format!("frontier.sqlite-{end}")).exists()));
    crawl
}

#[test]
fn a_new_store_is_private_whatever_the_umask() {
    let lab = Lab::quick(json!({}));

    let _crawl = crawl_with_umask(&lab, "000");

    assert_eq!(mode(&lab.store()), 0o700);
    assert_eq!(modes_below(&lab.store()), [0o600, 0o700].into());
}

#[test]
fn a_store_in_a_folder_that_was_there_is_private_and_the_folder_stays_as_it_was() {
    for folder_mode in [0o755, 0o777] {
        let lab = Lab::quick(json!({}));
        let earlier = lab.store().join("warc");
        make_folder(&lab.store(), folder_mode);
        make_folder(&earlier, 0o755);

        let _crawl = crawl_with_umask(&lab, "022");

        assert_eq!([mode(&lab.store()), mode(&earlier)], [folder_mode, 0o755]);
        let ours = below(&lab.store(), |_| true).into_iter().filter(|path| *path != earlier);
        assert_eq!(ours.map(|path| mode(&path)).collect::<BTreeSet<_>>(), [0o600, 0o700].into());
    }
}

#[test]
fn a_folder_that_its_group_may_write_to_is_shared_with_that_group_whatever_the_umask() {
    let lab = Lab::quick(json!({}));
    make_folder(&lab.store(), 0o775);

    let _crawl = crawl_with_umask(&lab, "077");

    assert_eq!(modes_below(&lab.store()), [0o660, 0o770].into());
}

#[test]
fn a_fleets_store_is_private() {
    let origin = Origin::plain(&[A]);
    let mut fleet = Fleet::idle(json!({})).with(1, 1);
    let job = fleet.job(&origin.urls(A, 1), &[]);
    wait_until("the job's summary", PATIENCE, || fleet.store().join(format!("jobs/{job}/job.json")).exists());
    fleet.schedulers.clear();

    assert_eq!(modes_below(&fleet.store()), [0o600, 0o700].into());
}

#[test]
fn a_store_that_others_can_read_is_closed_to_them_when_it_is_opened() {
    let lab = Lab::quick(json!({}));
    copy_released_store(&lab);
    lab.ok(&["enqueue", "http://127.0.0.1:1/", "-H", "Authorization: Bearer hunter2"]);
    lab.write("mosey-data/notes.txt", "not mosey's");
    process::run(lab.command("chmod", &["-R", "go=rX", "mosey-data"])).exits(0);

    lab.ok(&["jobs"]);

    let mut readable = below(&lab.store(), |folder| mode(folder) & 0o011 != 0);
    readable.retain(|path| mode(path) & 0o044 != 0);
    assert_eq!(readable, [lab.store().join("notes.txt")]);
}
