//! One page, waited for. It is a job like any other.

use std::time::Duration;

use axum::Extension;
use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use mosey_content::encoding;
use mosey_content::media::Label;
use mosey_frontier::steps::{Hold, JobReport, ReadFleet};
use mosey_model::job::Mode;
use mosey_model::record::Record;
use mosey_model::task::Role;
use mosey_model::{Domain, Fault, JobId, Origin};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use url::Url;
use utoipa::{IntoParams, ToSchema};

use super::call::{ApiCall, WithCall, briefly};
use super::options::{self, JobOptions};
use super::refusal::Refusal;
use super::results::stored_body;
use super::spooled::spooled;
use super::submit::{Accepted, submit};
use crate::jobs::records::RecordReader;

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

#[derive(Serialize, ToSchema)]
struct Page {
    #[serde(flatten)]
    record: Record,
    #[schema(value_type = String, format = "uuid")]
    job: JobId,
    /// If it is text.
    body: Option<String>,
    /// If it is not.
    #[serde(skip_serializing_if = "Option::is_none")]
    body_base64: Option<String>,
}

/// Fetches one page, following its redirects.
#[utoipa::path(get, path = "/api/scrape", params(ScrapeQuery), responses(
    (status = 200, description = "The last URL's record, whatever its outcome, and its body", body = Page),
    (status = 202, description = "It cannot be served in 30 s, and goes on as this job", body = Accepted),
))]
pub(super) async fn scrape(
    Extension(call): WithCall,
    wanted: Result<Query<ScrapeQuery>, QueryRejection>,
) -> Result<Response, Refusal> {
    let Query(ScrapeQuery { url, mode, wait_for, max_age }) = wanted?;
    let began = Instant::now();
    let url = options::url("url", &url)?;
    let mut options = JobOptions::for_one(url.to_string());
    (options.mode, options.wait_for, options.max_age) = (mode, wait_for, max_age);
    let job = submit(&call, options, None, PATIENCE).await?;
    if !ends_in_time(&call, &job, &url, began).await {
        return Ok(Accepted { id: job }.into_response());
    }
    let Some(record) = last_hop(RecordReader::open(call.services(), job.clone()).await?).await? else {
        return Ok(Accepted { id: job }.into_response());
    };
    let (bytes, _in_hand) = stored_body(&call, &record).await?;
    let label = Label::parse(record.content_type.as_deref());
    let body = bytes.as_ref().and_then(|bytes| encoding::text(bytes, &label));
    let body_base64 = bytes.filter(|_| body.is_none()).map(|bytes| data_encoding::BASE64.encode(&bytes));
    let page = Page { record, job, body, body_base64 };
    let reply = spooled(move |file| Ok(serde_json::to_writer(file, &page)?)).await?;
    Ok(([(header::CONTENT_TYPE, "application/json")], reply).into_response())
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
async fn ends_in_time(call: &ApiCall, job: &JobId, url: &Url, began: Instant) -> bool {
    if !call.ask(ReadFleet {}).await.is_ok_and(|fleet| fleet.workers > 0) {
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
        if job.state.has_ended() || waits.any(|ends| ends - now >= PATIENCE.saturating_sub(began.elapsed())) {
            return job.state.has_ended();
        }
    }
}
