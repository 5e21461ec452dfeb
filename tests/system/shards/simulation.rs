//! A crawl over several shards in virtual time, with the real script and the schedulers' real chores.
//!
//! Each process is a future that advances one wait at a time, in an order that a seed decides. Processes are
//! killed, frozen for hours, lose replies and do each other's chores, and each shard loses its last writes. The window is so small that
//! most URLs pass through the store.
//!
//! For a long run: `SIMULATION_SEEDS=1000 scripts/test shards::simulation`. `SIMULATION_FIRST` is the first seed.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::try_join_all;
use mosey_frontier::limits::{DURABLE, RESERVE};
use mosey_frontier::steps::*;
use mosey_frontier::{Clock, Frontier, hash_tag};
use mosey_model::budget::Budget;
use mosey_model::job::{Job, JobSpec, JobState, StoppedBy};
use mosey_model::record::Record;
use mosey_model::report::Report;
use mosey_model::task::Task;
use mosey_model::{Domain, Fault, JobId, Layout, Shard, Time, Token};
use mosey_runtime::Services;
use mosey_runtime::settings::Settings;
use mosey_scheduler::archive::archive_in;
use mosey_scheduler::jobs::intake::{OpenJob, Seed};
use mosey_scheduler::jobs::records::RecordReader;
use mosey_scheduler::orders;
use mosey_scheduler::service::chores::do_chore;
use tempfile::TempDir;
use tokio::runtime::Runtime;
use url::Url;

use crate::contract::bench::{START, charge, ms, settlement, url};
use crate::support::clock::PATIENCE;
use crate::support::redis::Redis;
use crate::support::{scratch, turns};

const BUDGET: Budget = Budget { rate: 40.0, burst: 5, concurrency: 100 };
const TIMEOUT: Duration = Duration::from_secs(1);
const WINDOW: u64 = 4000;

