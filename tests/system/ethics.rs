//! What a site asks for is respected: its directives, its paywall, and its people's data.

use std::fs;
use std::io::Read;
use std::path::Path;

use flate2::read::MultiGzDecoder;

use crate::support::archive;
use crate::support::prelude::*;

in_both_modes!(
    nofollow_and_noarchive_are_obeyed_in_tags_and_headers,
    a_paywall_is_final_and_its_body_is_not_kept,
    the_summary_names_the_api_and_the_feed_that_a_site_offers,
);

/// Every file under a folder, unpacked.
fn everything_in(folder: &Path) -> String {
    let read = |path: &Path| {
        if path.is_dir() {
            return everything_in(path);
        }
        let (packed, mut plain) = (fs::read(path).unwrap_or_default(), Vec::new());
        let is_packed = MultiGzDecoder::new(&packed[..]).read_to_end(&mut plain).is_ok();
        String::from_utf8_lossy(if is_packed { &plain } else { &packed }).into_owned()
    };
    fs::read_dir(folder).unwrap().map(|entry| read(&entry.unwrap().path())).collect()
}

fn nofollow_and_noarchive_are_obeyed_in_tags_and_headers(lab: &Lab) {
    let origin = Origin::start(&[A], |hit| {
        let page = |head: &str| Reply::html(format!("{head}<body>secret of {0}<a href=/from{0}>", hit.path));
        Some(match hit.number().filter(|_| hit.path.starts_with("/p/"))? {
            0 => page("<meta name=ROBOTS content='noindex, nofollow'>"),
            1 => page("").header("x-robots-tag", "mosey: nofollow"),
            2 => page("<meta name=mosey content=noarchive>"),
            3 => page("").header("x-robots-tag", "noarchive"),
            _ => page("<meta name=otherbot content='nofollow, noarchive'>"),
        })
    });

    let records = lab.crawl(&origin.urls(A, 5), &[]);

    assert_eq!(origin.paths()[..4], ["/from/p/2", "/from/p/3", "/from/p/4", "/p/0"]);
    let store = everything_in(&lab.store());
    assert_eq!(
        [0, 1, 2, 3, 4].map(|n| store.contains(&format!("secret of /p/{n}"))),
        [true, true, false, false, true]
    );
    assert!(record_of(&records, &origin.url(A, "/p/2")).detail.as_ref().unwrap().contains("noarchive"));
    assert_eq!(
        origin.paths_during(|| lab.crawl(&origin.urls(A, 5), &[])),
        ["/p/2", "/p/3"],
        "and the cache obeys too"
    );
}

fn a_paywall_is_final_and_its_body_is_not_kept(lab: &Lab) {
    const MARKED: &str = r#"<title>News</title><body>The paid words<a href=/more></a>
        <script type="application/ld+json">{"@type":"NewsArticle","isAccessibleForFree":"False"}</script>"#;
    let origin = Origin::start(&[A], |hit| {
        Some([Reply::status(401), Reply::status(402), Reply::html(MARKED)][hit.number()?].clone())
    });

    for depth in ["0", "all"] {
        let records = lab.crawl(&origin.urls(A, 3), &["--depth", depth]);
        assert_eq!(tally(&records), "1 fetched: 401, 1 fetched: 402, 1 skipped: paywall");
    }

    assert_eq!(origin.pages().len(), 6);
    assert!(!everything_in(&lab.store()).contains("paid words"));
}

fn the_summary_names_the_api_and_the_feed_that_a_site_offers(lab: &Lab) {
    let origin = Origin::start(&[A], |hit| {
        let page = Reply::html(format!(
            "<link rel=alternate type=application/rss+xml href=/feed/{}>",
            hit.number()?
        ));
        Some(page.header("link", "</wp-json/>; rel=\"https://api.w.org/\""))
    });

    let crawl = lab.run(&["crawl", "--from", &lab.list(&origin.urls(A, 5))]).exits(0);

    let crawl =
        crawl.says(&format!("offers an API, which may spare it the crawl: {}", origin.url(A, "/wp-json/")));
    assert_eq!(crawl.stderr.matches("offers a feed").count(), 1);
    assert_eq!(lab.status(&crawl.text())["offers"].as_array().unwrap().len(), 2);
}

