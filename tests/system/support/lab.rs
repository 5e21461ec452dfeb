//! A working folder with settings, in which a test runs `mosey` as a user would.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::clock::PATIENCE;
use super::process::{self, Output, Process};
use super::records::{self, Record};
use super::{scratch, settings, turns};

pub(crate) const MOSEY: &str = env!("CARGO_BIN_EXE_mosey");
pub(crate) const CONTACT: &str = "crawls@example.com";

pub(crate) struct Lab {
    pub(crate) settings: Value,
    env: Vec<(String, OsString)>,
    folder: TempDir,
}

impl Lab {
    /// No settings file at all, as on a first run.
    pub(crate) fn bare() -> Self {
        turns::take();
        Self { settings: json!({}), env: Vec::new(), folder: scratch::folder() }
    }

    /// Embedded mode, unless the settings name servers.
    pub(crate) fn new(settings: Value) -> Self {
        let mut lab = Self::bare();
        lab.configure(
            json!({ "contact": CONTACT, "network": { "allow": ["127.0.0.0/8"] }, "browser": { "tabs": 0 } }),
        );
        lab.configure(settings);
        lab
    }

    /// Embedded mode, for tests that are not about the budget.
    pub(crate) fn quick(settings: Value) -> Self {
        Self::new(settings::merged(json!({ "budget": { "rate": 200 } }), settings))
    }

    pub(crate) fn configure(&mut self, changes: Value) {
        self.settings = settings::merged(self.settings.take(), changes);
        self.write("mosey.toml", settings::to_toml(&self.settings));
    }

    /// Writes a second settings file, and returns its name for `--config`.
    pub(crate) fn variant(&self, changes: Value) -> String {
        let name = format!("{:08x}.toml", fastrand::u32(..));
        self.write(&name, settings::to_toml(&settings::merged(self.settings.clone(), changes)));
        name
    }

    pub(crate) fn trust(&mut self, authority_pem: &str) {
        self.write("authority.pem", authority_pem);
        self.set_variable("SSL_CERT_FILE", self.path("authority.pem"));
    }

    /// For the programs that start from now on.
    pub(crate) fn set_variable(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.push((name.into(), value.into()));
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn store(&self) -> PathBuf {
        self.path("mosey-data")
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    /// Writes a list of URLs, and returns its name for `--from`.
    pub(crate) fn list(&self, urls: &[String]) -> String {
        let name = format!("{:08x}.txt", fastrand::u32(..));
        self.write(&name, urls.join("\n"));
        name
    }

    /// Any program, in this folder.
    pub(crate) fn command(&self, program: &str, args: &[&str]) -> Command {
        let mut command = process::command(program);
        command.args(args).current_dir(self.folder.path()).envs(self.env.iter().cloned());
        command
    }

    pub(crate) fn spawn(&self, args: &[&str]) -> Process {
        Process::spawn(self.command(MOSEY, args))
    }

    /// Commands as the manual gives them.
    pub(crate) fn spawn_script(&self, script: &str) -> Process {
        let [ours, tools] = [MOSEY.into(), process::tool("archives", "wayback")]
            .map(|program| program.parent().unwrap().display().to_string());
        let mut shell = self.command("sh", &["-ec", script]);
        shell.env("PATH", format!("{ours}:{tools}:{}", std::env::var("PATH").unwrap()));
        Process::spawn(shell)
    }

    #[track_caller]
    pub(crate) fn run(&self, args: &[&str]) -> Output {
        self.spawn(args).wait(PATIENCE)
    }

    /// The output of a command that must succeed.
    #[track_caller]
    pub(crate) fn ok(&self, args: &[&str]) -> String {
        self.run(args).exits(0).text()
    }

    #[track_caller]
    pub(crate) fn json(&self, args: &[&str]) -> Value {
        let text = self.ok(&[args, &["--json"]].concat());
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error}: {text}"))
    }

    #[track_caller]
    pub(crate) fn status(&self, job: &str) -> Value {
        self.json(&["status", job])
    }

    #[track_caller]
    pub(crate) fn enqueue(&self, urls: &[String], options: &[&str]) -> String {
        self.ok(&[&["enqueue", "--from", &self.list(urls)], options].concat())
    }

    /// Crawls to the end, with or without failed URLs.
    #[track_caller]
    pub(crate) fn crawl(&self, seeds: &[String], options: &[&str]) -> Vec<Record> {
        self.export(&self.job(seeds, options))
    }

    /// Waits for a job to end, with or without failed URLs.
    #[track_caller]
    pub(crate) fn finish(&self, job: &str) -> Vec<Record> {
        ended(self.run(&["wait", job]));
        self.export(job)
    }

    /// The lines of `export` with these arguments.
    #[track_caller]
    pub(crate) fn rows(&self, args: &[&str]) -> Vec<Value> {
        self.ok(&[&["export"], args].concat())
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// Crawls to the end, with or without failed URLs, and returns the job's id.
    #[track_caller]
    pub(crate) fn job(&self, seeds: &[String], options: &[&str]) -> String {
        ended(self.run(&[&["crawl", "--from", &self.list(seeds)], options].concat())).text()
    }

    #[track_caller]
    pub(crate) fn export(&self, job: &str) -> Vec<Record> {
        records::parse(&self.ok(&["export", job]))
    }

    /// Of a job that is unfinished, or that ended without all of its URLs.
    #[track_caller]
    pub(crate) fn export_part(&self, job: &str) -> Vec<Record> {
        records::parse(&self.run(&["export", job]).exits(3).says("This export is partial").text())
    }
}

#[track_caller]
fn ended(output: Output) -> Output {
    if output.code == Some(3) { output.exits(3) } else { output.exits(0) }
}
