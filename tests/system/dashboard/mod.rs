//! The dashboard, in a real browser.

mod browser;
mod controls;
mod job;
mod login;
mod lookup;
mod safety;
mod shards;
mod standing;
mod watching;

use self::browser::Browser;
use crate::support::http::Request;
use crate::support::prelude::*;
use crate::support::{ports, settings};

const KEY: &str = "a-key-for-the-tests";

/// No process yet. Its scheduler will serve the dashboard.
fn listening(settings: Value) -> Fleet {
    let listen = format!("127.0.0.1:{}", ports::free());
    Fleet::idle(settings::merged(json!({ "api": { "listen": listen } }), settings))
}

fn address(fleet: &Fleet) -> String {
    format!("http://{}/", fleet.settings["api"]["listen"].as_str().unwrap())
}

/// To a route under `/dashboard/`, with `KEY`.
fn request(fleet: &Fleet, method: &str, route: &str) -> Request {
    let host = fleet.settings["api"]["listen"].as_str().unwrap();
    let port = host.rsplit_once(':').unwrap().1.parse().unwrap();
    Request::new(method, port, &format!("/dashboard/{route}"))
        .header(&format!("Host: {host}\r\nX-API-Key: {KEY}\r\nContent-Type: application/json"))
}

/// The last one that its scheduler has printed.
fn printed_link(fleet: &Fleet) -> String {
    wait_until("a link that logs in", PATIENCE, || fleet.schedulers[0].stdout().ends_with('\n'));
    fleet.schedulers[0].stdout().split_whitespace().last().unwrap().into()
}

fn dashboard(fleet: &Fleet) -> Browser {
    let link = match fleet.settings["api"]["operator_key"].as_str() {
        Some(key) => format!("{}#key={key}", address(fleet)),
        None => printed_link(fleet),
    };
    let mut page = Browser::at(&link);
    page.await_text("#link", "live");
    page
}
