//! URLs that need a browser.

use mosey_shared::Token;
use mosey_shared::frontier::steps::*;
use mosey_shared::job::{JobSpec, Mode};

use super::bench::*;

on_both_back_ends!(they_wait_for_a_browser_and_domains_take_turns_at_it);

fn they_wait_for_a_browser_and_domains_take_turns_at_it(bench: Bench) {
    let bench = bench.staffed(FAST);
    let job = bench.job_with(
        JobSpec { mode: Mode::Pdf, ..JobSpec::default() },
        &[numbered("a", 2), numbered("b", 2)].concat(),
    );
    bench.job(&["a/plain"]);
    assert_eq!((bench.dispatched(), bench.report(&job).lacks_browser), (vec!["a/plain".into()], true));

    bench.run(Beat { member: Token::generate(), role: Role::Worker, capacity: Some(1), renders: 1 });
    let order = [(); 4].map(|()| {
        bench.pass(ms(1));
        let [issued] = &bench.dispatch()[..] else { panic!("one at a time") };
        bench.settle(issued);
        short(issued)
    });
    assert_eq!(order, ["a/0", "b/0", "a/1", "b/1"]);
}
