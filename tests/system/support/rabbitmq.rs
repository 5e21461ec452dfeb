//! A private RabbitMQ. `RABBITMQ_SERVER` names another `rabbitmq-server`.

use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::{env, fs};

use tempfile::TempDir;

use super::process::{self, Process};
use super::{ports, scratch};

/// The one in Debian's PATH is a wrapper that switches to the `rabbitmq` user.
const DEBIAN_SERVER: &str = "/usr/lib/rabbitmq/bin/rabbitmq-server";
/// One scheduler thread that does not spin: a booting broker must leave the other tests a core.
const ERLANG_FLAGS: &str = "+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none";

static BOOTING: Mutex<()> = Mutex::new(());

pub(crate) struct RabbitMq {
    pub(crate) server: Process,
    _port_mapper: Process,
    node: Node,
}

struct Node {
    program: PathBuf,
    port: u16,
    mapper_port: u16,
    erlang_port: u16,
    folder: TempDir,
}

impl RabbitMq {
    pub(crate) fn start() -> Self {
        Self::start_with("")
    }

    /// With more lines for `rabbitmq.conf`.
    pub(crate) fn start_with(settings: &str) -> Self {
        let node = Node {
            program: process::installed(env::var_os("RABBITMQ_SERVER").unwrap_or(DEBIAN_SERVER.into())),
            port: ports::free(),
            mapper_port: ports::free(),
            erlang_port: ports::free(),
            folder: scratch::folder(),
        };
        node.configure(settings);
        // Left to itself Erlang starts the port mapper as a daemon, which would outlive the tests.
        let mut port_mapper = Process::spawn(node.command("epmd"));
        port_mapper.await_ready(|| listens(node.mapper_port));

        let _alone = BOOTING.lock().unwrap_or_else(PoisonError::into_inner);
        let mut server = Process::spawn(node.command(&node.program));
        server.await_ready(|| listens(node.port));
        Self { server, _port_mapper: port_mapper, node }
    }

    pub(crate) fn url(&self) -> String {
        format!("amqp://guest:guest@127.0.0.1:{}/%2f", self.node.port)
    }

    pub(crate) fn kill(&mut self) {
        self.server.kill();
    }

    /// Empties the disk of a broker that has been killed.
    pub(crate) fn wipe(&self) {
        fs::remove_dir_all(self.node.folder.path().join("data")).unwrap();
    }

    pub(crate) fn revive(&mut self) {
        let _alone = BOOTING.lock().unwrap_or_else(PoisonError::into_inner);
        self.server.start();
        self.server.await_ready(|| listens(self.node.port));
    }

    /// Raises or clears the memory alarm, which blocks every publisher.
    pub(crate) fn set_alarm(&self, raised: bool) {
        let mut control = self.node.command("rabbitmqctl");
        control.args(["set_vm_memory_high_watermark", if raised { "0.0000001" } else { "0.4" }]);
        process::run(control).exits(0);
    }
}

impl Node {
    fn configure(&self, more: &str) {
        let settings = [
            &format!("listeners.tcp.default = 127.0.0.1:{}", self.port),
            "distribution.listener.interface = 127.0.0.1",
            "log.console = true",
            "log.console.level = warning",
            "log.file = false",
            more,
        ];
        fs::write(self.folder.path().join("rabbitmq.conf"), settings.join("\n") + "\n").unwrap();
        fs::write(self.folder.path().join("enabled_plugins"), "[].").unwrap();
    }

    /// Prefers the programs installed beside the server, which belong to its Erlang.
    fn command(&self, program: impl AsRef<Path>) -> Command {
        let (home, bin) = (self.folder.path(), self.program.parent().unwrap());
        let beside = Some(bin.join(&program)).filter(|path| path.is_file());
        let mut command = process::command(beside.unwrap_or_else(|| process::installed(program)));
        command
            .current_dir(home)
            .env("HOME", home)
            .env("PATH", format!("{}:{}", bin.display(), env::var("PATH").unwrap_or_default()))
            .env("ERL_EPMD_ADDRESS", "127.0.0.1")
            .env("ERL_EPMD_PORT", self.mapper_port.to_string())
            .env("RABBITMQ_NODENAME", format!("test{}@localhost", self.port))
            .env("RABBITMQ_DIST_PORT", self.erlang_port.to_string())
            .env("RABBITMQ_CONF_ENV_FILE", home.join("absent.conf"))
            .env("RABBITMQ_CONFIG_FILE", home.join("rabbitmq.conf"))
            .env("RABBITMQ_ENABLED_PLUGINS_FILE", home.join("enabled_plugins"))
            .env("RABBITMQ_MNESIA_BASE", home.join("data"))
            .env("RABBITMQ_LOG_BASE", home.join("log"))
            .env("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", ERLANG_FLAGS)
            .env("RABBITMQ_CTL_ERL_ARGS", ERLANG_FLAGS);
        command
    }
}

fn listens(port: u16) -> bool {
    TcpStream::connect(("127.0.0.1", port)).is_ok()
}
