//! Errors as RFC 9457 documents.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use mosey_model::redact;
use serde::Serialize;
use utoipa::ToSchema;

/// RFC 9457, with a code for programs.
#[derive(Serialize, ToSchema)]
pub struct ProblemDocument<'a> {
    r#type: &'a str,
    title: &'a str,
    status: u16,
    detail: &'a str,
    /// Such as `rate_limit_exceeded` or `missing_api_key`.
    error: &'a str,
}

pub(super) fn problem_document(status: StatusCode, error: &str, detail: &str) -> String {
    let title = status.canonical_reason().unwrap_or_default();
    serde_json::to_string(&ProblemDocument {
        r#type: "about:blank",
        title,
        status: status.as_u16(),
        detail: &redact::urls(detail),
        error,
    })
    .expect("plain data")
}

pub fn problem(status: StatusCode, code: &str, detail: &str) -> Response {
    let kind = HeaderValue::from_static("application/problem+json");
    (status, [(header::CONTENT_TYPE, kind)], problem_document(status, code, detail)).into_response()
}
