//! Moves the journal from the frontier to the store.

use std::time::Duration;

use mosey_frontier::steps::{Journal, ReadJournal, TrimJournal};
use mosey_frontier::{Frontier, Outage, in_each};
use mosey_model::journal::Event;
use mosey_model::{Fault, Shard};
use mosey_runtime::Services;
use mosey_runtime::health::Dependency;
use mosey_store::{JournalFiles, Store};

/// Entries for one `ReadJournal`.
pub(crate) const READ_AT_ONCE: u32 = 2000;
/// In a fleet an entry stays at least this long, so that every scheduler's dashboard has seen it.
const LOOK_EVERY: Duration = Duration::from_secs(5);
/// A file is written when its oldest entry is this old, or when there is a file's worth.
const OLDEST: Duration = Duration::from_secs(30);
const IN_A_FILE: u64 = 50_000;

pub(crate) async fn run(services: &Services, shard: Shard) -> Result<(), Fault> {
    let frontier = services.frontier.shard(shard);
    let outage = Outage::of("the store to take the journal");
    let mut ripe = 0;
    // An embedded crawl has no dashboard, and its end waits for whatever is left.
    let (look_every, enough) =
        if services.settings.is_fleet() { (LOOK_EVERY, IN_A_FILE) } else { (LOOK_EVERY / 20, IN_A_FILE / 5) };
    loop {
        let Journal { now, first, end, entries } = frontier.insist(ReadJournal { from: 0, count: 1 }).await?;
        if entries.first().is_some_and(|oldest| now - oldest.at >= OLDEST || ripe >= first + enough) {
            let stored = outage.sift(store_below(&frontier, &services.store, ripe.min(end)).await)?;
            services.health.set(Dependency::Store, stored.is_some());
        }
        ripe = end;
        tokio::time::sleep(look_every).await;
    }
}

/// For a process that is the last to write to the journal, as an embedded crawl is.
pub async fn store_all(services: &Services) -> Result<(), Fault> {
    let store = |shard| async move {
        let frontier = services.frontier.shard(shard);
        store_below(&frontier, &services.store, frontier.run(ReadJournal { from: 0, count: 0 }).await?.end)
            .await
    };
    in_each(services.frontier.layout().await?.with_domains(), store).await
}

async fn store_below(frontier: &Frontier, store: &Store, end: u64) -> Result<(), Fault> {
    let mut next = 0;
    let mut files = JournalFiles::default();
    let mut last = None;
    loop {
        let Journal { first, mut entries, .. } =
            frontier.run(ReadJournal { from: next, count: READ_AT_ONCE }).await?;
        entries.truncate(end.saturating_sub(first) as usize);
        if let Some(entry) = entries.last() {
            next = first + entries.len() as u64;
            last = Some(entry.at);
        }
        let is_last = entries.is_empty();
        // The records have the failures in full.
        for entry in entries.into_iter().filter(|entry| !matches!(entry.event, Event::Failed { .. })) {
            files.add(&entry);
        }
        if is_last || files.entries() >= IN_A_FILE {
            store.put_journal(std::mem::take(&mut files)).await?;
            if let Some(last) = last {
                frontier.run(TrimJournal { upto: next, last }).await?;
            }
        }
        if is_last {
            return Ok(());
        }
    }
}
