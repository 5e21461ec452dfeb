//! Streams seeds into a new job.

use std::time::Duration;

use futures_util::TryFutureExt;
use mosey_frontier::steps::{AddSeeds, Admission, Candidate, CreateJob, Intake, Reopen, Scale, Seal};
use mosey_frontier::{BATCH_WEIGHT, Frontier};
use mosey_model::headers::credentials_anchors;
use mosey_model::job::{Job, JobSpec, StoppedBy};
use mosey_model::scope::trust_anchor;
use mosey_model::task::Task;
use mosey_model::{Fault, JobId, Time, Token};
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
    #[error("the key has too many unfinished jobs")]
    TooManyJobs,
    #[error("{0}")]
    Refused(String),
}

/// A URL made ready for a job. Making it is most of the intake's work, and needs no runtime.
pub struct Seed {
    candidate: Candidate,
    anchors: Vec<String>,
}

impl Seed {
    pub fn new(mut task: Task, spec: &JobSpec) -> Self {
        task.changed = if spec.incremental.is_some() { Time::NEVER } else { Time(0) };
        Self { candidate: Candidate::new(&task, Vec::new()), anchors: anchors_of(&task.url, spec) }
    }

    /// A URL that was accepted before. It does not widen the scope, and no limit on pages turns it away.
    pub(crate) fn again(task: &Task) -> Self {
        Self {
            candidate: Candidate { is_uncounted: true, ..Candidate::new(task, Vec::new()) },
            anchors: Vec::new(),
        }
    }
}

/// What a seed that the user gave opens up: the scope, the address guard, and the job's credentials.
pub(crate) fn anchors_of(seed: &Url, spec: &JobSpec) -> Vec<String> {
    let scope = spec.has_scope().then(|| spec.scope.anchor(seed)).flatten();
    let credentials = spec.has_credentials().then(|| credentials_anchors(seed));
    scope
        .into_iter()
        .chain(spec.trust_seeds.then(|| trust_anchor(seed)))
        .chain(credentials.into_iter().flatten())
        .collect()
}

pub struct OpenJob {
    frontier: Frontier,
    id: JobId,
    /// Set for a later round.
    opener: Option<Token>,
    batches: u64,
    /// Added after the seeds, so that a URL that is both is a seed.
    last: Vec<Seed>,
}

impl OpenJob {
    pub async fn create(frontier: &Frontier, spec: &JobSpec) -> Result<Self, IntakeError> {
        let id = mosey_frontier::new_job_id();
        // Not `insist`: a server that cannot be reached at the start is likely a wrong setting.
        let create = || frontier.run(CreateJob::new(id.clone(), spec));
        accepted(create().or_else(|_| create()).await?)?;
        Ok(Self::created(frontier, id))
    }

    pub(crate) fn created(frontier: &Frontier, id: JobId) -> Self {
        Self { frontier: frontier.clone(), id, opener: None, batches: 0, last: Vec::new() }
    }

    pub(crate) async fn reopen(frontier: &Frontier, reopen: Reopen) -> Result<Self, IntakeError> {
        let job =
            Self { opener: Some(reopen.opener.clone()), ..Self::created(frontier, reopen.job.id.clone()) };
        accepted(frontier.insist(reopen).await?)?;
        Ok(job)
    }

    pub fn id(&self) -> &JobId {
        &self.id
    }

    /// Counts in `taken` the seeds that the frontier has, also when it then fails.
    pub async fn add(&mut self, seeds: Vec<Seed>, taken: &mut u64) -> Result<(), IntakeError> {
        let mut seeds = seeds.into_iter().peekable();
        loop {
            let mut batch = Admission::default();
            let mut scale = Scale::default();
            while let Some(Seed { candidate, anchors }) = seeds.next_if(|_| scale.weight() < BATCH_WEIGHT) {
                scale.add(&candidate);
                batch.candidates.push(candidate);
                batch.anchors.extend(anchors);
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

    pub(crate) fn add_last(&mut self, seeds: Vec<Seed>) {
        self.last = seeds;
    }

    pub(crate) async fn send(&mut self, seeds: Admission) -> Result<(), IntakeError> {
        let step =
            AddSeeds { job: self.id.clone(), opener: self.opener.clone(), batch: self.batches + 1, seeds };
        accepted(self.frontier.insist(step).await?)?;
        self.batches += 1;
        Ok(())
    }

    pub async fn seal(mut self) -> Result<Job, IntakeError> {
        let last = std::mem::take(&mut self.last);
        self.add(last, &mut 0).await?;
        // Finds out whether the last batch is still there.
        self.add(Vec::new(), &mut 0).await?;
        let sealed =
            self.frontier.insist(Seal { job: self.id, opener: self.opener, stopped_by: None }).await?;
        sealed.filter(|job| !job.abandoned).ok_or(IntakeError::Closed)
    }

    /// The job goes on with the seeds that it has. If this is lost, the intake lapses to the same end.
    pub async fn cut_short(self, why: StoppedBy) {
        let _ = self.frontier.run(Seal { job: self.id, opener: self.opener, stopped_by: Some(why) }).await;
    }
}

fn accepted(intake: Intake) -> Result<(), IntakeError> {
    match intake {
        Intake::Open => Ok(()),
        Intake::Closed => Err(IntakeError::Closed),
        Intake::Full => Err(IntakeError::Full),
        Intake::Gap => Err(IntakeError::Gap),
        Intake::TooManyJobs => Err(IntakeError::TooManyJobs),
    }
}
