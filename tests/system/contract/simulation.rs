//! A scheduler, a worker and the sites, played on a frontier in virtual time. They take no time themselves, so
//! any budget that goes unused is the frontier's doing.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use mosey_frontier::steps::*;
use mosey_model::failure::{Failure, Kind};
use mosey_model::record::Reason;
use mosey_model::report::{Answer, Report};
use mosey_model::retry_policy::RetryPolicy;
use mosey_model::{Time, Token, retry};
use mosey_worker::strain;

use super::bench::*;

pub(crate) struct Request {
    /// Such as `a/1`.
    pub(crate) url: String,
    /// In seconds from the simulation's start.
    pub(crate) at: f64,
    pub(crate) failed: bool,
}

/// One job's tickets for one domain. As in a worker, only the first asks for a permit.
#[derive(Default)]
struct Waiting {
    tickets: VecDeque<Issued>,
    asks_at: Time,
}

struct InFlight {
    issued: Issued,
    permit: Token,
    ends: Time,
    took: Duration,
    failed: bool,
}

pub(crate) struct Simulation<'a> {
    bench: &'a Bench,
    began: Time,
    /// How long the answer to a URL takes.
    latency: fn(&str) -> Duration,
    dispatch_at: Time,
    waiting: BTreeMap<String, Waiting>,
    in_flight: Vec<InFlight>,
    pub(crate) requests: Vec<Request>,
}

impl<'a> Simulation<'a> {
    pub(crate) fn new(bench: &'a Bench, latency: fn(&str) -> Duration) -> Self {
        let now = bench.now();
        Self {
            bench,
            began: now,
            latency,
            dispatch_at: now,
            waiting: BTreeMap::new(),
            in_flight: Vec::new(),
            requests: Vec::new(),
        }
    }

    /// `fails` is given each request's URL and time, and says whether the site answers it with a 500.
    pub(crate) fn run(&mut self, seconds: u64, mut fails: impl FnMut(&str, f64) -> bool) {
        for _ in 0..seconds {
            // An order or a new job wakes the scheduler.
            self.dispatch_at = self.bench.now();
            let end = self.bench.now() + Duration::from_secs(1);
            self.keep_alive();
            while self.bench.now() < end {
                self.finish_requests();
                self.dispatch();
                self.start_requests(&mut fails);
                let asks = self.waiting.values().map(|waiting| waiting.asks_at);
                let ends = self.in_flight.iter().map(|request| request.ends);
                let next = asks.chain(ends).fold(end.min(self.dispatch_at), Time::min);
                self.bench.pass(next - self.bench.now());
            }
        }
    }

    fn keep_alive(&self) {
        let waiting = self.waiting.values().flat_map(|waiting| &waiting.tickets);
        let held = waiting.chain(self.in_flight.iter().map(|request| &request.issued));
        self.bench.run(Renew { tickets: held.map(|issued| issued.ticket.clone()).collect() });
    }

    fn dispatch(&mut self) {
        let now = self.bench.now();
        if now < self.dispatch_at {
            return;
        }
        let Dispatched { tickets, rest, .. } =
            self.bench.run(Dispatch { seed: Token::generate(), timeout: TIMEOUT, elsewhere: None });
        self.dispatch_at = now + rest;
        for issued in tickets {
            self.waiting
                .entry(format!("{} {}", issued.job, issued.domain))
                .or_default()
                .tickets
                .push_back(issued);
        }
    }

    fn start_requests(&mut self, fails: &mut impl FnMut(&str, f64) -> bool) {
        let now = self.bench.now();
        for waiting in self.waiting.values_mut().filter(|waiting| waiting.asks_at <= now) {
            let issued = waiting.tickets.pop_front().unwrap();
            let (permit, acquired) = self.bench.acquire(&issued);
            let wait = match acquired {
                Acquired::Granted(grant) => {
                    let url = short(&issued);
                    let at = (grant.at - self.began).as_secs_f64();
                    let failed = fails(&url, at);
                    let took = (self.latency)(&url);
                    self.requests.push(Request { url, at, failed });
                    self.in_flight.push(InFlight { issued, permit, ends: grant.at + took, took, failed });
                    continue;
                }
                Acquired::Later(wait) => time_to_ask_again(wait, Duration::ZERO),
                Acquired::Busy => ms(5),
                refusal => panic!("{refusal:?}"),
            };
            waiting.asks_at = now + wait;
            waiting.tickets.push_front(issued);
        }
        self.waiting.retain(|_, waiting| !waiting.tickets.is_empty());
    }

    fn finish_requests(&mut self) {
        let bench = self.bench;
        let now = bench.now();
        for InFlight { issued, permit, took, failed, .. } in
            self.in_flight.extract_if(.., |request| request.ends <= now)
        {
            let task = issued.task.unpack().unwrap();
            let failure = failed.then(|| Failure::new(Kind::Transient, Reason::ServerError, "500"));
            let sample = strain::sample(&task, failure.as_ref(), took);
            let answer = Some(Answer { result: "200".into(), refused: false, took, address: None });
            if let Some(window) =
                bench.release(&issued, permit, Report { sample, answer, ..retry::answered() }).strain
            {
                let Charge { domain, origin, .. } = charge(&issued);
                let (throttle, cut) = strain::judge(&window, now);
                bench.run(SetThrottle { domain, origin, throttle, judged: window.at, cut });
            }
            match failure
                .and_then(|failure| retry::next_try(&failure, &task, false, &RetryPolicy::default(), 0.5))
            {
                Some(retry) => {
                    bench.run(Requeue { ticket: issued.ticket, claimant: None, retry: Some(retry) })
                }
                None => assert!(bench.settle(&issued)),
            }
            // A ticket that ends wakes the scheduler.
            self.dispatch_at = now;
        }
    }
}
