//! How a back end fails.

use serde::Deserialize;
use serde::de::DeserializeOwned;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// May pass by itself, so a long-running process waits and tries again.
    #[error("{0}")]
    Unavailable(String),
    /// Needs an operator: a wrong password, another fleet's store, a newer format.
    #[error("{0}")]
    Fatal(String),
}

impl Fault {
    pub fn newer_format(what: &str, found: impl std::fmt::Display, known: u32) -> Self {
        Self::Fatal(format!(
            "{what} has format version {found}, and this mosey reads up to version {known}: upgrade mosey"
        ))
    }

    /// `file` is its name in the store.
    pub fn damaged(file: &str, why: impl std::fmt::Display) -> Self {
        Self::Fatal(format!("{file} in the store is damaged: {why}"))
    }

    /// For work that must not end its process, whatever is wrong with it.
    pub fn passing(self) -> Self {
        Self::Unavailable(self.to_string())
    }
}

/// Reads JSON that carries its format's `version`.
pub fn read_versioned<T: DeserializeOwned>(what: &str, json: &[u8], known: u32) -> Result<T, Fault> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }

    let malformed = |error| Fault::Fatal(format!("{what} is malformed: {error}"));
    match serde_json::from_slice(json).map_err(malformed)? {
        Versioned { version } if version > known.into() => Err(Fault::newer_format(what, version, known)),
        Versioned { .. } => serde_json::from_slice(json).map_err(malformed),
    }
}
