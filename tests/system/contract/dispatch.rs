//! Which URL gets a ticket, and what becomes of the ticket.

use mosey_frontier::limits::{LAPSE, LOST_CLAIMS, PENDING, ROBOTS_LIFE};
use mosey_frontier::steps::*;
use mosey_model::Token;
use mosey_model::budget::Budget;
use mosey_model::job::JobSpec;
use mosey_model::record::Reason;
use mosey_model::retry::Retry;

use super::bench::*;

on_both_back_ends!(
    a_domain_gets_what_it_can_take_within_a_second,
    tickets_with_no_permit_stop_counting_after_a_while,
    slow_domains_come_due_together,
    a_ticket_waits_for_the_next_slot_of_a_slow_site,
    a_ticket_that_is_out_is_no_wait_for_a_crawl_delay,
    nothing_is_dispatched_beyond_the_workers_room,
    priority_goes_first_and_equal_jobs_take_turns,
    shallow_urls_go_first_across_a_domains_hosts,
    an_origin_gets_one_ticket_until_its_robots_txt_is_known,
    a_retry_comes_back_when_it_is_due_and_not_before,
    only_the_first_claimant_may_settle_and_only_once,
    a_renewed_claim_lives_and_the_others_lapse,
    lost_claims_fail_a_url_and_lost_messages_do_not,
    a_dispatch_that_runs_twice_loses_no_url,
);

fn a_domain_gets_what_it_can_take_within_a_second(bench: Bench) {
    let bench = bench.staffed(Budget { rate: 5.0, burst: 1, concurrency: 10 });
    bench.job(&[numbered("a", 100), numbered("b", 2)].concat());
    assert_eq!(bench.dispatched(), ["a/0", "a/1", "a/2", "a/3", "a/4", "b/0", "b/1"]);
    assert_eq!(bench.dispatched(), [""; 0]);
}

fn slow_domains_come_due_together(bench: Bench) {
    let bench = bench.staffed(Budget { rate: 1.0, burst: 1, concurrency: 10 });
    bench.job(&["a/1", "a/2", "b/1", "b/2"]);
    for issued in bench.dispatch() {
        bench.pass(ms(30));
        bench.release(&issued, bench.permit(&issued), Default::default());
    }
    bench.pass(ms(139));
    assert_eq!(bench.dispatched(), [""; 0]);
    bench.pass(ms(1));
    assert_eq!(bench.dispatched(), ["a/2", "b/2"]);
}

fn a_ticket_waits_for_the_next_slot_of_a_slow_site(bench: Bench) {
    let bench = bench.staffed(Budget { rate: 1.0, burst: 1, concurrency: 2 });
    bench.job(&numbered("a", 4));
    let start_next = || {
        let issued = bench.dispatch().remove(0);
        let permit = bench.permit(&issued);
        bench.pass(ms(1000));
        (issued, permit)
    };
    let [(first, permit), _] = [(); 2].map(|()| start_next());
    bench.release(&first, permit, Default::default());
    start_next();
    assert_eq!(bench.dispatched(), ["a/3"]);
}

fn a_ticket_that_is_out_is_no_wait_for_a_crawl_delay(bench: Bench) {
    let bench = bench.staffed(FAST);
    bench.pass(ms(1));
    bench.save_robots("a", Some(1.0 / 3.0));
    bench.pass(ms(3000));
    let job = bench.job_on_new_sites(JobSpec::default(), &["a/1", "a/2"]);
    assert_eq!(bench.dispatched(), ["a/1"]);
    assert_eq!(bench.report(&job).holds, []);
}

fn tickets_with_no_permit_stop_counting_after_a_while(bench: Bench) {
    let bench = bench.staffed(Budget { concurrency: 2, ..FAST });
    bench.job(&numbered("a", 10));
    assert_eq!(bench.dispatched(), ["a/0", "a/1"]);
    bench.pass(PENDING);
    assert_eq!(bench.dispatched(), ["a/2", "a/3"]);
}

