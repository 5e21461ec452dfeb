//! The dashboard, in a real browser.

mod browser;
mod controls;
mod login;
mod safety;
mod watching;

use self::browser::Browser;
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
