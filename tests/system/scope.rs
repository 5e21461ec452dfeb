//! Which links belong to a job.

use crate::support::prelude::*;

const HOSTS: [&str; 4] = ["example.com", "www.example.com", "shop.example.com", "example.org"];

/// Crawls from `example.com/docs/start.html`, and returns the paths of the other pages that were fetched.
fn followed(options: &[&str]) -> Vec<String> {
    let origin = Origin::start(&[A], |hit| {
        let near = ["/docs/guide", "/docs/manual.pdf", "/news"].map(String::from);
        let far = [(HOSTS[1], "/www"), (HOSTS[2], "/shop"), (HOSTS[3], "/org")];
        let far = far.map(|(host, path)| hit.url_on(host, path));
        (hit.path == "/docs/start.html").then(|| Reply::links([near, far].concat()))
    });
    let hosts: Value = HOSTS.into_iter().map(|host| (host, A)).collect();
    let lab = Lab::quick(json!({ "network": { "hosts": hosts } }));

    let records = lab.crawl(&[origin.url(HOSTS[0], "/docs/start.html")], options);

    let mut paths = origin.paths();
    assert_eq!(records.len(), paths.len(), "a link that is not followed has no record");
    for robots in origin.at("/robots.txt") {
        assert!(origin.on(&robots.host).len() > 1, "{} was contacted for nothing", robots.host);
    }
    paths.remove(
        paths.iter().position(|path| path == "/docs/start.html").expect("the seed is always fetched"),
    );
    paths
}

#[test]
fn the_default_scope_is_the_seeds_host_with_or_without_www() {
    assert_eq!(followed(&[]), ["/docs/guide", "/docs/manual.pdf", "/news", "/www"]);
}

#[test]
fn scope_domain_adds_the_subdomains() {
    assert_eq!(
        followed(&["--scope", "domain"]),
        ["/docs/guide", "/docs/manual.pdf", "/news", "/shop", "/www"]
    );
}

#[test]
fn scope_prefix_stays_in_the_seeds_folder() {
    assert_eq!(followed(&["--scope", "prefix"]), ["/docs/guide", "/docs/manual.pdf"]);
}

#[test]
fn scope_any_goes_anywhere() {
    assert_eq!(
        followed(&["--scope", "any"]),
        ["/docs/guide", "/docs/manual.pdf", "/news", "/org", "/shop", "/www"]
    );
}

#[test]
fn include_narrows_the_scope_and_never_widens_it() {
    assert_eq!(followed(&["--include", "/(news|org)$"]), ["/news"]);
}

#[test]
fn exclude_outranks_include() {
    assert_eq!(followed(&["--include", "/docs/", "--exclude", r"\.pdf$"]), ["/docs/guide"]);
}