fn nothing_is_dispatched_beyond_the_workers_room(bench: Bench) {
    let bench = bench.staffed(FAST);
    bench.job(&numbered("a", 10));
    bench.set_capacity(None);
    assert_eq!(bench.dispatch().len(), 0);
    bench.set_capacity(Some(3));
    let tickets = bench.dispatch();
    assert_eq!(tickets.len(), 3);
    bench.settle(&tickets[0]);
    bench.pass(ms(1));
    assert_eq!(bench.dispatched(), ["a/3"]);
}

fn priority_goes_first_and_equal_jobs_take_turns(bench: Bench) {
    let bench = bench.staffed(FAST);
    let with_priority = |priority| JobSpec { depth: Some(0), priority, ..JobSpec::default() };
    bench.job_with(with_priority(-1000), &["a/low"]);
    bench.job(&["a/x1", "a/x2", "a/x3"]);
    bench.job(&["a/y1", "www.a/y2"]);
    bench.job_with(with_priority(1000), &["a/high1", "a/high2"]);
    assert_eq!(
        bench.dispatched(),
        ["a/high1", "a/high2", "a/x1", "a/y1", "a/x2", "www.a/y2", "a/x3", "a/low"]
    );
}

fn shallow_urls_go_first_across_a_domains_hosts(bench: Bench) {
    let bench = bench.staffed(FAST);
    bench.job_with(JobSpec::default(), &["a/seed"]);
    bench.save_robots("www.a", None);
    let seed = bench.dispatch().remove(0);
    let page = seed.task.unpack().unwrap();
    let deep = page.link(url("a/one")).link(url("a/two"));
    let links = admission([deep, page.link(url("www.a/one")), page.redirect(url("www.a/zero"))]);
    bench.run(Settle { links, ..settlement(&seed, None) });
    assert_eq!(bench.dispatched(), ["www.a/zero", "www.a/one", "a/two"]);
}

fn an_origin_gets_one_ticket_until_its_robots_txt_is_known(bench: Bench) {
    let bench = bench.staffed(FAST);
    bench.job_on_new_sites(JobSpec::default(), &["a/1", "a/2", "a/3", "www.a/1", "www.a/2"]);
    let is_lone = bench.dispatch();
    assert_eq!(is_lone.iter().map(short).collect::<Vec<_>>(), ["a/1", "www.a/1"]);
    let read = |issued: &Issued| {
        let Charge { domain, origin, .. } = charge(&is_lone[0]);
        bench.run(ReadRobots { domain, origin, ticket: issued.ticket.clone() })
    };
    assert_eq!(read(&is_lone[0]), RobotsState::Fetch(String::new()));
    assert_eq!(read(&is_lone[1]), RobotsState::BeingFetched);

    bench.save_robots("a", None);
    let expires = bench.now() + ROBOTS_LIFE;
    assert_eq!(bench.dispatched(), ["a/2", "a/3"]);
    assert_eq!(read(&is_lone[1]), RobotsState::Known { body: "rules".into(), expires });

    bench.settle(&is_lone[0]);
    bench.pass(ROBOTS_LIFE);
    assert_eq!(read(&is_lone[1]), RobotsState::Fetch(String::new()));
}

fn a_retry_comes_back_when_it_is_due_and_not_before(bench: Bench) {
    let bench = bench.staffed(FAST);
    let job = bench.job(&["a/1"]);
    let issued = bench.dispatch().remove(0);
    let retry = Retry { task: issued.task.clone(), rank: 0, delay: ms(60_000), cause: "403".into() };
    bench.run(Requeue { ticket: issued.ticket, claimant: None, retry: Some(retry) });
    assert_eq!(
        bench.report(&job).retries,
        [Retries { cause: "403".into(), count: 1, next: bench.now() + ms(60_000) }]
    );
    bench.pass(ms(59_990));
    let early = bench.run(Dispatch { seed: Token::generate(), timeout: TIMEOUT, elsewhere: None });
    assert_eq!((early.tickets.len(), early.rest), (0, ms(10)));
    bench.pass(ms(10));
    assert_eq!(bench.dispatched(), ["a/1"]);
}

