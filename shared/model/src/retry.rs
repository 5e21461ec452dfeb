//! What follows from a failure: for the URL, for its domain and for its origin.

use std::time::Duration;

use serde::Serialize;

use crate::failure::{Failure, Kind};
use crate::record::Reason;
use crate::report::{Ending, Grant, Report, RetryAfter, STRIKES, Trouble, Verdict};
use crate::retry_policy::{Backoff, RetryPolicy};
use crate::task::{PackedTask, Task};
use crate::time::micros;
use crate::{Time, delay};

/// How long a URL waits when this machine, not the site, was at fault.
const LOCAL_DELAY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Moment<'a> {
    pub now: Time,
    pub rules: &'a RetryPolicy,
    /// From 0 to 1.
    pub jitter: f64,
}

fn backoff_for(kind: Kind, rules: &RetryPolicy) -> Backoff {
    if kind.is_refusal() { rules.refused } else { rules.transient }
}

/// `None` if the URL ends here. `troubled` is whether its site is on probes.
pub fn next_try(
    failure: &Failure,
    task: &Task,
    troubled: bool,
    rules: &RetryPolicy,
    jitter: f64,
) -> Option<Retry> {
    let mut task = Task::clone(task);
    let backoff = backoff_for(failure.kind, rules);
    task.status = failure.status;
    task.proxy = failure.proxy.filter(|_| failure.kind.is_refusal()).or(task.proxy);
    let count = |failures: &mut u32| {
        *failures += 1;
        (*failures < backoff.attempts).then(|| delay::after_failure(*failures, backoff, jitter))
    };
    let delay = match failure.kind {
        Kind::Forbidden | Kind::Throttled => count(&mut task.refusals)?,
        Kind::Transient => count(&mut task.transients)?,
        // The origin's probes decide when to give up.
        Kind::Unreachable => delay::after_failure(1, backoff, jitter),
        Kind::Local | Kind::Proxy => LOCAL_DELAY,
        Kind::Hopeless | Kind::Last => return None,
    };
    // Were it the next probe, one bad page could keep a healthy site paused.
    let poor_probe = failure.kind == Kind::Forbidden || (troubled && failure.kind == Kind::Transient);
    let rank = if poor_probe { Retry::LAST } else { task.depth };
    Some(Retry { task: task.pack(), rank, delay: delay.max(failure.retry_after), cause: failure.cause() })
}

pub fn answered() -> Report {
    Report { domain: Verdict::Healthy, origin: Verdict::Healthy, answered: true, ..Report::default() }
}

/// What a page's failure says of its site. `earlier` is its URL's refusals and transient failures before this one.
pub fn report(failure: &Failure, earlier: (u32, u32), grant: &Grant, moment: Moment<'_>) -> Report {
    // A page that has failed before may be the only one that does: it adds no strike, and as a probe
    // it earns a pause no longer than its own delay.
    let page_failed = |before: Option<&Trouble>, earlier_failures: u32| match earlier_failures {
        0 => failed(failure, before, 1, u32::MAX, moment),
        _ => failed(failure, before, 0, earlier_failures + 1, moment),
    };
    let domain = grant.domain_trouble.as_ref();
    let origin = grant.origin_trouble.as_ref();
    let (domain, origin) = match failure.kind {
        Kind::Forbidden => (page_failed(domain, earlier.0), Verdict::Healthy),
        Kind::Throttled => (site_failed(failure, domain, moment), Verdict::Healthy),
        Kind::Transient => (Verdict::Neutral, page_failed(origin, earlier.1)),
        Kind::Unreachable | Kind::Hopeless => (Verdict::Neutral, site_failed(failure, origin, moment)),
        Kind::Last => return answered(),
        Kind::Local | Kind::Proxy => return Report::default(),
    };
    Report { domain, origin, retry_after: retry_after(failure), ..Report::default() }
}

fn retry_after(failure: &Failure) -> Option<RetryAfter> {
    (failure.kind == Kind::Throttled).then_some(RetryAfter(failure.retry_after))
}

