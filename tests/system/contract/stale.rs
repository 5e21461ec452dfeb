//! Steps from a process that has been stalled, and knows nothing of what happened since.

use std::time::Duration;

use mosey_frontier::limits::{IDLE, LEASE_GRACE, ROBOTS_LIFE, STRIKES};
use mosey_frontier::steps::*;
use mosey_model::job::{Counts, Job, JobState, StoppedBy};
use mosey_model::report::{Report, RetryAfter, Verdict};
use mosey_model::task::Task;
use mosey_model::{JobId, Time, Token};

use super::bench::*;

on_both_back_ends!(
    a_429_pauses_the_domain_however_late_it_is_reported,
    a_429_during_a_pause_makes_it_last_for_its_retry_after,
    a_429_that_is_reported_during_a_probe_outranks_the_probe,
    steps_of_an_earlier_round_do_nothing_to_a_later_one,
    an_old_robots_txt_replaces_no_newer_one,
    an_old_judgement_lifts_no_later_throttle,
    the_journal_is_trimmed_only_of_the_entries_that_were_read,
);

fn too_many_requests(pause: Duration, retry_after: Duration) -> Report {
    let domain = failed(STRIKES, pause.max(retry_after), trouble());
    Report { domain, retry_after: Some(RetryAfter(retry_after)), ..Report::default() }
}

fn a_429_pauses_the_domain_however_late_it_is_reported(bench: Bench) {
    let bench = bench.staffed(FAST);
    let job = bench.job(&["a/1"]);
    let issued = bench.dispatch().remove(0);
    for lateness in [TIMEOUT + LEASE_GRACE, Duration::from_hours(5)] {
        let permit = bench.permit(&issued);
        bench.pass(lateness);
        let released = bench.release(&issued, permit, too_many_requests(ms(3000), ms(0)));
        assert!(released.paused && released.troubled);
        assert_eq!(bench.acquire(&issued).1, Acquired::Later(ms(3000)));
        assert_eq!(bench.report(&job).holds[0].cause, "429");
        bench.pass(ms(3000));
    }
}

fn a_429_during_a_pause_makes_it_last_for_its_retry_after(bench: Bench) {
    let bench = bench.staffed(FAST);
    bench.job(&["a/1"]);
    let issued = bench.dispatch().remove(0);
    let permits = [(); 4].map(|()| bench.permit(&issued));
    let reports = [(3000, 0), (9000, 0), (3000, 3500), (3000, 60_000)];
    let effects: Vec<_> = std::iter::zip(permits, reports)
        .map(|(permit, (pause, retry_after))| {
            let released = bench.release(&issued, permit, too_many_requests(ms(pause), ms(retry_after)));
            (released.paused, bench.acquire(&issued).1)
        })
        .collect();
    let expected = [(true, 3000), (false, 3000), (false, 3500), (true, 60_000)];
    assert_eq!(effects, expected.map(|(is_news, wait)| (is_news, Acquired::Later(ms(wait)))));
}

fn a_429_that_is_reported_during_a_probe_outranks_the_probe(bench: Bench) {
    let bench = bench.staffed(FAST);
    bench.job(&["a/1"]);
    let issued = bench.dispatch().remove(0);
    let [first, late] = [(); 2].map(|()| bench.permit(&issued));
    bench.release(&issued, first, too_many_requests(ms(9000), ms(0)));
    bench.pass(ms(9000));
    let probe = bench.permit(&issued);

    bench.release(&issued, late, too_many_requests(ms(1000), ms(60_000)));
    bench.release(&issued, probe, Report { domain: Verdict::Healthy, ..Report::default() });

    assert_eq!(bench.acquire(&issued).1, Acquired::Later(ms(60_000)));
}

/// Opens the job's next round, with none of its records.
fn reopen(bench: &Bench, job: &JobId) -> Option<Token> {
    let before = bench.read(job);
    let job = Job { round: before.round + 1, counts: Counts::default(), ..before };
    let opener = Token::generate();
    let reopen = Reopen { job, spec: "{}".into(), tier: None, opener: opener.clone() };
    assert_eq!(bench.run(reopen), Intake::Open);
    Some(opener)
}

