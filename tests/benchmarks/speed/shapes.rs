//! The shapes of real use, judged from the origin's log.

use std::collections::HashMap;

use mosey_frontier::steps::{AddSeeds, Admission, Candidate, CreateJob, Seal};
use mosey_frontier::{Clock, Frontier};
use mosey_model::Layout;
use mosey_model::job::JobSpec;
use mosey_model::task::Task;

use crate::meter::{cpu, machine_cpu, median, open_files};
use crate::support::judge::over_budget;
use crate::support::origin::addresses;
use crate::support::prelude::*;
use crate::support::process::peak_memory;
use crate::support::rabbitmq::RabbitMq;
use crate::support::redis::Redis;

pub(crate) fn wide_and_slow() {
    const DOMAINS: usize = 2000;
    const SECONDS: f64 = 30.0;
    let names: Vec<_> = (0..DOMAINS).map(|n| format!("site-{n}.test")).collect();
    let page = Reply::links((0..100).map(|n| format!("/{n:0>120}"))).after(0.3);
    let addresses = addresses(DOMAINS);
    let origin = Origin::start(&addresses, move |hit| hit.is_page().then(|| page.clone()));
    let hosts = Value::from_iter(names.iter().cloned().zip(addresses));
    let redis = Redis::start();
    let settings = json!({ "redis": redis.url(), "budget": { "rate": 1 }, "network": { "hosts": hosts } });
    let fleet = Fleet::idle(settings).with(1, 2);
    let urls: Vec<_> = (0..60)
        .flat_map(|page| names.iter().map(move |name| (name, page)))
        .map(|(name, page)| origin.url(name, &format!("/{page}")))
        .collect();
    fleet.enqueue(&urls, &[]);
    let parts = || fleet.workers.iter().map(|worker| cpu(worker.pid())).sum::<f64>();
    // Each domain's first token goes to its robots.txt.
    hold(10.0);
    let (from, before) = (now(), [parts(), cpu(redis.process.pid()), machine_cpu()]);
    hold(SECONDS);
    let after = [parts(), cpu(redis.process.pid()), machine_cpu()];
    let files = fleet.workers.iter().map(|worker| open_files(worker.pid())).max().unwrap();
    let memory = fleet.workers.iter().filter_map(peak_memory).max().unwrap() / 1_000_000;
    let (hits, mut by_domain) = (origin.hits(), HashMap::<_, Vec<_>>::new());
    let used = 100.0 * between(&hits, from, from + SECONDS).len() as f64 / (DOMAINS as f64 * SECONDS);
    hits.into_iter().for_each(|hit| by_domain.entry(hit.host.clone()).or_default().push(hit));
    // A domain's first request also sets up its connection, and all do so in the same second.
    let [over, later] = [0, 1]
        .map(|skipped| by_domain.values().map(|hits| over_budget(&hits[skipped..], 1.0, 1)).sum::<usize>());
    println!(
        "Wide and slow: {used:.1}% of the budget used, {over} over it ({later} without each domain's first request); a worker has at most {memory} MB and {files} open files"
    );
    let [workers, in_redis, machine] =
        [0, 1, 2].map(|at| (after[at] - before[at]) * 1e8 / (used * DOMAINS as f64 * SECONDS));
    println!("CPU for a page, µs: {machine:.0}; workers {workers:.0}; Redis {in_redis:.0}");
    assert_eq!(later, 0, "requests over budget");
}

