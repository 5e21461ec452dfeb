//! A new job: it is paid for and created in one step, and then given its seeds.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use mosey_frontier::steps::{CreateJob, Demand, NewJob, Once, ReadJob};
use mosey_model::job::{JobSpec, StoppedBy};
use mosey_model::{JobId, keys};
use mosey_runtime::Services;
use serde::Serialize;
use tokio::time::timeout;
use utoipa::ToSchema;

use super::call::{ApiCall, WithCall};
use super::options::{self, JobOptions};
use super::refusal::Refusal;
use crate::jobs::incremental::Series;
use crate::jobs::intake::{IntakeError, OpenJob, Seed, announce};
use crate::jobs::seeds::SeedRules;

/// More would make one trace too large to read.
const MOST_TRACED: usize = 100;
const INTAKE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Serialize, ToSchema)]
pub(super) struct Accepted {
    #[schema(value_type = String, format = "uuid")]
    pub id: JobId,
}

impl IntoResponse for Accepted {
    fn into_response(self) -> Response {
        (StatusCode::ACCEPTED, [(header::LOCATION, format!("/api/jobs/{}", self.id))], Json(self))
            .into_response()
    }
}

/// Starts a job. Its seeds are paid for now, and its links as it reaches them.
#[utoipa::path(
    post,
    path = "/api/jobs",
    request_body = JobOptions,
    params(("Idempotency-Key" = Option<String>, Header, nullable = false, description = "For 24 hours, the same key and body give the same job")),
    responses((status = 202, description = "The job", body = Accepted))
)]
pub(super) async fn create_job(
    Extension(call): WithCall,
    headers: HeaderMap,
    body: Body,
) -> Result<Accepted, Refusal> {
    let body = options::receive(&call, body).await?;
    let once = once(&headers, "idempotency-key", &body);
    Ok(Accepted { id: submit(&call, options::parse(&body)?, once, Duration::ZERO).await? })
}

pub(super) fn once(headers: &HeaderMap, name: &str, body: &[u8]) -> Option<Once> {
    headers.get(name).map(|key| Once { key: keys::digest(key), request: keys::digest(body) })
}

pub(super) async fn submit(
    call: &Arc<ApiCall>,
    options: JobOptions,
    once: Option<Once>,
    awaited: Duration,
) -> Result<JobId, Refusal> {
    if call.api.objection.borrow().is_some() {
        return Err(Refusal::unavailable("the fleet's Redis may lose jobs, so it takes no new ones"));
    }
    let services = call.services();
    let is_heavy = options.is_heavy();
    let mut spec =
        options.spec(services.settings.is_fleet().then(|| call.claimed_tenant()), &services.settings)?;
    let traceparent = call.traceparent.clone();
    let mut own_spec = spec.clone();
    if options.seeds_keep_params {
        own_spec.drop_params.clear();
    }
    let settings = services.settings.clone();
    let make_seeds = move || -> Result<Vec<Seed>, Refusal> {
        let mut rules = SeedRules::new(&own_spec, &settings)
            .map_err(|why| Refusal::invalid(format!("in a pattern: {why:.300}")))?;
        rules.traceparent = traceparent.filter(|_| options.urls.len() <= MOST_TRACED);
        options
            .seeds()?
            .into_iter()
            .map(|(url, meta)| rules.seed(url, meta).map_err(|why| Refusal::invalid(why.to_string())))
            .map(|task| Ok(Seed::new(task?, &own_spec)))
            .collect()
    };
    let seeds = if is_heavy {
        call.enter().await?;
        let turn = call.api.compiling.clone().acquire_owned().await;
        tokio::task::spawn_blocking(move || (make_seeds(), turn).0)
            .await
            .map_err(|_| Refusal::invalid("the job could not be read"))??
    } else {
        make_seeds()?
    };
    if let Some(incremental) = &mut spec.incremental {
        incremental.thorough = Series::open(services, &incremental.name).await?.lost_a_listing().await?;
    }
    let id = mosey_frontier::new_job_id();
    let count = seeds.len() as u64;
    let job =
        NewJob { create: CreateJob::new(id.clone(), &spec), mode: spec.mode, seeds: count, awaited, once };
    let demand = Demand { cost: count * spec.mode.weight(), job: Some(Box::new(job)), ..Demand::default() };
    let call = call.clone();
    let services = services.clone();
    // A task of its own, so that what was paid for is done though the connection drops.
    let task = tokio::spawn(async move {
        let feed = |id, wait| Box::pin(feed(services.clone(), id, spec, seeds, wait));
        let pass = match call.admit(demand).await {
            Ok(pass) => pass,
            Err(refusal) => {
                if refusal.is_outage()
                    && let Ok(place) = call.api.in_doubt.clone().try_acquire_owned()
                {
                    let feed = feed(id.clone(), Duration::ZERO);
                    let frontier = services.frontier.clone();
                    // Redis may yet make the job. Until it has, the key is unchecked, and nothing may be stored.
                    tokio::spawn(timeout(INTAKE_TIMEOUT, async move {
                        let _place = place;
                        OpenJob::created(&frontier, id, None).await?.confirm().await?;
                        feed.await
                    }));
                }
                return Err(refusal);
            }
        };
        // A replay feeds the job too if its first scheduler died halfway.
        if let Some(first) = pass.replay.clone()
            && call
                .ask(ReadJob { job: first.clone() })
                .await?
                .is_none_or(|report| report.job.sealed || report.job.round > 0)
        {
            return Ok(first);
        }
        let id = pass.replay.unwrap_or(id);
        match timeout(INTAKE_TIMEOUT, feed(id.clone(), pass.wait)).await {
            Ok(Err(error)) if !matches!(error, IntakeError::Closed) => Err(error.into()),
            _ => Ok(id),
        }
    });
    task.await.map_err(|_| Refusal::unavailable("the scheduler is stopping"))?
}

async fn feed(
    services: Services,
    id: JobId,
    spec: JobSpec,
    seeds: Vec<Seed>,
    wait: Duration,
) -> Result<(), IntakeError> {
    if !wait.is_zero() {
        tokio::time::sleep(wait).await;
    }
    let mut job = OpenJob::created(&services.frontier, id, spec.max_pages).await?;
    let fed = async {
        if let Some(incremental) = &spec.incremental {
            Series::open(&services, &incremental.name).await?.before(job.id()).continue_in(&mut job).await?;
        }
        announce(&services, job.id(), &spec).await?;
        job.add(seeds, &mut 0).await.map(drop)
    };
    match fed.await {
        Ok(()) => job.seal().await.map(drop),
        Err(IntakeError::Full) => {
            job.cut_short(StoppedBy::RedisFull).await;
            Ok(())
        }
        Err(error) => Err(error),
    }
}
