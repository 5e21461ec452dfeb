//! Invariants of the design that no feature's or fault's test already shows.

use std::io::Write;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use crate::support::lab::MOSEY;
use crate::support::prelude::*;
use crate::support::process::Process;
use crate::support::redis::Redis;

#[test]
fn robots_txt_retries_and_redirects_all_pay_the_budget_and_none_is_hidden() {
    let origin = Origin::start(&[A], |hit| match (hit.number()? % 4, hit.nth) {
        // An HTTP client is tempted to resend by itself when a kept connection closes.
        (0, 1) => Some(Reply::raw("")),
        (1, 1) => Some(Reply::status(500)),
        (2, _) => Some(Reply::redirect(302, &format!("{}.html", hit.path))),
        _ => None,
    });
    let fleet =
        Fleet::start(json!({ "budget": { "rate": 8 }, "retry": { "transient": { "base": "10ms" } } }));

    let records = fleet.crawl(&origin.urls(A, 12), &[]);

    assert!(records.iter().all(|record| record.outcome == "fetched"), "{records:#?}");
    assert_eq!(records.iter().map(|record| record.attempts).sum::<u32>(), 21);
    assert_eq!(origin.count(), 1 + 21);
    assert_within_budget(&origin.hits(), 8.0, 1, 10);
}

#[test]
fn waiting_for_the_budget_is_neither_an_attempt_nor_part_of_the_timeout() {
    let origin = Origin::plain(&[A]);
    let fleet = Fleet::start(json!({
        "budget": { "rate": 0.7 },
        "fetch": { "timeout": "1s" },
        "retry": { "transient": { "attempts": 1 } },
    }));
    let urls = origin.urls(A, 3);

    let records = fleet.crawl(&urls, &[]);

    assert_all_fetched(&records, &urls);
    assert!(records.iter().all(|record| record.attempts == 1));
}

/// Starts `enqueue` on a list that stays open, with enough in it to fill any buffer.
fn open_ended(fleet: &Fleet, urls: &[String]) -> (Process, impl Write + use<>, String) {
    let mut command = fleet.command(MOSEY, &["enqueue", "--from", "-"]);
    command.stdin(Stdio::piped());
    let mut enqueue = Process::spawn(command);
    let mut list = enqueue.stdin();
    for url in urls.iter().cycle().take(20_000) {
        writeln!(list, "{url}").unwrap();
    }
    let listed = || fleet.json(&["status"])["jobs"][0]["id"].as_str().map(String::from);
    wait_until("the job in `status`", PATIENCE, || listed().is_some());
    let job = listed().unwrap();
    wait_until("the first URLs' records", PATIENCE, || fleet.status(&job)["fetched"] == urls.len());
    (enqueue, list, job)
}

#[test]
fn a_job_is_not_done_while_its_list_is_still_being_read() {
    let origin = Origin::plain(&[A]);
    let fleet = Fleet::idle(json!({ "budget": { "rate": 100 } })).with(1, 1);
    let urls = origin.urls(A, 6);
    let (mut enqueue, mut list, job) = open_ended(&fleet, &urls[..5]);

    hold(2.0);
    assert_eq!(fleet.status(&job)["state"], "running");
    writeln!(list, "{}", urls[5]).unwrap();
    drop(list);

    enqueue.wait(PATIENCE).exits(0);
    assert_all_fetched(&fleet.finish(&job), &urls);
}

#[test]
fn a_job_whose_enqueue_was_killed_ends_and_says_that_it_was_cut_short() {
    let origin = Origin::plain(&[A]);
    let fleet = Fleet::idle(json!({ "budget": { "rate": 100 } })).with(1, 1);
    let urls = origin.urls(A, 5);
    let (mut enqueue, _list, job) = open_ended(&fleet, &urls);

    enqueue.kill();

    fleet.run(&["wait", &job]).exits(3);
    assert_all_fetched(&fleet.export_part(&job), &urls);
    assert_eq!(fleet.status(&job)["stopped_by"], "intake_interrupted");
}

