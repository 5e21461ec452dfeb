use std::time::Duration;

use mosey_model::Token;
use mosey_model::budget::Budget;
use mosey_model::record::Reason;

use super::*;

fn time(second: i64) -> Time {
    Time((1_000_000 + second) * 1_000_000)
}

fn site() -> Domain {
    "a.test".parse().unwrap()
}

fn entry(second: i64, event: Event) -> JournalEntry {
    JournalEntry { at: time(second), domain: site(), event }
}

fn granted(second: i64, rate: f64) -> JournalEntry {
    let permit = Token::generate();
    let job = mosey_frontier::new_job_id();
    let budget = Budget { rate, ..Budget::default() };
    entry(
        second,
        Event::Granted { permit, job, key: None, starts: time(second), budget, url: None, address: None },
    )
}

fn hold(cause: &str, ends: Time) -> Hold {
    Hold { subject: site().to_string(), cause: cause.into(), ends }
}

fn paused(second: i64, Hold { subject, cause, ends }: Hold) -> JournalEntry {
    entry(second, Event::Paused { subject, cause, ends })
}

fn failed(second: i64, example: String) -> JournalEntry {
    entry(
        second,
        Event::Failed { job: mosey_frontier::new_job_id(), reason: Reason::Timeout, example, trace_id: None },
    )
}

fn read(history: &mut History, second: i64, first: u64, entries: Vec<JournalEntry>) {
    history.absorb(Journal { now: time(second), first, end: first + entries.len() as u64, entries });
}

/// One that began at second 0.
fn history_at(second: i64, entries: Vec<JournalEntry>) -> History {
    let mut history = History::default();
    read(&mut history, 0, 0, Vec::new());
    read(&mut history, second, 0, entries);
    history
}

fn known(series: &TimeSeries) -> Vec<u32> {
    series.iter().flatten().copied().collect()
}

#[test]
fn requests_are_counted_by_domain_and_by_whole_second() {
    let other = JournalEntry { domain: "b.test".parse().unwrap(), ..granted(2, 5.0) };
    let history = history_at(3, vec![granted(0, 5.0), granted(0, 5.0), other, granted(3, 5.0)]);

    assert_eq!(known(&FleetPlot::of(&[&history]).requests), [2, 0, 1]);
    assert_eq!(known(&history.domain_plot(&site(), 5.0, &[]).requests), [2, 0, 0]);
}

#[test]
fn refusals_server_errors_and_silence_are_trouble() {
    let released = |(result, refused): (&str, bool)| {
        let answer = Answer { result: result.into(), refused, took: Duration::ZERO, address: None };
        entry(0, Event::Released { permit: Token::generate(), answer: Some(answer) })
    };
    let answers = [("200", false), ("404", false), ("429", true), ("502", false), ("timeout", false)];

    assert_eq!(known(&FleetPlot::of(&[&history_at(1, answers.map(released).into())]).troubles), [3]);
}

#[test]
fn the_budget_is_the_one_that_was_in_force() {
    let plot = history_at(4, vec![granted(1, 5.0), granted(2, 9.0)]).domain_plot(&site(), 2.0, &[]);

    assert!(plot.budget.ends_with(&[5.0, 5.0, 9.0, 2.0]), "{:?}", plot.budget);
}

#[test]
fn resuming_ends_the_operators_pause_and_not_the_sites() {
    let entries = vec![
        paused(10, hold("429", time(500))),
        paused(20, hold(Hold::BY_OPERATOR, Time::NEVER)),
        paused(30, hold(Hold::BY_OPERATOR, time(30))),
    ];

    assert_eq!(
        history_at(SECONDS, entries).domain_plot(&site(), 5.0, &[hold("429", time(500))]).pauses,
        [Band { from: 10, to: SECONDS, by_operator: false }, Band { from: 20, to: 30, by_operator: true }]
    );
}

