//! What an incremental job takes over from the earlier ones of its name: their records are its memory.
//!
//! Only a job that ran to its end counts. Any other may have fetched a page and not what that leads
//! to, and leaving such a page alone would leave a hole.

use std::collections::BTreeMap;

use mosey_model::job::{Job, JobState};
use mosey_model::record::{Outcome, Partial, Reason, Record};
use mosey_model::task::{PackedTask, Role};
use mosey_model::text::is_word;
use mosey_model::{Fault, JobId, Time};
use mosey_runtime::Services;

use super::batches::Batches;
use super::intake::{IntakeError, OpenJob, Seed};
use super::records::RecordReader;
use super::results::{find_job_if_any, find_spec};

/// Before any date, so that a link to the URL is enough to have it asked for. It is still no news, which
/// would keep a listing's pagination going.
const NEVER_GOT: Time = Time(-1);
/// After so many runs, a URL that gives no page is asked for only when something links to it.
const RUNS_FOR_A_MISSING_PAGE: usize = 1024;
/// A page that is incomplete time after time is likely to stay so.
const RUNS_FOR_A_PARTIAL_PAGE: usize = 4;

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

/// Why a run did not get a URL's page, though another may.
#[derive(Clone, Copy, PartialEq)]
enum Miss {
    /// It failed, or a rule that may be lifted kept the job from it.
    NoAnswer,
    /// Such as 401 or 404. Only a 410 says that the page will not come back.
    ErrorStatus,
    TemporaryRedirect,
    PartialBody,
}

impl Miss {
    fn of(record: &Record) -> Option<Self> {
        let is_barred = matches!(
            record.reason,
            Some(Reason::Robots | Reason::Blocked | Reason::PrivateAddress | Reason::NoContact)
        );
        if record.outcome == Outcome::Failed || is_barred {
            return Some(Self::NoAnswer);
        }
        match record.status.filter(|_| record.outcome.has_reply())? {
            301 | 308 | 410 => None,
            200..=299 => (record.partial == Some(Partial::Body)).then_some(Self::PartialBody),
            _ if record.location.is_some() => Some(Self::TemporaryRedirect),
            _ => Some(Self::ErrorStatus),
        }
    }

    /// Whether the run that comes so many after the first miss asks again, with or without a link. The
    /// gaps double and then end, so that dead links do not make each run longer than the last.
    fn is_due(self, runs_later: usize) -> bool {
        match self {
            Self::NoAnswer => true,
            Self::PartialBody => runs_later.is_power_of_two() && runs_later <= RUNS_FOR_A_PARTIAL_PAGE,
            _ => runs_later.is_power_of_two() && runs_later <= RUNS_FOR_A_MISSING_PAGE,
        }
    }
}

/// A URL that a run missed, and that none has got since.
struct Owed {
    task: PackedTask,
    miss: Miss,
    /// The number of the first run that missed it in this way.
    since: usize,
}

/// What the next run is told of a record's URL: when it was fetched, or `None` to leave it unknown.
fn known_since(record: &Record) -> Option<Time> {
    match (Miss::of(record), record.role) {
        (None | Some(Miss::PartialBody), _) => Some(record.fetched_at.map_or(Time(0), Time::of)),
        // What looks like a next page may be an item, which only a link can bring back.
        (Some(Miss::NoAnswer), Role::Next) => None,
        // A known entry would make its listing count as a success.
        (Some(Miss::NoAnswer | Miss::ErrorStatus), Role::Listed) => None,
        (Some(_), _) => Some(NEVER_GOT),
    }
}

