//! How a large job weighs on `enqueue` and on Redis: `[DOMAINS=N,…] cargo bench --bench size [-- URLS…]`.
//!
//! It starts a private Redis and a scheduler for each case, and fetches nothing.

#![allow(clippy::unwrap_used, reason = "a panic is how a benchmark fails")]

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../system/support"]
mod support {
    pub(crate) mod clock;
    pub(crate) mod ports;
    pub(crate) mod process;
    pub(crate) mod redis;
    pub(crate) mod scratch;
}

use std::fs;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use mosey_frontier::steps::*;
use mosey_model::record::Record;
use mosey_model::{Domain, JobId, Origin, Time, Token};
use mosey_runtime::Services;
use mosey_runtime::settings::Settings;
use tokio::task::JoinSet;

use crate::support::clock::{PATIENCE, wait_until};
use crate::support::process::{self, Process};
use crate::support::redis::Redis;
use crate::support::scratch;

const DISPATCHED: usize = 300_000;
/// Nothing here connects to it.
const AMQP: &str = "amqp://127.0.0.1:1";

fn main() {
    let asked: Vec<usize> = std::env::args().filter_map(|word| word.parse().ok()).collect();
    println!(
        "| URLs | domains | enqueue, URLs/s | its peak memory | Redis, bytes/URL | store, bytes/URL | dispatched and settled, URLs/s | cancel | longest script | keys with no expiry |"
    );
    println!("|---|---|---|---|---|---|---|---|---|---|");
    let domains = std::env::var("DOMAINS").unwrap_or("10,100000".into());
    for urls in if asked.is_empty() { vec![1_000_000, 10_000_000] } else { asked } {
        domains.split(',').for_each(|domains| measure(urls, domains.parse().unwrap()));
    }
}

/// 80 characters.
fn url(number: usize, domains: usize) -> String {
    format!(
        "https://www.shop-{:06}.test/catalogue/garden/products/item-{number:010}?colour=03",
        number % domains
    )
}

fn mosey(server: &Redis, folder: &Path, args: &[&str]) -> Process {
    let mut command = process::command(env!("CARGO_BIN_EXE_mosey"));
    command.current_dir(folder).env("MOSEY_REDIS", server.url()).env("MOSEY_AMQP", AMQP).args(args);
    command.stdin(Stdio::piped());
    Process::spawn(command)
}

/// Prints a row.
fn measure(urls: usize, domains: usize) {
    let (server, folder) = (Redis::start(), scratch::folder());
    server.ask::<()>(&["CONFIG", "SET", "slowlog-log-slower-than", "2000", "slowlog-max-len", "100000"]);
    fs::write(
        folder.path().join("mosey.toml"),
        "[budget]
rate = 1000000
burst = 1000
concurrency = 1000",
    )
    .unwrap();
    let empty = used_memory(&server);
    let _scheduler = mosey(&server, folder.path(), &["scheduler"]);
    wait_until("the scheduler", PATIENCE, || server.ask(&["EXISTS", "{mosey}:schedulers"]));
    let (job, took, peak) = enqueue(&server, folder.path(), urls, domains);
    let bytes = used_memory(&server) - empty;
    let segments =
        fs::read_dir(folder.path().join(format!("mosey-data/backlog/{job}"))).into_iter().flatten();
    let stored: u64 = segments.map(|file| file.unwrap().metadata().unwrap().len()).sum();

    let runtime = tokio::runtime::Runtime::new().unwrap();
    let settings = Settings {
        redis: Some(server.url().parse().unwrap()),
        amqp: Some(AMQP.parse().unwrap()),
        store: folder.path().join("mosey-data").to_str().unwrap().parse().unwrap(),
        ..Settings::default()
    };
    let services = runtime.block_on(Services::open(settings)).unwrap();
    let dispatch = runtime.block_on(dispatch(&services, domains));
    let cancel = runtime.block_on(cancel(&services, job));
    runtime.block_on(dispatch_until_idle(&services));

    let keyspace: String = server.ask(&["INFO", "keyspace"]);
    let number_of = |label| number_after(label, &keyspace.replace([':', ','], "\n")).unwrap();
    let lasting = number_of("keys=") - number_of("expires=");
    let slow: Vec<Vec<redis::Value>> = server.ask(&["SLOWLOG", "GET", "-1"]);
    let longest = slow.into_iter().map(|entry| redis::from_redis_value_ref::<u64>(&entry[2]).unwrap()).max();
    println!(
        "| {urls} | {domains} | {:.0} | {:.0} MB | {:.0} | {:.0} | {:.0} | {cancel:.1?} | {:.1} ms | {lasting} |",
        urls as f64 / took.as_secs_f64(),
        peak / 1e6,
        bytes / urls as f64,
        stored as f64 / urls as f64,
        dispatch,
        longest.unwrap_or(0) as f64 / 1e3,
    );
}

