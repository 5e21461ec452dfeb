//! A service's log, off a terminal and on one.

use super::collector::Collector;
use crate::support::lab::MOSEY;
use crate::support::prelude::*;
use crate::support::process::Process;

#[test]
fn off_a_terminal_each_line_is_json_with_the_trace_id_and_no_secret() {
    let origin = Origin::start(&[A], |hit| hit.is_page().then(|| Reply::status(500)));
    let collector = Collector::start("http/protobuf");
    let mut fleet = Fleet::idle(json!({ "retry": { "transient": { "base": "50ms", "attempts": 2 } } }));
    fleet.set_variable("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.endpoint);
    fleet.add(1, 1);
    let job = fleet.enqueue(&[origin.url(A, "/p?api_key=hunter2")], &[]);
    let trace_id = fleet.finish(&job).remove(0).trace_id.unwrap();
    wait_until("the failure in the log", PATIENCE, || fleet.workers[0].stderr().contains("failed:"));

    let log = fleet.schedulers[0].stderr() + &fleet.workers[0].stderr();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let of_url: Vec<_> =
        lines.iter().filter(|line| line["trace_id"] == trace_id && line["job"] == job).collect();
    assert_eq!(
        [&of_url[0]["class"], &of_url[1]["reason"], &of_url[1]["level"]],
        ["transient", "server_error", "WARN"]
    );
    assert!(!log.contains("hunter2") && lines.iter().all(|line| line["timestamp"].is_string()), "{log}");
}

#[test]
fn on_a_terminal_the_lines_are_for_people() {
    let fleet = Fleet::idle(json!({}));
    let worker =
        Process::spawn(fleet.command("script", &["-qfc", &format!("exec {MOSEY} worker"), "/dev/null"]));
    wait_until("the first line", PATIENCE, || worker.stdout().contains("INFO worker starting in namespace"));
    assert!(!worker.stdout().contains('{'), "{}", worker.stdout());
}
