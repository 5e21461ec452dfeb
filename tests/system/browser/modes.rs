//! What each mode stores, and when a page is ready.

use super::{JAVASCRIPT, rendered, scripted, settings};
use crate::api::serving;
use crate::support::prelude::*;

#[test]
fn javascript_stores_the_dom_follows_its_links_and_skips_images() {
    let origin = Origin::start(&[A], |hit| match hit.path.as_str() {
        "/" => Some(scripted(
            "alert(1); document.title = 'Café'; document.body.innerHTML = '<img src=i.png><a href=' + 'made>'",
        )),
        "/made" => Some(scripted("location.href = '/moved'")),
        _ => None,
    });
    let lab = Lab::new(settings(json!({})));
    let records = lab.crawl(&[origin.url(A, "/")], &JAVASCRIPT);
    assert_eq!(
        (origin.paths(), records[0].title.as_deref()),
        (["/", "/made", "/moved"].map(String::from).into(), Some("Café"))
    );
    assert_eq!(records[1].location, Some(origin.url(A, "/moved")));
    assert!(rendered(&lab, &origin.url(A, "/"), &["--depth", "0"]).contains("<a href=\"made\">"));
    assert_eq!(origin.at("/").len(), 1, "it came from the cache");
    assert_eq!(tally(&lab.crawl(&[origin.url(A, "/")], &["--depth", "0"])), "1 fetched: 200");
}

#[test]
fn a_screenshot_is_of_the_whole_page_and_the_api_gives_it_and_a_pdf() {
    let origin = Origin::start(&[A], |hit| {
        (hit.path == "/")
            .then(|| Reply::html("<body style='margin:0'><div style='height:3000px'><img src=i.png></div>"))
    });
    let (_fleet, client) = serving(json!({}), settings(json!({})), 1);
    let scrape = |mode| {
        let page =
            client.get(&format!("/api/scrape?mode={mode}&url={}", origin.url(A, "/"))).expect(200).json();
        (
            page["content_type"].clone(),
            data_encoding::BASE64.decode(page["body_base64"].as_str().unwrap().as_bytes()).unwrap(),
        )
    };
    let ((kind, png), (other, pdf)) = (scrape("screenshot"), scrape("pdf"));
    assert!(
        kind == "image/png"
            && png.starts_with(b"\x89PNG")
            && other == "application/pdf"
            && pdf.starts_with(b"%PDF")
    );
    assert_eq!([16, 20].map(|at| u32::from_be_bytes(png[at..at + 4].try_into().unwrap())), [1280, 3000]);
    assert!(!origin.at("/i.png").is_empty());
}

#[test]
fn wait_for_waits_past_idleness_and_not_for_a_request_that_never_ends() {
    let origin = Origin::start(&[A], |hit| match hit.path.as_str() {
        "/late" => Some(scripted("setTimeout(() => document.body.innerHTML = '<p id=' + 'here>', 1500)")),
        "/polls" => Some(scripted(
            "fetch('/poll'); setTimeout(() => document.body.innerHTML = '<p id=' + 'here>', 500)",
        )),
        "/blocked" => Some(Reply::html("<p id=here><script src=slow.js></script><p>The rest")),
        "/slow.js" => Some(Reply::of("text/javascript", "").after(0.5)),
        "/poll" => Some(Reply::page().after(FOREVER)),
        _ => None,
    });
    let lab = Lab::new(settings(json!({ "fetch": { "timeout": "1h" }, "browser": { "timeout": "8s" } })));
    for path in ["/late", "/polls"] {
        assert!(rendered(&lab, &origin.url(A, path), &["--wait-for", "#here"]).contains("id=\"here\""));
    }
    assert!(rendered(&lab, &origin.url(A, "/blocked"), &["--wait-for", "#here"]).contains("The rest"));
    assert_eq!(
        tally(&lab.crawl(&origin.urls(A, 1), &["--mode", "pdf", "--wait-for", "p["])),
        "1 failed: render"
    );
}

