//! What a tenant and the operator are told of a quota.

use std::time::{Duration, Instant};

use axum::{Extension, Json};
use mosey_shared::frontier::steps::Usage;
use quick_cache::sync::Cache;
use serde::Serialize;
use utoipa::ToSchema;

use super::gate::Entry;
use super::refusal::Refusal;
use crate::metrics::METRICS;

pub(super) fn reset_of(usage: &Usage) -> u64 {
    usage.reset.0.unsigned_abs().div_ceil(1_000_000)
}

/// Logs refusals, a line a second for each caller and limit, so that a flood does not become one in the log.
pub(super) struct Notices(Cache<(String, &'static str), Instant>);

impl Notices {
    pub(super) fn new() -> Self {
        Self(Cache::new(10_000))
    }

    pub(super) fn note(&self, key: Option<&str>, address: &str, limit: &'static str, wait: Duration) {
        METRICS.api_refusals.get_or_create(&[("limit", limit)]).inc();
        let subject = (key.unwrap_or(address).to_owned(), limit);
        if self.0.get(&subject).is_none_or(|logged| logged.elapsed().as_secs() > 0) {
            self.0.insert(subject, Instant::now());
            let retry_after_ms = wait.as_millis() as u64;
            tracing::warn!(
                event = "rate_limit_exceeded",
                key,
                address,
                limit,
                retry_after_ms,
                "a request was refused"
            );
        }
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct OwnUsage {
    tier: String,
    /// A bucket's capacity, or a window's limit.
    limit: u64,
    remaining: u64,
    /// When all of it is back, in Unix seconds.
    reset: u64,
}

/// The key's quota. It costs nothing, and does not count as in flight.
#[utoipa::path(get, path = "/me/usage", responses((status = 200, description = "The quota", body = OwnUsage)))]
pub(super) async fn usage(Extension(gate): Entry) -> Result<Json<OwnUsage>, Refusal> {
    let usage = gate.usage().await?;
    Ok(Json(OwnUsage {
        reset: reset_of(&usage),
        tier: usage.tier,
        limit: usage.limit,
        remaining: usage.remaining,
    }))
}
