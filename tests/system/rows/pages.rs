//! `--paginate`, and where a listing ends.

use crate::support::prelude::*;
use crate::support::shop::Shop;

in_both_modes!(next_pages_lie_at_the_seeds_depth_and_have_its_meta);

fn number(hit: &Hit) -> Option<usize> {
    hit.path.strip_prefix("/list?page=")?.parse().ok()
}

/// Each page has an item, and leads where `next` says.
fn listing(item: fn(usize) -> usize, next: fn(&Hit, usize) -> String) -> Origin {
    Origin::start(&[A, B], move |hit| {
        let page = number(hit)?;
        Some(Reply::html(format!(
            "<li>Item {}</li><a rel=next href='{}'>More</a>",
            1000 + item(page),
            next(hit, page)
        )))
    })
}

fn onward(_: &Hit, page: usize) -> String {
    format!("?page={}", page + 1)
}

fn crawl(lab: &Lab, origin: &Origin) -> crate::support::process::Output {
    let rows = ["--each", "css:li", "--field", "n=css: | number", "-o", "-"];
    lab.run(&[&["crawl", &origin.url(A, "/list?page=1"), "--paginate", "rel"], &rows[..]].concat())
}

fn next_pages_lie_at_the_seeds_depth_and_have_its_meta(lab: &Lab) {
    let shop = Shop::of(10);
    lab.write("seeds.csv", format!("url,shop\n{},ours\n", shop.url()));
    for how in [["--paginate", "css:a.next"], ["--next", "page="]] {
        let job = lab
            .ok(&[&["crawl", "--from", "seeds.csv", "--depth", "1", "--include", "/p/9"], &how[..]].concat());
        let rows = lab.rows(&[&job]);
        let seen: Vec<_> = rows
            .iter()
            .map(|row| format!("{} {} {}", row["role"], row["depth"], row["meta"]["shop"]))
            .collect();
        assert_eq!(
            seen,
            [r#""seed" 0 "ours""#, r#""next" 0 "ours""#, r#""next" 0 "ours""#, r#""link" 1 null"#],
            "{how:?}"
        );
    }
}

#[test]
fn a_link_header_leads_through_an_api() {
    let origin = Origin::start(&[A], |hit| {
        let page = number(hit)?;
        let reply = Reply::of("application/json", format!("[{page}]")).gzipped();
        Some(if page < 3 {
            reply.header("link", &format!("<?page={}>; rel=\"next\"", page + 1))
        } else {
            reply
        })
    });
    let lab = Lab::quick(json!({}));
    lab.job(&[origin.url(A, "/list?page=1")], &["--paginate", "rel", "--depth", "0"]);
    let rows = lab.rows(&["--each", "json:", "--field", "n=json:", "--field", "type=header:content-type"]);
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["fields"]["n"])), [1, 2, 3]);
    assert_eq!(rows[0]["fields"]["type"], "application/json");
}

#[test]
fn a_listing_that_loops_or_repeats_its_last_page_ends_with_a_reason_and_no_row_twice() {
    let looping = listing(|page| page, |_, page| format!("?page={}", page % 3 + 1));
    let done = crawl(&Lab::quick(json!({})), &looping)
        .exits(0)
        .says("the next page is one that the job has already");
    assert_eq!((done.text().lines().count(), looping.pages().len()), (3, 3));

    let endless = listing(|page| page.min(3), onward);
    let done = crawl(&Lab::quick(json!({})), &endless).exits(0).says("only repeats an earlier page");
    assert_eq!((done.text().lines().count(), endless.pages().len()), (3, 6));
}

#[test]
fn a_listing_that_breaks_off_is_no_success() {
    let leaving = listing(|page| page, |hit, _| hit.url_on(B, "/list?page=2"));
    crawl(&Lab::quick(json!({})), &leaving).exits(3).says("its next page lies outside the job's --scope");
    assert!(leaving.on(B).is_empty());

    let cursors = Origin::start(&[A], |hit| {
        number(hit).map(|_| Reply::of("application/json", r#"{"next": "c2Vjb25k"}"#))
    });
    let lab = Lab::quick(json!({}));
    lab.run(&["crawl", &cursors.url(A, "/list?page=1"), "--paginate", "json:next"])
        .exits(3)
        .says("is no URL");
    assert_eq!(cursors.pages().len(), 1);
}

#[test]
fn a_mistake_is_refused_before_any_request() {
    let shop = Shop::of(1);
    let lab = Lab::quick(json!({}));
    for (options, words) in [
        ("--paginate css:a..b", "at character 7"),
        ("--next a(", "unclosed group"),
        ("--each css:li --field x=json:a -o x.csv", "cannot be json:"),
        ("--field x=css:a --key y --changed-since previous --name a -o x.csv", "none called `y`"),
        ("--changed-since previous -o x.csv", "--name"),
        ("--field x=css:a", "-o PATH"),
        ("--name 1.2", "letters, digits"),
        ("--no-bodies --links -o x.csv", "--no-bodies"),
        ("-o x.xlsx", "does not write .xlsx"),
        ("-o x.wacz.gz", "compressed already"),
    ] {
        lab.run(&[vec!["crawl", &shop.url()], options.split(' ').collect()].concat()).exits(2).says(words);
    }
    lab.run(&["crawl", &shop.url(), "-o", "no/such/folder.csv"])
        .exits(1)
        .says("cannot write to no/such/folder.csv");
    assert_eq!(shop.origin.count(), 0);
}

#[test]
fn checking_links_does_not_take_a_listing_its_pages() {
    let origin = Origin::start(&[A], |hit| {
        let page = number(hit)?;
        let next =
            if page < 4 { format!("<a rel=next href={}>More</a>", onward(hit, page)) } else { String::new() };
        Some(Reply::html(format!(
            "<li>Item {}</li><a href=?page=3>3</a><a href=?page=4>4</a>{next}",
            1000 + page
        )))
    });
    let lab = Lab::quick(json!({}));
    lab.job(&[origin.url(A, "/list?page=1")], &["--paginate", "rel", "--depth", "0", "--check-links"]);
    assert_eq!(lab.rows(&["--each", "css:li", "--field", "n=css:"]).len(), 4);
}

#[test]
fn a_listing_that_is_redirected_out_of_its_scope_breaks_off() {
    let origin = Origin::start(&[A, B], |hit| match number(hit)? {
        1 => Some(Reply::html("<li>1</li><a rel=next href=?page=2>More</a>")),
        _ => Some(Reply::redirect(302, &hit.url_on(B, "/queue"))),
    });
    crawl(&Lab::quick(json!({})), &origin).exits(3).says("outside the job's --scope");
}
