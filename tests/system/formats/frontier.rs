//! Redis's keys and the embedded database, caught in mid-job with one of everything.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::tz::TimeZone;
use mosey_frontier::limits::{RESERVE, STRIKES};
use mosey_frontier::steps::*;
use mosey_model::budget::Limits;
use mosey_model::hours::{HoursEntry, Timetable};
use mosey_model::job::{JobSpec, JobState};
use mosey_model::orders::DomainOrder;
use mosey_model::plan::{Budgets, Plan};
use mosey_model::record::{Reason, Record};
use mosey_model::report::{Answer, Report, Sample, Verdict};
use mosey_model::retry::Retry;
use mosey_model::task::Task;
use mosey_model::{JobId, Token};

use super::{assert_golden, read_golden, redis_dump, sqlite_dump};
use crate::contract::bench::*;
use crate::support::prelude::{Fleet, Lab, json};
use crate::support::redis;

const SEEDS: [&str; 7] =
    ["a/failed", "a/claimed", "a/delayed", "a/returned", "b/refused", "c/scout", "c/parked"];

fn job() -> JobId {
    "01900000-0000-7000-8000-000000000001".parse().unwrap()
}

fn token(name: &str) -> Token {
    serde_json::from_value(name.into()).unwrap()
}

fn fill(bench: &Bench) {
    let limits = Limits { rate: Some(2.5), ..Limits::default() };
    let hours = Timetable::new(
        &[HoursEntry { days: vec![0], from: 60, to: 120, limits }],
        &TimeZone::UTC,
        START.timestamp(),
    );
    let hosts = [("www.b.test".into(), limits)].into();
    let plan = Plan { limits, hours: Some(hours), pool: Some("b.test".parse().unwrap()), hosts };
    let budgets =
        Budgets { default: FAST, address: None, domains: [("b.test".parse().unwrap(), plan)].into() };
    bench.join(budgets);
    bench.run(Beat { member: token("worker"), role: MemberKind::Worker, capacity: Some(100), renders: 0 });
    bench.run(Beat {
        member: token("scheduler"),
        role: MemberKind::Scheduler,
        capacity: Some(0),
        renders: 0,
    });
    bench.command("d", DomainOrder::Set(Limits { rate: Some(0.5), ..Limits::default() }));
    bench.command("d", DomainOrder::Pause(ms(9000)));
    bench.command("d", DomainOrder::Block("asked to".into()));
    bench.save_robots("a", None);
    bench.save_robots("b", Some(1000.0));

    let limits = Limits { concurrency: Some(8), ..Limits::default() };
    let spec = JobSpec {
        exclude: vec!["x".into()],
        max_pages: Some(50),
        priority: 3,
        limits,
        incremental: Some(Default::default()),
        ..JobSpec::default()
    };
    bench.run(CreateJob::new(job(), &spec));
    let seeds = Admission {
        anchors: vec!["a.test".into()],
        known: vec![("mark".into(), START)],
        ..admission(SEEDS.map(|seed| Task::seed(url(seed))))
    };
    bench.run(AddSeeds { job: job(), opener: None, batch: 1, seeds });
    bench.run(Seal { job: job(), opener: None, stopped_by: None, batches: Vec::new() });
    bench.pass(ms(5));

    let tickets = bench.run(Dispatch { seed: token("5eed"), timeout: TIMEOUT, elsewhere: None }).tickets;
    let ticket = |name: &str| tickets.iter().find(|issued| short(issued) == name).unwrap();
    let acquire = |name: &str| {
        bench.run(Acquire {
            permit: token(name),
            charge: charge(ticket(name)),
            timeout: TIMEOUT,
            reach: RESERVE,
            shared: None,
            target: Default::default(),
            ahead: false,
        })
    };
    let answer =
        |result: &str, refused| Some(Answer { result: result.into(), refused, took: ms(3), address: None });
    for name in ["a/failed", "a/claimed", "b/refused"] {
        acquire(name);
    }
    bench.release(
        ticket("a/failed"),
        token("a/failed"),
        Report {
            answered: true,
            answer: answer("200", false),
            sample: Some(Sample { error: false, recovered: true, took: ms(3) }),
            ..Report::default()
        },
    );
    let refusal = Report {
        domain: failed(STRIKES, ms(4000), trouble()),
        answer: answer("429", true),
        ..Report::default()
    };
    bench.release(ticket("b/refused"), token("b/refused"), refusal);

    let page = ticket("a/failed").task.unpack().unwrap();
    let record = Record::of(&page, ticket("a/failed").domain.clone()).ended_by(Reason::BadReply, "broken");
    let links = admission([page.link(url("a/linked")), page.redirect(url("a/moved"))]);
    let cache = Some(CacheChange { key: "key".into(), entry: Some("entry".into()), life: ms(9000) });
    let Charge { domain, origin, .. } = charge(ticket("a/failed"));
    bench.run(SetThrottle {
        domain,
        origin,
        throttle: Throttle { rate: Some(500.0), memory: "{}".into() },
        judged: bench.now(),
        cut: false,
    });
    bench.run(Settle { links, cache, ..Settle::new(ticket("a/failed").ticket.clone(), None, &record) });
    bench.run(Claim { ticket: ticket("a/claimed").ticket.clone(), claimant: token("c1a1"), cache_key: None });
    let mut task = ticket("a/delayed").task.unpack().unwrap();
    (task.attempts, task.refusals, task.transients, task.status) = (2, 1, 1, Some(403));
    let retry = Retry { task: task.pack(), rank: Retry::LAST, delay: ms(7000), cause: "403".into() };
    bench.run(Requeue { ticket: ticket("a/delayed").ticket.clone(), claimant: None, retry: Some(retry) });
    bench.give_back(ticket("a/returned"));
    bench.give_back(ticket("b/refused"));
    // So that a domain waits for a place.
    bench.run(Beat { member: token("worker"), role: MemberKind::Worker, capacity: Some(1), renders: 0 });
    assert_eq!(bench.run(Dispatch { seed: token("5eed"), timeout: TIMEOUT, elsewhere: None }).tickets, []);
}

