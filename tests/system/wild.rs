//! Sites as they are: replies without end, traps, assets, and the limits that bound a job.

use crate::support::prelude::*;
use crate::support::process::peak_memory;

in_both_modes!(
    assets_come_from_any_domain_and_their_own_links_are_not_followed,
    each_domain_stops_at_its_own_number_of_pages,
    at_its_time_a_job_skips_what_still_waits,
    a_trap_ends_with_a_reason,
);

#[test]
fn whatever_a_server_does_the_url_ends_with_a_reason() {
    let origin = Origin::start(&[A], |hit| {
        Some(match hit.path.as_str() {
            "/endless" => Reply::html([b'x'; 100_000]).endless(0.0),
            "/trickled" => Reply::html("x").endless(0.05),
            "/swelling" => {
                Reply::html(vec![0; 5 << 20]).gzipped().packed().header("content-encoding", "gzip")
            }
            "/cut" => Reply::raw("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf"),
            "/not-gzip" => Reply::html(*b"\x1f\x8b and no more of that").header("content-encoding", "gzip"),
            "/long-head" => Reply::stalled(&format!("HTTP/1.1 200 OK\r\n{}", "a: b\r\n".repeat(100_000))),
            "/ssh" => Reply::raw("SSH-2.0-x\r\n\r\n"),
            _ => return None,
        })
    });
    let lab = Lab::quick(
        json!({ "fetch": { "max_body": "1MiB", "timeout": "2s" }, "retry": { "transient": { "attempts": 1 } } }),
    );
    for (path, verdict) in [
        ("/endless", "skipped: too_large"),
        ("/trickled", "failed: timeout"),
        ("/swelling", "skipped: too_large"),
        ("/cut", "failed: connection"),
        ("/not-gzip", "failed: bad_reply"),
        ("/long-head", "failed: bad_reply"),
        ("/ssh", "failed: bad_reply"),
    ] {
        assert_eq!(lab.crawl(&[origin.url(A, path)], &[])[0].verdict(), verdict, "{path}");
    }
}

#[test]
fn a_part_of_a_page_is_never_taken_for_the_whole() {
    let origin = Origin::start(&[A], |hit| {
        Some(match (hit.path.as_str(), hit.nth) {
            ("/always", _) | ("/once", 1) => Reply::part("text/html", "<title>A p", Reply::PAGE.len()),
            ("/whole", _) => Reply::part("text/html", Reply::PAGE, Reply::PAGE.len()),
            ("/items", _) => Reply::status(206).header("content-range", "items 0-9/100"),
            ("/members", _) => {
                Reply::html("<title>A p").gzipped().followed_by(Reply::html("age</title>").packed())
            }
            _ => return None,
        })
    });
    let lab = Lab::quick(json!({ "retry": { "transient": { "base": "50ms", "attempts": 2 } } }));
    let row = |path| lab.rows(&[&lab.job(&[origin.url(A, path)], &[])]).remove(0);
    for path in ["/once", "/whole", "/members"] {
        let row = row(path);
        assert_eq!((&row["title"], row.get("partial")), (&json!("A page"), None), "{path}");
    }
    assert_eq!(row("/items")["partial"], "body");
    let failed = row("/always");
    assert_eq!(
        [&failed["reason"], &failed["status"], &failed["warc"]],
        [&json!("bad_reply"), &json!(206), &json!(null)]
    );
}

#[test]
fn a_record_says_if_not_all_of_its_links_were_offered() {
    let origin = Origin::start(&[A], |hit| {
        let sitemap = |end| {
            Reply::of("text/xml", format!("<urlset><url><loc>{}</loc></url>{end}", hit.url_on(A, "/p/0")))
        };
        Some(match hit.path.as_str() {
            "/cut.xml" => sitemap("<url><loc>ht"),
            "/nofollow.xml" => sitemap("</urlset>").header("x-robots-tag", "nofollow"),
            "/nofollow" => Reply::links(["/p/0"]).header("x-robots-tag", "nofollow"),
            "/long" => Reply::html(" ".repeat(32 << 20) + "<a href=/p/0>"),
            _ => return None,
        })
    });
    let lab = Lab::quick(json!({ "fetch": { "max_body": "64MiB" } }));
    for (path, depth) in [("/cut.xml", "0"), ("/nofollow.xml", "0"), ("/nofollow", "1"), ("/long", "1")] {
        let job = lab.job(&[origin.url(A, path)], &["--depth", depth, "--no-bodies"]);
        assert_eq!(lab.rows(&[&job])[0]["partial"], "links", "{path}");
    }
}

