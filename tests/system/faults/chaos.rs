//! Faults of every kind, one after another, in an order that a seed decides.
//!
//! For a long run and its figures: `CHAOS_SECONDS=1200 CHAOS_SEED=7 scripts/test chaos -- --nocapture`.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::{CONCURRENCY, RATE, RECOVERY, fleet, freeze};
use crate::support::archive;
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

type Fault = fn(&mut World, f64);

/// Each lasts for about the seconds that it is given.
const FAULTS: [(&str, Fault); 16] = [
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
    ("Redis killed", |world, seconds| {
        world.redis.kill();
        hold(seconds);
        world.redis.revive();
    }),
    ("Redis stalled", |world, seconds| freeze(std::slice::from_ref(&world.redis.process), seconds)),
    ("Redis scripts flushed", |world, _| world.redis.ask(&["SCRIPT", "FLUSH"])),
    ("Redis connections cut", |world, seconds| interrupt(&world.to_redis, Break::Cut, seconds)),
    ("Redis connections silent", |world, seconds| interrupt(&world.to_redis, Break::BlackHole, seconds)),
    ("Redis reply lost", |world, _| {
        world.to_redis.lose_a_reply(world.random.usize(..20), Break::Cut);
        wait_until("a script to lose its reply", PATIENCE, || world.to_redis.has_lost_the_reply());
    }),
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

fn interrupt(proxy: &Proxy, how: Break, seconds: f64) {
    proxy.fail(how);
    hold(seconds);
    proxy.heal();
}

struct World {
    fleet: Fleet,
    origin: Origin,
    to_redis: Proxy,
    to_broker: Proxy,
    redis: Redis,
    broker: RabbitMq,
    random: Rng,
    jobs: Vec<(String, Vec<String>)>,
}

impl World {
    fn new(seed: u64) -> Self {
        let origin = Origin::slow(&HOSTS, 0.06);
        let (redis, broker) = (Redis::start(), RabbitMq::start());
        let (to_redis, to_broker) = (Proxy::to(&redis.url()), Proxy::to(&broker.url()));
        let retry = json!({ "transient": { "base": "500ms", "cap": "4s" } });
        let fleet =
            fleet(json!({ "redis": to_redis.url(), "amqp": to_broker.url(), "retry": retry })).with(2, 4);
        Self {
            fleet,
            origin,
            to_redis,
            to_broker,
            redis,
            broker,
            random: Rng::with_seed(seed),
            jobs: Vec::new(),
        }
    }

    fn accepted(&self) -> usize {
        self.jobs.len() * PAGES * HOSTS.len()
    }

    fn repeats(&self) -> usize {
        self.origin.hits_where(|hit| hit.is_page() && hit.nth > 1).len()
    }

    fn top_up(&mut self) {
        while self.accepted() + self.repeats() < self.origin.count() + BACKLOG * HOSTS.len() {
            let prefix = format!("/{}/", self.jobs.len());
            let urls = HOSTS.map(|host| self.origin.urls_under(host, &prefix, PAGES)).concat();
            self.jobs.push((self.fleet.enqueue(&urls, &[]), urls));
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
    let (seconds, seed) = (setting("CHAOS_SECONDS", 30), setting("CHAOS_SEED", 1));
    let mut world = World::new(seed);
    world.await_recovery();

    let (mut injected, mut deck, mut longest) = (BTreeMap::new(), Vec::new(), (0.0, ""));
    let began = now();
    while now() - began < seconds as f64 {
        // Dealt from a deck, so that no kind comes twice before every kind has come.
        if deck.is_empty() {
            deck.extend(FAULTS);
            world.random.shuffle(&mut deck);
        }
        let ((name, inject), length) = (deck.pop().unwrap(), 0.5 + 3.5 * world.random.f64());
        println!("{:7.1} s  {name}", now() - began);
        inject(&mut world, length);
        *injected.entry(name).or_insert(0) += 1;
        let recovery = world.await_recovery();
        if recovery > longest.0 {
            longest = (recovery, name);
        }
    }

    let records: Vec<_> = world.jobs.iter().map(|(job, _)| world.fleet.finish(job)).collect();
    let over: usize = HOSTS.iter().map(|host| over_budget(&world.origin.on(host), RATE, 1)).sum();
    println!("seed {seed}, {seconds} s, {} faults: {injected:#?}", injected.values().sum::<usize>());
    println!("URLs: {}", world.accepted());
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
