//! `--incremental`, on a shop whose listing shows the newest items first.

use std::sync::{Arc, Mutex};

use super::sitemaps::{index, urlset};
use crate::support::prelude::*;

in_both_modes!(
    a_later_run_stops_at_the_first_page_with_nothing_new,
    a_failed_item_is_asked_for_in_the_next_run,
    an_item_that_gave_no_page_is_asked_for_while_it_is_linked_and_ever_more_rarely_after,
    after_a_failed_page_of_the_listing_the_next_run_reads_them_all,
    a_run_that_was_cut_short_leaves_no_hole,
    a_newer_date_in_a_sitemap_brings_a_known_page_back_past_the_cache,
);

#[derive(Default)]
struct State {
    items: usize,
    broken: Option<String>,
    /// Pages also link to the first, the two that follow, the last and the newest item.
    numbered: bool,
}

struct Shop {
    origin: Origin,
    state: Arc<Mutex<State>>,
}

impl Shop {
    fn with(items: usize) -> Self {
        let state = Arc::new(Mutex::new(State { items, ..State::default() }));
        let shared = state.clone();
        Self { origin: Origin::start(&[A], move |hit| shared.lock().unwrap().reply(hit)), state }
    }

    fn change(&self, items: usize, broken: Option<&str>) {
        let mut state = self.state.lock().unwrap();
        (state.items, state.broken) = (items, broken.map(String::from));
    }

    /// The numbers of the pages and of the items that a run asks for.
    fn run(&self, lab: &Lab, options: &[&str]) -> [Vec<usize>; 2] {
        let options = [&["--incremental", "shop"], options].concat();
        let paths = self.origin.paths_during(|| lab.crawl(&[self.origin.url(A, "/list/0")], &options));
        ["/list/", "/item/"].map(|prefix| {
            let mut numbers: Vec<usize> =
                paths.iter().filter_map(|path| path.strip_prefix(prefix)?.parse().ok()).collect();
            numbers.sort();
            numbers
        })
    }
}

impl State {
    fn reply(&self, hit: &Hit) -> Option<Reply> {
        if self.broken.as_ref() == Some(&hit.path) {
            return Some(Reply::status(500));
        }
        let (page, last) = (hit.number().filter(|_| hit.path.starts_with("/list/"))?, (self.items - 1) / 5);
        let mut html: String = (0..self.items)
            .rev()
            .skip(5 * page)
            .take(5)
            .map(|item| format!("<a href=/item/{item}>"))
            .collect();
        html += "<a href=/about><a href=http://elsewhere.test/>";
        if self.numbered {
            html += &format!("<a href=/item/{}>", self.items - 1);
            html.extend([0, page + 1, page + 2, last].map(|other| format!("<a href={}>", other.min(last))));
        }
        if page < last {
            html += &format!("<a rel=next href={}>", page + 1);
        }
        Some(Reply::html(html))
    }
}

fn all(numbers: std::ops::Range<usize>) -> Vec<usize> {
    numbers.collect()
}

fn a_later_run_stops_at_the_first_page_with_nothing_new(lab: &Lab) {
    let shop = Shop::with(50);
    assert_eq!(shop.run(lab, &[]), [all(0..10), all(0..50)]);
    assert_eq!(shop.run(lab, &[]), [all(0..1), vec![]]);
    shop.change(57, None);
    assert_eq!(shop.run(lab, &[]), [all(0..3), all(50..57)]);

    let seed = shop.origin.url(A, "/list/0");
    lab.run(&["crawl", &seed, "--incremental", "Shop"]).exits(0).says("67 known URLs left alone");
    assert_eq!(lab.crawl(&[seed], &["--incremental", "other"]).len(), 12 + 57 + 1);
}

fn a_failed_item_is_asked_for_in_the_next_run(lab: &Lab) {
    let shop = Shop::with(30);
    shop.change(30, Some("/item/3"));
    shop.run(lab, &[]);
    assert_eq!(shop.run(lab, &[]), [vec![0], vec![3]]);
    shop.change(30, None);
    assert_eq!(shop.run(lab, &[]), [vec![0], vec![3]]);
    assert_eq!(shop.run(lab, &[]), [vec![0], vec![]]);
}