fn number_after(label: &str, text: &str) -> Option<f64> {
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}

fn used_memory(server: &Redis) -> f64 {
    let info: String = server.ask(&["INFO", "memory"]);
    number_after("used_memory:", &info).unwrap() - number_after("mem_aof_buffer:", &info).unwrap()
}

/// The job, how long the command took, and its peak memory in bytes.
fn enqueue(server: &Redis, folder: &Path, urls: usize, domains: usize) -> (JobId, Duration, f64) {
    let (began, mut peak) = (Instant::now(), 0.0);
    let mut enqueue = mosey(server, folder, &["enqueue", "--from", "-", "--contact", "crawls@example.com"]);
    let mut list = BufWriter::new(enqueue.stdin());
    std::thread::spawn(move || {
        (0..urls).for_each(|number| writeln!(list, "{}", url(number, domains)).unwrap())
    });
    while enqueue.is_alive() {
        let status = fs::read_to_string(format!("/proc/{}/status", enqueue.pid().as_raw_nonzero()))
            .unwrap_or_default();
        peak = number_after("VmHWM:", &status).map_or(peak, |kib| kib * 1024.0);
        std::thread::sleep(Duration::from_millis(20));
    }
    let took = began.elapsed();
    (enqueue.wait(1.0).exits(0).text().parse().unwrap(), took, peak)
}

/// URLs a second that are dispatched and at once settled, with the scheduler loading them and storing their records.
async fn dispatch(Services { frontier, .. }: &Services, domains: usize) -> f64 {
    let robots = (0..domains).map(|number| {
        let url = url(number, domains).parse().unwrap();
        let progress = RobotsProgress::Done { body: String::new(), pace: None };
        frontier.run(SaveRobots {
            domain: Domain::of(&url),
            origin: Origin::of(&url),
            claimed: Time::of(jiff::Timestamp::now()),
            progress,
        })
    });
    try_join_all(robots).await.unwrap();
    let worker = Token::generate();
    let (mut count, mut settling, began) = (0, JoinSet::new(), Instant::now());
    let mut next_beat = began;
    while count < DISPATCHED {
        if Instant::now() >= next_beat {
            frontier.run(beat(&worker, Some(10_000))).await.unwrap();
            next_beat += Duration::from_secs(1);
        }
        let tickets = frontier.run(a_dispatch()).await.unwrap().tickets;
        if tickets.is_empty() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        count += tickets.len();
        // Beside the next dispatch, as workers do.
        for issued in tickets {
            let record = Record::of(&issued.task.unpack().unwrap(), issued.domain);
            let frontier = frontier.clone();
            settling
                .spawn(async move { frontier.run(Settle::new(issued.ticket, None, &record)).await.unwrap() });
        }
    }
    settling.join_all().await;
    frontier.run(beat(&worker, None)).await.unwrap();
    count as f64 / began.elapsed().as_secs_f64()
}

fn beat(worker: &Token, capacity: Option<u32>) -> Beat {
    Beat { member: worker.clone(), role: MemberKind::Worker, capacity, renders: 0 }
}

fn a_dispatch() -> Dispatch {
    Dispatch { seed: Token::generate(), timeout: Duration::ZERO, elsewhere: None }
}

/// As a scheduler does. That is what takes an ended job out of its last domains' turns.
async fn dispatch_until_idle(Services { frontier, .. }: &Services) {
    let worker = Token::generate();
    frontier.run(beat(&worker, Some(1000))).await.unwrap();
    while frontier.run(a_dispatch()).await.unwrap().rest.is_zero() {}
    frontier.run(beat(&worker, None)).await.unwrap();
}

/// Until the job has left Redis.
async fn cancel(services: &Services, job: JobId) -> Duration {
    let began = Instant::now();
    services.frontier.run(Control { job: job.clone(), order: JobOrder::Cancel }).await.unwrap();
    mosey_scheduler::archive::archive(services, &job).await.unwrap();
    began.elapsed()
}
