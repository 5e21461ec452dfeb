//! What a tenant is told unasked.

use super::serving;
use crate::support::prelude::*;
use crate::support::process;

/// By the Standard Webhooks project's own library.
fn verify(lab: &Lab, secret: &str, hit: &Hit) {
    let script = "import json, sys, standardwebhooks as w; w.Webhook(sys.argv[1]).verify(sys.argv[2], json.loads(sys.argv[3]))";
    let (python, headers) = (process::tool("clients", "python"), json!(*hit.headers).to_string());
    process::run(lab.command(python.to_str().unwrap(), &["-c", script, secret, &hit.body, &headers]))
        .exits(0);
}

#[test]
fn a_jobs_end_is_signed_and_tried_again_across_a_restart() {
    let origin = Origin::start(&[A], |hit| {
        (hit.path == "/hook").then(|| Reply::status(if hit.nth == 1 { 500 } else { 204 }))
    });
    let (mut fleet, client) = serving(json!({}), json!({}), 1);
    let secret = fleet.ok(&["key", "webhook", "one", &origin.url(A, "/hook")]);
    let job = client.start(json!({ "urls": origin.urls(A, 2) }));
    wait_until("the first attempt", PATIENCE, || fleet.schedulers[0].stderr().contains("webhook_failed"));
    fleet.schedulers[0].kill();
    fleet.schedulers[0].start();
    wait_until("the second attempt", PATIENCE, || origin.at("/hook").len() == 2);

    let hooks = origin.at("/hook");
    verify(&fleet, &secret, &hooks[1]);
    assert_eq!(hooks[0].headers["webhook-id"], hooks[1].headers["webhook-id"]);
    let event: Value = serde_json::from_str(&hooks[1].body).unwrap();
    assert_eq!(
        (&event["type"], &event["data"]["id"], &event["data"]["fetched"]),
        (&json!("job.ended"), &json!(job), &json!(2))
    );
}

#[test]
fn the_quota_warning_passes_the_address_guard_only_where_that_allows_it() {
    let origin = Origin::plain(&[A, B]);
    let network = json!({ "network": { "allow": [A], "hosts": { "inside.example.com": B } } });
    let (fleet, one) = serving(json!({ "limit": "10/1h" }), network, 0);
    for (name, host, client) in [("two", "inside.example.com", one.named(&fleet, "two")), ("one", A, one)] {
        fleet.ok(&["key", "webhook", name, &origin.url(host, "/hook")]);
        client.start(json!({ "urls": origin.urls(A, 8) }));
    }
    wait_until("both attempts", PATIENCE, || {
        origin.count() == 1 && fleet.schedulers[0].stderr().contains("is private")
    });
    assert!(origin.on(A)[0].body.contains("quota.warning") && origin.connections() == 1);
}
