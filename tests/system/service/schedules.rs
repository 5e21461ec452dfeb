//! Schedules.

use std::fs;

use crate::support::prelude::*;

const YEARLY: [&str; 2] = ["--cron", "0 0 1 1 *"];

/// As if it had been added so long ago that it has missed decades of runs.
pub(crate) fn backdate(lab: &Lab, namespace: &str) {
    let path = lab.store().join(format!("schedules/{namespace}/teas.json"));
    let mut stored: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    stored["content"]["created"] = 0.into();
    fs::write(path, stored.to_string()).unwrap();
}

pub(crate) fn runs(lab: &Lab) -> Vec<Value> {
    lab.json(&["jobs", "--name", "teas"]).as_array().unwrap().clone()
}

#[test]
fn missed_runs_are_made_up_once_by_one_of_three_schedulers_and_none_starts_beside_the_last() {
    let origin = Origin::plain(&[A]);
    let mut fleet = Fleet::idle(json!({}));
    fleet.ok(&[
        &["schedule", "add", "teas", &origin.url(A, "/"), "--max-age", "0s", "--keep", "0s"],
        &YEARLY[..],
    ]
    .concat());
    backdate(&fleet, &fleet.setting("namespace"));
    fleet.add(3, 0);
    wait_until("the first run", PATIENCE, || !runs(&fleet).is_empty());
    fleet.run(&["schedule", "run", "teas"]).exits(1).says("has not ended");
    fleet.add(0, 1);
    fleet.finish("teas");
    let listed = &fleet.json(&["schedule", "list"])[0];
    assert_eq!(
        (runs(&fleet).len(), origin.pages().len(), &listed["last_job"]),
        (1, 1, &runs(&fleet)[0]["id"])
    );
    assert!(listed["next_at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap() > jiff::Timestamp::now());

    let second = fleet.ok(&["schedule", "run", "teas"]);
    wait_until(
        "--keep to leave the last run",
        PATIENCE,
        || matches!(&runs(&fleet)[..], [only] if only["id"] == second),
    );
    fleet.ok(&["schedule", "remove", "teas"]);
    assert_eq!(fleet.json(&["schedule", "list"]), json!([]));
}

#[test]
fn serve_runs_them_too() {
    let origin = Origin::plain(&[A]);
    let lab =
        Lab::quick(json!({ "api": { "listen": format!("127.0.0.1:{}", crate::support::ports::free()) } }));
    let add =
        |options: &[&str]| lab.run(&[&["schedule", "add", "teas", &origin.url(A, "/")], options].concat());
    add(&["--cron", "daily"]).exits(2).says("five fields");
    add(&["--cron", "0 0 30 2 *"]).exits(2).says("no time that will come");
    add(&[YEARLY, ["--timezone", "Paris"]].concat()).exits(2).says("Europe/Paris");
    add(&[YEARLY, ["-H", "X-Token: 1"]].concat()).exits(2).says("keeps no credential");
    add(&YEARLY).exits(0);
    add(&YEARLY).exits(1).says("first remove it");
    backdate(&lab, "mosey");
    let _server = lab.spawn(&["serve"]);
    wait_until("the run", PATIENCE, || runs(&lab).first().is_some_and(|job| job["fetched"] == 1));
}

#[test]
fn a_run_that_was_chosen_and_never_started_is_started_and_one_that_has_gone_is_not() {
    for (is_started, expected) in [(false, 1), (true, 0)] {
        let (origin, mut fleet) = (Origin::plain(&[A]), Fleet::idle(json!({})));
        fleet.ok(&[&["schedule", "add", "teas", &origin.url(A, "/")], &YEARLY[..]].concat());
        let job = mosey_frontier::new_job_id();
        let folder = fleet.store().join("schedule-runs").join(fleet.setting("namespace"));
        fs::create_dir_all(&folder).unwrap();
        let run = json!({ "version": 2, "content": { "job": job, "at": 0, "is_started": is_started } });
        fs::write(folder.join("teas.000000000000.json"), run.to_string()).unwrap();
        fleet.add(1, 0);
        fleet.run(&["schedule", "run", "teas"]).exits(expected);
        assert_eq!(runs(&fleet).iter().filter(|run| run["id"] == json!(job)).count(), expected as usize);
    }
}
