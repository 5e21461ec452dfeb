//! A private Redis. `REDIS_SERVER` names another binary, such as Valkey's.

use std::time::Duration;

use redis::{Connection, FromRedisValue, RedisResult};
use tempfile::TempDir;

use super::process::{self, Process};
use super::{ports, scratch};

pub(crate) struct Redis {
    pub(crate) process: Process,
    pub(crate) port: u16,
    folder: TempDir,
}

impl Redis {
    pub(crate) fn start() -> Self {
        Self::start_with("", &[])
    }

    /// The settings go into a file, because a sentinel insists on one.
    pub(crate) fn start_with(settings: &str, flags: &[&str]) -> Self {
        let (folder, port) = (scratch::folder(), ports::free());
        std::fs::write(folder.path().join("redis.conf"), settings).unwrap();
        let program = std::env::var_os("REDIS_SERVER").unwrap_or("redis-server".into());
        let mut command = process::command(process::installed(program));
        command.arg("redis.conf").args(flags);
        command.current_dir(folder.path()).args(["--port", &port.to_string(), "--bind", "127.0.0.1"]).args([
            "--save",
            "",
            "--appendonly",
            "yes",
            "--repl-diskless-sync-delay",
            "0",
        ]);
        let mut redis = Self { process: Process::spawn(command), port, folder };
        redis.await_ready();
        redis
    }

    pub(crate) fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub(crate) fn kill(&mut self) {
        self.process.kill();
    }

    pub(crate) fn data_folder(&self) -> std::path::PathBuf {
        self.folder.path().join("appendonlydir")
    }

    /// Empties the disk of a server that has been killed.
    pub(crate) fn wipe(&self) {
        std::fs::remove_dir_all(self.data_folder()).unwrap();
    }

    pub(crate) fn revive(&mut self) {
        self.process.start();
        self.await_ready();
    }

    pub(crate) fn ask<T: FromRedisValue>(&self, words: &[&str]) -> T {
        ask(&self.url(), words).unwrap()
    }

    fn await_ready(&mut self) {
        // It listens while it is still loading its data.
        let url = self.url();
        self.process.await_ready(|| match ask::<String>(&url, &["PING"]) {
            Ok(_) => true,
            Err(error) => error.code() == Some("NOAUTH"),
        });
    }
}

pub(crate) fn ask<T: FromRedisValue>(url: &str, words: &[&str]) -> RedisResult<T> {
    redis::cmd(words[0]).arg(&words[1..]).query(&mut connect(url)?)
}

/// Scans, since a server given by `REDIS_URL` may hold much else.
pub(crate) fn keys(url: &str, pattern: &str) -> RedisResult<Vec<String>> {
    let mut scan = redis::cmd("SCAN");
    scan.cursor_arg(0).arg("MATCH").arg(pattern).arg("COUNT").arg(1000);
    scan.iter(&mut connect(url)?)?.collect()
}

fn connect(url: &str) -> RedisResult<Connection> {
    let timeout = Duration::from_secs(10);
    let connection = redis::Client::open(url)?.get_connection_with_timeout(timeout)?;
    connection.set_read_timeout(Some(timeout))?;
    Ok(connection)
}
