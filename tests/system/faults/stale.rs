//! A scheduler or a `retry` that stalls at any point, and wakes when the job has moved on.
//!
//! The stalled process is a future that is not polled, so each test tries every point at which it waits.

use mosey_model::Shard;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use mosey_frontier::steps::*;
use mosey_model::job::JobSpec;
use mosey_model::record::{Reason, Record};
use mosey_model::task::Task;
use mosey_model::{Domain, JobId, Token};
use mosey_runtime::{Services, settings};
use mosey_scheduler::archive::archive;
use mosey_scheduler::jobs::intake::{OpenJob, Seed};
use mosey_scheduler::jobs::records::RecordReader;
use mosey_scheduler::jobs::results::all_jobs;
use mosey_scheduler::jobs::{housekeeping, retry};
use mosey_scheduler::orders;
use tokio::runtime::Runtime;

use crate::contract::bench::{FAST, url};
use crate::support::fleet::Fleet;
use crate::support::prelude::*;
use crate::support::redis;

struct Wakes(Sender<()>);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}

/// A frontier and a store, with the test as their only worker.
struct Scene {
    services: Services,
    runtime: Runtime,
    fleet: Fleet,
}

impl Scene {
    fn new() -> Self {
        let fleet = Fleet::idle(json!({ "shards": 1 }));
        let mut settings =
            settings::load(Some(&fleet.path("mosey.toml")), std::iter::empty()).unwrap().settings;
        settings.store = mosey_store::StoreAddress::Folder(fleet.store());
        settings.fetch.timeout = Duration::from_millis(1);
        settings.budget = FAST.into();
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let services = runtime.block_on(async {
            let services = Services::open(settings).await.unwrap();
            services.bind(Shard::HOME, Some(Token::generate())).await.unwrap();
            services
        });
        Self { services, runtime, fleet }
    }

    fn run<S: Step>(&self, step: S) -> S::Reply {
        self.runtime.block_on(self.services.frontier.run(step)).unwrap()
    }

    /// Of one URL.
    fn job(&self) -> JobId {
        let spec = JobSpec { depth: Some(0), ..JobSpec::default() };
        self.runtime.block_on(async {
            let mut job = OpenJob::create(&self.services.frontier, &spec).await.unwrap();
            job.add(vec![Seed::new(Task::seed(url("a/1")), &spec)], &mut 0).await.unwrap();
            job.seal().await.unwrap().id
        })
    }

    fn ticket(&self) -> Issued {
        self.runtime.block_on(orders::restore_if_behind(&self.services)).unwrap();
        self.run(Beat {
            member: Token::generate(),
            role: MemberKind::Worker,
            capacity: Some(10),
            renders: 0,
        });
        let mut tickets = Vec::new();
        wait_until("a ticket", PATIENCE, || {
            tickets = self
                .run(Dispatch { seed: Token::generate(), timeout: Duration::ZERO, elsewhere: None })
                .tickets;
            !tickets.is_empty()
        });
        tickets.remove(0)
    }

    fn settle(&self, issued: &Issued, status: u16) {
        let mut record =
            Record { status: Some(status), ..Record::of(&Task::seed(url("a/1")), Domain::of(&url("a/"))) };
        if status == 500 {
            record = record.ended_by(Reason::ServerError, "broken");
        }
        assert!(self.run(Settle::new(issued.ticket.clone(), None, &record)).is_some());
    }

    fn archive(&self, job: &JobId) {
        self.runtime.block_on(archive(&self.services, job)).unwrap();
    }

    fn retry(&self, job: &JobId) {
        assert_eq!(
            self.runtime
                .block_on(retry::retry(&self.services, job, Default::default(), Default::default()))
                .unwrap(),
            1
        );
    }

    fn delete(&self, job: &JobId) {
        self.runtime.block_on(housekeeping::delete(&self.services, job)).unwrap();
    }

    /// Lets `process` wait so many times. `None` if it ends before that.
    fn stall<F: Future>(&self, waits: usize, process: F) -> Option<Pin<Box<F>>> {
        let (sender, woken): (_, Receiver<()>) = channel();
        let waker = Waker::from(Arc::new(Wakes(sender)));
        let mut process = Box::pin(process);
        let _context = self.runtime.enter();
        for _ in 0..waits {
            if process.as_mut().poll(&mut Context::from_waker(&waker)).is_ready() {
                return None;
            }
            woken.recv_timeout(Duration::from_secs_f64(PATIENCE)).unwrap();
        }
        Some(process)
    }

