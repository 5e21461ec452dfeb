//! Redis near its `maxmemory`.

use mosey_frontier::limits::BRIMMING;
use mosey_frontier::steps::{AddLinks, Admission, Issued, Seen, Settle};
use mosey_model::job::{Job, JobSpec, JobState, StoppedBy};
use mosey_model::task::mark_of;

use crate::contract::bench::{Bench, FAST, Home, admission, settlement};
use crate::support::prelude::*;
use crate::support::redis::Redis;

fn used_memory(redis: &Redis) -> u64 {
    let info: String = redis.ask(&["INFO", "memory"]);
    info.lines().find_map(|line| line.strip_prefix("used_memory:")).unwrap().parse().unwrap()
}

fn limit_to(redis: &Redis, bytes: u64) {
    redis.ask::<()>(&["CONFIG", "SET", "maxmemory", &bytes.to_string()]);
}

#[test]
fn intake_stops_short_of_the_limit_and_says_how_far_it_came() {
    let redis = Redis::start();
    let fleet = Fleet::idle(json!({ "redis": redis.url() }));
    let limit = 2 * used_memory(&redis) + 4_000_000;
    limit_to(&redis, limit);
    let urls: Vec<_> = (0..100_000).map(|n| format!("http://{A}:1/a/rather/long/path/{n}")).collect();

    let refused = fleet.run(&["enqueue", "--from", &fleet.list(&urls)]).exits(1).says("80% of its maxmemory");
    let status = fleet.status(&refused.text());
    let taken = status["accepted"].as_u64().unwrap();
    assert!(taken > 10_000 && used_memory(&redis) < limit, "{taken}");
    assert_eq!(status["stopped_by"], "redis_full");
    let said = refused.stderr.replace(',', "");
    let (_, rest) = said.split_once(&format!("was given {taken} URLs among them the first ")).expect(&said);
    let first: u64 = rest.split(' ').next().unwrap().parse().unwrap();
    assert!(first <= taken && taken - first <= 4000, "{said}");
}

#[test]
fn jobs_go_on_in_a_redis_that_is_short_of_memory_and_no_new_one_starts() {
    let origin = Origin::start(&[A, B], |hit| Some(Reply::tree(hit.number()?, 120)));
    let redis = Redis::start();
    let fleet = Fleet::start(json!({ "redis": redis.url(), "budget": { "rate": 20 } }));
    redis.ask::<()>(&["SETRANGE", "ballast", "40000000", "x"]);
    fleet.ok(&["domain", "pause", A]);
    let crawl = fleet.enqueue(&origin.urls(A, 1), &["--depth", "all"]);
    let list = fleet.enqueue(&origin.urls(B, 120), &[]);
    origin.await_hits(10);

    limit_to(&redis, used_memory(&redis) * 115 / 100);
    wait_until("the reason in `status`", PATIENCE, || {
        fleet.status(&crawl)["waiting_for"].to_string().contains("maxmemory")
    });
    assert_eq!(fleet.run(&["enqueue", &origin.url(A, "/")]).exits(1).says("maxmemory").text(), "");
    fleet.ok(&["domain", "resume", A]);

    assert_all_fetched(&fleet.finish(&list), &origin.urls(B, 120));
    assert_all_fetched(&fleet.finish(&crawl), &origin.urls(A, 120));
}

/// With two jobs that follow links and have each had one ticket, in a Redis whose memory is used up to `percent`.
fn short_of_memory(redis: &Redis, percent: u64) -> (Bench, [Issued; 2]) {
    let bench = Bench::at(Home::Redis { url: redis.url(), namespace: "mosey".into() }).staffed(FAST);
    let large = bench.job_with(JobSpec::default(), &["large/0"]);
    bench.job_with(JobSpec::default(), &["small/0"]);
    let tickets: [Issued; 2] = bench.dispatch().try_into().unwrap();
    assert_eq!(tickets[0].job, large);
    for batch in 0..100 {
        let seen =
            (0..1000).map(|n| Seen { mark: mark_of(&format!("{batch} {n}")), domain: None, target: None });
        let links = Admission { seen: seen.collect(), ..Admission::default() };
        bench.run(AddLinks { ticket: tickets[0].ticket.clone(), links });
    }
    redis.ask::<()>(&["SETRANGE", "ballast", "6000000", "x"]);
    limit_to(redis, used_memory(redis) * 100 / percent);
    bench.sweep();
    (bench, tickets)
}

fn settle_with_link(bench: &Bench, issued: &Issued) -> Job {
    let page = issued.task.unpack().unwrap();
    let links = admission([page.link(page.url.join(&format!("{}0", page.url.path())).unwrap())]);
    bench.run(Settle { links, ..settlement(issued, None) });
    bench.read(&issued.job)
}

#[test]
fn only_the_job_whose_marks_fill_redis_takes_no_more_links() {
    let redis = Redis::start();
    let (bench, tickets) = short_of_memory(&redis, 88);

    let [large, small] = tickets.each_ref().map(|issued| settle_with_link(&bench, issued));

    assert_eq!((large.state, large.stopped_by), (JobState::Done, Some(StoppedBy::RedisFull)));
    assert_eq!((bench.dispatched(), small.stopped_by), (vec!["small/00".to_owned()], None));
}

#[test]
fn a_small_job_waits_out_a_peak_but_not_a_redis_that_stays_full() {
    let redis = Redis::start();
    let (bench, [_, issued]) = short_of_memory(&redis, 88);
    limit_to(&redis, 0);
    redis.ask::<()>(&["SETRANGE", "more ballast", "20000000", "x"]);
    limit_to(&redis, used_memory(&redis) * 100 / 97);
    bench.sweep();
    assert_eq!(settle_with_link(&bench, &issued).counts.waiting(), 1);
    assert_eq!(bench.dispatched(), [""; 0]);

    bench.pass(BRIMMING);
    bench.set_capacity(Some(500));

    let next = bench.dispatch().remove(0);
    assert_eq!(settle_with_link(&bench, &next).stopped_by, Some(StoppedBy::RedisFull));
}

#[test]
fn cancelling_frees_a_redis_that_is_over_its_limit() {
    let redis = Redis::start();
    let fleet = Fleet::idle(json!({ "redis": redis.url(), "backlog_window": "1GB" })).with(1, 0);
    let empty = used_memory(&redis);
    let job = fleet.enqueue(
        &(0..60_000).map(|n| format!("http://{A}:1/a/rather/long/path/{n}")).collect::<Vec<_>>(),
        &[],
    );
    let limit = empty.midpoint(used_memory(&redis));
    limit_to(&redis, limit);

    fleet.ok(&["cancel", &job]);
    wait_until("the memory to be freed", PATIENCE, || used_memory(&redis) < limit);
    assert_eq!(fleet.status(&job)["state"], "cancelled");
}
