//! The handle that runs steps, each in its shard.

use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock};

use futures_util::future::BoxFuture;
use mosey_model::job::JobSpec;
use mosey_model::{Domain, Fault, JobId, Layout, Shard};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use crate::backend::{Backend, Wake};
use crate::batches::{self, Call, QUEUED_STEPS, Queues};
use crate::clock::Clock;
use crate::outage::Outage;
use crate::redis::RedisNamespace;
use crate::redis::address::RedisAddress;
use crate::sqlite;
use crate::steps::{Address, ReadSpec, Resize, Step, StepRequest, Urgency};

/// Gives the layout of a namespace that Redis does not have.
pub type NewLayout = Box<dyn Fn() -> BoxFuture<'static, Result<Layout, Fault>> + Send + Sync>;

#[derive(Clone)]
pub struct Frontier {
    namespace: Arc<Namespace>,
    /// Where its steps go, if not where each says itself.
    chosen: Option<Choice>,
    /// The lane of its steps, if not each one's own.
    urgency: Option<Urgency>,
}

#[derive(Clone)]
enum Choice {
    Shard(Shard),
    Domain(Domain),
}

struct Namespace {
    /// Known once Redis has been asked.
    shards: RwLock<Option<Arc<Shards>>>,
    redis: Option<(RedisNamespace, NewLayout)>,
    outage: Outage,
}

struct Shards {
    layout: Layout,
    /// By number.
    lanes: Vec<Lanes>,
}

struct Lanes {
    backend: Arc<dyn Backend>,
    /// For each `Urgency`.
    queues: [mpsc::Sender<Call>; 4],
    outage: Outage,
}

impl Lanes {
    fn to(backend: Arc<dyn Backend>, name: String) -> Self {
        let [urgent, ordinary, api, unhurried] = [(); 4].map(|()| mpsc::channel(QUEUED_STEPS));
        let lanes = [(urgent.1, None), (ordinary.1, Some(unhurried.1)), (api.1, None)];
        for ((others, unhurried), linger) in lanes.into_iter().zip(backend.lingers()) {
            tokio::spawn(batches::run(backend.clone(), Queues::new(others, unhurried), linger));
        }
        Self { backend, queues: [urgent.0, ordinary.0, api.0, unhurried.0], outage: Outage::of(name) }
    }

    async fn submit<S: Step>(
        &self,
        request: Arc<StepRequest>,
        urgency: Option<Urgency>,
    ) -> Result<(S::Reply, Instant), Fault> {
        let stopped = || Fault::Fatal("the frontier has stopped".into());
        let queue = &self.queues[urgency.unwrap_or(request.urgency()) as usize];
        let (sender, reply) = oneshot::channel();
        queue.send((request, sender)).await.map_err(|_| stopped())?;
        let (reply, sent) = reply.await.map_err(|_| stopped())??;
        Ok((S::unwrap(reply).ok_or_else(stopped)?, sent))
    }
}

impl Shards {
    fn on(redis: &RedisNamespace, layout: Layout) -> Arc<Self> {
        let name =
            |shard| if shard == Shard::HOME { "Redis".into() } else { format!("shard {shard} in Redis") };
        let lanes = layout.all().map(|shard| Lanes::to(Arc::new(redis.shard(layout, shard)), name(shard)));
        Arc::new(Self { layout, lanes: lanes.collect() })
    }

    fn lanes(&self, chosen: Option<&Choice>, own: Address<'_>) -> Result<&Lanes, Fault> {
        let shard = match (chosen, own) {
            (Some(Choice::Shard(shard)), _) => *shard,
            (Some(Choice::Domain(domain)), _) | (None, Address::Domain(domain)) => {
                self.layout.shard_of(domain)
            }
            // A stale message may have a ticket of another layout, which no shard knows.
            (None, Address::Ticket(ticket)) => Some(ticket.shard())
                .filter(|shard| usize::from(shard.0) < self.lanes.len())
                .unwrap_or_default(),
            (None, Address::Chosen) if self.layout.is_split() => {
                return Err(Fault::Fatal("a step was given no shard".into()));
            }
            (None, Address::Home | Address::Chosen) => Shard::HOME,
        };
        self.lanes.get(usize::from(shard.0)).ok_or_else(|| Fault::Fatal(format!("there is no shard {shard}")))
    }
}

impl Frontier {
    /// Connects on first use.
    pub fn redis(address: &RedisAddress, namespace: &str, clock: Clock, if_new: NewLayout) -> Self {
        Self::over(None, Some((RedisNamespace::new(address.clone(), namespace, clock), if_new)))
    }

    pub fn sqlite(path: &Path, clock: Clock) -> Result<Self, Fault> {
        let lanes = Lanes::to(Arc::new(sqlite::SqliteBackend::open(path, clock)?), "the database".into());
        Ok(Self::over(Some(Arc::new(Shards { layout: Layout::WHOLE, lanes: vec![lanes] })), None))
    }