#[test]
fn a_pause_older_than_the_history_is_marked_all_the_same() {
    let plot = history_at(10, Vec::new()).domain_plot(&site(), 5.0, &[hold(Hold::BY_OPERATOR, Time::NEVER)]);

    assert_eq!(plot.pauses, [Band { from: SECONDS - 10, to: SECONDS, by_operator: true }]);
}

#[test]
fn seconds_that_are_not_yet_read_are_not_plotted_as_idle() {
    let mut history = history_at(0, Vec::new());
    history.absorb(Journal {
        now: time(9),
        first: 0,
        end: 7,
        entries: vec![granted(0, 5.0), granted(1, 5.0)],
    });

    assert!(history.is_behind());
    assert_eq!((history.next(), known(&FleetPlot::of(&[&history]).requests)), (2, vec![1]));
}

#[test]
fn seconds_that_were_trimmed_unread_are_not_plotted_as_idle() {
    let mut history = history_at(1, vec![granted(0, 5.0)]);
    read(&mut history, 62, 500, vec![granted(60, 5.0), granted(61, 5.0)]);

    assert_eq!(known(&FleetPlot::of(&[&history]).requests), [1]);
}

#[test]
fn after_redis_loses_entries_each_request_still_counts_once() {
    let mut history = history_at(2, vec![granted(0, 5.0), granted(1, 5.0), granted(1, 5.0)]);

    read(&mut history, 3, 2, Vec::new());
    assert_eq!(history.next(), 0);
    read(&mut history, 3, 0, vec![granted(0, 5.0), granted(2, 5.0)]);

    assert_eq!(known(&FleetPlot::of(&[&history]).requests), [1, 2, 1]);
}

#[test]
fn what_is_older_than_the_plot_is_forgotten() {
    let history = history_at(SECONDS + 10, vec![granted(0, 5.0), paused(1, hold("429", time(5)))]);

    assert!(history.seconds.is_empty() && history.pauses.is_empty());
    assert_eq!(known(&FleetPlot::of(&[&history]).requests), [0; SECONDS as usize]);
}

#[test]
fn very_many_domains_shorten_their_own_plots_and_not_the_fleets() {
    let count = MOST_TALLIES / 10;
    let domains: Vec<Domain> = (0..count).map(|n| format!("d{n}.test").parse().unwrap()).collect();
    let requests = (0..12).flat_map(|second| {
        let request = granted(second, 5.0);
        domains.iter().map(move |domain| JournalEntry { domain: domain.clone(), ..request.clone() })
    });
    let history = history_at(12, requests.collect());

    assert_eq!(known(&history.domain_plot(&domains[0], 5.0, &[]).requests), [1; 10]);
    assert_eq!(known(&FleetPlot::of(&[&history]).requests), [count as u32; 12]);
}

#[test]
fn only_the_newest_failures_pauses_and_jobs_are_kept() {
    let entries = (0..6000).flat_map(|n| {
        [failed(n, format!("http://a.test/{n}: late")), paused(n, hold("429", Time::NEVER)), granted(n, 5.0)]
    });
    let history = history_at(6000, entries.collect());

    assert_eq!(history.failures().next().unwrap().url, "http://a.test/5999");
    assert_eq!(history.jobs[&History::recent_jobs(&[&history])[0]], time(5999));
    let kept = [history.failures.len(), history.pauses.len(), history.jobs.len()];
    assert_eq!(kept, [MOST_FAILURES, MOST_PAUSES, MOST_JOBS]);
}

#[test]
fn a_failure_is_kept_short_and_without_secrets() {
    let example = format!("http://a.test/?token=s3&p=1: sent to (http://b.test/?key=s3 {}", "é".repeat(999));
    let history = history_at(1, vec![failed(0, example)]);

    let failure = history.failures().next().unwrap();
    assert_eq!(failure.url, "http://a.test/?token=REDACTED&p=1");
    assert!(failure.detail.starts_with("sent to (http://b.test/?key=REDACTED é"), "{}", failure.detail);
    assert!(failure.detail.ends_with("é…"));
}
