//! What a record proves about its own page, and about the pages that its job lacks.

use mosey_model::job::{JobSpec, Mode};
use mosey_model::record::{Outcome, Partial, Reason, Record};
use mosey_model::task::Role;
use serde_json::Value;

/// A record, and what it may lack.
#[derive(Clone)]
pub(crate) struct Observation {
    pub record: Record,
    pub partial: Option<Partial>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Finding {
    /// It was no page, and is none now.
    Nothing,
    New,
    Gone,
    /// There are two whole versions, each from an answer of its own.
    Comparable,
    Uncompared(Uncompared),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Uncompared {
    NoFinalAnswer,
    SameCopy,
    Incomplete,
    JobHasGaps,
    OtherGround,
    NoRows,
    Unread,
}

impl Uncompared {
    pub(super) const ALL: [Self; 7] = [
        Self::NoFinalAnswer,
        Self::SameCopy,
        Self::Incomplete,
        Self::JobHasGaps,
        Self::OtherGround,
        Self::NoRows,
        Self::Unread,
    ];

    pub(super) fn words(self) -> &'static str {
        match self {
            Self::NoFinalAnswer => "with no final answer: failed, skipped, denied or redirected for now",
            Self::SameCopy => "that the site was not asked for again: crawl with --max-age 0s",
            Self::Incomplete => "of which one of the jobs has only a part",
            Self::JobHasGaps => {
                "not reached by a job that is partial or incremental, or missed a page with links"
            }
            Self::OtherGround => {
                "not reached by a job with other seeds or options, or with credentials and no --name"
            }
            Self::NoRows => "not found by a job that has hardly any row with a key: has the site changed?",
            Self::Unread => "whose page failed, or gave no row with a key",
        }
    }
}

impl Observation {
    /// `line` is the record as it is stored.
    pub(crate) fn new(record: Record, line: &str, spec: Option<&JobSpec>) -> Self {
        // A record from before the field `partial` tells of a missing part only in its `detail`.
        let lacks_field =
            || serde_json::from_str::<Value>(line).is_ok_and(|json| json.get("partial").is_none());
        let is_suspect = record.is_page() && record.detail.is_some() && lacks_field();
        let is_rendered = spec.is_none_or(|spec| spec.mode != Mode::Html);
        let at_worst = if is_rendered { Partial::Body } else { Partial::Links };
        Self { partial: record.partial.or(is_suspect.then_some(at_worst)), record }
    }

    pub(crate) fn is_gone(&self) -> bool {
        self.record.outcome.has_reply() && matches!(self.record.status, Some(301 | 308 | 404 | 410))
    }

    pub(super) fn has_whole_body(&self) -> bool {
        self.record.is_page() && self.partial != Some(Partial::Body)
    }

    /// It is the same answer as `before`, or a cached one that is older still.
    pub(super) fn is_no_newer_than(&self, before: &Self) -> bool {
        let is_older = self.record.fetched_at < before.record.fetched_at;
        self.record.outcome.has_reply()
            && (self.record.fetched_at == before.record.fetched_at
                || (self.record.outcome == Outcome::Cached && is_older))
    }

    /// `before` is the URL's last good state, if that is a page.
    pub(super) fn finding(&self, before: Option<&Self>) -> Finding {
        let Some(before) = before else {
            return if self.record.is_page() { Finding::New } else { Finding::Nothing };
        };
        if self.is_no_newer_than(before) {
            Finding::Uncompared(Uncompared::SameCopy)
        } else if self.is_gone() {
            Finding::Gone
        } else if !self.record.is_page() {
            Finding::Uncompared(Uncompared::NoFinalAnswer)
        } else if self.has_whole_body() && before.has_whole_body() {
            Finding::Comparable
        } else {
            Finding::Uncompared(Uncompared::Incomplete)
        }
    }

