//! `domain purge`.

use std::fs;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use crate::support::archive;
use crate::support::prelude::*;
use crate::support::records::assert_one_each;

in_both_modes!(one_sites_content_goes_and_the_others_stays);

fn sites() -> Origin {
    Origin::start(&[A, B], |hit| {
        hit.is_page().then(|| Reply::html(format!("<title>words of {}</title>", hit.host)))
    })
}

/// The files that have the site's words.
fn traces(folder: &Path, host: &str) -> Vec<String> {
    let in_file = |path: &Path| {
        let (bytes, mut unpacked) = (fs::read(path).unwrap_or_default(), Vec::new());
        let _ = flate2::read::MultiGzDecoder::new(&bytes[..]).read_to_end(&mut unpacked);
        let has = [bytes, unpacked]
            .iter()
            .any(|text| String::from_utf8_lossy(text).contains(&format!("words of {host}")));
        Vec::from_iter(has.then(|| path.display().to_string()))
    };
    let paths = folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { traces(&path, host) } else { in_file(&path) }).collect()
}

#[track_caller]
fn assert_purged(lab: &Lab, job: &str, host: &str) {
    let (own, others): (Vec<_>, Vec<_>) =
        lab.export(job).into_iter().partition(|record| record.domain == host);
    assert!(!own.is_empty());
    assert!(
        own.iter().all(|record| record.title.is_none() && record.digest.is_none() && record.warc.is_none())
    );
    archive::assert_bodies_are_stored(&lab.store(), &others);
    assert_eq!(traces(&lab.store(), host), [""; 0]);
}

fn one_sites_content_goes_and_the_others_stays(lab: &Lab) {
    let origin = sites();
    let urls = [origin.urls(A, 5), origin.urls(B, 5)].concat();
    let job = lab.job(&urls, &[]);
    lab.ok(&["delete", &lab.job(&origin.urls_under(A, "/orphan/", 2), &[])]);

    lab.run(&["domain", "purge", A]).exits(2).says("--yes");
    lab.run(&["domain", "purge", A, "--dry-run"]).exits(0).says("Would block").says("7 WARC records");
    assert!(
        lab.ok(&["cat", &job, &urls[0]]).contains("words")
            && lab.json(&["domain", "show", A])["blocked"].is_null()
    );

    assert!(
        lab.run(&["domain", "purge", A, "--yes"]).exits(0).says("7 WARC records").text().contains("warc/")
    );
    assert_purged(lab, &job, A);
    lab.run(&["cat", &job, &urls[0]]).exits(1).says("has been purged");
    archive::assert_valid(&lab.store());
    assert_eq!(lab.crawl(&urls[..1], &[])[0].reason.as_deref(), Some("blocked"));

    lab.ok(&["domain", "unblock", A]);
    let again = lab.job(&urls[..1], &[]);
    assert_eq!(lab.export(&again)[0].outcome, "fetched");
    assert!(lab.ok(&["cat", &again, &urls[0]]).contains("words"));
}

#[test]
fn it_takes_what_a_running_job_has_and_what_is_still_on_its_way() {
    let is_answering = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
    let answers = is_answering.clone();
    let origin = Origin::start(&[A, B], move |hit| {
        let page = Reply::html(format!("<title>words of {}</title>", hit.host));
        answers.fetch_or(hit.path == "/slow", std::sync::atomic::Ordering::Relaxed);
        hit.is_page().then(|| page.after(if hit.path == "/slow" { 6.0 } else { 0.0 }))
    });
    let fleet = Fleet::idle(json!({ "budget": { "rate": 100 }, "network": { "hosts": { "shop.test": A } } }))
        .with(1, 1);
    let urls =
        [origin.urls("shop.test", 5), vec![origin.url("shop.test", "/slow")], origin.urls(B, 5)].concat();
    let job = fleet.enqueue(&urls, &[]);
    wait_until("all but the slow page", PATIENCE, || {
        is_answering.load(std::sync::atomic::Ordering::Relaxed)
            && fleet.status(&job)["waiting"].as_u64() <= Some(1)
    });

    fleet.run(&["domain", "purge", A, "--yes"]).exits(0).says("shop.test");

    assert_one_each(&fleet.finish(&job), &urls);
    assert_purged(&fleet, &job, "shop.test");
}

#[test]
fn one_that_was_killed_in_the_middle_of_a_record_is_completed() {
    let (origin, lab) = (sites(), Lab::quick(json!({})));
    let job = lab.job(&[origin.urls(A, 3), origin.urls(B, 3)].concat(), &[]);
    let place = lab.export(&job).into_iter().find(|record| record.domain == A).unwrap().warc.unwrap();
    let stem = place.file.trim_start_matches("warc/").trim_end_matches(".warc.gz");
    let plan = json!([{ "start": place.offset, "end": place.offset + place.length as u64 }]);
    fs::create_dir(lab.store().join("purging")).unwrap();
    fs::write(lab.store().join(format!("purging/{stem}@1")), plan.to_string()).unwrap();
    let mut file = fs::File::options().write(true).open(lab.store().join(&place.file)).unwrap();
    file.seek(SeekFrom::Start(place.offset)).and_then(|_| file.write_all(&[0; 100])).unwrap();

    lab.ok(&["domain", "purge", A, "--yes"]);

    assert_purged(&lab, &job, A);
    archive::assert_valid(&lab.store());
}

#[test]
fn one_that_was_killed_at_its_start_keeps_the_sites_robots_txt_out_of_archives_too() {
    let origin = Origin::start(&[A, B], |hit| Some(Reply::text(&format!("# words of {}", hit.host))));
    let lab = Lab::quick(json!({}));
    let job = lab.job(&[origin.urls(A, 1), origin.urls(B, 1)].concat(), &["--assets"]);
    let copies = || {
        lab.ok(&["export", &job, "-o", "all.warc"]);
        let archive = fs::read_to_string(lab.path("all.warc")).unwrap();
        [A, B].map(|host| archive.matches(&format!("words of {host}")).count())
    };
    assert_eq!(copies(), [2, 2]);

    let key = &mosey_model::keys::digest(A)[..24];
    fs::create_dir(lab.store().join("purged")).unwrap();
    fs::write(lab.store().join(format!("purged/{key}-{}", jiff::Timestamp::now().as_microsecond())), A)
        .unwrap();

    assert_eq!(copies(), [0, 2]);
}