/// The same for a robots.txt, without which nothing on the origin may be fetched.
pub fn robots_report(failure: &Failure, grant: &Grant, is_own_domain: bool, moment: Moment<'_>) -> Report {
    let reason = match failure.kind {
        Kind::Throttled | Kind::Unreachable | Kind::Hopeless => failure.reason,
        _ => Reason::RobotsUnreachable,
    };
    let failure = Failure { reason, detail: format!("{} (robots.txt)", failure.detail), ..failure.clone() };
    let mut report = Report { retry_after: retry_after(&failure), ..Report::default() };
    if failure.kind == Kind::Throttled {
        report.domain = site_failed(&failure, grant.domain_trouble.as_ref(), moment);
    }
    if failure.kind != Kind::Throttled || !is_own_domain {
        report.origin = site_failed(&failure, grant.origin_trouble.as_ref(), moment);
    }
    for (verdict, before) in
        [(&mut report.domain, &grant.domain_trouble), (&mut report.origin, &grant.origin_trouble)]
    {
        if let Verdict::Failed { trouble, .. } = verdict {
            trouble.robots_only = before.as_ref().is_none_or(|before| before.robots_only);
        }
    }
    report
}

/// A site whose pages all fail often still serves its robots.txt, which must not renew our patience.
pub fn robots_answered(grant: &Grant) -> Report {
    let verdict = |trouble: &Option<Trouble>| match trouble {
        Some(Trouble { robots_only: true, .. }) => Verdict::Healthy,
        _ => Verdict::Neutral,
    };
    Report {
        domain: verdict(&grant.domain_trouble),
        origin: verdict(&grant.origin_trouble),
        ..Report::default()
    }
}

fn site_failed(failure: &Failure, before: Option<&Trouble>, moment: Moment<'_>) -> Verdict {
    failed(failure, before, STRIKES, u32::MAX, moment)
}

/// `before` is the trouble that this request was the probe of.
fn failed(
    failure: &Failure,
    before: Option<&Trouble>,
    strikes: u32,
    most_doublings: u32,
    moment: Moment<'_>,
) -> Verdict {
    let Moment { now, rules, jitter } = moment;
    let backoff = backoff_for(failure.kind, rules);
    let pauses = before.map_or(1, |before| before.pauses + 1);
    let since = before.map_or(now, |before| before.since);
    // Rounds give a job that starts during the trouble its own `attempts` probes.
    let round =
        before.filter(|before| before.pauses % backoff.attempts != 0).map_or(now, |before| before.round);
    let drop_unanswered = match failure.kind {
        Kind::Hopeless => Some(now),
        _ if pauses.is_multiple_of(backoff.attempts) => Some(round),
        _ => before.and_then(|before| before.drop_unanswered),
    };
    let trouble = Trouble {
        since,
        pauses,
        round,
        drop_unanswered,
        asked_until: Some(now + failure.retry_after),
        drop_all: (now - since >= rules.patience).then_some(since),
        proxy: failure.proxy.filter(|_| failure.kind.is_refusal()),
        robots_only: false,
        cause: failure.cause(),
        ending: Ending { reason: failure.reason, detail: failure.detail.clone() },
    };
    let pause = delay::after_failure(pauses.min(most_doublings), backoff, jitter).max(failure.retry_after);
    Verdict::Failed { strikes, pause, trouble: Box::new(trouble) }
}

#[derive(Clone, Debug, Serialize)]
pub struct Retry {
    pub task: PackedTask,
    /// Lower ranks go first. A URL's rank is its depth, or `LAST`.
    pub rank: u32,
    #[serde(with = "micros")]
    pub delay: Duration,
    /// One word: a status or a reason.
    pub cause: String,
}

impl Retry {
    /// For a URL that would make a poor probe of its site.
    pub const LAST: u32 = u32::MAX;
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULES: RetryPolicy = RetryPolicy {
        patience: Duration::from_secs(1000),
        refused: Backoff { base: Duration::from_secs(60), cap: Duration::from_secs(3600), attempts: 4 },
        transient: Backoff { base: Duration::from_secs(1), cap: Duration::from_secs(60), attempts: 6 },
    };

    fn task() -> Task {
        Task::seed("http://a.test/".parse().unwrap())
    }

    /// The delays, in seconds and without jitter, until the URL ends or has had 10.
    fn delays(failure: &Failure) -> Vec<u64> {
        let next = |task: &Task| next_try(failure, task, false, &RULES, 1.0);
        let retries = std::iter::successors(next(&task()), |retry| next(&retry.task.unpack().unwrap()));
        retries.take(10).map(|retry| retry.delay.as_secs()).collect()
    }

