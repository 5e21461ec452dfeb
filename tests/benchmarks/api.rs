//! What a flood costs the API: `cargo bench --bench api`.

#![allow(clippy::unwrap_used, reason = "a panic is how a benchmark fails")]

#[expect(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
#[path = "../system/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::http::Request;
use crate::support::ports;
use crate::support::prelude::Fleet;
use crate::support::redis::Redis;

const WIDTH: usize = 64;
const ROUND: Duration = Duration::from_secs(3);
const ROUNDS: usize = 5;
const JOB: &str = r#"{"urls":["http://127.0.0.1:1/"]}"#;

/// Answers a second, all of which must have this status. Each fits in one read.
fn flood(port: u16, request: &str, status: &str) -> f64 {
    let connection = async || {
        let (mut stream, began, mut count, mut reply) =
            (TcpStream::connect(("127.0.0.1", port)).await.unwrap(), Instant::now(), 0, [0; 2048]);
        while began.elapsed() < ROUND {
            stream.write_all(request.as_bytes()).await.unwrap();
            assert!(stream.read(&mut reply).await.unwrap() > 12 && &reply[9..12] == status.as_bytes());
            count += 1;
        }
        count
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let counts =
        runtime.block_on(async { futures_util::future::join_all((0..WIDTH).map(|_| connection())).await });
    f64::from(counts.into_iter().sum::<u32>()) / ROUND.as_secs_f64()
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() {
    let (redis, port) = (Redis::start(), ports::free());
    let tiers = json!({ "spent": { "limit": "1/1h" }, "ample": { "limit": "1000000/1h", "max_jobs": 1000 } });
    let fleet = Fleet::idle(
        json!({ "redis": redis.url(), "api": { "listen": format!("127.0.0.1:{port}"), "tiers": tiers } }),
    )
    .with(1, 0);
    let [spent, ample] = ["spent", "ample"]
        .map(|tier| format!("X-API-Key: {}", fleet.ok(&["key", "create", tier, "--tier", tier])));
    let submit = |key: &str| Request::new("POST", port, "/api/jobs").header(key).body(JOB).send().status;
    assert_eq!(submit(&spent), 202);
    let post = |headers: &str| {
        format!(
            "POST /api/jobs HTTP/1.1\r\nHost: a\r\n{headers}\r\nContent-Length: {}\r\n\r\n{JOB}",
            JOB.len()
        )
    };

    let scripts = || {
        let stats: String = redis.ask(&["INFO", "commandstats"]);
        stats
            .split_once("cmdstat_evalsha:calls=")
            .unwrap()
            .1
            .split(',')
            .next()
            .unwrap()
            .parse::<f64>()
            .unwrap()
    };
    // With an `Idempotency-Key`, no refusal is repeated from memory.
    let (before, once) = (scripts(), format!("{spent}\r\nIdempotency-Key: a"));
    (0..2000).for_each(|_| assert_eq!(submit(&once), 429));
    println!("Redis round trips for a decision: {:.2}", (scripts() - before) / 2000.0);

    let floods = [
        ("/healthz", "GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n".into(), "200"),
        ("Refusals", post(&spent), "429"),
        ("Refusals that each ask Redis", post(&once), "429"),
    ];
    let rounds =
        [(); ROUNDS].map(|()| floods.each_ref().map(|(_, request, status)| flood(port, request, status)));
    let rate = |of: usize| median(rounds.map(|round| round[of]).into());
    for (at, (name, ..)) in floods.iter().enumerate() {
        println!("{name}: {:.0} a second, {:.2} of the first", rate(at), rate(at) / rate(0));
    }

    std::thread::scope(|scope| {
        let (flooding, mut times, mut failed) =
            (scope.spawn(|| flood(port, &post(&once), "429")), Vec::new(), 0);
        while !flooding.is_finished() && times.len() < 900 {
            let began = Instant::now();
            failed += usize::from(submit(&ample) != 202);
            times.push(began.elapsed().as_secs_f64() * 1000.0);
        }
        println!(
            "Another key during a flood: {failed} of {} jobs refused, median {:.1} ms",
            times.len(),
            median(times.clone())
        );
    });
}
