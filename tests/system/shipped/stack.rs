//! Runs containers as plain processes: their own commands, variables, files and probes, with the
//! installed programs in place of the images, and with ports, host names and mounts made local.

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use super::{items, text, yaml};
use crate::support::lab::MOSEY;
use crate::support::prelude::*;
use crate::support::process::{self, Process};
use crate::support::{ports, scratch};

const WORKERS: usize = 2;
const HOSTS: [&str; 3] = ["redis", "rabbitmq", "jaeger"];
/// Loopback, in a spelling that mosey does not take for it, so that it asks for the operator key.
pub(super) const FROM_AFAR: &str = "[::ffff:127.0.0.1]";

#[derive(Clone, Default)]
pub(super) struct Container {
    pub(super) name: String,
    pub(super) command: Vec<String>,
    pub(super) env: Vec<(String, String)>,
    /// Paths and their contents.
    pub(super) files: Vec<(String, String)>,
    /// Paths and the names of their volumes.
    pub(super) volumes: Vec<(String, String)>,
    /// Succeeds once the container is ready.
    pub(super) probe: Vec<String>,
}

pub(super) struct Instance {
    pub(super) process: Process,
    pub(super) place: Place,
    _port_mapper: Option<Process>,
}

/// What one replica of a container sees.
pub(super) struct Place {
    container: Container,
    root: PathBuf,
    ports: BTreeMap<u16, u16>,
}

pub(super) struct Stack {
    /// For each shipped port, that of each replica.
    ports: BTreeMap<u16, Vec<u16>>,
    folder: TempDir,
}

impl Stack {
    /// `collector` is the port that stands in for Jaeger's.
    pub(super) fn new(collector: u16) -> Self {
        let replicas = [(6379, 1), (5672, 1), (9090, 1), (7474, 1), (7475, WORKERS)];
        let free = replicas.map(|(port, count)| (port, (0..count).map(|_| ports::free()).collect()));
        Self { ports: free.into_iter().chain([(4318, vec![collector])]).collect(), folder: scratch::folder() }
    }

    pub(super) fn port(&self, shipped: u16) -> u16 {
        self.ports[&shipped][0]
    }

    pub(super) fn volume(&self, name: &str) -> PathBuf {
        self.folder.path().join("volumes").join(name)
    }

    /// Starts a container, and waits until its probe succeeds.
    pub(super) fn start(&self, container: &Container) -> Instance {
        self.start_replica(container, 0)
    }

    pub(super) fn start_workers(&self, container: &Container) -> Vec<Instance> {
        (0..WORKERS).map(|replica| self.start_replica(container, replica)).collect()
    }

    fn start_replica(&self, container: &Container, replica: usize) -> Instance {
        let place = self.place(container, replica);
        let mut command = place.command(&container.command);
        let mut port_mapper = None;
        if container.name == "rabbitmq" {
            port_mapper = Some(place.stand_in_for_rabbitmq_image(&mut command));
        }
        let mut process = Process::spawn(command);
        process.await_ready(|| place.is_ready());
        Instance { process, place, _port_mapper: port_mapper }
    }

    pub(super) fn place(&self, container: &Container, replica: usize) -> Place {
        let place = Place {
            container: container.clone(),
            root: TempDir::new_in(&self.folder).unwrap().keep(),
            ports: self.ports.iter().map(|(&port, own)| (port, own[replica % own.len()])).collect(),
        };
        for (target, name) in &container.volumes {
            fs::create_dir_all(self.volume(name)).unwrap();
            symlink(self.volume(name), place.make_room(target)).unwrap();
        }
        for (target, content) in &container.files {
            let mut content = place.localise(content);
            if target.ends_with("prometheus.yml") {
                content = self.without_dns(&content, &place);
            }
            fs::write(place.make_room(target), content).unwrap();
        }
        place
    }

    /// Prometheus's settings, with the targets that DNS would have given it, and in a hurry.
    fn without_dns(&self, settings: &str, place: &Place) -> String {
        let mut settings = yaml(settings).remove(0);
        settings["global"] = json!({ "scrape_interval": "1s", "evaluation_interval": "1s" });
        for job in settings["scrape_configs"].as_array_mut().unwrap() {
            let lookups = job.as_object_mut().unwrap().remove("dns_sd_configs").unwrap();
            let targets = items(&lookups).flat_map(|lookup| {
                let port = if text(&lookup["names"][0]) == "worker" { 7475 } else { 7474 };
                assert_eq!(lookup["port"], place.ports[&port], "the port of {}", lookup["names"]);
                self.ports[&port].iter().map(|port| format!("{FROM_AFAR}:{port}"))
            });
            job["static_configs"] = json!([{ "targets": targets.collect::<Vec<_>>() }]);
        }
        settings.to_string()
    }
}