#[test]
fn a_large_download_is_not_held_in_memory() {
    const SIZE: usize = 120 << 20;
    let origin = Origin::start(&[A], |hit| {
        (hit.path == "/large").then(|| Reply::of("application/zip", vec![7; SIZE]))
    });
    let fleet = Fleet::idle(json!({ "fetch": { "max_body": "1GiB" } })).with(1, 1);
    fleet.crawl(&origin.urls(A, 1), &[]);
    let before = peak_memory(&fleet.workers[0]).unwrap();
    assert_eq!(fleet.crawl(&[origin.url(A, "/large")], &[])[0].size, Some(SIZE));
    assert!(peak_memory(&fleet.workers[0]).unwrap() - before < SIZE as u64 / 2);
}

fn a_trap_ends_with_a_reason(lab: &Lab) {
    let origin =
        Origin::start(&[A], |hit| hit.is_page().then(|| Reply::links([format!("{}again/", hit.path)])));
    assert_eq!(tally(&lab.crawl(&[origin.url(A, "/")], &[])), "7 fetched: 200, 1 skipped: trap");
}

fn assets_come_from_any_domain_and_their_own_links_are_not_followed(lab: &Lab) {
    let origin = Origin::start(&[A, B], |hit| match hit.path.as_str() {
        "/" => Some(Reply::html(format!(
            "<link rel=stylesheet href={}><img srcset='a.png 1x, b.png 2x'>",
            hit.url_on(B, "/s/1.css")
        ))),
        "/s/1.css" => Some(Reply::of("text/css", "@import '2.css'")),
        "/s/2.css" => Some(Reply::of("text/css", "@font-face { src: url(../f.woff2) }")),
        "/a.png" => Some(Reply::links(["/from-an-error-page"])),
        _ => None,
    });
    let records = lab.crawl(&[origin.url(A, "/")], &["--assets", "--max-pages", "1"]);
    assert_eq!(origin.paths(), ["/", "/a.png", "/b.png", "/f.woff2", "/s/1.css", "/s/2.css"]);
    let font = record_of(&records, "/f.woff2");
    assert_eq!((font.role.as_str(), font.domain.as_str()), ("asset", B));
}

#[test]
fn assets_draw_on_their_own_domains_budget() {
    let origin = Origin::start(&[A, B], |hit| {
        (hit.path == "/").then(|| {
            Reply::html(
                (0..15).map(|n| format!("<img src={}>", hit.url_on(B, &format!("/{n}")))).collect::<String>(),
            )
        })
    });
    Lab::quick(json!({ "domains": { B: { "rate": 10 } } })).crawl(&[origin.url(A, "/")], &["--assets"]);
    assert_eq!(origin.on(B).len(), 16);
    assert_within_budget(&origin.on(B), 10.0, 1, 10);
}

fn each_domain_stops_at_its_own_number_of_pages(lab: &Lab) {
    let origin = Origin::start(&[A, B], |hit| Some(Reply::tree(hit.number()?, usize::MAX)));
    let job = lab.job(&[origin.url(A, "/p/0"), origin.url(B, "/p/0")], &["--max-pages-per-domain", "6"]);
    assert_eq!([A, B].map(|host| origin.on(host).len() - 1), [6, 6]);
    assert_eq!(lab.status(&job)["stopped_by"], "max_pages_per_domain");
}

fn at_its_time_a_job_skips_what_still_waits(lab: &Lab) {
    let origin = Origin::plain(&[A, B]);
    lab.ok(&["domain", "pause", B]);
    let job = lab.job(&[origin.urls(A, 1), origin.urls(B, 50)].concat(), &["--max-time", "3s"]);
    assert_eq!(tally(&lab.export(&job)), "1 fetched: 200, 50 skipped: max_time");
    assert_eq!(lab.status(&job)["stopped_by"], "max_time");
}

#[test]
fn a_url_is_sent_as_written_apart_from_the_dropped_parameters() {
    let links = ["/q?z=1&utm_a=1&a=%7e%2F+b", "/q?z=1&a=%7e%2F+b&utm_b", "/r?utm_c=2"];
    let origin = Origin::start(&[A], move |hit| (hit.path == "/").then(|| Reply::links(links)));
    Lab::quick(json!({})).crawl(&[origin.url(A, "/?utm_source=x")], &["--drop-param", "utm_*"]);
    assert_eq!(origin.paths(), ["/", "/q?z=1&a=%7e%2F+b", "/r"]);
}

#[test]
fn an_international_name_is_requested_in_punycode() {
    let origin =
        Origin::start(&[A], |hit| (hit.path == "/").then(|| Reply::links([hit.url_on("BÜCHER.test", "/ü")])));
    Lab::quick(json!({ "network": { "hosts": { "bücher.test": A } } }))
        .crawl(&[origin.url("bücher.test", "/")], &[]);
    assert_eq!(origin.at("/%C3%BC")[0].host, "xn--bcher-kva.test");
}
