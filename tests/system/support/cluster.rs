//! A private Redis Cluster of three masters, each with a replica.

use std::collections::BTreeSet;

use mosey_frontier::hash_tag;
use mosey_model::Layout;

use super::clock::{PATIENCE, wait_until};
use super::redis::{self, Redis};
use super::{ports, turns};

const SLOTS: [(u16, u16); 3] = [(0, 5460), (5461, 10_922), (10_923, 16_383)];

pub(crate) struct Cluster {
    /// At first, the masters and then their replicas.
    pub(crate) nodes: Vec<Redis>,
}

impl Cluster {
    pub(crate) fn start() -> Self {
        turns::take_two_cores();
        let bus_ports = [(); 6].map(|()| ports::free());
        let settings = "cluster-enabled yes\ncluster-node-timeout 2000\ncluster-require-full-coverage no\n\
                        cluster-allow-replica-migration no\ncluster-replica-validity-factor 0";
        let nodes =
            bus_ports.iter().map(|port| Redis::start_with(&format!("{settings}\ncluster-port {port}"), &[]));
        let cluster = Self { nodes: nodes.collect() };
        for (node, (first, last)) in cluster.nodes.iter().zip(SLOTS) {
            node.ask::<()>(&["CLUSTER", "ADDSLOTSRANGE", &first.to_string(), &last.to_string()]);
        }
        let (port, bus_port) = (cluster.nodes[0].port.to_string(), bus_ports[0].to_string());
        cluster.nodes[1..]
            .iter()
            .for_each(|node| node.ask(&["CLUSTER", "MEET", "127.0.0.1", &port, &bus_port]));
        for master in 0..3 {
            let replicate = ["CLUSTER", "REPLICATE", &cluster.id(master)];
            wait_until("a replica to meet its master", PATIENCE, || {
                redis::ask::<()>(&cluster.nodes[master + 3].url(), &replicate).is_ok()
            });
        }
        cluster.await_whole();
        cluster
    }

    pub(crate) fn url(&self) -> String {
        let addresses: Vec<_> = self.nodes.iter().map(|node| format!("127.0.0.1:{}", node.port)).collect();
        format!("redis+cluster://{}", addresses.join(","))
    }

    fn id(&self, node: usize) -> String {
        self.nodes[node].ask(&["CLUSTER", "MYID"])
    }

    fn says(&self, node: usize, question: &[&str], words: &str) -> bool {
        redis::ask::<String>(&self.nodes[node].url(), question).is_ok_and(|answer| answer.contains(words))
    }

    pub(crate) fn masters(&self) -> Vec<usize> {
        (0..6).filter(|node| self.says(*node, &["INFO", "replication"], "role:master")).collect()
    }

    /// Nodes stay in their pairs.
    pub(crate) fn replica_of(&self, master: usize) -> usize {
        (master + 3) % 6
    }

    /// Before any failover, and before any slot is moved.
    pub(crate) fn master_of(&self, tag: &str) -> usize {
        let up = self.masters()[0];
        let slot: u16 = self.nodes[up].ask(&["CLUSTER", "KEYSLOT", tag]);
        SLOTS.iter().position(|(_, last)| slot <= *last).unwrap()
    }

    /// The same, for a domain.
    pub(crate) fn master_for(&self, namespace: &str, domain: &str) -> usize {
        let layout = Layout::ON_A_CLUSTER;
        self.master_of(&hash_tag(namespace, layout, layout.shard_of(&domain.parse().unwrap())))
    }

    /// Until every node knows of three replicas, and those are in step.
    pub(crate) fn await_whole(&self) {
        wait_until("the cluster to be whole", PATIENCE, || {
            let in_step =
                (0..6).filter(|node| self.says(*node, &["INFO", "replication"], "master_link_status:up"));
            let knows_all = |node: &Redis| {
                let nodes = redis::ask::<String>(&node.url(), &["CLUSTER", "NODES"]).unwrap_or_default();
                nodes.matches("slave ").count() == 3 && !nodes.contains("fail")
            };
            in_step.count() == 3
                && self.nodes.iter().all(knows_all)
                && (0..6).all(|node| self.says(node, &["CLUSTER", "INFO"], "cluster_state:ok"))
        });
    }

    /// Kills a master, and brings it back as the replica of the node that has replaced it.
    pub(crate) fn fail_over(&mut self, master: usize) {
        self.nodes[master].kill();
        wait_until("the replica to be promoted", PATIENCE, || {
            self.masters().contains(&self.replica_of(master))
        });
        self.nodes[master].revive();
        self.await_whole();
    }

    /// Hands another master every slot that has a key, but not the last of them, a few keys at a time.
    pub(crate) fn move_keys(&self, from: usize, to: usize) {
        let (source, target) = (&self.nodes[from], &self.nodes[to]);
        let slot_of = |key: &String| source.ask::<u16>(&["CLUSTER", "KEYSLOT", key]).to_string();
        let slots: BTreeSet<_> = source.ask::<Vec<String>>(&["KEYS", "*:meta"]).iter().map(slot_of).collect();
        let (from_id, to_id, port) = (self.id(from), self.id(to), target.port.to_string());
        for slot in slots.iter().skip(1) {
            target.ask::<()>(&["CLUSTER", "SETSLOT", slot, "IMPORTING", &from_id]);
            source.ask::<()>(&["CLUSTER", "SETSLOT", slot, "MIGRATING", &to_id]);
            while let keys @ [_, ..] =
                &source.ask::<Vec<String>>(&["CLUSTER", "GETKEYSINSLOT", slot, "10"])[..]
            {
                let keys = keys.iter().map(String::as_str);
                let migrate =
                    ["MIGRATE", "127.0.0.1", &port, "", "0", "5000", "KEYS"].into_iter().chain(keys);
                source.ask::<()>(&Vec::from_iter(migrate));
            }
            for node in [target, source] {
                node.ask::<()>(&["CLUSTER", "SETSLOT", slot, "NODE", &to_id]);
            }
        }
    }
}
