//! A frontier with a manual clock, and short ways to play a scheduler and a worker on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use mosey_frontier::limits::RESERVE;
use mosey_frontier::steps::*;
use mosey_frontier::{Clock, Frontier};
use mosey_model::budget::Budget;
use mosey_model::job::{Job, JobSpec};
use mosey_model::orders::{DomainOrder, OrderEntry};
use mosey_model::plan::Budgets;
use mosey_model::record::{Reason, Record};
use mosey_model::report::{Ending, Report, Trouble, Verdict};
use mosey_model::task::Task;
use mosey_model::{Domain, Fault, JobId, Layout, Origin, Time, Token};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use url::Url;

use crate::support::{redis, scratch, servers};

pub(crate) const START: Time = Time(1_800_000_000_000_000);
pub(crate) const TIMEOUT: Duration = Duration::from_secs(5);
pub(crate) const FAST: Budget = Budget { rate: 1e6, burst: 1000, concurrency: 1000 };

pub(crate) fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// `a/1` is `http://a.test/1`, and `www.a/1` is on the same domain.
pub(crate) fn url(short: &str) -> Url {
    let (host, path) = short.split_once('/').unwrap_or((short, ""));
    format!("http://{host}.test/{path}").parse().unwrap()
}

pub(crate) fn short(issued: &Issued) -> String {
    issued.task.unpack().unwrap().url.as_str().replace("http://", "").replace(".test", "")
}

pub(crate) fn numbered(host: &str, count: usize) -> Vec<String> {
    (0..count).map(|n| format!("{host}/{n}")).collect()
}

pub(crate) fn admission(tasks: impl IntoIterator<Item = Task>) -> Admission {
    let candidates = tasks.into_iter().map(|task| Candidate::new(&task, Vec::new())).collect();
    Admission { candidates, ..Admission::default() }
}

pub(crate) fn charge(issued: &Issued) -> Charge {
    let origin = Origin::of(&issued.task.unpack().unwrap().url);
    Charge {
        job: issued.job.clone(),
        ticket: issued.ticket.clone(),
        domain: issued.domain.clone(),
        origin,
        guest: None,
    }
}

/// As when its robots.txt redirects to this site.
pub(crate) fn paid_by(site: &str, charge: Charge) -> Charge {
    let guest = Guest { tenant: None, limits: Default::default() };
    Charge { domain: Domain::of(&url(site)), guest: Some(guest.into()), ..charge }
}

pub(crate) fn settlement(issued: &Issued, claimant: Option<Token>) -> Settle {
    let record =
        Record { status: Some(200), ..Record::of(&issued.task.unpack().unwrap(), issued.domain.clone()) };
    Settle::new(issued.ticket.clone(), claimant, &record)
}

pub(crate) fn trouble() -> Trouble {
    let ending = Ending { reason: Reason::Refused, detail: "429".into() };
    Trouble {
        since: START,
        pauses: 1,
        round: START,
        drop_unanswered: None,
        drop_all: None,
        asked_until: Some(START),
        proxy: None,
        robots_only: false,
        cause: "429".into(),
        ending,
    }
}

pub(crate) fn failed(strikes: u32, pause: Duration, trouble: Trouble) -> Verdict {
    Verdict::Failed { strikes, pause, trouble: Box::new(trouble) }
}

pub(crate) enum Home {
    Redis { url: String, namespace: String },
    Sqlite(TempDir),
}

pub(crate) struct Bench {
    pub(crate) home: Home,
    frontier: Frontier,
    runtime: Runtime,
    clock: Arc<AtomicI64>,
    worker: Token,
}

impl Bench {
    pub(crate) fn redis() -> Self {
        Self::at(Home::Redis { url: servers::redis_url(), namespace: servers::fresh_namespace() })
    }

    pub(crate) fn sqlite() -> Self {
        Self::at(Home::Sqlite(scratch::folder()))
    }

