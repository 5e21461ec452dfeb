//! Steps that share a batch.

use mosey_frontier::limits::{RESERVE, STRIKES};
use mosey_frontier::steps::*;
use mosey_model::Token;
use mosey_model::budget::Budget;
use mosey_model::plan::Budgets;
use mosey_model::report::Report;

use super::bench::*;

fn acquire(issued: &Issued) -> Acquire {
    Acquire {
        permit: Token::generate(),
        charge: charge(issued),
        target: Default::default(),
        timeout: TIMEOUT,
        reach: RESERVE,
        shared: None,
        ahead: false,
    }
}

/// The first of two URLs of one domain has a permit, and the second has a ticket.
fn with_one_request_open(bench: &Bench) -> (Release, Acquire) {
    bench.job(&numbered("a", 2));
    let tickets = bench.dispatch();
    let first = acquire(&tickets[0]);
    assert!(matches!(bench.run(first.clone()), Acquired::Granted(_)));
    let release =
        Release { permit: first.permit, charge: first.charge, address: None, report: Report::default() };
    (release, acquire(&tickets[1]))
}

#[test]
fn a_slot_changes_hands_within_a_batch() {
    let bench = Bench::redis().staffed(FAST);
    let (release, next) = with_one_request_open(&bench);
    bench.join(Budgets { default: Budget { concurrency: 1, ..FAST }, ..Budgets::default() });
    assert_eq!(bench.run(next.clone()), Acquired::Busy);
    assert!(matches!(bench.run_both(next, release).0, Acquired::Granted(_)));
}

#[test]
fn a_refusal_stops_the_permits_of_its_own_batch() {
    let bench = Bench::redis().staffed(FAST);
    let (release, next) = with_one_request_open(&bench);
    let report = Report { domain: failed(STRIKES, ms(4000), trouble()), ..Report::default() };
    let (acquired, released) = bench.run_both(next, Release { report, ..release });
    assert_eq!((acquired, released.paused), (Acquired::Later(ms(4000)), true));
}
