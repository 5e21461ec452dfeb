//! Each shard's health.

use super::{dashboard, listening};
use crate::support::cluster::Cluster;
use crate::support::prelude::*;

#[test]
fn the_shards_of_a_master_that_hangs_or_dies_are_shown_as_down_until_it_is_back() {
    let mut cluster = Cluster::start();
    let fleet = listening(json!({ "redis": cluster.url(), "fetch": { "timeout": "2s" } })).with(1, 0);
    let namespace = fleet.setting("namespace");
    let mut page = dashboard(&fleet);
    page.await_text("#shards", "17 of 17 up");
    let victim =
        cluster.masters().into_iter().find(|master| *master != cluster.master_of(&namespace)).unwrap();
    let replica = cluster.replica_of(victim);
    let layout = mosey_model::Layout::ON_A_CLUSTER;
    let expected: Vec<_> = layout
        .all()
        .map(|shard| (shard, cluster.master_of(&mosey_frontier::hash_tag(&namespace, layout, shard))))
        .filter(|(_, master)| *master == victim)
        .map(|(shard, _)| format!("{shard} down"))
        .collect();
    let shown_as_down = "[...document.querySelectorAll('#shards [data-tone=bad]')].map(e => e.innerText)";

    cluster.nodes[replica].kill();
    cluster.nodes[victim].process.signal(Signal::STOP);
    wait_until("its shards to be shown as down", PATIENCE, || page.eval(shown_as_down) == json!(expected));

    cluster.nodes[victim].kill();
    page.await_text("#obstacles", "Redis does not answer for shards");
    wait_until("its shards to be shown as down", PATIENCE, || page.eval(shown_as_down) == json!(expected));

    cluster.nodes[victim].revive();
    page.await_text("#shards", "17 of 17 up");
}
