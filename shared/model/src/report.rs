//! What a request says of its site. A worker reports it when it releases its slot.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::record::Reason;
use crate::time::micros;
use crate::{Domain, Time};

/// Failures in a row that put a domain or an origin on probes.
pub const STRIKES: u32 = 5;

/// How a URL ends without a request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    pub reason: Reason,
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    /// When the request may start.
    pub at: Time,
    #[serde(with = "micros")]
    pub wait: Duration,
    /// Set if this request is the domain's probe.
    pub domain_trouble: Option<Trouble>,
    /// Set if this request is the origin's probe.
    pub origin_trouble: Option<Trouble>,
    /// Set if it has a slot of this address's budget.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<Domain>,
}

/// A domain that refuses, or an origin that is down. Workers compute it; the frontier keeps it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trouble {
    pub since: Time,
    /// Pauses in a row.
    pub pauses: u32,
    /// When the current round of `attempts` probes began.
    pub round: Time,
    /// Jobs that are this old, and that the site has never answered, give up on it.
    pub drop_unanswered: Option<Time>,
    /// All jobs that are this old give up on it.
    pub drop_all: Option<Time>,
    /// When the site's Retry-After ends. Version 1 has none, so all of its pause counts as asked for.
    #[serde(default)]
    pub asked_until: Option<Time>,
    /// The proxy that was refused, which the probe must use too.
    pub proxy: Option<u32>,
    /// No page has had a part in it, so a robots.txt that answers ends it.
    pub robots_only: bool,
    /// One word: a status or a reason.
    pub cause: String,
    /// How the URLs end that are given up on.
    #[serde(rename = "fate")]
    pub ending: Ending,
}

/// What an answer says of a domain or an origin.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub enum Verdict {
    #[default]
    Neutral,
    Healthy,
    /// If this fails a probe, or brings the strikes in a row to `STRIKES`, `trouble` applies.
    Failed {
        strikes: u32,
        #[serde(with = "micros")]
        pause: Duration,
        trouble: Box<Trouble>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Report {
    pub domain: Verdict,
    pub origin: Verdict,
    /// A page gave the job a final answer.
    pub answered: bool,
    /// For the journal. `None` if nothing reached the site.
    pub answer: Option<Answer>,
    /// The `at` of a permit that was void. Its token goes back, unless a later one has been granted.
    pub unspent: Option<Time>,
    pub sample: Option<Sample>,
    /// Set for a 429, which pauses the domain however late it is reported.
    pub retry_after: Option<RetryAfter>,
}

/// Zero if the site named none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct RetryAfter(#[serde(with = "micros")] pub Duration);

/// What a page's request says of the strain on its origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Sample {
    /// The URL's first 5xx or timeout.
    pub error: bool,
    /// An answer after one: the page itself was not at fault.
    pub recovered: bool,
    #[serde(with = "micros")]
    pub took: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    /// One word: a status, or the reason that there was none.
    pub result: String,
    pub refused: bool,
    #[serde(with = "micros")]
    pub took: Duration,
    /// Which of its name's addresses replied.
    #[serde(default)]
    pub address: Option<Domain>,
}
