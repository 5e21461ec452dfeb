//! Removes jobs, and the store's own WARC files that no record points into.

use mosey_model::job::Job;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use mosey_frontier::limits::{CHUNK, CONDEMNED};
use mosey_frontier::steps::{Forget, ReadFleet, ReadRecords};
use mosey_model::record::WarcLocation;
use mosey_model::{Fault, JobId, Shard, Time};
use mosey_runtime::Services;
use serde::Deserialize;

use super::results::{all_jobs, find_job_if_any, find_spec, missing};
use crate::archive::{archive, erase_if_deleted};

/// A deleted job's mark is kept this long, for a process that wakes and writes one of its files again.
const LONGEST_STALL: Duration = Duration::from_hours(30 * 24);

/// Its bodies stay until `collect`, since other jobs may share them.
pub async fn delete(services: &Services, id: &JobId) -> Result<(), Fault> {
    services.check_store().await?;
    if find_job_if_any(services, id).await?.is_some_and(|report| !report.job.state.has_ended()) {
        return Err(Fault::Fatal(format!("job {id} has not ended: `mosey cancel {id}` ends it")));
    }
    archive(services, id).await?;
    if services.store.job_files(id).await?.is_empty() {
        return Err(missing(services, id).await?);
    }
    if !services.frontier.run(Forget { job: id.clone() }).await? {
        return Err(Fault::Fatal(format!("job {id} has just been retried: `mosey cancel {id}` ends it")));
    }
    services.store.note_deleted_job(id, warc_files_of(services, id).await?).await?;
    let now = services.frontier.run(ReadFleet {}).await?.now;
    services.store.mark_deleted(id, now).await?;
    erase_if_deleted(services, id).await
}

/// Passes over what is unreadable, so that a damaged job can be deleted.
async fn warc_files_of(Services { store, .. }: &Services, job: &JobId) -> Result<BTreeSet<String>, Fault> {
    let mut warc_files = BTreeSet::new();
    for file in store.record_files(job).await? {
        match store.read_record_file(&file).await {
            Ok(lines) => warc_files.extend(lines.lines().filter_map(|line| warc_file_in(line).ok()?)),
            Err(Fault::Fatal(_)) => {}
            Err(outage) => return Err(outage),
        }
    }
    Ok(warc_files)
}

fn warc_file_in(record: &str) -> serde_json::Result<Option<String>> {
    #[derive(Deserialize)]
    struct Pointer {
        warc: Option<WarcLocation>,
    }

    let Pointer { warc } = serde_json::from_str(record)?;
    Ok(warc.map(|place| place.file))
}

#[derive(Default)]
pub struct Garbage {
    pub jobs: Vec<JobId>,
    /// Old, but a later run of their incremental name builds on them.
    pub jobs_in_use: u64,
    pub warc_files: BTreeSet<String>,
    /// WARC files that no record points into, and that stay because they may be somebody else's.
    pub foreign_files: BTreeSet<String>,
    pub bytes: u64,
    /// The journal's old hours, old marks of deleted jobs, and the records of rounds that `retry` has replaced.
    other_files: Vec<String>,
}

/// With `older_than`, also the jobs that ended before then. A `dry_run` changes nothing.
///
/// A running job may come to point into an old file at any moment, through the cache. So the files are
/// first condemned, which stops that, and only then are the records read for the last time.
pub async fn collect(
    services: &Services,
    older_than: Option<Duration>,
    dry_run: bool,
) -> Result<Garbage, Fault> {
    let Services { frontier, store, settings, .. } = services;
    services.check_store().await?;
    let own = settings.is_fleet().then(|| settings.namespace.clone());
    if let Some(other) = store.users().await?.into_iter().find(|user| *user != own) {
        let (who, mark) = other.map_or(("embedded mode".into(), "frontier.sqlite".into()), |name| {
            (format!("namespace `{name}`"), format!("fleets/{name}"))
        });
        return Err(Fault::Fatal(format!(
            "{who} uses this store too, and its running jobs cannot be seen from here. If it no longer does, remove {mark} from the store"
        )));
    }
    let epochs = &frontier.condemn(&[]).await?;
    let now = frontier.run(ReadFleet {}).await?.now;
    let mut garbage = find_old(services, older_than.map(|age| now.earlier_by(age))).await?;
    garbage.other_files.extend(store.deletion_marks_before(now.earlier_by(LONGEST_STALL)).await?);
    store.mend().await?;
    garbage.warc_files = store.closed_warc_files().await?.into_iter().collect();
    let mut read = garbage.other_files.iter().cloned().collect();
    garbage.spare_what_is_used(services, &mut read).await?;
    garbage.spare_what_is_foreign(services).await?;
    if !dry_run {
        for files in Vec::from_iter(garbage.warc_files.iter().cloned()).chunks(CHUNK as usize) {
            frontier.condemn(files).await?;
        }
        garbage.spare_what_is_used(services, &mut read).await?;
        check_still_condemned(services, epochs, now).await?;
    }
    garbage.weigh(services).await?;
    if !dry_run {
        for job in &garbage.jobs {
            delete(services, job).await?;
        }
        for file in &garbage.other_files {
            store.remove(file).await?;
        }
        for file in &garbage.warc_files {
            check_still_condemned(services, epochs, now).await?;
            store.remove(file).await?;
        }
        store.remove_spent_lists().await?;
    }
    Ok(garbage)
}

