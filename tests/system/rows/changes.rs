//! Names, and changes by key from night to night.

use crate::support::prelude::*;
use crate::support::process::Output;
use crate::support::shop::Shop;

in_both_modes!(a_name_means_its_newest_job);

fn night(lab: &Lab, shop: &Shop, more: &[&str]) -> Output {
    let options = "--depth 0 --paginate css:.next --name teas --each css:.product --changed-since previous --key n -o -";
    let fields = ["--field", "n=css:h2 | number", "--field", "price=css:.price | number"];
    lab.run(&[&["crawl", &shop.url()][..], &Vec::from_iter(options.split(' ')), &fields, more].concat())
}

fn changes(output: Output) -> Vec<String> {
    let describe = |row: Value| format!("{} {}", row["change"].as_str().unwrap(), row["fields"]["n"]);
    output.text().lines().map(|line| describe(serde_json::from_str(line).unwrap())).collect()
}

fn after_a_first_night(products: u32) -> (Lab, Shop) {
    let (lab, shop) =
        (Lab::quick(json!({ "retry": { "transient": { "attempts": 1 } } })), Shop::of(products));
    assert_eq!(
        changes(night(&lab, &shop, &[]).exits(0).says("first job of its name")).len(),
        products as usize
    );
    (lab, shop)
}

fn a_name_means_its_newest_job(lab: &Lab) {
    let origin = Origin::plain(&[A]);
    let [old, new, other] =
        ["Teas", "teas", "pots"].map(|name| lab.job(&origin.urls(A, 1), &["--name", name]));
    assert_eq!((&lab.status("teas")["id"], &lab.status("teas")["name"]), (&json!(new), &json!("teas")));
    let listed = |filter: &[&str]| {
        Vec::from_iter(
            lab.json(&[&["jobs"], filter].concat()).as_array().unwrap().iter().map(|job| job["id"].clone()),
        )
    };
    assert_eq!(listed(&["--name", "teas"]), [json!(new), json!(old)]);
    assert_eq!(listed(&["--limit", "1", "--state", "done"]), [json!(other)]);
    assert!(listed(&["--state", "running"]).is_empty() && listed(&["--key", "ann"]).is_empty());
    assert_eq!(lab.ok(&["cat", "teas", &origin.urls(A, 1)[0]]), lab.ok(&["cat", &origin.urls(A, 1)[0]]));
    lab.ok(&["delete", "teas"]);
    assert_eq!(lab.status("teas")["id"], json!(old));
    lab.run(&["status", "cups"]).exits(2).says("no job has that name");
}

#[test]
fn a_listing_that_shrinks_to_one_page_reports_what_it_lost() {
    let (lab, shop) = after_a_first_night(6);
    shop.change(|stock| stock.products.retain(|(number, _)| ![1, 4].contains(number)));
    let second = night(&lab, &shop, &[]).exits(0);
    let removed: Value = serde_json::from_str(second.text().lines().next().unwrap()).unwrap();
    assert_eq!(
        (&removed["fields"], &removed["previous"]),
        (&json!({ "n": 1, "price": null }), &json!({ "n": 1, "price": 1.5 }))
    );
    assert_eq!(changes(second), ["removed 1", "removed 4"]);
    assert_eq!(changes(night(&lab, &shop, &[]).exits(0)), [""; 0]);
}

#[test]
fn what_a_broken_page_hid_is_neither_removed_nor_new_and_a_removal_is_reported_once_it_is_certain() {
    for (reply, exit) in [(Reply::status(500), 3), (Reply::html("Back soon"), 0)] {
        let (lab, shop) = after_a_first_night(12);
        shop.change(|stock| {
            stock.products.remove(0);
            stock.broken = Some((2, reply));
        });
        assert_eq!(
            changes(night(&lab, &shop, &[]).exits(exit).says("8 earlier rows could not be compared")),
            [""; 0]
        );
        shop.change(|stock| stock.broken = None);
        assert_eq!(changes(night(&lab, &shop, &[]).exits(0)), ["removed 0"]);
    }
}

#[test]
fn a_redesign_removes_nothing_with_or_without_require() {
    let (lab, shop) = after_a_first_night(6);
    shop.change(|stock| stock.is_redesigned = true);
    assert_eq!(changes(night(&lab, &shop, &[]).exits(0).says("has the site changed?")), [""; 0]);
    assert_eq!(
        changes(night(&lab, &shop, &["--require", "price"]).exits(3).says("`price` is required")),
        [""; 0]
    );
    shop.change(|stock| (stock.is_redesigned, stock.products[2].1) = (false, 1));
    assert_eq!(changes(night(&lab, &shop, &["--require", "price"]).exits(0)), ["changed 2"]);
}

#[test]
fn pages_that_have_not_changed_count_for_what_is_required() {
    let (lab, shop) = (Lab::quick(json!({})), Shop::of(1));
    let night = |field| {
        lab.run(&[
            "crawl",
            &shop.url(),
            "--depth",
            "0",
            "--name",
            "a",
            "--changed-since",
            "previous",
            "--field",
            field,
            "--require",
            "x",
            "-o",
            "-",
        ])
    };
    assert_eq!(night("x=css:h2").exits(0).text().lines().count(), 1);
    assert_eq!(night("x=css:h2").exits(0).text(), "");
    night("x=css:h1").exits(3).says("missing from 1 of 1 row");
}

#[test]
fn a_change_in_a_night_that_broke_off_is_reported_on_the_next() {
    let (lab, shop) = after_a_first_night(12);
    shop.change(|stock| (stock.products[0].1, stock.broken) = (1, Some((2, Reply::status(500)))));
    night(&lab, &shop, &[]).exits(3);
    shop.change(|stock| stock.broken = None);
    assert_eq!(changes(night(&lab, &shop, &[]).exits(0)), ["changed 0"]);
}

#[test]
fn a_next_page_that_is_missing_for_a_night_removes_nothing() {
    let (lab, shop) = after_a_first_night(12);
    shop.change(|stock| stock.broken = Some((2, Reply::status(404))));
    assert_eq!(changes(night(&lab, &shop, &[]).exits(0).says("it answered 404")), [""; 0]);
    assert_eq!(changes(night(&lab, &shop, &[]).exits(0)).len(), 8);
}

#[test]
fn a_night_without_a_required_field_or_a_page_without_its_key_changes_nothing() {
    let origin = Origin::start(&[A], |hit| {
        let (key, price) = (format!("<h2>{}</h2>", hit.number()?), "<b>5</b>");
        Some(Reply::html(match (hit.nth, hit.number()?) {
            (2, _) => key,
            (4, 0) => price.into(),
            _ => key + price,
        }))
    });
    let lab = Lab::quick(json!({}));
    lab.write("urls.txt", origin.urls(A, 3).join("\n"));
    let options = "crawl --from urls.txt --depth 0 --name a --changed-since previous --key n --require price \
                   --field n=css:h2 --field price=css:b -o -";
    let night = |exit| changes(lab.run(&Vec::from_iter(options.split_whitespace())).exits(exit)).len();
    assert_eq!([0, 3, 0, 0].map(night), [3, 3, 0, 0]);
}
