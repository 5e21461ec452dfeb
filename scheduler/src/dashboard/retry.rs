//! The order to fetch a job's failed URLs again.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use mosey_model::JobId;
use mosey_model::record::Outcome;
use mosey_runtime::Services;
use serde::{Deserialize, Serialize};

use super::error::DashboardError;
use super::state::Dashboard;
use crate::jobs::filter::Filter;
use crate::jobs::intake::IntakeError;
use crate::jobs::retry::{Credentials, retry};
use crate::words;

/// Less than the page waits.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RetryForm {
    job: String,
}

#[derive(Serialize)]
pub(super) struct Receipt {
    message: String,
}

pub(super) async fn order(
    State(dashboard): State<Arc<Dashboard>>,
    form: Result<Json<RetryForm>, JsonRejection>,
) -> Result<Json<Receipt>, DashboardError> {
    let Json(form) = form?;
    let job: JobId = form.job.parse().map_err(|why: &str| DashboardError::Invalid(why.into()))?;
    // A task of its own: it reads all of the job's records, which may outlast the request.
    let task = tokio::spawn(retry_and_log(dashboard.services.clone(), job));
    let message = match tokio::time::timeout(LONGEST_WAIT, task).await {
        Ok(ended) => match ended.map_err(|error| DashboardError::Unavailable(error.to_string()))?? {
            0 => "This job has no URL to fetch again.".into(),
            count => format!("{} will be fetched again.", words::count(count, "URL")),
        },
        Err(_) => "The retry is still being prepared. If it fails, the scheduler's log says why.".into(),
    };
    Ok(Json(Receipt { message }))
}

async fn retry_and_log(services: Services, job: JobId) -> Result<u64, DashboardError> {
    tracing::info!(%job, "the dashboard ordered: retry");
    // Not the backlog of a job that was cancelled.
    let failed = Filter { outcome: vec![Outcome::Failed], ..Filter::default() };
    retry(&services, &job, Credentials::default(), failed).await.map_err(|error| {
        tracing::warn!(%job, "the dashboard's retry did not start: {error}");
        let why = format!("the job was not retried: {error}");
        match error {
            IntakeError::Fault(_) => DashboardError::Unavailable(why),
            _ => DashboardError::RetryRefused(why),
        }
    })
}
