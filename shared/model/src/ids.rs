//! Identifiers.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Time;
use crate::shard::Shard;

/// A UUID v7, so that ids sort by age.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobId(Arc<str>);

impl JobId {
    pub fn new(id: Uuid) -> Self {
        Self(id.to_string().into())
    }

    /// Stands in the journal for the crawlers that borrow permits.
    pub fn external() -> Self {
        Self("external".into())
    }
}

impl FromStr for JobId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let id = Uuid::try_parse(text.trim()).or(Err("not a job id, as `crawl` and `enqueue` print it"))?;
        Ok(Self(id.to_string().into()))
    }
}

/// A random name for a process, a claim or a permit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Token(Arc<str>);

impl Token {
    pub fn generate() -> Self {
        Self(data_encoding::HEXLOWER.encode(&Uuid::new_v4().as_bytes()[4..]).into())
    }

    /// These sort by when their schedulers started.
    pub fn of_scheduler(started: Time, serves_api: bool) -> Self {
        Self(format!("{:020}-{}{}", started.0, Self::generate(), if serves_api { "-api" } else { "" }).into())
    }

    pub fn serves_api(&self) -> bool {
        self.0.ends_with("-api")
    }
}

/// The right to work on one URL, from its dispatch until it settles or the ticket lapses.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ticket(Arc<str>);

/// Gives a newtype over `Arc<str>` its text, for people and for SQLite.
macro_rules! text_type {
    ($($name:ty),*) => {$(
        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }

        #[cfg(feature = "sql-values")]
        impl rusqlite::ToSql for $name {
            fn to_sql(&self, to: rusqlite::types::Assign) -> rusqlite::Result<()> {
                self.as_str().to_sql(to)
            }
        }

        #[cfg(feature = "sql-values")]
        impl rusqlite::types::FromSql for $name {
            fn column_result(value: rusqlite::types::ValueRef<'_>) -> rusqlite::types::FromSqlResult<Self> {
                Ok(Self(value.as_str()?.into()))
            }
        }
    )*};
}
pub(crate) use text_type;

text_type!(JobId, Token, Ticket);

impl Ticket {
    pub fn external() -> Self {
        Self("external".into())
    }

    /// The one that gave it out.
    pub fn shard(&self) -> Shard {
        Shard(self.0.rsplit_once('@').and_then(|(_, shard)| shard.parse().ok()).unwrap_or(0))
    }

    /// The number keeps tickets apart even if a dispatch runs twice with one seed.
    pub fn numbered(seed: &Token, nth: impl fmt::Display) -> Self {
        Self(format!("{seed}.{nth}").into())
    }
}
