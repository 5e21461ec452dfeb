//! Workers and schedulers that die, freeze, or have the wrong time.

use super::{Crawl, PAGES, RATE, RECOVERY, fleet, freeze};
use crate::support::judge::over_budget;
use crate::support::lab::MOSEY;
use crate::support::origin;
use crate::support::prelude::*;
use crate::support::process::{self, Process};

#[test]
fn the_other_workers_finish_what_a_killed_one_held() {
    let mut crawl = Crawl::under_way(json!({}));

    crawl.fleet.workers.pop();

    crawl.assert_recovers();
    assert!(crawl.repeats() <= 30, "{} pages were fetched again", crawl.repeats());
}

#[test]
fn a_url_that_five_workers_died_on_fails_and_its_job_ends() {
    let origin = Origin::start(&[A], |hit| (hit.path == "/p/0").then(|| Reply::page().after(FOREVER)));
    let mut fleet = fleet(json!({ "fetch": { "timeout": "5s" } })).with(1, 1);
    let job = fleet.enqueue(&origin.urls(A, 1), &[]);

    for deaths in 0..5 {
        wait_until("another worker to take the URL", RECOVERY, || origin.pages().len() > deaths);
        fleet.workers[0].kill();
        fleet.workers[0].start();
    }

    assert_eq!(record_of(&fleet.finish(&job), "/p/0").verdict(), "failed: worker_lost");
    assert_eq!(origin.pages().len(), 5);
}

#[test]
fn a_job_survives_the_death_of_every_process_at_once() {
    let mut crawl = Crawl::under_way(json!({}));

    crawl.fleet.workers.clear();
    crawl.fleet.schedulers.clear();
    crawl.fleet.add(1, 2);

    crawl.assert_recovers();
    assert!(crawl.repeats() <= 60, "{} pages were fetched again", crawl.repeats());
}

#[test]
fn a_second_scheduler_carries_on_when_the_first_is_killed() {
    let mut crawl = Crawl::on(fleet(json!({})).with(2, 3), PAGES);

    crawl.fleet.schedulers.remove(0);

    crawl.assert_recovers();
    assert_eq!(crawl.repeats(), 0);
}

#[test]
fn a_scheduler_that_wakes_after_its_deadlines_passed_repeats_nothing() {
    let mut crawl = Crawl::on(fleet(json!({})).with(2, 3), 3 * PAGES);

    freeze(&crawl.fleet.schedulers[..1], 12.0);

    assert!(!between(&crawl.origin.hits(), now() - 6.0, now() - 1.0).is_empty(), "the other one stood still");
    crawl.assert_recovers();
    assert_eq!(crawl.repeats(), 0);
}

#[test]
fn while_one_worker_of_four_is_frozen_the_others_use_the_budget() {
    let mut crawl = Crawl::on(fleet(json!({})).with(1, 4), 3 * PAGES);
    // A list, because a crawl runs dry while the frozen worker holds the pages that lead on.
    let listed = Origin::slow(&[C], 0.06);
    crawl.fleet.enqueue(&listed.urls(C, 4 * PAGES), &[]);
    listed.await_hits(10);
    let frozen = now();

    // Longer than a claim lasts, so it wakes with URLs that others have settled.
    freeze(&crawl.fleet.workers[..1], 12.0);

    let used = between(&listed.hits(), frozen, frozen + 12.0).len() as f64 / (12.0 * RATE);
    assert_between("the share of the budget in use", used, 0.5..=1.05);
    crawl.assert_recovers();
}

#[test]
fn permits_from_before_a_stall_are_not_spent_after_it() {
    // With many uneven rates, some domain's next permit is always reserved and not yet due.
    let hosts = origin::addresses(20);
    let rate = |n: usize| 2.0 + n as f64 / 10.0;
    let domains: Value =
        hosts.iter().enumerate().map(|(n, host)| (host, json!({ "rate": rate(n) }))).collect();
    let origin = Origin::plain(&hosts);
    let fleet = Fleet::start(json!({ "domains": domains }));
    fleet.enqueue(&hosts.iter().flat_map(|host| origin.urls(host, 100)).collect::<Vec<_>>(), &[]);

    for _ in 0..3 {
        origin.await_more(60);
        freeze(&fleet.workers, 0.8);
    }
    origin.await_more(60);

    // A worker stopped between its last look at the clock and its write cannot know: one may slip.
    let over: usize =
        hosts.iter().enumerate().map(|(n, host)| over_budget(&origin.on(host), rate(n), 1)).sum();
    assert!(over <= 3, "{over} requests over budget after three stalls");
}

#[test]
fn a_frozen_workers_slot_stays_taken_until_its_lease_runs_out() {
    let origin = Origin::start(&[A], |hit| (hit.is_page() && hit.nth == 1).then(|| Reply::page().after(2.5)));
    let settings = json!({ "budget": { "concurrency": 1 }, "fetch": { "timeout": "4s" } });
    let mut fleet = fleet(settings).with(1, 1);
    fleet.enqueue(&origin.urls(A, 50), &[]);
    origin.await_hits(2);

    fleet.workers[0].signal(Signal::STOP);
    fleet.add(0, 1);
    origin.await_hits(3);

    let pages = origin.pages();
    assert_between("the time that the slot was held", pages[1].start - pages[0].start, 4.0..=RECOVERY);
}

#[test]
fn workers_whose_clocks_are_an_hour_off_keep_the_same_budget() {
    let mut fleet = fleet(json!({})).with(1, 1);
    // The library is loaded directly, since the `faketime` command would stand between us and the worker.
    let mut probe = process::command(process::installed("faketime"));
    probe.args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]);
    let library = process::run(probe).exits(0).text();
    for offset in [3600, -3600] {
        let shifted = |program, args| {
            let mut command = fleet.command(program, args);
            command.env("LD_PRELOAD", &library).env("FAKETIME", format!("{offset:+}"));
            command.env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
            command
        };
        let its_time: i64 = process::run(shifted("date", &["+%s"])).text().parse().unwrap();
        assert!((its_time - jiff::Timestamp::now().as_second() - offset).abs() < 60, "the clock is not off");
        let worker = Process::spawn(shifted(MOSEY, &["worker"]));
        fleet.workers.push(worker);
    }
    fleet.await_everyone();

    let mut crawl = Crawl::on(fleet, PAGES);

    crawl.assert_recovers();
    assert_eq!((crawl.repeats(), crawl.origin.at("/robots.txt").len()), (0, 2));
    assert_between("the rate", achieved_rate(&crawl.origin.on(A)), 0.4 * RATE..=1.05 * RATE);
    // A clean exit lets the library remove its shared memory.
    for worker in &mut crawl.fleet.workers {
        worker.signal(Signal::TERM);
        worker.wait(PATIENCE).exits(0);
    }
}
