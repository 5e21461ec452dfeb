//! Time on the frontier's clock, which is the only clock that a budget knows.

use std::ops::{Add, Sub};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Microseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Time(pub i64);

impl Time {
    /// In the year 2112: the numbers of Lua are exact only up to 2^53.
    pub const NEVER: Self = Self(1 << 52);

    pub fn of(timestamp: Timestamp) -> Self {
        Self(timestamp.as_microsecond().clamp(0, Self::NEVER.0))
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_microsecond(self.0).unwrap_or(Timestamp::MAX)
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0 + micros::count(span)).min(Self::NEVER)
    }
}

/// Zero if `earlier` is in fact later.
impl Sub for Time {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_micros((self.0 - earlier.0).max(0).unsigned_abs())
    }
}

/// Where a back end gets the time from.
#[derive(Clone, Debug, Default)]
pub enum Clock {
    /// Redis's `TIME` in a fleet, and the machine's clock in embedded mode.
    #[default]
    Real,
    /// Moves only when told to, so that tests run in virtual time.
    Manual(Arc<AtomicI64>),
}

impl Clock {
    pub(crate) fn manual(&self) -> Option<Time> {
        match self {
            Self::Real => None,
            Self::Manual(now) => Some(Time(now.load(Ordering::Relaxed))),
        }
    }
}

/// A `Duration` on the wire: whole microseconds.
pub(crate) mod micros {
    use super::{Deserialize, Duration, Time};

    pub(crate) fn count(span: Duration) -> i64 {
        i64::try_from(span.as_micros()).unwrap_or(i64::MAX).min(Time::NEVER.0)
    }

    pub(crate) fn serialize<S: serde::Serializer>(span: &Duration, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_i64(count(*span))
    }

    pub(crate) fn deserialize<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
        u64::deserialize(from).map(Duration::from_micros)
    }
}
