//! The budget and the orders of a server's address.

use std::time::Duration;

use mosey_frontier::limits::{ADDRESS_RECHECK, ALONE, RESERVE};
use mosey_frontier::steps::*;
use mosey_model::budget::{Budget, Limits};
use mosey_model::orders::DomainOrder;
use mosey_model::plan::Budgets;
use mosey_model::report::Report;
use mosey_model::{Domain, Time, Token};

use super::bench::*;

on_both_back_ends!(
    many_domains_use_one_budget_in_full_and_each_gets_its_turns,
    a_lone_domain_gets_all_of_its_own_budget,
    domains_that_join_a_lone_one_stay_within_the_budget,
    its_slots_are_shared,
    its_orders_cover_any_name_that_has_it_among_its_addresses,
);

const SERVER: &str = "192.0.2.1";
const TICK: Duration = Duration::from_millis(20);

fn budget(rate: f64, concurrency: u32) -> Budget {
    Budget { rate, burst: 1, concurrency }
}

fn staffed(bench: Bench, default: Budget, address: Option<Budget>) -> Bench {
    bench.join(Budgets { default, address, ..Budgets::default() });
    bench.set_capacity(Some(500));
    bench
}

fn acquire(bench: &Bench, issued: &Issued, addresses: &[&str]) -> (Token, Acquired) {
    let addresses = Vec::from_iter(addresses.iter().map(|address| address.parse().unwrap()));
    let (permit, target) = (Token::generate(), Target::new(&url(&short(issued)), &addresses, false));
    let step = Acquire {
        permit: permit.clone(),
        charge: charge(issued),
        target,
        timeout: TIMEOUT,
        reach: RESERVE,
        shared: None,
        ahead: false,
    };
    (permit, bench.run(step))
}

fn release(bench: &Bench, issued: &Issued, permit: Token, address: Option<Domain>) {
    bench.run(Release { permit, charge: charge(issued), address, report: Report::default() });
}

/// As a worker would, with sites that answer at once. `held` has the tickets that wait, and until when.
fn crawl(bench: &Bench, held: &mut Vec<(Issued, Time)>, span: Duration) -> Vec<(Time, Domain)> {
    let (ends, mut starts) = (bench.now() + span, Vec::new());
    while bench.now() < ends {
        held.extend(bench.dispatch().into_iter().map(|issued| (issued, Time(0))));
        held.retain_mut(|(issued, asks_at)| {
            if *asks_at > bench.now() {
                return true;
            }
            match acquire(bench, issued, &[SERVER]) {
                (permit, Acquired::Granted(grant)) => {
                    starts.push((grant.at, issued.domain.clone()));
                    release(bench, issued, permit, grant.address);
                    bench.settle(issued);
                    false
                }
                (_, Acquired::Later(wait)) if wait <= ms(1000) => {
                    *asks_at = bench.now() + wait.saturating_sub(RESERVE);
                    true
                }
                _ => {
                    bench.give_back(issued);
                    false
                }
            }
        });
        bench.pass(TICK);
    }
    starts.sort();
    starts
}

#[track_caller]
fn assert_within(starts: &[(Time, Domain)], rate: f64, burst: f64) {
    for (first, (from, _)) in starts.iter().enumerate() {
        for (more, (to, _)) in starts[first..].iter().enumerate() {
            assert!((more + 1) as f64 <= burst + rate * (*to - *from).as_secs_f64() + 1e-3, "{starts:?}");
        }
    }
}

fn shops(count: usize, pages: usize) -> Vec<String> {
    (0..count).flat_map(|shop| numbered(&format!("shop{shop}"), pages)).collect()
}

fn many_domains_use_one_budget_in_full_and_each_gets_its_turns(bench: Bench) {
    let bench = staffed(bench, budget(5.0, 10), Some(budget(10.0, 100)));
    bench.job(&shops(30, 8));
    let starts = crawl(&bench, &mut Vec::new(), ms(10_000));
    assert_within(&starts, 10.0, 1.0);
    let served = std::collections::BTreeSet::from_iter(starts.iter().map(|(_, domain)| domain));
    assert!(
        starts.len() >= 95 && served.len() == 30,
        "{} requests to {} domains",
        starts.len(),
        served.len()
    );
}

fn a_lone_domain_gets_all_of_its_own_budget(bench: Bench) {
    let bench = staffed(bench, budget(20.0, 10), Some(budget(1.0, 1)));
    bench.job(&numbered("a", 150));
    assert!(crawl(&bench, &mut Vec::new(), ms(5000)).len() >= 100);
}

fn domains_that_join_a_lone_one_stay_within_the_budget(bench: Bench) {
    let (bench, mut held) = (staffed(bench, budget(1.0, 10), Some(budget(4.0, 100))), Vec::new());
    bench.job(&numbered("a", 30));
    let mut starts = crawl(&bench, &mut held, ms(2500));
    bench.job(&shops(8, 10));
    starts.extend(crawl(&bench, &mut held, ALONE + ms(2000)));
    starts.sort();
    assert_within(&starts, 4.0, 2.0);
    assert!(starts.len() >= 45, "{}", starts.len());
}

fn its_slots_are_shared(bench: Bench) {
    let roomy = |concurrency| Budget { rate: 1000.0, burst: 100, concurrency };
    let bench = staffed(bench, roomy(1), Some(roomy(2)));
    bench.job(&shops(3, 1));
    let tickets = bench.dispatch();
    let (permit, Acquired::Granted(grant)) = acquire(&bench, &tickets[0], &[SERVER]) else { panic!() };
    assert!(matches!(acquire(&bench, &tickets[1], &[SERVER]).1, Acquired::Granted(_)));
    assert_eq!(acquire(&bench, &tickets[2], &[SERVER]).1, Acquired::Busy);
    release(&bench, &tickets[0], permit, grant.address);
    assert!(matches!(acquire(&bench, &tickets[2], &[SERVER]).1, Acquired::Granted(_)));
}

fn its_orders_cover_any_name_that_has_it_among_its_addresses(bench: Bench) {
    let bench = staffed(bench, budget(1000.0, 10), None);
    let job = bench.job(&shops(2, 1));
    let tickets = bench.dispatch();
    let ask = |ticket: usize| acquire(&bench, &tickets[ticket], &["2001:db8::1", SERVER]).1;
    let order = |order| bench.command_domain("2001:db8::1".parse().unwrap(), order);
    let milder = |order| bench.command_domain(SERVER.parse().unwrap(), order);

    milder(DomainOrder::Set(Limits { rate: Some(50.0), ..Limits::default() }));
    order(DomainOrder::Block("asked".into()));
    assert_eq!(ask(0), Acquired::Blocked("asked".into()));
    order(DomainOrder::Unblock);
    order(DomainOrder::Pause(Duration::MAX));
    assert_eq!([ask(0), ask(1)], [0, 1].map(|_| Acquired::Later(ADDRESS_RECHECK)));
    let hold = Hold { subject: "2001:db8::1".into(), cause: Hold::BY_OPERATOR.into(), ends: Time::NEVER };
    assert_eq!(bench.report(&job).holds, [hold]);
    order(DomainOrder::Resume);
    assert_eq!(bench.report(&job).holds, []);
    milder(DomainOrder::Set(Limits { rate: Some(2.0), ..Limits::default() }));
    assert!(matches!(ask(0), Acquired::Granted(_)));
    assert_eq!(ask(1), Acquired::Later(ms(500)));
}
