//! A queued message, which carries tickets.

use mosey_model::{Domain, Fault, JobId, Ticket};
use serde::{Deserialize, Serialize};

use crate::telemetry::Carried;

const FORMAT: u32 = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lane {
    #[default]
    Http,
    /// Only workers that have one take from it.
    Browser,
}

impl Lane {
    pub(super) const ALL: [Self; 2] = [Self::Http, Self::Browser];

    pub(super) fn name(self) -> &'static str {
        ["http", "browser"][self as usize]
    }
}

/// A worker prepares its claim from all of it, and gives the ticket back if the frontier says otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    pub ticket: Ticket,
    pub job: JobId,
    pub domain: Domain,
    pub url: String,
    /// It is in the routing key.
    #[serde(skip)]
    pub lane: Lane,
    /// It travels in the headers.
    #[serde(skip)]
    pub trace: Option<Carried>,
}

/// The broker's cost is for each message, so the tickets of a busy domain share one.
#[derive(Serialize, Deserialize)]
struct Bundle {
    version: u32,
    #[serde(flatten)]
    first: Message,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    more: Vec<(Ticket, String)>,
}

impl Message {
    /// A trace belongs to one URL, and a browser takes few at a time.
    pub(super) fn can_share_with(&self, other: &Self) -> bool {
        [self, other].iter().all(|message| message.trace.is_none() && message.lane == Lane::Http)
            && (&self.job, &self.domain) == (&other.job, &other.domain)
    }

    /// With others of its job and domain.
    pub fn encode(&self, others: &[Self]) -> Vec<u8> {
        let more = others.iter().map(|other| (other.ticket.clone(), other.url.clone())).collect();
        serde_json::to_vec(&Bundle { version: FORMAT, first: self.clone(), more })
            .expect("a message is plain data")
    }

    pub fn decode(bytes: &[u8]) -> Result<Vec<Self>, Fault> {
        let Bundle { first, more, .. } =
            mosey_model::fault::read_versioned("a queued message", bytes, FORMAT)?;
        Ok([first.clone()]
            .into_iter()
            .chain(more.into_iter().map(|(ticket, url)| Self { ticket, url, ..first.clone() }))
            .collect())
    }
}
