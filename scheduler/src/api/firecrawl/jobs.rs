//! Crawls and batches, which are started, and then asked for their pages.

use std::pin::pin;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use axum::http::{HeaderMap, Uri};
use axum::response::Response;
use axum::{Extension, Json};
use futures_util::{StreamExt, TryStreamExt, stream};
use indexmap::IndexMap;
use mosey_frontier::limits::HOPS;
use mosey_frontier::steps::JobOrder;
use mosey_model::job::{Job, JobState, StoppedBy};
use mosey_model::record::{NOT_FOLLOWED, Reason, Record};
use mosey_model::task::Role;
use mosey_model::{Fault, JobId};
use serde::Deserialize;
use serde_json::{Value, json};

use super::crawling::{most_pages, take_crawl};
use super::document::Presenter;
use super::request::{self, Options};
use super::scraping::{Presentation, SOURCE_URL, Scraping};
use crate::api::call::{WithCall, briefly};
use crate::api::jobs::{Named, own_job};
use crate::api::options;
use crate::api::refusal::Refusal;
use crate::api::results::{next_page, reader_at};
use crate::api::spooled::SpooledList;
use crate::api::submit::{once, submit};
use crate::jobs::records::RecordReader;
use crate::jobs::results::find_spec;
use crate::rows;

const IDEMPOTENCY: &str = "x-idempotency-key";
const CRAWL_PAGES: u64 = 10_000;
const RECORDS_IN_A_REPLY: usize = 1000;
const MOST_ERRORS: usize = 10_000;

/// This server's address as its client knows it, and then `path`.
fn own_url(headers: &HeaderMap, path: &str) -> String {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let scheme = header("x-forwarded-proto").filter(|scheme| *scheme == "https").unwrap_or("http");
    header("x-forwarded-host")
        .or(header("host"))
        .map_or(path.into(), |host| format!("{scheme}://{host}{path}"))
}

fn started(headers: &HeaderMap, route: &Uri, id: &JobId) -> Value {
    json!({ "success": true, "id": id, "url": own_url(headers, &format!("{}/{id}", route.path())) })
}

