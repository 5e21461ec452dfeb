//! Faults of every kind, one after another, in an order that a seed decides.
//!
//! For a long run and its figures: `CHAOS_SECONDS=1200 CHAOS_SEED=7 scripts/test chaos -- --nocapture`.
//! `CHAOS_FAULTS` makes it go on until there have been that many.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::{CONCURRENCY, RATE, RECOVERY, fleet, freeze};
use crate::service::schedules::{backdate, runs};
use crate::support::archive;
use crate::support::cluster::Cluster;
use crate::support::judge::over_budget;
use crate::support::prelude::*;
use crate::support::proxy::{Break, Proxy};
use crate::support::rabbitmq::RabbitMq;
use crate::support::redis::Redis;

const HOSTS: [&str; 3] = [A, B, C];
/// For each host in each job.
const PAGES: usize = 100;
/// Pages left, for each host, below which another job is started: no fault may find the fleet idle.
const BACKLOG: usize = 200;

/// Messages for the stream, before each fault.
const MESSAGES: usize = 5;

type Fault = fn(&mut World, f64);

/// Each lasts for about the seconds that it is given.
const FAULTS: [(&str, Fault); 10] = [
    ("worker killed", |world, seconds| {
        let victim = world.random.usize(..world.fleet.workers.len());
        world.fleet.workers[victim].kill();
        hold(seconds);
        world.fleet.workers[victim].start();
    }),
    ("worker frozen", |world, seconds| {
        let victim = world.random.usize(..world.fleet.workers.len());
        freeze(&world.fleet.workers[victim..=victim], 3.0 * seconds);
    }),
    ("scheduler killed", |world, seconds| {
        let victim = world.random.usize(..world.fleet.schedulers.len());
        world.fleet.schedulers[victim].kill();
        hold(seconds);
        world.fleet.schedulers[victim].start();
    }),
    ("schedulers frozen", |world, seconds| freeze(&world.fleet.schedulers, seconds)),
    ("RabbitMQ killed", |world, _| {
        world.broker.kill();
        world.broker.revive();
    }),
    ("RabbitMQ alarm", |world, seconds| {
        world.broker.set_alarm(true);
        hold(seconds);
        world.broker.set_alarm(false);
    }),
    ("RabbitMQ purged and sent nonsense", |world, _| {
        world.fleet.queues().purge();
        world.fleet.queues().publish(A, b"nonsense");
    }),
    ("RabbitMQ connections cut", |world, seconds| interrupt(&world.to_broker, Break::Cut, seconds)),
    ("RabbitMQ connections silent", |world, seconds| interrupt(&world.to_broker, Break::BlackHole, seconds)),
    ("sites down", |world, seconds| {
        world.origin.go_down();
        hold(seconds);
        world.origin.come_up();
    }),
];

const OF_ONE_REDIS: [(&str, Fault); 6] = [
    ("Redis killed", |world, seconds| {
        world.single().0.kill();
        hold(seconds);
        world.single().0.revive();
    }),
    ("Redis stalled", |world, seconds| freeze(std::slice::from_ref(&world.single().0.process), seconds)),
    ("Redis scripts flushed", |world, _| world.single().0.ask(&["SCRIPT", "FLUSH"])),
    ("Redis connections cut", |world, seconds| interrupt(&world.single().1, Break::Cut, seconds)),
    ("Redis connections silent", |world, seconds| interrupt(&world.single().1, Break::BlackHole, seconds)),
    ("Redis reply lost", |world, _| {
        let spared = world.random.usize(..20);
        world.single().1.lose_a_reply(spared, Break::Cut);
        wait_until("a script to lose its reply", PATIENCE, || world.single().1.has_lost_the_reply());
    }),
];