const COPY_KEYS: &str = "
    for _, key in ipairs(redis.call('KEYS', ARGV[2] .. '*')) do redis.call('DEL', key) end
    for _, key in ipairs(redis.call('KEYS', ARGV[1] .. '*')) do
      redis.call('COPY', key, ARGV[2] .. key:sub(#ARGV[1] + 1))
    end
    if ARGV[3] then redis.call('HSET', ARGV[2] .. 'meta', 'run_id', 'an earlier server') end";

/// A tree, so that one lost link loses pages.
#[derive(Clone, Copy)]
struct Web {
    domains: usize,
    pages: usize,
    branches: usize,
}

impl Web {
    fn url(self, page: usize) -> Url {
        url(&format!("site-{}/{page}", page % self.domains))
    }

    fn links(self, from: &Url) -> impl Iterator<Item = Url> {
        let page: usize = from.path()[1..].parse().unwrap();
        let below = (1..=self.branches).map(move |branch| self.branches * page + branch);
        below.chain([page / 2]).filter(move |page| *page < self.pages).map(move |page| self.url(page))
    }
}

/// What every process has.
struct Stage {
    services: Services,
    layout: Layout,
    web: Web,
    clock: Arc<AtomicI64>,
    /// When each domain's requests started.
    requests: RefCell<BTreeMap<Domain, Vec<Time>>>,
    /// When each shard has lost writes.
    restarts: RefCell<Vec<(Shard, Time)>>,
}

impl Stage {
    fn now(&self) -> Time {
        Time(self.clock.load(Ordering::Relaxed))
    }

    /// With `has_twin`, a second scheduler does each chore at the same time, as it may once a lease has run out.
    async fn chores(self: Rc<Self>, shard: Shard, has_twin: bool) -> Result<(), Fault> {
        let Chores { chores, .. } = self.services.frontier.shard(shard).run(TakeChores { count: 10 }).await?;
        let chores = chores.into_iter().flat_map(|chore| vec![chore; 1 + usize::from(has_twin)]);
        try_join_all(chores.map(|chore| do_chore(&self.services, shard, chore))).await.map(drop)
    }

    async fn sweep(self: Rc<Self>, shard: Shard) -> Result<(), Fault> {
        let sweep = Sweep { grace: Duration::from_hours(100), window: WINDOW };
        for job in self.services.frontier.shard(shard).run(sweep).await?.to_archive {
            archive_in(&self.services, shard, &job).await?;
        }
        Ok(())
    }

    /// With `repeats`, every reply that changes something is lost once.
    async fn work(self: Rc<Self>, shard: Shard, repeats: bool) -> Result<(), Fault> {
        let dispatch = Dispatch { seed: Token::generate(), timeout: TIMEOUT, elsewhere: None };
        let tickets = self.services.frontier.shard(shard).run(dispatch).await?.tickets;
        try_join_all(tickets.iter().map(|issued| self.visit(issued, repeats))).await.map(drop)
    }

    async fn visit(&self, issued: &Issued, repeats: bool) -> Result<(), Fault> {
        let frontier = &self.services.frontier;
        let (ticket, claimant) = (issued.ticket.clone(), Token::generate());
        let claim = Claim { ticket: ticket.clone(), claimant: claimant.clone(), cache_key: None };
        let Some(claimed) = frontier.run(claim).await? else { return Ok(()) };
        let (permit, charge) = (Token::generate(), charge(issued));
        let (timeout, reach) = (TIMEOUT, 5 * RESERVE);
        let acquire = Acquire {
            permit: permit.clone(),
            charge: charge.clone(),
            timeout,
            reach,
            shared: None,
            target: Default::default(),
            ahead: false,
        };
        let Acquired::Granted(grant) = frontier.run(acquire).await? else {
            return frontier.run(Requeue { ticket, claimant: Some(claimant), retry: None }).await;
        };
        let granted = Time(grant.at.0 - mosey_model::time::micros::count(grant.wait));
        for (_, restart) in self.restarts.borrow().iter().filter(|(shard, _)| *shard == ticket.shard()) {
            assert!(
                granted <= *restart || granted >= *restart + TIMEOUT,
                "a permit came too soon after a restart"
            );
        }
        self.requests.borrow_mut().entry(issued.domain.clone()).or_default().push(grant.at);
        frontier.release(Release { permit, charge, address: None, report: Report::default() }).await?;

        let page = issued.task.unpack()?;
        let candidates: Vec<_> =
            self.web.links(&page.url).map(|url| Candidate::new(&page.link(url), Vec::new())).collect();
        let sifted = frontier.sift(&issued.job, &Vec::from_iter(&candidates), true).await?;
        let mut links = Admission::default();
        for (link, sifted) in candidates.into_iter().zip(sifted) {
            match self.layout.shard_of(&link.domain) {
                own if own == ticket.shard() => links.candidates.push(link),
                _ if sifted.is_seen && !claimed.follows_a_restart() => {}
                other => {
                    let parcel = Parcel { links: vec![(link.task, link.needs)], ..Parcel::default() };
                    links.parcels.push((other, parcel.pack()));
                }
            }
        }
        let settle = Settle { links, had_permit: true, ..settlement(issued, Some(claimant)) };
        for _ in 0..=u8::from(repeats) {
            frontier.run(settle.clone()).await?;
        }
        Ok(())
    }
}

struct Wakes(Sender<()>);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}

struct Process {
    future: Pin<Box<dyn Future<Output = Result<(), Fault>>>>,
    waker: Waker,
    woken: Receiver<()>,
    frozen_until: Time,
}

impl Process {
    fn of(future: impl Future<Output = Result<(), Fault>> + 'static) -> Self {
        let (sender, woken) = channel();
        Self { future: Box::pin(future), waker: Arc::new(Wakes(sender)).into(), woken, frozen_until: START }
    }

    /// Until something that it has asked for has been done. False once it has ended.
    fn advance(&mut self) -> bool {
        self.woken.try_iter().for_each(drop);
        match self.future.as_mut().poll(&mut Context::from_waker(&self.waker)) {
            // A segment may have gone when a frozen process comes to read it.
            std::task::Poll::Ready(Ok(()) | Err(Fault::Unavailable(_))) => false,
            std::task::Poll::Ready(Err(fault)) => panic!("{fault}"),
            std::task::Poll::Pending => {
                self.woken.recv_timeout(Duration::from_secs_f64(PATIENCE)).map(|()| true).unwrap()
            }
        }
    }
}

struct World<'a> {
    stage: Rc<Stage>,
    runtime: &'a Runtime,
    redis: &'a Redis,
    random: Rng,
    job: JobId,
    max_pages: Option<u64>,
    processes: Vec<Process>,
    /// For each shard, the time of the state that it would come back with.
    saved: Vec<Time>,
    worker: Token,
    last_beat: Time,
    _store: TempDir,
}

