//! What differs when a job's URLs lie in several shards.

use mosey_frontier::hash_tag;
use mosey_model::{Layout, Shard};

use super::Web;
use crate::api::serving;
use crate::support::origin::addresses;
use crate::support::prelude::*;
use crate::support::redis::{self, Redis};
use crate::support::{records, settings};

const LAYOUT: Layout = Layout(4);

fn split(changes: Value) -> Fleet {
    Fleet::idle(settings::merged(json!({ "shards": LAYOUT.0, "budget": { "rate": 100 } }), changes))
}

fn shard_of(host: &str) -> Shard {
    LAYOUT.shard_of(&host.parse().unwrap())
}

/// One in each shard.
fn hosts() -> Vec<String> {
    let first = |shard| addresses(100).into_iter().find(|host| shard_of(host) == shard).unwrap();
    LAYOUT.with_domains().map(first).collect()
}

fn keys_of(fleet: &Fleet, shard: Shard, pattern: &str) -> Vec<String> {
    let tag = hash_tag(&fleet.setting("namespace"), LAYOUT, shard);
    redis::keys(&fleet.setting("redis"), &format!("{{{tag}}}:{pattern}")).unwrap()
}

#[test]
fn links_cross_shards_and_every_command_gives_one_answer() {
    let (fleet, web) = (split(json!({})).with(2, 2), Web::of(12, 400));
    let job = web.start(&fleet, &[]);

    web.assert_crawled(&fleet, &job, 100.0);

    let last = web.urls().pop().unwrap();
    assert!(fleet.ok(&["cat", &job, &last]).starts_with(Reply::PAGE));
    assert_eq!(fleet.json(&["why", &last])["state"], "settled");
    assert!(fleet.ok(&["jobs"]).contains(&web.urls()[0]));
    for host in &web.hosts[..4] {
        assert_eq!(fleet.json(&["audit", host])["requests"], web.origin.on(host).len());
    }
    wait_until("the job to leave every shard", PATIENCE, || {
        LAYOUT.all().all(|shard| keys_of(&fleet, shard, &format!("job:{job}:*")).is_empty())
    });
}

#[test]
fn max_pages_is_exact_for_links_and_takes_the_top_of_a_list() {
    let (fleet, web) = (split(json!({})).with(2, 2), Web::of(12, 400));
    let job = web.start(&fleet, &["--max-pages", "137"]);
    assert_eq!((fleet.finish(&job).len(), &fleet.status(&job)["stopped_by"]), (137, &json!("max_pages")));

    let list = [&web.urls()[..20], &web.urls()[..200]].concat();
    let job = fleet.enqueue(&list, &["--max-pages", "50"]);
    records::assert_one_each(&fleet.finish(&job), &web.urls()[..50]);
    assert_eq!(fleet.status(&job)["stopped_by"], "max_pages");

    let job = fleet.enqueue(&list, &["--max-pages", "200"]);
    assert_eq!((fleet.finish(&job).len(), &fleet.status(&job)["stopped_by"]), (200, &Value::Null));
}

#[test]
fn a_redirect_carries_its_scope_to_another_shard_and_a_loop_through_three_is_named() {
    let hosts = hosts();
    let own = hosts.clone();
    let origin = Origin::start(&hosts, move |hit| match hit.path.as_str() {
        "/moved" => Some(Reply::redirect(301, &hit.url_on(&own[1], "/home"))),
        "/home" => Some(Reply::links(["/inner".into(), hit.url_on(&own[2], "/outside")])),
        "/inner" | "/robots.txt" => None,
        _ => {
            let next = (hit.number()? + 1) % 3;
            Some(Reply::redirect(302, &hit.url_on(&own[next], &format!("/loop/{next}"))))
        }
    });
    let fleet = split(json!({})).with(1, 1);

    let moved = fleet.crawl(&[origin.url(&hosts[0], "/moved")], &[]);
    let looped = fleet.crawl(&[origin.url(&hosts[0], "/loop/0")], &[]);

    assert_eq!(tally(&moved), "2 fetched: 200, 1 fetched: 301");
    assert_eq!(tally(&looped), "1 failed: redirect_loop, 2 fetched: 302");
}