fn only_the_first_claimant_may_settle_and_only_once(bench: Bench) {
    let bench = bench.staffed(FAST);
    let job = bench.job(&["a/1", "a/2"]);
    let issued = bench.dispatch().remove(0);
    let (first, second) = (Token::generate(), Token::generate());
    let claim = |claimant: &Token| {
        bench
            .run(Claim { ticket: issued.ticket.clone(), claimant: claimant.clone(), cache_key: None })
            .is_some()
    };
    assert_eq!([claim(&first), claim(&first), claim(&second)], [true, true, false]);
    let settle = |claimant: Option<&Token>| bench.run(settlement(&issued, claimant.cloned())).is_some();
    assert_eq!(
        [settle(Some(&second)), settle(None), settle(Some(&first)), settle(Some(&first))],
        [false, false, true, false]
    );
    assert_eq!((bench.read(&job).counts.fetched, claim(&first)), (1, false));
}

fn a_renewed_claim_lives_and_the_others_lapse(bench: Bench) {
    let bench = bench.staffed(FAST);
    bench.job(&numbered("a", 3));
    let tickets = bench.dispatch();
    bench.pass(LAPSE / 2);
    bench.run(Renew { tickets: vec![tickets[1].ticket.clone()] });
    bench.pass(LAPSE / 2);
    assert_eq!(bench.sweep().lapsed, 2);
    assert_eq!(bench.dispatched(), ["a/0", "a/2"]);
    assert_eq!(bench.acquire(&tickets[0]).1, Acquired::Withdrawn);
    assert_eq!([bench.settle(&tickets[0]), bench.settle(&tickets[1])], [false, true]);
}

fn lost_claims_fail_a_url_and_lost_messages_do_not(bench: Bench) {
    let bench = bench.staffed(FAST);
    bench.job(&["a/claimed", "a/unclaimed"]);
    for _ in 0..LOST_CLAIMS {
        let issued = bench.dispatch().into_iter().find(|issued| short(issued) == "a/claimed").unwrap();
        assert_eq!(issued.ending, None);
        bench.run(Claim { ticket: issued.ticket, claimant: Token::generate(), cache_key: None }).unwrap();
        bench.pass(LAPSE);
        bench.sweep();
    }
    let mut endings: Vec<_> = bench
        .dispatch()
        .iter()
        .map(|issued| (short(issued), issued.ending.as_ref().map(|ending| ending.reason)))
        .collect();
    endings.sort_by_key(|(url, _)| url.clone());
    assert_eq!(endings, [("a/claimed".into(), Some(Reason::WorkerLost)), ("a/unclaimed".into(), None)]);
}

fn a_dispatch_that_runs_twice_loses_no_url(bench: Bench) {
    let bench = bench.staffed(FAST);
    let job = bench.job(&numbered("a", 50));
    let dispatch = Dispatch { seed: Token::generate(), timeout: TIMEOUT, elsewhere: None };
    let lost = bench.run(dispatch.clone()).tickets;
    bench.pass(ms(1));
    let again = bench.run(dispatch).tickets;
    assert!(lost.iter().chain(&again).all(|issued| bench.settle(issued)));
    assert_eq!(bench.read(&job).counts.fetched, 50);
}

#[test]
fn a_scheduler_is_woken_by_a_retry_or_a_place_that_is_awaited_and_not_by_every_page() {
    let bench = Bench::redis().staffed(FAST);
    let Home::Redis { url, namespace } = &bench.home else { unreachable!() };
    let was_woken =
        || crate::support::redis::ask(url, &["DEL", &format!("{{{namespace}}}:wake:tickets")]) == Ok(1);
    let finish = |issued: &Issued| bench.run(Settle { had_permit: true, ..settlement(issued, None) });
    bench.job(&numbered("a", 3));
    let tickets = bench.dispatch();
    assert!(was_woken());

    finish(&tickets[0]);
    assert!(!was_woken());

    let retry = mosey_model::retry::Retry {
        task: tickets[1].task.clone(),
        rank: 0,
        delay: ms(0),
        cause: "304".into(),
    };
    bench.run(Requeue { ticket: tickets[1].ticket.clone(), claimant: None, retry: Some(retry) });
    assert!(was_woken());

    bench.set_capacity(Some(1));
    assert_eq!(bench.dispatch(), []);
    was_woken();
    finish(&tickets[2]);
    assert!(was_woken());
}
