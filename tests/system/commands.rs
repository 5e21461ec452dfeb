//! What the commands print, and their exit statuses.

use std::io::Write;
use std::process::Stdio;

use crate::api::serving;
use crate::support::lab::MOSEY;
use crate::support::prelude::*;
use crate::support::process::Process;
use crate::support::records;

#[test]
fn status_counts_the_processes_and_forgets_those_that_are_gone() {
    let mut fleet = Fleet::idle(json!({})).with(2, 3);
    let counts = |fleet: &Fleet| ["schedulers", "workers"].map(|kind| fleet.json(&["status"])[kind].clone());
    assert_eq!(counts(&fleet), [2, 3]);

    fleet.schedulers[0].kill();
    fleet.workers[0].kill();

    wait_until("`status` to notice", 30.0, || counts(&fleet) == [1, 2]);
}

#[test]
fn status_follows_a_job_from_waiting_for_a_worker_to_its_outcomes() {
    let origin = Origin::start(&[A], |hit| match hit.path.as_str() {
        "/robots.txt" => Some(Reply::text("User-agent: *\nDisallow: /p/0")),
        "/p/1" | "/p/2" => Some(Reply::status(500)),
        _ => None,
    });
    let settings = json!({ "budget": { "rate": 100 }, "retry": { "transient": { "attempts": 1 } } });
    let mut fleet = Fleet::idle(settings).with(1, 0);
    let job = fleet.enqueue(&origin.urls(A, 6), &[]);
    let counts = |status: &Value| {
        ["accepted", "waiting", "fetched", "skipped", "failed"].map(|key| status[key].clone())
    };

    let before = fleet.status(&job);
    assert_eq!((&before["id"], &before["state"]), (&json!(job), &json!("running")));
    assert_eq!(counts(&before), [6, 6, 0, 0, 0]);
    assert!(before["waiting_for"].to_string().contains("worker"), "{before}");

    fleet.add(0, 1);
    fleet.run(&["wait", &job]).exits(3);

    let after = fleet.status(&job);
    assert_eq!((&after["state"], &after["stopped_by"]), (&json!("done"), &Value::Null));
    assert_eq!(counts(&after), [6, 0, 3, 1, 2]);
    let for_people = fleet.ok(&["status", &job]);
    assert!(for_people.contains(&job) && for_people.contains("done"), "{for_people}");
}

#[test]
fn status_estimates_the_time_left() {
    let origin = Origin::plain(&[A]);
    let fleet = Fleet::idle(json!({ "budget": { "rate": 10 } })).with(1, 1);

    let job = fleet.enqueue(&origin.urls(A, 1000), &[]);
    origin.await_hits(20);

    assert_between("the estimate", fleet.status(&job)["seconds_left"].as_f64().unwrap(), 50.0..=500.0);
}

#[test]
fn export_lists_records_in_the_order_they_settled_to_stdout_or_a_file() {
    // Each page links only to the one below it, so there is one possible order.
    let origin = Origin::start(&[A], |hit| Some(Reply::links([hit.number()?.saturating_sub(1).to_string()])));
    let fleet = Fleet::start(json!({ "budget": { "rate": 100 } }));
    let job = fleet.ok(&["crawl", &origin.url(A, "/p/11")]);

    let printed = fleet.ok(&["export", &job]);
    assert_eq!(fleet.ok(&["export", &job, "-o", "out.jsonl"]), "");

    let urls: Vec<_> = records::parse(&printed).into_iter().rev().map(|record| record.url).collect();
    assert_eq!(urls, origin.urls(A, 12));
    assert_eq!(std::fs::read_to_string(fleet.path("out.jsonl")).unwrap().trim(), printed);
}

#[test]
fn wait_and_export_mean_the_newest_job_when_none_is_named() {
    let origin = Origin::plain(&[A]);
    let fleet = Fleet::idle(json!({})).with(1, 1);
    fleet.crawl(&origin.urls_under(A, "/old/", 1), &[]);
    let urls = origin.urls(A, 5);
    fleet.enqueue(&urls, &[]);

    fleet.ok(&["wait"]);

    assert_all_fetched(&records::parse(&fleet.ok(&["export"])), &urls);
}

#[test]
fn a_tenants_job_is_never_meant_when_none_is_named() {
    let origin = Origin::plain(&[A, B]);
    let (fleet, client) = serving(json!({}), json!({}), 1);
    let shared = origin.url(A, "/shared");
    let only_theirs = origin.url(A, "/theirs");
    let tenants_job = || {
        let job = client.start(json!({ "urls": [&shared, &only_theirs] }));
        wait_until("its summary", PATIENCE, || fleet.store().join(format!("jobs/{job}/job.json")).exists());
        job
    };
    tenants_job();
    fleet.run(&["export"]).exits(1).says("there is no job yet");
    let own = fleet.job(std::slice::from_ref(&shared), &[]);
    let ended = tenants_job();
    fleet.ok(&["domain", "pause", B]);
    client.start(json!({ "urls": [origin.url(B, "/")] }));

    fleet.run(&["wait"]).exits(0).says(&own);
    assert_eq!(fleet.ok(&["export"]), fleet.ok(&["export", &own]));
    assert_eq!(fleet.json(&["why", &shared])["job"], own);
    fleet.run(&["why", &only_theirs]).exits(1).says("--job");
    assert_eq!(fleet.json(&["why", &only_theirs, "--job", &ended])["state"], "settled");
}

