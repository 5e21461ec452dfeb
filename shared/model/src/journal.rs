//! The journal of permits, answers and pauses.

use serde::{Deserialize, Serialize};

use crate::budget::Budget;
use crate::record::Reason;
use crate::report::Answer;
use crate::{Domain, JobId, Time, Token};

/// A line of the journal, which the steps write as they grant and release permits. It is what
/// `audit` and the dashboard know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JournalEntry {
    pub at: Time,
    pub domain: Domain,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    Granted {
        permit: Token,
        job: JobId,
        /// The tenant that it was for.
        key: Option<String>,
        starts: Time,
        budget: Budget,
        /// Version 1 has neither.
        #[serde(default)]
        url: Option<String>,
        #[serde(default)]
        address: Option<Domain>,
    },
    /// With no answer if nothing reached the site. A worker that dies writes none of these.
    Released { permit: Token, answer: Option<Answer> },
    /// Of the domain or one of its origins. An operator's `resume` is a pause that ends at once.
    Paused { subject: String, cause: String, ends: Time },
    /// A sample: a batch writes at most `FAILURES_NOTED`.
    Failed {
        job: JobId,
        reason: Reason,
        /// The URL, a colon and a space, and what happened.
        example: String,
        trace_id: Option<String>,
    },
}