#[test]
fn a_tenant_pays_once_for_each_url_and_reads_them_all_by_cursor() {
    let web = Web::of(12, 150);
    let own = web.hosts.clone();
    let hops = Origin::start(&web.hosts, move |hit| {
        let next = Some(hit.number()? + 1).filter(|next| *next < 8)?;
        Some(Reply::redirect(301, &hit.url_on(&own[next], &format!("/{next}"))))
    });
    let (fleet, client) = serving(json!({}), json!({ "shards": LAYOUT.0 }), 1);

    let page = client.get(&format!("/api/scrape?url={}", hops.url(&web.hosts[0], "/0"))).expect(200).json();
    assert_eq!(page["url"], hops.url(&web.hosts[7], "/7"));
    let job = client.start(json!({ "urls": web.urls()[..1], "depth": "all", "scope": "any" }));
    let (mut query, mut urls) = (Some(String::new()), Vec::new());
    while let Some(more) = query {
        let page = client.get(&format!("/api/jobs/{job}/results?limit=7{more}")).expect(200).json();
        urls.extend(
            page["results"]
                .as_array()
                .unwrap()
                .iter()
                .map(|record| record["url"].as_str().unwrap().to_owned()),
        );
        query = page["next_cursor"].as_str().map(|cursor| format!("&cursor={cursor}"));
    }

    records::assert_one_each(&fleet.finish(&job), &urls);
    assert_eq!((urls.len(), &client.get("/me/usage").json()["remaining"]), (150, &json!(1000 - 1 - 150)));
}

#[test]
fn domains_in_different_shards_share_one_budget() {
    turns::take_two_cores();
    let hosts = hosts();
    let origin = Origin::slow(&hosts, 0.02);
    let mut domains = json!({ &hosts[0]: { "rate": 10 } });
    hosts[1..].iter().for_each(|host| domains[host] = json!({ "share": hosts[0] }));
    let fleet = split(json!({ "domains": domains })).with(1, 2);
    let urls: Vec<_> = hosts.iter().flat_map(|host| origin.urls(host, 20)).collect();

    assert_all_fetched(&fleet.crawl(&urls, &[]), &urls);

    assert_within_budget(&origin.hits(), 10.0, 1, 10);
    assert_rate(&origin.hits(), 6.0..=10.3);
}

#[test]
fn a_paused_address_that_holds_domains_in_two_shards_is_named_once() {
    let name_in =
        |shard| (0..100).map(|n| format!("shop-{n}.test")).find(|name| shard_of(name) == shard).unwrap();
    let names: Vec<String> = LAYOUT.with_domains().take(2).map(name_in).collect();
    let origin = Origin::plain(&[A]);
    let fleet = split(json!({ "network": { "hosts": { &names[0]: A, &names[1]: A } } })).with(1, 1);
    fleet.ok(&["domain", "pause", A]);
    let job = fleet.enqueue(&[origin.url(&names[0], "/"), origin.url(&names[1], "/")], &[]);

    let is_held = |name: &String| {
        keys_of(&fleet, shard_of(name), "holds").iter().any(|key| {
            let holds = redis::ask::<Vec<String>>(&fleet.setting("redis"), &["ZRANGE", key, "0", "-1"]);
            holds.unwrap().iter().any(|hold| hold.starts_with(name.as_str()))
        })
    };
    wait_until("both domains to be held", PATIENCE, || names.iter().all(is_held));

    let waits = fleet.status(&job)["waiting_for"].to_string();
    assert_eq!(waits.matches(&format!("{A} is paused")).count(), 1, "{waits}");
}

#[test]
fn a_robots_txt_that_redirects_to_another_shard_is_paid_for_there() {
    let hosts = hosts();
    let own = hosts.clone();
    let origin = Origin::start(&hosts, move |hit| match hit.path.as_str() {
        "/robots.txt" => Some(Reply::redirect(301, &hit.url_on(&own[1], "/rules.txt"))),
        "/rules.txt" => Some(Reply::text("User-agent: *\nDisallow: /p/1")),
        _ => None,
    });
    let fleet = split(json!({})).with(1, 2);

    assert_eq!(tally(&fleet.crawl(&origin.urls(&hosts[0], 3), &[])), "2 fetched: 200, 1 skipped: robots");

    assert_eq!(
        (origin.at("/rules.txt").len(), &fleet.json(&["audit", &hosts[1]])["requests"]),
        (1, &json!(1))
    );
}