/// Each shard has the same load however many there are, as in a fleet that adds servers as it grows. Every page has
/// a new link to its own domain, and every tenth one to another.
pub(crate) fn shards() {
    const DOMAINS_FOR_A_SHARD: usize = 16;
    const SECONDS: f64 = 15.0;
    println!(
        "| Shards | Pages a second | Redis, µs for a page | RabbitMQ | Schedulers | The busiest shard's pages |"
    );
    for shards in [1, 4, 16] {
        let names: Vec<_> =
            (0..DOMAINS_FOR_A_SHARD * usize::from(shards)).map(|n| format!("site-{n}.test")).collect();
        let domains = names.len();
        let origin = Origin::start(&[A], move |hit| {
            let page = hit.number()?;
            let other = hit.url_on(
                &format!("site-{}.test", fastrand::usize(..domains)),
                &format!("/{}{}/1", hit.host, hit.path),
            );
            Some(Reply::links(
                [format!("/{}", page + 100)].into_iter().chain(page.is_multiple_of(10).then_some(other)),
            ))
        });
        let hosts = Value::from_iter(names.iter().map(|name| (name.as_str(), A)));
        let (redis, broker) = (Redis::start(), RabbitMq::start());
        // The names stand for sites on servers of their own.
        let settings = json!({
            "redis": redis.url(), "amqp": broker.url(), "shards": shards, "budget": { "rate": 2 },
            "network": { "hosts": hosts }, "address_budget": { "enabled": false },
        });
        let fleet = Fleet::idle(settings).with(1, 1);
        let seeds: Vec<_> = names.iter().flat_map(|name| origin.urls(name, 100)).collect();
        fleet.enqueue(&seeds, &["--depth", "all", "--scope", "any", "--no-bodies"]);
        hold(5.0);
        let used =
            || [&redis.process, &broker.server, &fleet.schedulers[0]].map(|process| cpu(process.pid()));
        let (from, before, (), after) = (now(), used(), hold(SECONDS), used());
        let hits = between(&origin.hits(), from, from + SECONDS);
        let mut by_shard = HashMap::<_, f64>::new();
        for hit in &hits {
            *by_shard.entry(Layout(shards).shard_of(&hit.host.parse().unwrap())).or_default() += 1.0;
        }
        let pages = hits.len() as f64;
        let [redis, broker, scheduler] = [0, 1, 2].map(|at| (after[at] - before[at]) * 1e6 / pages);
        let busiest = by_shard.into_values().fold(0.0, f64::max) * f64::from(shards) / pages;
        println!(
            "| {shards} | {:.0} | {redis:.0} | {broker:.0} | {scheduler:.0} | {busiest:.2} × the mean |",
            pages / SECONDS
        );
    }
}

pub(crate) fn crowd() {
    for workers in [1, 4, 16, 32] {
        let (origin, fleet) =
            (Origin::plain(&[A]), Fleet::idle(json!({ "budget": { "rate": 200 } })).with(1, workers));
        fleet.finish(&fleet.enqueue(&origin.urls(A, 3000), &[]));
        let (used, over) = (achieved_rate(&origin.pages()) / 2.0, over_budget(&origin.hits(), 200.0, 1));
        println!("{workers} workers on one domain at 200 a second: {used:.1}% used, {over} over");
        assert_eq!(over, 0, "requests over budget");
    }
}

pub(crate) fn idle() {
    const SECONDS: f64 = 20.0;
    let (origin, fleet) = (Origin::plain(&[A]), Fleet::idle(json!({ "browser": { "tabs": 4 } })).with(1, 2));
    fleet.crawl(&origin.urls(A, 1), &[]);
    let used =
        || [&fleet.schedulers[0], &fleet.workers[0]].map(|process| 100.0 * cpu(process.pid()) / SECONDS);
    let (before, (), after) = (used(), hold(SECONDS), used());
    println!(
        "Idle: a scheduler takes {:.2}% of a core, and a worker {:.2}%",
        after[0] - before[0],
        after[1] - before[1]
    );

    // By the frontier's own steps, so that no command's start is in the time.
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let frontier = runtime.block_on(async {
        Frontier::redis(
            &fleet.setting("redis").parse().unwrap(),
            &fleet.setting("namespace"),
            Clock::Real,
            Box::new(|| Box::pin(async { Ok(Layout::WHOLE) })),
        )
    });
    let delays = origin.urls_under(A, "/late/", 20).into_iter().map(|url| {
        hold(0.3 + fastrand::f64() / 2.0);
        let (job, seen, began) = (mosey_frontier::new_job_id(), origin.count(), now());
        let seeds = Admission {
            candidates: vec![Candidate::new(&Task::seed(url.parse().unwrap()), Vec::new())],
            ..Admission::default()
        };
        runtime.block_on(async {
            frontier
                .run(CreateJob::new(job.clone(), &JobSpec { depth: Some(0), ..JobSpec::default() }))
                .await
                .unwrap();
            frontier.run(AddSeeds { job: job.clone(), opener: None, batch: 1, seeds }).await.unwrap();
            frontier.run(Seal { job, opener: None, stopped_by: None, batches: Vec::new() }).await.unwrap();
        });
        origin.await_hits(seen + 1);
        (origin.hits()[seen].start - began) * 1000.0
    });
    let delays = Vec::from_iter(delays);
    println!(
        "From enqueued to requested: median {:.1} ms, longest of 20 {:.1} ms",
        median(delays.clone()),
        delays.into_iter().fold(0.0, f64::max)
    );
}
