//! What an incremental job takes over from the earlier ones of its name: their records are its memory.
//!
//! Only a job that ran to its end counts. Any other may have fetched a page and not what that leads
//! to, and leaving such a page alone would leave a hole.

use std::collections::BTreeMap;

use mosey_shared::frontier::steps::Admission;
use mosey_shared::job::{Job, JobState};
use mosey_shared::record::{Outcome, Reason, Record};
use mosey_shared::settings::is_word;
use mosey_shared::task::{PackedTask, Role, Task, mark_of};
use mosey_shared::{Fault, JobId, Services, Time};

use crate::intake::{IntakeError, OpenJob, Seed};
use crate::results::{RecordReader, find_job_if_any};

pub struct Series<'a> {
    services: &'a Services,
    name: &'a str,
    /// Oldest first.
    whole: Vec<Job>,
}

/// It becomes a folder's name, on file systems that ignore case too.
pub fn series_name(text: &str) -> Result<String, &'static str> {
    is_word(text, "_-.")
        .then(|| text.to_ascii_lowercase())
        .filter(|name| !name.starts_with('.'))
        .ok_or("must be up to 64 letters, digits, `_`, `-` and `.`, and not start with `.`")
}

/// The URL may well answer another time.
fn is_owed(record: &Record) -> bool {
    record.outcome == Outcome::Failed
        || matches!(
            record.reason,
            Some(Reason::Robots | Reason::Blocked | Reason::PrivateAddress | Reason::NoContact)
        )
}

/// A 404 is how many listings end.
fn is_lost_listing(record: &Record) -> bool {
    let is_refused = record.status.is_some_and(|status| status >= 400 && !matches!(status, 404 | 410));
    matches!(record.role, Role::Seed | Role::Next)
        && (is_owed(record) || is_refused || record.reason == Some(Reason::TooLarge))
}

impl<'a> Series<'a> {
    pub async fn open(services: &'a Services, name: &'a str) -> Result<Self, Fault> {
        services.check_store().await?;
        services.store.create().await?;
        let mut whole = Vec::new();
        for id in services.store.series(name).await? {
            let job = find_job_if_any(services, &id).await?.map(|report| report.job);
            whole.extend(job.filter(|job| job.state == JobState::Done && job.stopped_by.is_none()));
        }
        Ok(Self { services, name, whole })
    }

    /// As it was when this job began.
    pub(crate) fn before(mut self, job: &JobId) -> Self {
        self.whole.retain(|earlier| earlier.id < *job);
        self
    }

    /// Whether the last run went without a page of a listing, whose items may since have moved to any other.
    pub async fn lost_a_listing(&self) -> Result<bool, Fault> {
        let Some(last) = self.whole.last() else { return Ok(false) };
        let mut reader = RecordReader::open(self.services, last.id.clone()).await?;
        while let records @ [_, ..] = &reader.next_records().await?[..] {
            if records.iter().any(is_lost_listing) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Tells the job what is known, and gives it the URLs that are still owed.
    pub async fn continue_in(&self, job: &mut OpenJob) -> Result<(), IntakeError> {
        self.services.store.join_series(self.name, job.id()).await?;
        let owed = self.tell_known(job).await?;
        job.add_last(
            owed.into_values()
                .map(|task| task.unpack().map(|task| Seed::again(&task)))
                .collect::<Result<_, _>>()?,
        );
        Ok(())
    }

    /// Returns the URLs that are still owed, by their marks.
    pub(crate) async fn tell_known(
        &self,
        job: &mut OpenJob,
    ) -> Result<BTreeMap<String, PackedTask>, IntakeError> {
        let mut owed = BTreeMap::new();
        for earlier in &self.whole {
            let mut reader = RecordReader::open(self.services, earlier.id.clone()).await?;
            while let records @ [_, ..] = &reader.next_records().await?[..] {
                let mut known = Vec::new();
                for record in records {
                    let (mark, fetched) =
                        (mark_of(&record.url), record.fetched_at.filter(|_| !is_owed(record)));
                    // Seeds, sitemaps and next pages are reached again in any case.
                    match Task::again(record).filter(|_| {
                        is_owed(record) && matches!(record.role, Role::Link | Role::Listed | Role::Asset)
                    }) {
                        Some(task) => owed.insert(mark.clone(), task.pack()),
                        None => owed.remove(&mark),
                    };
                    // What looks like a next page may be an item, which only a link can bring back.
                    known.extend(
                        (record.role != Role::Next || !is_owed(record))
                            .then(|| (mark, fetched.map_or(Time(0), Time::of))),
                    );
                }
                job.send(Admission { known, ..Admission::default() }).await?;
            }
        }
        Ok(owed)
    }
}
