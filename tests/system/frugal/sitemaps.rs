//! Sitemaps and feeds as seeds.

use crate::support::prelude::*;

in_both_modes!(
    each_kind_of_listing_gives_its_pages_as_seeds,
    sitemaps_are_found_through_robots_txt_and_held_to_the_scope,
    a_listing_alone_is_no_success_unless_there_is_nothing_new,
);

pub(super) fn urlset(entries: impl IntoIterator<Item = (String, String)>) -> Reply {
    let entry = |(url, date)| format!("<url><loc>{url}</loc><lastmod>{date}</lastmod></url>");
    Reply::of(
        "application/xml",
        format!("<urlset>{}</urlset>", entries.into_iter().map(entry).collect::<String>()),
    )
}

pub(super) fn index(paths: &[&str]) -> Reply {
    let entries: String = paths.iter().map(|path| format!("<sitemap><loc>{path}</loc></sitemap>")).collect();
    Reply::of("text/xml", format!("<sitemapindex>{entries}</sitemapindex>"))
}

fn listing(urls: &[String]) -> Reply {
    urlset(urls.iter().map(|url| (url.clone(), String::new())))
}

fn each_kind_of_listing_gives_its_pages_as_seeds(lab: &Lab) {
    let origin = Origin::start(&[A, B], |hit| {
        let page = |number| hit.url_on(A, &format!("/p/{number}"));
        Some(match hit.path.as_str() {
            "/index.xml" => index(&["/map.xml", "/map.xml.gz", "/map.txt", "/index.xml"]),
            "/map.xml" => listing(&[page(0)]).gzipped(),
            "/map.xml.gz" => listing(&[page(1)]).packed(),
            "/map.txt" => Reply::text(&page(2)),
            "/rss" => Reply::html(format!(
                "<rss version='2.0'><channel><item><link>{}</link></item></channel></rss>",
                page(3)
            )),
            "/atom" => Reply::text(&format!(
                "<feed xmlns='http://www.w3.org/2005/Atom'><entry><link href='{}'/></entry></feed>",
                page(4)
            )),
            _ => return hit.number().map(|_| Reply::links(["/deeper"])),
        })
    });
    let seeds = [origin.url(A, "/index.xml"), origin.url(A, "/rss"), origin.url(B, "/atom")];

    let records = lab.crawl(&seeds, &["--depth", "0"]);

    assert_eq!(tally(&records), "11 fetched: 200");
    for url in origin.urls(A, 5) {
        assert_eq!((record_of(&records, &url).role.as_str(), record_of(&records, &url).depth), ("listed", 0));
    }
    assert_eq!(record_of(&records, "/map.txt").role, "sitemap");
}

fn sitemaps_are_found_through_robots_txt_and_held_to_the_scope(lab: &Lab) {
    let origin = Origin::start(&[A, B], |hit| match (hit.host.as_str(), hit.path.as_str()) {
        (A, "/robots.txt") => Some(Reply::text(&format!(
            "Sitemap: {}\nUser-agent: *\nDisallow: /docs/old",
            hit.url_on(B, "/map")
        ))),
        (B, "/map") => {
            Some(listing(&["/docs/a", "/docs/old", "/docs/b.pdf", "/blog/c"].map(|path| hit.url_on(A, path))))
        }
        _ => None,
    });
    let crawl = |more: &[&str]| {
        let options = [&["--scope", "prefix", "--exclude", "pdf$", "--max-age", "0s"], more].concat();
        origin.paths_during(|| lab.crawl(&[origin.url(A, "/docs/")], &options))
    };
    assert_eq!(crawl(&[]), ["/docs/"]);
    assert_eq!(crawl(&["--sitemaps"]), ["/docs/", "/docs/a", "/map"]);
    assert_eq!(crawl(&["--sitemaps", "--depth", "0"]), ["/docs/", "/docs/a", "/map"]);
}

fn a_listing_alone_is_no_success_unless_there_is_nothing_new(lab: &Lab) {
    let origin = Origin::start(&[A], |hit| match hit.path.as_str() {
        "/closed-index" => Some(index(&["/closed-map", "/no-map"])),
        "/closed-map" => Some(listing(&["/closed".into()])),
        "/closed" => Some(Reply::status(401)),
        "/empty" => Some(listing(&[])),
        "/index" => Some(index(&["/map"])),
        "/map" => Some(listing(&["/closed".into(), "/open".into()])),
        _ => None,
    });
    let crawl = |path, options: &[&str]| lab.run(&[&["crawl", &origin.url(A, path)], options].concat());
    for path in ["/closed-map", "/closed-index", "/empty"] {
        crawl(path, &[]).exits(3);
    }
    crawl("/closed-map", &["--exclude", "."]).exits(0);
    for _ in 0..2 {
        crawl("/closed-map", &["--incremental", "closed"]).exits(3);
        crawl("/index", &["--incremental", "open"]).exits(0);
        crawl("/empty", &["--incremental", "empty"]).exits(0);
    }
    assert_eq!(origin.at("/open").len(), 1);
}

#[test]
fn a_feed_that_a_page_only_links_to_is_a_page() {
    let origin = Origin::start(&[A], |hit| match hit.path.as_str() {
        "/" => Some(Reply::links(["/map"])),
        _ => Some(listing(&[hit.url_on(A, "/p/0")])),
    });
    Lab::quick(json!({})).crawl(&[origin.url(A, "/")], &[]);
    assert_eq!(origin.paths(), ["/", "/map"]);
}

#[test]
fn indexes_that_nest_for_ever_end_with_a_reason() {
    let origin = Origin::start(&[A], |hit| Some(index(&[&(hit.number()? + 1).to_string()])));
    let records = Lab::quick(json!({})).crawl(&origin.urls(A, 1), &[]);
    assert_eq!(records.len(), 6);
    assert!(record_of(&records, "/p/5").detail.as_ref().unwrap().contains("inside 5 other indexes"));
}

#[test]
fn a_sitemap_that_the_seed_also_links_to_is_read() {
    let origin = Origin::start(&[A], |hit| match hit.path.as_str() {
        "/robots.txt" => Some(Reply::text(&format!("Sitemap: {}", hit.url_on(A, "/map")))),
        "/" => Some(Reply::links(["/map"])),
        "/map" => Some(Reply::text(&hit.url_on(A, "/unlinked"))),
        _ => None,
    });
    Lab::quick(json!({})).crawl(&[origin.url(A, "/")], &["--sitemaps"]);
    assert_eq!(origin.paths(), ["/", "/map", "/unlinked"]);
}

#[test]
fn a_sitemap_that_says_nofollow_is_no_page_either() {
    let origin = Origin::start(&[A], |hit| {
        let sitemap = Reply::of("text/xml", "<urlset><url><loc>/a</loc></url></urlset>");
        hit.is_page().then(|| sitemap.header("x-robots-tag", "nofollow"))
    });
    Lab::quick(json!({})).run(&["crawl", &origin.url(A, "/map")]).exits(3);
}
