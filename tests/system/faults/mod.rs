//! Whatever fails, each URL ends with one record, the budget holds, and work resumes unaided.

mod chaos;
mod connections;
mod durability;
mod embedded;
mod late;
mod lifecycle;
mod memory;
mod orders;
mod processes;
mod rabbitmq;
mod redis;
mod site;
mod stale;
mod store;

use crate::support::prelude::*;
use crate::support::process::Process;
use crate::support::{archive, settings};

const RATE: f64 = 20.0;
const CONCURRENCY: usize = 4;
pub(crate) const TIMEOUT: f64 = 2.0;
/// Seconds from the end of a fault until work must have resumed.
pub(crate) const RECOVERY: f64 = 30.0 + TIMEOUT;
/// For each of the two sites: five seconds' worth.
pub(crate) const PAGES: usize = 100;

pub(crate) fn fleet(changes: Value) -> Fleet {
    let usual = json!({
        "budget": { "rate": RATE, "concurrency": CONCURRENCY },
        "fetch": { "timeout": format!("{TIMEOUT}s") },
    });
    Fleet::idle(settings::merged(usual, changes))
}

fn freeze(processes: &[Process], seconds: f64) {
    processes.iter().for_each(|process| process.signal(Signal::STOP));
    hold(seconds);
    processes.iter().for_each(|process| process.signal(Signal::CONT));
}

/// A job in full flow on two sites. It follows links, so that one lost page would lose others.
pub(crate) struct Crawl {
    pub(crate) fleet: Fleet,
    pub(crate) origin: Origin,
    pub(crate) job: String,
    pages: usize,
}

impl Crawl {
    fn under_way(settings: Value) -> Self {
        Self::on(fleet(settings).with(1, 3), PAGES)
    }

    pub(crate) fn on(fleet: Fleet, pages: usize) -> Self {
        let origin = Origin::start(&[A, B], move |hit| Some(Reply::tree(hit.number()?, pages).after(0.06)));
        let job = fleet.enqueue(&[A, B].map(|host| origin.url(host, "/p/0")), &["--depth", "all"]);
        origin.await_hits(30);
        Self { fleet, origin, job, pages }
    }

    /// Call this as the fault ends.
    #[track_caller]
    pub(crate) fn assert_recovers(&mut self) {
        let (seen, urls) =
            (self.origin.count(), [A, B].map(|host| self.origin.urls(host, self.pages)).concat());
        // The fault may have left only its own victims to do, or nothing.
        wait_until("work to resume", RECOVERY, || {
            self.origin.count() >= seen + 10 || self.fleet.status(&self.job)["state"] == "done"
        });
        let records = self.fleet.finish(&self.job);

        assert_all_fetched(&records, &urls);
        assert_eq!(self.fleet.status(&self.job)["fetched"], urls.len());
        archive::assert_bodies_are_stored(&self.fleet.store(), &records);
        for host in [A, B] {
            assert_within_budget(&self.origin.on(host), RATE, 1, CONCURRENCY);
        }
        self.fleet.assert_alive();
    }

    /// Requests beyond one for each page.
    fn repeats(&self) -> usize {
        self.origin.hits_where(|hit| hit.is_page() && hit.nth > 1).len()
    }

    /// Lets a fault last, and checks that nothing was fetched once it had taken hold.
    #[track_caller]
    fn assert_silent_for(&self, seconds: f64) {
        let began = now();
        hold(seconds);
        assert_eq!(between(&self.origin.hits(), began + 0.5, f64::INFINITY).len(), 0);
    }
}
