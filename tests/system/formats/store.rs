//! The store. The golden one holds a crawl of a small site on loopback.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use mosey_store::standing::{Feed, Run, Schedule, Seeds, Standing, Stream};
use mosey_store::{Store, StoreAddress};

use super::{assert_golden, copy_golden, golden};
use crate::support::prelude::*;

fn with_golden_store(version: u32) -> Lab {
    let lab = Lab::new(json!({}));
    copy_golden(&format!("store-{version}"), &lab.store());
    lab
}

/// The path to each field.
fn fields(value: &Value, path: &str, into: &mut BTreeSet<String>) {
    into.insert(path.into());
    match value {
        Value::Object(object) => {
            object.iter().for_each(|(name, value)| fields(value, &format!("{path}.{name}"), into))
        }
        Value::Array(items) => items.iter().for_each(|item| fields(item, path, into)),
        _ => {}
    }
}

/// The names of a store's files with their digits left out, and the fields in each.
fn shape(folder: &Path, name: &str, into: &mut BTreeSet<String>) {
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let own = entry.file_name().into_string().unwrap();
        let id_length = own.find(|c: char| !c.is_ascii_hexdigit() && !"-T".contains(c)).unwrap_or(own.len());
        let name = format!("{name}/{}", if id_length > 8 { &own[id_length..] } else { &own });
        let text = match own.split_once('.').map(|(_, ending)| ending) {
            None => {
                shape(&entry.path(), &name, into);
                continue;
            }
            Some("json") => fs::read_to_string(entry.path()).unwrap(),
            Some("jsonl.gz") => {
                std::io::read_to_string(flate2::read::GzDecoder::new(fs::File::open(entry.path()).unwrap()))
                    .unwrap()
            }
            Some("warc.gz") => "null".into(),
            Some(_) => continue,
        };
        serde_json::Deserializer::from_str(&text)
            .into_iter()
            .for_each(|value| fields(&value.unwrap(), &name, into));
    }
}

#[test]
fn a_store_of_every_version_opens_whole() {
    for version in [1, 2] {
        assert_opens_whole(&with_golden_store(version));
    }
}

fn assert_opens_whole(lab: &Lab) {
    let job = fs::read_dir(lab.store().join("jobs"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .file_name()
        .into_string()
        .unwrap();
    let records = lab.export(&job);
    let verdicts: Vec<_> = records.iter().map(|record| record.verdict()).collect();
    assert_eq!(verdicts, ["fetched: 200", "skipped: robots", "fetched: 404"]);
    assert_eq!(
        lab.ok(&["cat", &job, &records[0].url]),
        "<title>Home</title><a href=private>1</a><a href=gone>2</a>"
    );
    assert_eq!((&lab.status(&job)["state"], &lab.status(&job)["skipped"]), (&json!("done"), &json!(1)));
    assert!(fs::read_to_string(lab.store().join("store.json")).unwrap().contains(r#""version": 2"#));
    assert_eq!(
        lab.json(&["audit", "127.0.0.1", "--since", "100years"])["results"],
        json!({ "200": 2, "404": 1 })
    );
}

#[test]
fn a_store_is_written_as_in_version_2() {
    let origin = Origin::start(&[A], |hit| match hit.path.as_str() {
        "/robots.txt" => Some(Reply::text("User-agent: *\nDisallow: /private")),
        _ => Some(Reply::links(["private", "gone"])),
    });
    let lab = Lab::quick(json!({}));
    lab.crawl(&[origin.url(A, "/")], &[]);
    let [written, expected] = [lab.store(), golden("store-2")].map(|store| {
        let mut found = BTreeSet::new();
        shape(&store, "", &mut found);
        found
    });
    assert_eq!(written, expected);
}

#[test]
fn a_newer_store_is_refused_by_name() {
    let lab = with_golden_store(2);
    fs::write(lab.store().join("store.json"), r#"{"version": 3}"#).unwrap();
    for command in [&["export"][..], &["crawl", "http://127.0.0.1:1/"]] {
        lab.run(command).exits(1).says("mosey-data has format version 3");
    }
}

#[test]
fn schedules_streams_and_feeds_are_read_and_written_as_in_version_2() {
    async fn assert_comes_back<T: Standing>(lab: &Lab, golden: &Value) {
        let store = Store::at(&StoreAddress::Folder(lab.store())).unwrap();
        let folder = lab.store().join(T::FOLDER).join("fleet");
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("old.json"), golden[T::FOLDER].to_string()).unwrap();
        let read: T = store.definition("fleet", "old").await.unwrap().unwrap();
        assert!(store.define("fleet", "new", &read).await.unwrap());
        let written: Value = serde_json::from_slice(&fs::read(folder.join("new.json")).unwrap()).unwrap();
        assert_eq!(written, golden[T::FOLDER]);
    }
    let (lab, golden) = (with_golden_store(2), super::read_golden("standing-2.json").parse().unwrap());
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        assert_comes_back::<Schedule>(&lab, &golden).await;
        assert_comes_back::<Seeds>(&lab, &golden).await;
        assert_comes_back::<Run>(&lab, &golden).await;
        assert_comes_back::<Stream>(&lab, &golden).await;
        assert_comes_back::<Feed>(&lab, &golden).await;
    });
}

#[test]
fn an_order_is_read_and_written_as_in_version_2() {
    let lab = with_golden_store(2);
    let store = Store::at(&StoreAddress::Folder(lab.store())).unwrap();
    let path = |number: u32| lab.store().join(format!("orders/fleet/{number:012}.json"));
    fs::create_dir_all(path(1).parent().unwrap()).unwrap();
    copy_golden("order-2.json", &path(1));

    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let entry = store.order_entry("fleet", 1).await.unwrap().unwrap();
        assert_eq!(entry.domains[0].1.blocked.as_deref(), Some("the owner asked"));
        assert!(store.append_order("fleet", 2, entry).await.unwrap());
        assert!(!store.append_order("fleet", 2, Default::default()).await.unwrap());
    });
    assert_golden("order-2.json", &(fs::read_to_string(path(2)).unwrap() + "\n"));
}
