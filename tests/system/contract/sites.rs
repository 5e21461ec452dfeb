//! What is known of an origin. Redis keeps that in one of two places, and moves it between them.

use std::time::Duration;

use mosey_frontier::limits::{IDLE, MEMORY, RESERVE, ROBOTS_LIFE, STRIKES, WINDOW};
use mosey_frontier::steps::*;
use mosey_model::report::{Report, Sample};
use mosey_model::{Origin, Token};

use super::bench::*;

on_both_back_ends!(
    the_origins_of_a_domain_each_keep_their_own_pace_and_answers,
    an_origins_robots_txt_outlives_its_domains_strikes,
    a_failure_that_another_domain_paid_for_pauses_the_origin,
    a_claim_names_no_robots_txt_that_has_expired_since_its_dispatch,
);

fn read_origin(bench: &Bench, site: &str) -> OriginReport {
    let origin = Origin::of(&url(site));
    bench.run(ReadOrigin { domain: origin.domain(), origin })
}

fn the_origins_of_a_domain_each_keep_their_own_pace_and_answers(bench: Bench) {
    let bench = bench.staffed(FAST);
    bench.job(&["a/1", "www.a/1"]);
    let tickets = bench.dispatch();
    bench.save_robots("a", Some(100.0));
    bench.save_robots("www.a", Some(200.0));
    let mut windows = Vec::new();
    for _ in 0..2 * WINDOW {
        bench.pass(ms(200));
        for (issued, took) in tickets.iter().zip([1, 2]) {
            let sample = Some(Sample { error: false, recovered: false, took: ms(took) });
            let released =
                bench.release(issued, bench.permit(issued), Report { sample, ..Report::default() });
            windows.extend(released.strain.map(|strain| strain.window.took));
        }
    }
    assert_eq!(windows, [1, 2, 1, 2].map(|took| ms(took) * WINDOW));
    assert_eq!(["a", "www.a"].map(|site| read_origin(&bench, site).rate), [Some(100.0), Some(200.0)]);
}

fn an_origins_robots_txt_outlives_its_domains_strikes(bench: Bench) {
    let bench = bench.staffed(FAST);
    bench.job(&["a/1"]);
    let issued = bench.dispatch().remove(0);
    bench.save_robots("a", Some(100.0));
    let is_paused_after = |wait: Duration| {
        bench.pass(wait);
        let report = Report { domain: failed(STRIKES - 1, ms(1), trouble()), ..Report::default() };
        bench.release(&issued, bench.permit(&issued), report).paused
    };
    assert_eq!([ms(20), 2 * IDLE, ms(20)].map(is_paused_after), [false, false, true]);
    bench.pass(2 * MEMORY);
    assert_eq!(read_origin(&bench, "a").rate, Some(100.0));
    bench.pass(ROBOTS_LIFE);
    assert_eq!(read_origin(&bench, "a").rate, None);
}

fn a_failure_that_another_domain_paid_for_pauses_the_origin(bench: Bench) {
    let bench = bench.staffed(FAST);
    bench.job(&["a/1"]);
    let issued = bench.dispatch().remove(0);
    let (permit, charge) = (Token::generate(), paid_by("b", charge(&issued)));
    bench.run(Acquire {
        permit: permit.clone(),
        charge: charge.clone(),
        timeout: TIMEOUT,
        reach: RESERVE,
        shared: None,
        target: Default::default(),
        ahead: false,
    });
    let report = Report { origin: failed(STRIKES, ms(3000), trouble()), ..Report::default() };
    bench.run(Release { permit, charge, address: None, report });
    assert_eq!(bench.acquire(&issued).1, Acquired::Later(ms(3000)));
}

fn a_claim_names_no_robots_txt_that_has_expired_since_its_dispatch(bench: Bench) {
    let bench = bench.staffed(FAST);
    bench.job(&["a/1"]);
    let (ticket, claimant) = (bench.dispatch().remove(0).ticket, Token::generate());
    let claim = Claim { ticket, claimant, cache_key: None };
    let robots = || bench.run(claim.clone()).unwrap().robots;
    assert_eq!(robots(), Some(START + ROBOTS_LIFE));
    bench.pass(ROBOTS_LIFE);
    assert_eq!(robots(), None);
    bench.save_robots("a", None);
    assert_eq!(robots(), Some(bench.now() + ROBOTS_LIFE));
}
