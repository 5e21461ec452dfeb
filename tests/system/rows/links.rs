//! `--check-links` and `--links`.

use crate::support::prelude::*;

in_both_modes!(each_link_is_asked_for_once_and_nothing_is_followed_from_outside);

fn site() -> Origin {
    Origin::start(&[A, B], |hit| {
        let outside = |path| hit.url_on(B, path);
        Some(match hit.path.as_str() {
            "/" => Reply::html(format!(
                "<a href=a#top>A</a><a href=#top>Top</a><a href=out rel=sponsored>Out</a><a href={}><img alt=Film></a><a href={}>Short</a>",
                outside("/film"),
                outside("/short")
            )),
            "/a" => Reply::links([outside("/film"), outside("/fine")]),
            "/out" => Reply::redirect(302, &outside("/gone")),
            "/short" => Reply::redirect(301, &hit.url_on(A, "/b")),
            "/b" => Reply::links(["/c"]),
            "/fine" => Reply::links(["/onward"]),
            "/film" => Reply::of("video/mp4", "x").endless(0.05),
            "/gone" => Reply::status(404),
            _ => return None,
        })
    })
}

fn each_link_is_asked_for_once_and_nothing_is_followed_from_outside(lab: &Lab) {
    let origin = site();
    let job = lab.job(&[origin.url(A, "/")], &["--check-links"]);
    let mut paths = Vec::from_iter(origin.pages().into_iter().map(|hit| hit.path));
    paths.sort();
    assert_eq!(paths, ["/", "/a", "/b", "/c", "/film", "/fine", "/gone", "/out", "/short"]);
    let records = lab.export(&job);
    assert!(records.iter().all(|record| (record.role == "checked") == (record.domain == B)
        && record.warc.is_none() == (record.domain == B)));

    let broken = json!({
        "source": origin.url(A, "/"), "target": origin.url(A, "/out"), "text": "Out", "rel": "sponsored", "outcome": "fetched",
        "status": 302, "final_url": origin.url(B, "/gone"), "final_status": 404, "reason": null,
    });
    assert_eq!(lab.rows(&[&job, "--links", "--broken"]), [broken]);
    assert_eq!(lab.rows(&[&job, "--links", "--url", "film"])[0]["text"], "Film");
    assert_eq!(lab.rows(&[&job, "--links"]).len(), 7);
}

#[test]
fn the_links_of_one_page_can_be_checked() {
    let (origin, lab) = (site(), Lab::quick(json!({})));
    let records = lab.crawl(&[origin.url(A, "/")], &["--check-links", "--depth", "0", "--max-pages", "1"]);
    assert_eq!(tally(&records), "4 fetched: 200, 1 fetched: 301, 1 fetched: 302, 1 fetched: 404");
    assert!(origin.at("/fine").is_empty() && origin.at("/c").is_empty());

    lab.job(&[origin.url(A, "/")], &["--depth", "0"]);
    lab.run(&["export", "--links"]).exits(0).says("did not ask for the target of 4 links");
}
