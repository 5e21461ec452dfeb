//! `--changed-since` reports what there is evidence of, and counts the rest.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::by_path;
use crate::support::prelude::*;

in_both_modes!(a_page_is_compared_with_its_last_good_state);

const PRICE: [&str; 2] = ["--field", "price=css:p"];
const NOTHING: [&str; 0] = [];

/// A site whose answers depend on the day, which each crawl moves on.
struct Site {
    origin: Origin,
    day: Arc<AtomicUsize>,
}

impl Site {
    fn start(reply: impl Fn(&str, usize) -> Option<Reply> + Send + Sync + 'static) -> Self {
        let day = Arc::new(AtomicUsize::new(0));
        let today = day.clone();
        Self { origin: Origin::start(&[A], move |hit| reply(&hit.path, today.load(Ordering::SeqCst))), day }
    }

    fn crawl(&self, lab: &Lab, seeds: &[&str], options: &[&str]) -> String {
        self.day.fetch_add(1, Ordering::SeqCst);
        let seeds: Vec<_> = seeds.iter().map(|path| self.origin.url(A, path)).collect();
        lab.job(&seeds, &[&["--max-age", "0s"], options].concat())
    }
}

fn lab() -> Lab {
    Lab::quick(json!({ "retry": { "transient": { "attempts": 1 } } }))
}

/// Such as `tea changed`.
fn changes(lab: &Lab, later: &str, earlier: &str, options: &[&str]) -> Vec<String> {
    let rows = lab.rows(&[&[later, "--changed-since", earlier], options].concat());
    by_path(&rows, "change").iter().map(|row| row.replace('"', "")).collect()
}

fn price(amount: usize) -> Reply {
    Reply::html(format!("<p>{amount}"))
}

#[test]
fn a_page_that_nothing_links_to_any_more_is_removed_only_if_the_job_missed_nothing() {
    let site = Site::start(|path, day| match (path, day) {
        ("/", 1) => Some(Reply::links(["hub", "moved"])),
        ("/", _) => Some(Reply::links(["hub"])),
        ("/hub", 2) => Some(Reply::status(500)),
        ("/hub", 3) => Some(Reply::status(401)),
        ("/hub", 4) => Some(Reply::redirect(302, "/")),
        _ => None,
    });
    let lab = lab();
    let first = site.crawl(&lab, &["/"], &[]);
    let mut last = first.clone();
    for _ in 2..=4 {
        last = site.crawl(&lab, &["/"], &[]);
        assert_eq!(changes(&lab, &last, &first, &PRICE), NOTHING, "its link may have moved to the hub");
    }
    lab.run(&["export", &last, "--changed-since", &first]).exits(0).says("1 page not reached");

    let whole = site.crawl(&lab, &["/"], &[]);
    assert_eq!(changes(&lab, &whole, &last, &PRICE), ["moved removed"]);
    assert_eq!(changes(&lab, &site.crawl(&lab, &["/"], &[]), &whole, &PRICE), NOTHING);
}

#[test]
fn a_failure_that_could_lead_nowhere_neither_hides_a_removal_nor_repeats_it() {
    let site = Site::start(|path, day| match (path, day) {
        ("/", 1) => Some(Reply::links(["leaf", "dropped"])),
        ("/", _) => Some(Reply::links(["leaf"])),
        ("/leaf", _) => Some(Reply::status(500)),
        _ => None,
    });
    let lab = lab();
    let jobs = [(); 3].map(|()| site.crawl(&lab, &["/"], &["--depth", "1"]));
    assert_eq!(changes(&lab, &jobs[1], &jobs[0], &PRICE), ["dropped removed"]);
    assert_eq!(changes(&lab, &jobs[2], &jobs[1], &PRICE), NOTHING);
}

#[test]
fn a_job_on_other_ground_removes_nothing() {
    let site = Site::start(|path, day| match (path, day) {
        ("/", 1) => Some(Reply::links(["a", "b"])),
        ("/", _) => Some(Reply::links(["a"])),
        _ => None,
    });
    let lab = lab();
    let first = site.crawl(&lab, &["/", "/other"], &[]);
    for options in
        [["--depth", "0"], ["--exclude", "b$"], ["--scope", "prefix"], ["-H", "Accept-Language: de"]]
    {
        let later = site.crawl(&lab, &["/", "/other"], &options);
        assert_eq!(changes(&lab, &later, &first, &PRICE), NOTHING, "{options:?}");
    }
    let fewer_seeds = site.crawl(&lab, &["/"], &[]);
    let export = lab.run(&["export", &fewer_seeds, "--changed-since", &first, PRICE[0], PRICE[1]]);
    assert_eq!(export.exits(0).says("2 pages not reached by a job with other seeds").text(), "");

    let more_seeds = site.crawl(&lab, &["/", "/other", "/third"], &["--priority", "5"]);
    assert_eq!(changes(&lab, &more_seeds, &first, &PRICE), ["b removed", "third new"]);
}

