//! Which domains' content is purged, and what that leaves of a record.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use mosey_model::keys::short_digest;
use mosey_model::record::Record;
use mosey_model::{Domain, Time};

use crate::warc::Head;

/// Up to when each domain's content is purged, by `key_of`.
#[derive(Default)]
pub struct Purges(pub(crate) HashMap<String, Time>);

/// With when they were asked for.
#[derive(Default)]
pub(crate) struct KnownPurges(pub(crate) Mutex<Option<(Instant, Arc<Purges>)>>);

/// It fits any file's name, so that one listing tells all.
pub(crate) fn key_of(domain: &Domain) -> String {
    short_digest(domain.as_str())
}

impl Purges {
    pub fn covers(&self, domain: &Domain, fetched: Time) -> bool {
        !self.0.is_empty() && self.0.get(&key_of(domain)).is_some_and(|until| fetched <= *until)
    }

    /// `head` is a WARC record's.
    pub fn covers_record(&self, head: &Head) -> bool {
        let fetched = || head.field("WARC-Date").parse().map_or(Time(0), Time::of);
        !self.0.is_empty()
            && head
                .field("WARC-Target-URI")
                .parse()
                .is_ok_and(|url| self.covers(&Domain::of(&url), fetched()))
    }

    pub(crate) fn clean(&self, line: String) -> String {
        if self.0.is_empty() {
            return line;
        }
        let is_purged =
            |record: &Record| self.covers(&record.domain, record.fetched_at.map_or(Time(0), Time::of));
        without_content(&line, is_purged).unwrap_or(line)
    }
}

/// `None` if the line stays as it is. Its reader reports one that is no record.
pub(crate) fn without_content(line: &str, is_purged: impl Fn(&Record) -> bool) -> Option<String> {
    let record: Record = serde_json::from_str(line).ok()?;
    let has_content = record.title.is_some() || record.digest.is_some() || record.warc.is_some();
    let bare = (has_content && is_purged(&record)).then_some(Record {
        title: None,
        digest: None,
        warc: None,
        ..record
    })?;
    Some(serde_json::to_string(&bare).expect("a record is plain data"))
}
