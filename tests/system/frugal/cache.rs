//! The cache, and conditional requests.

use std::fs;

use crate::support::archive;
use crate::support::prelude::*;

in_both_modes!(
    a_later_job_is_served_from_the_cache_and_follows_its_links,
    refusals_errors_and_no_store_are_never_served_from_it,
    a_304_yields_the_stored_body_and_its_links_and_renews_the_entry,
    a_page_whose_stored_body_has_gone_is_fetched_whole,
    a_page_that_has_since_gone_or_forbids_storing_leaves_the_cache,
);

const DATE: &str = "Wed, 01 Jan 2025 00:00:00 GMT";

/// A tree of seven pages. The even ones have an ETag, and the odd ones a date.
fn validating(hit: &Hit) -> Option<Reply> {
    let number = hit.number()?;
    let (name, condition, value) = if number % 2 == 0 {
        ("etag", "if-none-match", "W/\"1\"")
    } else {
        ("last-modified", "if-modified-since", DATE)
    };
    let is_current = hit.headers.get(condition).is_some_and(|sent| sent == value);
    Some(if is_current { Reply::status(304) } else { Reply::tree(number, 7).gzipped().header(name, value) })
}

fn a_later_job_is_served_from_the_cache_and_follows_its_links(lab: &Lab) {
    let origin = Origin::start(&[A], |hit| {
        if hit.path == "/" { Some(Reply::redirect(301, "/p/0")) } else { validating(hit) }
    });
    let first = lab.crawl(&[origin.url(A, "/")], &[]);

    let later = lab.run(&["crawl", &origin.url(A, "/")]).exits(0).says("Saved: 8 requests by the cache");

    let records = lab.export(&later.text());
    assert_eq!((tally(&records).as_str(), origin.pages().len()), ("7 cached: 200, 1 cached: 301", 8));
    let [stored, served] = [&first, &records].map(|records| record_of(records, "/p/1").clone());
    assert_eq!((served.attempts, &served.fetched_at, &served.warc), (0, &stored.fetched_at, &stored.warc));
    assert_eq!((served.title, served.digest), (stored.title, stored.digest));
    assert!(lab.ok(&["cat", &later.text(), &stored.url]).starts_with(Reply::PAGE));
    assert_eq!(lab.status(&later.text())["cached"], 8);
}

fn refusals_errors_and_no_store_are_never_served_from_it(lab: &Lab) {
    let origin = Origin::start(&[A], |hit| match hit.number()? {
        200 => Some(Reply::page().header("cache-control", "private, No-Store")),
        302 => Some(Reply::redirect(302, "mailto:a")),
        status => Some(Reply::status(status as u16)),
    });
    let urls = [200, 302, 401, 403, 404, 500].map(|status| origin.url(A, &format!("/{status}")));
    let first = origin.paths_during(|| lab.crawl(&urls, &[]));
    assert_eq!((origin.paths_during(|| lab.crawl(&urls, &[])), first.len()), (first, 6));
}

fn a_304_yields_the_stored_body_and_its_links_and_renews_the_entry(lab: &Lab) {
    let origin = Origin::start(&[A], validating);
    let first = lab.crawl(&origin.urls(A, 1), &[]);

    let revalidated = lab.crawl(&origin.urls(A, 1), &["--max-age", "0s"]);
    let later = lab.crawl(&origin.urls(A, 1), &[]);

    assert_eq!([tally(&revalidated), tally(&later)], ["7 unchanged: 200", "7 cached: 200"]);
    let [first, revalidated, later] =
        [first, revalidated, later].map(|records| record_of(&records, "/p/5").clone());
    assert_eq!(
        (&revalidated.warc, &revalidated.digest, revalidated.attempts),
        (&first.warc, &first.digest, 1)
    );
    assert!(later.fetched_at == revalidated.fetched_at && later.fetched_at != first.fetched_at);
}

fn a_page_whose_stored_body_has_gone_is_fetched_whole(lab: &Lab) {
    let origin = Origin::start(&[A], validating);
    lab.crawl(&origin.urls(A, 1), &[]);
    for (max_age, attempts) in [("1h", 1), ("0s", 2)] {
        for file in archive::files(&lab.store()) {
            fs::write(&file, vec![0; fs::metadata(&file).unwrap().len() as usize]).unwrap();
        }

        let records = lab.crawl(&origin.urls(A, 1), &["--max-age", max_age]);

        assert_all_fetched(&records, &origin.urls(A, 7));
        assert!(records.iter().all(|record| record.attempts == attempts), "{records:#?}");
        archive::assert_bodies_are_stored(&lab.store(), &records);
    }
}

fn a_page_that_has_since_gone_or_forbids_storing_leaves_the_cache(lab: &Lab) {
    let origin = Origin::start(&[A], |hit| match (hit.number()?, hit.nth) {
        (_, 1) => None,
        (0, _) => Some(Reply::status(404)),
        (1, _) => Some(Reply::status(403)),
        _ => Some(Reply::page().header("cache-control", "no-store")),
    });
    lab.crawl(&origin.urls(A, 3), &[]);
    lab.crawl(&origin.urls(A, 3), &["--max-age", "0s"]);
    assert_eq!(
        tally(&lab.crawl(&origin.urls(A, 3), &[])),
        "1 failed: refused, 1 fetched: 200, 1 fetched: 404"
    );
}

#[test]
fn a_jobs_max_age_outranks_a_domains_ttl_which_outranks_the_default() {
    let origin = Origin::plain(&[A, B]);
    let lab =
        Lab::quick(json!({ "cache": { "ttl": "0s" }, "domains": { B: { "cache": { "ttl": "1day" } } } }));
    let urls = [A, B].map(|host| origin.url(host, "/"));
    let outcomes = |options: &[&str]| {
        let records = lab.crawl(&urls, options);
        urls.each_ref().map(|url| record_of(&records, url).outcome.clone())
    };
    outcomes(&[]);
    assert_eq!(outcomes(&[]), ["fetched", "cached"]);
    assert_eq!(outcomes(&["--max-age", "1h"]), ["cached", "cached"]);
    assert_eq!(outcomes(&["--max-age", "0s"]), ["fetched", "fetched"]);
}

#[test]
fn cached_pages_do_not_wait_for_a_slow_budget() {
    let origin = Origin::plain(&[A]);
    let lab = Lab::quick(json!({}));
    lab.crawl(&origin.urls(A, 100), &[]);
    assert_eq!(tally(&lab.crawl(&origin.urls(A, 100), &["--rate", "0.5"])), "100 cached: 200");
}

#[test]
fn a_private_page_that_one_job_was_trusted_with_is_not_served_to_the_next() {
    let origin =
        Origin::start(&[A, B], |hit| (hit.path == "/").then(|| Reply::links([hit.url_on(B, "/inside")])));
    let lab = Lab::quick(json!({ "network": { "allow": null } }));
    let inside = [origin.url(B, "/inside")];
    lab.crawl(&inside, &[]);

    let led_there = lab.crawl(&[origin.url(A, "/")], &["--scope", "any"]);

    assert_eq!(record_of(&led_there, "/inside").verdict(), "skipped: private_address");
    assert_eq!(tally(&lab.crawl(&inside, &[])), "1 cached: 200");
}
