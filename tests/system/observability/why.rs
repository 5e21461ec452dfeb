//! `mosey why`.

use crate::support::prelude::*;

fn why(lab: &Lab, url: &str) -> Value {
    lab.json(&["why", url])
}

fn await_state(lab: &Lab, url: &str, state: &str) -> Value {
    let mut latest = Value::Null;
    wait_until(state, PATIENCE, || {
        latest = why(lab, url);
        latest["state"] == state
    });
    latest
}

fn seconds_until(explained: &Value) -> f64 {
    let time: jiff::Timestamp = explained["not_before"].as_str().unwrap().parse().unwrap();
    time.duration_since(jiff::Timestamp::now()).as_secs_f64()
}

#[track_caller]
fn assert_says(explained: &Value, words: &str) {
    assert!(explained["because"].to_string().contains(words), "{explained}");
}

#[test]
fn a_settled_url_has_its_record_and_a_forbidden_one_its_rule() {
    let origin = Origin::start(&[A], |hit| match hit.path.as_str() {
        "/robots.txt" => Some(Reply::text("User-agent: *\nDisallow: /p/*7\n")),
        _ => Some(Reply::links(["/p/17", "/p/1"])),
    });
    let lab = Lab::quick(json!({}));
    let older = lab.ok(&["crawl", &origin.url(A, "/")]);
    let newer = lab.ok(&["crawl", &origin.url(A, "/p/1"), "--depth", "0"]);

    let text = lab.ok(&["why", &origin.url(A, "/p/17#top")]);
    assert!(
        text.contains("skipped (robots)") && text.contains("Disallow: /p/*7") && text.contains(&older),
        "{text}"
    );
    let fetched = why(&lab, &origin.url(A, "/p/1"));
    assert_eq!(
        [&fetched["job"], &fetched["state"], &fetched["record"]["depth"]],
        [&json!(newer), &json!("settled"), &json!(0)]
    );
    assert_eq!(lab.json(&["why", &origin.url(A, "/p/1"), "--job", &older])["record"]["depth"], 1);
    lab.run(&["why", &origin.url(A, "/p/")]).exits(1).says("no job has accepted");
}

#[test]
fn a_waiting_url_has_its_place_in_line_in_both_modes() {
    let origin = Origin::plain(&[A]);
    let urls = origin.urls(A, 5000);
    let (embedded, fleet) = (Lab::new(json!({})), Fleet::idle(json!({})));
    for (lab, obstacle) in [(&embedded, "nothing is crawling"), (&fleet, "no worker is running")] {
        lab.enqueue(&urls, &[]);
        for place in [0, 50, 2999, 3000, 4999] {
            let explained = why(lab, &urls[place]);
            assert_eq!(
                [&explained["state"], &explained["ahead"], &explained["not_before"]],
                [&json!("waiting"), &json!(place), &Value::Null]
            );
            assert_says(&explained, obstacle);
        }
    }
}

#[test]
fn a_url_says_what_it_waits_for_and_until_when() {
    let origin = Origin::start(&[A, B, C], |hit| match (hit.host.as_str(), hit.path.as_str()) {
        (A, "/p/0") => Some(Reply::status(429).header("retry-after", "3000")),
        (B, "/robots.txt") => Some(Reply::text("User-agent: *\nCrawl-delay: 100\n")),
        (C, "/p/0") => Some(Reply::page().after(FOREVER)),
        _ => None,
    });
    let fleet = Fleet::start(json!({ "budget": { "rate": 0.5 }, "fetch": { "timeout": "10m" } }));
    let job = fleet.enqueue(&[origin.urls(A, 20), origin.urls(B, 20), origin.urls(C, 1)].concat(), &[]);
    wait_until("the pages", PATIENCE, || origin.at("/p/0").len() == 2);

    assert_eq!(why(&fleet, &origin.url(C, "/p/0"))["state"], "fetching");
    let refused = await_state(&fleet, &origin.url(A, "/p/0"), "retrying");
    assert_says(&refused, "request 1 refused with 429");
    assert_between("the retry", seconds_until(&refused), 2900.0..=3000.0);
    let behind = why(&fleet, &origin.url(A, "/p/19"));
    assert_says(&behind, "so all its URLs wait");
    assert_between("its turn", seconds_until(&behind), 2930.0..=3040.0);
    let paced = why(&fleet, &origin.url(B, "/p/10"));
    assert_says(&paced, "Crawl-delay of 100");
    assert_between("its turn", seconds_until(&paced), 890.0..=1100.0);

    fleet.ok(&["domain", "pause", B]);
    assert_eq!(why(&fleet, &origin.url(B, "/p/10"))["not_before"], Value::Null);
    fleet.ok(&["pause", &job]);
    assert_says(&why(&fleet, &origin.url(A, "/p/19")), "the job is paused");
}