    fn over(shards: Option<Arc<Shards>>, redis: Option<(RedisNamespace, NewLayout)>) -> Self {
        let namespace = Namespace { shards: RwLock::new(shards), redis, outage: Outage::of("Redis") };
        Self { namespace: Arc::new(namespace), chosen: None, urgency: None }
    }

    /// A handle whose steps go to this shard.
    pub fn shard(&self, shard: Shard) -> Self {
        Self { chosen: Some(Choice::Shard(shard)), ..self.clone() }
    }

    /// A handle whose steps go to this domain's shard.
    pub fn of(&self, domain: &Domain) -> Self {
        Self { chosen: Some(Choice::Domain(domain.clone())), ..self.clone() }
    }

    /// A handle whose steps may wait some 35 ms for others to share their batch.
    pub fn unhurried(&self) -> Self {
        Self { urgency: Some(Urgency::Unhurried), ..self.clone() }
    }

    /// A handle whose steps each take their own lane.
    pub(crate) fn hurried(&self) -> Self {
        Self { urgency: None, ..self.clone() }
    }

    async fn shards(&self) -> Result<Arc<Shards>, Fault> {
        let Namespace { shards, redis, .. } = &*self.namespace;
        let known = shards.read().unwrap_or_else(PoisonError::into_inner).clone();
        match (known, redis) {
            (Some(known), _) => Ok(known),
            (None, Some((redis, if_new))) => {
                let layout = match Box::pin(redis.layout()).await? {
                    Some(layout) => layout,
                    None => if_new().await?,
                };
                let mut shards = shards.write().unwrap_or_else(PoisonError::into_inner);
                Ok(shards.get_or_insert_with(|| Shards::on(redis, layout)).clone())
            }
            (None, None) => unreachable!("a database has its one shard from the start"),
        }
    }

    pub async fn layout(&self) -> Result<Layout, Fault> {
        Ok(self.shards().await?.layout)
    }

    /// False if the namespace has a job. Every other process that uses it then stops, and must be started again.
    pub async fn resize(&self, layout: Layout) -> Result<bool, Fault> {
        let Some((redis, _)) = &self.namespace.redis else { return Ok(false) };
        let new = Shards::on(redis, layout);
        for lanes in &new.lanes[1..] {
            lanes.submit::<Resize>(Arc::new(Resize { shards: layout }.into()), None).await?;
        }
        let is_resized = self.run(Resize { shards: layout }).await?;
        if is_resized {
            *self.namespace.shards.write().unwrap_or_else(PoisonError::into_inner) = Some(new);
        }
        Ok(is_resized)
    }

    /// Tries once. A step that fails may have run all the same.
    pub async fn run<S: Step>(&self, step: S) -> Result<S::Reply, Fault> {
        Ok(self.run_timed(step).await?.0)
    }

    /// Also gives when the step left this process, which may be long after it joined the queue.
    pub(crate) async fn run_timed<S: Step>(&self, step: S) -> Result<(S::Reply, Instant), Fault> {
        let request: Arc<StepRequest> = Arc::new(step.into());
        self.shards()
            .await?
            .lanes(self.chosen.as_ref(), request.address())?
            .submit::<S>(request, self.urgency)
            .await
    }

    /// Tries once, and gives `None` during an outage.
    pub async fn try_once<S: Step>(&self, step: S) -> Result<Option<S::Reply>, Fault> {
        let request: Arc<StepRequest> = Arc::new(step.into());
        let Some(shards) = self.namespace.outage.sift(self.shards().await)? else { return Ok(None) };
        let lanes = shards.lanes(self.chosen.as_ref(), request.address())?;
        Ok(lanes.outage.sift(lanes.submit::<S>(request, self.urgency).await)?.map(|(reply, _)| reply))
    }

    /// Tries until the back end answers.
    pub async fn insist<S: Step>(&self, step: S) -> Result<S::Reply, Fault> {
        Ok(self.insist_timed(step).await?.0)
    }

    pub(crate) async fn insist_timed<S: Step>(&self, step: S) -> Result<(S::Reply, Instant), Fault> {
        let request: Arc<StepRequest> = Arc::new(step.into());
        let shards = self.namespace.outage.outlast(|| self.shards()).await?;
        let lanes = shards.lanes(self.chosen.as_ref(), request.address())?;
        lanes.outage.outlast(|| lanes.submit::<S>(request.clone(), self.urgency)).await
    }

    /// Returns when a step may have made such work due. It may also return for no reason.
    pub async fn changed(&self, topic: Wake) -> Result<(), Fault> {
        let shards = self.namespace.outage.outlast(|| self.shards()).await?;
        shards.lanes(self.chosen.as_ref(), Address::Chosen)?.backend.changed(topic).await;
        Ok(())
    }

    /// `None` once the job has ended and is being removed.
    pub async fn spec(&self, job: &JobId) -> Result<Option<JobSpec>, Fault> {
        let spec = self.insist(ReadSpec { job: job.clone() }).await?.map(|json| serde_json::from_str(&json));
        spec.transpose()
            .map_err(|error| Fault::Fatal(format!("the options of job {job} are unreadable: {error}")))
    }
}