#[test]
fn what_another_account_is_not_shown_is_not_removed() {
    let site = Site::start(|path, day| (path == "/").then(|| Reply::links([format!("order-{day}")])));
    let lab = lab();
    let [ann, bob] = ["Cookie: ann", "Cookie: bob"].map(|cookie| site.crawl(&lab, &["/"], &["-H", cookie]));
    assert_eq!(changes(&lab, &bob, &ann, &PRICE), ["order-2 new"]);
}

#[test]
fn a_sitemap_that_breaks_off_or_lists_nothing_removes_none_of_its_pages() {
    let site = Site::start(|path, day| {
        let entries = "<urlset><url><loc>/a</loc></url><url><loc>/b</loc></url></urlset>";
        (path == "/map").then(|| match day {
            1 => Reply::of("text/xml", entries),
            2 => Reply::of("text/xml", &entries[..40]),
            3 => Reply::of("text/xml", ""),
            4 => Reply::html("Back soon"),
            5 => Reply::status(404),
            _ => Reply::of("text/xml", entries.replace("<url><loc>/b</loc></url>", "")),
        })
    });
    let lab = lab();
    let first = site.crawl(&lab, &["/map"], &[]);
    let pages = ["--url", "/[ab]$"];
    for day in 2..=5 {
        assert_eq!(changes(&lab, &site.crawl(&lab, &["/map"], &[]), &first, &pages), NOTHING, "day {day}");
    }
    assert_eq!(changes(&lab, &site.crawl(&lab, &["/map"], &[]), &first, &pages), ["b removed"]);
}

#[test]
fn one_cached_copy_in_both_jobs_is_counted_and_not_called_the_same() {
    let origin = Origin::start(&[A], |hit| hit.is_page().then(|| price(hit.nth)));
    let lab = lab();
    let [earlier, later] = [(); 2].map(|()| lab.job(&origin.urls(A, 2), &[]));
    let export = lab.run(&["export", &later, "--changed-since", &earlier]).exits(0);
    assert_eq!(export.says("2 earlier pages could not be compared").says("--max-age 0s").text(), "");
}

fn a_page_is_compared_with_its_last_good_state(lab: &Lab) {
    let site = Site::start(|path, day| {
        Some(match (path, day) {
            ("/robots.txt", _) => return None,
            ("/", _) => Reply::links(["dearer", "gone", "same", "back", "hub"]),
            ("/back", 2) => Reply::status(404),
            (_, 2) => Reply::status(500),
            (_, 3) => Reply::status(401),
            ("/hub", _) => Reply::links(["behind"]),
            ("/gone", 4) => Reply::status(404),
            ("/dearer" | "/behind", 4) => price(12),
            _ => price(10),
        })
    });
    let jobs = [(); 4].map(|()| site.crawl(lab, &["/"], &[]));
    assert_eq!(
        changes(lab, &jobs[3], &jobs[2], &PRICE),
        ["back new", "behind changed", "dearer changed", "gone removed"]
    );
    let rows = lab.rows(&[&jobs[3], "--changed-since", &jobs[2], "--url", "dearer", PRICE[0], PRICE[1]]);
    assert_eq!(rows[0]["previous"], json!({ "price": "10" }));
}

#[test]
fn the_last_good_state_is_not_taken_from_an_unrelated_job() {
    let site = Site::start(|path, day| match (path, day) {
        ("/a", 1) => Some(price(10)),
        ("/a", 5) => Some(Reply::status(500)),
        ("/a", _) => Some(price(12)),
        ("/hub", _) => Some(Reply::links(["a", "b", "c"])),
        _ => None,
    });
    let lab = lab();
    let list = ["/a", "/b", "/c"];
    site.crawl(&lab, &list, &[]);
    site.crawl(&lab, &["/a"], &[]);
    site.crawl(&lab, &["/hub"], &[]);
    site.crawl(&lab, &list, &["-H", "Accept-Language: de"]);
    let [failed, today] = [(); 2].map(|()| site.crawl(&lab, &list, &[]));
    assert_eq!(changes(&lab, &today, &failed, &PRICE), ["a changed"]);
}

#[test]
fn whatever_alters_the_export_is_a_change() {
    let site = Site::start(|path, day| {
        Some(match path {
            "/title" => Reply::html(format!("<title>{day}</title><p>1")),
            "/link" => Reply::html(format!("<p>1</p><a href=/to/{day}>More</a>")),
            "/words" => Reply::html(format!("<p>1</p><div>{day} sold</div>")),
            "/script" => Reply::html(format!("<p>1</p><script>{day}</script>")),
            "/pdf" => Reply::of("application/pdf", format!("%PDF {day}")),
            _ => return None,
        })
    });
    let lab = lab();
    let seeds = ["/title", "/link", "/words", "/script", "/pdf", "/same"];
    let [earlier, later] = [(); 2].map(|()| site.crawl(&lab, &seeds, &["--depth", "0"]));
    let changed =
        |options: &[&str]| changes(&lab, &later, &earlier, options).join(" ").replace(" changed", "");
    assert_eq!(changed(&[]), "link pdf title words");
    assert_eq!(changed(&PRICE), "pdf title");
    assert_eq!(changed(&[PRICE[0], PRICE[1], "--body", "text"]), "pdf title words");
    assert_eq!(changed(&["--body", "markdown"]), "link pdf title words");
    assert_eq!(changed(&["--body", "raw"]), "link pdf script title words");
}