#[test]
fn a_job_gives_up_on_a_site_whose_robots_txt_redirects_to_a_broken_one_in_another_shard() {
    let hosts = hosts();
    let other = hosts[1].clone();
    let origin = Origin::start(&hosts, move |hit| match hit.path.as_str() {
        "/robots.txt" => Some(Reply::redirect(301, &hit.url_on(&other, "/broken"))),
        _ => Some(Reply::status(500)),
    });
    let fleet = split(json!({ "retry": { "transient": { "attempts": 2, "base": "100ms" } } })).with(1, 1);

    assert_eq!(tally(&fleet.crawl(&origin.urls(&hosts[0], 3), &[])), "3 failed: robots_unreachable");

    assert_eq!(origin.at("/broken").len(), 2);
}

#[test]
fn a_tenant_pays_for_no_url_that_a_cancelled_job_did_not_reach_nor_for_a_blocked_redirect() {
    let hosts = hosts();
    let own = hosts.clone();
    let origin = Origin::start(&hosts, move |hit| match hit.path.as_str() {
        "/" => Some(Reply::links((0..100).map(|n| hit.url_on(&own[2], &format!("/{n}"))))),
        "/moved" => Some(Reply::redirect(301, &hit.url_on(&own[1], "/"))),
        _ => None,
    });
    let (fleet, client) = serving(json!({}), json!({ "shards": LAYOUT.0 }), 1);
    fleet.ok(&["domain", "block", &hosts[1]]);
    fleet.ok(&["domain", "pause", &hosts[2]]);
    let remaining = || client.get("/me/usage").json()["remaining"].clone();

    let page = client.get(&format!("/api/scrape?url={}", origin.url(&hosts[0], "/moved"))).expect(200).json();
    assert_eq!((&page["reason"], remaining()), (&json!("blocked"), json!(999)));

    let job = client.start(json!({ "urls": [origin.url(&hosts[0], "/")], "depth": "all", "scope": "any" }));
    wait_until("the part to pay ahead", PATIENCE, || remaining() == 998 - 32);
    fleet.ok(&["cancel", &job]);
    wait_until("the refund", PATIENCE, || remaining() == 998);
}

#[test]
fn the_time_left_goes_by_the_pace_since_a_resume() {
    let (origin, fleet) =
        (Origin::plain(&[A, B]), split(json!({ "domains": { B: { "rate": 2 } } })).with(1, 1));
    fleet.ok(&["domain", "pause", B]);
    let job = fleet.enqueue(&[origin.urls(A, 100), origin.urls(B, 200)].concat(), &[]);
    let await_fetched =
        |count| wait_until("pages", PATIENCE, || fleet.status(&job)["fetched"].as_u64() >= Some(count));
    await_fetched(100);
    fleet.ok(&["pause", &job]);
    fleet.ok(&["domain", "resume", B]);
    fleet.ok(&["resume", &job]);
    await_fetched(103);

    assert_between("the estimate", fleet.status(&job)["seconds_left"].as_f64().unwrap(), 60.0..=f64::MAX);
}

#[test]
fn a_retry_that_a_shard_has_lost_a_part_of_is_undone() {
    let hosts = hosts();
    let origin =
        Origin::start(&hosts, |hit| (hit.path == "/p/0" && hit.nth == 1).then(|| Reply::status(500)));
    let mut fleet = split(json!({ "retry": { "transient": { "attempts": 1 } } })).with(1, 1);
    let job = fleet.job(&[origin.urls(&hosts[0], 2), origin.urls(&hosts[1], 2)].concat(), &[]);
    fleet.schedulers[0].kill();
    fleet.ok(&["retry", &job]);

    for key in keys_of(&fleet, shard_of(&hosts[1]), &format!("job:{job}*")) {
        redis::ask::<()>(&fleet.setting("redis"), &["DEL", &key]).unwrap();
    }
    fleet.schedulers[0].start();

    assert_eq!(tally(&fleet.finish(&job)), "2 failed: server_error, 2 fetched: 200");
    fleet.ok(&["retry", &job]);
    assert_eq!(tally(&fleet.finish(&job)), "4 fetched: 200");
}

