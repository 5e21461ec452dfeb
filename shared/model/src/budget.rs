//! What a domain may be sent.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    /// Requests a second.
    pub rate: f64,
    pub burst: u32,
    pub concurrency: u32,
}

impl Default for Budget {
    fn default() -> Self {
        Self { rate: 5.0, burst: 1, concurrency: 10 }
    }
}

impl Budget {
    /// The default for all domains on one server address together.
    pub const OF_AN_ADDRESS: Self = Self { rate: 50.0, burst: 1, concurrency: 100 };
    /// The most that can be set.
    pub const BOUNDLESS: Self = Self { rate: 1e9, burst: 1_000_000, concurrency: 1_000_000 };

    pub fn at_least(self, floor: Self) -> Self {
        Self {
            rate: self.rate.max(floor.rate),
            burst: self.burst.max(floor.burst),
            concurrency: self.concurrency.max(floor.concurrency),
        }
    }
}

/// The parts of a budget that someone has set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    pub rate: Option<f64>,
    pub burst: Option<u32>,
    pub concurrency: Option<u32>,
}

impl From<Budget> for Limits {
    fn from(Budget { rate, burst, concurrency }: Budget) -> Self {
        Self { rate: Some(rate), burst: Some(burst), concurrency: Some(concurrency) }
    }
}

impl Limits {
    pub fn over(self, base: Budget) -> Budget {
        Budget {
            rate: self.rate.unwrap_or(base.rate),
            burst: self.burst.unwrap_or(base.burst),
            concurrency: self.concurrency.unwrap_or(base.concurrency),
        }
    }

    pub fn or(self, other: Self) -> Self {
        Self {
            rate: self.rate.or(other.rate),
            burst: self.burst.or(other.burst),
            concurrency: self.concurrency.or(other.concurrency),
        }
    }

    /// The name of the first value that is out of range, and what it must be.
    pub fn check(self) -> Result<(), (&'static str, &'static str)> {
        let count_is_bad = |count: Option<u32>| count.is_some_and(|n| !(1..=1_000_000).contains(&n));
        if self.rate.is_some_and(|rate| !(1e-6..=1e9).contains(&rate)) {
            Err(("rate", "must be from 0.000001 to 1000000000 requests a second"))
        } else if count_is_bad(self.burst) {
            Err(("burst", "must be from 1 to 1000000"))
        } else if count_is_bad(self.concurrency) {
            Err(("concurrency", "must be from 1 to 1000000"))
        } else {
            Ok(())
        }
    }
}
