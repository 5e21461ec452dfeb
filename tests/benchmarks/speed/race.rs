//! Each contender crawls a site in turn.

use std::collections::HashSet;
use std::process::Command;

use crate::is_wanted;
use crate::meter::{cpu, machine_cpu, median};
use crate::site::{Site, in_target};
use crate::support::prelude::*;
use crate::support::process::{self, Process, peak_memory};
use crate::support::rabbitmq::RabbitMq;
use crate::support::redis::Redis;

/// A contender whose run takes longer runs only three times.
const SLOW: f64 = 25.0;
/// mosey is held against it.
const SPIDER: &str = "spider-rs";

type Contender = (&'static str, fn(&Site) -> Run);

const ON_THE_MANUAL: [Contender; 10] = [
    ("reqwest alone, over a list", |site| site.peer("list", &site.pages)),
    ("reqwest and lol_html", |site| site.peer("links", &site.seeds)),
    (SPIDER, |site| site.peer("spider", &site.seeds)),
    ("wget2, saving files", |site| site.wget("wget2", &["--max-threads=10"])),
    ("wget with WARC", |site| site.wget("wget", &["--warc-file=site", "--delete-after"])),
    ("scrapy-redis", Site::scrapy_redis),
    ("mosey embedded, no bodies", |site| site.embedded(&["--no-bodies"])),
    ("mosey embedded, WARC", |site| site.embedded(&[])),
    ("mosey fleet, no bodies", |site| site.fleet(&["--no-bodies"])),
    ("mosey fleet, WARC", |site| site.fleet(&[])),
];

const ON_THE_WEB: [Contender; 3] = [ON_THE_MANUAL[2], ON_THE_MANUAL[6], ON_THE_MANUAL[7]];

#[derive(Clone, Default)]
struct Run {
    seconds: f64,
    /// Of the whole machine.
    cpu: f64,
    memory: u64,
    parts: Vec<(&'static str, f64)>,
}

fn settings() -> Value {
    json!({ "budget": { "rate": 1_000_000, "burst": 1000, "concurrency": 10 } })
}

impl Site {
    fn lab(&self) -> Lab {
        let mut lab = Lab::new(settings());
        self.authority.iter().for_each(|pem| lab.trust(pem));
        lab
    }

    fn peer(&self, kind: &str, urls: &[String]) -> Run {
        let lab = self.lab();
        let mut command = lab.command(in_target("peers/release/peers").to_str().unwrap(), &[kind]);
        command.args(urls);
        self.race(vec![command])
    }

    /// From their start to the end of the last.
    fn race(&self, commands: Vec<Command>) -> Run {
        std::fs::write(self.server.log(), "").unwrap();
        let (began, busy) = (now(), machine_cpu());
        let mut running: Vec<_> =
            commands.into_iter().map(|command| (Process::spawn(command), 0, 0.0)).collect();
        while running.iter_mut().any(|(process, ..)| process.is_alive()) {
            for (process, peak, used) in &mut running {
                (*peak, *used) = (peak_memory(process).unwrap_or(*peak), cpu(process.pid()).max(*used));
            }
            hold(0.01);
        }
        let run = Run {
            seconds: now() - began,
            cpu: machine_cpu() - busy,
            memory: running.iter().map(|(_, peak, _)| peak).sum(),
            parts: vec![("its own", running.iter().map(|(.., used)| used).sum())],
        };
        wait_until("every page in the server's log", 5.0, || {
            let served: HashSet<_> = self.server.served(200).into_iter().collect();
            self.pages.iter().all(|page| served.contains(page))
        });
        run
    }

    fn wget(&self, program: &str, options: &[&str]) -> Run {
        let lab = Lab::bare();
        let mut command = lab.command(program, &["-q", "--no-proxy", "-r", "-l", "0", "-A", "html"]);
        command.args(options).args(&self.seeds);
        self.race(vec![command])
    }

    fn scrapy_redis(&self) -> Run {
        let (lab, redis) = (Lab::bare(), Redis::start());
        self.seeds
            .iter()
            .for_each(|url| redis.ask(&["RPUSH", "manual:start_urls", &json!({ "url": url }).to_string()]));
        let (scrapy, spider) = (
            process::tool("scrapy-redis", "scrapy"),
            concat!(env!("CARGO_MANIFEST_DIR"), "/tests/benchmarks/peers/scrapy_redis_spider.py"),
        );
        self.race(
            [(); 2]
                .map(|()| {
                    lab.command(
                        scrapy.to_str().unwrap(),
                        &["runspider", spider, "-s", &format!("REDIS_URL={}", redis.url())],
                    )
                })
                .into(),
        )
    }

    fn crawl(&self, lab: &Lab, options: &[&str]) -> Run {
        let mut command = lab.command(crate::support::lab::MOSEY, &["crawl"]);
        command.args(options).args(&self.seeds);
        let run = self.race(vec![command]);
        assert_eq!(lab.ok(&["export", "--status", "200"]).lines().count(), self.pages.len());
        run
    }

    fn embedded(&self, options: &[&str]) -> Run {
        self.crawl(&self.lab(), options)
    }

    fn fleet(&self, options: &[&str]) -> Run {
        let (redis, broker, mut settings) =
            (Redis::start(), self.broker.get_or_init(RabbitMq::start), settings());
        (settings["redis"], settings["amqp"]) = (redis.url().into(), broker.url().into());
        let fleet = Fleet::idle(settings).with(1, 2);
        let parts = || {
            let of = |processes: &[Process]| processes.iter().map(|process| cpu(process.pid())).sum::<f64>();
            [
                ("workers", of(&fleet.workers)),
                ("scheduler", of(&fleet.schedulers)),
                ("Redis", cpu(redis.process.pid())),
                ("RabbitMQ", cpu(broker.server.pid())),
            ]
        };
        let (before, run) = (parts(), self.crawl(&fleet, options));
        let parts = parts()
            .into_iter()
            .zip(before)
            .map(|((name, after), (_, before))| (name, after - before))
            .collect();
        Run {
            memory: fleet.workers.iter().chain(&fleet.schedulers).filter_map(peak_memory).sum(),
            parts,
            ..run
        }
    }
}

pub(crate) fn on_the_manual() {
    if ON_THE_MANUAL.iter().any(|(name, _)| is_wanted(name)) {
        compare(
            &Site::manual(),
            &Vec::from_iter(ON_THE_MANUAL.into_iter().filter(|(name, _)| is_wanted(name))),
        );
    }
}

pub(crate) fn on_the_web() {
    compare(&Site::web(), &ON_THE_WEB);
}

fn compare(site: &Site, contenders: &[Contender]) {
    let mut runs = vec![Vec::<Run>::new(); contenders.len()];
    for _ in 0..std::env::var("ROUNDS").map_or(9, |rounds| rounds.parse().unwrap()) {
        for ((_, contend), runs) in contenders.iter().zip(&mut runs) {
            if runs.len() < 3 || runs[0].seconds < SLOW {
                runs.push(contend(site));
            }
        }
    }
    let pages = site.pages.len() as f64;
    let of = |runs: &[Run], part: &dyn Fn(&Run) -> f64| median(runs.iter().map(part));
    println!(
        "{pages} pages\n\n| | Runs | Pages a second | CPU for a page, µs | Peak memory without servers, MB |\n|---|---|---|---|---|"
    );
    for ((name, _), runs) in contenders.iter().zip(&runs) {
        let parts =
            runs[0].parts.iter().enumerate().map(|(at, (name, _))| {
                format!("; {name} {:.0}", of(runs, &|run| run.parts[at].1) * 1e6 / pages)
            });
        let (rate, cpu, memory) = (
            pages / of(runs, &|run| run.seconds),
            of(runs, &|run| run.cpu) * 1e6 / pages,
            of(runs, &|run| run.memory as f64) / 1e6,
        );
        println!(
            "| {name} | {} | {rate:.0} | {cpu:.0}{} | {memory:.0} |",
            runs.len(),
            parts.collect::<String>()
        );
    }
    let Some(peer) = contenders.iter().position(|(name, _)| *name == SPIDER) else { return };
    for ((name, _), ours) in contenders.iter().zip(&runs).filter(|((name, _), _)| name.starts_with("mosey")) {
        // Runs of one round, since the machine's speed drifts.
        let ratios =
            Vec::from_iter(ours.iter().zip(&runs[peer]).map(|(ours, peer)| peer.seconds / ours.seconds));
        let [least, most] = [f64::min, f64::max].map(|pick| ratios.iter().copied().reduce(pick).unwrap());
        println!("{name}: {:.2} × {SPIDER}, from {least:.2} to {most:.2}", median(ratios));
    }
}
