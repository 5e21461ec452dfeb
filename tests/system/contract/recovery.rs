//! What keeps an outage from costing more than it must.

use mosey_frontier::limits::{IDLE, INTAKE_LAPSE, RECHECK, SILENCE, UNARCHIVED};
use mosey_frontier::steps::*;
use mosey_model::job::JobSpec;
use mosey_model::orders::DomainOrder;
use mosey_model::task::Task;
use mosey_model::{Time, Token};

use super::bench::*;

on_both_back_ends!(
    nothing_lapses_just_after_an_outage,
    a_page_whose_links_may_be_lost_is_fetched_again,
    a_job_waits_while_its_records_pile_up,
    so_does_one_whose_domain_is_blocked,
    so_does_one_that_is_out_of_time,
    tickets_that_nobody_renews_soon_stop_taking_the_workers_room,
    a_redirect_of_robots_txt_is_soon_forgotten,
    a_ticket_that_gives_up_a_robots_txt_leaves_it_to_another,
);

fn nothing_lapses_just_after_an_outage(bench: Bench) {
    let (bench, grace) = (bench.staffed(FAST), ms(5000));
    bench.save_robots("a", None);
    let job = bench.open_job(JobSpec { depth: Some(0), ..JobSpec::default() }, &["a/1"]);
    bench.dispatch();
    let sweep_after = |span| {
        bench.pass(span);
        (
            bench.run(Sweep { grace, window: mosey_frontier::limits::WINDOW_BYTES.into() }).lapsed,
            bench.read(&job).sealed,
        )
    };
    let sweeps = [ms(0), INTAKE_LAPSE, grace - ms(1), ms(1)].map(sweep_after);
    assert_eq!(sweeps, [(0, false), (0, false), (0, false), (1, true)]);
}

fn a_page_whose_links_may_be_lost_is_fetched_again(bench: Bench) {
    let bench = bench.staffed(FAST);
    bench.job(&["a/1"]);
    let settles = |shift| {
        let (issued, claimant) = (bench.dispatch().remove(0), Token::generate());
        let claimed = bench
            .run(Claim { ticket: issued.ticket.clone(), claimant: claimant.clone(), cache_key: None })
            .unwrap();
        let epoch = Some(Time(claimed.epoch.0 + shift));
        bench.run(Settle { epoch, ..settlement(&issued, Some(claimant)) }).is_some()
    };
    assert_eq!([settles(-1), settles(0)], [false, true]);
}

fn a_job_waits_while_its_records_pile_up(bench: Bench) {
    assert_waits_for_the_archive(bench, |_| {});
}

fn so_does_one_whose_domain_is_blocked(bench: Bench) {
    assert_waits_for_the_archive(bench, |bench| _ = bench.command("a", DomainOrder::Block(String::new())));
}

fn so_does_one_that_is_out_of_time(bench: Bench) {
    assert_waits_for_the_archive(bench, |bench| {
        bench.pass(ms(1001));
        bench.sweep();
    });
}

fn assert_waits_for_the_archive(bench: Bench, after_intake: impl FnOnce(&Bench)) {
    let bench = bench.staffed(FAST);
    bench.save_robots("a", None);
    let spec = JobSpec { depth: Some(0), max_time: Some(ms(1000)), ..JobSpec::default() };
    let job = bench.open_job(spec, &["a/first"]);
    for seeds in numbered("a", UNARCHIVED as usize + 1000).chunks(500) {
        let seeds = admission(seeds.iter().map(|seed| Task::seed(url(seed))));
        bench.run(AddSeeds { job: job.clone(), opener: None, batch: 1, seeds });
    }
    after_intake(&bench);
    // One step at a time, since a scheduler settles the URLs that need no request before it asks for more.
    let dispatch = || {
        bench.pass(ms(1));
        bench.run(Dispatch { seed: Token::generate(), timeout: TIMEOUT, elsewhere: None }).tickets
    };
    while let tickets @ [_, ..] = &dispatch()[..] {
        bench.run_together(tickets.iter().map(|issued| settlement(issued, None)));
    }
    assert!((0..=500).contains(&(bench.read(&job).counts.settled - u64::from(UNARCHIVED))));
    bench.run(bench.mark_archived(&job, 1000));
    bench.pass(RECHECK);
    assert_ne!(bench.dispatch(), []);
}

fn a_redirect_of_robots_txt_is_soon_forgotten(bench: Bench) {
    let bench = bench.staffed(FAST);
    bench.job_on_new_sites(JobSpec::default(), &["a/1"]);
    let Charge { domain, origin, ticket, .. } = charge(&bench.dispatch()[0]);
    let progress = RobotsProgress::Redirected { next: "next".into(), rest: ms(0) };
    bench.run(SaveRobots { domain, origin: origin.clone(), claimed: bench.now(), progress });
    let read_later = |_| {
        bench.pass(IDLE / 2);
        bench.run(ReadRobots { domain: origin.domain(), origin: origin.clone(), ticket: ticket.clone() })
    };
    assert_eq!([(); 2].map(read_later), ["next", ""].map(|next| RobotsState::Fetch(next.into())));
}

fn a_ticket_that_gives_up_a_robots_txt_leaves_it_to_another(bench: Bench) {
    let bench = bench.staffed(FAST);
    bench.job(&["a/1", "a/2"]);
    let (issued, other) = (bench.dispatch(), url("b/"));
    let [first, second] = [0, 1].map(|at| issued[at].ticket.clone());
    let (domain, origin) = (mosey_model::Domain::of(&other), mosey_model::Origin::of(&other));
    let may_fetch = |ticket| {
        bench.run(ReadRobots { domain: origin.domain(), origin: origin.clone(), ticket })
            != RobotsState::BeingFetched
    };
    assert_eq!([first.clone(), second.clone()].map(may_fetch), [true, false]);
    bench.run(SaveRobots {
        domain,
        origin: origin.clone(),
        claimed: bench.now(),
        progress: RobotsProgress::GivenUp(first),
    });
    assert!(may_fetch(second));
}

fn tickets_that_nobody_renews_soon_stop_taking_the_workers_room(bench: Bench) {
    let bench = bench.staffed(FAST);
    bench.set_capacity(Some(2));
    bench.job(&numbered("a", 9));
    let out = bench.dispatch();
    bench.pass(SILENCE / 2);
    assert_eq!((out.len(), bench.dispatch().len()), (2, 0));
    bench.run(Renew { tickets: vec![out[0].ticket.clone()] });
    bench.pass(SILENCE / 2 + ms(1));
    assert_eq!(bench.dispatch().len(), 1);
}
