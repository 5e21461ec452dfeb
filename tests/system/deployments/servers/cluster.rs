//! A Redis Cluster of three masters. The first holds the test's namespace, and has a replica.

use super::certificate::Certificate;
use super::node::{self, Node};
use crate::deployments::{ENCODED_PASSWORD, PASSWORD};
use crate::support::prelude::*;
use crate::support::{ports, turns};

pub(crate) struct Cluster {
    pub(crate) masters: [Node; 3],
    pub(crate) replica: Node,
    scheme: &'static str,
}

impl Cluster {
    pub(crate) fn start(tls: Option<&Certificate>) -> Self {
        turns::take();
        let bus_ports = [(); 4].map(|()| ports::free());
        let nodes = bus_ports.map(|port| {
            Node::start(tls, &format!("cluster-enabled yes\ncluster-port {port}\ncluster-node-timeout 2000"))
        });
        let slot: u16 = nodes[0].ask(&["CLUSTER", "KEYSLOT", &node::namespace()]);
        let mut shares = [(0, 5460), (5461, 10_922), (10_923, 16_383)];
        shares.sort_by_key(|&(first, last)| !(first..=last).contains(&slot));
        for (node, (first, last)) in nodes.iter().zip(shares) {
            node.ask::<()>(&["CLUSTER", "ADDSLOTSRANGE", &first.to_string(), &last.to_string()]);
        }
        let (port, bus_port) = (nodes[0].port.to_string(), bus_ports[0].to_string());
        for node in &nodes[1..] {
            node.ask::<()>(&["CLUSTER", "MEET", "127.0.0.1", &port, &bus_port]);
        }
        for node in &nodes {
            node.await_reply(&["CLUSTER", "INFO"], "cluster_state:ok");
        }

        let [first, second, third, replica] = nodes;
        let id: String = first.ask(&["CLUSTER", "MYID"]);
        replica.ask::<()>(&["CLUSTER", "REPLICATE", &id]);
        replica.await_in_step();
        // A master votes only for a replica that it knows to be one.
        for voter in [&second, &third] {
            voter.await_reply(&["CLUSTER", "NODES"], &format!("slave {id}"));
        }
        Self {
            masters: [first, second, third],
            replica,
            scheme: if tls.is_some() { "rediss" } else { "redis" },
        }
    }

    /// As the user `mosey`. It does not name the replica.
    pub(crate) fn url(&self) -> String {
        format!("{}+cluster://mosey:{ENCODED_PASSWORD}@{}", self.scheme, node::addresses(&self.masters))
    }

    /// Hands the namespace's slot to the second master, one key at a time.
    pub(crate) fn move_the_namespace(&self) {
        let [from, to, _] = &self.masters;
        let slot = from.ask::<u16>(&["CLUSTER", "KEYSLOT", &node::namespace()]).to_string();
        let [from_id, to_id] = [from, to].map(|node| node.ask::<String>(&["CLUSTER", "MYID"]));
        to.ask::<()>(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &from_id]);
        from.ask::<()>(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &to_id]);
        let port = to.port.to_string();
        wait_until("the keys to move", PATIENCE, || {
            let keys: Vec<String> = from.ask(&["CLUSTER", "GETKEYSINSLOT", &slot, "1"]);
            for key in &keys {
                from.ask::<()>(&["MIGRATE", "127.0.0.1", &port, key, "0", "5000", "AUTH", PASSWORD]);
            }
            keys.is_empty()
        });
        for node in [to, from] {
            node.ask::<()>(&["CLUSTER", "SETSLOT", &slot, "NODE", &to_id]);
        }
    }
}