fn assert_it_goes_on_to_the_end(bench: &Bench) {
    assert_eq!(
        bench.run(ReadDomain { domain: "d.test".parse().unwrap() }).orders.blocked.unwrap(),
        "asked to"
    );
    assert_eq!(bench.report(&job()).holds[0].cause, "429");
    assert_eq!(bench.run(ReadJournal { from: 0, count: 100 }).entries.len(), 8);
    let spec: JobSpec = serde_json::from_str(&bench.run(ReadSpec { job: job() }).unwrap()).unwrap();
    assert_eq!(spec.exclude, ["x"]);
    assert_eq!(bench.run(ReadCache { key: "key".into() }).unwrap(), "entry");
    let mut answered = BTreeSet::new();
    for _ in 0..10 {
        bench.pass(Duration::from_secs(6));
        bench.sweep();
        for issued in bench.dispatch() {
            if let (permit, Acquired::Granted(_)) = bench.acquire(&issued) {
                let sample = Some(Sample { error: false, recovered: false, took: ms(3) });
                let (domain, origin) = (Verdict::Healthy, Verdict::Healthy);
                let report = Report { domain, origin, answered: true, sample, ..Report::default() };
                bench.release(&issued, permit, report);
                answered.insert(issued.domain.to_string());
            }
            assert!(bench.settle(&issued));
        }
    }
    assert_eq!(Vec::from_iter(answered), ["a.test", "b.test", "c.test"]);
    let Records { job, lines, .. } = bench.run(ReadRecords { job: job(), from: None }).unwrap();
    let records: Vec<Record> = lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect();
    let record = |name| records.iter().find(|record| record.url == url(name).as_str()).unwrap();
    assert_eq!((job.state, records.len()), (JobState::Done, SEEDS.len() + 2));
    assert_eq!((record("a/delayed").attempts, record("a/failed").reason), (2, Some(Reason::BadReply)));
    assert_eq!(record("a/linked").referrer.as_deref(), Some("http://a.test/failed"));
}

#[test]
fn redis_keys_are_written_as_in_version_2() {
    let bench = Bench::redis();
    fill(&bench);
    assert_golden("redis-2.jsonl", &redis_dump::dump(&bench.home));
}

#[test]
fn redis_keys_of_every_version_open_whole() {
    for name in ["redis-1.jsonl", "redis-2.jsonl"] {
        let bench = Bench::redis();
        redis_dump::load(&bench.home, &read_golden(name));
        // The first write converts it, which starts an epoch.
        bench.sweep();
        bench.restore();
        assert_it_goes_on_to_the_end(&bench);
    }
}

#[test]
fn the_database_is_written_as_in_version_2() {
    let bench = Bench::sqlite();
    fill(&bench);
    assert_golden("database-2.sql", &sqlite_dump::dump(&bench.home));
}

#[test]
fn a_database_of_every_version_opens_whole() {
    for name in ["database-1.sql", "database-2.sql"] {
        assert_it_goes_on_to_the_end(&Bench::at(sqlite_dump::load(&read_golden(name))));
    }
}

#[test]
fn a_newer_namespace_is_refused_by_name_and_left_alone() {
    let fleet = Fleet::idle(json!({}));
    let (url, prefix) = (fleet.setting("redis"), fleet.key_prefix());
    redis::ask::<()>(&url, &["HSET", &format!("{prefix}meta"), "format", "3"]).unwrap();
    for command in [&["status"][..], &["worker"], &["scheduler"], &["enqueue", "http://127.0.0.1:1/"]] {
        fleet.run(command).exits(1).says("Redis has format version 3");
    }
    assert_eq!(redis::keys(&url, &format!("{prefix}*")).unwrap().len(), 1);
}

#[test]
fn a_newer_database_is_refused_by_name() {
    let lab = Lab::new(json!({}));
    lab.ok(&["domain", "list"]);
    rusqlite::Connection::open(lab.store().join("frontier.sqlite"))
        .unwrap()
        .pragma_update(None, "user_version", 3)
        .unwrap();
    lab.run(&["status"]).exits(1).says("frontier.sqlite has format version 3");
}
