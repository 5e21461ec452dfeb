//! A job's records and bodies.

use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use mosey_model::job::Job;
use mosey_model::record::Record;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::call::{ApiCall, WithCall};
use super::jobs::{JobPath, Named, own_job};
use super::options;
use super::refusal::Refusal;
use crate::jobs::results::RecordReader;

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
    /// In the order in which they settled. There may be none yet.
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
    let position = position_of(cursor, &job)?;
    let round = job.round;
    let mut reader = RecordReader::open(call.services(), job.id).await?.starting_at(position);
    let results: Vec<_> =
        reader.next().await?.iter().take(limit).map(|line| reader.parse(line)).collect::<Result<_, _>>()?;
    let next = position + results.len() as u64;
    Ok(Json(Results {
        results,
        next_cursor: (!job.state.has_ended() || next < job.counts.settled).then(|| format!("{round}-{next}")),
    }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct BodyWanted {
    url: String,
    /// The `cursor` of the page of results that has it, which spares a search from the start.
    #[param(nullable = false)]
    cursor: Option<String>,
}

pub(super) async fn stored_body(call: &ApiCall, record: &Record) -> Result<Option<Vec<u8>>, Refusal> {
    let Some(place) = &record.warc else { return Ok(None) };
    let _in_hand = call.api.bodies.acquire().await;
    Ok(Some(call.services().store.body(place).await?))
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
    let position = position_of(cursor, &job)?;
    let record = RecordReader::open(call.services(), job.id).await?.starting_at(position).find(&url).await?;
    let record = record.ok_or_else(|| Refusal::not_found("the job has no record of this URL"))?;
    let body = stored_body(&call, &record)
        .await?
        .ok_or_else(|| Refusal::not_found("no body was stored for this URL"))?;
    // As a page of this origin, crawled HTML could use the dashboard.
    let download = [
        (header::CONTENT_TYPE, "application/octet-stream"),
        (header::CONTENT_DISPOSITION, "attachment"),
        (header::CONTENT_SECURITY_POLICY, "sandbox"),
    ];
    Ok((download, body).into_response())
}

fn position_of(cursor: Option<String>, job: &Job) -> Result<u64, Refusal> {
    let position =
        cursor.map_or(Some(0), |cursor| cursor.strip_prefix(&format!("{}-", job.round))?.parse().ok());
    let foreign = || {
        Refusal::invalid(
            "`cursor` is not this job's, or the job has been retried since: start again without one",
        )
    };
    position.filter(|position| *position <= job.counts.settled).ok_or_else(foreign)
}
