//! What an API tenant may spend.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::job::Mode;
use crate::text::parse_duration;
use crate::time::micros;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Algorithm {
    FixedWindow,
    SlidingWindow,
    TokenBucket,
    LeakyBucket,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Quota {
    pub algorithm: Algorithm,
    pub limit: u64,
    #[serde(serialize_with = "micros::serialize")]
    pub period: Duration,
    /// The most that can be spent at once.
    pub capacity: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Tier {
    pub quota: Quota,
    pub ip_limit: Option<Quota>,
    pub concurrency: u32,
    pub max_jobs: u32,
    pub max_pages: u64,
    pub max_priority: i32,
    pub modes: Vec<Mode>,
    pub permits: bool,
}

impl Quota {
    pub fn sliding(limit: u64, period: Duration) -> Self {
        Self { algorithm: Algorithm::SlidingWindow, limit, period, capacity: limit }
    }
}

impl TryFrom<String> for Quota {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let read = || {
            let (limit, period) = text.split_once('/')?;
            let limit = limit.trim().parse().ok().filter(|limit| (1..=1_000_000_000).contains(limit))?;
            let period = parse_duration(period.trim())
                .or_else(|_| parse_duration(&format!("1{}", period.trim())))
                .ok()?;
            (Duration::from_secs(1)..=Duration::from_hours(366 * 24))
                .contains(&period)
                .then(|| Self::sliding(limit, period))
        };
        read().ok_or_else(|| {
            format!("{text:?} is not a limit such as \"200/1h\": up to a billion, in a second to a year")
        })
    }
}
