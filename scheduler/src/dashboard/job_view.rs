//! One job, ended or not, with its options and its failures. It has a route of its own, so that a slow store
//! does not hold up the rest of the page.

use std::cmp::Reverse;
use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use mosey_frontier::steps::JobReport;
use mosey_model::job::{JobSpec, Problem};
use mosey_model::record::{Outcome, Reason};
use mosey_model::{Fault, JobId};
use mosey_runtime::Services;
use serde::{Deserialize, Serialize};

use super::error::{DashboardError, from_redis, from_store};
use super::history::url_and_detail;
use super::job_row::JobRow;
use super::options::{self, JobOption};
use super::state::Dashboard;
use crate::jobs::results::missing;

#[derive(Deserialize)]
pub(super) struct Wanted {
    id: String,
}

#[derive(Serialize)]
pub(super) struct JobView {
    #[serde(flatten)]
    row: JobRow,
    /// The API key that started it.
    key: Option<String>,
    retries: u32,
    has_credentials: bool,
    options: Vec<JobOption>,
    problems: Vec<ProblemRow>,
    /// It was read from the store, so the page asks for it again only seldom.
    is_stored: bool,
}

#[derive(Serialize)]
struct ProblemRow {
    outcome: Outcome,
    reason: Reason,
    status: Option<u16>,
    count: u64,
    url: String,
    detail: String,
}

pub(super) async fn serve(
    State(dashboard): State<Arc<Dashboard>>,
    wanted: Result<Query<Wanted>, QueryRejection>,
) -> Result<Json<JobView>, DashboardError> {
    let Query(wanted) = wanted?;
    let id: JobId = wanted.id.parse().map_err(|why: &str| DashboardError::Invalid(why.into()))?;
    let services = &dashboard.services;
    // The frontier first: whatever leaves it meanwhile is in the store by then.
    if let Some(view) = from_redis(in_frontier(services, &id)).await? {
        return Ok(Json(view));
    }
    match from_store(in_store(services, &id)).await? {
        Some(view) => Ok(Json(view)),
        None => Err(DashboardError::NoSuchJob(from_store(why_missing(services, &id)).await?)),
    }
}

async fn in_frontier(Services { frontier, .. }: &Services, id: &JobId) -> Result<Option<JobView>, Fault> {
    let Some(report) = frontier.job(id).await? else { return Ok(None) };
    Ok(frontier.spec(id).await?.map(|spec| JobView::of(&report, &spec)))
}

async fn in_store(Services { store, .. }: &Services, id: &JobId) -> Result<Option<JobView>, Fault> {
    let Some(summary) = store.summary(id).await? else { return Ok(None) };
    let view = JobView::of(&JobReport::of_ended(summary.job), &summary.spec);
    Ok(Some(JobView { is_stored: true, ..view }))
}

async fn why_missing(services: &Services, id: &JobId) -> Result<String, Fault> {
    if services.store.is_deleted(id).await? {
        return Ok(format!("job {id} has been deleted"));
    }
    Ok(missing(services, id).await?.to_string())
}

impl JobView {
    fn of(report: &JobReport, spec: &JobSpec) -> Self {
        let job = &report.job;
        let mut problems: Vec<_> = job.problems.iter().map(ProblemRow::of).collect();
        problems.sort_by_key(|problem| (problem.outcome != Outcome::Failed, Reverse(problem.count)));
        Self {
            row: JobRow::of(report),
            key: job.rules.tenant.clone(),
            retries: job.round,
            has_credentials: spec.has_credentials(),
            options: options::of(spec),
            problems,
            is_stored: false,
        }
    }
}

impl ProblemRow {
    fn of(problem: &Problem) -> Self {
        let Problem { outcome, reason, status, count, .. } = *problem;
        let (url, detail) = url_and_detail(&problem.example);
        Self { outcome, reason, status, count, url, detail }
    }
}
