//! Streams seeds into a new job.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::TryFutureExt;
use futures_util::future::{join_all, try_join_all};
use mosey_frontier::steps::{
    AddSeeds, Admission, Candidate, CreateJob, Intake, ReadPart, Reopen, Scale, Seal,
};
use mosey_frontier::{Frontier, Outage};
use mosey_model::headers::credentials_anchors;
use mosey_model::job::{Job, JobSpec, StoppedBy};
use mosey_model::scope::trust_anchor;
use mosey_model::task::{PackedTask, Task};
use mosey_model::{Fault, JobId, Layout, Shard, Time, Token};
use mosey_runtime::Services;
use mosey_store::standing::Feed;
use tokio::time::Instant;
use url::Url;

use super::batches::{Batches, PageLimit};

/// An intake that has had no seeds for this long must say that it is still there.
pub const KEEP_ALIVE: Duration = Duration::from_secs(2);
const WAIT_FOR_THE_STORE: Duration = Duration::from_millis(10);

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

    pub fn into_task(self) -> PackedTask {
        self.candidate.task
    }

    /// A URL that an earlier round never got to. It is taken only within the scope that `needs` names.
    pub(crate) fn left_over(task: &Task, needs: Vec<String>) -> Self {
        Self { candidate: Candidate::new(task, needs), anchors: Vec::new() }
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

/// Tells the store of a job that has a name, or whose records are to be published.
pub async fn announce(
    Services { store, settings, .. }: &Services,
    job: &JobId,
    spec: &JobSpec,
) -> Result<(), Fault> {
    if spec.publish {
        store
            .define(
                &settings.namespace,
                &Feed::name_for(job, spec.round),
                &Feed::of_job(job.clone(), spec.round),
            )
            .await?;
    }
    store.mark_as_named(job, spec).await
}

pub struct OpenJob {
    frontier: Frontier,
    layout: Layout,
    id: JobId,
    /// Set for a later round.
    opener: Option<Token>,
    /// How many each shard has been given.
    batches: BTreeMap<Shard, u64>,
    /// Its `max_pages`, if it has parts, none of which can tell when that is reached.
    limit: Option<PageLimit>,
    /// When the head last heard of this intake.
    heard: Instant,
    /// Added after the seeds, so that a URL that is both is a seed.
    last: Vec<Seed>,
}

impl OpenJob {
    pub async fn create(frontier: &Frontier, spec: &JobSpec) -> Result<Self, IntakeError> {
        let id = mosey_frontier::new_job_id();
        // Not `insist`: a server that cannot be reached at the start is likely a wrong setting.
        let create = || frontier.run(CreateJob::new(id.clone(), spec));
        accepted(create().or_else(|_| create()).await?)?;
        Ok(Self::created(frontier, id, spec.max_pages).await?)
    }

    pub(crate) async fn created(
        frontier: &Frontier,
        id: JobId,
        max_pages: Option<u64>,
    ) -> Result<Self, Fault> {
        let layout = frontier.layout().await?;
        Ok(Self {
            frontier: frontier.clone(),
            layout,
            id,
            opener: None,
            batches: BTreeMap::new(),
            limit: max_pages.filter(|_| layout.is_split()).map(|most| PageLimit {
                most,
                left: most,
                is_reached: false,
            }),
            heard: Instant::now(),
            last: Vec::new(),
        })
    }

    pub(crate) async fn reopen(frontier: &Frontier, reopen: Reopen) -> Result<Self, IntakeError> {
        let Job { id, rules, counts, .. } = &reopen.job;
        let pages_left = rules.max_pages.map(|most| most.saturating_sub(counts.pages_accepted()));
        let job = Self::created(frontier, id.clone(), pages_left).await?;
        let opener = Some(reopen.opener.clone());
        accepted(frontier.insist(reopen).await?)?;
        Ok(Self { opener, ..job })
    }

    pub fn id(&self) -> &JobId {
        &self.id
    }

    pub(crate) fn layout(&self) -> Layout {
        self.layout
    }

    /// Counts in `taken` the seeds that the frontier has, also when it then fails.
    pub async fn add(&mut self, seeds: Vec<Seed>, taken: &mut u64) -> Result<(), IntakeError> {
        let mut seeds = seeds.into_iter().peekable();
        loop {
            if seeds.peek().is_some() {
                self.count_pages_left().await?;
            }
            let mut by_shard = Batches::default();
            while let Some(Seed { candidate, anchors }) =
                seeds.next_if(|seed| self.limit.as_mut().is_none_or(|limit| limit.lets_pass(&seed.candidate)))
            {
                let (batch, scale) = by_shard.batch(self.layout.shard_of(&candidate.domain));
                scale.add(&candidate);
                batch.candidates.push(candidate);
                batch.anchors.extend(anchors);
                batch.is_beyond_limit = self.limit.as_ref().is_some_and(|limit| limit.is_reached);
            }
            self.send_counting(by_shard, taken).await?;
            if seeds.peek().is_none() {
                return Ok(());
            }
        }
    }

    async fn count_pages_left(&mut self) -> Result<(), Fault> {
        let Self { frontier, id, batches, limit, .. } = self;
        let Some(limit) = limit.as_mut().filter(|limit| limit.left == 0 && !limit.is_reached) else {
            return Ok(());
        };
        let read = batches
            .keys()
            .map(|shard| async { frontier.shard(*shard).insist(ReadPart { job: id.clone() }).await });
        let parts = try_join_all(read).await?.into_iter().filter_map(|view| view.part);
        limit.left = limit.most.saturating_sub(parts.map(|part| part.job.counts.pages_accepted()).sum());
        limit.is_reached = limit.left == 0;
        Ok(())
    }

    pub(crate) fn add_last(&mut self, seeds: Vec<Seed>) {
        self.last = seeds;
    }

    pub(crate) async fn send(&mut self, by_shard: Batches) -> Result<(), IntakeError> {
        self.send_counting(by_shard, &mut 0).await
    }

    /// All shards get theirs at once. Even an empty one keeps the intake from lapsing.
    async fn send_counting(&mut self, by_shard: Batches, taken: &mut u64) -> Result<(), IntakeError> {
        let mut heard = self.heard;
        if heard.elapsed() >= KEEP_ALIVE / 2 {
            self.keep_alive(&mut heard).await?;
        }
        let sending = join_all(by_shard.0.into_iter().map(|(shard, batches)| self.send_to(shard, batches)));
        let keeping_alive = async {
            loop {
                tokio::time::sleep_until(heard + KEEP_ALIVE).await;
                if let Err(error) = self.keep_alive(&mut heard).await {
                    return error;
                }
            }
        };
        let sent = tokio::select! {
            sent = sending => sent,
            error = keeping_alive => return Err(error),
        };
        self.heard = heard;
        let mut result = Ok(());
        for Sent { shard, batches, seeds, failure } in sent {
            self.batches.insert(shard, batches);
            *taken += seeds;
            result = result.and(failure.map_or(Ok(()), Err));
        }
        result
    }

    /// Waits for Redis to say that the job is there.
    pub(crate) async fn confirm(&self) -> Result<(), IntakeError> {
        self.keep_alive(&mut Instant::now()).await
    }

    async fn keep_alive(&self, heard: &mut Instant) -> Result<(), IntakeError> {
        *heard = Instant::now();
        accepted(self.frontier.insist(self.step(0, Admission::default())).await?)
    }

    fn step(&self, batch: u64, seeds: Admission) -> AddSeeds {
        AddSeeds { job: self.id.clone(), opener: self.opener.clone(), batch, seeds }
    }

    async fn send_to(&self, shard: Shard, batches: Vec<(Admission, Scale)>) -> Sent {
        let known = self.batches.get(&shard).copied();
        let mut sent = Sent { shard, batches: known.unwrap_or(0), seeds: 0, failure: None };
        let sending = async {
            if known.is_none() && shard != Shard::HOME {
                let seeds = batches.iter().map(|(batch, _)| batch.candidates.len() as u64).sum();
                self.open_part(shard, seeds).await?;
            }
            for (mut batch, _) in batches {
                batch.anchors.sort_unstable();
                batch.anchors.dedup();
                let count = batch.candidates.len() as u64;
                self.send_batch(shard, self.step(sent.batches + 1, batch)).await?;
                sent.batches += 1;
                sent.seeds += count;
            }
            Ok(())
        };
        sent.failure = sending.await.err();
        sent
    }

    async fn open_part(&self, shard: Shard, seeds: u64) -> Result<(), IntakeError> {
        // A later round's URLs are paid for as they are reached.
        let paid = if self.opener.is_none() { seeds } else { 0 };
        let opened = Outage::of("Redis").outlast(|| self.frontier.align(&self.id, shard, paid)).await?;
        opened.map(drop).ok_or(IntakeError::Gap)
    }

    async fn send_batch(&self, shard: Shard, step: AddSeeds) -> Result<(), IntakeError> {
        let frontier = self.frontier.shard(shard);
        let mut may_be_lost = shard != Shard::HOME;
        loop {
            match frontier.insist(step.clone()).await? {
                Intake::Later => tokio::time::sleep(WAIT_FOR_THE_STORE).await,
                Intake::Closed if std::mem::take(&mut may_be_lost) => {
                    self.confirm().await?;
                    self.open_part(shard, 0).await?;
                }
                intake => return accepted(intake),
            }
        }
    }

    pub async fn seal(mut self) -> Result<Job, IntakeError> {
        let last = std::mem::take(&mut self.last);
        self.add(last, &mut 0).await?;
        // Finds out whether the last batches are still there.
        let mut empty = Batches::default();
        self.batches.keys().for_each(|shard| _ = empty.to(*shard));
        self.send(empty).await?;
        let sealed = self.frontier.insist(self.sealing(None)).await?;
        sealed.filter(|job| !job.abandoned).ok_or(IntakeError::Closed)
    }

    /// The job goes on with the seeds that it has. If this is lost, the intake lapses to the same end.
    pub async fn cut_short(self, why: StoppedBy) {
        let _ = self.frontier.run(self.sealing(Some(why))).await;
    }

    fn sealing(&self, stopped_by: Option<StoppedBy>) -> Seal {
        let of_parts = self.batches.iter().filter(|(shard, _)| **shard != Shard::HOME);
        let batches = of_parts.map(|(shard, count)| (*shard, *count)).collect();
        Seal { job: self.id.clone(), opener: self.opener.clone(), stopped_by, batches }
    }
}

/// How far a shard has come.
struct Sent {
    shard: Shard,
    batches: u64,
    seeds: u64,
    failure: Option<IntakeError>,
}

pub(crate) fn accepted(intake: Intake) -> Result<(), IntakeError> {
    match intake {
        Intake::Open => Ok(()),
        Intake::Closed => Err(IntakeError::Closed),
        Intake::Full | Intake::Later => Err(IntakeError::Full),
        Intake::Gap => Err(IntakeError::Gap),
        Intake::TooManyJobs => Err(IntakeError::TooManyJobs),
    }
}