fn site_with_people() -> Origin {
    Origin::start(&[A], |hit| {
        Some(match hit.path.as_str() {
            "/" => Reply::of(
                "text/html; charset=latin1",
                &b"<title>Caf\xe9 ann@example.com</title>+44 20 7946 0958 <address>1 Main St</address> $1,299.00 2026-12-25 SKU 4006381333931\
                   <a href=/plain></a><a href=/card></a><a href=/away></a><a href='/?to=ann%40example.com'></a>"[..],
            )
            .gzipped(),
            "/card" => Reply::of("application/json", r#"{"card":"4111 1111 1111 1111"}"#),
            "/away" => Reply::redirect(301, "/?to=ann%40example.com"),
            _ => return None,
        })
    })
}

#[track_caller]
fn assert_nothing_personal(lab: &Lab, origin: &Origin) {
    let store = everything_in(&lab.store());
    let found: Vec<_> = ["ann@example.com", "ann%40example.com", "7946 0958", "4111 1111", "Main St"]
        .into_iter()
        .filter(|text| store.contains(text))
        .collect();
    assert_eq!(found, [""; 0]);
    assert_eq!(origin.paths(), ["/", "/away", "/card", "/plain"]);
}

#[test]
fn redact_takes_personal_data_out_before_anything_is_stored() {
    let (origin, lab) = (site_with_people(), Lab::quick(json!({ "personal_data": "redact" })));

    let job = lab.ok(&["crawl", &origin.url(A, "/")]);

    assert_nothing_personal(&lab, &origin);
    archive::assert_valid(&lab.store());
    let body = lab.run(&["cat", &job, &origin.url(A, "/")]).stdout;
    let kept = b"<title>Caf\xe9 [redacted]</title>[redacted] <address>[redacted]</address> $1,299.00 2026-12-25 SKU 4006381333931";
    assert!(body.starts_with(kept), "{}", String::from_utf8_lossy(&body));
    for records in [lab.export(&job), lab.crawl(&[origin.url(A, "/")], &[])] {
        let home = record_of(&records, &origin.url(A, "/"));
        assert_eq!((home.title.as_deref(), home.size), (Some("Café [redacted]"), Some(body.len())));
        let kinds = [home, record_of(&records, "/away"), record_of(&records, "/plain")].map(|record| {
            archive::field(&archive::stored(&lab.store(), record), "WARC-Type").unwrap().to_owned()
        });
        assert_eq!(kinds, ["conversion", "conversion", "response"]);
        assert_eq!((records.len(), home.redacted, record_of(&records, "/plain").redacted), (4, true, false));
    }
}

#[test]
fn skip_keeps_no_page_with_personal_data_and_a_workers_setting_cannot_loosen_a_jobs() {
    let (origin, fleet) = (site_with_people(), Fleet::start(json!({ "budget": { "rate": 100 } })));
    let strict = fleet.variant(json!({ "personal_data": "skip" }));

    let records = fleet.crawl(&[origin.url(A, "/")], &["--config", &strict]);

    assert_eq!(tally(&records), "1 fetched: 200, 1 fetched: 301, 2 skipped: personal_data");
    assert!(!format!("{records:?}").contains("example.com"));
    assert_nothing_personal(&fleet, &origin);
    fleet
        .run(&["--config", &strict, "enqueue", &origin.url(A, "/ann@example.com")])
        .exits(2)
        .says("personal data");
}

#[test]
fn a_body_that_was_kept_whole_is_not_served_to_a_job_that_redacts() {
    let (origin, mut lab) = (site_with_people(), Lab::quick(json!({})));
    let card = [origin.url(A, "/card")];
    lab.crawl(&card, &[]);
    lab.configure(json!({ "personal_data": "redact" }));
    let record = lab.crawl(&card, &[]).remove(0);
    assert!(
        record.outcome == "fetched"
            && archive::stored(&lab.store(), &record).contains(r#"{"card":"[redacted]"}"#)
    );
}

#[test]
fn redaction_reaches_the_title_and_leaves_other_bytes_as_they_were() {
    let page = b"<html lang=en-GB><title>Acme 020 7946 0958</title>\xa39.50";
    let origin = Origin::start(&[A], move |hit| hit.is_page().then(|| Reply::html(page.as_slice())));
    let (lab, url) = (Lab::quick(json!({ "personal_data": "redact" })), origin.url(A, "/"));
    let job = lab.ok(&["crawl", &url]);
    assert_eq!(lab.export(&job)[0].title.as_deref(), Some("Acme [redacted]"));
    assert!(lab.run(&["cat", &job, &url]).stdout.ends_with(b"[redacted]</title>\xa39.50"));
}