#[test]
fn a_note_on_a_whole_page_is_no_gap() {
    let site = Site::start(|path, day| match (path, day) {
        ("/", 1) => Some(Reply::links(["unstored", "dropped"])),
        ("/", _) => Some(Reply::links(["unstored"])),
        ("/unstored", _) => Some(Reply::page().header("x-robots-tag", "noarchive")),
        _ => None,
    });
    let lab = lab();
    let [earlier, later] = [(); 2].map(|()| site.crawl(&lab, &["/"], &[]));
    assert!(record_of(&lab.export(&later), "/unstored").detail.is_some());
    assert_eq!(changes(&lab, &later, &earlier, &PRICE), ["dropped removed"]);
}

#[test]
fn the_last_good_state_is_never_another_owners() {
    let site = Site::start(|path, day| match (path, day) {
        ("/a", 1) => Some(price(10)),
        ("/a", 3) => Some(Reply::status(401)),
        ("/a", _) => Some(price(12)),
        _ => None,
    });
    let (fleet, client) = crate::api::serving(json!({}), json!({}), 1);
    let own_run = || site.crawl(&fleet, &["/a"], &["--depth", "0"]);
    own_run();
    site.day.fetch_add(1, Ordering::SeqCst);
    let of_tenant = client.start(json!({ "urls": [site.origin.url(A, "/a")], "depth": 0, "max_age": "0s" }));
    assert_eq!(tally(&fleet.finish(&of_tenant)), "1 fetched: 200");
    let [denied, today] = [(); 2].map(|()| own_run());
    assert_eq!(changes(&fleet, &today, &denied, &PRICE), ["a changed"]);
}

#[test]
fn a_half_rendered_page_is_counted_and_the_next_whole_one_is_compared_with_the_last() {
    let site = Site::start(|path, day| match (path, day) {
        ("/app", _) => Some(Reply::html(
            "<p id=x></p><script>fetch('/price').then(reply => reply.text()).then(text => x.append(text))</script>",
        )),
        ("/price", 2) => Some(Reply::raw("")),
        ("/price", _) => Some(Reply::text("10").header("cache-control", "no-store")),
        _ => None,
    });
    let lab = Lab::quick(json!({ "browser": { "tabs": 1 } }));
    let [whole, half, again] = [(); 3].map(|()| site.crawl(&lab, &["/app"], &["--mode", "javascript"]));
    assert!(lab.ok(&["export", &half, "--format", "csv"]).ends_with(&format!(",body,{A}")));
    let export = lab.run(&["export", &half, "--changed-since", &whole]).exits(0);
    assert_eq!(export.says("1 page of which one of the jobs has only a part").text(), "");
    let export = lab.run(&["export", &again, "--changed-since", &half]).exits(0);
    assert_eq!([export.text(), export.stderr], ["", ""]);
}

#[test]
fn a_seed_that_sends_a_notice_removes_nothing_and_makes_nothing_new() {
    let sitemap = |paths: &[&str]| {
        let entries: String = paths.iter().map(|path| format!("<url><loc>/{path}</loc></url>")).collect();
        Reply::of("text/xml", format!("<urlset>{entries}</urlset>"))
    };
    for seed in ["/", "/map"] {
        let site = Site::start(move |path, day| match (path, day) {
            ("/", 1) => Some(Reply::links(["a", "b"])),
            ("/map", 1) => Some(sitemap(&["a", "b"])),
            ("/" | "/map", 2 | 3) => Some(Reply::html("Back soon")),
            ("/", _) => Some(Reply::links(["a"])),
            ("/map", _) => Some(sitemap(&["a"])),
            ("/a", _) => Some(price(day)),
            _ => None,
        });
        let lab = lab();
        let jobs = [(); 4].map(|()| site.crawl(&lab, &[seed], &[]));
        let on_day = |day: usize| changes(&lab, &jobs[day - 1], &jobs[day - 2], &["--url", "/[ab]$"]);
        assert_eq!(on_day(2), NOTHING, "{seed}");
        assert_eq!(on_day(3), NOTHING, "{seed}");
        assert_eq!(on_day(4), ["a changed", "b removed"], "{seed}");
    }
}

#[test]
fn the_pages_behind_a_seed_that_was_dropped_are_not_removed() {
    let site = Site::start(|path, day| match (path, day) {
        ("/", _) => Some(Reply::links(["a"])),
        ("/other", _) => Some(Reply::links(["b"])),
        ("/a", 2) => Some(Reply::status(500)),
        _ => None,
    });
    let lab = lab();
    site.crawl(&lab, &["/", "/other"], &[]);
    let [with_a_gap, whole] = [(); 2].map(|()| site.crawl(&lab, &["/"], &[]));
    assert_eq!(changes(&lab, &whole, &with_a_gap, &PRICE), NOTHING);
}