/// Once the files are no longer condemned, a new record may point into them.
async fn check_still_condemned(services: &Services, epochs: &[Time], began: Time) -> Result<(), Fault> {
    let why = if services.frontier.condemn(&[]).await? != epochs {
        "Redis restarted"
    } else if services.frontier.run(ReadFleet {}).await?.now - began > CONDEMNED / 2 {
        "half a day has passed"
    } else {
        return Ok(());
    };
    Err(Fault::Unavailable(format!("{why} meanwhile, so nothing more was removed: run it again")))
}

async fn find_old(services: &Services, before: Option<Time>) -> Result<Garbage, Fault> {
    let mut garbage = Garbage::default();
    let mut series_is_old = HashMap::new();
    for id in all_jobs(services).await? {
        let job = find_job_if_any(services, &id).await?.map(|report| report.job);
        let (Some(job), Some(spec)) = (job, find_spec(services, &id).await?) else { continue };
        let is_old = job.ended.is_some_and(|ended| Some(ended) < before);
        // The newest of each name comes first, and decides.
        let is_unused =
            spec.incremental.is_none_or(|series| *series_is_old.entry(series.name).or_insert(is_old));
        if is_old && is_unused {
            garbage.jobs.push(id);
            continue;
        }
        garbage.jobs_in_use += u64::from(is_old);
        // A `retry` of version 0.1.0 copied the records that stayed.
        let oldest = job.logs.iter().map(|log| log.round).fold(spec.round.min(job.round), u32::min);
        let replaced = services.store.record_files(&id).await?.into_iter().filter(|file| file.round < oldest);
        garbage.other_files.extend(replaced.map(|file| file.name));
    }
    // A scheduler removes these soon after a job's end, unless Redis has lost the job.
    for id in services.store.jobs_with_segments().await? {
        // Listed first, since a `retry` may yet add some.
        let files = services.store.segment_files(&id).await?;
        if services.frontier.job(&id).await?.is_none() {
            garbage.other_files.extend(files);
        }
    }
    if let Some(before) = before {
        garbage.other_files.extend(services.store.journal_files_before(before).await?);
    }
    Ok(garbage)
}

impl Garbage {
    /// `read` has the files of records that need no reading. A file's name decides its content.
    async fn spare_what_is_used(
        &mut self,
        services: &Services,
        read: &mut HashSet<String>,
    ) -> Result<(), Fault> {
        let doomed: HashSet<_> = self.jobs.iter().cloned().collect();
        for job in all_jobs(services).await?.into_iter().filter(|job| !doomed.contains(job)) {
            // The frontier first: whatever leaves it meanwhile is in the store by then.
            let head = self.spare_unstored(services, Shard::HOME, &job).await?;
            for shard in head.iter().flat_map(Job::live_parts) {
                self.spare_unstored(services, shard, &job).await?;
            }
            for file in services.store.record_files(&job).await? {
                if !self.warc_files.is_empty() && read.insert(file.name.clone()) {
                    self.spare(services.store.read_record_file(&file).await?.lines())?;
                }
            }
        }
        Ok(())
    }

    /// By the records that the shard still has. Returns the job as it has it.
    async fn spare_unstored(
        &mut self,
        services: &Services,
        shard: Shard,
        job: &JobId,
    ) -> Result<Option<Job>, Fault> {
        let frontier = services.frontier.shard(shard);
        let mut next = 0;
        let mut end = None;
        while let Some(records) = frontier.run(ReadRecords { job: job.clone(), from: Some(next) }).await? {
            self.spare(records.lines.iter().map(String::as_str))?;
            next = (next + records.lines.len() as u64).max(records.job.counts.archived);
            if next >= records.job.counts.settled.min(*end.get_or_insert(records.job.counts.settled)) {
                return Ok(Some(records.job));
            }
        }
        Ok(None)
    }

    fn spare<'a>(&mut self, lines: impl Iterator<Item = &'a str>) -> Result<(), Fault> {
        for line in lines {
            let file = warc_file_in(line).map_err(|error| {
                Fault::Fatal(format!("a record is unreadable, so nothing was removed: {error}"))
            })?;
            if let Some(file) = file {
                self.warc_files.remove(&file);
            }
        }
        Ok(())
    }

    async fn spare_what_is_foreign(&mut self, services: &Services) -> Result<(), Fault> {
        let mut of_doomed_jobs = BTreeSet::new();
        for job in &self.jobs {
            of_doomed_jobs.extend(warc_files_of(services, job).await?);
        }
        self.foreign_files = services.store.foreign_warc_files(&self.warc_files, &of_doomed_jobs).await?;
        self.warc_files.retain(|file| !self.foreign_files.contains(file));
        Ok(())
    }

    async fn weigh(&mut self, Services { store, .. }: &Services) -> Result<(), Fault> {
        let mut of_jobs = Vec::new();
        for job in &self.jobs {
            of_jobs.extend(store.job_files(job).await?);
        }
        for file in of_jobs.iter().chain(&self.other_files).chain(&self.warc_files) {
            self.bytes += store.size(file).await?;
        }
        Ok(())
    }
}
