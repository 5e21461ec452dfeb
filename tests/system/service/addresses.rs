//! Many names on one server, and its owner who writes in.

use crate::support::prelude::*;

/// Names on `A`, and one on `B`.
fn settings(count: usize, more: Value) -> (Vec<String>, Value) {
    let names = Vec::from_iter((0..count).map(|n| format!("shop{n}.test")));
    let mut hosts = Value::from_iter(names.iter().map(|name| (name, A)));
    hosts["other.test"] = B.into();
    (names, crate::support::settings::merged(json!({ "network": { "hosts": hosts } }), more))
}

#[test]
fn the_names_on_one_address_share_a_budget_across_shards_and_beside_a_shared_one() {
    let origin = Origin::plain(&[A]);
    let domains = json!({ "shop0.test": { "rate": 2 }, "shop1.test": { "share": "shop0.test" } });
    let (names, settings) =
        settings(8, json!({ "shards": 4, "address_budget": { "rate": 10 }, "domains": domains }));
    let fleet = Fleet::idle(settings).with(1, 2);
    let urls = Vec::from_iter(names.iter().flat_map(|name| origin.urls(name, 4)));
    let job = fleet.enqueue(&urls, &[]);

    assert_all_fetched(&fleet.finish(&job), &urls);
    assert_within_budget(&origin.hits(), 10.0, 2, 100);
    assert_within_budget(&origin.hits_where(|hit| names[..2].contains(&hit.host)), 2.0, 1, 10);
    assert!(fleet.rows(&[&job]).iter().all(|record| record["address"] == A));
}

#[test]
fn an_address_is_audited_and_blocked_with_every_name_at_it() {
    let origin = Origin::plain(&[A, B]);
    let (names, settings) = settings(3, json!({ "shards": 4, "budget": { "rate": 100 } }));
    let fleet = Fleet::idle(settings).with(1, 1);
    let urls = |path| {
        Vec::from_iter(
            names.iter().map(String::as_str).chain(["other.test"]).map(|name| origin.url(name, path)),
        )
    };
    fleet.crawl(&urls("/early?token=hush"), &[]);
    let between = jiff::Timestamp::now().to_string();
    fleet.crawl(&urls("/late"), &[]);

    let listed = |more: &[&str]| fleet.ok(&[&["audit", A, "--requests"], more].concat());
    let all = listed(&[]);
    assert_eq!(all.lines().count(), origin.hits_where(|hit| names.contains(&hit.host)).len());
    assert!(
        all.contains(&origin.url(&names[2], "/early?token=REDACTED")) && !all.contains("other.test"),
        "{all}"
    );
    let [before, after] = ["--until", "--since"].map(|flag| listed(&[flag, &between]));
    assert_eq!(
        [before.matches("/early").count(), after.matches("/late").count(), after.lines().count()],
        [3; 3]
    );
    let audit = fleet.json(&["audit", A]);
    assert_eq!((&audit["domains"][&names[0]], &audit["over_budget"]), (&json!(3), &json!(0)));
    fleet.run(&["audit", A, "--until", "3d"]).exits(2).says("give an earlier --since");

    fleet.ok(&["domain", "block", A]);
    let records = fleet.crawl(&urls("/never"), &[]);
    assert_eq!(records.iter().filter(|record| record.reason.as_deref() == Some("blocked")).count(), 3);
    assert_eq!(Vec::from_iter(origin.at("/never").iter().map(|hit| &hit.host)), ["other.test"]);
}
