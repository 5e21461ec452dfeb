//! A budget that domains of several shards share, in virtual time.

use std::time::Duration;

use mosey_frontier::limits::RESERVE;
use mosey_frontier::steps::{AcquireShared, AcquiredShared, Pool, ReleaseShared};
use mosey_model::budget::Budget;
use mosey_model::{Domain, Token};

use crate::contract::bench::{Bench, START, TIMEOUT, ms, url};

fn step(site: &str, wait: Duration) -> AcquireShared {
    let [pool, domain] = ["pool", site].map(|site| Domain::of(&url(site)));
    let pool = Pool { name: pool, budget: None, floor: None };
    AcquireShared { pool, domain, permit: Token::generate(), wait, reach: RESERVE, timeout: TIMEOUT }
}

#[test]
fn domains_that_are_refused_are_called_back_one_token_apart() {
    let bench = Bench::redis().staffed(Budget { rate: 2.0, burst: 1, concurrency: 10 });
    assert_eq!(
        bench.run(step("a", ms(0))),
        AcquiredShared::Granted { at: START, wait: ms(0), alone_for: ms(0) }
    );

    let answers = ["b", "c", "d", "c"].map(|site| bench.run(step(site, ms(0))));

    assert_eq!(answers, [500, 1000, 1500, 1000].map(|wait| AcquiredShared::Later(ms(wait))));
}

#[test]
fn a_token_goes_back_only_if_none_was_spent_since() {
    let bench = Bench::redis().staffed(Budget { rate: 25.0, burst: 1, concurrency: 10 });
    let take = || {
        let asked = step("a", ms(10));
        let AcquiredShared::Granted { at, wait, .. } = bench.run(asked.clone()) else { panic!() };
        (
            wait,
            ReleaseShared {
                pool: asked.pool.name,
                is_address: false,
                permit: asked.permit,
                unspent: Some(at),
            },
        )
    };
    let [(first, early), (second, late)] = [take(), take()];

    bench.run(early);
    bench.run(late.clone());
    bench.run(late);

    assert_eq!([first, second, take().0, take().0], [10, 50, 50, 90].map(ms));
}

#[test]
fn its_slots_are_shared_and_a_crowd_that_waits_for_one_is_spread_out() {
    let bench = Bench::redis().staffed(Budget { rate: 1000.0, burst: 1000, concurrency: 1 });
    let first = step("a", ms(0));
    bench.run(first.clone());

    let answers = Vec::from_iter((0..400).map(|n| bench.run(step(&format!("site-{n}"), ms(0)))));
    assert_eq!([answers[0], answers[399]], [AcquiredShared::Busy, AcquiredShared::Later(ms(2000))]);

    bench.run(ReleaseShared {
        pool: first.pool.name,
        is_address: false,
        permit: first.permit,
        unspent: None,
    });
    assert_eq!(
        bench.run(step("b", ms(0))),
        AcquiredShared::Granted { at: START, wait: ms(0), alone_for: ms(0) }
    );
}