fn an_item_that_gave_no_page_is_asked_for_while_it_is_linked_and_ever_more_rarely_after(lab: &Lab) {
    let origin = Origin::start(&[A], |hit| match (hit.path.as_str(), hit.nth) {
        ("/", 1) => Some(Reply::links(["302", "401", "404", "410", "unlinked"])),
        ("/", _) => Some(Reply::links(["302", "401", "404", "410"])),
        ("/302", 1) => Some(Reply::redirect(302, "/")),
        ("/401", 1) => Some(Reply::status(401)),
        ("/404", ..=3) | ("/unlinked", _) => Some(Reply::status(404)),
        ("/410", _) => Some(Reply::status(410)),
        _ => None,
    });
    let run = || origin.paths_during(|| lab.crawl(&[origin.url(A, "/")], &["--incremental", "news"]));
    assert_eq!(run().len(), 6);
    assert_eq!(run(), ["/", "/302", "/401", "/404", "/unlinked"]);
    assert_eq!(run(), ["/", "/404", "/unlinked"]);
    assert_eq!(run(), ["/", "/404"]);
    assert_eq!(run(), ["/", "/unlinked"]);
    assert_eq!(run(), ["/"]);
}

#[test]
fn a_date_that_is_unreadable_vague_or_in_the_future_has_its_page_asked_for_again() {
    let today = jiff::Timestamp::now().strftime("%F").to_string();
    let dates =
        [("/doubt/a", "gestern"), ("/doubt/b", &today), ("/doubt/c", "2099-01-01"), ("/old", "2020-01-01")];
    let entries = dates.map(|(path, date)| (path.to_owned(), date.to_owned()));
    let origin = Origin::start(&[A], move |hit| match hit.path.as_str() {
        "/map" => Some(urlset(entries.clone())),
        "/feed" => {
            let item = |(path, date): &(String, String)| {
                format!("<item><link>/feed{path}</link><pubDate>{date}</pubDate></item>")
            };
            let items: String = entries.iter().map(item).collect();
            Some(Reply::text(&format!("<rss version='2.0'><channel>{items}</channel></rss>")))
        }
        _ => None,
    });
    let lab = Lab::quick(json!({}));
    let seeds = [origin.url(A, "/map"), origin.url(A, "/feed")];
    let run = || origin.paths_during(|| lab.crawl(&seeds, &["--incremental", "news"]));
    let mut all_but_the_old = run();
    all_but_the_old.retain(|path| !path.ends_with("/old"));
    assert_eq!(all_but_the_old.len(), 8);
    assert_eq!(run(), all_but_the_old);
}

fn after_a_failed_page_of_the_listing_the_next_run_reads_them_all(lab: &Lab) {
    let shop = Shop::with(20);
    shop.run(lab, &[]);
    shop.change(40, Some("/list/2"));
    assert_eq!(shop.run(lab, &[]), [all(0..3), all(30..40)]);
    shop.change(50, None);
    assert_eq!(shop.run(lab, &[]), [all(0..10), [all(20..30), all(40..50)].concat()]);
    assert_eq!(shop.run(lab, &[]), [vec![0], vec![]]);
}

fn a_run_that_was_cut_short_leaves_no_hole(lab: &Lab) {
    let shop = Shop::with(20);
    shop.run(lab, &[]);
    shop.change(40, None);
    let [_, early] = shop.run(lab, &["--max-pages", "7"]);
    let [_, late] = shop.run(lab, &[]);
    assert_eq!([late, early].concat(), all(20..40), "and the cache spares those of the short run");
}

#[test]
fn a_run_that_was_killed_leaves_no_hole() {
    let (shop, lab) = (Shop::with(20), Lab::quick(json!({ "cache": { "ttl": "0s" } })));
    shop.run(&lab, &[]);
    shop.change(60, None);
    let mut killed =
        lab.spawn(&["crawl", &shop.origin.url(A, "/list/0"), "--incremental", "shop", "--rate", "10"]);
    shop.origin.await_more(20);
    killed.kill();
    assert_eq!(shop.run(&lab, &[])[1], all(20..60));
}