    /// Once Redis has forgotten the job: its record's status, and the failures in its summary.
    fn stored(&self, job: &JobId) -> (u16, u64) {
        self.archive(job);
        assert!(self.run(Forget { job: job.clone() }));
        self.runtime.block_on(async {
            let mut reader = RecordReader::open(&self.services, job.clone()).await.unwrap();
            let [record] = &reader.next_records().await.unwrap()[..] else { panic!("not one record") };
            let summary = self.services.store.summary(job).await.unwrap().unwrap();
            (record.status.unwrap(), summary.job.counts.failed)
        })
    }

    fn has(&self, job: &JobId) -> bool {
        self.runtime.block_on(all_jobs(&self.services)).unwrap().contains(job)
    }

    /// Gives what brings Redis back to this moment, as a restart that loses writes does.
    fn snapshot(&self) -> impl FnOnce() {
        let (url, prefix) = (self.fleet.setting("redis"), self.fleet.key_prefix());
        let keys =
            || redis::keys(&self.fleet.setting("redis"), &format!("{}*", self.fleet.key_prefix())).unwrap();
        let dump = |key: String| Some((redis::ask::<Option<Vec<u8>>>(&url, &["DUMP", &key]).unwrap()?, key));
        let saved: Vec<_> = keys().into_iter().filter_map(dump).collect();
        move || {
            let mut writes = ::redis::pipe();
            writes.atomic().del(keys());
            for (value, key) in saved {
                writes.cmd("RESTORE").arg(key).arg(0).arg(value);
            }
            writes.hset(format!("{prefix}meta"), "run_id", "an earlier server");
            writes.exec(&mut ::redis::Client::open(url).unwrap().get_connection().unwrap()).unwrap();
        }
    }
}

/// Plays `story` with a stall after 1, 2, 3… waits, until the stalled process ends before its stall.
fn at_every_wait(story: impl Fn(&Scene, usize) -> Option<()>) {
    let scene = Scene::new();
    let points = (1..).take_while(|waits| story(&scene, *waits).is_some()).count();
    assert!(points >= 5, "it waited only {points} times");
}

#[test]
fn a_scheduler_that_wakes_after_a_retry_takes_nothing_from_the_new_round() {
    for is_archived in [false, true] {
        at_every_wait(|scene, waits| {
            let job = scene.job();
            scene.settle(&scene.ticket(), 500);
            let stalled = scene.stall(waits, archive(&scene.services, &job))?;
            scene.retry(&job);
            scene.settle(&scene.ticket(), 200);
            if is_archived {
                scene.archive(&job);
            }

            scene.runtime.block_on(stalled).unwrap();

            assert_eq!(scene.stored(&job), (200, 0), "after {waits} waits");
            Some(())
        });
    }
}

#[test]
fn a_scheduler_that_wakes_after_redis_has_lost_writes_keeps_to_what_happened_since() {
    for is_archived in [false, true] {
        at_every_wait(|scene, waits| {
            let job = scene.job();
            let ticket = scene.ticket();
            let lose_writes = scene.snapshot();
            scene.settle(&ticket, 500);
            let stalled = scene.stall(waits, archive(&scene.services, &job))?;
            lose_writes();
            scene.settle(&ticket, 200);
            if is_archived {
                scene.archive(&job);
            }

            scene.runtime.block_on(stalled).unwrap();

            assert_eq!(scene.stored(&job), (200, 0), "after {waits} waits");
            Some(())
        });
    }
}

#[test]
fn a_scheduler_that_wakes_after_a_delete_does_not_bring_the_job_back() {
    at_every_wait(|scene, waits| {
        let job = scene.job();
        scene.settle(&scene.ticket(), 200);
        let stalled = scene.stall(waits, archive(&scene.services, &job))?;
        scene.delete(&job);

        scene.runtime.block_on(stalled).unwrap();

        assert!(!scene.has(&job), "after {waits} waits");
        Some(())
    });
}

#[test]
fn a_retry_that_wakes_after_another_does_not_undo_it() {
    at_every_wait(|scene, waits| {
        let job = scene.job();
        scene.settle(&scene.ticket(), 500);
        let stalled = scene
            .stall(waits, retry::retry(&scene.services, &job, Default::default(), Default::default()))?;
        // Once it has opened its round, no other can.
        scene.run(ReadJob { job: job.clone() }).filter(|report| report.job.round == 0)?;
        scene.retry(&job);
        scene.settle(&scene.ticket(), 200);
        assert_eq!(scene.stored(&job), (200, 0));

        let retried = scene.runtime.block_on(stalled);

        assert!(!matches!(retried, Ok(1..)), "after {waits} waits");
        assert_eq!(scene.stored(&job), (200, 0), "after {waits} waits");
        Some(())
    });
}
