//! Real scheduler and worker processes, in a namespace of their own.

use std::ops::{Deref, DerefMut};

use serde_json::{Value, json};

use super::amqp::Queues;
use super::clock::{PATIENCE, hold, now, wait_until};
use super::lab::Lab;
use super::process::Process;
use super::{redis, servers, settings, turns};

pub(crate) struct Fleet {
    pub(crate) schedulers: Vec<Process>,
    pub(crate) workers: Vec<Process>,
    lab: Lab,
    shares_redis: bool,
    shares_amqp: bool,
}

impl Fleet {
    /// One scheduler and three workers.
    pub(crate) fn start(settings: Value) -> Self {
        Self::idle(settings).with(1, 3)
    }

    /// No process yet. The shared servers are used unless the settings name others.
    pub(crate) fn idle(mut settings: Value) -> Self {
        turns::take();
        let (shares_redis, shares_amqp) = (settings["redis"].is_null(), settings["amqp"].is_null());
        if shares_redis {
            settings["redis"] = servers::redis_url().into();
        }
        if shares_amqp {
            settings["amqp"] = servers::amqp_url().into();
        }
        if settings["shards"].is_null() && !settings["redis"].as_str().unwrap().contains("cluster") {
            settings["shards"] = servers::shards().into();
        }
        let lab = Lab::new(settings::merged(json!({ "namespace": servers::fresh_namespace() }), settings));
        Self { schedulers: Vec::new(), workers: Vec::new(), lab, shares_redis, shares_amqp }
    }

    pub(crate) fn with(mut self, schedulers: usize, workers: usize) -> Self {
        self.add(schedulers, workers);
        self
    }

    pub(crate) fn add(&mut self, schedulers: usize, workers: usize) {
        self.schedulers.extend((0..schedulers).map(|_| self.lab.spawn(&["scheduler"])));
        self.workers.extend((0..workers).map(|_| self.lab.spawn(&["worker"])));
        self.await_everyone();
    }

    /// Waits until `status` counts every process. It may still count dead ones too.
    pub(crate) fn await_everyone(&mut self) {
        wait_until("the whole fleet in `status`", PATIENCE, || {
            self.assert_alive();
            let status: Value =
                serde_json::from_slice(&self.lab.run(&["status", "--json"]).stdout).unwrap_or_default();
            status["schedulers"].as_u64() >= Some(self.schedulers.len() as u64)
                && status["workers"].as_u64() >= Some(self.workers.len() as u64)
        });
    }

    #[track_caller]
    pub(crate) fn assert_alive(&mut self) {
        for process in self.schedulers.iter_mut().chain(&mut self.workers) {
            assert!(process.is_alive(), "a process of the fleet ended: {}", process.stderr());
        }
    }

    pub(crate) fn setting(&self, key: &str) -> String {
        self.settings[key].as_str().unwrap().to_owned()
    }

    pub(crate) fn queues(&self) -> Queues {
        Queues { url: self.setting("amqp"), namespace: self.setting("namespace") }
    }

    pub(crate) fn key_prefix(&self) -> String {
        format!("{{{}}}:", self.setting("namespace"))
    }
}

impl Deref for Fleet {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.lab
    }
}

impl DerefMut for Fleet {
    fn deref_mut(&mut self) -> &mut Lab {
        &mut self.lab
    }
}

impl Drop for Fleet {
    /// Leaves nothing on the shared servers, which may be someone's own.
    fn drop(&mut self) {
        if std::thread::panicking() {
            let mut status = self.lab.spawn(&["status"]);
            // Dropping it prints what it said. A second panic here would abort every test.
            let deadline = now() + 5.0;
            while status.is_alive() && now() < deadline {
                hold(0.05);
            }
        }
        self.workers.clear();
        self.schedulers.clear();
        if self.shares_amqp {
            let _ = self.queues().delete();
        }
        if self.shares_redis {
            let url = self.setting("redis");
            let keys =
                redis::keys(&url, &format!("{{{}[:}}]*", self.setting("namespace"))).unwrap_or_default();
            let unlink: Vec<_> = ["UNLINK"].into_iter().chain(keys.iter().map(String::as_str)).collect();
            let _ = redis::ask::<()>(&url, &unlink);
        }
    }
}
