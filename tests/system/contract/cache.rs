//! The cache index, and what an incremental job knows.

use std::time::Duration;

use mosey_frontier::limits::CACHE_HASHES;
use mosey_frontier::steps::*;
use mosey_model::job::{Incremental, JobSpec};
use mosey_model::task::{Task, seen_mark};
use mosey_model::{Time, Token};

use super::bench::*;
use crate::support::redis::{self, Redis};
use crate::support::servers;

on_both_back_ends!(
    no_record_comes_to_point_into_a_condemned_file,
    an_entry_lasts_until_it_expires_or_is_removed,
    a_known_url_is_admitted_only_with_a_newer_date
);

/// What a URL's claim finds under `key`, before its settling makes the change.
fn swap(bench: &Bench, key: &str, entry: Option<&str>, life: Duration) -> Option<String> {
    bench.job(&["a/1"]);
    let (issued, claimant) = (bench.dispatch().remove(0), Token::generate());
    let claimed = bench.run(Claim {
        ticket: issued.ticket.clone(),
        claimant: claimant.clone(),
        cache_key: Some(key.into()),
    });
    let cache = Some(CacheChange { key: key.into(), entry: entry.map(String::from), life });
    bench.run(Settle { cache, ..settlement(&issued, Some(claimant)) });
    claimed.unwrap().cached
}

fn an_entry_lasts_until_it_expires_or_is_removed(bench: Bench) {
    let (bench, life) = (bench.staffed(FAST), ms(5000));
    let found =
        [(Some("1"), 0), (Some("2"), 4000), (Some("3"), 5000), (None, 0), (None, 0)].map(|(entry, after)| {
            bench.pass(ms(after));
            swap(&bench, "key", entry, life).unwrap_or_default()
        });
    assert_eq!(found, ["", "1", "", "3", ""]);
}

#[test]
fn sweeps_remove_expired_entries_from_redis_and_all_of_them_before_memory_is_short() {
    let server = Redis::start();
    let bench =
        Bench::at(Home::Redis { url: server.url(), namespace: servers::fresh_namespace() }).staffed(FAST);
    let shards = || redis::keys(&server.url(), "*:cache:*").unwrap().len();
    let sweep_all = || (0..CACHE_HASHES).for_each(|_| drop(bench.sweep()));
    swap(&bench, "brief", Some("1"), Duration::from_hours(1));
    swap(&bench, "lasting", Some("1"), Duration::from_hours(2));
    bench.pass(Duration::from_hours(1));
    sweep_all();
    assert_eq!(shards(), 1);

    server.ask::<()>(&["SETRANGE", "ballast", "73000000", "x"]);
    let used: String = server.ask(&["INFO", "memory"]);
    let used: u64 = used.lines().find_map(|line| line.strip_prefix("used_memory:")).unwrap().parse().unwrap();
    server.ask::<()>(&["CONFIG", "SET", "maxmemory", &(used * 100 / 75).to_string()]);
    sweep_all();
    swap(&bench, "new", Some("1"), Duration::from_hours(1));
    assert_eq!((shards(), bench.run(ReadFleet {}).full), (0, false));
}

fn a_known_url_is_admitted_only_with_a_newer_date(bench: Bench) {
    let bench = bench.staffed(FAST);
    let job = bench
        .open_job(JobSpec { incremental: Some(Incremental::default()), ..JobSpec::default() }, &["a/seed"]);
    let dated = [("a/undated", 0), ("a/same", 100), ("a/newer", 101), ("a/new", 0)].map(|(name, changed)| {
        let mut task = Task::seed(url(name));
        task.changed = Time(changed);
        task
    });
    let known = dated[..3].iter().map(|task| (seen_mark(&task.url), Time(100))).collect();
    let seeds = Admission { known, ..admission(dated) };
    for _ in 0..2 {
        bench.run(AddSeeds { job: job.clone(), opener: None, batch: 2, seeds: seeds.clone() });
    }
    let sifted = bench.run(Sift { job: job.clone(), candidates: seeds.candidates });
    let known = Vec::from_iter(sifted.iter().map(|link| (link.known_since.is_some(), link.is_seen)));
    assert_eq!(known, [(true, false), (true, false), (true, true), (false, true)]);
    bench.run(Seal { job: job.clone(), opener: None, stopped_by: None, batches: Vec::new() });
    bench.save_robots("a", None);
    assert_eq!(bench.dispatched(), ["a/seed", "a/newer", "a/new"]);
    assert_eq!(bench.read(&job).counts.left_alone, 2);
}

fn no_record_comes_to_point_into_a_condemned_file(bench: Bench) {
    let bench = bench.staffed(FAST);
    swap(&bench, "key", Some("in the old file"), ms(5000));
    let (job, issued) = (bench.job(&["a/2"]), bench.dispatch().remove(0));
    bench.run(Condemn { files: vec!["old".into()] });
    assert_eq!(
        bench.run(Settle { stored: Some(("old".into(), "key".into())), ..settlement(&issued, None) }),
        None
    );
    let again = bench.dispatch().remove(0);
    let claimed =
        bench.run(Claim { ticket: again.ticket, claimant: Token::generate(), cache_key: Some("key".into()) });
    assert_eq!((claimed.unwrap().cached, bench.read(&job).counts.settled), (None, 0));
}
