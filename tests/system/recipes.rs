//! The commands in docs/recipes.md, with local sites in place of the ones that they name.

use std::fs;
use std::net::TcpStream;
use std::ops::Range;
use std::path::Path;

use parquet::file::reader::SerializedFileReader;

use crate::support::nginx::Nginx;
use crate::support::prelude::*;
use crate::support::process::Process;
use crate::support::shop::Shop;
use crate::support::{http, ports};

in_both_modes!(
    a_shops_listing_as_a_sheet_and_every_night,
    a_paged_api_as_lines_and_as_a_table,
    a_link_audit,
    a_site_behind_its_login
);

/// All of the commands under a heading.
fn start_recipe(lab: &Lab, heading: &str, replacements: &[(&str, &str)]) -> Process {
    let recipe = include_str!("../../docs/recipes.md")
        .split("\n## ")
        .find(|recipe| recipe.starts_with(heading))
        .unwrap();
    let block: String =
        recipe.split("```sh").skip(1).map(|block| block.split("```").next().unwrap()).collect();
    let script = replacements.iter().fold(block, |script, (from, to)| script.replace(from, to));
    lab.spawn_script(&script)
}

/// These columns of each row.
fn sheet(lab: &Lab, name: &str, columns: Range<usize>) -> Vec<String> {
    let rows = csv::ReaderBuilder::new().has_headers(false).from_path(lab.path(name)).unwrap().into_records();
    rows.map(|row| Vec::from_iter(&row.unwrap())[columns.clone()].join(",")).collect()
}

fn a_shops_listing_as_a_sheet_and_every_night(lab: &Lab) {
    let shop = Shop::of(10);
    let run =
        |heading| start_recipe(lab, heading, &[("https://shop.example/teas", &shop.url())]).wait(PATIENCE);
    let link = |number: u32| shop.origin.url(A, &format!("/p/{number}"));
    run("A shop's listing").exits(0);
    let expected = (0..10).map(|number| format!("Thé {number},{number}.5,{}", link(number)));
    assert_eq!(
        sheet(lab, "products.csv", 1..4),
        Vec::from_iter(["name,price,link".into()].into_iter().chain(expected))
    );
    assert_eq!(shop.origin.pages().len(), 3);

    run("The same every night").exits(0);
    assert_eq!(sheet(lab, "changes.csv", 1..2)[1..], ["new"; 10]);
    shop.change(|stock| {
        stock.products.remove(1);
        stock.products[6].1 = 999;
        stock.products.push((10, 100));
    });
    run("The same every night").exits(0);
    let changes = [
        "change,price,previous.price,link".into(),
        format!("changed,9.99,7.5,{}", link(7)),
        format!("new,1,,{}", link(10)),
        format!("removed,,1.5,{}", link(1)),
    ];
    assert_eq!(sheet(lab, "changes.csv", 1..5), changes);
    shop.change(|stock| stock.is_redesigned = true);
    run("The same every night").exits(3).says("`price` is required").says("left as it was");
    assert_eq!(sheet(lab, "changes.csv", 1..5), changes);
}

