//! The commands in docs/tutorial.md, on a local copy of the site that they name.

use std::fs;
use std::path::Path;

use crate::support::prelude::*;

#[test]
fn it_leads_from_a_first_crawl_to_a_fleet() {
    let manual = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/test-manual/html");
    let origin = Origin::start(&[A], move |hit| {
        fs::read_to_string(manual.join(hit.path.strip_prefix("/docs/15/")?)).ok().map(Reply::html)
    });
    let text = include_str!("../../docs/tutorial.md")
        .replace("https://www.postgresql.org", &origin.url(A, ""))
        .replace("postgresql.org", A);
    let blocks = Vec::from_iter(text.split("```sh").skip(1).map(|block| block.split("```").next().unwrap()));
    // The test starts the fleet's processes itself, on servers of its own.
    let start = blocks.iter().position(|block| block.contains("mosey scheduler")).unwrap();
    let read = |lab: &Lab, name| fs::read_to_string(lab.path(name)).unwrap();

    let lab = Lab::bare();
    let said = lab.spawn_script(&blocks[..start].concat()).wait(PATIENCE).exits(0).says("24 fetched").text();
    assert!(said.contains("Over budget:       0"), "{said}");
    assert!(read(&lab, "commands.csv").contains("sql-commands.html,ABORT,abort the current transaction,"));
    assert!(lab.path(&format!("notes/{A}_{}/docs/15/tutorial-delete.md", origin.port)).exists());

    let fleet = Fleet::idle(json!({})).with(1, 2);
    fleet.write("records.jsonl", read(&lab, "records.jsonl"));
    fleet.spawn_script(&blocks[start + 1..].concat()).wait(PATIENCE).exits(0);
    let pages = read(&fleet, "pages.jsonl");
    assert!(pages.lines().count() == 24 && pages.contains("Rows can be removed from a table"), "{pages}");
}
