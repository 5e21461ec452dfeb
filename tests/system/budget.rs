//! One budget for each domain, whoever draws on it.

use crate::support::prelude::*;

#[test]
fn workers_schedulers_and_jobs_share_one_rate_for_each_domain() {
    turns::take_two_cores();
    let origin = Origin::slow(&[A, B], 0.02);
    let fleet = Fleet::idle(json!({ "budget": { "rate": 20 } })).with(2, 4);

    let lists =
        ["/one/", "/two/"].map(|prefix| [A, B].map(|host| origin.urls_under(host, prefix, 40)).concat());
    let jobs = lists.each_ref().map(|urls| fleet.enqueue(urls, &[]));
    for (job, urls) in jobs.iter().zip(&lists) {
        assert_all_fetched(&fleet.finish(job), urls);
    }

    assert_eq!(origin.pages().len(), 160);
    for host in [A, B] {
        assert_within_budget(&origin.on(host), 20.0, 1, 10);
        assert_rate(&origin.on(host), 12.0..=21.0);
    }
}

#[test]
fn the_default_is_five_requests_a_second() {
    turns::take_two_cores();
    let origin = Origin::plain(&[A]);
    let fleet = Fleet::start(json!({}));
    let urls = origin.urls(A, 12);

    assert_all_fetched(&fleet.crawl(&urls, &[]), &urls);

    assert_within_budget(&origin.hits(), 5.0, 1, 10);
    assert_rate(&origin.pages(), 3.0..=5.5);
}

#[test]
fn a_domains_own_rate_may_be_a_fraction_and_binds_no_other() {
    turns::take_two_cores();
    let origin = Origin::plain(&[A, B]);
    let fleet = Fleet::start(json!({ "budget": { "rate": 50 }, "domains": { A: { "rate": 0.8 } } }));
    let urls = [origin.urls(A, 2), origin.urls(B, 20)].concat();

    assert_all_fetched(&fleet.crawl(&urls, &[]), &urls);

    assert_within_budget(&origin.on(A), 0.8, 1, 10);
    assert_rate(&origin.on(B), 5.0..=60.0);
}

#[test]
fn an_idle_domain_takes_its_whole_burst_and_then_keeps_the_rate() {
    let origin = Origin::plain(&[A]);
    let fleet = Fleet::start(json!({ "budget": { "rate": 1, "burst": 8 } }));
    let urls = origin.urls(A, 10);

    assert_all_fetched(&fleet.crawl(&urls, &[]), &urls);

    let hits = origin.hits();
    assert_within_budget(&hits, 1.0, 8, 10);
    assert_between("the time that the burst took", hits[7].start - hits[0].start, 0.0..=3.0);
}

#[test]
fn workers_share_one_concurrency_cap() {
    let origin = Origin::slow(&[A], 0.3);
    let fleet = Fleet::start(json!({ "budget": { "rate": 1000 }, "domains": { A: { "concurrency": 4 } } }));
    let urls = origin.urls(A, 32);

    assert_all_fetched(&fleet.crawl(&urls, &[]), &urls);

    assert_eq!(peak_concurrency(&origin.hits()), 4);
}

#[test]
fn subdomains_and_ports_share_their_domains_budget() {
    let hosts = ["example.co.uk", "www.example.co.uk", "a.b.example.co.uk"];
    let origins = [Origin::plain(&[A]), Origin::plain(&[A])];
    let answers = json!({ hosts[0]: A, hosts[1]: A, hosts[2]: A });
    let fleet = Fleet::start(json!({ "budget": { "rate": 20 }, "network": { "hosts": answers } }));
    let urls = origins.each_ref().map(|origin| hosts.map(|host| origin.urls(host, 8)).concat()).concat();

    let records = fleet.crawl(&urls, &[]);

    assert_all_fetched(&records, &urls);
    assert!(records.iter().all(|record| record.domain == "example.co.uk"), "{records:?}");
    assert_within_budget(&origins.each_ref().map(Origin::hits).concat(), 20.0, 1, 10);
}