const OF_A_CLUSTER: [(&str, Fault); 6] = [
    ("master failed over", |world, _| {
        let (cluster, master) = world.any_master();
        cluster.fail_over(master);
    }),
    ("master restarted", |world, seconds| {
        let (cluster, master) = world.any_master();
        cluster.nodes[master].kill();
        hold(seconds);
        cluster.nodes[master].revive();
        cluster.await_whole();
    }),
    ("master stalled", |world, seconds| {
        let (cluster, master) = world.any_master();
        freeze(std::slice::from_ref(&cluster.nodes[master].process), seconds);
        cluster.await_whole();
    }),
    ("scripts flushed", |world, _| {
        let (cluster, master) = world.any_master();
        cluster.nodes[master].ask(&["SCRIPT", "FLUSH"])
    }),
    ("connections to a master cut", |world, _| {
        let (cluster, master) = world.any_master();
        cluster.nodes[master].ask(&["CLIENT", "KILL", "TYPE", "normal"])
    }),
    ("slots moved", |world, _| {
        let (cluster, from) = world.any_master();
        cluster.move_keys(from, cluster.masters().into_iter().find(|to| *to != from).unwrap());
    }),
];

fn interrupt(proxy: &Proxy, how: Break, seconds: f64) {
    proxy.fail(how);
    hold(seconds);
    proxy.heal();
}

enum Frontier {
    Single(Box<(Redis, Proxy)>),
    Cluster(Cluster),
}

struct World {
    fleet: Fleet,
    origin: Origin,
    to_broker: Proxy,
    frontier: Frontier,
    broker: RabbitMq,
    random: Rng,
    jobs: Vec<(String, Vec<String>)>,
    streamed: Vec<String>,
}

impl World {
    fn new(seed: u64, frontier: Frontier) -> Self {
        // A job's seeds are on the first site, and each links to a page on the next.
        let origin = Origin::start(&HOSTS, |hit| {
            let next = HOSTS.iter().skip_while(|host| **host != hit.host).nth(1);
            hit.is_page().then(|| Reply::links(next.map(|host| hit.url_on(host, &hit.path))).after(0.06))
        });
        let broker = RabbitMq::start();
        let to_broker = Proxy::to(&broker.url());
        let redis = match &frontier {
            Frontier::Single(single) => single.1.url(),
            Frontier::Cluster(cluster) => cluster.url(),
        };
        let retry = json!({ "transient": { "base": "500ms", "cap": "4s" } });
        let settings =
            json!({ "redis": redis, "amqp": to_broker.url(), "retry": retry, "backlog_window": "2kB" });
        let fleet = fleet(settings).with(2, 4);
        fleet.ok(&["stream", "create", "pages"]);
        fleet.queues().bind_results(1_000_000);
        fleet.ok(&[
            "schedule",
            "add",
            "teas",
            "--cron",
            "* * * * *",
            &origin.url(C, "/scheduled"),
            "--max-age",
            "0s",
        ]);
        backdate(&fleet, &fleet.setting("namespace"));
        Self {
            streamed: Vec::new(),
            fleet,
            origin,
            to_broker,
            frontier,
            broker,
            random: Rng::with_seed(seed),
            jobs: Vec::new(),
        }
    }

    fn single(&mut self) -> &mut (Redis, Proxy) {
        let Frontier::Single(single) = &mut self.frontier else { panic!("it has a cluster") };
        single
    }

    fn any_master(&mut self) -> (&mut Cluster, usize) {
        let Frontier::Cluster(cluster) = &mut self.frontier else { panic!("it has no cluster") };
        cluster.await_whole();
        let master = cluster.masters()[self.random.usize(..3)];
        (cluster, master)
    }

    fn accepted(&self) -> usize {
        self.jobs.len() * PAGES * HOSTS.len() + self.streamed.len()
    }

    fn send_messages(&mut self) {
        let urls = self.origin.urls_under(C, &format!("/streamed/{}/", self.streamed.len()), MESSAGES);
        self.fleet.queues().send("pages", &urls);
        self.streamed.extend(urls);
    }

    fn await_stream(&self) {
        let mut unanswered = BTreeSet::from_iter(self.streamed.iter().map(String::as_str));
        wait_until("a result for each message", 3.0 * PATIENCE, || {
            for result in self.fleet.queues().take_results() {
                assert_eq!(result["status"], 200, "{result}");
                unanswered.remove(result["url"].as_str().unwrap());
            }
            unanswered.is_empty()
        });
    }

