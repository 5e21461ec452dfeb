//! Moves records from the frontier to the store, and then removes a job that has ended.
//!
//! Any number of processes may do so at once, and one may wake hours after it read what it is about to
//! write. So a file is replaced only if the frontier still agrees, and each step names what it was based on.

use futures_util::{StreamExt, TryStreamExt, stream};
use mosey_frontier::Outage;
use mosey_frontier::limits::RECORDS_IN_A_FILE;
use mosey_frontier::steps::{Forget, MarkArchived, ReadRecords, Records, Retire, Retired};
use mosey_model::job::Job;
use mosey_model::{Fault, JobId, Time};
use mosey_runtime::Services;
use mosey_runtime::health::Dependency;
use mosey_store::JobFile;
use tokio::sync::watch;

const JOBS_AT_ONCE: usize = 8;

pub(crate) async fn run(services: &Services, mut jobs: watch::Receiver<Vec<JobId>>) -> Result<(), Fault> {
    let outage = Outage::of("the store to take records");
    while jobs.changed().await.is_ok() {
        let due = jobs.borrow_and_update().clone();
        let archiving = stream::iter(due).map(|job| async move { archive(services, &job).await });
        let archived = outage.sift(archiving.buffer_unordered(JOBS_AT_ONCE).try_collect::<()>().await)?;
        services.health.set(Dependency::Store, archived.is_some());
    }
    Ok(())
}

pub async fn archive(services: &Services, id: &JobId) -> Result<(), Fault> {
    let mut has_written = false;
    while let Some(Records { job, epoch, lines }) = read(services, id).await? {
        // Only full files until the job ends: a file's name must decide its content.
        if lines.len() < RECORDS_IN_A_FILE as usize && !job.state.has_ended() {
            break;
        }
        has_written = true;
        if lines.is_empty() {
            retire(services, &job, epoch).await?;
            break;
        }
        store_records(services, &job, epoch, lines).await?;
    }
    if has_written {
        erase_if_deleted(services, id).await?;
    }
    Ok(())
}

async fn read(services: &Services, id: &JobId) -> Result<Option<Records>, Fault> {
    services.frontier.run(ReadRecords { job: id.clone(), from: None }).await
}

async fn store_records(services: &Services, job: &Job, epoch: Time, lines: Vec<String>) -> Result<(), Fault> {
    let first = job.counts.archived;
    let upto = first + lines.len() as u64;
    let file = services.store.pack_records(&job.id, job.round, first, lines).await?;
    if write(services, file, job, epoch).await? {
        services.frontier.run(MarkArchived::of(job, epoch, upto)).await?;
    }
    Ok(())
}

/// Stores the summary, and takes the job out of the frontier.
async fn retire(services: &Services, job: &Job, epoch: Time) -> Result<(), Fault> {
    let Services { frontier, store, .. } = services;
    // The options go with the first `Retire`, by when the summary is stored.
    let spec = frontier.spec(&job.id).await?.filter(|spec| spec.round == job.round && !job.abandoned);
    if let Some(spec) = spec {
        if let Some(tenant) = &spec.tenant {
            store.mark_as_tenants(tenant, &job.id).await?;
        }
        if !write(services, JobFile::summary(spec, job.clone()), job, epoch).await? {
            return Ok(());
        }
    }
    while frontier.run(Retire::of(job, epoch)).await? == Retired::InPart {}
    Ok(())
}

/// A file with other content is from before Redis lost writes, or else this one is. The frontier knows which.
/// False if this one is.
async fn write(services: &Services, file: JobFile, job: &Job, epoch: Time) -> Result<bool, Fault> {
    if services.store.add_file(&file).await? {
        return Ok(true);
    }
    let is_current = read(services, &job.id).await?.is_some_and(|now| {
        let position = |job: &Job| (job.round, job.created, job.counts.archived);
        now.epoch == epoch && position(&now.job) == position(job)
    });
    if is_current {
        services.store.replace_file(file).await?;
    }
    Ok(is_current)
}

/// Whoever has written a job's files calls this, since it may have brought a deleted job back.
pub(crate) async fn erase_if_deleted(services: &Services, id: &JobId) -> Result<(), Fault> {
    if services.store.is_deleted(id).await? {
        services.frontier.run(Forget { job: id.clone() }).await?;
        for file in services.store.job_files(id).await? {
            services.store.remove(&file).await?;
        }
    }
    Ok(())
}