impl Place {
    /// A command inside the container, as `docker compose exec` would run it.
    pub(super) fn command(&self, words: &[impl AsRef<str>]) -> Command {
        let program = match words[0].as_ref() {
            "mosey" => MOSEY.into(),
            "redis-server" => {
                process::installed(env::var_os("REDIS_SERVER").unwrap_or("redis-server".into()))
            }
            "rabbitmq-server" => rabbitmq_server(),
            other => process::installed(other),
        };
        let built = Path::new(MOSEY).parent().unwrap().display();
        let mut command = process::command(program);
        command
            .args(words[1..].iter().map(|word| self.localise(word.as_ref())))
            .envs(self.container.env.iter().map(|(name, value)| (name, self.localise(value))))
            .env("PATH", format!("{built}:{}", env::var("PATH").unwrap()))
            .env("MOSEY_NETWORK__ALLOW", "127.0.0.0/8")
            .current_dir(self.make_room(&format!("{}/file", super::image::workdir())).parent().unwrap());
        command
    }

    pub(super) fn is_ready(&self) -> bool {
        process::run(self.command(&self.container.probe)).code == Some(0)
    }

    fn make_room(&self, target: &str) -> PathBuf {
        let path = self.root.join(target.trim_start_matches('/'));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn localise(&self, shipped: &str) -> String {
        let mut local = String::new();
        for run in shipped.as_bytes().chunk_by(|a, b| a.is_ascii_alphanumeric() == b.is_ascii_alphanumeric())
        {
            let run = str::from_utf8(run).unwrap();
            let port = run.parse().ok().and_then(|port| self.ports.get(&port));
            local += &port.map_or(run.to_owned(), u16::to_string);
        }
        local = local.replace("0.0.0.0", "127.0.0.1");
        for (before, host) in HOSTS.iter().flat_map(|host| [("//", host), ("@", host)]) {
            local = local.replace(&format!("{before}{host}:"), &format!("{before}127.0.0.1:"));
        }
        let Container { files, volumes, .. } = &self.container;
        let is_mounted = |word: &str| files.iter().chain(volumes).any(|(target, _)| word.starts_with(target));
        let rooted =
            |word| if is_mounted(word) { format!("{}{word}", self.root.display()) } else { word.into() };
        local.split_inclusive([' ', '=', '\n']).map(rooted).collect()
    }

    /// Gives the server the image's paths and an Erlang port mapper of its own, which it returns.
    fn stand_in_for_rabbitmq_image(&self, server: &mut Command) -> Process {
        let mapper_port = ports::free();
        let erlang = [("ERL_EPMD_ADDRESS", "127.0.0.1".into()), ("ERL_EPMD_PORT", mapper_port.to_string())];
        // The programs beside the server belong to its Erlang.
        let path = format!("{}:{}", rabbitmq_server().parent().unwrap().display(), env::var("PATH").unwrap());
        let mut mapper = process::command("epmd");
        mapper.envs(erlang.clone()).env("PATH", &path);
        let mut mapper = Process::spawn(mapper);
        mapper.await_ready(|| std::net::TcpStream::connect(("127.0.0.1", mapper_port)).is_ok());

        fs::write(self.root.join("plugins"), "[].").unwrap();
        server
            .envs(erlang)
            .env("PATH", path)
            .env("HOME", &self.root)
            .env("RABBITMQ_NODENAME", "shipped@localhost")
            .env("RABBITMQ_DIST_PORT", ports::free().to_string())
            .env("RABBITMQ_CONF_ENV_FILE", self.root.join("absent.conf"))
            .env("RABBITMQ_CONFIG_FILE", self.root.join("etc/rabbitmq/rabbitmq.conf"))
            .env("RABBITMQ_ENABLED_PLUGINS_FILE", self.root.join("plugins"))
            .env("RABBITMQ_MNESIA_BASE", self.root.join("var/lib/rabbitmq/mnesia"))
            .env("RABBITMQ_LOG_BASE", self.root.join("log"))
            .env(
                "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS",
                "+S 1:1 +sbwt none -kernel inet_dist_use_interface {127,0,0,1}",
            );
        mapper
    }
}

fn rabbitmq_server() -> PathBuf {
    // The one in Debian's PATH is a wrapper that switches to the `rabbitmq` user.
    process::installed(
        env::var_os("RABBITMQ_SERVER").unwrap_or("/usr/lib/rabbitmq/bin/rabbitmq-server".into()),
    )
}
