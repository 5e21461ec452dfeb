//! Orders to a running fleet, which take effect everywhere within two seconds.

mod domains;
mod jobs;

use crate::support::prelude::*;

const IN_FORCE_AFTER: f64 = 2.0;
const WATCHED_FOR: f64 = 2.0;

/// Gives an order, and returns the requests of a while after it must be in force.
#[track_caller]
fn hits_after(fleet: &Fleet, origin: &Origin, order: &[&str]) -> Vec<Hit> {
    fleet.ok(order);
    let from = now() + IN_FORCE_AFTER;
    hold(IN_FORCE_AFTER + WATCHED_FOR);
    between(&origin.hits(), from, from + WATCHED_FOR)
}

/// Gives an order after which a silent site must get requests again.
#[track_caller]
fn assert_restarts(fleet: &Fleet, origin: &Origin, host: &str, order: &[&str]) {
    let before = origin.on(host).len();
    fleet.ok(order);
    wait_until("requests to start again", IN_FORCE_AFTER, || origin.on(host).len() > before);
}
