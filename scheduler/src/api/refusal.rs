//! Why a request was not served.

use std::time::Duration;

use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use mosey_model::{Fault, redact};
use mosey_runtime::listener;

use crate::jobs::intake::IntakeError;

#[derive(Clone, Debug)]
pub(super) struct Refusal {
    status: StatusCode,
    code: &'static str,
    detail: String,
    retry_after: Option<Duration>,
}

impl Refusal {
    pub(super) fn new(status: StatusCode, code: &'static str, detail: impl Into<String>) -> Self {
        Self { status, code, detail: detail.into(), retry_after: None }
    }

    pub(super) fn invalid(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", detail)
    }

    pub(super) fn not_found(detail: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", detail)
    }

    pub(super) fn conflict(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, "wrong_job_state", detail)
    }

    pub(super) fn too_many(code: &'static str, detail: &str, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..Self::new(StatusCode::TOO_MANY_REQUESTS, code, detail) }
    }

    pub(super) fn unavailable(detail: &str) -> Self {
        Self {
            retry_after: Some(Duration::from_secs(5)),
            ..Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", detail)
        }
    }

    pub(super) fn unknown_key(was_sent: bool) -> Self {
        let (code, detail) = match was_sent {
            true => ("invalid_api_key", "the key or token is wrong, revoked or expired"),
            false => ("missing_api_key", "send a key as X-API-Key or a Bearer token"),
        };
        Self::new(StatusCode::UNAUTHORIZED, code, detail)
    }

    pub(super) fn key_reused() -> Self {
        let detail = "this Idempotency-Key came with another body before";
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, "idempotency_key_reused", detail)
    }

    /// Its code, and its detail.
    pub(super) fn into_words(self) -> (&'static str, String) {
        (self.code, redact::urls(&self.detail))
    }

    pub(super) fn is_outage(&self) -> bool {
        self.status == StatusCode::SERVICE_UNAVAILABLE
    }

    pub(super) fn full() -> Self {
        Self::unavailable("the fleet has no room for more URLs for now")
    }
}

/// Its words name servers and paths, which are the operator's business.
impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        if let Fault::Fatal(why) = fault {
            tracing::error!("an API request failed: {why}");
        }
        Self::unavailable("the scheduler cannot use Redis or the store for now")
    }
}

impl From<IntakeError> for Refusal {
    fn from(error: IntakeError) -> Self {
        match error {
            IntakeError::Fault(fault) => fault.into(),
            IntakeError::Full => Self::full(),
            IntakeError::Closed | IntakeError::TooManyJobs | IntakeError::Refused(_) => {
                Self::conflict(error.to_string())
            }
            IntakeError::Gap => Self::unavailable("Redis restarted meanwhile: send it again"),
        }
    }
}

impl From<QueryRejection> for Refusal {
    fn from(rejection: QueryRejection) -> Self {
        Self::invalid(rejection.body_text())
    }
}

impl From<PathRejection> for Refusal {
    fn from(_: PathRejection) -> Self {
        Self::not_found("there is no such id")
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = listener::problem(self.status, self.code, &self.detail);
        if let Some(wait) = self.retry_after {
            response
                .headers_mut()
                .insert(header::RETRY_AFTER, (wait.as_micros().div_ceil(1_000_000).max(1) as u64).into());
        } else if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        // For routes whose errors have another form.
        response.extensions_mut().insert(self);
        response
    }
}