#[test]
fn a_shard_that_comes_back_empty_keeps_its_orders_and_its_job_says_what_it_lost() {
    let hosts = hosts();
    let origin = Origin::plain(&hosts);
    let fleet = split(json!({ "budget": { "rate": 1000 }, "fetch": { "timeout": "1s" } })).with(1, 1);
    let (kept, lost) = (origin.urls(&hosts[0], 20), origin.urls(&hosts[1], 1100));
    let stuck = addresses(100).into_iter().rfind(|host| shard_of(host) == shard_of(&hosts[1])).unwrap();
    fleet.ok(&["domain", "pause", &stuck]);
    let job = fleet.enqueue(&[&kept[..], &lost, &[origin.url(&stuck, "/")]].concat(), &["--no-bodies"]);
    let file =
        fleet.store().join(format!("jobs/{job}/shard-{}-records-000000000000.jsonl.gz", shard_of(&stuck)));
    wait_until("a file of records", PATIENCE, || file.exists() && fleet.status(&job)["waiting"] == 1);
    let stored = std::fs::read(&file).unwrap();

    let wipe = "for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('DEL', key) end";
    let tag = hash_tag(&fleet.setting("namespace"), LAYOUT, shard_of(&stuck));
    redis::ask::<()>(&fleet.setting("redis"), &["EVAL", wipe, "0", &format!("{{{tag}}}:*")]).unwrap();

    fleet.run(&["wait", &job]).says("lost its data");
    let status = fleet.status(&job);
    assert_eq!((&status["stopped_by"], &status["fetched"]), (&json!("data_lost"), &json!(1020)));
    assert_eq!((fleet.export_part(&job).len(), std::fs::read(&file).unwrap()), (1020, stored));
    assert!(fleet.ok(&["domain", "show", &stuck]).contains("paused"));
}

#[test]
fn a_cancel_that_reached_only_the_head_is_completed() {
    let hosts = hosts();
    let origin = Origin::plain(&hosts);
    let fleet = split(json!({ "budget": { "rate": 5 } })).with(1, 1);
    let urls: Vec<_> = hosts.iter().flat_map(|host| origin.urls(host, 500)).collect();
    let job = fleet.enqueue(&urls, &[]);
    origin.await_hits(20);

    let cancel = "local job = cmsgpack.unpack(redis.call('GET', KEYS[1])) \
                  job.state, job.ended, job.head.version = 'cancelled', job.created, job.head.version + 1 \
                  redis.call('SET', KEYS[1], cmsgpack.pack(job))";
    let head = format!("{}job:{job}", fleet.key_prefix());
    redis::ask::<()>(&fleet.setting("redis"), &["EVAL", cancel, "1", &head]).unwrap();

    wait_until("the summary", PATIENCE, || fleet.store().join(format!("jobs/{job}/job.json")).exists());
    assert_eq!(fleet.status(&job)["fetched"], fleet.export_part(&job).len());
    origin.await_silence(1.0);
}

#[test]
fn the_number_of_shards_changes_only_between_jobs_and_keeps_orders_and_records() {
    let origin =
        Origin::start(&[A, B, C], |hit| (hit.path == "/p/0" && hit.nth == 1).then(|| Reply::status(500)));
    let settings =
        json!({ "shards": 1, "fetch": { "timeout": "1s" }, "retry": { "transient": { "attempts": 1 } } });
    let mut fleet = split(settings).with(1, 1);
    fleet.ok(&["domain", "block", C]);
    fleet.ok(&["domain", "pause", B]);
    let urls = [A, B, C].map(|host| origin.urls(host, 3)).concat();
    let job = fleet.enqueue(&urls, &[]);
    let four = fleet.variant(json!({ "shards": 4 }));
    fleet.run(&["--config", &four, "scheduler"]).exits(1).says("only while no job is unfinished");
    fleet.ok(&["domain", "resume", B]);
    assert_eq!(tally(&fleet.finish(&job)), "2 failed: server_error, 4 fetched: 200, 3 skipped: blocked");

    let _scheduler = fleet.spawn(&["--config", &four, "scheduler"]);
    for mut old in fleet.workers.drain(..).chain(fleet.schedulers.drain(..)) {
        old.wait(PATIENCE).exits(1).says("now has shards = 4");
    }
    fleet.add(0, 1);

    fleet.ok(&["retry", &job]);
    assert_eq!(tally(&fleet.finish(&job)), "6 fetched: 200, 3 skipped: blocked");
    assert_eq!(tally(&fleet.crawl(&origin.urls(C, 1), &[])), "1 skipped: blocked");
    assert_eq!(fleet.json(&["audit", A])["requests"], origin.on(A).len());
}

#[test]
fn a_user_that_lacks_the_second_key_pattern_is_told_of_it() {
    let redis = Redis::start_with("user crawler on >secret ~{crawls}:* +@all", &[]);
    let address = redis.url().replace("://", "://crawler:secret@");
    let fleet = split(json!({ "redis": address, "namespace": "crawls" }));

    for command in [&["scheduler"][..], &["worker"], &["enqueue", "http://127.0.0.1:1/"]] {
        fleet.run(command).exits(1).says("~{crawls:*}:*");
    }
}
