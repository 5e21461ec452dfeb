//! URLs that need a browser.

use mosey_frontier::steps::*;
use mosey_model::Token;
use mosey_model::job::{JobSpec, Mode};

use super::bench::*;

on_both_back_ends!(
    they_wait_for_a_browser_and_domains_take_turns_at_it,
    priority_holds_while_the_browsers_are_full
);

fn they_wait_for_a_browser_and_domains_take_turns_at_it(bench: Bench) {
    let bench = bench.staffed(FAST);
    let job = bench.job_with(
        JobSpec { mode: Mode::Pdf, ..JobSpec::default() },
        &[numbered("a", 2), numbered("b", 2)].concat(),
    );
    bench.job(&["a/plain"]);
    assert_eq!((bench.dispatched(), bench.report(&job).lacks_browser), (vec!["a/plain".into()], true));

    assert_eq!(one_at_a_time(&bench), ["a/0", "b/0", "a/1", "b/1"]);
}

fn priority_holds_while_the_browsers_are_full(bench: Bench) {
    let bench = bench.staffed(FAST);
    for (priority, seeds) in [(0, ["a/low-0", "a/low-1"]), (1, ["a/high-0", "a/high-1"])] {
        bench.job_with(JobSpec { mode: Mode::Pdf, priority, ..JobSpec::default() }, &seeds);
        assert_eq!(bench.dispatch(), []);
    }
    assert_eq!(one_at_a_time(&bench), ["a/high-0", "a/high-1", "a/low-0", "a/low-1"]);
}

fn one_at_a_time(bench: &Bench) -> [String; 4] {
    bench.run(Beat { member: Token::generate(), role: MemberKind::Worker, capacity: Some(1), renders: 1 });
    [(); 4].map(|()| {
        bench.pass(ms(1));
        let [issued] = &bench.dispatch()[..] else { panic!("one at a time") };
        bench.settle(issued);
        short(issued)
    })
}
