//! One page, waited for. It is a job like any other.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::RawQuery;
use axum::response::{IntoResponse, Response};
use mosey_content::document::BodyForm;
use mosey_frontier::steps::{Hold, JobReport, ReadFleet};
use mosey_model::job::Mode;
use mosey_model::record::Record;
use mosey_model::task::{Meta, Role};
use mosey_model::{Domain, Fault, JobId, Origin};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use url::Url;
use utoipa::IntoParams;

use super::call::{ApiCall, WithCall, briefly};
use super::options::{self, GivenUrl, JobOptions};
use super::refusal::Refusal;
use super::row_query::{self, RowQuery};
use super::shapes::Page;
use super::spooled::spooled_json;
use super::submit::{Accepted, submit};
use crate::jobs::records::RecordReader;
use crate::rows::{Made, Row, RowMaker, Verdict};

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct ScrapeQuery {
    #[param(example = "http://127.0.0.1:8000/")]
    url: String,
    #[param(inline, nullable = false)]
    mode: Option<Mode>,
    /// A CSS selector that the rendered page is ready with.
    #[param(nullable = false)]
    wait_for: Option<String>,
    /// Such as `0s` or `1h`.
    #[param(nullable = false)]
    max_age: Option<String>,
}

#[derive(Serialize)]
struct Scraped {
    #[serde(flatten)]
    row: Row,
    job: JobId,
    #[serde(skip_serializing_if = "Option::is_none")]
    rows: Option<Vec<Meta>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

/// Fetches one page, following its redirects.
#[utoipa::path(get, path = "/api/scrape", params(ScrapeQuery, RowQuery), responses(
    (status = 200, description = "The last URL's record, whatever its outcome, and its body", body = Page),
    (status = 202, description = "It cannot be served in 30 s, and goes on as this job", body = Accepted),
))]
pub(super) async fn scrape(
    Extension(call): WithCall,
    RawQuery(query): RawQuery,
) -> Result<Response, Refusal> {
    let (ScrapeQuery { url, mode, wait_for, max_age }, wanted, mut warnings) = row_query::read(query)?;
    if wanted.has_fields() {
        call.enter().await?;
    }
    let wanted = Arc::new(wanted.options(Some(BodyForm::Raw), &[])?);
    wanted.check(false).map_err(Refusal::invalid)?;
    let url = options::url("url", &url)?;
    let options = JobOptions {
        urls: vec![GivenUrl::Plain(url.to_string())],
        max_pages: Some(1),
        mode,
        wait_for,
        max_age,
        ..JobOptions::default()
    };
    let (job, record) = fetch_one(&call, options, &url, Instant::now() + PATIENCE).await?;
    let Some(record) = record else { return Ok(Accepted { id: job }.into_response()) };

    let passes = wanted.filter.passes(&record);
    let services = call.services();
    let rows =
        RowMaker { services, options: wanted, records: RecordReader::open(services, job.clone()).await? };
    let Made { mut row, verdict, in_hand: _in_hand } = rows.one(record.into()).await?;
    warnings.extend(row.warning());
    if !passes || verdict != Verdict::Shown {
        row.withhold_content();
        warnings.push("the page does not pass the filters, so only its record is given".into());
    }
    spooled_json(Scraped { rows: row.matches.take(), row, job, warnings }).await
}

/// The job, and its last URL's record if that is there by the deadline.
pub(super) async fn fetch_one(
    call: &Arc<ApiCall>,
    options: JobOptions,
    url: &Url,
    deadline: Instant,
) -> Result<(JobId, Option<Record>), Refusal> {
    let job = submit(call, options, None, deadline - Instant::now()).await?;
    if !ends_in_time(call, &job, url, deadline).await {
        return Ok((job, None));
    }
    let record = last_hop(RecordReader::open(call.services(), job.clone()).await?).await?;
    Ok((job, record))
}

/// Redirects may cross shards, whose records are in no common order.
async fn last_hop(reader: RecordReader<'_>) -> Result<Option<Record>, Fault> {
    let mut hops = Vec::new();
    for mut log in reader.by_log() {
        hops.extend(log.next_records().await?.into_iter().filter(|record| record.role == Role::Seed));
    }
    let last = hops.iter().position(|hop| hops.iter().all(|other| other.referrer.as_ref() != Some(&hop.url)));
    Ok(last.map(|last| hops.swap_remove(last)))
}

/// It says no as soon as that is certain. Without Redis the caller is better off with the job's id.
async fn ends_in_time(call: &ApiCall, job: &JobId, url: &Url, deadline: Instant) -> bool {
    let began = Instant::now();
    if call.services().settings.is_fleet()
        && !call.ask(ReadFleet {}).await.is_ok_and(|fleet| fleet.workers > 0)
    {
        return false;
    }
    let subjects = [Domain::of(url).to_string(), Origin::of(url).to_string()];
    loop {
        tokio::time::sleep((began.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_millis(100)))
            .await;
        let Ok(Some(JobReport { now, job, retries, holds, lacks_browser, .. })) =
            briefly(call.services().frontier.job(job)).await
        else {
            return false;
        };
        let mut waits = retries
            .iter()
            .map(|retries| retries.next)
            .chain(
                holds
                    .iter()
                    .filter(|hold| subjects.contains(&hold.subject) && hold.cause != Hold::BY_PROBE)
                    .map(|hold| hold.ends),
            )
            .chain([now]);
        // A worker that has just started announces its browser a moment after itself.
        if lacks_browser && began.elapsed() > Duration::from_secs(2) {
            return false;
        }
        if job.state.has_ended() || waits.any(|ends| ends - now >= deadline - Instant::now()) {
            return job.state.has_ended();
        }
    }
}
