//! The names that the last release showed its users. `interface.txt` has one on each line, and today's
//! binary must still have them all.

use std::collections::BTreeSet;

use mosey_runtime::settings;
use regex::Regex;

use super::{golden, read_golden};
use crate::support::http::Request;
use crate::support::ports;
use crate::support::prelude::*;

const OPERATOR_KEY: &str = "an-operator-key-for-this-test";

/// The released lines of these kinds that `today` lacks.
fn missing(kinds: &[&str], today: &BTreeSet<String>) -> Vec<String> {
    let released = read_golden("release-d569a9b/interface.txt");
    let of_kinds: Vec<_> =
        released.lines().filter(|line| kinds.contains(&line.split(' ').next().unwrap())).collect();
    assert!(!of_kinds.is_empty(), "the release had none of {kinds:?}");
    of_kinds.into_iter().filter(|line| !today.contains(*line)).map(String::from).collect()
}

#[track_caller]
fn assert_kept(kinds: &[&str], today: &BTreeSet<String>) {
    assert_eq!(missing(kinds, today), [""; 0], "these have gone since the release");
}

fn captures<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    let pattern = Regex::new(pattern).unwrap();
    pattern.captures_iter(text).map(|found| found.get(1).unwrap().as_str()).collect()
}

fn names(object: &Value) -> impl Iterator<Item = &str> {
    object.as_object().into_iter().flat_map(|object| object.keys().map(String::as_str))
}

fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

fn read_help(lab: &Lab, command: &[&str], today: &mut BTreeSet<String>) {
    let help = lab.ok(&[command, &["-h"]].concat());
    let line = |kind: &str, name: &str| [&[kind], command, &[name]].concat().join(" ");
    let flags = [r"(?m)^  (-\w), ", r"(?m)^  (?:-\w, |    )(--[\w-]+)"].map(|flag| captures(flag, &help));
    today.extend(flags.concat().iter().map(|flag| line("flag", flag)));
    for values in captures(r"\[possible\s+values:\s+([^\]]*)\]", &help) {
        today.extend(values.split(',').map(|value| line("value", value.trim())));
    }
    for list in captures(r"(?s)Commands:\n(.*?)\n\n", &help) {
        for name in captures(r"(?m)^  (\w+)", list).into_iter().filter(|name| *name != "help") {
            today.insert(line("command", name));
            read_help(lab, &[command, &[name]].concat(), today);
        }
    }
}

#[test]
fn every_released_command_and_flag_is_still_there() {
    let mut today = BTreeSet::new();
    read_help(&Lab::bare(), &[], &mut today);
    assert_kept(&["command", "flag", "value"], &today);

    today.remove("flag export --follow");
    assert_eq!(missing(&["flag"], &today), ["flag export --follow"]);
}

#[test]
fn every_released_setting_is_still_read() {
    settings::load(Some(&golden("release-d569a9b/settings.toml")), std::iter::empty()).unwrap();
}

#[test]
fn the_exit_statuses_mean_what_they_did() {
    let origin = Origin::start(&[A], |hit| (hit.path == "/broken").then(|| Reply::status(500)));
    let lab = Lab::quick(json!({ "retry": { "transient": { "attempts": 1 } } }));
    lab.run(&["crawl", &origin.url(A, "/")]).exits(0);
    lab.run(&["status", "01900000-0000-7000-8000-000000000001"]).exits(1);
    lab.run(&["crawl", "--depth", "deep", &origin.url(A, "/")]).exits(2);
    lab.run(&["--config", &lab.variant(json!({ "no_such_setting": 1 })), "status"]).exits(2);
    lab.run(&["crawl", &origin.url(A, "/"), &origin.url(A, "/broken")]).exits(3);
}

fn read_openapi(document: &Value, today: &mut BTreeSet<String>) {
    for path in names(&document["paths"]) {
        for method in names(&document["paths"][path]) {
            today.insert(format!("route {method} {path}"));
            for parameter in items(&document["paths"][path][method]["parameters"]) {
                today.insert(format!("parameter {method} {path} {}", parameter["name"].as_str().unwrap()));
            }
        }
    }
    let schemas = &document["components"]["schemas"];
    for name in names(schemas) {
        for part in items(&schemas[name]["allOf"]).iter().chain([&schemas[name]]) {
            let members =
                names(&part["properties"]).chain(items(&part["enum"]).iter().flat_map(Value::as_str));
            today.extend(members.map(|member| format!("schema {name} {member}")));
        }
    }
}

#[test]
fn every_released_route_field_and_metric_is_still_there() {
    let origin = Origin::plain(&[A]);
    let url = origin.url(A, "/");
    let listeners = [("scheduler", ports::free()), ("worker", ports::free())];
    let [api, worker] = listeners.map(|(_, port)| port);
    let fleet = Fleet::idle(json!({
        "api": { "listen": format!("127.0.0.1:{api}"), "operator_key": OPERATOR_KEY, "ip_limit": "1/1h" },
        "worker": { "listen": format!("127.0.0.1:{worker}") },
    }))
    .with(1, 1);
    let get =
        |port, path: &str| Request::get(port, path).header(&format!("X-API-Key: {OPERATOR_KEY}")).send();
    let mut today = BTreeSet::new();

    read_openapi(&get(api, "/openapi.json").json(), &mut today);

    let job = fleet.job(std::slice::from_ref(&url), &[]);
    let key = fleet.ok(&["key", "create", "ann", "--tier", "pro"]);
    today.extend(names(&fleet.rows(&[&job])[0]).map(|field| format!("field export {field}")));
    let sheet = fleet.ok(&["export", &job, "--format", "csv"]);
    let headings = sheet.lines().next().unwrap().trim_start_matches('\u{feff}');
    today.extend(headings.split(',').map(|column| format!("column export {column}")));
    for (name, command) in [
        ("status", &["status"][..]),
        ("status-job", &["status", &job]),
        ("jobs", &["jobs"]),
        ("why", &["why", &url]),
        ("audit", &["audit", A]),
        ("domain-show", &["domain", "show", A]),
        ("key-list", &["key", "list"]),
    ] {
        let output = fleet.json(command);
        let object = items(&output).first().unwrap_or(&output);
        today.extend(names(object).map(|field| format!("field {name} {field}")));
    }

    // Two of the metrics appear only with their first event.
    fleet.ok(&["key", "webhook", "ann", &origin.url(A, "/hook")]);
    let submit = Request::new("POST", api, "/api/jobs").header(&format!("X-API-Key: {key}"));
    submit.body(json!({ "urls": [url] })).send().expect(202);
    assert_eq!([(); 2].map(|()| Request::get(api, "/me/usage").send().status), [401, 429]);
    wait_until("a webhook", PATIENCE, || get(api, "/metrics").text().contains("mosey_webhooks"));
    for (role, port) in listeners {
        let metrics = get(port, "/metrics").text();
        today.extend(
            captures(r"(?m)^# TYPE (.*)", &metrics).iter().map(|name| format!("metric {role} {name}")),
        );
        let pages = ["/", "/healthz", "/readyz", "/metrics", "/openapi.json"];
        let served = pages.into_iter().filter(|path| get(port, path).status == 200);
        today.extend(served.map(|path| format!("page {role} {path}")));
    }

    assert_kept(&["route", "parameter", "schema", "field", "column", "metric", "page"], &today);
}
