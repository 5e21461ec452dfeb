//! One page under many URLs, and chains of redirects.

use super::lab;
use crate::support::prelude::*;

in_both_modes!(a_cookie_that_a_redirect_sets_goes_with_the_rest_of_its_chain_and_nowhere_else);

fn a_cookie_that_a_redirect_sets_goes_with_the_rest_of_its_chain_and_nowhere_else(lab: &Lab) {
    const COOKIE: &str = "region=farthest-north";
    let origin = Origin::start(&[A, B], |hit| {
        let has_cookie = hit.headers.get("cookie").is_some_and(|cookie| cookie == COOKIE);
        let setting = |to: &str| Reply::redirect(301, to).header("set-cookie", &format!("{COOKIE}; Path=/"));
        match hit.path.as_str() {
            "/" | "/self" | "/shop" if has_cookie => Some(Reply::links(["/other"])),
            "/" => Some(Reply::redirect(302, "/pick")),
            "/pick" => Some(setting("/")),
            "/self" => Some(setting("/self")),
            "/away" => Some(setting(&hit.url_on(B, "/between"))),
            "/between" => Some(Reply::redirect(302, &hit.url_on(A, "/shop"))),
            "/never" => Some(setting("/never")),
            "/nor" => Some(setting("/this")),
            "/this" => Some(setting("/nor")),
            _ => None,
        }
    });
    for (seed, end) in [("/", "/#again"), ("/self", "/self#again"), ("/away", "/shop"), ("/away", "/shop")] {
        let job = lab.job(&[origin.url(A, seed)], &[]);
        let records = lab.export(&job);
        assert!(records.iter().any(|record| record.location == Some(origin.url(A, end))), "{records:?}");
        assert!(lab.ok(&["cat", &job, &origin.url(A, end)]).contains("/other"));
    }
    for seed in ["/never", "/nor"] {
        assert!(tally(&lab.crawl(&[origin.url(A, seed)], &[])).contains("1 failed: redirect_loop"), "{seed}");
    }
    let strays = origin
        .hits_where(|hit| hit.headers.contains_key("cookie") && (hit.host == B || hit.path == "/other"));
    assert!(strays.is_empty() && !origin.at("/other").is_empty());
    let search = format!("find {} -type f | xargs zgrep -l farthest", lab.store().display());
    assert_eq!(crate::support::process::run(lab.command("sh", &["-c", &search])).text(), "");
}

#[test]
fn a_page_is_fetched_once_however_it_is_spelt_and_is_asked_for_as_it_was_written() {
    let origin = Origin::start(&[A], |hit| {
        let session = |page| format!("/{page};jsessionid={}", fastrand::u64(..));
        hit.is_page().then(|| {
            Reply::links(["/th%c3%a9".into(), "/thé".into(), "/%7Ea".into(), "/~a".into(), session("shop")])
        })
    });
    lab().crawl(&[origin.url(A, "/")], &["--max-pages", "50"]);
    let paths: Vec<_> =
        origin.paths().iter().map(|path| path.split('=').next().unwrap().to_owned()).collect();
    assert_eq!(paths, ["/", "/%7Ea", "/shop;jsessionid", "/th%c3%a9"]);
}

#[test]
fn an_incremental_job_knows_a_url_in_any_spelling() {
    let origin = Origin::start(&[A], |hit| (hit.path == "/").then(|| Reply::links(["/caf%c3%a9"])));
    let lab = lab();
    let runs = [(); 2].map(|()| lab.crawl(&[origin.url(A, "/")], &["--incremental", "tea"]).len());
    assert_eq!(runs, [2, 1]);
}

#[test]
fn a_redirect_to_another_spelling_of_itself_is_no_loop() {
    let origin = Origin::start(&[A], |hit| match hit.path.as_str() {
        "/%7Ea" => Some(Reply::redirect(301, "/~a")),
        "/shop" => Some(Reply::redirect(302, "/shop;jsessionid=1")),
        _ => None,
    });
    let records = lab().crawl(&["/%7Ea", "/shop"].map(|path| origin.url(A, path)), &[]);
    assert_eq!(tally(&records), "2 fetched: 200, 1 fetched: 301, 1 fetched: 302");
}

#[test]
fn a_site_that_answers_every_path_with_one_page_is_left_after_three_levels() {
    let origin = Origin::start(&[A], |hit| {
        hit.is_page().then(|| {
            Reply::links(["shop/", "./news/today", "help/"]).followed_by(Reply::html(hit.path.clone()))
        })
    });
    let records = lab().crawl(&[origin.url(A, "/")], &["--max-pages", "500"]);
    assert_eq!(records.len(), 1 + 3 + 9);
    assert!(record_of(&records, "/shop/help/").detail.as_ref().unwrap().contains("are the same"));
}

#[test]
fn folders_that_only_have_the_same_names_in_them_are_all_crawled() {
    let origin = Origin::start(&[A], |hit| {
        let links = if hit.path.len() < 9 { "<a href=a/></a><a href=b/></a>" } else { "" };
        hit.is_page().then(|| Reply::html(format!("<title>Index of {}</title>{links}", hit.path)))
    });
    assert_eq!(lab().crawl(&[origin.url(A, "/")], &[]).len(), 31);
}

#[test]
fn a_refresh_is_followed_and_moves_a_seed() {
    let origin = Origin::start(&[A, B], |hit| match hit.path.as_str() {
        "/" => Some(Reply::html(format!("<meta http-equiv=refresh content='0 {}'>", hit.url_on(B, "/new")))),
        "/new" => Some(Reply::links(["/file"])),
        "/file" => Some(Reply::text("soon").header("refresh", "3; URL='/last'")),
        _ => None,
    });
    lab().crawl(&[origin.url(A, "/")], &[]);
    assert_eq!(origin.paths(), ["/", "/file", "/last", "/new"]);
}

#[test]
fn a_folder_that_redirects_to_the_home_page_does_not_make_the_site_its_scope() {
    let origin = Origin::start(&[A], |hit| match hit.path.as_str() {
        "/docs/" => Some(Reply::redirect(302, "/")),
        "/" => Some(Reply::redirect(302, "/home")),
        "/home" => Some(Reply::links(["/docs/a", "/blog/b"])),
        _ => None,
    });
    lab().crawl(&[origin.url(A, "/docs/")], &["--scope", "prefix"]);
    assert_eq!(origin.paths(), ["/", "/docs/", "/docs/a", "/home"]);
}
