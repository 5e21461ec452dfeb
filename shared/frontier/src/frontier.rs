//! The handle that runs steps.

use std::path::Path;
use std::sync::Arc;

use mosey_model::job::{Job, JobSpec};
use mosey_model::{Fault, JobId};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use crate::backend::Backend;
use crate::batches::{self, Call, LINGER, QUEUED_STEPS};
use crate::clock::Clock;
use crate::outage::Outage;
use crate::redis::address::RedisAddress;
use crate::steps::{ListJobs, ReadSpec, Step, StepRequest};
use crate::{redis, sqlite};

#[derive(Clone)]
pub struct Frontier {
    backend: Arc<dyn Backend>,
    lanes: Arc<[mpsc::Sender<Call>; 3]>,
    outage: Arc<Outage>,
}

impl Frontier {
    /// Connects on first use.
    pub fn redis(address: &RedisAddress, namespace: &str, clock: Clock) -> Self {
        Self::over(Arc::new(redis::RedisBackend::new(address.clone(), namespace, clock)), "Redis")
    }

    pub fn sqlite(path: &Path, clock: Clock) -> Result<Self, Fault> {
        Ok(Self::over(Arc::new(sqlite::SqliteBackend::open(path, clock)?), "the database"))
    }

    fn over(backend: Arc<dyn Backend>, name: &'static str) -> Self {
        let lanes = LINGER.map(|linger| {
            let (sender, calls) = mpsc::channel(QUEUED_STEPS);
            tokio::spawn(batches::run(backend.clone(), calls, linger));
            sender
        });
        Self { backend, lanes: Arc::new(lanes), outage: Arc::new(Outage::of(name)) }
    }

    /// Tries once. A step that fails may have run all the same.
    pub async fn run<S: Step>(&self, step: S) -> Result<S::Reply, Fault> {
        Ok(self.submit::<S>(Arc::new(step.into())).await?.0)
    }

    /// Tries once, and gives `None` during an outage.
    pub async fn try_once<S: Step>(&self, step: S) -> Result<Option<S::Reply>, Fault> {
        self.outage.sift(self.run(step).await)
    }

    /// Tries until the back end answers.
    pub async fn insist<S: Step>(&self, step: S) -> Result<S::Reply, Fault> {
        Ok(self.insist_timed(step).await?.0)
    }

    /// Also gives when the step left this process, which may be long after it joined the queue.
    pub async fn insist_timed<S: Step>(&self, step: S) -> Result<(S::Reply, Instant), Fault> {
        let request = Arc::new(step.into());
        self.outage.outlast(|| self.submit::<S>(request.clone())).await
    }

    async fn submit<S: Step>(&self, request: Arc<StepRequest>) -> Result<(S::Reply, Instant), Fault> {
        let stopped = || Fault::Fatal("the frontier has stopped".into());
        let lane = &self.lanes[request.urgency() as usize];
        let (sender, reply) = oneshot::channel();
        lane.send((request, sender)).await.map_err(|_| stopped())?;
        let (reply, sent) = reply.await.map_err(|_| stopped())??;
        Ok((S::unwrap(reply).ok_or_else(stopped)?, sent))
    }

    pub async fn changed(&self) {
        self.backend.changed().await;
    }

    /// `None` once the job has ended and is being removed.
    pub async fn spec(&self, job: &JobId) -> Result<Option<JobSpec>, Fault> {
        let spec = self.insist(ReadSpec { job: job.clone() }).await?.map(|json| serde_json::from_str(&json));
        spec.transpose()
            .map_err(|error| Fault::Fatal(format!("the options of job {job} are unreadable: {error}")))
    }

    /// Every job that has not been retired, newest first.
    pub async fn jobs(&self) -> Result<Vec<Job>, Fault> {
        let mut jobs: Vec<Job> = Vec::new();
        loop {
            let chunk = self.run(ListJobs { before: jobs.last().map(|job| job.id.clone()) }).await?;
            if chunk.is_empty() {
                return Ok(jobs);
            }
            jobs.extend(chunk);
        }
    }
}
