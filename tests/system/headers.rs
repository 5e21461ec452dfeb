//! `--header`, and a domain's headers.

use std::io::Read;
use std::path::Path;

use crate::support::prelude::*;

const SECRET: &str = "correct-horse";

in_both_modes!(
    a_credential_follows_no_redirect_to_another_host_and_is_not_kept,
    headers_are_part_of_the_cache_key
);

/// The files that have the secret, packed or not.
fn leaks(path: &Path) -> Vec<String> {
    if path.is_dir() {
        return path.read_dir().unwrap().flat_map(|entry| leaks(&entry.unwrap().path())).collect();
    }
    let (bytes, mut unpacked) = (std::fs::read(path).unwrap_or_default(), Vec::new());
    let _ = flate2::read::MultiGzDecoder::new(&bytes[..]).read_to_end(&mut unpacked);
    let has_it = String::from_utf8_lossy(&[bytes, unpacked].concat()).contains(SECRET);
    has_it.then(|| path.display().to_string()).into_iter().collect()
}

fn a_credential_follows_no_redirect_to_another_host_and_is_not_kept(lab: &Lab) {
    let origin = Origin::start(&[A, B], |hit| match hit.path.as_str() {
        "/seed" => Some(Reply::redirect(302, "/same").header("set-cookie", SECRET)),
        "/same" => Some(Reply::redirect(302, &hit.url_on(B, "/other"))),
        _ => None,
    });
    let cookie = format!("Cookie: {SECRET}");
    let crawl = lab
        .run(&["crawl", &origin.url(A, "/seed"), "--header", &cookie, "-H", "Accept-Language: de"])
        .exits(0);
    let sent = |path, name| origin.at(path)[0].headers.contains_key(name);
    assert_eq!(
        ["/seed", "/same", "/other", "/robots.txt"].map(|path| sent(path, "cookie")),
        [true, true, false, false]
    );
    assert!(sent("/other", "accept-language") && !crawl.stderr.contains(SECRET));
    wait_until("the job's summary", PATIENCE, || {
        lab.store().join("jobs").join(crawl.text()).join("job.json").exists()
    });
    assert_eq!(leaks(&lab.store()), [""; 0]);
}

fn headers_are_part_of_the_cache_key(lab: &Lab) {
    let origin = Origin::plain(&[A]);
    let outcomes = [&["-H", "Cookie: a"][..], &["-H", "cookie:a"], &["-H", "Cookie: b"], &[]]
        .map(|options| lab.crawl(&origin.urls(A, 1), options).remove(0).outcome);
    assert_eq!(outcomes, ["fetched", "cached", "fetched", "fetched"]);
}

#[test]
fn a_domains_headers_go_to_that_domain_alone() {
    let origin = Origin::start(&[A, B], |hit| {
        (hit.path == "/").then(|| Reply::redirect(302, &hit.url_on(B, "/other")))
    });
    let lab = Lab::quick(json!({ "domains": { A: { "headers": { "X-Token": SECRET } } } }));
    lab.crawl(&[origin.url(A, "/")], &[]);
    assert!(origin.hits().iter().all(|hit| hit.headers.contains_key("x-token") == (hit.host == A)));
    assert_eq!(leaks(&lab.store()), [""; 0]);
}

#[test]
fn a_bad_header_is_refused_without_being_shown() {
    for header in [SECRET.into(), format!("User-Agent: {SECRET}")] {
        let refused =
            Lab::bare().run(&["crawl", "http://127.0.0.1:1/", "--header", &header]).exits(2).says("--header");
        assert!(!refused.stderr.contains(SECRET));
    }
}

#[test]
fn a_domains_credential_follows_no_redirect_to_another_of_its_hosts() {
    let origin = Origin::start(&[A], |hit| match hit.path.as_str() {
        "/" => Some(Reply::redirect(302, &hit.url_on("files.example.com", "/1"))),
        "/1" => Some(Reply::redirect(302, "/2")),
        _ => None,
    });
    let hosts = json!({ "api.example.com": A, "files.example.com": A });
    let lab = Lab::quick(
        json!({ "network": { "hosts": hosts }, "domains": { "example.com": { "headers": { "X-Token": SECRET } } } }),
    );
    lab.crawl(&[origin.url("api.example.com", "/")], &[]);
    assert_eq!(
        ["/", "/1", "/2"].map(|path| origin.at(path)[0].headers.contains_key("x-token")),
        [true, false, false]
    );
}

#[test]
fn a_page_that_got_the_domains_credential_is_not_served_to_a_job_that_sends_its_own() {
    let origin = Origin::start(&[A, B], |hit| match hit.path.as_str() {
        "/" => Some(Reply::links([hit.url_on(B, "/me")])),
        "/me" => Some(Reply::html(format!("<title>{}</title>", hit.headers["authorization"]))),
        _ => None,
    });
    let lab = Lab::quick(json!({ "domains": { B: { "headers": { "Authorization": "domain" } } } }));
    let titles = [origin.url(A, "/"), origin.url(B, "/me")].map(|seed| {
        let records = lab.crawl(&[seed], &["-H", "Authorization: job", "--scope", "any"]);
        record_of(&records, "/me").title.clone().unwrap()
    });
    assert_eq!(titles, ["domain", "job"]);
}
