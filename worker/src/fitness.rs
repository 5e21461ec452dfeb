//! Whether a worker has what it must not fetch without. While it lacks any of it, it takes no URLs.

use std::io::{self, Read};
use std::time::Duration;

use mosey_model::failure::{Failure, Kind};
use mosey_model::record::Reason;
use mosey_runtime::queue::Lane;
use mosey_store::spool;
use tokio::sync::watch;

const LARGEST_TRIAL: u64 = 256 << 20;

#[derive(Clone, Copy)]
pub(crate) enum Need {
    Store,
    TemporaryFiles,
    Proxy,
    /// Only its own lane needs it.
    Browser,
}

/// For each `Need`, whether it is lacking.
#[derive(Clone, Default)]
pub(crate) struct Fitness(watch::Sender<[bool; 4]>);

impl Fitness {
    /// Returns whether that is news.
    pub(crate) fn set(&self, need: Need, is_met: bool) -> bool {
        self.0.send_if_modified(|lacking| std::mem::replace(&mut lacking[need as usize], !is_met) == is_met)
    }

    /// Stops the fetching if this machine lacked files, memory, ports or disk.
    pub(crate) fn note(&self, failure: &Failure) {
        if failure.kind == Kind::Local
            && failure.reason != Reason::Dns
            && self.set(Need::TemporaryFiles, false)
        {
            tracing::warn!(
                "fetching stops until this machine has sockets, and the folder for temporary files (TMPDIR) can be written: {}",
                failure.detail
            );
        }
    }

    pub(crate) async fn until(&self, lane: Lane, fit: bool) {
        let needs = Need::Browser as usize + usize::from(lane == Lane::Browser);
        let _ = self.0.subscribe().wait_for(|lacking| lacking[..needs].contains(&true) != fit).await;
    }

    /// Tries with a file of its own, and not by asking a site for the page again.
    pub(crate) async fn keep_mending_temporary_files(self, max_body: u64) {
        let try_file = move || io::copy(&mut io::repeat(0).take(max_body.min(LARGEST_TRIAL)), &mut spool());
        while self.0.subscribe().wait_for(|lacking| lacking[Need::TemporaryFiles as usize]).await.is_ok() {
            tokio::time::sleep(Duration::from_secs(5)).await;
            self.set(Need::TemporaryFiles, matches!(tokio::task::spawn_blocking(try_file).await, Ok(Ok(_))));
        }
    }
}