fn a_paged_api_as_lines_and_as_a_table(lab: &Lab) {
    let origin = Origin::start(&[A], |hit| {
        let page: u32 =
            hit.path.strip_prefix("/orders")?.strip_prefix("?after=").map_or(0, |page| page.parse().unwrap());
        let order =
            json!({ "id": page, "amount": { "total": 9.5 }, "lines": [{ "sku": "a" }, { "sku": "b" }] });
        let body = json!({ "data": [order], "paging": { "next": (page < 2).then(|| format!("?after={}", page + 1)) } });
        let is_known = hit.headers.get("authorization").is_some_and(|token| token == "Bearer sesame");
        Some(if is_known { Reply::of("application/json", body.to_string()) } else { Reply::status(401) })
    });
    lab.write("token.txt", "\u{feff}Authorization: Bearer sesame\r\n");
    start_recipe(lab, "A paged JSON API", &[("https://api.example", &origin.url(A, ""))])
        .wait(PATIENCE)
        .exits(0);
    let lines = fs::read_to_string(lab.path("orders.jsonl")).unwrap();
    let fields = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["fields"].take());
    assert_eq!(
        Vec::from_iter(fields),
        [0, 1, 2].map(|id| json!({ "id": id, "total": 9.5, "items": ["a", "b"] }))
    );

    start_recipe(lab, "A table for DuckDB", &[]).wait(PATIENCE).exits(0);
    let table = SerializedFileReader::new(fs::File::open(lab.path("orders.parquet")).unwrap()).unwrap();
    let rows: Vec<_> = table.into_iter().map(|row| row.unwrap().to_string()).collect();
    assert!(rows.len() == 3 && rows[2].contains(r#"id: 2, total: 9.5, items: ["a", "b"]"#), "{rows:?}");
}

fn a_site_behind_its_login(lab: &Lab) {
    let origin = Origin::start(&[A], |hit| match hit.headers.get("cookie") {
        Some(cookie) if cookie == "id=1" => Some(Reply::html("<p>For members<a href=/plans>Plans</a>")),
        _ => hit.is_page().then(|| Reply::redirect(302, "/login")),
    });
    lab.write("cookies.txt", format!("# Netscape HTTP Cookie File\n{A}\tFALSE\t/\tFALSE\t0\tid\t1\n"));
    start_recipe(lab, "Your own site", &[("https://wiki.example", &origin.url(A, ""))])
        .wait(PATIENCE)
        .exits(0);
    assert!(
        fs::read_to_string(lab.path(&format!("wiki/{A}_{}/plans.md", origin.port)))
            .unwrap()
            .contains("For members")
    );
}

fn a_link_audit(lab: &Lab) {
    let origin = Origin::start(&[A, B], |hit| match hit.path.as_str() {
        "/" => Some(Reply::html(format!(
            "<a href=fine>Fine</a><a href=gone>=Gone</a><a href={}>Down</a>",
            hit.url_on(B, "/down")
        ))),
        "/gone" => Some(Reply::status(404)),
        "/down" => Some(Reply::status(500)),
        _ => None,
    });
    let home = origin.url(A, "/");
    start_recipe(lab, "A link audit", &[("https://example.org/", &home)]).wait(PATIENCE).exits(3);
    assert_eq!(
        sheet(lab, "broken.csv", 0..6)[1..],
        [
            format!("{home},{home}gone,'=Gone,,fetched,404"),
            format!("{home},{},Down,,failed,500", origin.url(B, "/down"))
        ]
    );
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
    lab.write("watchlist.csv", format!("\u{feff}Our teas;\r\nSKU;Link\r\n{rows}"));
    let changes = || {
        let mut rows = sheet(&lab, "changes.csv", 1..7);
        rows[1..].sort();
        rows
    };
    let run = || start_recipe(&lab, "A daily price check", &[]).wait(PATIENCE);
    run().exits(0);
    assert_eq!(changes()[1], "new,Thé 0,,9.50,,S-0");
    run().exits(3).says("1 earlier page could not be compared");
    assert_eq!(
        changes(),
        [
            "change,name,previous.name,price,previous.price,meta.SKU",
            "changed,Thé 1,Thé 1,8.90,9.50,S-1",
            "removed,,Thé 2,,9.50,S-2"
        ]
    );
    run().exits(0);
    assert_eq!(changes()[1..], ["changed,Thé 3,Thé 3,9.90,9.50,S-3"]);
}

#[test]
fn a_documentation_site_as_markdown() {
    let manual = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/test-manual/html");
    let pages = manual.read_dir().expect("scripts/test unpacks the manual");
    let pages = pages
        .filter(|entry| entry.as_ref().unwrap().path().extension().is_some_and(|ending| ending == "html"))
        .count();
    let (site, lab) = (Nginx::serve(&manual, &[A]), Lab::new(json!({ "budget": { "rate": 2000 } })));
    start_recipe(
        &lab,
        "A documentation site",
        &[("https://www.postgresql.org/docs/current/", &site.url("/"))],
    )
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

fn with_assets() -> Origin {
    Origin::start(&[A, B], |hit| match hit.path.as_str() {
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
    })
}

#[test]
fn a_site_as_files() {
    let (origin, lab) = (with_assets(), Lab::quick(json!({})));
    start_recipe(&lab, "A site as files", &[("https://example.org/", &origin.url(A, "/"))])
        .wait(PATIENCE)
        .exits(0);
    let file =
        |host, name| fs::read_to_string(lab.path(&format!("site/{host}_{}/{name}", origin.port))).unwrap();
    assert_eq!(
        [file(A, "next.html"), file(A, "logo.png"), file(B, "text.woff2")],
        [Reply::PAGE, "/logo.png", "/text.woff2"]
    );
    assert!(file(A, "index.html").starts_with("<link"));
}

#[test]
fn a_rendered_page_replays_with_what_its_scripts_loaded() {
    let origin = Origin::start(&[A], |hit| match hit.path.as_str() {
        "/" => Some(Reply::html("<script>import('/app.js')</script>")),
        "/app.js" => Some(Reply::of(
            "text/javascript",
            "fetch('/teas'); for (const page of [1, 2]) fetch('/query', {method: 'POST', body: JSON.stringify({page}), headers: {'content-type': 'application/json'}})",
        )),
        "/teas" | "/query" => Some(Reply::text(&format!("for {}{}", hit.path, hit.body))),
        _ => None,
    });
    let (lab, port, home) =
        (Lab::quick(json!({ "browser": { "tabs": 1 } })), ports::free(), origin.url(A, "/"));
    let changes =
        [("https://example.org/", &*format!("{home} --mode javascript")), ("8080", &port.to_string())];
    let mut replay = start_recipe(&lab, "An archive", &changes);
    replay.await_ready(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
    let ask =
        |method, path| http::Request::new(method, port, &format!("/site/2100id_/{}", origin.url(A, path)));
    assert_eq!(
        ["/", "/teas"].map(|path| ask("GET", path).send().text()),
        ["<script>import('/app.js')</script>", "for /teas"]
    );
    assert!(ask("GET", "/app.js").send().text().starts_with("fetch("));
    for posted in [r#"{"page":1}"#, r#"{"page":2}"#] {
        let replayed = ask("POST", "/query").header("Content-Type: application/json").body(posted).send();
        assert_eq!(replayed.text(), format!("for /query{posted}"));
    }
}

#[test]
fn an_archive_in_one_file() {
    let origin = with_assets();
    let (lab, port, home) = (Lab::quick(json!({})), ports::free(), origin.url(A, "/"));
    let mut replay =
        start_recipe(&lab, "An archive", &[("https://example.org/", &home), ("8080", &port.to_string())]);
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
