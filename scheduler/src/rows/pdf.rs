//! Reads a PDF in a process of its own, which is this program again. Whatever the file does, it ends there.

use std::io::{self, Read};
use std::process::Stdio;
use std::time::Duration;

use mosey_content::pdf::{self, Pdf};
use mosey_model::Fault;
use rlimit::Resource;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::Semaphore;

/// The hidden command that runs `serve_parent`.
pub const COMMAND: &str = "read-pdf";
/// Of the processor, so that a busy machine gives the same result.
const MOST_SECONDS: u64 = 20;
const MOST_MEMORY: u64 = 512 << 20;
const LONGEST_TEXT: usize = 32 << 20;
/// For a process that is stopped, and so uses no time.
const PATIENCE: Duration = Duration::from_mins(10);

static PROCESSES: Semaphore = Semaphore::const_new(4);

/// The inner error is the file's fault, and is for people.
pub(super) async fn read_apart(bytes: &[u8]) -> Result<Result<Pdf, String>, Fault> {
    let _turn = PROCESSES.acquire().await;
    let ours = |error: io::Error| Fault::Unavailable(format!("cannot run a process to read a PDF: {error}"));
    let mut child = Command::new(program().map_err(ours)?)
        .arg(COMMAND)
        .env_clear()
        // Or jemalloc keeps what is freed mapped, and that counts against the limit.
        .env("_RJEM_MALLOC_CONF", "retain:false")
        // Ctrl-C is for the parent, which would otherwise blame the file.
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .map_err(ours)?;
    let ask = async {
        if let Some(mut input) = child.stdin.take() {
            // One that has died says so by its status.
            let _ = input.write_all(bytes).await;
        }
        child.wait_with_output().await
    };
    let output =
        tokio::time::timeout(PATIENCE, ask).await.map_err(|late| ours(late.into()))?.map_err(ours)?;
    Ok(serde_json::from_slice(&output.stdout).unwrap_or_else(|_| {
        Err(format!("it is damaged, or takes more than {MOST_SECONDS} s or {} MiB", MOST_MEMORY >> 20))
    }))
}

/// On Linux it is found even after an upgrade has replaced its file.
fn program() -> io::Result<std::path::PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

/// From stdin to stdout.
pub fn serve_parent() -> io::Result<()> {
    for (resource, most) in
        [(Resource::CPU, MOST_SECONDS), (Resource::DATA, MOST_MEMORY), (Resource::CORE, 0)]
    {
        let most = most.min(resource.get_hard()?);
        resource.set(most, most)?;
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    let read = pdf::read(&bytes).and_then(|pdf| match pdf.text.len() {
        ..=LONGEST_TEXT => Ok(pdf),
        _ => Err(format!("it has more than {} MiB of text", LONGEST_TEXT >> 20)),
    });
    Ok(serde_json::to_writer(io::BufWriter::new(io::stdout()), &read)?)
}