    /// Each run has its record, and began in a minute of its own.
    fn end_schedule(&self) -> usize {
        wait_until("a scheduled run", PATIENCE, || !runs(&self.fleet).is_empty());
        self.fleet.ok(&["schedule", "remove", "teas"]);
        let (runs, mut minutes) = (runs(&self.fleet), BTreeSet::new());
        for run in &runs {
            let records = self.fleet.finish(run["id"].as_str().unwrap());
            assert_all_fetched(&records, &[self.origin.url(C, "/scheduled")]);
            minutes.insert(run["created_at"].as_str().unwrap()[..16].to_owned());
        }
        // One that was decided on just before a minute's end may begin in the next.
        assert!(runs.len() <= minutes.len() + 1 + minutes.len() / 10, "{runs:?}");
        runs.len()
    }

    fn repeats(&self) -> usize {
        self.origin.hits_where(|hit| hit.is_page() && hit.nth > 1).len()
    }

    fn top_up(&mut self) {
        while self.accepted() + self.repeats() < self.origin.count() + BACKLOG * HOSTS.len() {
            let prefix = format!("/{}/", self.jobs.len());
            let urls = HOSTS.map(|host| self.origin.urls_under(host, &prefix, PAGES)).concat();
            self.jobs.push((self.fleet.enqueue(&urls[..PAGES], &["--depth", "all", "--scope", "any"]), urls));
        }
    }

    /// Returns the seconds until requests flow again.
    fn await_recovery(&mut self) -> f64 {
        let (healed, seen) = (now(), self.origin.count());
        self.top_up();
        // More than can have been in the workers' hands already.
        wait_until("work to resume", RECOVERY, || self.origin.count() >= seen + 60);
        self.fleet.assert_alive();
        now() - healed
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name)
        .map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

#[test]
fn no_mix_of_faults_loses_a_url_or_breaks_the_budget() {
    turns::take();
    let redis = Redis::start();
    let proxy = Proxy::to(&redis.url());
    play(Frontier::Single(Box::new((redis, proxy))), &OF_ONE_REDIS);
}

#[test]
fn nor_does_any_on_a_cluster() {
    play(Frontier::Cluster(Cluster::start()), &OF_A_CLUSTER);
}

fn play(frontier: Frontier, own_faults: &[(&'static str, Fault)]) {
    let (seconds, seed) = (setting("CHAOS_SECONDS", 30), setting("CHAOS_SEED", 1));
    let mut world = World::new(seed, frontier);
    world.await_recovery();

    let (mut injected, mut deck, mut longest) = (BTreeMap::new(), Vec::new(), (0.0, ""));
    let began = now();
    while now() - began < seconds as f64 || injected.values().sum::<u64>() < setting("CHAOS_FAULTS", 0) {
        // Dealt from a deck, so that no kind comes twice before every kind has come.
        if deck.is_empty() {
            deck.extend(FAULTS.iter().chain(own_faults).copied());
            world.random.shuffle(&mut deck);
        }
        let ((name, inject), length) = (deck.pop().unwrap(), 0.5 + 3.5 * world.random.f64());
        println!("{:7.1} s  {name}", now() - began);
        world.send_messages();
        inject(&mut world, length);
        *injected.entry(name).or_insert(0) += 1;
        let recovery = world.await_recovery();
        if recovery > longest.0 {
            longest = (recovery, name);
        }
    }

    let records: Vec<_> = world.jobs.iter().map(|(job, _)| world.fleet.finish(job)).collect();
    world.await_stream();
    let scheduled = world.end_schedule();
    let over: usize = HOSTS.iter().map(|host| over_budget(&world.origin.on(host), RATE, 1)).sum();
    println!("seed {seed}, {:.0} s, {} faults: {injected:#?}", now() - began, injected.values().sum::<u64>());
    println!("messages: {}; scheduled runs: {scheduled}", world.streamed.len());
    println!("URLs: {}", world.accepted() - world.streamed.len());
    println!("records: {}", records.iter().map(Vec::len).sum::<usize>());
    println!("requests over budget: {over}");
    println!("pages fetched twice: {}", world.origin.hits_where(|hit| hit.is_page() && hit.nth == 2).len());
    println!("longest recovery: {:.1} s, after {:?}", longest.0, longest.1);

    for ((_, urls), records) in world.jobs.iter().zip(&records) {
        assert_all_fetched(records, urls);
        archive::assert_bodies_are_stored(&world.fleet.store(), records);
    }
    for host in HOSTS {
        assert_within_budget(&world.origin.on(host), RATE, 1, CONCURRENCY);
    }
}