#[test]
fn a_paywall_or_personal_data_that_a_script_adds_is_not_kept() {
    let origin = Origin::start(&[A], |hit| match hit.path.as_str() {
        "/paid" => Some(scripted(
            "document.head.innerHTML = '<meta itemprop=isAccessible' + 'ForFree content=false>'",
        )),
        "/mail" => Some(scripted("show('someone' + String.fromCharCode(64) + 'example.com')")),
        "/shadow" => Some(scripted(
            "document.body.attachShadow({ mode: 'closed' }).append('someone' + String.fromCharCode(64) + 'example.com')",
        )),
        _ => None,
    });
    let lab = Lab::new(settings(json!({ "personal_data": "redact" })));
    assert!(rendered(&lab, &origin.url(A, "/mail"), &[]).contains("[[redacted]]"));
    let records = lab.crawl(
        &["/paid", "/mail", "/shadow", "/plain"].map(|path| origin.url(A, path)),
        &["--mode", "screenshot"],
    );
    assert_eq!(tally(&records), "1 fetched: 200, 1 skipped: paywall, 2 skipped: personal_data");
    assert_eq!(records.iter().filter(|record| record.warc.is_some()).count(), 1);
}

#[test]
fn a_picture_with_another_sites_frame_is_kept_only_where_personal_data_is() {
    let framed = format!("document.write(`<iframe src=//{B}:${{location.port}}/frame></iframe>`)");
    let origin = Origin::start(&[A, B], move |hit| (hit.path == "/").then(|| scripted(&framed)));
    for (policy, verdict) in [("keep", "1 fetched: 200"), ("redact", "1 skipped: personal_data")] {
        let lab = Lab::new(settings(json!({ "personal_data": policy })));
        assert_eq!(tally(&lab.crawl(&[origin.url(A, "/")], &["--mode", "screenshot"])), verdict);
    }
}

#[test]
fn no_cookie_or_storage_passes_from_one_job_to_the_next() {
    let script = "show(`${document.cookie}|${localStorage.a}`); localStorage.a = 1; document.cookie = 'b=1'; fetch('/data')";
    let origin = Origin::start(&[A], move |hit| {
        (hit.path == "/").then(|| scripted(script).header("set-cookie", &format!("visit{}=1", hit.nth)))
    });
    let fleet = Fleet::idle(settings(json!({ "browser": { "tabs": 1 } }))).with(1, 1);
    for visit in 1..=2 {
        assert!(
            rendered(&fleet, &origin.url(A, "/"), &["--max-age", "0s"])
                .contains(&format!("[visit{visit}=1|undefined]"))
        );
    }
    assert_eq!(origin.at("/data")[1].headers["cookie"], "visit2=1; b=1");
}

#[test]
fn nor_is_a_paywalled_frame_or_personal_data_in_a_url_that_a_script_makes() {
    let origin = Origin::start(&[A], |hit| {
        match hit.path.as_str() {
        "/" => Some(scripted(
            "const who = '?to=someone' + String.fromCharCode(64) + 'example.com';
             Promise.allSettled([fetch('/track' + who), fetch('/paid')]).then(() => location.href = '/next' + who)",
        )),
        "/paid" => Some(Reply::html("<meta itemprop=isAccessibleForFree content=false>")),
        _ => None,
    }
    });
    let lab = Lab::new(settings(json!({ "personal_data": "redact" })));
    let records = lab.crawl(&[origin.url(A, "/")], &JAVASCRIPT);
    assert_eq!(origin.paths(), ["/", "/paid"]);
    assert!(lab.ok(&["export"]).contains("1 paywall, 1 personal_data"), "{records:?}");
    assert_eq!(records[0].location, Some(origin.url(A, "/next?to=[redacted]")));
}

#[test]
fn a_skipped_image_sets_off_no_fallback() {
    let origin = Origin::start(&[A], |hit| {
        hit.is_page().then(|| Reply::html("<img src=a.png onerror='this.src = Math.random() + `.png`'>"))
    });
    assert_eq!(Lab::new(settings(json!({}))).crawl(&origin.urls(A, 1), &JAVASCRIPT)[0].detail, None);
}
