//! What a second crawl of a shop costs: `cargo bench --bench shop`.

#![allow(clippy::unwrap_used, reason = "a panic is how a benchmark fails")]

#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../system/support"]
mod support {
    pub(crate) mod clock;
    pub(crate) mod lab;
    pub(crate) mod origin;
    pub(crate) mod ports;
    pub(crate) mod process;
    pub(crate) mod records;
    pub(crate) mod scratch;
    pub(crate) mod settings;
    pub(crate) mod turns;
}

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::OnceLock;

use jiff::Timestamp;
use serde_json::json;

use crate::support::lab::Lab;
use crate::support::origin::{A, Hit, Origin, Reply};

const ITEMS: usize = 40_000;
/// One in a hundred items changes overnight, and as many are new.
const ONE_IN: usize = 100;
const ON_A_PAGE: usize = 48;
const IN_A_SITEMAP: usize = 10_000;
const PAGE_BYTES: usize = 10_000;

static NIGHT: OnceLock<Timestamp> = OnceLock::new();

fn items() -> usize {
    ITEMS + NIGHT.get().map_or(0, |_| ITEMS / ONE_IN)
}

fn changed(item: usize) -> Option<&'static Timestamp> {
    NIGHT.get().filter(|_| item >= ITEMS || item.is_multiple_of(ONE_IN))
}

fn body(hit: &Hit) -> Option<String> {
    let entry = |item| {
        let date = changed(item).map_or("2020-01-01".into(), Timestamp::to_string);
        format!("<url><loc>{}</loc><lastmod>{date}</lastmod></url>", hit.url_on(A, &format!("/item/{item}")))
    };
    let padded = |html: String| format!("{html:PAGE_BYTES$}");
    Some(match (hit.path.split('/').nth(1)?, hit.number()) {
        ("robots.txt", _) => (0..=ITEMS / IN_A_SITEMAP)
            .map(|n| format!("Sitemap: {}\n", hit.url_on(A, &format!("/map/{n}"))))
            .collect(),
        ("map", Some(n)) => format!(
            "<urlset>{}</urlset>",
            (0..items()).skip(n * IN_A_SITEMAP).take(IN_A_SITEMAP).map(entry).collect::<String>()
        ),
        ("list", Some(n)) => {
            let links = (0..items())
                .rev()
                .skip(n * ON_A_PAGE)
                .take(ON_A_PAGE)
                .map(|item| format!("<a href=/item/{item}>"));
            let next = ((n + 1) * ON_A_PAGE < items()).then(|| format!("<a rel=next href={}>", n + 1));
            padded(links.chain(next).collect())
        }
        ("item", Some(item)) => padded(format!("<title>Item {item}, {:?}</title>", changed(item))),
        _ => return None,
    })
}

fn reply(hit: &Hit) -> Option<Reply> {
    let (body, mut hasher) = (body(hit)?, DefaultHasher::new());
    body.hash(&mut hasher);
    let tag = format!("\"{:x}\"", hasher.finish());
    Some(if hit.headers.get("if-none-match") == Some(&tag) {
        Reply::status(304)
    } else {
        Reply::html(body).header("etag", &tag)
    })
}

/// Its requests, its body bytes, and how many of the items that changed it missed.
fn run(origin: &Origin, lab: &Lab, options: &[&str]) -> [f64; 3] {
    let before = origin.count();
    let job =
        lab.spawn(&[&["crawl", &origin.url(A, "/list/0")], options].concat()).wait(600.0).exits(0).text();
    let hits = origin.hits().split_off(before);
    let sent: HashSet<_> = hits
        .iter()
        .filter(|hit| hit.path.starts_with("/item/") && hit.status == Some(200))
        .map(Hit::number)
        .collect();
    let missed = (0..items()).filter(|item| changed(*item).is_some() && !sent.contains(&Some(*item))).count();
    [hits.len() as f64, lab.status(&job)["bytes"].as_f64().unwrap(), missed as f64]
}

fn main() {
    let origin = Origin::start(&[A], reply);
    let ways = [&["--incremental", "shop", "--sitemaps"][..], &["--max-age", "0s"]];
    let labs =
        ways.map(|_| Lab::new(json!({ "budget": { "rate": 100_000, "burst": 100, "concurrency": 32 } })));
    let first = [0, 1].map(|way| run(&origin, &labs[way], ways[way]));
    NIGHT.get_or_init(Timestamp::now);
    println!("| Second run | Requests | Body bytes | Changes missed |\n|---|---|---|---|");
    for (way, [first_requests, first_bytes, _]) in first.into_iter().enumerate() {
        let [requests, bytes, missed] = run(&origin, &labs[way], ways[way]);
        println!(
            "| `{}` | {requests} of {first_requests} ({:.1}%) | {:.1} of {:.0} MB ({:.1}%) | {missed} |",
            ways[way].join(" "),
            100.0 * requests / first_requests,
            bytes / 1e6,
            first_bytes / 1e6,
            100.0 * bytes / first_bytes
        );
    }
}
