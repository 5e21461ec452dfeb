//! The parser that `PARSER` names must neither panic, hang nor swell on any input.
#![no_main]

#[expect(dead_code, unused_imports, reason = "only reading is fuzzed")]
#[path = "../../../cli/list/mod.rs"]
mod list;

use std::io::{self, Read};
use std::sync::LazyLock;

use mosey_content::found::Wanted;
use mosey_content::page::{self, ScanOptions};
use mosey_content::{coding, listing};
use url::Url;

/// For `list`.
mod exit {
    pub(crate) use anyhow::Error;

    pub(crate) fn usage(message: String) -> Error {
        Error::msg(message)
    }
}

static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("PARSER").expect("PARSER is set"));
static URL: LazyLock<Url> = LazyLock::new(|| "http://a.test/x/y".parse().expect("it is a URL"));

fn scan(content_type: &'static str, body: &[u8]) {
    let headers = [(http::header::CONTENT_TYPE, http::HeaderValue::from_static(content_type))];
    let urls = Wanted { links: true, routes: true, assets: true, endless_likeness: None };
    page::scan(&URL, &headers.into_iter().collect(), body, ScanOptions { urls, agent: "mosey" });
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| match PARSER.as_str() {
    "html" => scan(if input.len() % 4 == 0 { "application/xhtml+xml" } else { "text/html" }, input),
    "css" => scan("text/css", input),
    "sitemap" => drop(listing::read(input, &URL)),
    "list" => drop(list::read(input, list::Hints::default(), |_, _| true)),
    "warc" => {
        let member = coding::gzip(input).expect("it is in memory");
        let _ = mosey_store::warc::decoded_body(&member[..])
            .map(|body| io::copy(&mut body.take(1 << 20), &mut io::sink()));
    }
    other => panic!("there is no parser {other}"),
});
