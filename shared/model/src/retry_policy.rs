//! The `[retry]` settings.

use std::time::Duration;

use serde::{Deserialize, Deserializer};

use crate::text::duration;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default)]
pub struct RetryPolicy {
    #[serde(deserialize_with = "duration")]
    pub patience: Duration,
    #[serde(deserialize_with = "refused")]
    pub refused: Backoff,
    #[serde(deserialize_with = "transient")]
    pub transient: Backoff,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self {
            patience: Duration::from_hours(24),
            refused: Backoff { base: Duration::from_secs(60), cap: Duration::from_hours(1), attempts: 4 },
            transient: Backoff { base: Duration::from_secs(1), cap: Duration::from_secs(60), attempts: 6 },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    pub base: Duration,
    pub cap: Duration,
    /// The first try counts.
    pub attempts: u32,
}

fn refused<'de, D: Deserializer<'de>>(from: D) -> Result<Backoff, D::Error> {
    backoff(from, RetryPolicy::default().refused)
}

fn transient<'de, D: Deserializer<'de>>(from: D) -> Result<Backoff, D::Error> {
    backoff(from, RetryPolicy::default().transient)
}

fn backoff<'de, D: Deserializer<'de>>(from: D, default: Backoff) -> Result<Backoff, D::Error> {
    #[derive(Deserialize)]
    struct Written {
        base: Option<WrittenDuration>,
        cap: Option<WrittenDuration>,
        attempts: Option<u32>,
    }
    #[derive(Deserialize)]
    struct WrittenDuration(#[serde(deserialize_with = "duration")] Duration);

    let Written { base, cap, attempts } = Written::deserialize(from)?;
    let base = base.map_or(default.base, |span| span.0);
    let cap = cap.map_or(default.cap, |span| span.0);
    Ok(Backoff { base, cap, attempts: attempts.unwrap_or(default.attempts) })
}
