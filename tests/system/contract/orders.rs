//! An operator's orders for a domain.

use std::time::Duration;

use mosey_frontier::limits::STRIKES;
use mosey_frontier::steps::*;
use mosey_model::Time;
use mosey_model::orders::{DomainOrder, OrderEntry};
use mosey_model::report::Report;
use mosey_model::retry::Retry;

use super::bench::*;
use crate::support::redis;

on_both_back_ends!(
    a_block_ends_the_urls_that_wait_for_a_retry,
    a_block_ends_a_url_whose_request_fails_after_it,
    a_block_ends_the_urls_of_every_origin_that_is_down,
    a_pause_that_has_run_out_leaves_no_order,
);

const HOUR: Duration = Duration::from_hours(1);

/// Settles whatever is dispatched, and counts it.
fn doomed(bench: &Bench) -> usize {
    let rounds = std::iter::repeat_with(|| bench.dispatch()).take_while(|tickets| !tickets.is_empty());
    rounds.flatten().inspect(|issued| assert!(issued.ending.is_some() && bench.settle(issued))).count()
}

fn a_block_ends_the_urls_that_wait_for_a_retry(bench: Bench) {
    let bench = bench.staffed(FAST);
    let job = bench.job(&[numbered("a", 450), numbered("b", 30)].concat());
    for Issued { ticket, task, .. } in bench.dispatch() {
        let retry = Some(Retry { task, rank: 0, delay: HOUR, cause: "403".into() });
        bench.run(Requeue { ticket, claimant: None, retry });
    }
    bench.command("a", DomainOrder::Block("asked to".into()));
    assert_eq!(doomed(&bench), 450);
    assert_eq!(bench.report(&job).retries[0].count, 30);
}

fn a_block_ends_a_url_whose_request_fails_after_it(bench: Bench) {
    let bench = bench.staffed(FAST);
    bench.job(&["a/1"]);
    let Issued { ticket, task, .. } = bench.dispatch().remove(0);
    bench.command("a", DomainOrder::Block("asked to".into()));
    let retry = Some(Retry { task, rank: 0, delay: HOUR, cause: "403".into() });
    bench.run(Requeue { ticket, claimant: None, retry });
    assert_eq!(doomed(&bench), 1);
}

fn a_block_ends_the_urls_of_every_origin_that_is_down(bench: Bench) {
    let bench = bench.staffed(FAST);
    bench.job(&(0..250).map(|n| format!("host{n}.a/")).collect::<Vec<_>>());
    for issued in bench.dispatch() {
        let down = Report { origin: failed(STRIKES, HOUR, trouble()), ..Report::default() };
        bench.release(&issued, bench.permit(&issued), down);
        bench.give_back(&issued);
    }
    assert_eq!(bench.dispatch(), []);
    bench.command("a", DomainOrder::Block("asked to".into()));
    assert_eq!(doomed(&bench), 250);
}

fn a_pause_that_has_run_out_leaves_no_order(bench: Bench) {
    let bench = bench.staffed(FAST);
    bench.command("a", DomainOrder::Pause(HOUR));
    bench.command("b", DomainOrder::Pause(HOUR));
    bench.command("b", DomainOrder::Block("asked to".into()));
    bench.pass(HOUR);
    bench.sweep();
    let ordered = bench.run(ListDomains { which: DomainSet::Ordered, from: 0 });
    assert_eq!(ordered.iter().map(|report| report.domain.as_str()).collect::<Vec<_>>(), ["b.test"]);
}

#[test]
fn a_redis_that_may_lack_orders_grants_no_permit_and_applies_only_the_next_entry() {
    let bench = Bench::redis().staffed(FAST);
    bench.job(&["a/1", "a/2"]);
    let tickets = bench.dispatch();
    bench.give_back(&tickets[1]);
    let Home::Redis { url, namespace } = &bench.home else { unreachable!() };
    redis::ask::<()>(url, &["HSET", &format!("{{{namespace}}}:meta"), "run_id", "an earlier server"])
        .unwrap();
    let epoch = bench.run(ReadOrderState {}).epoch.unwrap();
    bench.pass(TIMEOUT);

    bench.run(EndRestore { epoch: Time(0) });
    assert!(matches!(bench.acquire(&tickets[0]).1, Acquired::Later(_)));
    assert_eq!(bench.dispatch(), []);

    let apply = |epoch, after| {
        bench.run(ApplyOrders {
            epoch,
            after,
            upto: after + 1,
            entry: OrderEntry::default(),
            elsewhere: Vec::new(),
        })
    };
    assert_eq!(
        [apply(Time(0), 0), apply(epoch, 1), apply(epoch, 0), apply(epoch, 0)],
        [false, false, true, true]
    );
    assert_eq!(bench.run(ReadOrderState {}).applied, 1);
    bench.run(EndRestore { epoch });
    bench.permit(&tickets[0]);
    assert_eq!(bench.dispatched(), ["a/2"]);
}
