//! A job's records and bodies.

use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use mosey_model::job::Job;
use mosey_model::record::Record;
use serde::{Deserialize, Serialize};
use tokio::sync::SemaphorePermit;
use utoipa::{IntoParams, ToSchema};

use super::call::{ApiCall, WithCall};
use super::jobs::{JobPath, Named, own_job};
use super::options;
use super::refusal::Refusal;
use super::spooled::spooled;
use crate::jobs::records::RecordReader;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct ResultsWanted {
    /// The `next_cursor` of the page before.
    #[param(nullable = false)]
    cursor: Option<String>,
    #[param(minimum = 1, maximum = 1000, default = 100, nullable = false)]
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Results {
    /// Each domain's are in the order in which they settled. There may be none yet.
    results: Vec<Record>,
    /// Null once the job has ended and these are its last.
    next_cursor: Option<String>,
}

/// A job's records, also while it runs.
#[utoipa::path(
    get,
    path = "/api/jobs/{id}/results",
    params(JobPath, ResultsWanted),
    responses((status = 200, description = "A page of records", body = Results))
)]
pub(super) async fn list_results(
    Extension(call): WithCall,
    path: Named,
    wanted: Result<Query<ResultsWanted>, QueryRejection>,
) -> Result<Json<Results>, Refusal> {
    let job = own_job(&call, path).await?.job;
    let Query(ResultsWanted { cursor, limit }) = wanted?;
    let limit = Some(limit.unwrap_or(100))
        .filter(|limit| (1..=1000).contains(limit))
        .ok_or_else(|| Refusal::invalid("`limit` must be from 1 to 1000"))?;
    let mut reader = reader_at(&call, job, cursor).await?;
    let results =
        reader.next_up_to(limit).await?.iter().map(|line| reader.parse(line)).collect::<Result<_, _>>()?;
    Ok(Json(Results { results, next_cursor: reader.cursor() }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct BodyWanted {
    url: String,
    /// The `cursor` of the page of results that has it, which makes sure that the job has not been retried since.
    #[param(nullable = false)]
    cursor: Option<String>,
}

/// The permit is to be held for as long as the body is in memory.
pub(super) async fn stored_body<'a>(
    call: &'a ApiCall,
    record: &Record,
) -> Result<(Option<Vec<u8>>, Option<SemaphorePermit<'a>>), Refusal> {
    let Some(place) = &record.warc else { return Ok((None, None)) };
    let in_hand = call.api.bodies.acquire().await.ok();
    Ok((Some(call.services().store.body(place).await?), in_hand))
}

/// A URL's body, with its Content-Encoding removed. Its own type is in its record.
#[utoipa::path(
    get,
    path = "/api/jobs/{id}/body",
    params(JobPath, BodyWanted),
    responses((status = 200, description = "The body, as a download", content_type = "application/octet-stream"))
)]
pub(super) async fn read_body(
    Extension(call): WithCall,
    path: Named,
    wanted: Result<Query<BodyWanted>, QueryRejection>,
) -> Result<Response, Refusal> {
    let job = own_job(&call, path).await?.job;
    let Query(BodyWanted { url, cursor }) = wanted?;
    let url = options::url("url", &url)?;
    let record = reader_at(&call, job, cursor).await?.find(&url).await?;
    let record = record.ok_or_else(|| Refusal::not_found("the job has no record of this URL"))?;
    let (body, _in_hand) = stored_body(&call, &record).await?;
    let body = body.ok_or_else(|| Refusal::not_found("no body was stored for this URL"))?;
    // As a page of this origin, crawled HTML could use the dashboard.
    let download = [
        (header::CONTENT_TYPE, "application/octet-stream"),
        (header::CONTENT_DISPOSITION, "attachment"),
        (header::CONTENT_SECURITY_POLICY, "sandbox"),
    ];
    Ok((download, spooled(move |file| file.write_all(&body)).await?).into_response())
}

async fn reader_at(call: &ApiCall, job: Job, cursor: Option<String>) -> Result<RecordReader<'_>, Refusal> {
    let reader = RecordReader::open(call.services(), job.id).await?;
    let Some(cursor) = cursor else { return Ok(reader) };
    reader.starting_at(&cursor).ok_or_else(|| {
        Refusal::invalid(
            "`cursor` is not this job's, or the job has been retried since: start again without one",
        )
    })
}
