//! Moves records from the frontier to the store, and then removes a job that has ended.

use futures_util::{StreamExt, TryStreamExt, stream};
use mosey_shared::frontier::limits::RECORDS_IN_A_FILE;
use mosey_shared::frontier::steps::{MarkArchived, ReadRecords, Records, Retire, Retired};
use mosey_shared::health::Part;
use mosey_shared::{Fault, JobId, Outage, Services};
use tokio::sync::watch;

const JOBS_AT_ONCE: usize = 8;

pub(crate) async fn run(services: &Services, mut jobs: watch::Receiver<Vec<JobId>>) -> Result<(), Fault> {
    let outage = Outage::of("the store to take records");
    while jobs.changed().await.is_ok() {
        let due = jobs.borrow_and_update().clone();
        let archiving = stream::iter(due).map(|job| async move { archive(services, &job).await });
        let archived = outage.sift(archiving.buffer_unordered(JOBS_AT_ONCE).try_collect::<()>().await)?;
        services.health.set(Part::Store, archived.is_some());
    }
    Ok(())
}

/// Safe to run in several processes at once.
pub async fn archive(Services { frontier, store, .. }: &Services, id: &JobId) -> Result<(), Fault> {
    let job = loop {
        let read = frontier.run(ReadRecords { job: id.clone(), from: None }).await?;
        let Some(Records { job, lines }) = read else { return Ok(()) };
        // Only full files until the job ends: a file's name must decide its content.
        if lines.is_empty() || (lines.len() < RECORDS_IN_A_FILE as usize && !job.state.has_ended()) {
            break job;
        }
        let upto = job.counts.archived + lines.len() as u64;
        store.put_records(id, job.round, job.counts.archived, lines).await?;
        frontier.run(MarkArchived { job: id.clone(), upto }).await?;
    };
    if job.state.has_ended() {
        // The options go with the first `Retire`, by when the summary is stored.
        if let Some(spec) = frontier.spec(id).await?.filter(|_| !job.abandoned) {
            store.put_summary(spec, job).await?;
        }
        while frontier.run(Retire { job: id.clone() }).await? == Retired::InPart {}
    }
    Ok(())
}
