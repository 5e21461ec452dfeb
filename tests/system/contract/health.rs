//! Pauses, probes and giving up.

use mosey_frontier::limits::{LEASE_GRACE, RAMP, STRIKES};
use mosey_frontier::steps::*;
use mosey_model::budget::Budget;
use mosey_model::report::{Report, RetryAfter, Trouble, Verdict};

use super::bench::*;

on_both_back_ends!(
    a_release_pauses_the_domain_and_earlier_permits_do_not_lengthen_it,
    a_pause_ends_with_one_probe_and_a_gradual_return,
    a_probe_that_is_never_released_gives_way_to_another,
    only_strikes_in_a_row_pause,
    a_job_says_that_it_waits_for_a_probe_until_that_is_answered,
    an_origin_that_is_down_holds_up_no_other_on_its_domain,
    giving_up_spares_jobs_that_were_answered_or_came_later,
    a_probe_is_brought_forward_as_far_as_the_latest_retry_after_allows,
);

fn refusal(strikes: u32, pause_ms: u64) -> Report {
    Report { domain: failed(strikes, ms(pause_ms), trouble()), ..Report::default() }
}

fn healthy() -> Report {
    Report { domain: Verdict::Healthy, origin: Verdict::Healthy, answered: true, ..Report::default() }
}

fn a_release_pauses_the_domain_and_earlier_permits_do_not_lengthen_it(bench: Bench) {
    let bench = bench.staffed(FAST);
    let job = bench.job(&["a/1", "www.a/1", "b/1"]);
    let tickets = bench.dispatch();
    let [first, second, third] = [(); 3].map(|()| bench.permit(&tickets[0]));
    assert!(bench.release(&tickets[0], first, refusal(STRIKES, 3000)).troubled);
    bench.release(&tickets[0], second, refusal(STRIKES, 60_000));
    bench.release(&tickets[0], third, healthy());
    assert_eq!(bench.acquire(&tickets[1]).1, Acquired::Later(ms(3000)));
    bench.permit(&tickets[2]);
    assert_eq!(
        bench.report(&job).holds,
        [Hold { subject: "a.test".into(), cause: "429".into(), ends: bench.now() + ms(3000) }]
    );
}

fn a_pause_ends_with_one_probe_and_a_gradual_return(bench: Bench) {
    let bench = bench.staffed(Budget { rate: 8.0, burst: 5, concurrency: 8 });
    bench.job(&["a/1"]);
    let issued = bench.dispatch().remove(0);
    bench.release(&issued, bench.permit(&issued), refusal(STRIKES, 3000));
    bench.pass(ms(3000));
    let (probe, Acquired::Granted(grant)) = bench.acquire(&issued) else { panic!() };
    assert_eq!(grant.domain_trouble, Some(trouble()));
    assert_eq!(bench.acquire(&issued).1, Acquired::Later(TIMEOUT + LEASE_GRACE));
    assert!(!bench.release(&issued, probe, healthy()).troubled);
    assert_eq!(bench.acquire(&issued).1, Acquired::Later(ms(500)), "a quarter of the rate");
    bench.pass(RAMP);
    for _ in 0..5 {
        bench.permit(&issued);
    }
    assert_eq!(bench.acquire(&issued).1, Acquired::Later(ms(125)));
}

fn a_probe_that_is_never_released_gives_way_to_another(bench: Bench) {
    let bench = bench.staffed(FAST);
    bench.job(&["a/1"]);
    let issued = bench.dispatch().remove(0);
    bench.release(&issued, bench.permit(&issued), refusal(STRIKES, 0));
    let lost = bench.permit(&issued);
    bench.pass(TIMEOUT + LEASE_GRACE);
    let probe = bench.permit(&issued);
    assert!(bench.release(&issued, lost, healthy()).troubled);
    assert!(!bench.release(&issued, probe, healthy()).troubled);
}

fn only_strikes_in_a_row_pause(bench: Bench) {
    let bench = bench.staffed(FAST);
    bench.job(&["a/1"]);
    let issued = bench.dispatch().remove(0);
    let troubled_after = |report| bench.release(&issued, bench.permit(&issued), report).troubled;
    for between in [healthy(), Report::default()] {
        assert!((1..STRIKES).all(|_| !troubled_after(refusal(1, 1000))));
        assert!(!troubled_after(between));
    }
    assert!(troubled_after(refusal(1, 1000)));
}

