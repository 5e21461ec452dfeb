//! A lost message, a dead worker and a dead scheduler are one case: a deadline passes.

use std::time::Duration;

use mosey_frontier::limits::{CHUNK, LAPSE, RECHECK};
use mosey_frontier::steps::{Sweep, Swept};
use mosey_model::{Fault, JobId, Shard};
use mosey_runtime::Services;
use mosey_store::Store;
use tokio::sync::watch;

use crate::metrics::METRICS;

pub(crate) async fn run(
    services: &Services,
    shard: Shard,
    for_archive: watch::Sender<Vec<JobId>>,
) -> Result<(), Fault> {
    let frontier = services.frontier.shard(shard);
    let window = services.settings.backlog_window;
    loop {
        let Swept { lapsed, has_ended_one, to_archive } =
            frontier.insist(Sweep { grace: LAPSE / 2, window }).await?;
        if lapsed > 0 {
            METRICS.lapsed.inc_by(lapsed.into());
            tracing::warn!("{lapsed} URLs wait again: their messages or their workers were lost");
        }
        if !to_archive.is_empty() {
            for_archive.send_replace(to_archive);
        }
        if lapsed < CHUNK && !has_ended_one {
            tokio::time::sleep(RECHECK).await;
        }
    }
}

/// No record points into a torn tail, so a failure here harms only readers of whole WARC files.
pub(crate) async fn mend_store(store: &Store) {
    if let Err(fault) = store.mend().await {
        tracing::debug!("cannot mend the store: {fault}");
    }
}

pub(crate) async fn keep_mending(store: &Store) {
    loop {
        tokio::time::sleep(Duration::from_secs(5)).await;
        mend_store(store).await;
    }
}
