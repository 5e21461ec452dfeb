//! PostgreSQL's manual on 20 addresses, crawled by each contender in turn.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::is_wanted;
use crate::meter::{cpu, machine_cpu, median};
use crate::support::nginx::Nginx;
use crate::support::origin::addresses;
use crate::support::prelude::*;
use crate::support::process::{self, Process, peak_memory};
use crate::support::rabbitmq::RabbitMq;
use crate::support::redis::Redis;

const HOSTS: u8 = 20;
/// A contender whose run takes longer runs only three times.
const SLOW: f64 = 25.0;

type Contender = (&'static str, fn(&Site) -> Run);

const CONTENDERS: [Contender; 10] = [
    ("reqwest alone, over a list", |site| site.race(site.peer("list", &site.pages))),
    ("reqwest and lol_html", |site| site.race(site.peer("links", &site.seeds))),
    ("spider-rs", |site| site.race(site.peer("spider", &site.seeds))),
    ("wget2, saving files", |site| site.wget("wget2", &["--max-threads=10"])),
    ("wget with WARC", |site| site.wget("wget", &["--warc-file=site", "--delete-after"])),
    ("scrapy-redis", Site::scrapy_redis),
    ("mosey embedded, no bodies", |site| site.embedded(&["--no-bodies"])),
    ("mosey embedded, WARC", |site| site.embedded(&[])),
    ("mosey fleet, no bodies", |site| site.fleet(&["--no-bodies"])),
    ("mosey fleet, WARC", |site| site.fleet(&[])),
];

/// A contender, the one that it is held against, and the ratio that it should reach.
const TARGETS: [(usize, usize, f64); 4] = [(6, 2, 1.25), (7, 2, 0.8), (8, 2, 0.6), (9, 5, 12.0)];

struct Site {
    server: Nginx,
    seeds: Vec<String>,
    pages: Vec<String>,
    broker: std::cell::OnceCell<RabbitMq>,
}

#[derive(Clone, Default)]
struct Run {
    seconds: f64,
    /// Of the whole machine.
    cpu: f64,
    memory: u64,
    parts: Vec<(&'static str, f64)>,
}

fn in_target(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("target").join(name)
}

fn settings() -> Value {
    json!({ "budget": { "rate": 1_000_000, "burst": 1000, "concurrency": 10 } })
}

impl Site {
    fn start() -> Self {
        let (manual, hosts) = (in_target("test-manual/html"), addresses(HOSTS));
        let names = manual.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let names: Vec<_> = names.filter(|name| name.ends_with(".html")).collect();
        let server = Nginx::serve(&manual, &hosts);
        let pages = hosts
            .iter()
            .flat_map(|host| names.iter().map(|name| server.url_on(host, &format!("/{name}"))))
            .collect();
        Self {
            seeds: hosts.iter().map(|host| server.url_on(host, "/index.html")).collect(),
            pages,
            server,
            broker: Default::default(),
        }
    }

    fn peer(&self, kind: &str, urls: &[String]) -> Vec<Command> {
        let mut command = process::command(in_target("peers/release/peers"));
        command.arg(kind).args(urls);
        vec![command]
    }

    /// From their start to the end of the last.
    fn race(&self, commands: Vec<Command>) -> Run {
        std::fs::write(self.server.log(), "").unwrap();
        let (began, busy) = (now(), machine_cpu());
        let mut running: Vec<_> = commands.into_iter().map(|command| (Process::spawn(command), 0)).collect();
        while running.iter_mut().any(|(process, _)| process.is_alive()) {
            running.iter_mut().for_each(|(process, peak)| *peak = peak_memory(process).unwrap_or(*peak));
            hold(0.01);
        }
        let run = Run {
            seconds: now() - began,
            cpu: machine_cpu() - busy,
            memory: running.iter().map(|(_, peak)| peak).sum(),
            parts: Vec::new(),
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
        self.crawl(&Lab::new(settings()), options)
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

pub(crate) fn run() {
    if !CONTENDERS.iter().any(|(name, _)| is_wanted(name)) {
        return;
    }
    let (site, mut runs) = (Site::start(), vec![Vec::<Run>::new(); CONTENDERS.len()]);
    for _ in 0..std::env::var("ROUNDS").map_or(9, |rounds| rounds.parse().unwrap()) {
        for ((name, contend), runs) in CONTENDERS.iter().zip(&mut runs) {
            if is_wanted(name) && (runs.len() < 3 || runs[0].seconds < SLOW) {
                runs.push(contend(&site));
            }
        }
    }
    let pages = site.pages.len() as f64;
    let of = |runs: &[Run], part: &dyn Fn(&Run) -> f64| median(runs.iter().map(part));
    println!(
        "{pages} pages\n\n| | Runs | Pages a second | CPU for a page, µs | Peak memory without servers, MB |\n|---|---|---|---|---|"
    );
    for ((name, _), runs) in CONTENDERS.iter().zip(&runs).filter(|(_, runs)| !runs.is_empty()) {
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
    for (ours, peer, target) in
        TARGETS.into_iter().filter(|(ours, peer, _)| !runs[*ours].is_empty() && !runs[*peer].is_empty())
    {
        let ratio = of(&runs[peer], &|run| run.seconds) / of(&runs[ours], &|run| run.seconds);
        println!("{}: {ratio:.2} × {} (target {target})", CONTENDERS[ours].0, CONTENDERS[peer].0);
    }
}