fn an_origin_that_is_down_holds_up_no_other_on_its_domain(bench: Bench) {
    let bench = bench.staffed(FAST);
    bench.job(&numbered("a", 4));
    let tickets = bench.dispatch();
    bench.release(&tickets[0], bench.permit(&tickets[0]), healthy());
    let down = Report { origin: failed(STRIKES, ms(3000), trouble()), ..Report::default() };
    bench.release(&tickets[0], bench.permit(&tickets[0]), down);
    tickets.iter().rev().for_each(|issued| bench.give_back(issued));
    bench.job(&["www.a/1", "www.a/2"]);
    assert_eq!(bench.dispatched(), ["www.a/1", "www.a/2"]);

    bench.pass(ms(3000));
    let probes = bench.dispatch();
    assert_eq!(probes.iter().map(short).collect::<Vec<_>>(), ["a/3"], "one, and not the URL that failed");
    bench.release(&probes[0], bench.permit(&probes[0]), healthy());
    assert_eq!(bench.dispatched(), ["a/0", "a/1", "a/2"]);
}

fn giving_up_spares_jobs_that_were_answered_or_came_later(bench: Bench) {
    let bench = bench.staffed(FAST);
    bench.job(&["a/answered"]);
    let answered = bench.dispatch().remove(0);
    bench.release(&answered, bench.permit(&answered), healthy());
    let fail_probe = |trouble| {
        let down = Report { origin: failed(STRIKES, ms(1000), trouble), ..Report::default() };
        bench.release(&answered, bench.permit(&answered), down);
    };
    let doomed = || -> Vec<_> {
        bench.dispatch().iter().map(|issued| (short(issued), issued.ending.is_some())).collect()
    };
    bench.job(&["a/unanswered"]);
    let then = Some(bench.now());
    bench.pass(ms(1));
    bench.job(&["a/later"]);

    fail_probe(Trouble { drop_unanswered: then, ..trouble() });
    assert_eq!(doomed(), [("a/unanswered".into(), true)]);
    bench.pass(ms(1000));
    fail_probe(Trouble { drop_all: then, ..trouble() });
    bench.give_back(&answered);
    assert_eq!(doomed(), [("a/answered".into(), true)]);
}

fn a_job_says_that_it_waits_for_a_probe_until_that_is_answered(bench: Bench) {
    let bench = bench.staffed(FAST);
    let job = bench.job(&["a/1"]);
    let ticket = bench.dispatch().remove(0);
    let causes = || Vec::from_iter(bench.report(&job).holds.into_iter().map(|hold| hold.cause));
    bench.release(&ticket, bench.permit(&ticket), refusal(STRIKES, 1000));
    bench.pass(ms(1000));
    let probe = bench.permit(&ticket);
    assert_eq!(causes(), [Hold::BY_PROBE]);
    let of_domain = bench.run(ReadDomain { domain: ticket.domain.clone() }).refusing;
    assert_eq!(of_domain.unwrap().cause, Hold::BY_PROBE);
    bench.release(&ticket, probe, healthy());
    assert_eq!(causes(), [""; 0]);
}

fn a_probe_is_brought_forward_as_far_as_the_latest_retry_after_allows(bench: Bench) {
    let bench = bench.staffed(FAST);
    bench.job(&["a/1"]);
    let ticket = &bench.dispatch()[0];
    let [first, second] = [(); 2].map(|()| bench.permit(ticket));
    bench.release(ticket, first, refusal(STRIKES, 60_000));
    bench.release(
        ticket,
        second,
        Report { retry_after: Some(RetryAfter(ms(3000))), ..refusal(STRIKES, 3000) },
    );
    let wait_after = |despite_refusals| {
        let Charge { domain, origin, .. } = charge(ticket);
        bench.run(ProbeNow { domain, origin, despite_refusals });
        bench.acquire(ticket).1
    };
    assert_eq!([wait_after(false), wait_after(true)], [60_000, 3000].map(|wait| Acquired::Later(ms(wait))));
}
