//! Counts and logs the requests that met a limit.

use std::time::{Duration, Instant};

use quick_cache::sync::Cache;

use crate::metrics::METRICS;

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
