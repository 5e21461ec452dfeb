//! Which of a job's records are meant, by a reader or by a `retry`.

use mosey_model::Domain;
use mosey_model::record::{Outcome, Record};
use regex::Regex;

/// A record must match one item of each list that has any.
#[derive(Clone, Default)]
pub struct Filter {
    pub outcome: Vec<Outcome>,
    /// Each from its lowest to its highest.
    pub status: Vec<(u16, u16)>,
    pub domain: Vec<Domain>,
    pub url: Vec<Regex>,
    /// It failed, or has a status of 400 or more.
    pub broken: bool,
}

impl Filter {
    /// And not only URLs.
    pub(crate) fn names_answers(&self) -> bool {
        !self.outcome.is_empty() || !self.status.is_empty() || self.broken
    }

    pub(crate) fn passes(&self, record: &Record) -> bool {
        self.passes_url(&record.url, &record.domain)
            && self.passes_answer(Some(record.outcome), record.status)
    }

    pub(crate) fn passes_url(&self, url: &str, domain: &Domain) -> bool {
        allows(&self.domain, |wanted| wanted == domain) && allows(&self.url, |pattern| pattern.is_match(url))
    }

    /// A URL that was not asked for has no outcome.
    pub(crate) fn passes_answer(&self, outcome: Option<Outcome>, status: Option<u16>) -> bool {
        allows(&self.outcome, |wanted| Some(*wanted) == outcome)
            && allows(&self.status, |(from, to)| status.is_some_and(|status| (*from..=*to).contains(&status)))
            && (!self.broken || outcome == Some(Outcome::Failed) || status >= Some(400))
    }
}

fn allows<T>(wanted: &[T], fits: impl Fn(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(fits)
}

pub fn parse_outcome(text: &str) -> Result<Outcome, &'static str> {
    let named = Outcome::ALL.into_iter().find(|outcome| outcome.name() == text);
    named.ok_or("expected fetched, unchanged, cached, skipped or failed")
}

/// The lowest and the highest that it means.
pub fn parse_status(text: &str) -> Result<(u16, u16), &'static str> {
    let bound =
        |digit| text.replace(['x', 'X'], digit).parse().ok().filter(|status| (100..1000).contains(status));
    bound("0").zip(bound("9")).ok_or("expected a status such as 200, or a class such as 4xx")
}
