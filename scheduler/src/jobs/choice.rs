//! Which URLs a `retry` asks for again. Readers pass over the records that it has chosen.

use mosey_model::job::{Job, Retried};
use mosey_model::record::{Outcome, Reason, Record};
use mosey_model::task::Task;
use mosey_model::{Domain, Fault};

use super::filter::Filter;

#[derive(Clone)]
pub(super) struct Choice {
    round: u32,
    filter: Filter,
}

impl Choice {
    pub(super) fn new(round: u32, filter: Filter) -> Self {
        Self { round, filter }
    }

    /// Of each of the job's rounds after the first.
    pub(super) fn all_of(job: &Job) -> Result<Vec<Self>, Fault> {
        let of_round = |round| {
            let Some(stored) = job.retried.iter().find(|stored| stored.round == round) else {
                return Ok(Self::new(round, Filter { outcome: vec![Outcome::Failed], ..Filter::default() }));
            };
            let Retried { outcome, status, domain, url, broken, .. } = stored.clone();
            let url = url.iter().map(|pattern| pattern.parse::<regex::Regex>()).collect::<Result<_, _>>();
            let url =
                url.map_err(|why| Fault::Fatal(format!("job {} has an unreadable filter: {why}", job.id)))?;
            Ok(Self::new(round, Filter { outcome, status, domain, url, broken }))
        };
        (1..=job.round).map(of_round).collect()
    }

    pub(super) fn stored(&self, left_some: bool) -> Retried {
        let Filter { outcome, status, domain, url, broken } = self.filter.clone();
        let url = url.iter().map(|pattern| pattern.as_str().into()).collect();
        Retried { round: self.round, outcome, status, domain, url, broken, left_some }
    }

    /// Whether it may take this record of that round. Most lines need no parsing to tell that it does not.
    pub(super) fn may_take(&self, round: u32, line: &str) -> bool {
        round < self.round
            && (self.filter.names_answers() || line.contains("\"failed\"") || line.contains("\"max_time\""))
    }

    pub(super) fn takes(&self, record: &Record) -> bool {
        let is_unfinished = record.outcome == Outcome::Failed || record.reason == Some(Reason::MaxTime);
        (is_unfinished || self.filter.names_answers()) && self.filter.passes(record)
    }

    /// For a URL with no record.
    pub(super) fn takes_leftover(&self, task: &Task) -> bool {
        !self.filter.names_answers() && self.filter.passes_url(task.url.as_str(), &Domain::of(&task.url))
    }
}
