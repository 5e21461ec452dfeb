//! Budgets for small, shared, busy and struggling sites.

use std::sync::Mutex;

use jiff::{SignedDuration, Timestamp};

use crate::support::prelude::*;

in_both_modes!(a_struggling_site_settles_near_its_capacity_and_a_healthy_one_keeps_its_budget);

fn on_loopback(names: &[&str]) -> Value {
    json!({ "hosts": Value::from_iter(names.iter().map(|name| (*name, A))) })
}

#[test]
fn the_small_preset_is_one_request_a_second_and_two_at_once() {
    let origin = Origin::slow(&[A], 2.5);
    let lab = Lab::quick(json!({ "domains": { A: { "preset": "small" } } }));

    lab.crawl(&origin.urls(A, 4), &[]);

    assert_within_budget(&origin.hits(), 1.0, 1, 2);
    assert_eq!(peak_concurrency(&origin.hits()), 2);
}

#[test]
fn hours_are_read_in_the_sites_time_zone_and_an_operator_outranks_them() {
    turns::take_two_cores();
    let origin = Origin::plain(&[A, B]);
    // Fourteen hours ahead of UTC, with no daylight saving.
    let zone = "Pacific/Kiritimati";
    let local = |hours| {
        (Timestamp::now() + SignedDuration::from_hours(hours))
            .in_tz(zone)
            .unwrap()
            .strftime("%H:%M")
            .to_string()
    };
    let hours = |from, to| json!({ "timezone": zone, "hours": [{ "from": local(from), "to": local(to), "rate": 5 }] });
    let mut fleet =
        Fleet::idle(json!({ "budget": { "rate": 40 }, "domains": { A: hours(-1, 1), B: hours(1, -1) } }));
    fleet.add(1, 2);

    fleet.crawl(&[origin.urls(A, 15), origin.urls(B, 40)].concat(), &[]);

    assert_within_budget(&origin.on(A), 5.0, 1, 10);
    assert_rate(&origin.on(B), 10.0..=45.0);
    fleet.ok(&["domain", "set", A, "--rate", "7"]);
    assert_eq!(fleet.json(&["domain", "show", A])["rate"], 7.0);
}

#[test]
fn domains_on_one_server_draw_on_one_budget_and_each_gets_its_turns() {
    let (origin, names) = (Origin::slow(&[A], 0.1), ["example.com", "example.org", "example.net"]);
    let shares = json!({ "share": "example.com" });
    let domains = json!({ "example.com": { "rate": 20, "concurrency": 3 }, "example.org": shares, "example.net": shares });
    let fleet = Fleet::start(
        json!({ "budget": { "rate": 100 }, "domains": domains, "network": on_loopback(&names) }),
    );
    let large = fleet.enqueue(&origin.urls("example.com", 160), &[]);
    origin.await_hits(10);

    let small = [origin.urls("example.org", 4), origin.urls("example.net", 4)].concat();
    assert_all_fetched(&fleet.crawl(&small, &[]), &small);

    assert_eq!(fleet.status(&large)["state"], "running", "the large one kept the others out");
    fleet.finish(&large);
    assert_within_budget(&origin.hits(), 20.0, 1, 3);
    assert_eq!(fleet.json(&["domain", "show", "example.org"])["share"], "example.com");
}

#[test]
fn a_hosts_own_limit_holds_inside_its_domains_and_slows_no_other_host() {
    let (origin, [slow, other]) = (Origin::slow(&[A], 0.05), ["api.example.com", "www.example.com"]);
    let domains =
        json!({ "example.com": { "rate": 30, "hosts": { slow: { "rate": 3, "concurrency": 1 } } } });
    let fleet = Fleet::start(json!({ "domains": domains, "network": on_loopback(&[slow, other]) }));

    fleet.crawl(&[origin.urls(slow, 15), origin.urls(other, 40)].concat(), &[]);

    assert_within_budget(&origin.hits(), 30.0, 1, 10);
    assert_within_budget(&origin.on(slow), 3.0, 1, 1);
    assert!(origin.on(other).last().unwrap().start < origin.on(slow).last().unwrap().start);
}

fn a_struggling_site_settles_near_its_capacity_and_a_healthy_one_keeps_its_budget(lab: &Lab) {
    turns::take_two_cores();
    const CAPACITY: f64 = 40.0;
    const BURST: f64 = 10.0;
    let bucket = Mutex::new((BURST, 0.0));
    let origin = Origin::start(&[A, B], move |hit| {
        if hit.host == B {
            return hit.number().filter(|number| number % 50 == 49).map(|_| Reply::status(500));
        }
        let (tokens, last) = &mut *bucket.lock().unwrap();
        *tokens = BURST.min(*tokens + CAPACITY * (hit.start - std::mem::replace(last, hit.start)).max(0.0));
        (*tokens < 1.0).then(|| Reply::status(503)).or_else(|| {
            *tokens -= 1.0;
            None
        })
    });
    lab.ok(&["domain", "set", A, "--rate", "100"]);
    lab.ok(&["domain", "set", B, "--rate", "20"]);
    let _crawl =
        lab.spawn(&["crawl", "--from", &lab.list(&[origin.urls(A, 6000), origin.urls(B, 6000)].concat())]);

    wait_until("1,500 requests", 2.0 * PATIENCE, || {
        hold(0.5);
        origin.on(A).len() >= 1500
    });

    // A stall of the machine looks like strain, and makes the search begin again. So the strict bounds, of 1% of
    // errors and 60% of the capacity in every stretch, are in `contract/usage.rs`.
    let settled = &origin.on(A)[600..1500];
    let errors = settled.iter().filter(|hit| hit.status == Some(503)).count();
    assert_between("the share of errors", errors as f64 / settled.len() as f64, 0.0..=0.03);
    assert_rate(settled, 0.5 * CAPACITY..=1.05 * CAPACITY);
    assert_rate(&origin.on(B), 12.0..=21.0);
    let why = |host| lab.ok(&["why", &origin.url(host, "/p/5999")]);
    wait_until("`why` to name the strain", PATIENCE, || why(A).contains("struggling"));
    let healthy = why(B);
    assert!(!healthy.contains("struggling"), "{healthy}");
}

#[test]
fn a_site_that_has_become_slow_gets_less_and_then_gets_it_back() {
    let origin =
        Origin::start(&[A], |hit| (60..110).contains(&hit.number()?).then(|| Reply::page().after(1.3)));
    let lab = Lab::new(json!({ "budget": { "rate": 20, "concurrency": 100 } }));

    lab.crawl(&origin.urls(A, 260), &[]);

    let pages = origin.pages();
    let slowest = pages.windows(10).map(achieved_rate).fold(f64::INFINITY, f64::min);
    assert_between("the lowest rate", slowest, 1.0..=15.0);
    assert!(achieved_rate(&pages[240..]) > 1.2 * slowest);
}
