//! A secret in a URL is in its record, and in nothing else that mosey shows.

use std::fs;

use crate::api::serving;
use crate::support::prelude::*;

in_both_modes!(no_command_shows_a_secret_that_the_record_keeps);

/// A page that names a private feed and links to a redirect, which leads to a failure.
fn site() -> Origin {
    Origin::start(&[A], |hit| match hit.path.split('?').next()? {
        "/" => Some(Reply::html(
            r#"<link rel="alternate" type="application/rss+xml" href="/feed?key=hunter2">
            <a href="/moved?sid=hunter2">more</a>"#,
        )),
        "/moved" => Some(Reply::redirect(302, "/broken?page=2&token=hunter2")),
        "/broken" => Some(Reply::status(500)),
        _ => None,
    })
}

#[track_caller]
fn assert_redacted(shown: &str) {
    assert!(shown.contains("=REDACTED") && !shown.contains("hunter2"), "{shown}");
}

fn no_command_shows_a_secret_that_the_record_keeps(lab: &Lab) {
    let origin = site();
    let crawl = lab.run(&["crawl", &origin.url(A, "/?password=hunter2")]).exits(3).says("offers a feed");
    let job = crawl.text();
    assert_redacted(&crawl.stderr);

    let moved = origin.url(A, "/moved?sid=hunter2");
    let unknown = origin.url(A, "/unknown?token=hunter2");
    let commands: [&[&str]; 11] = [
        &["wait"],
        &["status", &job],
        &["status", &job, "--json"],
        &["jobs"],
        &["jobs", "--json"],
        &["why", &moved],
        &["why", &unknown],
        &["cat", &job, &unknown],
        &["cat", &job, &origin.url(A, "/broken?page=2&token=hunter2")],
        &["crawl", "http://127.0.0.1:port/?token=hunter2"],
        &["crawl", "--from", &lab.list(&["ftp://127.0.0.1/?token=hunter2".into()])],
    ];
    for command in commands {
        let output = lab.run(command);
        assert_redacted(&(output.text() + &output.stderr));
    }
    let mut why = lab.json(&["why", &moved]);
    assert_eq!(why["record"].take()["url"], moved);
    assert_redacted(&why.to_string());
}

#[test]
fn a_stored_summary_has_no_secret_of_a_failed_url_and_one_that_has_is_redacted_when_it_is_shown() {
    let origin = site();
    let lab = Lab::quick(json!({ "retry": { "transient": { "attempts": 1 } } }));
    let job = lab.job(&[origin.url(A, "/broken?token=hunter2")], &[]);
    let path = lab.store().join(format!("jobs/{job}/job.json"));
    let summary = fs::read_to_string(&path).unwrap();
    assert_redacted(&summary);

    fs::write(path, summary.replace("REDACTED", "hunter2")).unwrap();
    fs::remove_file(lab.store().join("frontier.sqlite")).unwrap();

    assert_redacted(&lab.ok(&["status", &job]));
    assert_redacted(&lab.status(&job).to_string());
}

#[test]
fn the_apis_job_status_and_the_fleets_logs_have_no_secret() {
    let origin = site();
    let (fleet, client) = serving(json!({}), json!({ "retry": { "transient": { "attempts": 1 } } }), 1);
    let job = client.start(json!({ "urls": [origin.url(A, "/")], "depth": 1 }));
    fleet.finish(&job);
    wait_until("the failure in the log", PATIENCE, || fleet.workers[0].stderr().contains("failed:"));

    assert_redacted(&client.get(&format!("/api/jobs/{job}")).expect(200).text());
    assert_redacted(&client.get("/api/jobs").expect(200).text());
    assert_redacted(&(fleet.schedulers[0].stderr() + &fleet.workers[0].stderr()));
}