    pub(crate) fn at(home: Home) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let clock = Arc::new(AtomicI64::new(START.0));
        let (manual, _context) = (Clock::Manual(clock.clone()), runtime.enter());
        let frontier = match &home {
            Home::Redis { url, namespace } => Frontier::redis(
                &url.parse().unwrap(),
                namespace,
                manual,
                Box::new(|| Box::pin(async { Ok(Layout::WHOLE) })),
            ),
            Home::Sqlite(folder) => Frontier::sqlite(&folder.path().join("frontier.sqlite"), manual).unwrap(),
        };
        drop(_context);
        Self { home, frontier, runtime, clock, worker: Token::generate() }
    }

    #[track_caller]
    pub(crate) fn run<S: Step>(&self, step: S) -> S::Reply {
        self.try_run(step).unwrap()
    }

    pub(crate) fn try_run<S: Step>(&self, step: S) -> Result<S::Reply, Fault> {
        self.runtime.block_on(self.frontier.run(step))
    }

    /// In one batch, if they have the same lane.
    pub(crate) fn run_both<A: Step, B: Step>(&self, first: A, second: B) -> (A::Reply, B::Reply) {
        self.runtime
            .block_on(futures_util::future::try_join(self.frontier.run(first), self.frontier.run(second)))
            .unwrap()
    }

    /// In as few batches as they fit.
    pub(crate) fn run_together<S: Step>(&self, steps: impl Iterator<Item = S>) {
        self.runtime
            .block_on(futures_util::future::try_join_all(steps.map(|step| self.frontier.run(step))))
            .unwrap();
    }

    pub(crate) fn now(&self) -> Time {
        Time(self.clock.load(Ordering::Relaxed))
    }

    pub(crate) fn pass(&self, span: Duration) {
        self.clock.store((self.now() + span).0, Ordering::Relaxed);
    }

    /// A scheduler with this budget for every domain, and a worker with room for 500 tickets.
    pub(crate) fn staffed(self, default: Budget) -> Self {
        self.join(Budgets { default, ..Budgets::default() });
        self.set_capacity(Some(500));
        self
    }

    /// As a scheduler starts.
    pub(crate) fn join(&self, budgets: Budgets) {
        self.run(Join { store: "5703e".into(), returning: false, budgets: Some(budgets), scheduler: None });
        self.restore();
    }

    /// From a log that has nothing new.
    pub(crate) fn restore(&self) {
        if let Home::Redis { .. } = self.home {
            self.run(EndRestore { epoch: self.run(ReadOrderState {}).epoch.unwrap() });
        }
    }

    /// As the log's next entry.
    pub(crate) fn apply(&self, entry: OrderEntry) {
        let OrderState { epoch, applied, .. } = self.run(ReadOrderState {});
        assert!(self.run(ApplyOrders {
            epoch: epoch.unwrap(),
            after: applied,
            upto: applied + 1,
            entry,
            elsewhere: Vec::new()
        }));
    }

    pub(crate) fn mark_archived(&self, job: &JobId, upto: u64) -> MarkArchived {
        MarkArchived::of(&self.read(job), Time(0), upto)
    }

    pub(crate) fn retirement(&self, job: &JobId) -> Retire {
        Retire::of(&self.read(job), Time(0))
    }

    pub(crate) fn set_capacity(&self, capacity: Option<u32>) {
        self.run(Beat { member: self.worker.clone(), role: MemberKind::Worker, capacity, renders: 0 });
    }

    /// A sealed job of depth 0, on sites whose robots.txt is known.
    pub(crate) fn job(&self, seeds: &[impl AsRef<str>]) -> JobId {
        self.job_with(JobSpec { depth: Some(0), ..JobSpec::default() }, seeds)
    }

    pub(crate) fn job_with(&self, spec: JobSpec, seeds: &[impl AsRef<str>]) -> JobId {
        let mut sites: Vec<_> = seeds.iter().filter_map(|seed| seed.as_ref().split('/').next()).collect();
        sites.dedup();
        sites.into_iter().for_each(|site| self.save_robots(site, None));
        self.job_on_new_sites(spec, seeds)
    }

    pub(crate) fn job_on_new_sites(&self, spec: JobSpec, seeds: &[impl AsRef<str>]) -> JobId {
        let job = self.open_job(spec, seeds);
        self.run(Seal { job: job.clone(), opener: None, stopped_by: None, batches: Vec::new() });
        job
    }

    pub(crate) fn open_job(&self, spec: JobSpec, seeds: &[impl AsRef<str>]) -> JobId {
        let job = mosey_frontier::new_job_id();
        self.run(CreateJob::new(job.clone(), &spec));
        let seeds = admission(seeds.iter().map(|seed| Task::seed(url(seed.as_ref()))));
        assert_eq!(self.run(AddSeeds { job: job.clone(), opener: None, batch: 1, seeds }), Intake::Open);
        job
    }

    pub(crate) fn save_robots(&self, site: &str, rate: Option<f64>) {
        let (url, body) = (url(site), "rules".into());
        let pace = rate.map(|rate| Pace { host: url.host_str().unwrap().into(), rate });
        self.run(SaveRobots {
            domain: Domain::of(&url),
            origin: Origin::of(&url),
            claimed: self.now(),
            progress: RobotsProgress::Done { body, pace },
        });
    }

    /// All that is due now.
    pub(crate) fn dispatch(&self) -> Vec<Issued> {
        let mut all = Vec::new();
        loop {
            let Dispatched { tickets, rest, .. } =
                self.run(Dispatch { seed: Token::generate(), timeout: TIMEOUT, elsewhere: None });
            all.extend(tickets);
            if rest > Duration::from_micros(1) {
                return all;
            }
            self.pass(rest);
        }
    }

    pub(crate) fn dispatched(&self) -> Vec<String> {
        self.dispatch().iter().map(short).collect()
    }

    pub(crate) fn acquire(&self, issued: &Issued) -> (Token, Acquired) {
        let permit = Token::generate();
        (
            permit.clone(),
            self.run(Acquire {
                permit,
                charge: charge(issued),
                timeout: TIMEOUT,
                reach: RESERVE,
                shared: None,
                target: Default::default(),
                ahead: false,
            }),
        )
    }

    #[track_caller]
    pub(crate) fn permit(&self, issued: &Issued) -> Token {
        match self.acquire(issued) {
            (permit, Acquired::Granted(_)) => permit,
            (_, refusal) => panic!("{refusal:?}"),
        }
    }

    pub(crate) fn release(&self, issued: &Issued, permit: Token, report: Report) -> Released {
        self.run(Release { permit, charge: charge(issued), address: None, report })
    }

    pub(crate) fn settle(&self, issued: &Issued) -> bool {
        self.run(settlement(issued, None)).is_some()
    }

    pub(crate) fn give_back(&self, issued: &Issued) {
        self.run(Requeue { ticket: issued.ticket.clone(), claimant: None, retry: None });
    }

    pub(crate) fn order(&self, job: &JobId, order: JobOrder) {
        self.run(Control { job: job.clone(), order });
    }

    pub(crate) fn command(&self, site: &str, order: DomainOrder) -> DomainReport {
        self.command_domain(Domain::of(&url(site)), order)
    }

    pub(crate) fn command_domain(&self, domain: Domain, order: DomainOrder) -> DomainReport {
        if let Home::Sqlite(_) = self.home {
            return self.run(OrderDomain { domain, order });
        }
        let orders = self.run(ReadDomain { domain: domain.clone() }).orders.with(&order, self.now());
        self.apply(OrderEntry { domains: vec![(domain.clone(), orders)], ..OrderEntry::default() });
        self.run(ReadDomain { domain })
    }

    pub(crate) fn report(&self, job: &JobId) -> JobReport {
        self.run(ReadJob { job: job.clone() }).unwrap()
    }

    pub(crate) fn read(&self, job: &JobId) -> Job {
        self.report(job).job
    }

    /// A sweep that the worker lives through.
    pub(crate) fn sweep(&self) -> Swept {
        self.set_capacity(Some(500));
        self.run(Sweep { grace: Duration::ZERO, window: mosey_frontier::limits::WINDOW_BYTES.into() })
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        if let Home::Redis { url, namespace } = &self.home {
            let keys = redis::keys(url, &format!("{{{namespace}}}:*")).unwrap_or_default();
            let unlink: Vec<_> = ["UNLINK"].into_iter().chain(keys.iter().map(String::as_str)).collect();
            let _ = redis::ask::<()>(url, &unlink);
        }
    }
}
