//! Why the dashboard could not serve a request.

use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use mosey_model::Fault;
use mosey_runtime::listener;

/// Less than the page waits, so that it can tell a silent Redis from a silent scheduler.
const REDIS_TIMEOUT: Duration = Duration::from_secs(4);

/// Why a request was not served. The page shows the text as it is.
#[derive(Debug, PartialEq)]
pub(super) enum DashboardError {
    Invalid(String),
    NoSuchJob,
    JobEnded(String),
    OtherSite,
    NoRedis(String),
}

impl IntoResponse for DashboardError {
    fn into_response(self) -> Response {
        let (status, code, detail) = match &self {
            Self::Invalid(why) => (StatusCode::BAD_REQUEST, "invalid_request", why.as_str()),
            Self::NoSuchJob => (StatusCode::NOT_FOUND, "no_such_job", "no unfinished job has this id"),
            Self::JobEnded(how) => (StatusCode::CONFLICT, "job_ended", how.as_str()),
            Self::OtherSite => {
                (StatusCode::FORBIDDEN, "cross_site_request", "only the dashboard's own page may give orders")
            }
            Self::NoRedis(why) => (StatusCode::SERVICE_UNAVAILABLE, "redis_unavailable", why.as_str()),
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