pub(super) async fn crawl(
    Extension(call): WithCall,
    route: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, Refusal> {
    let body = options::receive(&call, body).await?;
    let mut options = Options::parse(&body)?;
    let (seed, written) = options.take_url()?;
    let mut of_pages = options.take_nested("scrapeOptions")?;
    let scraping = Scraping::take(&mut of_pages)?;
    of_pages.finish()?;
    let mut job = scraping.job([(seed.clone(), written)], scraping.mode()?);
    take_crawl(&mut options, &seed, &mut job)?;
    job.max_pages = Some(match options.take("limit")? {
        Some(limit) => limit,
        None => most_pages(&call, CRAWL_PAGES).await?,
    });
    options.finish()?;
    let id = submit(&call, job, once(&headers, IDEMPOTENCY, &body), Duration::ZERO).await?;
    Ok(Json(started(&headers, &route, &id)))
}

pub(super) async fn batch(
    Extension(call): WithCall,
    route: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, Refusal> {
    let body = options::receive(&call, body).await?;
    let mut options = Options::parse(&body)?;
    let skips_invalid = options.take("ignoreInvalidURLs")?.unwrap_or(true);
    let (mut urls, mut invalid) = (IndexMap::new(), Vec::new());
    for (at, text) in options.take_or_default::<Vec<String>>("urls")?.into_iter().enumerate() {
        match request::url(&format!("urls[{at}]"), &text) {
            Ok(url) => drop(urls.entry(url).or_insert(text)),
            Err(_) if skips_invalid => invalid.push(text),
            Err(refusal) => return Err(refusal),
        }
    }
    let scraping = Scraping::take(&mut options)?;
    let mut job = scraping.job(urls, scraping.mode()?);
    job.concurrency = options.take("maxConcurrency")?;
    options.finish()?;
    let id = submit(&call, job, once(&headers, IDEMPOTENCY, &body), Duration::ZERO).await?;
    let mut reply = started(&headers, &route, &id);
    reply["invalidURLs"] = json!(invalid);
    Ok(Json(reply))
}

#[derive(Deserialize)]
pub(super) struct Place {
    cursor: Option<String>,
}

fn status(job: &Job) -> &'static str {
    match (job.state, job.stopped_by) {
        (JobState::Cancelled, _) => "cancelled",
        (JobState::Done, by) if by.is_none_or(StoppedBy::is_limit) => "completed",
        (JobState::Done, _) => "failed",
        _ => "scraping",
    }
}

/// Not a sitemap, nor the way to another URL.
pub(super) fn is_document(record: &Record) -> bool {
    record.location.is_none() && !matches!(record.role, Role::Sitemap | Role::Asset | Role::Checked)
}

/// A seed's redirect is shown if it was not followed, or nothing would tell what became of that seed.
fn is_dead_end(record: &Record) -> bool {
    record.role == Role::Seed && record.detail.as_ref().is_some_and(|detail| detail.contains(NOT_FOLLOWED))
}

fn leads_on(record: &Record) -> bool {
    record.location.is_some() && !is_dead_end(record)
}

pub(super) async fn show(
    Extension(call): WithCall,
    path: Named,
    route: Uri,
    headers: HeaderMap,
    place: Result<Query<Place>, QueryRejection>,
) -> Result<Response, Refusal> {
    // Read before its records, so that a job that is called completed has all of them.
    let job = own_job(&call, path).await?.job;
    let services = call.services();
    let spec = find_spec(services, &job.id).await?.unwrap_or_default();
    let is_batch = !spec.has_scope();
    let kept = spec.presentation;
    let presentation: Presentation =
        kept.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
    let presenter = &Presenter::new(&presentation)?;
    let mut reader = reader_at(&call, job.id.clone(), place?.0.cursor).await?;
    let mut pages = Vec::new();
    for record in next_page(&mut reader, RECORDS_IN_A_REPLY, true).await? {
        let source = source_of(&record).to_owned();
        let is_redirected = is_batch && record.referrer.is_none() && leads_on(&record);
        let page = if is_redirected { shared_target(&reader, record).await? } else { Some(record) };
        let page = page.filter(|page| page.outcome.has_reply() && (is_document(page) || is_dead_end(page)));
        pages.extend(page.map(|page| presenter.page(services, page, source)));
    }
    let mut pages = pin!(stream::iter(pages).buffered(rows::at_once()));
    let mut list = SpooledList::named("data")?;
    while let Some((page, _in_hand)) = pages.try_next().await? {
        list.push(&page)?;
    }
    let cursor = reader.cursor().filter(|_| reader.has_unread());
    list.finish(&json!({
        "success": true,
        "status": status(&job),
        "completed": job.counts.pages,
        "total": job.counts.pages + job.counts.waiting(),
        "next": cursor.map(|cursor| own_url(&headers, &format!("{}?cursor={cursor}", route.path()))),
    }))
}

/// The URL that was asked for, as it was written.
fn source_of(record: &Record) -> &str {
    let written = record
        .meta
        .as_ref()
        .filter(|_| record.role == Role::Seed)
        .and_then(|meta| meta.get(SOURCE_URL)?.as_str());
    written.unwrap_or(&record.url)
}

/// Where a seed redirects to, if that has its one record for another seed.
async fn shared_target(reader: &RecordReader<'_>, seed: Record) -> Result<Option<Record>, Fault> {
    let mut location = seed.location.clone();
    for _ in 0..=HOPS {
        let Some(url) = location.and_then(|url| url.parse::<url::Url>().ok()) else { break };
        let Some(hop) = reader.find(&url).await? else { break };
        if !leads_on(&hop) {
            return Ok(Some(hop).filter(|hop| source_of(hop) != source_of(&seed)));
        }
        location = hop.location;
    }
    Ok(None)
}

pub(super) async fn cancel(Extension(call): WithCall, path: Named) -> Result<Json<Value>, Refusal> {
    let job = own_job(&call, path).await?.job;
    let job = briefly(call.services().frontier.control(&job.id, JobOrder::Cancel)).await?.unwrap_or(job);
    match job.state {
        JobState::Cancelled => Ok(Json(json!({ "success": true, "status": "cancelled" }))),
        _ => Err(Refusal::conflict("the job has already ended")),
    }
}

pub(super) async fn errors(Extension(call): WithCall, path: Named) -> Result<Json<Value>, Refusal> {
    let job = own_job(&call, path).await?.job;
    let mut reader = reader_at(&call, job.id, None).await?;
    let all = job.counts.failed + job.counts.skipped;
    let (mut errors, mut blocked) = (Vec::new(), Vec::new());
    while errors.len() + blocked.len() < MOST_ERRORS.min(all as usize)
        && let records @ [_, ..] = &reader.next_records().await?[..]
    {
        for record in records.iter().filter(|record| !record.outcome.has_reply()) {
            if record.reason == Some(Reason::Robots) {
                blocked.push(source_of(record).to_owned());
            } else {
                let id = mosey_model::keys::digest(&record.url);
                errors.push(json!({ "id": id, "url": source_of(record), "code": record.reason, "error": record.detail.as_deref().unwrap_or_default() }));
            }
        }
    }
    let warning =
        (all > (errors.len() + blocked.len()) as u64).then(|| format!("These are the first of {all}."));
    Ok(Json(json!({ "errors": errors, "robotsBlocked": blocked, "warning": warning })))
}