    /// Whether the job has all that this URL leads to. `previous` is its record in the job before.
    pub(crate) fn shows_all_links(&self, previous: Option<&Self>) -> bool {
        let record = &self.record;
        if previous.is_some_and(|previous| self.is_no_newer_than(previous)) {
            return false;
        }
        let previous = previous.map(|previous| &previous.record);
        match (record.reason, record.status) {
            // A page of a listing that had nothing new.
            (Some(Reason::Trap), Some(_)) => true,
            // What the site has closed to both jobs lies outside their ground, like an excluded URL.
            (Some(Reason::Robots | Reason::Trap), _) => {
                previous.is_some_and(|old| old.reason == record.reason)
            }
            (Some(_), _) | (None, None) => false,
            (None, Some(200..=299)) => self.partial.is_none(),
            (None, Some(301 | 308)) => true,
            // A job whose start has gone, or a page of its listing, could not look for what lies behind.
            (None, Some(404 | 410)) if self.may_lead_on() => {
                previous.is_some_and(|old| old.status == record.status)
            }
            (None, Some(404 | 410)) => true,
            // A temporary redirect that stays the same is just the way to a page.
            _ => record.location.is_some() && previous.is_some_and(|old| old.location == record.location),
        }
    }

    fn may_be_listing(&self) -> bool {
        matches!(self.record.role, Role::Seed | Role::Sitemap)
    }

    /// Other URLs of its job may lie behind it, whatever the job's depth.
    pub(crate) fn may_lead_on(&self) -> bool {
        self.may_be_listing() || self.record.role == Role::Next
    }
}

/// What a job may lack, for want of some URL's links.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Gaps {
    pub pages: bool,
    pub assets: bool,
}

impl Gaps {
    pub(super) fn note(&mut self, now: &Observation, previous: Option<&Observation>, spec: &JobSpec) {
        let follows_links = |record: &Record| !record.role.is_aside() && spec.follows_links_at(record.depth);
        if now.record.role == Role::Checked {
            return;
        }
        let old = previous.map(|previous| &previous.record);
        // Found by a longer way, it now lies where `--depth` ends.
        let lies_too_deep = old.is_some_and(follows_links) && !follows_links(&now.record);
        self.pages |= lies_too_deep && !now.is_gone();
        // A URL is read as a listing only in some roles, and where a seed redirects to sets the scope.
        self.pages |= previous.is_some_and(|previous| {
            previous.may_be_listing()
                && (!now.may_be_listing() || previous.record.location != now.record.location)
        });
        if !now.shows_all_links(previous) {
            let was_redirect = old.is_some_and(|old| old.location.is_some() && old.role != Role::Asset);
            self.pages |= follows_links(&now.record) || now.may_lead_on() || was_redirect;
            self.assets = true;
        }
    }
}

