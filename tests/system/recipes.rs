//! The commands in docs/recipes.md, with local sites in place of the ones that they name.

use std::fs;
use std::net::TcpStream;
use std::path::Path;

use crate::support::lab::MOSEY;
use crate::support::nginx::Nginx;
use crate::support::prelude::*;
use crate::support::process::{self, Process};
use crate::support::{http, ports};

fn start_block(lab: &Lab, number: usize, replacements: &[(&str, &str)]) -> Process {
    let block = include_str!("../../docs/recipes.md")
        .split("```sh")
        .nth(number)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let script = replacements.iter().fold(block.to_owned(), |script, (from, to)| script.replace(from, to));
    let [ours, tools] = [MOSEY.into(), process::tool("archives", "wayback")]
        .map(|program| program.parent().unwrap().display().to_string());
    let mut shell = lab.command("sh", &["-c", &script]);
    shell.env("PATH", format!("{ours}:{tools}:{}", std::env::var("PATH").unwrap()));
    Process::spawn(shell)
}

#[test]
fn a_daily_price_check() {
    let origin = Origin::start(&[A], |hit| {
        let price = match (hit.number()?, hit.nth) {
            (1, 2..) => "8.90",
            (2, 2..) => return Some(Reply::status(404)),
            (3, 2) => return Some(Reply::status(500)),
            (3, 3..) => "9.90",
            _ => "9.50",
        };
        let product = json!({ "@type": "Product", "offers": { "price": price } });
        Some(Reply::html(format!(
            "<h1>Thé {}</h1>{} sold<script type=application/ld+json>{product}</script>",
            hit.number()?,
            hit.nth
        )))
    });
    let (lab, urls) = (Lab::quick(json!({ "retry": { "transient": { "attempts": 1 } } })), origin.urls(A, 4));
    let rows: String = urls.iter().enumerate().map(|(n, url)| format!("S-{n};{url}\r\n")).collect();
    lab.write("products.csv", format!("\u{feff}Our teas;\r\nSKU;Link\r\n{rows}"));
    let sheet = |name, columns| {
        let text = fs::read_to_string(lab.path(name)).unwrap();
        let mut rows: Vec<_> = text
            .lines()
            .map(|row| row.split(',').skip(1).take(columns).collect::<Vec<_>>().join(","))
            .collect();
        rows[1..].sort();
        rows
    };
    start_block(&lab, 1, &[]).wait(PATIENCE).exits(0);
    assert_eq!(sheet("prices.csv", 3)[..2], ["name,price,meta.SKU", "Thé 0,9.50,S-0"]);
    start_block(&lab, 2, &[]).wait(PATIENCE).exits(0).says("1 earlier page could not be compared");
    assert_eq!(
        sheet("changes.csv", 6),
        [
            "change,name,previous.name,price,previous.price,meta.SKU",
            "changed,Thé 1,Thé 1,8.90,9.50,S-1",
            "removed,,Thé 2,,9.50,S-2"
        ]
    );
    start_block(&lab, 2, &[]).wait(PATIENCE).exits(0);
    assert_eq!(sheet("changes.csv", 6)[1..], ["changed,Thé 3,Thé 3,9.90,9.50,S-3"]);
}

#[test]
fn a_documentation_site_as_markdown() {
    let manual = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/test-manual/html");
    let pages = manual.read_dir().expect("scripts/test unpacks the manual");
    let pages = pages
        .filter(|entry| entry.as_ref().unwrap().path().extension().is_some_and(|ending| ending == "html"))
        .count();
    let (site, lab) = (Nginx::serve(&manual, &[A]), Lab::new(json!({ "budget": { "rate": 2000 } })));
    start_block(&lab, 3, &[("https://www.postgresql.org/docs/current/", &site.url("/"))])
        .wait(5.0 * PATIENCE)
        .exits(0);
    let folder = lab.path("manual").read_dir().unwrap().next().unwrap().unwrap().path();
    // The first page is both `/` and `/index.html`.
    assert_eq!(folder.read_dir().unwrap().count(), pages + 1);
    let page = |name| fs::read_to_string(folder.join(name)).unwrap();
    let abort = page("sql-abort.md");
    assert!(
        abort.starts_with(&format!(
            "---\nurl: \"{}\"\ntitle: \"ABORT\"\n---\n\n## ABORT\n",
            site.url("/sql-abort.html")
        )),
        "{abort}"
    );
    assert!(abort.contains("```\nABORT;\n```") && !abort.contains("Prev"), "{abort}");
    assert!(page("sql.md").contains("[4.1. Lexical Structure]"), "a table of contents is its page's content");
    for entry in manual.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let markdown = folder.join(entry.file_name().unwrap()).with_extension("md");
        if let Ok(markdown) = fs::read_to_string(markdown) {
            let fences = markdown.lines().filter(|line| {
                line.trim_start_matches(|c: char| " >-.".contains(c) || c.is_ascii_digit()).starts_with("```")
            });
            assert_eq!(
                fences.count(),
                2 * fs::read_to_string(&entry).unwrap().matches("<pre").count(),
                "{entry:?}"
            );
        }
    }
    assert!(page("datatype-boolean.md").contains("\n| `boolean` | 1 byte "));
}

#[test]
fn an_archive_to_replay() {
    let origin = Origin::start(&[A, B], |hit| match hit.path.as_str() {
        "/" => Some(
            Reply::html(format!(
                "<link rel=stylesheet href={}><img src=logo.png><a href=next>",
                hit.url_on(B, "/site.css")
            ))
            .gzipped(),
        ),
        "/site.css" => Some(Reply::of("text/css", "@font-face { src: url(text.woff2) }").chunked()),
        "/logo.png" | "/text.woff2" => Some(Reply::of("application/octet-stream", hit.path.as_str())),
        _ => None,
    });
    let (lab, port, home) = (Lab::quick(json!({})), ports::free(), origin.url(A, "/"));
    let mut replay = start_block(&lab, 4, &[("https://example.org/", &home), ("8080", &port.to_string())]);
    replay.await_ready(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
    let requests = origin.count();
    let replayed =
        |kind, url: String| http::Request::get(port, &format!("/site/2100{kind}_/{url}")).send().text();
    assert!(replayed("mp", home).contains(&format!("cs_/{}", origin.url(B, "/site.css"))));
    assert!(replayed("cs", origin.url(B, "/site.css")).contains("text.woff2"));
    assert_eq!(
        [replayed("im", origin.url(A, "/logo.png")), replayed("oe", origin.url(B, "/text.woff2"))],
        ["/logo.png", "/text.woff2"]
    );
    assert!(replayed("mp", origin.url(A, "/next")).contains("A page"));
    assert_eq!(origin.count(), requests);
}
