//! The API gives what `export` gives.

use super::{Client, on_both_servers};
use crate::support::prelude::*;

on_both_servers!(results_are_the_rows_of_export, a_scrape_takes_the_options_of_export);

fn shop() -> Origin {
    Origin::start(&[A], |hit| {
        let number = hit.number()?;
        let robots = if number == 3 { "noindex" } else { "all" };
        let page = format!(
            "<meta name=robots content={robots}><nav>Menu</nav><h1>Pot {number}</h1><p class=price>{number} <a href=/x>€</a>"
        );
        Some(if number == 4 { Reply::status(404) } else { Reply::html(page) })
    })
}

fn results_are_the_rows_of_export(lab: &Lab, client: &Client) {
    let origin = shop();
    let with_meta = |url: &String| json!({ "url": url, "meta": { "own": url } });
    let job = client.start(json!({ "urls": Vec::from_iter(origin.urls(A, 12).iter().map(with_meta)) }));
    lab.finish(&job);
    assert!(lab.rows(&[&job]).iter().all(|row| row["meta"]["own"] == row["url"]));

    for (query, options) in [
        ("", ""),
        ("body=markdown&no_links", "--body markdown --no-links"),
        (
            "body=text&whole_page=true&remove=h1&status=2xx,500",
            "--body text --whole-page --remove h1 --status 2xx,500",
        ),
        ("body=raw&url=/1&outcome=fetched", "--body raw --url /1 --outcome fetched"),
        (
            "field=p=css:.price&field=t=page:title&indexable=1",
            "--field p=css:.price --field t=page:title --indexable",
        ),
    ] {
        let (mut rows, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(place) = cursor {
            let page =
                client.get(&format!("/api/jobs/{job}/results?limit=5&{query}{place}")).expect(200).json();
            assert_eq!(page.get("warnings"), None);
            rows.extend(page["results"].as_array().unwrap().clone());
            cursor = page["next_cursor"].as_str().map(|cursor| format!("&cursor={cursor}"));
        }
        assert!(!rows.is_empty());
        assert_eq!(
            rows,
            lab.rows(&Vec::from_iter([job.as_str()].into_iter().chain(options.split_whitespace()))),
            "{query}"
        );
    }
    let warned = client.get(&format!("/api/jobs/{job}/results?feild=x")).expect(200).json();
    assert!(warned["warnings"][0].as_str().unwrap().contains("`feild`"));
}

fn a_scrape_takes_the_options_of_export(_: &Lab, client: &Client) {
    let origin = shop();
    let scrape = |query: &str| client.get(&format!("/api/scrape?url={}&{query}", origin.urls(A, 2)[1]));
    for (query, named) in [
        ("body=pdf", "body"),
        ("field=p=css:a[", "`field`"),
        ("main=h1", "`markdown`"),
        ("changed_since=x", "`changed_since`"),
    ] {
        assert!(scrape(query).expect(400).text().contains(named), "{query}");
    }
    assert_eq!(origin.count(), 0);

    let page = scrape("body=text&main=h1&field=p=css:.price&colour=red").expect(200).json();
    assert_eq!((&page["body"], &page["fields"]["p"]), (&json!("Pot 1"), &json!("1 €")));
    assert!(page["warnings"][0].as_str().unwrap().contains("`colour`"));
    let filtered = scrape("status=4xx").expect(200).json();
    assert_eq!((&filtered["status"], &filtered["body"]), (&json!(200), &Value::Null));
    assert!(filtered["warnings"][0].as_str().unwrap().contains("filters"));
}

#[test]
fn a_page_of_results_is_bounded_by_the_size_of_its_bodies() {
    let origin = Origin::start(&[A], |hit| hit.number().map(|_| Reply::text(&"x".repeat(4 << 20))));
    let mut lab = Lab::quick(json!({}));
    let (_server, client) = super::serve(&mut lab);
    let job = client.start(json!({ "urls": origin.urls(A, 5) }));
    lab.finish(&job);

    let first = client.get(&format!("/api/jobs/{job}/results?body=raw")).expect(200).json();
    let cursor = first["next_cursor"].as_str().unwrap();
    let second = client.get(&format!("/api/jobs/{job}/results?body=raw&cursor={cursor}")).expect(200).json();
    assert_eq!([&first, &second].map(|page| page["results"].as_array().unwrap().len()), [3, 2]);
    assert_eq!(second["next_cursor"], Value::Null);
}
