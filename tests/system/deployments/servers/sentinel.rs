//! A master, its replica, and three sentinels that know the master as `main`.

use std::collections::HashMap;

use super::certificate::Certificate;
use super::node::{self, Node};
use crate::deployments::{ENCODED_PASSWORD, PASSWORD};
use crate::support::prelude::*;
use crate::support::turns;

pub(crate) struct Watched {
    pub(crate) sentinels: [Node; 3],
    pub(crate) master: Node,
    pub(crate) replica: Node,
    scheme: &'static str,
}

impl Watched {
    pub(crate) fn start(tls: Option<&Certificate>) -> Self {
        turns::take();
        let master = Node::start(tls, "");
        let replica = Node::start(tls, &format!("replicaof 127.0.0.1 {}", master.port));
        replica.await_in_step();
        let settings = format!(
            "requirepass {PASSWORD}\nsentinel monitor main 127.0.0.1 {} 2\nsentinel auth-pass main {PASSWORD}\n\
             sentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 5000",
            master.port
        );
        let sentinels = [(); 3].map(|()| Node::launch(tls, &settings, &["--sentinel"]));
        for sentinel in &sentinels {
            wait_until("the sentinels to meet", PATIENCE, || {
                let known: HashMap<String, String> = sentinel.ask(&["SENTINEL", "MASTER", "main"]);
                known["num-slaves"] == "1" && known["num-other-sentinels"] == "2"
            });
        }
        Self { sentinels, master, replica, scheme: if tls.is_some() { "rediss" } else { "redis" } }
    }

    /// Waits until a majority names the replica, and returns the last moment before its promotion.
    #[track_caller]
    pub(crate) fn await_failover(&self) -> f64 {
        let not_yet = self.replica.await_promotion();
        wait_until("the sentinels to name the new master", PATIENCE, || {
            self.sentinels[1..].iter().all(|sentinel| {
                let (_, port): (String, u16) = sentinel.ask(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main"]);
                port == self.replica.port
            })
        });
        not_yet
    }

    /// As the user `mosey`, in database 3.
    pub(crate) fn url(&self) -> String {
        let (scheme, sentinels) = (self.scheme, node::addresses(&self.sentinels));
        format!(
            "{scheme}+sentinel://mosey:{ENCODED_PASSWORD}@{sentinels}/main/3?sentinel_password={ENCODED_PASSWORD}"
        )
    }
}
