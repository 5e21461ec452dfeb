//! Keeps a job's parts in line with its head. Any process may do so at any time, and may stop halfway.

use futures_util::future::join_all;
use mosey_model::job::Job;
use mosey_model::{Fault, JobId, Shard, Time};

use crate::Frontier;
use crate::steps::{
    Align, Control, Discard, Enrol, Enrolled, JobOrder, Part, PartView, ReadPart, Records, Retire, Retired,
};

impl Frontier {
    /// Opens the job's part in a shard if need be, tells it the head's state, and gets it what it needs. `seeds`
    /// is how many it is to have. `None` if the job has no more use for a part there.
    pub async fn align(&self, job: &JobId, shard: Shard, seeds: u64) -> Result<Option<PartView>, Fault> {
        let PartView { born, part, .. } = self.shard(shard).run(ReadPart { job: job.clone() }).await?;
        let need = part.as_ref().map(|part| part.need).unwrap_or_default();
        let enrolled = self.run(Enrol { job: job.clone(), shard, born, need, seeds }).await?;
        // The head was read last, so a part that is not of its round is of an earlier one.
        let is_left_over = |Part { job: own, .. }: &Part| match &enrolled {
            Enrolled::Copy(copy) => copy.job.created != own.created,
            Enrolled::Finished => false,
            Enrolled::Lost | Enrolled::Gone => true,
        };
        if let Some(part) = part.filter(is_left_over) {
            self.discard(job, shard, part.job.created).await?;
        }
        let Enrolled::Copy(copy) = enrolled else { return Ok(None) };
        self.shard(shard).run(Align { job: job.clone(), copy }).await.map(Some)
    }

    /// Removes the part of the round that began at `created`.
    pub async fn discard(&self, job: &JobId, shard: Shard, created: Time) -> Result<(), Fault> {
        let shard = self.shard(shard);
        if let Some(Records { job, epoch, .. }) = shard.run(Discard { job: job.clone(), created }).await? {
            while shard.run(Retire::of(&job, epoch)).await? == Retired::InPart {}
        }
        Ok(())
    }

    /// Tells the parts of a change at once, as far as they can be reached. A scheduler tells the others.
    pub async fn tell_parts(&self, job: &Job) {
        join_all(job.live_parts().map(|shard| self.align(&job.id, shard, 0))).await;
    }

    /// `None` if the frontier does not have the job.
    pub async fn control(&self, id: &JobId, order: JobOrder) -> Result<Option<Job>, Fault> {
        match self.run(Control { job: id.clone(), order }).await? {
            Some(job) if job.head.is_some() => {
                self.tell_parts(&job).await;
                Ok(self.job(id).await?.map(|report| report.job).or(Some(job)))
            }
            whole => Ok(whole),
        }
    }
}
