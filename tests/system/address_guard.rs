//! Private addresses are refused unless allowed. B is the forbidden one, and listens to prove it.

use crate::support::prelude::*;
use crate::support::records::assert_all;

const NAME: &str = "intranet.example.com";

#[test]
fn a_fleet_refuses_loopback_by_default_however_it_is_spelt() {
    let forbidden = Origin::plain(&[B]);
    let fleet = Fleet::idle(json!({ "network": { "allow": null, "hosts": { NAME: B } } })).with(1, 1);
    let spellings = [B, NAME, "2130708226", "0x7f.0.7.2", "127.1794", "[::ffff:127.0.7.2]"];
    let urls: Vec<_> =
        spellings.iter().enumerate().map(|(n, host)| forbidden.url(host, &format!("/{n}"))).collect();

    let records = fleet.crawl(&urls, &[]);

    assert_eq!(records.len(), spellings.len());
    assert_all(&records, "skipped: private_address");
    assert_eq!(forbidden.connections(), 0);
}

#[test]
fn neither_a_link_nor_a_redirect_leads_outside_the_allowed_range() {
    let forbidden = Origin::plain(&[B]);
    let targets = [forbidden.url(B, "/linked"), forbidden.url(NAME, "/named"), forbidden.url(B, "/moved")];
    let script = targets.clone();
    let origin = Origin::start(&[A], move |hit| match hit.path.as_str() {
        "/links" => Some(Reply::links(&script[..2])),
        "/redirect" => Some(Reply::redirect(302, &script[2])),
        _ => None,
    });
    let fleet =
        Fleet::idle(json!({ "network": { "allow": [format!("{A}/32")], "hosts": { NAME: B } } })).with(1, 1);

    let records = fleet.crawl(&["/links", "/redirect"].map(|path| origin.url(A, path)), &["--scope", "any"]);

    for target in &targets {
        assert_eq!(record_of(&records, target).verdict(), "skipped: private_address");
    }
    assert_eq!(forbidden.connections(), 0);
}

#[test]
fn a_redirected_robots_txt_does_not_lead_outside_it_either() {
    let forbidden = Origin::plain(&[B]);
    let target = forbidden.url(B, "/robots.txt");
    let origin = Origin::start(&[A], move |hit| (!hit.is_page()).then(|| Reply::redirect(302, &target)));
    let retry = json!({ "transient": { "base": "50ms", "attempts": 2 } });
    let lab = Lab::quick(json!({ "network": { "allow": [format!("{A}/32")] }, "retry": retry }));

    assert_eq!(lab.crawl(&origin.urls(A, 1), &[]).len(), 1);

    assert!(!origin.at("/robots.txt").is_empty());
    assert_eq!(forbidden.connections(), 0);
}

#[test]
fn embedded_mode_allows_the_seeds_hosts_and_no_others() {
    let forbidden = Origin::plain(&[B]);
    let elsewhere = forbidden.url(B, "/elsewhere");
    let origin =
        Origin::start(&[A], move |hit| (hit.path == "/").then(|| Reply::links(["/near", &elsewhere])));
    let lab = Lab::bare();

    let records = lab.crawl(&[origin.url(A, "/")], &["--scope", "any"]);

    assert_eq!(record_of(&records, "/near").verdict(), "fetched: 200");
    assert_eq!(record_of(&records, "/elsewhere").verdict(), "skipped: private_address");
    assert_eq!(forbidden.connections(), 0);
}
