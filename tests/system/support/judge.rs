//! Holds an origin's log against a budget.

use std::ops::RangeInclusive;

use super::clock::stalled_between;
use super::origin::Hit;
use super::turns;

/// The budget is promised to within this many seconds.
const TOLERANCE: f64 = 0.1;

/// Replays the arrivals through a token bucket, and counts those that find it empty.
pub(crate) fn over_budget(hits: &[Hit], rate: f64, burst: u32) -> usize {
    let mut starts: Vec<_> = hits.iter().map(|hit| hit.start).collect();
    starts.sort_by(f64::total_cmp);
    let capacity = f64::from(burst) + rate * TOLERANCE;
    let (mut tokens, mut last, mut over) = (capacity, f64::NEG_INFINITY, 0);
    for start in starts {
        tokens = capacity.min(tokens + rate * (start - last));
        last = start;
        if tokens >= 1.0 { tokens -= 1.0 } else { over += 1 }
    }
    over
}

pub(crate) fn peak_concurrency(hits: &[Hit]) -> usize {
    // A hang-up is noticed a little after the client gave up its slot.
    let end = |hit: &Hit| if hit.status.is_some() { hit.end } else { hit.start.max(hit.end - TOLERANCE) };
    let mut steps: Vec<_> = hits.iter().flat_map(|hit| [(hit.start, 1), (end(hit), -1)]).collect();
    steps.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    let levels = steps.iter().scan(0_isize, |open, (_, step)| {
        *open += step;
        Some(*open)
    });
    levels.max().unwrap_or(0) as usize
}

/// Requests a second, from the first arrival to the last.
#[track_caller]
pub(crate) fn achieved_rate(hits: &[Hit]) -> f64 {
    assert!(hits.len() > 1, "{} requests are too few to have a rate", hits.len());
    (hits.len() - 1) as f64 / (hits[hits.len() - 1].start - hits[0].start)
}

/// The mean rate, from the first request to the last, is in the range. The machine's stalls, up to half of
/// that time, do not count against its lower end.
/// `contract/usage.rs` holds every second of a crawl to its budget, in virtual time.
#[track_caller]
pub(crate) fn assert_rate(hits: &[Hit], range: RangeInclusive<f64>) {
    assert!(turns::has_two_cores(), "other tests would slow this crawl: call `turns::take_two_cores` first");
    judge_rate(hits, range);
}

#[track_caller]
fn judge_rate(hits: &[Hit], range: RangeInclusive<f64>) {
    let mean = achieved_rate(hits);
    let (from, to) = (hits[0].start, hits[hits.len() - 1].start);
    let stalled = stalled_between(from, to).min((to - from) / 2.0);
    let while_running = mean * (to - from) / (to - from - stalled);
    assert!(
        mean <= *range.end() && while_running >= *range.start(),
        "the rate was {mean:.1}, or {while_running:.1} without {stalled:.2} s of stalls: not {range:?}"
    );
}

/// The requests that arrived in a span of time.
pub(crate) fn between(hits: &[Hit], from: f64, to: f64) -> Vec<Hit> {
    hits.iter().filter(|hit| (from..to).contains(&hit.start)).cloned().collect()
}

#[track_caller]
pub(crate) fn assert_within_budget(hits: &[Hit], rate: f64, burst: u32, concurrency: usize) {
    assert!(!hits.is_empty(), "the origin saw no request");
    let host = &hits[0].host;
    let over = over_budget(hits, rate, burst);
    let arrivals: Vec<_> = hits.iter().map(|hit| hit.start - hits[0].start).collect();
    assert!(over == 0, "{host}: {over} requests over {rate}/s, burst {burst}; they came at {arrivals:.3?}");
    let peak = peak_concurrency(hits);
    assert!(peak <= concurrency, "{host}: {peak} requests at once, where {concurrency} are allowed");
}

#[track_caller]
pub(crate) fn assert_between(what: &str, value: f64, range: RangeInclusive<f64>) {
    assert!(range.contains(&value), "{what} was {value:.3}, outside {range:?}");
}

mod tests {
    use super::*;

    fn hits(starts: impl IntoIterator<Item = f64>, duration: f64) -> Vec<Hit> {
        let hit = |start| Hit {
            host: "example.com".into(),
            path: "/".into(),
            headers: Default::default(),
            body: String::new(),
            http2: false,
            nth: 1,
            start,
            end: start + duration,
            status: Some(200),
        };
        starts.into_iter().map(hit).collect()
    }

    #[test]
    fn an_even_pace_is_within_budget_and_a_slightly_faster_one_is_not() {
        let paced = |gap: f64| hits((0..200).map(|n| f64::from(n) * gap), 0.01);
        assert_eq!(over_budget(&paced(0.05), 20.0, 1), 0);
        assert!(over_budget(&paced(0.048), 20.0, 1) > 0);
    }

    #[test]
    #[should_panic(expected = "the rate was 2.0")]
    fn a_crawl_that_idles_between_quick_stretches_has_not_reached_its_rate() {
        let starts = (0..41).map(|n| f64::from(n / 20) * 10.0 + f64::from(n % 20) * 0.05 - 1000.0);
        judge_rate(&hits(starts, 0.01), 12.0..=21.0);
    }

    #[test]
    fn a_long_silence_earns_no_more_than_the_burst() {
        assert_eq!(over_budget(&hits([0.0, 60.0, 60.0, 60.0, 60.0, 60.0], 0.01), 1.0, 3), 2);
    }

    #[test]
    fn only_requests_that_overlap_count_towards_concurrency() {
        assert_eq!(peak_concurrency(&hits([0.0, 1.0, 2.0], 1.0)), 1);
        assert_eq!(peak_concurrency(&hits([0.0, 0.5, 0.9, 5.0], 1.0)), 3);
    }
}
