//! The URLs that a job never got to, since it was cancelled or ran out of time.

use mosey_model::{JobId, Time};
use serde::{Deserialize, Serialize};

/// Reads some of them, between the job's end and its retirement. A URL may come twice.
#[derive(Clone, Debug, Serialize)]
pub struct ReadLeftovers {
    pub job: JobId,
    /// When its round began.
    pub created: Time,
    /// The first step has none.
    pub place: Option<LeftoverPlace>,
}

/// Only the back end reads it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeftoverPlace {
    pub kind: String,
    pub name: String,
    pub cursor: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Leftovers {
    /// Each is a packed task.
    pub tasks: Vec<String>,
    /// Each is a packed `Parcel`, whose links may be out of scope.
    pub parcels: Vec<String>,
    /// Where there are more. These may be read at once, and in any order.
    pub places: Vec<LeftoverPlace>,
}
