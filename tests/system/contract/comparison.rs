//! Feeds both back ends the same random steps, some of them stale or repeated, and compares every reply.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Debug;
use std::time::Duration;

use fastrand::Rng;
use mosey_frontier::limits::{MEMORY, RESERVE, STRIKES};
use mosey_frontier::steps::*;
use mosey_model::budget::{Budget, Limits};
use mosey_model::job::{JobSpec, JobState, Mode, Offer, OfferKind};
use mosey_model::orders::DomainOrder;
use mosey_model::plan::{Budgets, Plan};
use mosey_model::report::{Answer, Report, RetryAfter, Sample, Trouble, Verdict};
use mosey_model::retry::Retry;
use mosey_model::task::{PackedTask, Task, seen_mark};
use mosey_model::{Domain, JobId, Time, Token};

use super::bench::*;

const SITES: [&str; 5] = ["a", "www.a", "shop.a", "b", "c"];

struct Game {
    benches: [Bench; 2],
    random: Rng,
    worker: Token,
    jobs: Vec<JobId>,
    tickets: Vec<(Issued, Option<Token>)>,
    permits: Vec<(Token, Charge, Time)>,
}

impl Game {
    #[track_caller]
    fn both<S: Step<Reply: PartialEq + Debug> + Clone + Debug>(&self, step: S) -> S::Reply {
        let [redis, sqlite] = self.benches.each_ref().map(|bench| bench.run(step.clone()));
        assert_eq!(redis, sqlite, "Redis and SQLite differ on {step:?}");
        redis
    }

    /// Mostly one of the latest, so that most steps are not stale.
    fn recent<T: Clone>(random: &mut Rng, among: &[T]) -> Option<T> {
        among.len().checked_sub(1 + random.usize(..8).min(random.usize(..12))).map(|at| among[at].clone())
    }

