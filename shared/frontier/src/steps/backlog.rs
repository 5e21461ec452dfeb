//! Waiting URLs move to the store and back. Each move is one compare-and-set. Only Redis has these steps.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use mosey_model::{Domain, Fault, JobId, Time};
use serde::{Deserialize, Serialize};

/// The reply is `None` unless the job is unfinished and has overflowed.
#[derive(Clone, Debug, Serialize)]
pub struct ReadBacklog {
    pub job: JobId,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Backlog {
    pub created: Time,
    pub epoch: Time,
    /// Its URLs are to be skipped.
    pub out_of_time: bool,
    /// The number of the overflow's first URL, and how many it has.
    pub first: u64,
    pub overflow: u64,
    /// URLs that are in segments.
    pub stored: u64,
    /// The overflow can go straight into the queues, or else should become a segment.
    pub overflow_fits: bool,
    pub spills: bool,
    /// A [`Pointer`] to what is left of the oldest segment, if its URLs are wanted now.
    pub segment: Option<String>,
    pub refills: Vec<Refill>,
}

/// A queue that starts with pointers.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Refill {
    pub queue: String,
    pub pointers: Vec<String>,
}

/// Some blocks of a segment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pointer {
    pub segment: String,
    pub place: Range<u64>,
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "@{} {} {}", self.segment, self.place.start, self.place.end)
    }
}

impl FromStr for Pointer {
    type Err = Fault;

    fn from_str(text: &str) -> Result<Self, Fault> {
        let read = || {
            let (segment, place) = text.strip_prefix('@')?.split_once(' ')?;
            let (start, end) = place.split_once(' ')?;
            Some(Self { segment: segment.into(), place: start.parse().ok()?..end.parse().ok()? })
        };
        read().ok_or_else(|| Fault::Fatal(format!("unreadable pointer to waiting URLs: {text}")))
    }
}

/// The first URLs of a job's overflow, as they were read.
#[derive(Clone, Debug, Serialize)]
pub struct OverflowRange {
    pub created: Time,
    pub epoch: Time,
    pub first: u64,
    pub count: u64,
    pub bytes: usize,
}

/// The items that follow `range`. There are none if the overflow has moved on.
#[derive(Clone, Debug, Serialize)]
pub struct ReadOverflow {
    pub job: JobId,
    pub range: OverflowRange,
    pub count: usize,
}

/// Replaces URLs by a pointer to the durable segment that has them. The reply is false if it is too late.
#[derive(Clone, Debug, Serialize)]
pub struct Spill {
    pub job: JobId,
    pub range: OverflowRange,
    pub segment: String,
}

/// Takes `count` URLs from their source, and queues or skips them.
#[derive(Clone, Debug, Serialize)]
pub struct Unspill {
    pub job: JobId,
    pub source: UnspillSource,
    pub count: usize,
    pub groups: Vec<UrlGroup>,
    pub skipped: Option<SkippedUrls>,
}

#[derive(Clone, Debug, Serialize)]
pub enum UnspillSource {
    Overflow(OverflowRange),
    /// Pointers to what was left of the oldest segment, and to what is left now.
    Segment {
        was: String,
        rest: Option<String>,
    },
    /// `items` take the place of the queue's first pointers.
    Queue {
        domain: Domain,
        queue: String,
        pointers: Vec<String>,
        items: Vec<String>,
    },
}

/// URLs for one queue. A queue that is long takes the pointer in their place, as it does if there are no items.
#[derive(Clone, Debug, Serialize)]
pub struct UrlGroup {
    pub domain: Domain,
    pub queue: String,
    pub count: usize,
    pub items: Vec<String>,
    pub pointer: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct SkippedUrls {
    /// Their records, as JSON.
    pub lines: Vec<String>,
    pub example: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Unspilled {
    WantsMore,
    Enough,
    /// Another scheduler was first.
    Stale,
}

impl Unspill {
    pub fn weight(&self) -> usize {
        let refilled = if let UnspillSource::Queue { items, .. } = &self.source { items.len() } else { 0 };
        let skipped = self.skipped.as_ref().map_or(0, |skipped| skipped.lines.len());
        8 + (refilled + skipped) / 2
            + self.groups.iter().map(|group| 4 + group.items.len() / 4).sum::<usize>()
    }
}
