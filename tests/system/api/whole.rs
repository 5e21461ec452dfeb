//! Listings, changes, links and files through the API.

use super::{Client, on_both_servers, serving};
use crate::support::prelude::*;
use crate::support::shop::Shop;

on_both_servers!(
    a_listing_its_changes_and_its_links_come_as_rows_or_as_a_file,
    a_job_takes_its_cookies_inline
);

const ROWS: &str = "each=css:.product&field=n=css:h2+%7C+number&field=price=css:.price+%7C+number";

fn crawl(lab: &Lab, client: &Client, shop: &Shop) -> String {
    let job = json!({ "urls": [shop.url()], "name": "teas", "paginate": "css:.next", "max_age": "0s", "check_links": true });
    let id = client.start(job);
    lab.finish(&id);
    id
}

fn a_listing_its_changes_and_its_links_come_as_rows_or_as_a_file(lab: &Lab, client: &Client) {
    let shop = Shop::of(6);
    let results = |query: &str| client.get(&format!("/api/jobs/teas/results?{query}"));
    let fields = |query: &str| {
        Value::from_iter(
            results(query).expect(200).json()["results"]
                .as_array()
                .unwrap()
                .iter()
                .map(|row| row["fields"].clone()),
        )
    };
    crawl(lab, client, &shop);
    assert_eq!(
        fields(ROWS),
        Value::from_iter((0..6).map(|n| json!({ "n": n, "price": f64::from(n) + 0.5 })))
    );
    let scraped = client.get(&format!("/api/scrape?url={}&{ROWS}", shop.url())).expect(200).json();
    assert_eq!(scraped["rows"][3], json!({ "n": 3, "price": 3.5 }));

    shop.change(|stock| _ = stock.products.remove(0));
    crawl(lab, client, &shop);
    assert_eq!(
        fields(&format!("{ROWS}&changed_since=previous&key=n&require=price")),
        json!([{ "n": 0, "price": null }])
    );
    assert_eq!(results("field=x=css:h1&require=x").expect(422).json()["error"], "missing_field");
    assert_eq!(results("links&url=/p/1").expect(200).json()["results"][0]["status"], 200);
    for (format, start) in [("csv", "\u{feff}url,"), ("parquet", "PAR1"), ("wacz", "PK"), ("files", "PK")] {
        let file = results(&format!("format={format}")).expect(200);
        assert!(
            file.body.starts_with(start.as_bytes())
                && file.headers["content-disposition"].starts_with("attachment"),
            "{format}"
        );
    }
    results(&format!("format=wacz&{ROWS}")).expect(400);
    assert!(
        client
            .submit(json!({ "urls": [shop.url()], "paginate": "css:a..b" }))
            .expect(400)
            .text()
            .contains("character 7")
    );
}

fn a_job_takes_its_cookies_inline(lab: &Lab, client: &Client) {
    let origin = Origin::plain(&[A]);
    let state = json!({ "cookies": [{ "name": "id", "value": "1", "domain": A, "path": "/" }] });
    for cookies in [state, json!(format!("{A}\tFALSE\t/\tFALSE\t0\tid\t2"))] {
        lab.finish(&client.start(json!({ "urls": origin.urls(A, 1), "cookies": cookies })));
    }
    assert_eq!(Vec::from_iter(origin.pages().iter().map(|hit| &hit.headers["cookie"])), ["id=1", "id=2"]);
    client.submit(json!({ "urls": origin.urls(A, 1), "cookies": "/etc/passwd" })).expect(400);
}

#[test]
fn each_tenant_has_names_of_its_own_and_compares_only_its_own_jobs() {
    let (shop, (fleet, one)) = (Shop::of(1), serving(json!({}), json!({}), 1));
    let two = one.named(&fleet, "two");
    let first = crawl(&fleet, &one, &shop);
    two.get("/api/jobs/teas").expect(404);
    fleet.run(&["status", "teas"]).exits(2);
    crawl(&fleet, &two, &shop);
    assert_eq!(one.get("/api/jobs/teas").expect(200).json()["id"], json!(first));
    two.get(&format!("/api/jobs/teas/results?changed_since={first}")).expect(404);
    assert_eq!(
        two.get("/api/jobs/teas/results?changed_since=previous").expect(200).json()["results"][0]["change"],
        "new"
    );
}
