//! Writes the files of a job, or of its part in one shard.
//!
//! Any number of processes may do so at once, and one may wake hours after it read what it is about to
//! write. So a file is replaced only if the frontier still agrees, and each step names what it was based on.

use mosey_frontier::steps::{Amend, Forget, MarkArchived, ReadRecords, Records};
use mosey_model::job::{Job, RecordLog};
use mosey_model::{Fault, JobId, Shard, Time};
use mosey_runtime::Services;
use mosey_store::{JobFile, RECORDS_IN_AN_INDEX};

pub(super) struct RecordFiles<'a> {
    services: &'a Services,
    shard: Shard,
    id: &'a JobId,
}

impl<'a> RecordFiles<'a> {
    pub(super) fn of(services: &'a Services, shard: Shard, id: &'a JobId) -> Self {
        Self { services, shard, id }
    }

    pub(super) async fn read(&self) -> Result<Option<Records>, Fault> {
        self.services.frontier.shard(self.shard).run(ReadRecords { job: self.id.clone(), from: None }).await
    }

    /// Moves records to the store, and returns what is left. Only full files go until the job has ended: a
    /// file's name must decide its content.
    pub(super) async fn move_records(&self) -> Result<Option<Records>, Fault> {
        let mut has_written = false;
        let left = loop {
            let Some(read) = self.read().await? else { break None };
            let count = read.lines.len() as u64;
            let is_last = count > 0 && read.job.state.has_ended() && self.shard == Shard::HOME;
            if count < RecordLog::IN_A_FILE && !is_last {
                break Some(read);
            }
            has_written = true;
            let Records { job, epoch, lines } = read;
            if !self.store(&job, epoch, lines).await? {
                break None;
            }
            let archived = MarkArchived::of(&job, epoch, job.counts.archived + count);
            self.services.frontier.shard(self.shard).run(archived).await?;
        };
        if has_written {
            erase_if_deleted(self.services, self.id).await?;
        }
        Ok(left)
    }

    /// For a part that has no more to fetch. False if it is no longer as it was read.
    pub(super) async fn store_all_of(&self, part: &Job, part_epoch: Time) -> Result<bool, Fault> {
        let Some(Records { job, epoch, lines }) = self.move_records().await? else { return Ok(false) };
        let is_as_read =
            (job.created, job.counts.settled, epoch) == (part.created, part.counts.settled, part_epoch);
        if !is_as_read || lines.is_empty() {
            return Ok(is_as_read);
        }
        let is_stored = self.store(&job, epoch, lines).await?;
        erase_if_deleted(self.services, self.id).await.map(|()| is_stored)
    }

    async fn store(&self, job: &Job, epoch: Time, lines: Vec<String>) -> Result<bool, Fault> {
        let log = job.own_log(self.shard, job.counts.archived + lines.len() as u64);
        let file = self.services.store.pack_records(self.id, log, lines).await?;
        Ok(self.write(file, job, epoch).await?
            && (!log.count.is_multiple_of(RECORDS_IN_AN_INDEX) || self.index(log, job, epoch).await?))
    }

    /// Of the log's last records.
    pub(super) async fn index(&self, log: RecordLog, job: &Job, epoch: Time) -> Result<bool, Fault> {
        match self.services.store.pack_index(self.id, log).await? {
            Some(file) => self.write(file, job, epoch).await,
            None => Ok(true),
        }
    }

    /// A file with other content is from before Redis lost writes, or else this one is. The frontier knows which.
    /// False if this one is.
    pub(super) async fn write(&self, file: JobFile, job: &Job, epoch: Time) -> Result<bool, Fault> {
        let Services { frontier, store, .. } = self.services;
        if store.add_file(&file).await? {
            return Ok(true);
        }
        let position = |job: &Job| {
            let in_file = (job.counts.settled - job.counts.archived).min(RecordLog::IN_A_FILE);
            (job.round, job.created, job.counts.archived, in_file)
        };
        let is_current =
            self.read().await?.is_some_and(|now| now.epoch == epoch && position(&now.job) == position(job))
                && (self.shard == Shard::HOME
                    || frontier.run(Amend { job: job.id.clone(), created: job.created }).await?);
        if is_current {
            store.replace_file(file).await?;
        }
        Ok(is_current)
    }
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
