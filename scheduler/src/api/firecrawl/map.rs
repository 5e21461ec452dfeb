//! A site's URLs. It is a short crawl that keeps no bodies: a URL that it has found and not reached ends
//! as skipped, and so has a record too.

use std::time::Duration;

use axum::body::Body;
use axum::http::StatusCode;
use axum::{Extension, Json};
use mosey_frontier::steps::JobOrder;
use mosey_model::record::{Reason, Record};
use mosey_model::scope::Scope;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::crawling::{most_pages, take_reach};
use super::jobs::is_document;
use super::request::Options;
use crate::api::call::{WithCall, briefly};
use crate::api::options::{self, GivenUrl, JobOptions};
use crate::api::refusal::Refusal;
use crate::api::submit::submit;
use crate::jobs::records::RecordReader;
use crate::jobs::results::find_job;

const LINKS: u64 = 5000;
const MOST_LINKS: u64 = 100_000;
const CRAWL_TIME: Duration = Duration::from_secs(10);
const MOST_CRAWL_TIME: Duration = Duration::from_mins(4);
/// For requests in flight, and for the rest to be skipped.
const TIME_TO_END: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_millis(100);

pub(super) async fn map(Extension(call): WithCall, body: Body) -> Result<Json<Value>, Refusal> {
    let mut options = Options::parse(&options::receive(&call, body).await?)?;
    let (seed, _) = options.take_url()?;
    let search = options.take_or_default::<String>("search")?.to_lowercase();
    let limit = options.take("limit")?.unwrap_or(LINKS).clamp(1, MOST_LINKS);
    let crawl_time = options
        .take("timeout")?
        .map_or(CRAWL_TIME, |most| Duration::from_millis(most) / 2)
        .min(MOST_CRAWL_TIME);
    let has_subdomains = options.take("includeSubdomains")?.unwrap_or(true);
    let mut job = JobOptions {
        urls: vec![GivenUrl::Plain(seed.to_string())],
        scope: Some(match seed.path() {
            "/" if has_subdomains => Scope::Domain,
            _ => Scope::Prefix,
        }),
        no_bodies: Some(true),
        max_time: Some(format!("{}ms", crawl_time.as_millis().max(1))),
        ..JobOptions::default()
    };
    take_reach(&mut options, &mut job)?;
    options.finish()?;
    // Sitemaps and dead links count against it too, and a search needs more than it gives.
    job.max_pages =
        Some(most_pages(&call, if search.is_empty() { 2 * limit + 10 } else { LINKS.max(2 * limit) }).await?);

    let services = call.services();
    let deadline = Instant::now() + crawl_time + TIME_TO_END;
    let id = submit(&call, job, None, crawl_time + TIME_TO_END).await?;
    let mut job = find_job(services, &id).await?.job;
    while !job.state.has_ended() && Instant::now() < deadline {
        tokio::time::sleep(LOOK_EVERY).await;
        job = find_job(services, &id).await?.job;
    }
    briefly(services.frontier.control(&id, JobOrder::Cancel)).await?;

    let mut reader = RecordReader::open(services, id).await?;
    let mut links = Vec::new();
    while let records @ [_, ..] = &reader.next_records().await?[..] {
        let found = records.iter().filter(|record| is_link(record) && fits(record, &search));
        let link = |record: &Record| match &record.title {
            Some(title) => json!({ "url": record.url, "title": title }),
            None => json!({ "url": record.url }),
        };
        links.extend(found.take(limit as usize - links.len()).map(link));
    }
    if job.counts.pages == 0 {
        let why =
            job.problems.first().map_or("no page was fetched in time".into(), crate::words::first_problem);
        return Err(Refusal::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "failed",
            format!("the site cannot be mapped: {why}"),
        ));
    }
    let is_cut = (job.stopped_by.is_some() || !job.state.has_ended()) && (links.len() as u64) < limit;
    let warning = is_cut.then_some(
        "The site may have more URLs: the search for them met its time or the tier's limit on pages.",
    );
    Ok(Json(json!({ "success": true, "links": links, "warning": warning })))
}

fn is_link(record: &Record) -> bool {
    is_document(record) && (record.is_page() || record.reason == Some(Reason::MaxTime))
}

/// Each word of the search is in its URL or its title.
fn fits(record: &Record, search: &str) -> bool {
    let text = format!("{} {}", record.url, record.title.as_deref().unwrap_or_default()).to_lowercase();
    search.split_whitespace().all(|word| text.contains(word))
}
