//! `jobs`, `retry`, `delete`, `gc` and `completions`.

mod foreign_files;
mod permissions;

use crate::support::prelude::*;
use crate::support::{archive, process};

in_both_modes!(
    retry_fetches_only_the_failed_urls_in_the_same_job_with_its_options,
    retry_asks_for_a_credential_again,
    a_job_is_listed_until_it_is_deleted_and_a_running_one_is_not_deleted,
);

/// Returns its one job.
fn copy_released_store(lab: &Lab) -> String {
    let golden = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/system/formats/golden/store-1");
    process::run(lab.command("cp", &["-r", golden, "mosey-data"])).exits(0);
    process::run(lab.command("chmod", &["-R", "go=rX", "mosey-data"])).exits(0);
    process::run(lab.command("ls", &["mosey-data/jobs"])).exits(0).text()
}

fn retry_fetches_only_the_failed_urls_in_the_same_job_with_its_options(lab: &Lab) {
    let origin = Origin::start(&[A], |hit| match (hit.path.as_str(), hit.nth) {
        ("/", _) => Some(Reply::links(["fine", "flaky"])),
        ("/flaky", 1 | 2) => Some(Reply::status(500)),
        ("/flaky", _) => Some(Reply::links(["/", "behind", "excluded", "http://elsewhere.test/"])),
        _ => None,
    });
    let job = lab.job(&[origin.url(A, "/")], &["--exclude", "excluded"]);
    let retry = || {
        origin.paths_during(|| {
            assert_eq!(lab.run(&["retry", &job]).text(), job);
            lab.finish(&job)
        })
    };
    assert_eq!(retry(), ["/flaky"]);
    assert_eq!(retry(), ["/behind", "/flaky"]);
    assert_eq!(retry(), [""; 0]);
    let records = lab.export(&job);
    assert_all_fetched(&records, &["/", "/fine", "/flaky", "/behind"].map(|path| origin.url(A, path)));
    assert_eq!((record_of(&records, "/flaky").attempts, &lab.status(&job)["failed"]), (3, &json!(0)));
}

fn retry_asks_for_a_credential_again(lab: &Lab) {
    let origin = Origin::start(&[A], |hit| (hit.is_page() && hit.nth == 1).then(|| Reply::status(500)));
    let job = lab.job(&origin.urls(A, 1), &["-H", "Cookie: old"]);
    lab.run(&["retry", &job]).exits(1).says("--header 'cookie: ");
    lab.ok(&["retry", &job, "-H", "Cookie: new"]);
    assert_eq!(tally(&lab.finish(&job)), "1 fetched: 200");
    assert_eq!(origin.pages()[1].headers["cookie"], "new");
}

#[test]
fn retry_keeps_more_records_than_a_file_holds() {
    let origin =
        Origin::start(&[A], |hit| (hit.number() == Some(7) && hit.nth == 1).then(|| Reply::status(500)));
    let lab = Lab::new(json!({ "budget": { "rate": 5000 }, "retry": { "transient": { "attempts": 1 } } }));
    let urls = origin.urls(A, 1100);
    let job = lab.job(&urls, &["--no-bodies"]);
    lab.ok(&["retry", &job]);
    lab.ok(&["gc"]);
    assert_all_fetched(&lab.export(&job), &urls);
}

fn a_job_is_listed_until_it_is_deleted_and_a_running_one_is_not_deleted(lab: &Lab) {
    let origin = Origin::plain(&[A, B]);
    lab.ok(&["domain", "pause", B]);
    let (done, running) = (lab.job(&origin.urls(A, 1), &[]), lab.enqueue(&origin.urls(B, 1), &[]));
    let listed =
        || lab.json(&["jobs"]).as_array().unwrap().iter().map(|job| job["id"].clone()).collect::<Vec<_>>();
    assert_eq!(listed(), [json!(running), json!(done)]);
    assert!(lab.ok(&["jobs"]).ends_with(&origin.urls(A, 1)[0]));
    lab.run(&["delete", &running]).exits(1).says("mosey cancel");
    lab.ok(&["delete", &done]);
    assert_eq!(listed(), [json!(running)]);
    lab.run(&["export", &done]).exits(1).says("there is no job");
}

#[test]
fn gc_frees_only_what_no_record_points_to() {
    let (origin, lab) = (Origin::plain(&[A, B]), Lab::quick(json!({})));
    let [first, other, cached] = [A, B, A].map(|host| lab.job(&origin.urls(host, 2), &[]));
    let files_after = |command: &[&str]| (lab.ok(command), archive::files(&lab.store()).len()).1;
    assert_eq!([files_after(&["delete", &first]), files_after(&["delete", &other])], [2, 2]);
    assert_eq!([files_after(&["gc", "--dry-run"]), files_after(&["gc", "--older-than", "30d"])], [2, 1]);
    archive::assert_bodies_are_stored(&lab.store(), &lab.export(&cached));
    assert_eq!(files_after(&["gc", "--older-than", "0s"]), 0);
    assert_eq!(tally(&lab.crawl(&origin.urls(A, 2), &[])), "2 fetched: 200");
}

#[test]
fn gc_during_a_crawl_that_uses_the_cache_leaves_every_record_its_body() {
    let origin = Origin::plain(&[A]);
    let mut fleet = Fleet::idle(json!({ "budget": { "rate": 300 } })).with(1, 1);
    let urls = origin.urls(A, 300);
    let old = fleet.job(&urls, &[]);
    // Only a file that has been closed can go.
    fleet.workers[0].signal(Signal::TERM);
    fleet.workers.remove(0).wait(PATIENCE).exits(0);
    fleet.ok(&["delete", &old]);
    let job = fleet.enqueue(&urls, &[]);
    let _worker = fleet.spawn(&["worker"]);
    wait_until("the job's end", PATIENCE, || {
        fleet.ok(&["gc"]);
        fleet.status(&job)["state"] == "done"
    });
    let records = fleet.export(&job);
    assert_eq!(records.len(), urls.len());
    archive::assert_bodies_are_stored(&fleet.store(), &records);
}

#[test]
fn bash_completes_a_command() {
    let lab = Lab::bare();
    lab.write("mosey.bash", lab.ok(&["completions", "bash"]));
    let script =
        "source mosey.bash; COMP_WORDS=(mosey ex) COMP_CWORD=1; _mosey mosey ex mosey; echo $COMPREPLY";
    assert_eq!(process::run(lab.command("bash", &["-c", script])).text(), "export");
}

#[test]
fn retry_takes_no_more_pages_than_the_job_may() {
    for limit in ["--max-pages", "--max-pages-per-domain"] {
        let origin = Origin::start(&[A], |hit| match (hit.number()?, hit.nth) {
            (1, 1) => Some(Reply::status(500)),
            (page, _) => Some(Reply::tree(page, 100)),
        });
        let lab = Lab::quick(json!({ "retry": { "transient": { "attempts": 1 } } }));
        let job = lab.job(&origin.urls(A, 1), &[limit, "4"]);
        lab.ok(&["retry", &job]);
        assert_eq!(tally(&lab.export(&job)), "4 fetched: 200");
    }
}