#[test]
fn tenants_of_a_public_suffix_have_a_budget_each() {
    let hosts = ["one.github.io", "two.github.io"];
    let origin = Origin::slow(&[A], 0.4);
    let network = json!({ "hosts": { hosts[0]: A, hosts[1]: A } });
    let fleet = Fleet::start(json!({ "budget": { "rate": 100, "concurrency": 1 }, "network": network }));
    let urls = hosts.map(|host| origin.urls(host, 5)).concat();

    assert_all_fetched(&fleet.crawl(&urls, &[]), &urls);

    assert_eq!(hosts.map(|host| peak_concurrency(&origin.on(host))), [1, 1]);
    assert_eq!(peak_concurrency(&origin.hits()), 2);
}

#[test]
fn a_jobs_own_rate_limits_that_job_alone() {
    turns::take_two_cores();
    let origin = Origin::plain(&[A]);
    let fleet = Fleet::start(json!({ "budget": { "rate": 40 } }));
    let (slow, fast) = (origin.urls_under(A, "/slow/", 10), origin.urls_under(A, "/fast/", 40));

    let (slow_job, fast_job) = (fleet.enqueue(&slow, &["--rate", "3"]), fleet.enqueue(&fast, &[]));
    assert_all_fetched(&fleet.finish(&slow_job), &slow);
    assert_all_fetched(&fleet.finish(&fast_job), &fast);

    let under = |prefix| origin.hits_where(|hit| hit.path.starts_with(prefix));
    assert_within_budget(&origin.hits(), 40.0, 1, 10);
    assert_within_budget(&under("/slow/"), 3.0, 1, 10);
    assert_rate(&under("/fast/"), 10.0..=45.0);
}

#[test]
fn a_jobs_own_concurrency_limits_that_job_alone() {
    let origin = Origin::slow(&[A], 0.3);
    let fleet = Fleet::start(json!({ "budget": { "rate": 1000 } }));
    let (narrow, wide) = (origin.urls_under(A, "/narrow/", 12), origin.urls_under(A, "/wide/", 30));

    let (narrow_job, wide_job) = (fleet.enqueue(&narrow, &["--concurrency", "2"]), fleet.enqueue(&wide, &[]));
    assert_all_fetched(&fleet.finish(&narrow_job), &narrow);
    assert_all_fetched(&fleet.finish(&wide_job), &wide);

    let peak_under = |prefix| peak_concurrency(&origin.hits_where(|hit| hit.path.starts_with(prefix)));
    assert_within_budget(&origin.hits(), 1000.0, 1, 10);
    assert_eq!(peak_under("/narrow/"), 2);
    assert!(peak_under("/wide/") > 2);
}

#[test]
fn a_job_cannot_raise_a_domains_budget() {
    let origin = Origin::slow(&[A, B], 0.1);
    let domains = json!({ A: { "rate": 10 }, B: { "concurrency": 2 } });
    let fleet = Fleet::start(json!({ "budget": { "rate": 1000 }, "domains": domains }));
    let urls = [origin.urls(A, 20), origin.urls(B, 20)].concat();

    assert_all_fetched(&fleet.crawl(&urls, &["--rate", "500", "--concurrency", "50"]), &urls);

    assert_within_budget(&origin.on(A), 10.0, 1, 10);
    assert_within_budget(&origin.on(B), 1000.0, 1, 2);
}

#[test]
fn a_workers_own_budget_is_ignored() {
    let origin = Origin::slow(&[A], 0.1);
    let mut fleet = Fleet::idle(json!({ "budget": { "rate": 10, "concurrency": 2 } })).with(1, 0);
    let greedy = json!({ "rate": 1000, "burst": 100, "concurrency": 100 });
    fleet.configure(json!({ "budget": greedy, "domains": { A: greedy } }));
    fleet.add(0, 2);
    let urls = origin.urls(A, 20);

    assert_all_fetched(&fleet.crawl(&urls, &[]), &urls);

    assert_within_budget(&origin.hits(), 10.0, 1, 2);
}

#[test]
fn the_scheduler_that_started_last_sets_the_budget() {
    let origin = Origin::plain(&[A]);
    let mut fleet = Fleet::idle(json!({ "budget": { "rate": 1000 } })).with(1, 2);
    fleet.configure(json!({ "budget": { "rate": 10 } }));
    fleet.add(1, 0);
    let urls = origin.urls(A, 30);

    assert_all_fetched(&fleet.crawl(&urls, &[]), &urls);

    assert_within_budget(&origin.hits(), 10.0, 1, 10);
}
