//! Moves to the store the URLs that an ended job never got to, so that a `retry` can fetch them.

use std::collections::VecDeque;

use futures_util::future::try_join_all;
use mosey_frontier::steps::{Leftovers, ReadLeftovers};
use mosey_model::job::{Job, JobState};
use mosey_model::{Fault, Shard};
use mosey_runtime::Services;
use mosey_store::LeftoverKind;

const PLACES_AT_ONCE: usize = 32;
const FILE_BYTES: usize = 4 << 20;

pub(super) async fn save(services: &Services, job: &Job) -> Result<(), Fault> {
    let is_cancelled = job.state == JobState::Cancelled;
    if !is_cancelled && !job.out_of_time {
        return Ok(());
    }
    let parts = job.logs.iter().filter(|log| log.round == job.round).map(|log| log.shard);
    for shard in parts.chain([Shard::HOME]) {
        save_from_frontier(services, job, shard).await?;
        if is_cancelled {
            save_segments(services, job, shard).await?;
        }
    }
    Ok(())
}

async fn save_from_frontier(
    Services { frontier, store, .. }: &Services,
    job: &Job,
    shard: Shard,
) -> Result<(), Fault> {
    let frontier = frontier.shard(shard);
    let mut unread = VecDeque::from([None]);
    let mut files = [LeftoverKind::Tasks, LeftoverKind::Parcels].map(|kind| (kind, Vec::new(), 0));
    while !unread.is_empty() {
        let read = |place| frontier.run(ReadLeftovers { job: job.id.clone(), created: job.created, place });
        let some = Vec::from_iter(unread.drain(..unread.len().min(PLACES_AT_ONCE)).map(read));
        for Leftovers { tasks, parcels, places } in try_join_all(some).await? {
            unread.extend(places.into_iter().map(Some));
            for ((_, lines, bytes), more) in files.iter_mut().zip([tasks, parcels]) {
                *bytes += more.iter().map(String::len).sum::<usize>();
                lines.extend(more);
            }
        }
        for (kind, lines, bytes) in &mut files {
            if *bytes >= FILE_BYTES || unread.is_empty() {
                *bytes = 0;
                store.add_leftovers(&job.id, *kind, std::mem::take(lines)).await?;
            }
        }
    }
    Ok(())
}

async fn save_segments(Services { store, .. }: &Services, job: &Job, shard: Shard) -> Result<(), Fault> {
    let segments = store.segments(&job.id, job.created, shard);
    for name in segments.names().await? {
        match segments.lines(&name).await {
            // Cancelling is the way out for a job with such a file.
            Err(Fault::Fatal(damage)) => tracing::warn!("job {} has lost waiting URLs: {damage}", job.id),
            lines => store.add_leftovers(&job.id, LeftoverKind::Tasks, lines?).await?,
        }
    }
    Ok(())
}
