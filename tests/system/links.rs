//! Which links a page has, and how far they are followed.

use crate::support::prelude::*;

fn tree(size: usize) -> Origin {
    Origin::start(&[A], move |hit| Some(Reply::tree(hit.number()?, size)))
}

#[test]
fn a_fleet_fetches_each_page_of_a_site_once_however_often_it_is_linked() {
    let origin = Origin::start(&[A], |hit| {
        let n = hit.number()?;
        Some(Reply::links([n + 1, 2 * n, 3 * n, n / 2].map(|target| format!("{}#from-{n}", target % 100))))
    });
    let fleet = Fleet::idle(json!({ "budget": { "rate": 200 } })).with(2, 3);

    assert_all_fetched(&fleet.crawl(&origin.urls(A, 1), &[]), &origin.urls(A, 100));

    assert_eq!(origin.pages().len(), 100);
}

#[test]
fn links_are_read_as_a_browser_reads_them() {
    let page = r#"<base href="/docs/"><A HREF=bare>1</A> <a href="  padded ">2</a> <a href="q?a=1&amp;b=2">3</a>
        <a href="../up/./here#part">4</a> <a href="naïve">5</a> <iframe src="framed"></iframe>
        <a href="mailto:someone@example.com">no</a> <a href="javascript:void(0)">no</a> <a href="http://[">no</a>
        <!-- <a href="commented"> --> <script>document.write('<a href="scripted">')</script>"#;
    let origin = Origin::start(&[A], move |hit| {
        (hit.path == "/").then(|| Reply::of("text/html; charset=utf-8", page))
    });

    Lab::quick(json!({})).crawl(&[origin.url(A, "/")], &[]);

    let wanted = [
        "/",
        "/docs/bare",
        "/docs/framed",
        "/docs/na%C3%AFve",
        "/docs/padded",
        "/docs/q?a=1&b=2",
        "/up/here",
    ];
    assert_eq!(origin.paths(), wanted);
}

#[test]
fn links_are_found_in_compressed_html_and_not_in_other_types() {
    let origin = Origin::start(&[A], |hit| match hit.path.as_str() {
        "/" => Some(Reply::links(["/notes.txt"]).gzipped().chunked()),
        "/notes.txt" => Some(Reply::text(r#"<a href="/quoted">"#)),
        _ => None,
    });

    Lab::quick(json!({})).crawl(&[origin.url(A, "/")], &[]);

    assert_eq!(origin.paths(), ["/", "/notes.txt"]);
}

#[test]
fn depth_limits_the_crawl_and_each_record_says_where_its_url_was_found() {
    let origin = tree(100);
    let urls = origin.urls(A, 7);

    let records = Lab::quick(json!({})).crawl(&urls[..1], &["--depth", "2"]);

    assert_all_fetched(&records, &urls);
    for (n, url) in urls.iter().enumerate() {
        let record = record_of(&records, url);
        assert_eq!(record.depth, (n + 1).ilog2());
        assert_eq!(record.referrer.as_ref(), n.checked_sub(1).map(|n| &urls[n / 2]));
    }
}

#[test]
fn enqueue_follows_no_links_unless_it_is_given_a_depth() {
    let origin = tree(100);
    let fleet = Fleet::idle(json!({ "budget": { "rate": 100 } })).with(1, 1);
    let seed = origin.urls(A, 1);

    assert_all_fetched(&fleet.finish(&fleet.enqueue(&seed, &[])), &seed);
    assert_all_fetched(
        &fleet.finish(&fleet.enqueue(&seed, &["--depth", "1", "--max-age", "0s"])),
        &origin.urls(A, 3),
    );
}

#[test]
fn max_pages_stops_an_endless_site_at_exactly_that_many() {
    let origin = tree(usize::MAX);
    let fleet = Fleet::start(json!({ "budget": { "rate": 200 } }));

    let job = fleet.ok(&["crawl", &origin.url(A, "/p/0"), "--max-pages", "25"]);

    assert_eq!((fleet.export(&job).len(), origin.pages().len()), (25, 25));
    let status = fleet.status(&job);
    assert_eq!((&status["state"], &status["stopped_by"]), (&json!("done"), &json!("max_pages")));
}

#[test]
fn shallow_urls_go_before_deep_ones() {
    let origin = Origin::start(&[A], |hit| (hit.path == "/p/0").then(|| Reply::links(["/a-deep-one"])));
    let lab = Lab::new(json!({ "budget": { "rate": 20, "concurrency": 1 } }));

    lab.crawl(&origin.urls(A, 40), &[]);

    let place = origin.pages().iter().position(|hit| hit.path == "/a-deep-one").unwrap();
    assert!(place >= 30, "it was request {place} of 41");
}