#[test]
fn page_numbers_and_a_sidebar_neither_end_the_pagination_nor_keep_it_going() {
    let (shop, lab) = (Shop::with(100), Lab::quick(json!({})));
    shop.state.lock().unwrap().numbered = true;
    assert_eq!(shop.run(&lab, &["--depth", "1"]), [all(0..20), all(0..100)]);
    shop.change(107, None);
    let [pages, items] = shop.run(&lab, &["--depth", "1"]);
    assert_eq!(items, all(100..107));
    assert!(pages.len() <= 7, "{pages:?}");
}

#[test]
fn next_names_the_pagination_of_a_site_that_has_no_rel() {
    let newest = Arc::new(Mutex::new(20));
    let shared = newest.clone();
    let origin = Origin::start(&[A], move |hit| {
        let (page, newest): (usize, usize) =
            (hit.path.strip_prefix("/?page=")?.parse().ok()?, *shared.lock().unwrap());
        Some(Reply::links([format!("/item/{}", newest - page), format!("?page={}", (page + 1).min(9))]))
    });
    let (lab, options) =
        (Lab::quick(json!({})), ["--incremental", "x", "--next", r"page=\d+", "--include", "/item/"]);
    let run = || origin.paths_during(|| lab.crawl(&[origin.url(A, "/?page=0")], &options));
    assert_eq!(run().len(), 20);
    *newest.lock().unwrap() = 22;
    assert_eq!(run(), ["/?page=0", "/?page=1", "/?page=2", "/item/21", "/item/22"]);
}

fn a_newer_date_in_a_sitemap_brings_a_known_page_back_past_the_cache(lab: &Lab) {
    let changed = Arc::new(Mutex::new("2020-01-01".to_owned()));
    let shared = changed.clone();
    let origin = Origin::start(&[A], move |hit| match hit.path.as_str() {
        "/index" => Some(index(&["/map"])),
        "/map" => {
            let dates = [shared.lock().unwrap().clone(), "2020-01-01".into(), String::new()];
            Some(urlset(["/moved", "/p/1", "/p/2"].map(String::from).into_iter().zip(dates)))
        }
        "/moved" => Some(Reply::redirect(301, "/p/0")),
        _ => None,
    });
    let run = || origin.paths_during(|| lab.crawl(&[origin.url(A, "/index")], &["--incremental", "docs"]));
    assert_eq!(run().len(), 6);
    assert_eq!(run(), ["/index", "/map"]);
    *changed.lock().unwrap() = jiff::Timestamp::now().to_string();
    assert_eq!(run(), ["/index", "/map", "/moved", "/p/0"]);
}

#[test]
fn the_help_says_which_flag_finds_new_pages_and_which_changed_ones() {
    let help = Lab::bare().ok(&["crawl", "-h"]).split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        help.contains("Find new pages") && help.contains("To find changed pages, use --max-age 0s"),
        "{help}"
    );
}

#[test]
fn what_robots_txt_kept_from_one_run_is_fetched_once_it_allows_it() {
    let origin = Origin::start(&[A], |hit| match (hit.path.as_str(), hit.nth) {
        ("/robots.txt", 1) => Some(Reply::text("User-agent: *\nDisallow: /item")),
        ("/", _) => Some(Reply::links(["/item"])),
        _ => None,
    });
    let lab = Lab::quick(json!({}));
    let run = || origin.paths_during(|| lab.crawl(&[origin.url(A, "/")], &["--incremental", "x"]));
    assert_eq!(run(), ["/"]);
    // It has the copy of robots.txt.
    std::fs::remove_file(lab.store().join("frontier.sqlite")).unwrap();
    assert_eq!(run(), ["/", "/item"]);
}

#[test]
fn an_item_that_looks_like_a_next_page_is_asked_for_again_after_a_401() {
    let origin = Origin::start(&[A], |hit| match (hit.path.as_str(), hit.nth) {
        ("/", _) => Some(Reply::html("<a href=/p/731>An item</a><a rel=next href=/p/2>Next</a>")),
        ("/p/731", 1) => Some(Reply::status(401)),
        _ => None,
    });
    let lab = Lab::quick(json!({}));
    for _ in 0..3 {
        lab.crawl(&[origin.url(A, "/")], &["--incremental", "blog"]);
    }
    assert_eq!(origin.at("/p/731").len(), 2);
}
