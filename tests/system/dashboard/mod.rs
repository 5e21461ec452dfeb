//! The dashboard, in a real browser.

mod browser;
mod controls;
mod safety;
mod watching;

use self::browser::Browser;
use crate::support::prelude::*;
use crate::support::{ports, settings};

/// No process yet. Its scheduler will serve the dashboard.
fn listening(settings: Value) -> Fleet {
    let listen = format!("127.0.0.1:{}", ports::free());
    Fleet::idle(settings::merged(json!({ "api": { "listen": listen } }), settings))
}

fn address(fleet: &Fleet) -> String {
    format!("http://{}/", fleet.settings["api"]["listen"].as_str().unwrap())
}

fn dashboard(fleet: &Fleet) -> Browser {
    let mut page = Browser::at(&address(fleet));
    page.await_text("#link", "live");
    page
}
