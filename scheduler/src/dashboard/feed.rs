//! Reads each shard's journal into a history.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use mosey_frontier::Frontier;
use mosey_frontier::steps::ReadJournal;
use mosey_model::{Domain, Fault, JobId, Layout, Shard};
use tokio::sync::{Mutex, MutexGuard};

use super::history::{FailedUrl, FleetPlot, History, MOST_FAILURES};
use crate::service::journal::READ_AT_ONCE;

/// Well within the time that an entry stays in the journal.
const READ_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Feed {
    frontier: Frontier,
    /// Held during a read: a reply that was overtaken would look like a journal that lost entries.
    histories: Mutex<Histories>,
}

pub(super) struct Histories {
    layout: Layout,
    by_shard: BTreeMap<Shard, History>,
}

impl Feed {
    pub(super) fn new(frontier: Frontier) -> Self {
        Self { frontier, histories: Mutex::new(Histories::of(Layout::WHOLE)) }
    }

    /// After one more read. A shard that is down keeps the history that it has.
    pub(super) async fn read(&self) -> Result<MutexGuard<'_, Histories>, Fault> {
        let layout = self.frontier.layout().await?;
        let mut histories = self.histories.lock().await;
        if histories.layout != layout {
            *histories = Histories::of(layout);
        }
        let reads = histories.by_shard.iter_mut().map(|(shard, history)| async {
            let read = ReadJournal { from: history.next(), count: READ_AT_ONCE };
            self.frontier.shard(*shard).run(read).await.map(|journal| history.absorb(journal))
        });
        match join_all(reads).await.into_iter().collect::<Result<(), _>>() {
            Err(fault) if !layout.is_split() => Err(fault),
            _ => Ok(histories),
        }
    }

    pub(super) async fn follow(&self) {
        let mut read_before = Vec::new();
        loop {
            // The scheduler's other loops log an outage, and the page's own request reports it.
            let behind = self.read().await.map(|histories| {
                let behind = histories.by_shard.values().filter(|history| history.is_behind());
                behind.map(History::next).collect::<Vec<_>>()
            });
            let behind = behind.unwrap_or_default();
            if behind.is_empty() || behind == read_before {
                tokio::time::sleep(READ_EVERY).await;
            }
            read_before = behind;
        }
    }
}

impl Histories {
    fn of(layout: Layout) -> Self {
        Self { layout, by_shard: layout.with_domains().map(|shard| (shard, History::default())).collect() }
    }

    pub(super) fn of_domain(&self, domain: &Domain) -> &History {
        &self.by_shard[&self.layout.shard_of(domain)]
    }

    pub(super) fn fleet_plot(&self) -> FleetPlot {
        FleetPlot::of(&Vec::from_iter(self.by_shard.values()))
    }

    /// Newest first.
    pub(super) fn failures(&self) -> Vec<&FailedUrl> {
        let mut failures: Vec<_> = self.by_shard.values().flat_map(History::failures).collect();
        failures.sort_by_key(|failure| std::cmp::Reverse(failure.at));
        failures.truncate(MOST_FAILURES);
        failures
    }

    pub(super) fn recent_jobs(&self) -> Vec<JobId> {
        History::recent_jobs(&Vec::from_iter(self.by_shard.values()))
    }
}
