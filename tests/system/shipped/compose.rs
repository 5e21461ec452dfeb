//! docker-compose.yml, as Compose itself reads it.

use std::fs;

use mosey_model::text::parse_duration;

use super::stack::{Container, Stack};
use super::{drain_seconds, drill, image, items, text, tool};
use crate::support::prelude::*;
use crate::support::process;

fn services() -> serde_json::Map<String, Value> {
    let args = [
        "-f",
        "docker-compose.yml",
        "--env-file",
        "/dev/null",
        "--profile",
        "browser",
        "config",
        "--format",
        "json",
    ];
    let project: Value = serde_json::from_str(&tool("docker-compose", &args)).unwrap();
    project["services"].as_object().unwrap().clone()
}

fn container(name: &str) -> Container {
    let service = &services()[name];
    // `config` leaves dollar signs escaped.
    let words = |list| items(list).map(|word| text(word).replace("$$", "$")).collect::<Vec<_>>();
    let mut container = Container { name: name.into(), ..Container::default() };
    container.command = match name {
        // These images have their own.
        "rabbitmq" => vec!["rabbitmq-server".into()],
        "prometheus" => vec!["prometheus".into()],
        _ => words(&service["entrypoint"]),
    };
    container.command.extend(words(&service["command"]));
    container.probe = words(&service["healthcheck"]["test"]).into_iter().skip(1).collect();
    let variables = service["environment"].as_object().into_iter().flatten();
    container.env = variables.map(|(name, value)| (name.clone(), text(value))).collect();
    for mount in items(&service["volumes"]).filter(|mount| mount["source"].is_string()) {
        let (target, source) = (text(&mount["target"]), text(&mount["source"]));
        if mount["type"] == "bind" {
            container.files.push((target, fs::read_to_string(source).unwrap()));
        } else {
            container.volumes.push((target, source));
        }
    }
    container
}

fn run_keygen(stack: &Stack) -> String {
    let keygen = container("keygen");
    process::run(stack.place(&keygen, 0).command(&keygen.command)).exits(0);
    fs::read_to_string(stack.volume("keys").join("operator")).unwrap().trim().into()
}

#[test]
fn images_are_pinned_services_are_checked_and_ports_stay_on_loopback() {
    for (name, service) in services() {
        if service["build"].is_null() {
            image::assert_pinned(&text(&service["image"]));
        }
        assert!(name == "keygen" || service["healthcheck"]["test"][0] == "CMD", "{name}");
        assert!(items(&service["ports"]).all(|port| port["host_ip"] == "127.0.0.1"), "{name}");
    }
}

#[test]
fn workers_can_be_scaled_and_members_are_reachable_and_have_time_to_drain() {
    let services = services();
    assert!(services["worker"]["ports"].is_null() && services["worker"]["container_name"].is_null());
    for (name, listen) in [("scheduler", "MOSEY_API__LISTEN"), ("worker", "MOSEY_WORKER__LISTEN")] {
        assert!(text(&services[name]["environment"][listen]).starts_with("0.0.0.0:"), "{name}");
        let grace = parse_duration(&text(&services[name]["stop_grace_period"])).unwrap();
        assert!(grace.as_secs() > drain_seconds(), "{name}");
    }
}

#[test]
fn each_installation_makes_its_own_key_and_keeps_it() {
    let (one, other) = (Stack::new(0), Stack::new(0));
    let key = run_keygen(&one);

    assert_eq!(key.len(), 48, "{key}");
    assert_eq!(run_keygen(&one), key);
    assert_ne!(run_keygen(&other), key);
}

#[test]
fn the_services_make_a_working_fleet_that_sends_traces() {
    let jaeger =
        Origin::start(&["127.0.0.1"], |_| Some(Reply::raw("HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n")));
    let stack = Stack::new(jaeger.port);

    drill::run(&stack, container, &run_keygen(&stack));

    assert!(!jaeger.at("/v1/traces").is_empty());
}
