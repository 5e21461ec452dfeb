//! Child processes that can be signalled, killed and started again, and that die with the tests.

use std::env;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::clock::{PATIENCE, wait_until};

/// Leads the child's process group, and kills it when its stdin closes, as it does however the test
/// binary ends. An orphaned group with a frozen member is sent a SIGHUP first.
const GUARD: &str = "trap '' HUP; read -r _; kill -s KILL 0";

/// Finds an installed program by name or path, or fails the test.
pub(crate) fn installed(program: impl AsRef<Path>) -> PathBuf {
    let program = program.as_ref();
    let path = env::var_os("PATH").unwrap_or_default();
    // Debian leaves /usr/sbin out of an ordinary user's PATH.
    let mut places = env::split_paths(&path).chain(["/usr/sbin".into()]).map(|folder| folder.join(program));
    places.find(|place| place.is_file()).unwrap_or_else(|| {
        panic!("{} is not installed: run scripts/test, which installs what the tests need", program.display())
    })
}

/// A program that `scripts/test` installs from PyPI.
pub(crate) fn tool(set: &str, name: &str) -> PathBuf {
    installed(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("target/tools/{set}/bin/{name}")))
}

/// The processes below this one, each with its command line.
pub(crate) fn descendants(pid: Pid) -> Vec<(Pid, String)> {
    let read = |path: PathBuf| std::fs::read_to_string(path).unwrap_or_default();
    let threads =
        std::fs::read_dir(format!("/proc/{}/task", pid.as_raw_nonzero())).into_iter().flatten().flatten();
    let children: String = threads.map(|thread| read(thread.path().join("children"))).collect();
    let children = children
        .split_whitespace()
        .map(|id| (Pid::from_raw(id.parse().unwrap()).unwrap(), read(format!("/proc/{id}/cmdline").into())));
    children.flat_map(|child| [descendants(child.0), vec![child]].concat()).collect()
}

/// The most memory that a running process has had, in bytes.
pub(crate) fn peak_memory(process: &Process) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.pid().as_raw_nonzero())).ok()?;
    Some(status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

/// A command without the caller's variables that would outrank a test's settings.
pub(crate) fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in env::vars_os() {
        if ["AWS_", "MOSEY_", "OTEL_", "RABBITMQ_"]
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            command.env_remove(name);
        }
    }
    command.stdin(Stdio::null());
    command
}

pub(crate) fn run(command: Command) -> Output {
    Process::spawn(command).wait(PATIENCE)
}

#[derive(Debug)]
pub(crate) struct Output {
    /// None if a signal ended the process.
    pub(crate) code: Option<i32>,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
}

impl Output {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "exit status; stdout: {}\nstderr: {}", self.text(), self.stderr);
        assert!(!self.stderr.contains("panicked"), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "stderr lacks {words:?}: {}", self.stderr);
        self
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).trim().to_owned()
    }
}

type Captured = Arc<Mutex<Vec<u8>>>;

struct Running {
    guard: Child,
    child: Child,
    readers: [JoinHandle<()>; 2],
}

pub(crate) struct Process {
    command: Command,
    running: Option<Running>,
    stdout: Captured,
    stderr: Captured,
}

impl Process {
    pub(crate) fn spawn(command: Command) -> Self {
        let mut process = Self { command, running: None, stdout: Arc::default(), stderr: Arc::default() };
        process.start();
        process
    }

    pub(crate) fn start(&mut self) {
        assert!(self.running.is_none(), "{:?} is already running", self.command);
        let mut guard = Command::new("sh");
        guard.args(["-c", GUARD]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let guard = guard.process_group(0).spawn().unwrap();
        self.command.process_group(guard.id() as i32).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = self.command.spawn().unwrap_or_else(|error| panic!("{:?}: {error}", self.command));
        let readers = [
            capture(child.stdout.take().unwrap(), self.stdout.clone()),
            capture(child.stderr.take().unwrap(), self.stderr.clone()),
        ];
        self.running = Some(Running { guard, child, readers });
    }

    /// `kill -9`, for the process and whatever it started.
    pub(crate) fn kill(&mut self) {
        if let Some(Running { mut guard, mut child, readers }) = self.running.take() {
            // Some leave the group, as `script`'s child and Chromium do.
            let strays = if matches!(child.try_wait(), Ok(None)) {
                descendants(Pid::from_child(&child))
            } else {
                Vec::new()
            };
            let _ = kill_process_group(Pid::from_child(&guard), Signal::KILL);
            for (stray, _) in strays {
                let _ = kill_process(stray, Signal::KILL);
            }
            let _ = (child.wait(), guard.wait());
            // The pipes close once the grandchildren are gone too, and with them their ports.
            for reader in readers {
                let _ = reader.join();
            }
        }
    }

    pub(crate) fn pid(&self) -> Pid {
        Pid::from_child(&self.running.as_ref().expect("a running process").child)
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub(crate) fn stdin(&mut self) -> ChildStdin {
        self.running.as_mut().and_then(|running| running.child.stdin.take()).expect("a piped stdin")
    }

    pub(crate) fn is_alive(&mut self) -> bool {
        self.running.as_mut().is_some_and(|running| running.child.try_wait().unwrap().is_none())
    }

    #[track_caller]
    pub(crate) fn wait(&mut self, seconds: f64) -> Output {
        wait_until(&format!("the end of `{}`", self.name()), seconds, || !self.is_alive());
        let code = self.running.as_mut().and_then(|running| running.child.wait().unwrap().code());
        self.kill();
        Output { code, stdout: self.stdout.lock().unwrap().clone(), stderr: self.stderr() }
    }

    /// Waits for a server to come up, and fails at once if it ends instead.
    #[track_caller]
    pub(crate) fn await_ready(&mut self, mut ready: impl FnMut() -> bool) {
        wait_until(&format!("`{}` to start", self.name()), 2.0 * PATIENCE, || {
            assert!(self.is_alive(), "`{}` ended while starting", self.name());
            ready()
        });
    }

    pub(crate) fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.stdout.lock().unwrap()).into_owned()
    }

    pub(crate) fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.stderr.lock().unwrap()).into_owned()
    }

    fn name(&self) -> String {
        let program = Path::new(self.command.get_program()).file_name();
        let words = program.into_iter().chain(self.command.get_args().take(6));
        words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let log = self.stdout() + &self.stderr();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- `{}` said:\n{}", self.name(), lines[lines.len().saturating_sub(20)..].join("\n"));
        }
    }
}

fn capture(mut pipe: impl Read + Send + 'static, into: Captured) -> JoinHandle<()> {
    thread::spawn(move || {
        let mut chunk = [0; 8192];
        while let Ok(length @ 1..) = pipe.read(&mut chunk) {
            into.lock().unwrap().extend_from_slice(&chunk[..length]);
        }
    })
}
