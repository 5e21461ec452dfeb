//! One transaction, and the cells that it reads once and writes once.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use mosey_model::budget::Budget;
use mosey_model::job::{Job, JobState};
use mosey_model::orders::Orders;
use mosey_model::plan::Plan;
use mosey_model::report::Trouble;
use mosey_model::{Domain, JobId, Origin, Ticket, Time, Token};
use rusqlite::{Connection, Result, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::leases::Leases;
use super::sql::{Packed, Sql};
use super::url::TicketState;
use crate::limits::IDLE;
use crate::steps::{Hold, Pace, Throttle, Window};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Globals {
    pub store: Option<String>,
    pub budget: Option<Budget>,
    pub address_budget: Option<Budget>,
    /// Rises with each use, and gives places in queues and among the parked.
    pub counter: i64,
    /// Tickets so far.
    pub issued: u64,
    /// See `Claimed`.
    pub widenings: u64,
    /// The numbers of its oldest entry and of its next.
    pub journal: (u64, u64),
    pub swept: Option<Time>,
    /// Nothing lapses before this.
    pub grace_ends: Time,
    pub condemned_until: Time,
    /// From a batch that needs scrubbing until a scrub has succeeded.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_unscrubbed: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct SiteHealth {
    pub strikes: u32,
    pub trouble: Option<Trouble>,
    pub paused_until: Option<Time>,
    pub probe: Option<Token>,
    pub recovered: Option<Time>,
}

impl SiteHealth {
    pub(super) fn as_hold(&self, subject: &str, now: Time) -> Option<Hold> {
        let trouble = self.trouble.as_ref()?;
        let cause = if self.probe.is_some() { Hold::BY_PROBE.into() } else { trouble.cause.clone() };
        Some(Hold { subject: subject.into(), cause, ends: self.paused_until.unwrap_or(now) })
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct GateState {
    /// The tokens that were left, and when.
    pub bucket: Option<(f64, Time)>,
    /// A second of the clock, the requests that ended in it, and those of the second before.
    pub completions: (i64, u32, u32),
    /// A rendered page waits for a permit, or the domain for its address.
    pub wanted_until: Option<Time>,
    /// When a domain is to ask its address again. Of an address, the last such time that it has named.
    pub called: Time,
    /// Of an address, until when domains wait for its tokens.
    pub queue_ends: Time,
    pub health: SiteHealth,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Site {
    /// When its robots.txt expires.
    pub robots: Option<Time>,
    pub robots_next: Option<String>,
    pub rests_until: Option<Time>,
    pub pace: Option<Pace>,
    /// The one ticket that is out while robots.txt is unknown or the origin is on probes.
    #[serde(rename = "scout")]
    pub lone_ticket: Option<Ticket>,
    pub health: SiteHealth,
    /// By its last page.
    pub is_quick: bool,
    pub window: Window,
    /// When the last sample came, and when the rate was last cut.
    pub sampled: Option<Time>,
    pub cut_at: Time,
    /// With its end.
    #[serde(rename = "ease")]
    pub throttle: Option<(Throttle, Time)>,
}

#[derive(Default)]
pub(super) struct Cell<T> {
    pub value: T,
    pub expires: Option<Time>,
    changed: bool,
}

impl<T> Cell<T> {
    pub(super) fn edit(&mut self) -> &mut T {
        self.changed = true;
        &mut self.value
    }

    /// For an edit that matters until at least `time`.
    pub(super) fn keep(&mut self, time: Time) -> &mut T {
        self.expires = self.expires.max(Some(time + IDLE));
        self.edit()
    }
}

pub(super) struct Cells<'a, T> {
    db: &'a Connection,
    now: Time,
    kind: &'static str,
    read: HashMap<String, Cell<T>>,
    earlier: &'a mut HashMap<String, Cell<T>>,
}

/// What earlier batches read and wrote, which holds until another process writes.
#[derive(Default)]
pub(super) struct CellCache {
    meta: HashMap<String, Cell<Globals>>,
    jobs: HashMap<String, Cell<Option<Job>>>,
    gates: HashMap<String, Cell<GateState>>,
    sites: HashMap<String, Cell<Site>>,
    orders: HashMap<String, Cell<Orders>>,
    plans: HashMap<Domain, Arc<Plan>>,
    tickets: HashMap<Ticket, TicketState>,
    answered: HashSet<(JobId, String)>,
    pruned: Option<Time>,
}

impl CellCache {
    pub(super) fn is_full(&self) -> bool {
        let cells = self.jobs.len() + self.gates.len() + self.sites.len() + self.orders.len();
        cells + self.plans.len() + self.answered.len() > 50_000
    }
}

impl<'a, T: Default + Serialize + DeserializeOwned> Cells<'a, T> {
    fn new(
        db: &'a Connection,
        now: Time,
        kind: &'static str,
        earlier: &'a mut HashMap<String, Cell<T>>,
    ) -> Self {
        Self { db, now, kind, read: HashMap::default(), earlier }
    }

    pub(super) fn cell(&mut self, id: &str) -> Result<&mut Cell<T>> {
        if self.read.contains_key(id) {
            return Ok(self.read.get_mut(id).expect("it is there"));
        }
        let (id, cell) = match self.earlier.remove_entry(id) {
            Some(known) => known,
            None => {
                let sql = "SELECT value, expires FROM cells WHERE name = ? || ?";
                let found = self.db.one(sql, params![self.kind, id], |row| {
                    Ok(Cell { value: row.get::<_, Packed<T>>(0)?.0, expires: row.get(1)?, changed: false })
                })?;
                (id.into(), found.unwrap_or_default())
            }
        };
        let has_expired = cell.expires.is_some_and(|expires| expires <= self.now);
        Ok(self.read.entry(id).or_insert(if has_expired { Cell::default() } else { cell }))
    }

    pub(super) fn get(&mut self, id: &str) -> Result<&T> {
        Ok(&self.cell(id)?.value)
    }

    fn write(self) -> Result<()> {
        for (id, mut cell) in self.read {
            if std::mem::take(&mut cell.changed) {
                let values = params![self.kind, id, Packed(&cell.value), cell.expires];
                self.db.run("INSERT OR REPLACE INTO cells VALUES (? || ?, ?, ?)", values)?;
            }
            self.earlier.insert(id, cell);
        }
        Ok(())
    }
}

pub(super) struct Tx<'a> {
    pub(super) db: &'a Connection,
    pub(super) now: Time,
    pub(super) leases: &'a mut Leases,
    pub(super) meta: Cells<'a, Globals>,
    pub(super) jobs: Cells<'a, Option<Job>>,
    pub(super) gates: Cells<'a, GateState>,
    pub(super) sites: Cells<'a, Site>,
    pub(super) orders: Cells<'a, Orders>,
    pub(super) plans: &'a mut HashMap<Domain, Arc<Plan>>,
    pub(super) tickets: &'a mut HashMap<Ticket, TicketState>,
    pub(super) wakes_scheduler: bool,
    pub(super) woken: HashSet<(JobId, Origin)>,
    /// Those that are known to be marked as having answered a job.
    pub(super) answered: &'a mut HashSet<(JobId, String)>,
    /// When this process last removed the rows that had expired.
    pub(super) pruned: &'a mut Option<Time>,
    /// Summed here, until the batch ends or a step may read the table.
    pub(super) unsettled_changes: HashMap<(JobId, Domain), i64>,
    pub(super) failures_noted: u32,
    /// Credentials or purged content have been deleted, and must not linger in free pages.
    pub(super) needs_scrubbing: bool,
}

impl<'a> Tx<'a> {
    pub(super) fn new(
        db: &'a Connection,
        leases: &'a mut Leases,
        memory: &'a mut CellCache,
        now: Time,
    ) -> Self {
        let CellCache { meta, jobs, gates, sites, orders, plans, tickets, answered, pruned } = memory;
        Self {
            db,
            now,
            leases,
            meta: Cells::new(db, now, "meta", meta),
            jobs: Cells::new(db, now, "job:", jobs),
            gates: Cells::new(db, now, "gate:", gates),
            sites: Cells::new(db, now, "site:", sites),
            orders: Cells::new(db, now, "domain:", orders),
            plans,
            tickets,
            wakes_scheduler: false,
            woken: HashSet::default(),
            answered,
            pruned,
            unsettled_changes: HashMap::default(),
            failures_noted: 0,
            needs_scrubbing: false,
        }
    }

    pub(super) fn finish(mut self) -> Result<()> {
        self.write_unsettled()?;
        if self.needs_scrubbing {
            self.meta.cell("")?.edit().is_unscrubbed = true;
        }
        self.meta.write()?;
        self.jobs.write()?;
        self.gates.write()?;
        self.sites.write()?;
        self.orders.write()
    }

    pub(super) fn next_number(&mut self) -> Result<i64> {
        let meta = self.meta.cell("")?.edit();
        meta.counter += 1;
        Ok(meta.counter)
    }

    pub(super) fn job(&mut self, id: &JobId) -> Result<Option<&Job>> {
        Ok(self.jobs.get(id.as_str())?.as_ref())
    }

    /// A copy to change and then save, unless the job has ended.
    pub(super) fn open_job(&mut self, id: &JobId) -> Result<Option<Job>> {
        Ok(self.job(id)?.filter(|job| !job.state.has_ended()).cloned())
    }

    pub(super) fn runnable_job(&mut self, id: &JobId) -> Result<Option<&Job>> {
        Ok(self.job(id)?.filter(|job| is_runnable(job)))
    }

    pub(super) fn save_job(&mut self, job: Job) -> Result<()> {
        let cell = self.jobs.cell(job.id.as_str())?;
        *cell.edit() = Some(job);
        Ok(())
    }
}

pub(super) fn is_runnable(job: &Job) -> bool {
    job.state == JobState::Running && (job.sealed || !job.rules.follows_links)
}