#[test]
fn the_newest_job_is_found_without_reading_each_job_of_a_tenant() {
    let origin = Origin::plain(&[A]);
    let (fleet, client) = serving(json!({}), json!({}), 1);
    let own = fleet.job(&origin.urls(A, 1), &[]);
    let older = mosey_frontier::new_job_id();
    let newer = client.start(json!({ "urls": origin.urls(A, 1) }));
    wait_until("its summary", PATIENCE, || fleet.store().join(format!("jobs/{newer}/job.json")).exists());
    let marks = fleet.store().join("tenants").read_dir().unwrap().next().unwrap().unwrap().path();
    std::fs::write(marks.join(older.as_str()), older.as_str()).unwrap();
    std::fs::create_dir(fleet.store().join(format!("jobs/{older}"))).unwrap();
    fleet.write(&format!("mosey-data/jobs/{older}/job.json"), "whatever reads this fails");

    fleet.run(&["wait"]).exits(0).says(&own);
}

#[test]
fn a_job_that_redis_has_lost_is_not_taken_for_the_users_own() {
    let origin = Origin::plain(&[A]);
    let fleet = Fleet::idle(json!({ "shards": 1 })).with(1, 1);
    let own = fleet.job(&origin.urls(A, 1), &[]);
    let lost = mosey_frontier::new_job_id();
    let records = |job: &str| fleet.store().join(format!("jobs/{job}/records-000000000000.jsonl.gz"));
    wait_until("its records", PATIENCE, || records(&own).exists());
    std::fs::create_dir(fleet.store().join(format!("jobs/{lost}"))).unwrap();
    std::fs::copy(records(&own), records(lost.as_str())).unwrap();

    fleet.run(&["export"]).exits(1).says(lost.as_str()).says("give the id");
    assert_eq!(fleet.export_part(lost.as_str()).len(), 1);
}

#[test]
fn crawl_exits_3_after_a_failed_url_or_without_any_page_and_otherwise_0() {
    let origin = Origin::start(&[A], |hit| match hit.path.as_str() {
        "/robots.txt" => Some(Reply::text("User-agent: *\nDisallow: /private")),
        "/broken" => Some(Reply::status(500)),
        "/missing" => Some(Reply::status(404)),
        _ => None,
    });
    let lab = Lab::quick(json!({ "retry": { "transient": { "attempts": 1 } } }));
    let [good, missing, private, broken] =
        ["/good", "/missing", "/private", "/broken"].map(|p| origin.url(A, p));

    lab.run(&["crawl", &good, &missing, &private]).exits(0);
    lab.run(&["crawl", &private]).exits(3);
    lab.run(&["crawl", &good, &broken]).exits(3);
}

#[test]
fn a_list_may_come_on_stdin_with_a_bom_comments_and_repeats() {
    let origin = Origin::plain(&[A]);
    let lab = Lab::quick(json!({}));
    let urls = origin.urls(A, 2);
    let mut command = lab.command(MOSEY, &["crawl", "--from", "-"]);
    command.stdin(Stdio::piped());
    let mut crawl = Process::spawn(command);

    write!(crawl.stdin(), "\u{feff}{0}\r\n\r\n# a comment\r\n  {1}  \r\n{1}#again", urls[0], urls[1])
        .unwrap();

    assert_all_fetched(&lab.export(&crawl.wait(PATIENCE).exits(0).text()), &urls);
}

#[test]
fn a_list_may_be_utf16_if_its_bom_says_so() {
    let origin = Origin::plain(&[A]);
    let lab = Lab::quick(json!({}));
    let urls = origin.urls(A, 2);
    let text = format!("\u{feff}{}\r\n", urls.join("\r\n"));
    lab.write("list.txt", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());

    assert_all_fetched(&lab.export(&lab.ok(&["crawl", "--from", "list.txt"])), &urls);
}

#[test]
fn ctrl_c_on_a_fleets_crawl_stops_only_the_waiting() {
    let origin = Origin::plain(&[A]);
    let fleet = Fleet::idle(json!({ "budget": { "rate": 10 } })).with(1, 1);
    let urls = origin.urls(A, 20);
    let mut crawl = fleet.spawn(&["crawl", "--from", &fleet.list(&urls)]);
    origin.await_hits(4);

    crawl.signal(Signal::INT);
    let job = crawl.wait(PATIENCE).text();

    assert_all_fetched(&fleet.finish(&job), &urls);
}

#[test]
fn fleets_in_different_namespaces_do_not_see_each_other() {
    let origin = Origin::plain(&[A]);
    let (without_workers, other) = (Fleet::idle(json!({})).with(1, 0), Fleet::idle(json!({})).with(1, 1));
    let stranded = without_workers.enqueue(&origin.urls_under(A, "/stranded/", 3), &[]);

    other.crawl(&origin.urls(A, 2), &[]);

    assert_eq!(origin.paths(), ["/p/0", "/p/1"]);
    other.run(&["status", &stranded]).exits(1).says(&stranded);
}

#[test]
fn the_allocator_has_its_settings_with_none_in_the_environment() {
    let mut lab = Lab::bare();
    lab.set_variable("_RJEM_MALLOC_CONF", "stats_print:true");

    lab.run(&["--version"]).exits(0).says("opt.dirty_decay_ms: 500").says("opt.tcache_max: 8192");
}

#[test]
fn status_shows_the_budget_that_the_next_embedded_crawl_will_have() {
    let lab = Lab::new(json!({ "budget": { "rate": 0.5 } }));
    lab.enqueue(&[Origin::plain(&[A]).url(A, "/")], &[]);

    assert_eq!(lab.json(&["status"])["domains"][0]["rate"], 0.5);
}

#[test]
fn config_check_notices_a_missing_file_of_proxies() {
    let lab = Lab::new(json!({ "network": { "proxy_file": "proxies.txt" } }));
    assert!(lab.run(&["config", "check"]).exits(1).text().contains("`network.proxy_file`: FAILED"));

    lab.write("proxies.txt", "http://127.0.0.1:3128");
    lab.ok(&["config", "check"]);
}
