//! One URL of a large job is found, and retried, without the others being read or copied.

use std::fs;
use std::path::PathBuf;

use crate::support::prelude::*;

in_both_modes!(a_url_is_found_in_its_own_file_and_a_retry_copies_no_record);

fn files(lab: &Lab, job: &str, ending: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(lab.store().join("jobs").join(job)).unwrap().map(|entry| entry.unwrap().path());
    all.filter(|path| path.to_str().unwrap().ends_with(ending)).collect()
}

fn a_url_is_found_in_its_own_file_and_a_retry_copies_no_record(lab: &Lab) {
    let origin = Origin::start(&[A], |hit| match (hit.path.as_str(), hit.nth) {
        ("/robots.txt", _) => Some(Reply::text("User-agent: *\nDisallow: /p/")),
        ("/flaky", 1) => Some(Reply::status(500)),
        _ => None,
    });
    let [flaky, last] = ["/flaky", "/last"].map(|path| origin.url(A, path));
    let urls = [vec![flaky.clone()], origin.urls(A, 2500), vec![last.clone()]].concat();
    lab.ok(&["domain", "set", A, "--rate", "100000", "--burst", "1000"]);
    let job = lab.job(&urls, &[]);
    wait_until("the index", PATIENCE, || !files(lab, &job, "job.json").is_empty());
    let before = files(lab, &job, ".gz");

    lab.ok(&["retry", &job]);

    assert_eq!(tally(&lab.finish(&job)), "2 fetched: 200, 2500 skipped: robots");
    wait_until("the second summary", PATIENCE, || files(lab, &job, "job.json").len() == 2);
    lab.ok(&["gc"]);
    assert_eq!((before.len(), files(lab, &job, ".gz").len(), lab.export(&job).len()), (3, 4, urls.len()));
    for file in before.iter().filter(|file| !file.to_str().unwrap().contains("000000002000")) {
        fs::write(file, "damaged").unwrap();
    }
    assert_eq!(lab.ok(&["cat", &job, &last]), Reply::PAGE);
    lab.run(&["cat", &job, &origin.url(A, "/never")]).exits(1).says("has no record");
    assert_eq!(lab.json(&["why", &flaky])["record"]["attempts"], 2);
}