    fn site(&mut self) -> &'static str {
        SITES[self.random.usize(..SITES.len())]
    }

    fn tasks(&mut self, most: usize) -> Vec<Task> {
        let task = |_| {
            let mut task = Task::seed(url(&format!("{}/{}", self.site(), self.random.u8(..30))));
            (task.depth, task.hops) = (self.random.u32(..3), self.random.u32(..8) / 7);
            task.changed = Time(self.random.i64(0..3));
            task
        };
        (0..most).map(task).collect()
    }

    fn cache_key(&mut self) -> String {
        format!("key {}", self.random.u8(..4))
    }

    /// `a` has a host with a limit of its own, and `c` draws on `b`'s budget.
    fn plans(&mut self) -> BTreeMap<Domain, Plan> {
        let [a, b, c] = ["a", "b", "c"].map(|site| Domain::of(&url(site)));
        let pool = Plan { pool: Some(b.clone()), ..Plan::default() };
        let hosts = [("shop.a.test".into(), self.limits())].into();
        [
            (a, Plan { hosts, ..Plan::default() }),
            (b, Plan { limits: self.limits(), ..pool.clone() }),
            (c, pool),
        ]
        .into()
    }

    fn limits(&mut self) -> Limits {
        let (rate, concurrency) = (0.5 + 20.0 * self.random.f64(), self.random.u32(1..5));
        Limits {
            rate: self.random.bool().then_some(rate),
            burst: None,
            concurrency: self.random.bool().then_some(concurrency),
        }
    }

    fn verdict(&mut self) -> Verdict {
        let (now, random) = (self.benches[0].now(), &mut self.random);
        let (drop_unanswered, drop_all) =
            ((random.u8(..5) == 0).then_some(now), (random.u8(..15) == 0).then_some(now));
        let trouble = Trouble { pauses: random.u32(1..5), drop_unanswered, drop_all, ..trouble() };
        match random.u8(..10) {
            0 => failed(STRIKES, ms(random.u64(..2000)), trouble),
            1 | 2 => failed(2, ms(random.u64(..2000)), trouble),
            3 => Verdict::Neutral,
            _ => Verdict::Healthy,
        }
    }

    fn start_job(&mut self) {
        let job = mosey_frontier::new_job_id();
        let limits = if self.random.u8(..3) == 0 { self.limits() } else { Limits::default() };
        let (depth, max_pages) = (self.random.bool().then_some(0), self.random.bool().then_some(25));
        let spec = JobSpec {
            depth,
            max_pages,
            priority: self.random.i32(-1..=1),
            limits,
            mode: if self.random.u8(..3) == 0 { Mode::Pdf } else { Mode::Html },
            max_pages_per_domain: self.random.bool().then_some(9),
            max_time: (self.random.u8(..4) == 0).then(|| ms(self.random.u64(..20_000))),
            incremental: self.random.bool().then(Default::default),
            ..JobSpec::default()
        };
        self.both(CreateJob::new(job.clone(), &spec));
        let known = self
            .tasks(30)
            .iter()
            .map(|task| (seen_mark(&task.url), Time(1)))
            .filter(|_| spec.incremental.is_some())
            .collect();
        let seeds = Admission { known, ..admission(self.tasks(20)) };
        self.both(AddSeeds { job: job.clone(), opener: None, batch: 1, seeds });
        if self.random.u8(..5) > 0 {
            self.both(Seal { job: job.clone(), opener: None, stopped_by: None, batches: Vec::new() });
        }
        self.jobs.push(job);
    }

    fn dispatch(&mut self) -> Vec<Issued> {
        self.both(Beat {
            member: self.worker.clone(),
            role: MemberKind::Worker,
            capacity: Some(40),
            renders: 3,
        });
        self.both(Dispatch { seed: Token::generate(), timeout: TIMEOUT, elsewhere: None }).tickets
    }

    fn work(&mut self) {
        let Some((issued, claimant)) = Self::recent(&mut self.random, &self.tickets) else { return };
        let (ticket, charge) = (issued.ticket.clone(), charge(&issued));
        match self.random.u8(..12) {
            0 | 1 => {
                let (claimant, cache_key) = (Token::generate(), Some(self.cache_key()));
                let claim = Claim { ticket, claimant: claimant.clone(), cache_key };
                let [redis, sqlite] = self.benches.each_ref().map(|bench| bench.run(claim.clone()));
                // Only Redis foretells the next token, and may name an earlier robots.txt that is still good.
                let as_in_sqlite = |claimed: Claimed| {
                    let latest = sqlite.as_ref().and_then(|claimed| claimed.robots);
                    let is_good = claimed.robots > Some(claimed.now) && claimed.robots <= latest;
                    let robots = if is_good { latest } else { claimed.robots };
                    Claimed { token_in: Duration::ZERO, robots, ..claimed }
                };
                let redis = redis.map(as_in_sqlite);
                assert_eq!(redis, sqlite, "Redis and SQLite differ on {claim:?}");
                if redis.is_some() {
                    self.tickets.push((issued, Some(claimant)));
                }
            }
            2..=5 => {
                let permit = Token::generate();
                let charge = if self.random.u8(..8) == 0 { paid_by(self.site(), charge) } else { charge };
                if let Acquired::Granted(grant) = self.both(Acquire {
                    permit: permit.clone(),
                    charge: charge.clone(),
                    timeout: TIMEOUT,
                    reach: RESERVE,
                    shared: None,
                    target: Target { is_preliminary: self.permits.len() % 4 == 3, ..Target::default() }
                        .into(),
                    ahead: self.tickets.len().is_multiple_of(5),
                }) {
                    self.permits.push((permit, charge, grant.at));
                }
            }
            6..=8 => {
                let links = admission(self.tasks(2));
                self.both(Sift { job: issued.job.clone(), candidates: links.candidates.clone() });
                let entry = self.random.bool().then(|| ticket.to_string());
                let cache =
                    Some(CacheChange { key: self.cache_key(), entry, life: ms(self.random.u64(..9000)) });
                let kind = [OfferKind::Api, OfferKind::Feed][self.random.usize(..2)];
                let offers = vec![Offer { kind, domain: issued.domain.clone(), url: ticket.to_string() }];
                let (from, to) = (self.cache_key(), self.cache_key());
                self.both(NoteRedirect { job: issued.job.clone(), from, to, is_new: true });
                let had_permit = self.random.bool();
                let stored = Some((format!("file {}", self.random.u8(..20)), self.cache_key()));
                self.both(Settle {
                    links,
                    cache,
                    offers,
                    stored,
                    saved_bytes: 5,
                    had_permit,
                    ..settlement(&issued, claimant)
                });
            }
            9 => {
                let (delay, rank) = (
                    Duration::from_micros(self.random.u64(..3_000_000)),
                    [0, Retry::LAST][self.random.usize(..2)],
                );
                let retry = Retry {
                    task: issued.task,
                    rank,
                    delay,
                    cause: ["403", "timeout"][self.random.usize(..2)].into(),
                };
                let retry = self.random.bool().then_some(retry);
                self.both(Requeue { ticket, claimant, retry });
            }
            10 => self.both(Renew { tickets: vec![ticket] }),
            _ => {
                self.both(ReadRobots {
                    domain: charge.domain.clone(),
                    origin: charge.origin.clone(),
                    ticket: ticket.clone(),
                });
                let pace = (self.random.u8(..4) == 0)
                    .then(|| Pace { host: charge.origin.to_string().replace("http://", ""), rate: 0.4 });
                let claimed = Time(self.benches[0].now().0 - self.random.i64(0..2) * 3_000_000);
                let progress = match self.random.u8(..5) {
                    0 => RobotsProgress::Redirected { next: "next".into(), rest: ms(700) },
                    1 => RobotsProgress::GivenUp(ticket),
                    _ => RobotsProgress::Done { body: "rules".into(), pace },
                };
                self.both(SaveRobots { domain: charge.domain, origin: charge.origin, claimed, progress });
            }
        }
    }

    fn command(&mut self) {
        let order = match self.random.u8(..12) {
            0 | 1 => DomainOrder::Set(self.limits()),
            2 => DomainOrder::Reset,
            3 => DomainOrder::Pause(ms(self.random.u64(..3000))),
            4 => DomainOrder::Block("asked to".into()),
            5 | 6 => DomainOrder::Resume,
            _ => DomainOrder::Unblock,
        };
        let site = self.site();
        let [redis, sqlite] = self.benches.each_ref().map(|bench| bench.command(site, order.clone()));
        assert_eq!(redis, sqlite, "Redis and SQLite differ on {order:?}");
    }

    fn search(&mut self, job: &JobId) {
        let Some((issued, _)) = Self::recent(&mut self.random, &self.tickets) else { return };
        // The two drop what is left of an ended job in different orders.
        if self.both(ReadJob { job: issued.job.clone() }).unwrap().job.state.has_ended() {
            return;
        }
        let (task, origin) = (issued.task.unpack().unwrap(), charge(&issued).origin);
        self.both(ReadOrigin { domain: issued.domain.clone(), origin: origin.clone() });
        self.both(HasSeen { job: job.clone(), mark: seen_mark(&task.url) });
        for area in [
            SearchArea::Queue { origin, rank: task.depth },
            SearchArea::Retries("403".into()),
            SearchArea::Tickets,
        ] {
            self.both(Search {
                job: issued.job.clone(),
                area,
                needle: PackedTask::start_for(&task.url),
                cursor: None,
            });
        }
    }

    fn step(&mut self) {
        let job = Self::recent(&mut self.random, &self.jobs);
        match (self.random.u8(..100), job) {
            (0, _) => self.start_job(),
            (1, _) => self.command(),
            (2..=3, Some(job)) => {
                let order =
                    [JobOrder::Pause, JobOrder::Resume, JobOrder::Resume, JobOrder::Resume, JobOrder::Cancel];
                let order = order[self.random.usize(..order.len())];
                self.both(Control { job, order });
            }
            (4..=5, Some(job)) => {
                self.search(&job);
                self.both(ReadJob { job });
                self.both(ReadLoad {});
                let journal = self.both(ReadJournal { from: 0, count: 1000 });
                let middle = journal.entries.len() / 2;
                if let Some(entry) = journal.entries.get(middle) {
                    self.both(TrimJournal { upto: journal.first + middle as u64 + 1, last: entry.at });
                }
                self.both(ListDomains { which: DomainSet::Busy, from: 0 });
                self.both(ReadFleet {});
                self.both(Condemn { files: vec!["file 0".into()] });
            }
            (6..=9, _) => drop(
                self.both(Sweep { grace: ms(2000), window: mosey_frontier::limits::WINDOW_BYTES.into() }),
            ),
            (10..=29, _) => {
                let tickets = self.dispatch();
                self.tickets.extend(tickets.into_iter().map(|issued| (issued, None)));
            }
            (30..=44, _) if !self.permits.is_empty() => {
                let (permit, charge, at) = self.permits[self.permits.len() - 1].clone();
                self.permits.truncate(self.permits.len() - usize::from(self.random.u8(..10) > 0));
                let report = Report {
                    sample: Some(Sample {
                        error: self.random.bool(),
                        recovered: self.random.bool(),
                        took: ms(self.random.u64(..900)),
                    }),
                    unspent: (self.random.u8(..5) == 0).then_some(at),
                    retry_after: self.random.bool().then(|| RetryAfter(ms(self.random.u64(..3000)))),
                    domain: self.verdict(),
                    origin: self.verdict(),
                    answered: self.random.u8(..4) == 0,
                    answer: self.random.bool().then(|| Answer {
                        result: "200".into(),
                        refused: false,
                        took: ms(5),
                        address: None,
                    }),
                };
                if let Some(strain) =
                    self.both(Release { permit, charge: charge.clone(), address: None, report }).strain
                {
                    let throttle = Throttle { rate: self.limits().rate, memory: "memory".into() };
                    let cut = self.random.bool();
                    self.both(SetThrottle {
                        domain: charge.origin.domain(),
                        origin: charge.origin,
                        throttle,
                        judged: strain.at,
                        cut,
                    });
                }
            }
            _ => self.work(),
        }
        let span = Duration::from_micros(if self.random.u8(..50) == 0 {
            self.random.u64(..6_000_000)
        } else {
            self.random.u64(1..60_000)
        });
        self.benches.iter().for_each(|bench| bench.pass(span));
    }

    /// Whatever has happened, every job can still be brought to its end, with one record for each URL.
    fn finish(&mut self) {
        for job in &self.jobs {
            self.both(Seal { job: job.clone(), opener: None, stopped_by: None, batches: Vec::new() });
            self.both(Control { job: job.clone(), order: JobOrder::Resume });
        }
        let has_ended =
            |game: &Self, job: &JobId| game.both(ReadJob { job: job.clone() }).unwrap().job.state.has_ended();
        for _ in 0..5000 {
            if self.jobs.iter().all(|job| has_ended(self, job)) {
                break;
            }
            self.benches.iter().for_each(|bench| bench.pass(MEMORY / 400));
            self.both(Sweep { grace: Duration::ZERO, window: mosey_frontier::limits::WINDOW_BYTES.into() });
            while let tickets @ [_, ..] = &self.dispatch()[..] {
                tickets.iter().for_each(|issued| drop(self.both(settlement(issued, None))));
            }
        }
        for job in &self.jobs {
            let Records { job, lines, .. } = self.both(ReadRecords { job: job.clone(), from: None }).unwrap();
            let urls: HashSet<_> = lines.iter().map(|line| line.split(',').next()).collect();
            assert_eq!((urls.len(), lines.len() as u64), (lines.len(), job.counts.settled));
            assert!(
                job.state == JobState::Cancelled || (job.state, job.counts.waiting()) == (JobState::Done, 0),
                "{job:?}"
            );
        }
    }
}

#[test]
fn both_back_ends_answer_random_steps_alike_and_lose_no_url() {
    for seed in 0..6 {
        println!("seed {seed}");
        let (benches, random) = ([Bench::redis(), Bench::sqlite()], Rng::with_seed(seed));
        let mut game = Game {
            benches,
            random,
            worker: Token::generate(),
            jobs: Vec::new(),
            tickets: Vec::new(),
            permits: Vec::new(),
        };
        let default = Budget {
            rate: 2.0 + 30.0 * game.random.f64(),
            burst: game.random.u32(1..4),
            concurrency: game.random.u32(1..6),
        };
        let domains = if seed % 2 == 0 { game.plans() } else { BTreeMap::new() };
        let budgets = Budgets { default, address: None, domains };
        game.benches.iter().for_each(|bench| bench.join(budgets.clone()));
        game.start_job();
        (0..1200).for_each(|_| game.step());
        game.finish();
    }
}
