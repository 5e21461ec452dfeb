//! One Redis process that asks for a password, and speaks TLS if it is given a certificate.

use redis::FromRedisValue;

use super::certificate::Certificate;
use crate::deployments::{ENCODED_PASSWORD, PASSWORD};
use crate::support::prelude::*;
use crate::support::redis::{Redis, ask};
use crate::support::{ports, servers};

/// The only one that the user `mosey` may touch. Each test has its own, since they share a broker.
pub(crate) fn namespace() -> String {
    thread_local!(static NAMESPACE: String = servers::fresh_namespace());
    NAMESPACE.with(String::clone)
}

fn documented_acl() -> String {
    let mut lines = include_str!("../../../../docs/servers.md").lines();
    let rules = lines.find_map(|line| line.strip_prefix("ACL SETUSER mosey on >PASSWORD ")).unwrap();
    rules.replace("mosey", &namespace())
}

pub(crate) struct Node {
    pub(crate) server: Redis,
    /// For mosey and for other nodes. With TLS, the test keeps the plain port to itself.
    pub(crate) port: u16,
}

impl Node {
    /// It has the default user and the user `mosey`, each with [`PASSWORD`].
    pub(crate) fn start(tls: Option<&Certificate>, settings: &str) -> Self {
        let logins = format!("masterauth {PASSWORD}\nuser mosey on >{PASSWORD} {}", documented_acl());
        Self::launch(tls, &format!("requirepass {PASSWORD}\n{logins}\n{settings}"), &[])
    }

    pub(super) fn launch(tls: Option<&Certificate>, settings: &str, flags: &[&str]) -> Self {
        let Some(certificate) = tls else {
            let server = Redis::start_with(settings, flags);
            return Self { port: server.port, server };
        };
        let (port, [authority, certificate, key]) = (ports::free(), certificate.paths());
        let settings = format!(
            "{settings}\ntls-port {port}\ntls-auth-clients no\ntls-replication yes\ntls-cluster yes\n\
             tls-ca-cert-file {authority:?}\ntls-cert-file {certificate:?}\ntls-key-file {key:?}"
        );
        Self { server: Redis::start_with(&settings, flags), port }
    }

    pub(crate) fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    #[track_caller]
    pub(crate) fn ask<T: FromRedisValue>(&self, words: &[&str]) -> T {
        ask(&format!("redis://:{ENCODED_PASSWORD}@127.0.0.1:{}", self.server.port), words).unwrap()
    }

    #[track_caller]
    pub(crate) fn await_reply(&self, words: &[&str], wanted: &str) {
        wait_until(wanted, PATIENCE, || self.ask::<String>(words).contains(wanted));
    }

    pub(crate) fn await_in_step(&self) {
        self.await_reply(&["INFO", "replication"], "master_link_status:up");
    }

    /// Returns the last moment at which it was seen to be a replica still.
    #[track_caller]
    pub(crate) fn await_promotion(&self) -> f64 {
        let mut not_yet = None;
        wait_until("the replica to be promoted", PATIENCE, || {
            let asked = now();
            // A sentinel cuts off the clients of the replica that it promotes.
            let url = format!("redis://:{ENCODED_PASSWORD}@127.0.0.1:{}", self.server.port);
            let Ok::<String, _>(info) = ask(&url, &["INFO", "replication"]) else { return false };
            let promoted = info.contains("role:master");
            not_yet = if promoted { not_yet } else { Some(asked) };
            promoted
        });
        not_yet.expect("it was promoted before it was watched")
    }
}

pub(super) fn addresses<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> String {
    nodes.into_iter().map(Node::address).collect::<Vec<_>>().join(",")
}
