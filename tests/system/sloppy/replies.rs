//! Heads, framing, codings and types.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::{lab, site_of, urls_of};
use crate::support::archive;
use crate::support::origin::tls::Authority;
use crate::support::prelude::*;

const PAGE: &[u8] = b"<!doctype html><title>Kettles</title><p>Steel and copper";

/// The connection closes after it.
fn raw(fields: &str, body: &[u8]) -> Reply {
    Reply::raw(&format!("HTTP/1.1 200 OK\r\nconnection: close\r\n{fields}\r\n"))
        .followed_by(Reply::html(body))
}

fn packed(fields: &str, body: &[u8]) -> Reply {
    raw(&format!("content-type: text/html\r\ncontent-encoding: gzip\r\n{fields}"), body)
}

/// A whole gzip stream, and one that was only flushed.
fn streams() -> (Vec<u8>, Vec<u8>) {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(PAGE).and_then(|()| encoder.flush()).unwrap();
    let flushed = encoder.get_ref().clone();
    (encoder.finish().unwrap(), flushed)
}

fn length_of(body: &[u8]) -> String {
    format!("content-length: {}\r\n", body.len())
}

#[test]
fn a_reply_that_a_browser_shows_is_crawled_stored_and_exported() {
    let (whole, flushed) = streams();
    let no_trailer = &whole[..whole.len() - 8];
    let cases = [
        ("500 lines", raw(&"set-cookie: a=1\r\n".repeat(500), PAGE)),
        ("a large head", raw(&format!("link: {}\r\n", "x".repeat(30_000)).repeat(5), PAGE)),
        ("a space before a colon", raw("content-encoding : gzip\r\n", &whole)),
        ("lines that are no fields", raw("no colon\r\n: no name\r\na b: c\r\n", PAGE)),
        ("a folded line", raw("content-type: text/html;\r\n charset=utf-8\r\n", PAGE)),
        (
            "bare line feeds",
            Reply::raw("HTTP/1.0 200\ncontent-type: text/html\n\n").followed_by(Reply::html(PAGE)),
        ),
        ("its length twice", raw(&length_of(PAGE).repeat(2), PAGE)),
        ("its length before packing", packed("content-length: 4000\r\n", &whole)),
        ("no trailer", packed(&length_of(no_trailer), no_trailer)),
        ("never finished", packed(&length_of(&flushed), &flushed)),
        ("not packed at all", packed("", PAGE)),
        ("two types", raw("content-type: image/png\r\ncontent-type: text/html\r\n", PAGE)),
        ("a meaningless type", raw("content-type: */*\r\n", PAGE)),
        (
            "XHTML",
            Reply::of(
                "application/xhtml+xml",
                "<html><script src='a'/><title>Kettles</title><p>Steel and copper</p></html>",
            ),
        ),
    ];
    let (origin, lab) = (site_of(cases.iter().map(|(_, reply)| reply.clone()).collect()), lab());
    let urls = urls_of(&origin, cases.len());
    let rows = lab.rows(&[&lab.job(&urls, &[]), "--body", "text"]);
    for ((name, _), url) in cases.iter().zip(&urls) {
        let row = rows.iter().find(|row| row["url"] == *url).unwrap();
        assert_eq!([&row["title"], &row["body"]], ["Kettles", "Steel and copper"], "{name}: {row}");
    }
    archive::assert_valid(&lab.store());
}

#[test]
fn a_reply_that_is_really_cut_short_fails() {
    let (whole, flushed) = streams();
    let half = &whole[..30];
    let cases = [
        ("plain", raw("content-length: 4000\r\n", PAGE)),
        ("chunked", raw("transfer-encoding: chunked\r\n", b"5\r\n<p>St\r\n")),
        ("packed", packed(&length_of(&whole), half)),
        ("packed, by a proxy that mends its length", packed(&length_of(half), half)),
        ("packed, with no length", packed("", half)),
        ("after a flush", packed("content-length: 4000\r\n", &flushed)),
        ("after a flush, with no length", packed("", &flushed)),
        ("only said to be packed", packed("content-length: 4000\r\n", PAGE)),
    ];
    let lab = lab();
    for (name, reply) in cases {
        let origin = site_of(vec![reply]);
        assert_eq!(lab.crawl(&urls_of(&origin, 1), &[])[0].outcome, "failed", "{name}");
    }
}

#[test]
fn tls_that_closes_with_no_goodbye_ends_only_a_reply_that_has_no_other_end() {
    let authority = Authority::new();
    let origin = Origin::secure(A, authority.server(A, "http/1.1"), |hit| match hit.path.as_str() {
        "/whole" => Some(raw("", PAGE)),
        "/cut" => Some(raw("content-length: 4000\r\n", PAGE)),
        _ => None,
    });
    let mut lab = lab();
    lab.trust(&authority.pem);
    let verdicts = ["/whole", "/cut"].map(|path| lab.crawl(&[origin.url(A, path)], &[])[0].verdict());
    assert_eq!(verdicts, ["fetched: 200", "failed: connection"]);
}

#[test]
fn a_large_head_is_read_over_http2() {
    let authority = Authority::new();
    let origin = Origin::secure(A, authority.server(A, "h2"), |hit| {
        hit.is_page().then(|| (0..6).fold(Reply::page(), |reply, _| reply.header("link", &"x".repeat(8000))))
    });
    let mut lab = lab();
    lab.trust(&authority.pem);
    assert_all_fetched(&lab.crawl(&origin.urls(A, 1), &[]), &origin.urls(A, 1));
}

#[test]
fn a_robots_txt_with_a_wrong_coding_is_obeyed() {
    let origin = Origin::start(&[A], |hit| {
        (!hit.is_page())
            .then(|| Reply::text("User-agent: *\nDisallow: /p/1").header("content-encoding", "gzip"))
    });
    assert_eq!(tally(&lab().crawl(&origin.urls(A, 2), &[])), "1 fetched: 200, 1 skipped: robots");
}

#[test]
fn a_binary_is_never_exported_as_text() {
    let png = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";
    let replies =
        vec![raw("", png), raw("", b"%PDF-1.4\n"), Reply::html(*png), Reply::of("text/plain", *png)];
    let (origin, lab) = (site_of(replies), lab());
    let rows = lab.rows(&[&lab.job(&urls_of(&origin, 4), &[]), "--body", "raw"]);
    assert!(
        rows.len() == 4 && rows.iter().all(|row| row["body"].is_null() && row["body_base64"].is_string()),
        "{rows:?}"
    );
}