/// Many listings end in a 404 or a redirect. A run that `was_thorough` has confirmed such an end.
fn is_lost_listing(record: &Record, was_thorough: bool) -> bool {
    let is_lost = match Miss::of(record) {
        Some(Miss::TemporaryRedirect) => record.role == Role::Next && !was_thorough,
        Some(Miss::ErrorStatus) if record.status == Some(404) => record.role == Role::Next && !was_thorough,
        Some(_) => true,
        None => record.reason == Some(Reason::TooLarge),
    };
    is_lost && matches!(record.role, Role::Seed | Role::Next)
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
        let options = find_spec(self.services, &last.id).await?.and_then(|spec| spec.incremental);
        let was_thorough = options.is_some_and(|options| options.thorough);
        let mut reader = RecordReader::open(self.services, last.id.clone()).await?;
        while let records @ [_, ..] = &reader.next_records().await?[..] {
            if records.iter().any(|record| is_lost_listing(record, was_thorough)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Tells the job what is known, and gives it the missed URLs that are due.
    pub async fn continue_in(&self, job: &mut OpenJob) -> Result<(), IntakeError> {
        self.services.store.join_series(self.name, job.id()).await?;
        let due = self.tell_known(job).await?;
        let seeds = due.iter().map(|task| task.unpack().map(|task| Seed::again(&task)));
        job.add_last(seeds.collect::<Result<_, _>>()?);
        Ok(())
    }

    /// Returns the missed URLs that are due.
    pub(crate) async fn tell_known(&self, job: &mut OpenJob) -> Result<Vec<PackedTask>, IntakeError> {
        let mut owed = BTreeMap::new();
        for (run, earlier) in self.whole.iter().enumerate() {
            let mut reader = RecordReader::open(self.services, earlier.id.clone()).await?;
            while let records @ [_, ..] = &reader.next_records().await?[..] {
                let mut known = Batches::default();
                for record in records {
                    let mark = record.seen_mark();
                    let shard = job.layout().shard_of(&record.domain);
                    known.to(shard).known.extend(known_since(record).map(|time| (mark.clone(), time)));
                    let before = owed.remove(&mark);
                    owed.extend(Owed::after(record, run, before).map(|url| (mark, url)));
                }
                job.send(known).await?;
            }
        }
        let due = owed.into_values().filter(|url| url.miss.is_due(self.whole.len() - url.since));
        Ok(due.map(|url| url.task).collect())
    }
}

impl Owed {
    fn after(record: &Record, run: usize, before: Option<Self>) -> Option<Self> {
        let is_reached_anyway = |miss: &Miss| match record.role {
            Role::Seed | Role::Sitemap => true,
            // What looks like a next page may be an item, and is known once it has answered.
            Role::Next => *miss == Miss::NoAnswer,
            Role::Link | Role::Listed | Role::Asset | Role::Checked => false,
        };
        let miss = Miss::of(record).filter(|miss| !is_reached_anyway(miss))?;
        let since = before.filter(|before| before.miss == miss).map_or(run, |before| before.since);
        Some(Self { task: record.task_again()?.pack(), miss, since })
    }
}

#[cfg(test)]
mod tests {
    use mosey_model::Domain;

    use mosey_model::task::Task;

    use super::*;

    fn answer(role: Role, status: u16) -> Record {
        let task = Task::seed("http://a.test/".parse().unwrap());
        let location = (300..400).contains(&status).then(|| "http://a.test/other".into());
        Record { role, status: Some(status), location, ..Record::of(&task, Domain::of(&task.url)) }
    }

    /// The later runs that ask for a URL which always answers in this way.
    fn runs_that_ask(record: &Record) -> Vec<usize> {
        let mut owed = Owed::after(record, 0, None);
        let mut runs = Vec::new();
        for run in 1..5000 {
            if owed.as_ref().is_some_and(|url| url.miss.is_due(run - url.since)) {
                runs.push(run);
                owed = Owed::after(record, run, owed);
            }
        }
        runs
    }

    #[test]
    fn an_item_that_gives_no_page_is_asked_for_ever_more_rarely_and_then_no_more() {
        for status in [302, 307, 400, 401, 404, 451] {
            let runs = runs_that_ask(&answer(Role::Link, status));
            assert_eq!(runs, [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024], "{status}");
        }
        for status in [200, 301, 308, 410] {
            assert!(runs_that_ask(&answer(Role::Link, status)).is_empty(), "{status}");
        }
        let half_rendered = Record { partial: Some(Partial::Body), ..answer(Role::Listed, 200) };
        assert_eq!(runs_that_ask(&half_rendered), [1, 2, 4]);
    }

    #[test]
    fn a_listing_is_lost_if_it_is_half_rendered_or_ends_in_a_way_that_is_not_confirmed() {
        let half_rendered = Record { partial: Some(Partial::Body), ..answer(Role::Seed, 200) };
        assert!(is_lost_listing(&half_rendered, true));
        assert!(is_lost_listing(&answer(Role::Next, 401), true));
        for status in [302, 404] {
            assert!(is_lost_listing(&answer(Role::Next, status), false));
            assert!(!is_lost_listing(&answer(Role::Next, status), true));
            assert!(!is_lost_listing(&answer(Role::Seed, status), false));
        }
    }
}
