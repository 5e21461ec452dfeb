//! Why the dashboard could not serve a request.

use std::time::Duration;

use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use mosey_model::Fault;
use mosey_runtime::listener;

/// Less than the page waits, so that it can tell a silent Redis from a silent scheduler.
const REDIS_TIMEOUT: Duration = Duration::from_secs(4);
const STORE_TIMEOUT: Duration = Duration::from_secs(4);

/// Why a request was not served. The page shows the text as it is.
#[derive(Debug, PartialEq)]
pub(super) enum DashboardError {
    Invalid(String),
    NoSuchJob(String),
    JobEnded(String),
    RetryRefused(String),
    OtherSite,
    NoRedis(String),
    /// The store, or whatever else the text names.
    Unavailable(String),
}

impl From<JsonRejection> for DashboardError {
    fn from(rejection: JsonRejection) -> Self {
        Self::Invalid(rejection.body_text())
    }
}

impl From<QueryRejection> for DashboardError {
    fn from(rejection: QueryRejection) -> Self {
        Self::Invalid(rejection.body_text())
    }
}

impl IntoResponse for DashboardError {
    fn into_response(self) -> Response {
        let (status, code, detail) = match &self {
            Self::Invalid(why) => (StatusCode::BAD_REQUEST, "invalid_request", why.as_str()),
            Self::NoSuchJob(why) => (StatusCode::NOT_FOUND, "no_such_job", why.as_str()),
            Self::JobEnded(how) => (StatusCode::CONFLICT, "job_ended", how.as_str()),
            Self::RetryRefused(why) => (StatusCode::CONFLICT, "retry_refused", why.as_str()),
            Self::OtherSite => {
                (StatusCode::FORBIDDEN, "cross_site_request", "only the dashboard's own page may give orders")
            }
            Self::NoRedis(why) => (StatusCode::SERVICE_UNAVAILABLE, "redis_unavailable", why.as_str()),
            Self::Unavailable(why) => (StatusCode::SERVICE_UNAVAILABLE, "unavailable", why.as_str()),
        };
        listener::problem(status, code, detail)
    }
}

pub(super) async fn from_redis<T>(
    steps: impl Future<Output = Result<T, Fault>>,
) -> Result<T, DashboardError> {
    match tokio::time::timeout(REDIS_TIMEOUT, steps).await {
        Ok(reply) => reply.map_err(|fault| DashboardError::NoRedis(fault.to_string())),
        Err(_) => Err(DashboardError::NoRedis(format!("no answer in {} s", REDIS_TIMEOUT.as_secs()))),
    }
}

pub(super) async fn from_store<T>(
    reads: impl Future<Output = Result<T, Fault>>,
) -> Result<T, DashboardError> {
    match tokio::time::timeout(STORE_TIMEOUT, reads).await {
        Ok(reply) => reply.map_err(|fault| DashboardError::Unavailable(fault.to_string())),
        Err(_) => Err(DashboardError::Unavailable(format!(
            "the store gave no answer in {} s",
            STORE_TIMEOUT.as_secs()
        ))),
    }
}