impl<'a> World<'a> {
    fn new(seed: u64, runtime: &'a Runtime, redis: &'a Redis) -> Self {
        redis.ask::<()>(&["FLUSHALL"]);
        let mut random = Rng::with_seed(seed);
        // Now and then a shard has enough records to fill a file.
        let is_large = seed % 25 == 1;
        let layout = Layout(if is_large { 2 } else { random.u16(2..=4) });
        let pages = if is_large { 2300 } else { random.usize(5..80) };
        let web = Web {
            domains: random.usize(3..9),
            pages,
            branches: if is_large { 40 } else { random.usize(1..12) },
        };
        let max_pages = (random.u8(..3) == 0).then(|| random.u64(1..pages as u64));
        let (store, clock) = (scratch::folder(), Arc::new(AtomicI64::new(START.0)));
        let address = redis.url().parse().unwrap();
        let manual = Clock::Manual(clock.clone());
        let frontier =
            Frontier::redis(&address, "mosey", manual, Box::new(move || Box::pin(async move { Ok(layout) })));
        let settings = Settings {
            store: mosey_store::StoreAddress::Folder(store.path().into()),
            redis: Some(address),
            budget: BUDGET.into(),
            amqp: Some("amqp://127.0.0.1:1".parse().unwrap()),
            ..Settings::default()
        };
        let (services, job) = runtime.block_on(async {
            let services = Services { frontier, ..Services::open(settings).await.unwrap() };
            let frontier = &services.frontier;
            for shard in layout.all() {
                services.bind(shard, Some(Token::generate())).await.unwrap();
                frontier.shard(shard).run(Sweep { grace: Duration::ZERO, window: WINDOW }).await.unwrap();
            }
            for url in (0..web.domains).map(|page| web.url(page)) {
                let progress = RobotsProgress::Done { body: String::new(), pace: None };
                let (domain, origin) = (Domain::of(&url), mosey_model::Origin::of(&url));
                frontier.run(SaveRobots { domain, origin, claimed: START, progress }).await.unwrap();
            }
            let spec = JobSpec { max_pages, ..JobSpec::default() };
            let mut job = OpenJob::create(frontier, &spec).await.unwrap();
            job.add(vec![Seed::new(Task::seed(web.url(0)), &spec)], &mut 0).await.unwrap();
            let id = job.seal().await.unwrap().id;
            (services, id)
        });
        let stage = Rc::new(Stage {
            services,
            layout,
            web,
            clock,
            requests: RefCell::default(),
            restarts: RefCell::default(),
        });
        let (saved, worker) = (vec![START; layout.all().count()], Token::generate());
        let processes = Vec::new();
        let mut world = Self {
            stage,
            runtime,
            redis,
            random,
            job,
            max_pages,
            processes,
            saved,
            worker,
            last_beat: START,
            _store: store,
        };
        world.beat();
        layout.all().for_each(|shard| world.save(shard));
        world
    }

    fn prefix(&self, shard: Shard) -> String {
        format!("{{{}}}:", hash_tag("mosey", self.stage.layout, shard))
    }

    fn save(&mut self, shard: Shard) {
        self.redis.ask::<()>(&["EVAL", COPY_KEYS, "0", &self.prefix(shard), &format!("saved {shard}:")]);
        self.saved[usize::from(shard.0)] = self.stage.now();
    }

    fn lose_writes(&mut self, shard: Shard) {
        if self.stage.now() - self.saved[usize::from(shard.0)] < DURABLE / 2 {
            self.redis.ask::<()>(&[
                "EVAL",
                COPY_KEYS,
                "0",
                &format!("saved {shard}:"),
                &self.prefix(shard),
                "restart",
            ]);
            self.stage.restarts.borrow_mut().push((shard, self.stage.now()));
            self.pass(ms(1));
            self.beat();
        }
    }

    /// A worker is heard from, and the orders are restored.
    fn beat(&mut self) {
        let services = &self.stage.services;
        let beat =
            Beat { member: self.worker.clone(), role: MemberKind::Worker, capacity: Some(200), renders: 0 };
        self.runtime.block_on(async {
            for shard in self.stage.layout.all() {
                services.frontier.shard(shard).run(beat.clone()).await.unwrap();
            }
            orders::restore_if_behind(services).await.unwrap();
        });
        self.last_beat = self.stage.now();
    }

    fn pass(&self, span: Duration) {
        self.stage.clock.store((self.stage.now() + span).0, Ordering::Relaxed);
    }

    fn any_shard(&mut self) -> Shard {
        Shard(self.random.u16(0..=self.stage.layout.0))
    }

    fn start_process(&mut self) {
        let (stage, shard) = (self.stage.clone(), self.any_shard());
        self.processes.push(match self.random.u8(..10) {
            0 | 1 => Process::of(stage.sweep(shard)),
            2..=4 if shard != Shard::HOME => Process::of(stage.work(shard, self.random.u8(..5) == 0)),
            _ => Process::of(stage.chores(shard, self.random.u8(..4) == 0)),
        });
    }

    /// `faults` is their chance in a thousand, for each kind.
    fn step(&mut self, faults: u32) {
        let now = self.stage.now();
        let awake: Vec<_> =
            (0..self.processes.len()).filter(|at| self.processes[*at].frozen_until <= now).collect();
        let Some(&at) = awake.get(self.random.usize(..4)) else { return self.start_process() };
        let shard = self.any_shard();
        match self.random.u32(..1000).checked_div(faults) {
            Some(0) => drop(self.processes.swap_remove(at)),
            Some(1 | 2) => {
                let span = [ms(300), ms(3000), ms(20_000), Duration::from_hours(3)][self.random.usize(..4)];
                self.processes[at].frozen_until = now + span;
            }
            Some(3) => self.lose_writes(shard),
            Some(4..=6) => self.save(shard),
            _ if self.processes[at].advance() => {}
            _ => drop(self.processes.swap_remove(at)),
        }
        let span = ms(self.random.u64(1..60));
        self.pass(span);
        if now - self.last_beat > Duration::from_secs(6) {
            self.beat();
        }
    }

