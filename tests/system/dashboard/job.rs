//! A job's own view, and its retry.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::browser::Browser;
use super::{KEY, address, dashboard, listening, request};
use crate::support::prelude::*;

/// A fleet in which a URL fails at its first error.
fn impatient() -> Fleet {
    listening(json!({ "api": { "operator_key": KEY }, "retry": { "transient": { "attempts": 1 } } }))
        .with(1, 1)
}

fn failing() -> Origin {
    Origin::start(&[A], |hit| hit.is_page().then(|| Reply::status(500)))
}

fn job_view(fleet: &Fleet, job: &str) -> Value {
    request(fleet, "GET", &format!("job-view?id={job}")).send().expect(200).json()
}

fn await_stored(fleet: &Fleet, job: &str) {
    wait_until("the job to leave Redis", PATIENCE, || job_view(fleet, job)["is_stored"] == true);
}

#[test]
fn a_failure_leads_to_its_ended_job_whose_failed_urls_are_retried() {
    let is_sick = Arc::new(AtomicBool::new(true));
    let sickness = is_sick.clone();
    let origin = Origin::start(&[A, B, C], move |hit| match hit.path.as_str() {
        "/robots.txt" if hit.host == C => Some(Reply::text("User-agent: *\nDisallow: /")),
        "/sick/0" | "/sick/1" if sickness.load(Ordering::SeqCst) => Some(Reply::status(500)),
        _ => None,
    });
    let fleet = impatient();
    let mut page = dashboard(&fleet);
    let urls = [origin.urls_under(A, "/sick/", 2), origin.urls(B, 1), origin.urls(C, 1)].concat();
    let job = fleet.job(&urls, &["--name", "teas", "--max-pages", "50", "--exclude", "/cart"]);
    await_stored(&fleet, &job);

    page.await_text("#failures .job", &job);
    page.click("#failures .job");
    page.await_text("#job .badge", "done");
    assert_eq!(page.eval("location.hash"), format!("#job={job}"));
    for words in ["teas", "2 failed server error", "the site answered 500", "1 skipped robots"] {
        page.await_text("#job", words);
    }
    page.await_text("#job .options", "--max-pages\n50");

    is_sick.store(false, Ordering::SeqCst);
    let asked = origin.paths_during(|| {
        page.click("#job .retry");
        page.await_text("#job .origin", "Retried 1 time");
        page.await_text("#job .facts", "3 fetched");
    });
    assert_eq!(asked, ["/sick/0", "/sick/1"]);
    assert!(!page.text("#job .problems").contains("failed"));

    await_stored(&fleet, &job);
    page.click("#job .retry");
    page.await_text("#job .receipt", "no URL to fetch again");

    page.click("#job .close");
    assert_eq!(page.eval("location.href"), address(&fleet));
    page.click("#jobs a");
    page.await_text("#job h2", &job);
}

#[test]
fn secrets_stay_out_and_markup_stays_text_while_a_job_runs_and_after() {
    let (origin, fleet) = (failing(), impatient());
    let markup = "<img src=x>`<b>`";
    fleet.write("cookies.txt", format!("{A}\tFALSE\t/\tFALSE\t0\tsession\thunter2\n"));
    fleet.ok(&["domain", "pause", B]);
    let options = [
        ["--header", "X-Shop: hunter2"],
        ["--header", "Accept-Language: fr"],
        ["--cookies", "cookies.txt"],
        ["--include", "http://a.test/?token=hunter2"],
        ["--exclude", markup],
    ];
    let urls = [origin.url(A, "/?token=hunter2"), origin.url(B, "/")];
    let job = fleet.enqueue(&urls, options.as_flattened());
    let mut page = dashboard(&fleet);

    page.click("#jobs a");
    page.await_text("#job .problems", "/?token=REDACTED");
    for words in ["x-shop: REDACTED", "accept-language: fr", "--cookies", markup] {
        page.await_text("#job .options", words);
    }
    assert_eq!(page.count("#job img, #job .options b"), 0);
    assert!(!job_view(&fleet, &job).to_string().contains("hunter2"));
    page.click("#job .retry");
    page.await_text("#job .refusal", "has not ended");

    fleet.ok(&["domain", "resume", B]);
    await_stored(&fleet, &job);
    assert!(!job_view(&fleet, &job).to_string().contains("hunter2"));
    page.await_text("#job .advice", &format!("mosey retry {job}"));
    page.click("#job .retry");
    page.await_text("#job .refusal", "had a credential, which is not kept");
    assert_eq!(job_view(&fleet, &job)["retries"], 0);
}

#[test]
fn a_link_outlasts_the_login_and_a_stored_job_is_not_read_every_second() {
    let (origin, fleet) = (failing(), impatient());
    let job = fleet.job(&origin.urls(A, 1), &[]);
    await_stored(&fleet, &job);

    let mut page = Browser::at(&format!("{}#job={job}", address(&fleet)));
    page.enter("#login input", KEY);
    page.await_text("#job .problems", "1 failed");

    let reads = |route: &str| {
        format!("performance.getEntriesByType('resource').filter(e => e.name.includes('/{route}?')).length")
    };
    page.await_that(&format!("{} >= 8", reads("view")));
    assert_between("reads of the job", page.eval(&reads("job-view")).as_f64().unwrap(), 1.0..=3.0);

    page.click("#job .close");
    fleet.ok(&["delete", &job]);
    let unknown = "01a2ae1f-9c43-74b4-9ed8-5e7e13c0da71";
    for (id, why) in [(job.as_str(), "has been deleted"), (unknown, "There is no job"), ("x", "Not a job id")]
    {
        page.eval(&format!("location.hash = 'job={id}'"));
        page.await_text("#job .missing", why);
    }
    assert_eq!(page.text("#link"), "live");
}

#[test]
fn a_retry_is_taken_only_from_the_dashboards_own_page() {
    let (origin, fleet) = (failing(), impatient());
    let job = fleet.job(&origin.urls(A, 1), &[]);
    await_stored(&fleet, &job);
    let retry = || request(&fleet, "POST", "retry").body(json!({ "job": job }));

    retry().send().expect(403);
    retry().header("X-Mosey-Dashboard: 1\r\nSec-Fetch-Site: cross-site").send().expect(403);
    assert_eq!(job_view(&fleet, &job)["retries"], 0);

    let receipt = retry().header("X-Mosey-Dashboard: 1").send().expect(200).json();
    assert_eq!(receipt["message"], "1 URL will be fetched again.");
}