#[test]
fn keys_share_one_hash_tag_and_a_finished_job_leaves_redis() {
    let (origin, redis) = (Origin::plain(&[A]), Redis::start());
    let fleet =
        Fleet::idle(json!({ "redis": redis.url(), "shards": 1, "budget": { "rate": 20 } })).with(1, 1);
    let keys = || redis.ask::<Vec<String>>(&["KEYS", "*"]);
    let size = |key: &String| redis.ask::<Option<usize>>(&["MEMORY", "USAGE", key, "SAMPLES", "0"]);
    let bytes = || keys().iter().filter_map(size).sum::<usize>();
    let job = fleet.enqueue(&origin.urls(A, 5000), &[]);
    origin.await_hits(5);

    let (while_waiting, prefix) = (bytes(), fleet.key_prefix());
    assert!(keys().iter().all(|key| key.starts_with(&prefix)), "{:?}", keys());
    // The quickest way to 5,000 records.
    fleet.ok(&["domain", "block", A, "--reason", "to end the job"]);
    assert_eq!(fleet.finish(&job).len(), 5000);

    wait_until("the job's URLs to leave Redis", PATIENCE, || bytes() < while_waiting / 20);
    assert_eq!(fleet.export(&job).len(), 5000);
    let commands: String = redis.ask(&["INFO", "commandstats"]);
    assert!(!commands.contains("cmdstat_scan:"), "the keyspace was scanned");
}

#[test]
fn the_backlog_waits_in_redis_and_never_in_rabbitmq() {
    let origin = Origin::plain(&[A]);
    let mut fleet = Fleet::idle(json!({ "budget": { "rate": 10 } })).with(1, 0);
    fleet.enqueue(&origin.urls(A, 5000), &[]);
    hold(1.0);
    assert_eq!(fleet.queues().await_declared().depth("http"), 0, "a lane with no worker got work");

    fleet.add(0, 1);
    origin.await_hits(10);
    fleet.workers[0].kill();
    hold(3.0);

    assert_between("the queue's length", fleet.queues().depth("http").into(), 0.0..=100.0);
}

#[test]
fn a_process_with_another_store_than_its_fleets_refuses_to_start() {
    let origin = Origin::plain(&[A]);
    let (fleet, other) = (Fleet::idle(json!({})).with(1, 1), Fleet::idle(json!({})).with(1, 0));

    for store in [other.store(), fleet.path("empty")] {
        let config = fleet.variant(json!({ "store": store }));
        for process in ["scheduler", "worker"] {
            fleet
                .run(&["--config", &config, process])
                .exits(1)
                .says(&format!("{} is not the store", store.display()));
        }
    }

    let urls = origin.urls(A, 1);
    assert_all_fetched(&fleet.crawl(&urls, &[]), &urls);
}

#[test]
fn a_job_whose_id_could_not_be_printed_does_not_run() {
    let (lab, url) = (Lab::quick(json!({})), Origin::plain(&[A]).url(A, "/"));
    for script in [r#""$0" enqueue "$1" >/dev/full"#, r#"echo "$1" | "$0" enqueue --from - >/dev/full"#] {
        Process::spawn(lab.command("sh", &["-c", script, MOSEY, &url])).wait(PATIENCE).exits(1);
    }

    let jobs = lab.json(&["jobs"]);
    assert_eq!([&jobs[0]["state"], &jobs[1]["state"]], ["cancelled"; 2], "{jobs}");
}

#[test]
fn a_closed_stdout_is_a_success_only_if_the_work_was_done() {
    let origin = Origin::start(&[A], |hit| (hit.is_page() && hit.nth == 1).then(|| Reply::status(500)));
    let lab = Lab::quick(json!({ "retry": { "transient": { "attempts": 1 } } }));
    let unread = |args: &[&str]| {
        // Not a pipe, whose other end a fork by another test could hold open.
        let (stdout, _reader) = UnixStream::pair().unwrap();
        stdout.shutdown(Shutdown::Write).unwrap();
        lab.command(MOSEY, args).stdout(OwnedFd::from(stdout)).output().unwrap().status.code()
    };
    let url = origin.url(A, "/p/0");
    assert_eq!(unread(&["enqueue", &url]), Some(1));
    let job = lab.run(&["crawl", &url]).exits(3).text();

    assert_eq!([unread(&["retry", &job]), unread(&["export", &job])], [Some(0); 2]);

    assert_all_fetched(&lab.export(&job), &[url]);
}