    fn summary(&self) -> Option<Job> {
        self.runtime
            .block_on(self.stage.services.store.summary(&self.job))
            .unwrap()
            .map(|summary| summary.job)
    }

    fn run(&mut self) {
        let _context = self.runtime.enter();
        let faults = if self.stage.web.pages > 1000 { 2 } else { self.random.u32(2..15) };
        // Faults go on past the job's end, which may be lost too.
        let mut steps_after_end = 0;
        for step in 0.. {
            assert!(
                step < 100_000,
                "the job does not end: {:#?}",
                self.runtime.block_on(self.stage.services.frontier.job(&self.job))
            );
            self.step(if step < 6000 { faults } else { 0 });
            if steps_after_end > 0 || (step % 20 == 0 && self.summary().is_some()) {
                steps_after_end += 1;
            }
            if steps_after_end == 60 {
                break;
            }
        }
        self.settle_down();
        self.assert_records();
        self.pass(Duration::from_hours(4));
        self.settle_down();
        self.assert_records();
        self.assert_budgets();
    }

    /// Until no shard has the job, and every process that is not frozen has ended.
    fn settle_down(&mut self) {
        for _ in 0..500 {
            let now = self.stage.now();
            self.processes.retain_mut(|process| {
                while process.frozen_until <= now {
                    if !process.advance() {
                        return false;
                    }
                }
                true
            });
            let left = self.redis.ask::<Vec<String>>(&["KEYS", &format!("{{*}}:job:{}:*", self.job)]);
            let segments = self.runtime.block_on(self.stage.services.store.segment_files(&self.job)).unwrap();
            if left.is_empty()
                && (segments.is_empty() || self.redis.ask::<Vec<String>>(&["KEYS", "{*}:chores"]).is_empty())
            {
                return;
            }
            self.pass(Duration::from_secs(if left.is_empty() { 61 } else { 2 }));
            self.beat();
            for shard in self.stage.layout.all() {
                self.processes.push(Process::of(self.stage.clone().chores(shard, false)));
                self.processes.push(Process::of(self.stage.clone().sweep(shard)));
            }
            for shard in self.stage.layout.with_domains() {
                self.processes.push(Process::of(self.stage.clone().work(shard, false)));
            }
        }
        panic!("the job does not leave Redis: {:?}", self.redis.ask::<Vec<String>>(&["KEYS", "{*}:job:*"]));
    }

    fn assert_records(&self) {
        let records = self.runtime.block_on(async {
            let mut reader = RecordReader::open(&self.stage.services, self.job.clone()).await.unwrap();
            let mut records: Vec<Record> = Vec::new();
            while let more @ [_, ..] = &reader.next_records().await.unwrap()[..] {
                records.extend_from_slice(more);
            }
            let last = records.last().unwrap();
            assert_eq!(reader.find(&last.url.parse().unwrap()).await.unwrap().as_ref(), Some(last));
            records
        });
        let urls: BTreeSet<_> = records.iter().map(|record| &record.url).collect();
        let expected = self.max_pages.unwrap_or(self.stage.web.pages as u64);
        let Job { state, stopped_by, counts, .. } = self.summary().unwrap();
        let totals = [records.len() as u64, urls.len() as u64, counts.accepted, counts.fetched];
        assert_eq!(totals, [expected; 4], "after {:?} it has {urls:?}", self.stage.restarts.borrow());
        assert_eq!((state, stopped_by), (JobState::Done, self.max_pages.map(|_| StoppedBy::MaxPages)));
    }

    fn assert_budgets(&self) {
        for (domain, starts) in self.stage.requests.borrow_mut().iter_mut() {
            starts.sort();
            let (burst, mut tokens, mut last) = (f64::from(BUDGET.burst), 0.0_f64, Time(0));
            for &start in &*starts {
                tokens = burst.min(tokens + BUDGET.rate * (start - last).as_secs_f64()) - 1.0;
                last = start;
                assert!(tokens > -0.01, "{domain} is over its budget at {start:?}");
            }
        }
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn no_mix_of_lost_writes_and_lost_processes_loses_a_url_or_breaks_a_budget() {
    turns::take();
    let (redis, first) = (Redis::start(), setting("SIMULATION_FIRST", 0));
    for seed in first..first + setting("SIMULATION_SEEDS", 20) {
        println!("seed {seed}");
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        World::new(seed, &runtime, &redis).run();
    }
}