fn steps_of_an_earlier_round_do_nothing_to_a_later_one(bench: Bench) {
    let bench = bench.staffed(FAST);
    let job = bench.job(&["a/1"]);
    bench.settle(&bench.dispatch()[0]);
    let (mark_archived, retire) = (bench.mark_archived(&job, 1), bench.retirement(&job));
    bench.run(mark_archived.clone());
    assert_eq!(bench.run(retire.clone()), Retired::Wholly);

    let opener = reopen(&bench, &job);
    let seeds = |name| admission([Task::seed(url(name))]);
    let add = |opener, name| bench.run(AddSeeds { job: job.clone(), opener, batch: 1, seeds: seeds(name) });
    assert_eq!([add(None, "a/stale"), add(opener.clone(), "a/2")], [Intake::Closed, Intake::Open]);
    let stopped_by = Some(StoppedBy::IntakeInterrupted);
    assert_eq!(bench.run(Seal { job: job.clone(), opener: None, stopped_by, batches: Vec::new() }), None);
    bench.run(Seal { job: job.clone(), opener, stopped_by: None, batches: Vec::new() });
    bench.settle(&bench.dispatch()[0]);

    bench.run(mark_archived);
    bench.run(MarkArchived { created: Time(1), ..bench.mark_archived(&job, 1) });
    assert_eq!(bench.run(ReadRecords { job: job.clone(), from: None }).unwrap().lines.len(), 1);
    bench.run(bench.mark_archived(&job, 1));
    assert_eq!(bench.run(retire), Retired::NotYet, "this round's summary is not in the store");
    assert!(!bench.run(Forget { job }));
}

#[test]
fn a_retry_that_was_overtaken_cannot_seal_its_rivals_round() {
    let bench = Bench::redis().staffed(FAST);
    let job = bench.job(&["a/1"]);
    bench.order(&job, JobOrder::Cancel);
    bench.run(bench.retirement(&job));
    reopen(&bench, &job);

    let stale =
        Seal { job: job.clone(), opener: Some(Token::generate()), stopped_by: None, batches: Vec::new() };

    assert_eq!(bench.run(stale), None);
    assert_eq!((bench.read(&job).state, bench.read(&job).sealed), (JobState::Running, false));
}

fn an_old_robots_txt_replaces_no_newer_one(bench: Bench) {
    let bench = bench.staffed(FAST);
    bench.job_on_new_sites(Default::default(), &["a/1"]);
    let Charge { domain, origin, ticket, .. } = charge(&bench.dispatch()[0]);
    let save = |body: &str, claimed| {
        let progress = RobotsProgress::Done { body: body.into(), pace: None };
        bench.run(SaveRobots { domain: domain.clone(), origin: origin.clone(), claimed, progress });
        match bench.run(ReadRobots { domain: domain.clone(), origin: origin.clone(), ticket: ticket.clone() })
        {
            RobotsState::Known { body, .. } => Some(body),
            _ => None,
        }
    };
    let long_ago = bench.now();
    bench.pass(IDLE);
    assert_eq!(save("new", bench.now()).unwrap(), "new");
    assert_eq!(save("old", long_ago).unwrap(), "new");
    bench.pass(ROBOTS_LIFE);
    assert_eq!(save("old", long_ago), None);
}

fn an_old_judgement_lifts_no_later_throttle(bench: Bench) {
    let bench = bench.staffed(FAST);
    bench.job(&["a/1"]);
    let Charge { domain, origin, .. } = charge(&bench.dispatch()[0]);
    let judge = |rate, cut, judged| {
        let throttle = Throttle { rate, memory: String::new() };
        bench.run(SetThrottle { domain: domain.clone(), origin: origin.clone(), throttle, judged, cut });
        bench.run(ReadOrigin { domain: domain.clone(), origin: origin.clone() }).throttled_rate
    };
    let before_the_cut = bench.now();
    bench.pass(ms(1));
    assert_eq!(judge(Some(2.0), true, bench.now()), Some(2.0));
    assert_eq!(judge(None, false, before_the_cut), Some(2.0));
    let after_the_cut = bench.now();
    bench.pass(IDLE);
    assert_eq!(judge(None, false, after_the_cut), Some(2.0));
    assert_eq!(judge(Some(3.0), false, bench.now()), Some(3.0));
}

fn the_journal_is_trimmed_only_of_the_entries_that_were_read(bench: Bench) {
    let bench = bench.staffed(FAST);
    bench.job(&["a/1"]);
    bench.permit(&bench.dispatch()[0]);
    let left_after = |last| {
        bench.run(TrimJournal { upto: 1, last });
        bench.run(ReadJournal { from: 0, count: 10 }).entries.len()
    };
    assert_eq!([left_after(Time(bench.now().0 - 1)), left_after(bench.now())], [1, 0]);
}