    /// The pauses and troubles of a site whose every probe fails.
    fn outage(kind: Kind) -> impl Iterator<Item = (Duration, Trouble)> {
        let probe = move |before: Option<&Trouble>, now| match site_failed(
            &Failure::new(kind, Reason::Connection, ""),
            before,
            Moment { now, rules: &RULES, jitter: 1.0 },
        ) {
            Verdict::Failed { pause, trouble, .. } => Some((now + pause, pause, *trouble)),
            _ => None,
        };
        std::iter::successors(probe(None, Time(0)), move |(next, _, trouble)| probe(Some(trouble), *next))
            .map(|(_, pause, trouble)| (pause, trouble))
    }

    #[test]
    fn each_kind_has_its_own_delays_and_attempts() {
        let of = |kind| Failure::new(kind, Reason::Refused, "");
        assert_eq!(delays(&of(Kind::Forbidden)), [60, 120, 240]);
        assert_eq!(delays(&of(Kind::Transient)), [1, 2, 4, 8, 16]);
        assert_eq!(delays(&of(Kind::Unreachable)), [1; 10]);
        assert_eq!(delays(&of(Kind::Hopeless)), [0; 0]);
        assert_eq!(
            delays(&Failure { retry_after: Duration::from_secs(200), ..of(Kind::Throttled) }),
            [200, 200, 240]
        );
    }

    #[test]
    fn pauses_in_a_row_double_up_to_the_cap() {
        let pauses: Vec<_> = outage(Kind::Unreachable).take(8).map(|(pause, _)| pause.as_secs()).collect();
        assert_eq!(pauses, [1, 2, 4, 8, 16, 32, 60, 60]);
    }

    #[test]
    fn an_unanswered_job_gives_up_after_its_own_probes_and_any_job_after_its_patience() {
        let probes_until = |gives_up: &dyn Fn(&Trouble) -> bool| {
            outage(Kind::Unreachable).position(|(_, trouble)| gives_up(&trouble)).unwrap() + 1
        };
        assert_eq!(probes_until(&|trouble| trouble.drop_unanswered >= Some(Time(0))), 6);
        // This one starts after the sixth probe, which is at 31 s.
        assert_eq!(probes_until(&|trouble| trouble.drop_unanswered >= Some(Time(40_000_000))), 12);
        // Seven probes take 63 s, and 16 more at the cap bring that to 1023 s.
        assert_eq!(probes_until(&|trouble| trouble.drop_all.is_some()), 23);
        assert_eq!(outage(Kind::Hopeless).next().unwrap().1.drop_unanswered, Some(Time(0)));
    }

    #[test]
    fn a_robots_txt_that_answers_ends_only_the_trouble_that_it_caused() {
        let failure = Failure::new(Kind::Transient, Reason::ServerError, "");
        let moment = Moment { now: Time(0), rules: &RULES, jitter: 0.0 };
        let probe = |origin_trouble| Grant {
            at: Time(0),
            wait: Duration::ZERO,
            domain_trouble: None,
            origin_trouble,
            address: None,
        };
        let after = |report: Report| match report.origin {
            Verdict::Failed { trouble, .. } => probe(Some(*trouble)),
            other => panic!("{other:?}"),
        };
        let by_robots = after(robots_report(&failure, &probe(None), true, moment));
        let by_a_page = after(report(&failure, (0, 0), &probe(None), moment));
        let by_both = after(robots_report(&failure, &by_a_page, true, moment));
        let verdicts = [by_robots, by_a_page, by_both].map(|grant| robots_answered(&grant).origin);
        assert_eq!(verdicts, [Verdict::Healthy, Verdict::Neutral, Verdict::Neutral]);
    }

    #[test]
    fn a_page_that_has_failed_before_adds_no_strike() {
        let grant = Grant {
            at: Time(0),
            wait: Duration::ZERO,
            domain_trouble: None,
            origin_trouble: None,
            address: None,
        };
        let strikes = |kind, refusals| match report(
            &Failure::new(kind, Reason::Refused, ""),
            (refusals, 0),
            &grant,
            Moment { now: Time(0), rules: &RULES, jitter: 0.0 },
        )
        .domain
        {
            Verdict::Failed { strikes, .. } => Some(strikes),
            _ => None,
        };
        let counted = [
            strikes(Kind::Forbidden, 0),
            strikes(Kind::Forbidden, 1),
            strikes(Kind::Throttled, 1),
            strikes(Kind::Transient, 0),
        ];
        assert_eq!(counted, [Some(1), Some(0), Some(STRIKES), None]);
    }
}
