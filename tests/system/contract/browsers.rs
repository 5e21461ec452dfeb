//! URLs that need a browser.

use mosey_frontier::steps::*;
use mosey_model::Token;
use mosey_model::job::{JobSpec, Mode};
use mosey_model::orders::DomainOrder;

use super::bench::*;

on_both_back_ends!(
    they_wait_for_a_browser_and_domains_take_turns_at_it,
    priority_holds_while_the_browsers_are_full,
    a_block_ends_those_that_wait_for_a_browser,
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

fn a_block_ends_those_that_wait_for_a_browser(bench: Bench) {
    let bench = bench.staffed(FAST);
    bench.job_with(JobSpec { mode: Mode::Pdf, ..JobSpec::default() }, &["a/1"]);
    assert_eq!(bench.dispatch(), []);

    bench.command("a", DomainOrder::Block("asked to".into()));

    assert_eq!(bench.dispatch()[0].ending.as_ref().unwrap().detail, "asked to");
}

#[test]
fn many_tenants_that_wait_for_a_browser_keep_no_plain_url_waiting() {
    let bench = Bench::redis().staffed(FAST);
    for n in 0..40 {
        let spec = JobSpec { mode: Mode::Pdf, tenant: Some(format!("{n}")), ..JobSpec::default() };
        bench.job_with(spec, &[format!("site-{n}/1")]);
    }
    bench.set_capacity(Some(1));
    assert_eq!(bench.dispatch(), []);
    bench.pass(ms(1));
    bench.job(&["a/1", "b/1"]);
    bench.settle(&bench.dispatch()[0]);

    assert_eq!(Vec::from_iter((0..20).flat_map(|_| bench.dispatched())), ["b/1"]);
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
