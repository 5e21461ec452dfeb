//! Streams seeds into a new job.

use std::time::Duration;

use futures_util::TryFutureExt;
use mosey_shared::frontier::steps::{AddSeeds, Admission, Candidate, CreateJob, Intake, Seal};
use mosey_shared::frontier::{BATCH_WEIGHT, Frontier};
use mosey_shared::job::{Job, JobSpec, StoppedBy};
use mosey_shared::scope::trust_anchor;
use mosey_shared::task::Task;
use mosey_shared::{Fault, JobId, Time};
use url::Url;

/// An intake that has had no seeds for this long must say that it is still there.
pub const KEEP_ALIVE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum IntakeError {
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(
        "Redis is at 80% of its maxmemory and takes no more URLs: wait for jobs to end, cancel one, or raise maxmemory"
    )]
    Full,
    #[error("the job takes no more URLs: it was cancelled, or Redis did not hear from this process for 20 s")]
    Closed,
    #[error(
        "Redis restarted and lost some of the URLs that it had taken: cancel the job and enqueue the list again"
    )]
    Gap,
}

/// A URL made ready for a job. Making it is most of the intake's work, and needs no runtime.
pub struct Seed {
    candidate: Candidate,
    anchors: [Option<String>; 2],
}

impl Seed {
    pub fn new(url: Url, spec: &JobSpec) -> Self {
        let scope = spec.has_scope().then(|| spec.scope.anchor(&url)).flatten();
        let anchors = [scope, spec.trust_seeds.then(|| trust_anchor(&url))];
        let mut task = Task::seed(url);
        task.changed = if spec.incremental.is_some() { Time::NEVER } else { Time(0) };
        Self { candidate: Candidate::new(&task, Vec::new()), anchors }
    }

    /// A URL of an earlier job, which does not widen the scope.
    pub(crate) fn again(task: &Task) -> Self {
        Self { candidate: Candidate::new(task, Vec::new()), anchors: [None, None] }
    }
}

pub struct OpenJob {
    frontier: Frontier,
    id: JobId,
    batches: u64,
    /// Added after the seeds, so that a URL that is both is a seed.
    last: Vec<Seed>,
}

impl OpenJob {
    pub async fn create(frontier: &Frontier, spec: &JobSpec) -> Result<Self, IntakeError> {
        let id = JobId::generate();
        // Not `insist`: a server that cannot be reached at the start is likely a wrong setting.
        let create = || frontier.run(CreateJob::new(id.clone(), spec));
        accepted(create().or_else(|_| create()).await?)?;
        Ok(Self { frontier: frontier.clone(), id, batches: 0, last: Vec::new() })
    }

    pub fn id(&self) -> &JobId {
        &self.id
    }

    /// Counts in `taken` the seeds that the frontier has, also when it then fails.
    pub async fn add(&mut self, seeds: Vec<Seed>, taken: &mut u64) -> Result<(), IntakeError> {
        let mut seeds = seeds.into_iter().peekable();
        loop {
            let (mut batch, mut weight) = (Admission::default(), 0);
            while let Some(Seed { candidate, anchors }) = seeds.next_if(|_| weight < BATCH_WEIGHT) {
                weight += candidate.weight();
                batch.candidates.push(candidate);
                batch.anchors.extend(anchors.into_iter().flatten());
            }
            batch.anchors.sort_unstable();
            batch.anchors.dedup();
            let count = batch.candidates.len() as u64;
            self.send(batch).await?;
            *taken += count;
            if seeds.peek().is_none() {
                return Ok(());
            }
        }
    }

    pub(crate) async fn add_known(&mut self, known: Vec<(String, Time)>) -> Result<(), IntakeError> {
        self.send(Admission { known, ..Admission::default() }).await
    }

    pub(crate) fn add_last(&mut self, seeds: Vec<Seed>) {
        self.last = seeds;
    }

    async fn send(&mut self, seeds: Admission) -> Result<(), IntakeError> {
        accepted(
            self.frontier.insist(AddSeeds { job: self.id.clone(), batch: self.batches + 1, seeds }).await?,
        )?;
        self.batches += 1;
        Ok(())
    }

    pub async fn seal(mut self) -> Result<Job, IntakeError> {
        let last = std::mem::take(&mut self.last);
        self.add(last, &mut 0).await?;
        // Finds out whether the last batch is still there.
        self.add(Vec::new(), &mut 0).await?;
        self.frontier.insist(Seal { job: self.id, stopped_by: None }).await?.ok_or(IntakeError::Closed)
    }

    /// The job goes on with the seeds that it has. If this is lost, the intake lapses to the same end.
    pub async fn cut_short(self, why: StoppedBy) {
        let _ = self.frontier.run(Seal { job: self.id, stopped_by: Some(why) }).await;
    }
}

fn accepted(intake: Intake) -> Result<(), IntakeError> {
    match intake {
        Intake::Open => Ok(()),
        Intake::Closed => Err(IntakeError::Closed),
        Intake::Full => Err(IntakeError::Full),
        Intake::Gap => Err(IntakeError::Gap),
    }
}
