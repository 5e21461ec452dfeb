//! A crawl that got nothing useful says why.

use super::lab;
use crate::support::prelude::*;

#[test]
fn a_crawl_that_gets_no_further_than_its_seed_says_why_and_what_to_try() {
    let origin = Origin::start(&[A, B], |hit| match hit.path.as_str() {
        "/robots.txt" => Some(Reply::text("User-agent: *\nDisallow: /private")),
        "/nofollow" => Some(Reply::links(["/p/1"]).header("x-robots-tag", "nofollow")),
        "/moved" => Some(Reply::redirect(302, &hit.url_on(B, "/parked"))),
        "/members" => Some(Reply::redirect(302, "/login")),
        "/docs/auth" => Some(Reply::redirect(301, &hit.url_on(B, "/docs/auth/"))),
        "/app" => {
            Some(Reply::html("<div id=app></div><noscript>Enable it</noscript><script src=a.js></script>"))
        }
        "/site" => Some(Reply::links(["/app", "/private"])),
        _ => None,
    });
    let lab = lab();
    for (seed, advice) in [
        ("/private", "forbidden by its robots.txt"),
        ("/nofollow", "Try --sitemaps"),
        ("/moved", "a wider --scope"),
        ("/members", "Try --cookies"),
        ("/docs/auth", "a wider --scope"),
        ("/app", "Try --mode javascript"),
    ] {
        let job = lab.run(&["crawl", &origin.url(A, seed)]).says(advice).text();
        assert!(lab.ok(&["status", &job]).contains(advice), "{seed}");
    }
    for seed in ["/site", "/p/1"] {
        let said = lab.run(&["crawl", &origin.url(A, seed)]).exits(0).stderr;
        assert!(!said.contains(". Try") && !said.contains("Look for"), "{said}");
    }
}
