//! Passwords, ACL users and TLS for a single Redis.

use super::servers::certificate::Certificate;
use super::servers::node::Node;
use super::{ENCODED_PASSWORD, assert_crawls, assert_refused, assert_waits, fleet_on};
use crate::faults::fleet;
use crate::support::prelude::*;

fn url(scheme: &str, user: &str, redis: &Node) -> String {
    format!("{scheme}://{user}:{ENCODED_PASSWORD}@{}", redis.address())
}

#[test]
fn a_password_may_hold_any_character_that_is_percent_encoded() {
    let redis = Node::start(None, "");

    assert_crawls(fleet_on(&url("redis", "", &redis)));
}

#[test]
fn the_documented_acl_is_enough_for_a_crawl_over_tls() {
    let certificate = Certificate::new();
    let redis = Node::start(Some(&certificate), "");
    let mut fleet = fleet_on(&url("rediss", "mosey", &redis));
    fleet.trust(&certificate.authority_pem);

    assert_crawls(fleet);

    let denials: Vec<redis::Value> = redis.ask(&["ACL", "LOG"]);
    assert_eq!(denials, []);
}

#[test]
fn a_wrong_or_missing_login_is_refused_and_not_shown() {
    let redis = Node::start(None, "");

    for login in ["", ":s3cret-wrong@", "mosey:s3cret-wrong@", "nobody:s3cret@"] {
        assert_refused(&fleet_on(&format!("redis://{login}{}", redis.address())), "refused the login");
    }
}

#[test]
fn a_user_who_may_not_touch_the_namespace_is_told_so() {
    let redis = Node::start(None, "");

    assert_refused(&fleet(json!({ "redis": url("redis", "mosey", &redis) })), "forbids");
}

#[test]
fn a_user_who_may_not_run_a_command_of_the_script_is_told_so() {
    let redis = Node::start(None, "");
    let fleet = fleet_on(&url("redis", "mosey", &redis));
    redis.ask::<()>(&["ACL", "SETUSER", "mosey", "-time"]);

    assert_refused(&fleet, "forbids");
}

#[test]
fn a_certificate_that_is_not_trusted_is_named_as_the_trouble() {
    let certificate = Certificate::new();
    let redis = Node::start(Some(&certificate), "");
    let mut fleet = fleet_on(&url("rediss", "mosey", &redis));
    fleet.trust(&Certificate::new().authority_pem);

    fleet.run(&["status"]).exits(1).says("certificate").says("SSL_CERT_FILE");
    assert_waits(&fleet, "SSL_CERT_FILE");
}
