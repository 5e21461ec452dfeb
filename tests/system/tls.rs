//! HTTPS, over HTTP/2 and HTTP/1.1.

use tokio_rustls::TlsAcceptor;

use crate::support::nginx::Nginx;
use crate::support::origin::tls::Authority;
use crate::support::prelude::*;
use crate::support::records::assert_all;
use crate::support::{archive, ports};

const HOST: &str = "secure.example.com";

#[test]
fn the_budget_holds_over_http2_where_requests_share_a_connection() {
    let authority = Authority::new();
    // The rate is what binds on the first fifty pages, and the concurrency on the rest.
    let origin = Origin::secure(A, authority.server(HOST, "h2"), |hit| {
        hit.number().map(|n| Reply::page().after(if n < 50 { 0.0 } else { 0.4 }))
    });
    let budget = json!({ "rate": 20, "concurrency": 3 });
    let mut fleet = Fleet::idle(json!({ "budget": budget, "network": { "hosts": { HOST: A } } }));
    fleet.trust(&authority.pem);
    fleet.add(1, 3);
    let urls = origin.urls(HOST, 65);

    assert_all_fetched(&fleet.crawl(&urls, &[]), &urls);

    assert!(origin.hits().iter().all(|hit| hit.http2));
    let warm = origin.hits_on_warm_connections();
    assert!(warm.len() >= 35, "only {} requests to judge the rate by", warm.len());
    assert_within_budget(&warm, 20.0, 1, 3);
    assert!(peak_concurrency(&origin.hits()) <= 3);
    assert!(origin.connections() <= 9, "{} connections for 3 workers", origin.connections());
    archive::assert_valid(&fleet.store());
}

#[test]
fn each_of_many_servers_needs_only_one_full_handshake() {
    let names = Vec::from_iter((0..100).map(|n| format!("host-{n}.example.com")));
    let hosts = Value::from_iter(names.iter().map(|name| (name.as_str(), A)));
    let (authority, port) = (Authority::new(), ports::free_on(&[A]));
    let mut lab = Lab::quick(json!({ "network": { "hosts": hosts } }));
    lab.trust(&authority.pem);
    let (certificate, key) = authority.certify("*.example.com");
    lab.write("server.pem", certificate + &key);
    let pem = lab.path("server.pem").display().to_string();
    let servers = format!(
        "log_format reuse $ssl_session_reused; access_log access.log reuse; keepalive_timeout 0;
        server {{
            listen {A}:{port} ssl; ssl_protocols TLSv1.3; ssl_certificate {pem}; ssl_certificate_key {pem};
            default_type text/html; return 200 '<a href=/next>';
        }}"
    );
    let server = Nginx::with_servers(A, port, &servers);

    let seeds = Vec::from_iter(names.iter().map(|name| format!("https://{name}:{port}/")));
    assert_eq!(lab.crawl(&seeds, &["--depth", "1"]).len(), 200);

    let log = || std::fs::read_to_string(server.log()).unwrap();
    wait_until("the server's log", PATIENCE, || log().lines().count() >= 300);
    assert_eq!(log().lines().filter(|line| *line != "r").count(), 100);
}

#[test]
fn a_server_without_http2_is_crawled_over_http1() {
    let authority = Authority::new();
    let origin =
        Origin::secure(A, authority.server(HOST, "http/1.1"), |hit| Some(Reply::tree(hit.number()?, 7)));
    let mut lab = Lab::quick(json!({ "network": { "hosts": { HOST: A } } }));
    lab.trust(&authority.pem);

    assert_all_fetched(&lab.crawl(&origin.urls(HOST, 1), &[]), &origin.urls(HOST, 7));
}

#[test]
fn a_certificate_from_an_unknown_authority_fails_fast() {
    assert_fails_fast(|_| Authority::new().server(HOST, "h2"));
}

#[test]
fn a_certificate_for_another_name_fails_fast() {
    assert_fails_fast(|trusted| trusted.server("other.example.com", "h2"));
}

#[test]
fn an_expired_certificate_fails_fast() {
    assert_fails_fast(|trusted| trusted.expired_server(HOST));
}

fn assert_fails_fast(server: impl Fn(&Authority) -> TlsAcceptor) {
    let trusted = Authority::new();
    let origin = Origin::secure(A, server(&trusted), |_| None);
    // A single retry would outlast the test.
    let retry = json!({ "transient": { "base": "1h", "cap": "1h" } });
    let mut lab = Lab::quick(json!({ "retry": retry, "network": { "hosts": { HOST: A } } }));
    lab.trust(&trusted.pem);

    let records = lab.crawl(&origin.urls(HOST, 5), &[]);

    assert_eq!(records.len(), 5);
    assert_all(&records, "failed: tls");
    assert_eq!(origin.count(), 0);
}