/// The options that decide which URLs a job reaches and what the site shows it. The limits are not among
/// them: a job that met one says so in `stopped_by`.
pub(crate) fn ground(spec: &JobSpec) -> JobSpec {
    let mut ground = JobSpec {
        max_pages: None,
        max_pages_per_domain: None,
        max_time: None,
        max_age: None,
        priority: 0,
        limits: Default::default(),
        contact: None,
        no_bodies: false,
        presentation: None,
        name: None,
        publish: false,
        check_links: false,
        round: 0,
        ..spec.clone().without_credentials()
    };
    ground.incremental.iter_mut().for_each(|incremental| ground.next.append(&mut incremental.next));
    ground.include.sort();
    ground.exclude.sort();
    ground.drop_params.sort();
    ground.headers.sort_by(|a, b| a.name.cmp(&b.name));
    ground.incremental.iter_mut().for_each(|incremental| incremental.thorough = false);
    ground
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use mosey_model::Domain;
    use mosey_model::task::Task;

    use super::*;

    fn answer(day: i64, status: u16) -> Observation {
        let task = Task::seed("http://a.test/".parse().unwrap());
        let record = Record {
            status: Some(status),
            location: (300..400).contains(&status).then(|| "http://a.test/other".into()),
            fetched_at: Timestamp::from_second(day * 86_400).ok(),
            role: Role::Link,
            depth: 1,
            ..Record::of(&task, Domain::of(&task.url))
        };
        Observation { record, partial: None }
    }

    fn with(mut observation: Observation, change: impl FnOnce(&mut Record)) -> Observation {
        change(&mut observation.record);
        observation
    }

    fn ended_by(reason: Reason) -> Observation {
        Observation { record: answer(2, 200).record.ended_by(reason, ""), partial: None }
    }

    fn hides_pages(previous: &Observation, now: &Observation, depth: Option<u32>) -> bool {
        let mut gaps = Gaps::default();
        gaps.note(now, Some(previous), &JobSpec { depth, ..JobSpec::default() });
        gaps.pages
    }

    #[test]
    fn only_two_whole_answers_are_compared() {
        let before = answer(1, 200);
        let cached = |day| with(answer(day, 200), |record| record.outcome = Outcome::Cached);
        let half = |day| Observation { partial: Some(Partial::Body), ..answer(day, 200) };
        for (now, finding) in [
            (answer(2, 200), Finding::Comparable),
            (cached(2), Finding::Comparable),
            (cached(1), Finding::Uncompared(Uncompared::SameCopy)),
            (cached(0), Finding::Uncompared(Uncompared::SameCopy)),
            (half(2), Finding::Uncompared(Uncompared::Incomplete)),
            (answer(2, 401), Finding::Uncompared(Uncompared::NoFinalAnswer)),
            (answer(2, 404), Finding::Gone),
        ] {
            assert_eq!(now.finding(Some(&before)), finding);
        }
        assert_eq!(answer(2, 200).finding(Some(&half(1))), Finding::Uncompared(Uncompared::Incomplete));
    }

    #[test]
    fn a_miss_hides_pages_only_where_links_are_followed() {
        let page = answer(1, 200);
        let cut = Observation { partial: Some(Partial::Links), ..answer(2, 200) };
        for now in [ended_by(Reason::Timeout), ended_by(Reason::Robots), answer(2, 401), answer(2, 302), cut]
        {
            assert!(hides_pages(&page, &now, None));
            assert!(!hides_pages(&page, &now, Some(1)));
        }
        assert!(!hides_pages(&page, &answer(2, 404), None));
        assert!(hides_pages(&page, &with(answer(2, 404), |record| record.role = Role::Seed), None));
        assert!(hides_pages(&page, &with(answer(2, 200), |record| record.depth = 2), Some(2)));
        assert!(hides_pages(&answer(1, 301), &ended_by(Reason::Timeout), Some(1)));
        assert!(hides_pages(&with(page, |record| record.role = Role::Seed), &answer(2, 200), None));
    }

    #[test]
    fn a_rule_or_a_redirect_that_both_jobs_met_hides_nothing_but_a_failure_does() {
        let skipped = with(ended_by(Reason::Robots), |record| record.fetched_at = None);
        assert!(!hides_pages(&skipped, &skipped, None));
        assert!(!hides_pages(&answer(1, 302), &answer(2, 302), None));
        assert!(hides_pages(&ended_by(Reason::Timeout), &ended_by(Reason::Timeout), None));
    }

    #[test]
    fn a_page_with_a_detail_is_doubted_unless_it_says_that_it_is_whole() {
        let record = with(answer(1, 200), |record| record.detail = Some("any words".into())).record;
        let partial = |line, mode| {
            Observation::new(record.clone(), line, Some(&JobSpec { mode, ..JobSpec::default() })).partial
        };
        assert_eq!(partial("{}", Mode::Html), Some(Partial::Links));
        assert_eq!(partial("{}", Mode::Javascript), Some(Partial::Body));
        assert_eq!(partial(r#"{"partial":null}"#, Mode::Javascript), None);
    }
}
