//! The first Ctrl-C or SIGTERM asks for a drain, and the second ends the process.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::exit::Exit;

pub(crate) fn stop_on_signal() -> std::io::Result<CancellationToken> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let stop = CancellationToken::new();
    let asked = stop.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if asked.is_cancelled() {
                std::process::exit(Exit::CouldNotRun as i32);
            }
            tracing::info!(
                "stopping once the requests in flight have finished; a second signal stops at once"
            );
            asked.cancel();
        }
    });
    Ok(stop)
}
