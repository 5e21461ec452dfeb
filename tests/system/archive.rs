//! What is stored, and how it is read back.

use crate::support::archive;
use crate::support::prelude::*;

fn binary() -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..200_000).map(|_| random.u8(..)).collect()
}

/// One reply of each shape, at `/p/0` to `/p/6`.
fn assorted() -> Origin {
    let replies = [
        Reply::page(),
        Reply::page().gzipped(),
        Reply::page().chunked(),
        Reply::of("application/octet-stream", binary()).chunked(),
        Reply::html(b"<meta charset=windows-1252><title>Caf\xe9</title>".as_slice()),
        Reply::status(404),
        Reply::redirect(301, "/p/0"),
    ];
    Origin::start(&[A], move |hit| Some(replies[hit.number()?].clone()))
}

#[test]
fn a_fleets_warc_files_pass_warcio_and_warcat_while_it_runs_and_after() {
    let origin = assorted();
    let mut fleet = Fleet::start(json!({ "budget": { "rate": 100 } }));

    let records = fleet.crawl(&origin.urls(A, 7), &[]);

    archive::assert_valid(&fleet.store());
    for worker in &mut fleet.workers {
        worker.signal(Signal::TERM);
        worker.wait(PATIENCE).exits(0);
    }
    archive::assert_valid(&fleet.store());
    archive::assert_bodies_are_stored(&fleet.store(), &records);
}

#[test]
fn a_record_points_at_a_warc_response_that_holds_the_reply_as_it_was_sent() {
    let origin = assorted();
    let lab = Lab::quick(json!({}));

    let records = lab.crawl(&origin.urls(A, 7), &[]);

    archive::assert_valid(&lab.store());
    let stored = |path| archive::stored(&lab.store(), record_of(&records, path));
    let plain = stored("/p/0");
    assert!(plain.starts_with("WARC/1.1\r\n") && plain.contains("WARC-Type: response\r\n"), "{plain}");
    assert!(plain.ends_with(&format!("\r\n\r\n{}\r\n\r\n", Reply::PAGE)), "{plain}");
    let compressed = stored("/p/1");
    assert!(compressed.to_lowercase().contains("\r\ncontent-encoding: gzip\r\n"), "{compressed}");
    assert!(compressed.contains("\r\n\r\n\x1f"), "the gzip header is gone: {compressed}");
    let dechunked = stored("/p/2");
    assert!(!dechunked.to_lowercase().contains("\r\ntransfer-encoding:"), "{dechunked}");
}

#[test]
fn cat_prints_the_body_decoded_and_otherwise_untouched() {
    let origin = assorted();
    let fleet = Fleet::idle(json!({ "budget": { "rate": 100 } })).with(1, 2);
    let urls = origin.urls(A, 7);
    let job = fleet.ok(&["crawl", "--from", &fleet.list(&urls)]);

    let cat = |url: &str| fleet.run(&["cat", &job, url]);

    for url in &urls[..3] {
        assert_eq!(cat(url).exits(0).stdout, Reply::PAGE.as_bytes());
    }
    assert!(cat(&urls[3]).exits(0).stdout == binary());
    assert!(cat(&urls[4]).exits(0).stdout.ends_with(b"Caf\xe9</title>"));
    cat(&origin.url(A, "/never-asked-for")).exits(1).says("/never-asked-for");
}

#[test]
fn a_record_describes_the_decoded_body() {
    let origin = assorted();
    let began = jiff::Timestamp::now() - jiff::SignedDuration::from_secs(1);

    let records = Lab::quick(json!({})).crawl(&origin.urls(A, 7), &[]);

    let [plain, compressed, latin] = ["/p/0", "/p/1", "/p/4"].map(|path| record_of(&records, path));
    for record in [plain, compressed] {
        assert_eq!((record.size, record.title.as_deref()), (Some(Reply::PAGE.len()), Some("A page")));
        assert_eq!((record.content_type.as_deref(), record.domain.as_str()), (Some("text/html"), A));
        assert!(
            record.attempts == 1 && record.duration_ms.is_some() && record.reason.is_none(),
            "{record:?}"
        );
        let time = record.fetched_at.as_ref().unwrap();
        assert!(
            time.ends_with('Z') && (began..jiff::Timestamp::now()).contains(&time.parse().unwrap()),
            "{time}"
        );
    }
    assert!(plain.digest.is_some() && plain.digest == compressed.digest && plain.digest != latin.digest);
    assert_eq!(latin.title.as_deref(), Some("Café"));
}

#[test]
fn no_bodies_keeps_the_records_and_still_follows_links() {
    let origin = Origin::start(&[A], |hit| Some(Reply::tree(hit.number()?, 7)));
    let lab = Lab::quick(json!({}));

    let records = lab.crawl(&origin.urls(A, 1), &["--no-bodies"]);

    assert_all_fetched(&records, &origin.urls(A, 7));
    assert!(records.iter().all(|record| record.warc.is_none() && record.digest.is_some()), "{records:?}");
}
