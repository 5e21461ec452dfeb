//! A store on S3.

use super::servers::seaweed::Seaweed;
use super::{SECRET, assert_refused, assert_waits};
use crate::faults::{Crawl, PAGES, RECOVERY, fleet};
use crate::support::prelude::*;
use crate::support::proxy::{Break, Proxy};
use crate::support::{archive, records};

fn prefix(fleet: &Fleet) -> String {
    format!("team/{}", fleet.setting("namespace"))
}

fn fleet_on(s3: &Seaweed) -> Fleet {
    let mut fleet = fleet(json!({}));
    let store = format!("s3://crawls/{}", prefix(&fleet));
    fleet.configure(json!({ "store": store }));
    s3.admit(&mut fleet);
    fleet
}

/// Call this as the fault ends.
#[track_caller]
fn assert_recovers(crawl: &mut Crawl, s3: &Seaweed) {
    let fetched = || crawl.fleet.status(&crawl.job)["fetched"].as_u64().unwrap();
    let before = fetched();
    wait_until("bodies to be stored again", RECOVERY, || {
        fetched() > before || crawl.fleet.status(&crawl.job)["state"] == "done"
    });
    crawl.fleet.finish(&crawl.job);
    s3.download_warc_files(&prefix(&crawl.fleet), &crawl.fleet.store());
    crawl.assert_recovers();
    archive::assert_valid(&crawl.fleet.store());
}

#[test]
fn a_crawl_is_read_back_from_s3_and_its_objects_pass_warcio_and_warcat() {
    let s3 = Seaweed::shared();
    let mut random = fastrand::Rng::with_seed(1);
    let large: Vec<u8> = (0..5 << 20).map(|_| random.u8(..)).collect();
    let replies = [Reply::page(), Reply::page().gzipped(), Reply::of("image/png", large.clone())];
    let origin = Origin::start(&[A], move |hit| replies.get(hit.number()?).cloned());
    let fleet = fleet_on(&s3).with(1, 2);
    let urls = origin.urls(A, 40);

    let job = fleet.enqueue(&urls, &[]);
    let records = fleet.finish(&job);

    assert_all_fetched(&records, &urls);
    assert_eq!(origin.pages().len(), urls.len());
    for (url, body) in urls.iter().zip([Reply::PAGE.as_bytes(), Reply::PAGE.as_bytes(), &large]) {
        assert!(fleet.run(&["cat", &job, url]).exits(0).stdout == body, "{url}");
    }
    assert!(!fleet.store().exists(), "something was kept on the local disk");
    s3.download_warc_files(&prefix(&fleet), &fleet.store());
    archive::assert_bodies_are_stored(&fleet.store(), &records);
    archive::assert_valid(&fleet.store());
}

#[test]
fn export_finds_the_newest_job_under_its_own_prefix() {
    let (s3, origin) = (Seaweed::shared(), Origin::plain(&[A]));
    let (fleet, mut neighbour) = (fleet_on(&s3).with(1, 1), fleet_on(&s3));
    neighbour.configure(json!({ "store": "s3://crawls" }));
    neighbour.add(1, 1);
    let [older, newer, theirs] = ["/older/", "/newer/", "/theirs/"].map(|path| origin.urls_under(A, path, 3));

    fleet.crawl(&older, &[]);
    fleet.crawl(&newer, &[]);
    neighbour.crawl(&theirs, &[]);

    assert_all_fetched(&records::parse(&fleet.ok(&["export"])), &newer);
    assert_all_fetched(&records::parse(&neighbour.ok(&["export"])), &theirs);
}

#[test]
fn fetching_stops_while_s3_is_down_and_goes_on_when_it_is_back() {
    let mut s3 = Seaweed::start();
    let mut crawl = Crawl::on(fleet_on(&s3).with(1, 2), PAGES);
    // These need no links from pages that could not be stored, so only the store can stop them.
    let listed = Origin::plain(&[C]);
    let urls = listed.urls(C, 2 * PAGES);
    let job = crawl.fleet.enqueue(&urls, &[]);
    listed.await_hits(5);

    s3.kill();
    listed.await_silence(3.0);

    assert!(listed.count() < PAGES, "{} pages were fetched with nowhere to go", listed.count());
    assert!(crawl.fleet.workers.iter().any(|worker| worker.stderr().contains("s3://crawls")));
    s3.revive();
    assert_recovers(&mut crawl, &s3);
    assert_all_fetched(&crawl.fleet.finish(&job), &urls);
}

#[test]
fn silent_connections_to_s3_are_replaced() {
    let s3 = Seaweed::shared();
    let (proxy, mut fleet) = (Proxy::to(&s3.endpoint()), fleet_on(&s3));
    fleet.set_variable("AWS_ENDPOINT", proxy.url());
    let mut crawl = Crawl::on(fleet.with(1, 2), PAGES);

    proxy.fail(Break::BlackHole);
    crawl.origin.await_silence(3.0);
    proxy.heal();

    assert_recovers(&mut crawl, &s3);
}

#[test]
fn wrong_credentials_are_named_and_not_shown() {
    let s3 = Seaweed::shared();

    for variable in ["AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID"] {
        let mut fleet = fleet_on(&s3);
        fleet.set_variable(variable, "s3cret-wrong");

        assert_waits(&fleet, variable);
        let log = fleet.run(&["export"]).exits(1).says(variable).stderr;
        assert!(!log.contains(SECRET), "{log}");
    }
}

#[test]
fn a_missing_bucket_is_named() {
    let s3 = Seaweed::shared();
    let mut fleet = fleet_on(&s3);
    fleet.configure(json!({ "store": "s3://absent/news" }));

    assert_waits(&fleet, "the bucket does not exist");
    fleet.run(&["export"]).exits(1).says("s3://absent").says("the bucket does not exist");
}

#[test]
fn an_endpoint_may_be_given_for_s3_alone_and_must_have_a_scheme() {
    let (s3, origin) = (Seaweed::shared(), Origin::plain(&[A]));
    let mut fleet = fleet_on(&s3);
    fleet.set_variable("AWS_ENDPOINT", s3.endpoint().replace("http://", ""));

    assert_refused(&fleet, "AWS_ENDPOINT");

    fleet.set_variable("AWS_ENDPOINT_URL_S3", s3.endpoint());
    let urls = origin.urls(A, 3);
    assert_all_fetched(&fleet.with(1, 1).crawl(&urls, &[]), &urls);
}

#[test]
fn another_fleets_store_is_refused() {
    let s3 = Seaweed::shared();
    let (mut ours, theirs) = (fleet_on(&s3).with(1, 0), fleet_on(&s3).with(1, 0));

    for store in [&theirs.setting("store"), "s3://crawls/empty"] {
        ours.configure(json!({ "store": store }));
        assert_refused(&ours, "is not the store of namespace");
    }
}
