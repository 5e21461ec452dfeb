//! 500 rendered pages, beside Playwright on the same Chromium: `cargo bench --bench render`.

#![allow(clippy::unwrap_used, reason = "a panic is how a benchmark fails")]

#[expect(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
#[path = "../system/support/mod.rs"]
mod support;

use crate::support::prelude::*;
use crate::support::process::{self, Process, descendants};

const PAGES: usize = 500;
const TABS: usize = 4;

fn site(hit: &Hit) -> Option<Reply> {
    let script = "fetch('/data' + location.pathname).then(reply => reply.json()).then(items => list.innerHTML = items.map(item => `<li>item ${item}`).join(''))";
    let lasting = |kind, body| Reply::of(kind, body).header("cache-control", "max-age=3600");
    match hit.path.split('/').nth(1)? {
        "p" => Some(Reply::html(
            "<!doctype html><link rel=stylesheet href=/app.css><ul id=list></ul><script src=/app.js></script>",
        )),
        "app.js" => Some(lasting("text/javascript", script)),
        "app.css" => Some(lasting("text/css", "li { color: teal }")),
        "data" => Some(Reply::of("application/json", json!(Vec::from_iter(0..20)).to_string())),
        _ => None,
    }
}

/// In MB, with each shared page counted once.
fn memory(process: &Process) -> u64 {
    let own = |pid: rustix::process::Pid| {
        let usage = std::fs::read_to_string(format!("/proc/{}/smaps_rollup", pid.as_raw_nonzero())).ok()?;
        usage.split_once("Pss:")?.1.split_whitespace().next()?.parse::<u64>().ok()
    };
    descendants(process.pid())
        .into_iter()
        .map(|(pid, _)| pid)
        .chain([process.pid()])
        .filter_map(own)
        .sum::<u64>()
        / 1000
}

fn measure(name: &str, command: impl FnOnce(&Lab, &str) -> Process) -> Lab {
    let origin = Origin::start(&[A], site);
    let lab = Lab::new(json!({ "budget": { "rate": 10_000 }, "browser": { "tabs": TABS } }));
    let (began, mut process) = (now(), command(&lab, &lab.list(&origin.urls(A, PAGES))));
    let rendered = || origin.hits_where(|hit| hit.path.starts_with("/data")).len();
    let sizes = [100, 200, 300, 400, 490].map(|pages| {
        wait_until("the next hundred pages", 10.0 * PATIENCE, || rendered() >= pages || !process.is_alive());
        memory(&process).to_string()
    });
    process.wait(PATIENCE).exits(0);
    assert_eq!(rendered(), PAGES);
    println!("| {name} | {:.1} | {} |", PAGES as f64 / (now() - began), sizes.join(", "));
    lab
}

fn main() {
    let root = env!("CARGO_MANIFEST_DIR");
    assert!(
        process::command(format!("{root}/scripts/python-tools"))
            .arg("playwright")
            .status()
            .unwrap()
            .success()
    );
    println!("| | Pages a second | MB after 100, 200, 300, 400 and 490 pages |\n|---|---|---|");
    let lab = measure("mosey", |lab, list| lab.spawn(&["crawl", "--from", list, "--mode", "javascript"]));
    assert_eq!(lab.ok(&["export", "--body", "text"]).matches("item 19").count(), PAGES);
    measure("Playwright", |lab, list| {
        let (python, chromium) = (process::tool("playwright", "python"), process::installed("chromium"));
        let args = [
            &format!("{root}/tests/benchmarks/peers/render.py"),
            chromium.to_str().unwrap(),
            &TABS.to_string(),
            list,
        ];
        Process::spawn(lab.command(python.to_str().unwrap(), &args))
    });
}
