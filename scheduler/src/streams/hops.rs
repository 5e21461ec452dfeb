//! From a message's URL to the record at the end of its redirects.

use std::collections::{HashMap, HashSet};

use mosey_frontier::limits::HOPS;
use mosey_model::Fault;
use mosey_model::record::Record;
use mosey_model::task::{Role, seen_mark};
use url::Url;

use crate::jobs::records::RecordReader;

/// The records of the messages' URLs, and of where those redirect to, by their marks.
#[derive(Default)]
pub(super) struct Hops(HashMap<String, Record>);

impl Hops {
    pub(super) fn add(&mut self, record: Record) {
        self.0.insert(record.seen_mark(), record);
    }

    /// The record at the end of a URL's redirects. `None` while that may still come.
    pub(super) fn last(&self, url: &Url, has_ended: bool) -> Option<Record> {
        let mut record = self.0.get(&seen_mark(url))?;
        for _ in 0..=HOPS {
            let Some(target) = target_of(record) else { break };
            match self.0.get(&seen_mark(&target)) {
                Some(next) => record = next,
                None if has_ended => break,
                None => return None,
            }
        }
        Some(record.clone())
    }

    /// Adds the targets that the job first met as links.
    pub(super) async fn complete(&mut self, job: &RecordReader<'_>) -> Result<(), Fault> {
        let mut targets: Vec<_> = self.0.values().filter_map(target_of).collect();
        while let Some(target) = targets.pop() {
            if !self.0.contains_key(&seen_mark(&target))
                && let Some(record) = job.find(&target).await?
            {
                targets.extend(target_of(&record));
                self.add(record);
            }
        }
        Ok(())
    }

    /// The pages that no redirect leads to, but a `Refresh`. They answer no message.
    pub(super) fn into_strays(self) -> Vec<Record> {
        let targets: HashSet<_> = self.0.values().filter_map(target_of).map(|url| seen_mark(&url)).collect();
        let is_stray = |(mark, record): &(String, Record)| {
            record.role == Role::Seed && record.referrer.is_some() && !targets.contains(mark)
        };
        self.0.into_iter().filter(is_stray).map(|(_, record)| record).collect()
    }
}

fn target_of(record: &Record) -> Option<Url> {
    record.location.as_ref().filter(|_| record.reason.is_none())?.parse().ok()
}
