//! Time on the frontier's clock, which is the only clock that a budget knows.

use std::ops::{Add, Sub};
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

    /// No earlier than the Unix epoch.
    pub fn earlier_by(self, span: Duration) -> Self {
        Self((self.0 - micros::count(span)).max(0))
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

#[cfg(feature = "sql-values")]
impl rusqlite::ToSql for Time {
    fn to_sql(&self, to: rusqlite::types::Assign) -> rusqlite::Result<()> {
        self.0.to_sql(to)
    }
}

#[cfg(feature = "sql-values")]
impl rusqlite::types::FromSql for Time {
    fn column_result(value: rusqlite::types::ValueRef<'_>) -> rusqlite::types::FromSqlResult<Self> {
        value.as_i64().map(Self)
    }
}

/// A `Duration` on the wire: whole microseconds.
pub mod micros {
    use super::{Deserialize, Duration, Time};

    pub fn count(span: Duration) -> i64 {
        i64::try_from(span.as_micros()).unwrap_or(i64::MAX).min(Time::NEVER.0)
    }

    pub fn serialize<S: serde::Serializer>(span: &Duration, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_i64(count(*span))
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
        u64::deserialize(from).map(Duration::from_micros)
    }
}
