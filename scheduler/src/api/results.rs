//! A job's records and bodies.

use std::pin::pin;
use std::sync::Arc;

use axum::Extension;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, RawQuery};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::TryStreamExt;
use mosey_model::record::Record;
use mosey_model::{Fault, JobId};
use serde::Deserialize;
use utoipa::IntoParams;

use super::call::{ApiCall, WithCall};
use super::jobs::{JobPath, Named, own_job};
use super::options;
use super::refusal::Refusal;
use super::row_query::{self, RowQuery};
use super::shapes::Results;
use super::spooled::{EndOfResults, SpooledList, spooled};
use super::whole;
use crate::export::{ExportOptions, Format};
use crate::jobs::records::RecordReader;
use crate::jobs::results::find_spec;
use crate::jobs::shortfall::Shortfall;
use crate::rows::{InHand, RowMaker, RowOptions, Verdict, Wanted};

/// A reply ends with the record that brings the bodies that it reads to this size.
const BYTES_FOR_A_REPLY: u64 = 10 << 20;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct ResultsWanted {
    /// The `next_cursor` of the page before.
    #[param(nullable = false)]
    cursor: Option<String>,
    #[param(minimum = 1, maximum = 1000, default = 100, nullable = false)]
    limit: Option<usize>,
    /// A filter: a regular expression, matched anywhere in the URL.
    #[serde(default)]
    url: Vec<String>,
    /// Gives all of a job that has ended as one file, and a folder as a ZIP file.
    #[param(inline, nullable = false)]
    format: Option<Format>,
    /// A job's id or name, or `previous`. Like `links` and `require`, it gives all rows in one reply.
    #[param(nullable = false)]
    changed_since: Option<String>,
    /// The field by which `changed_since` matches rows.
    #[param(nullable = false)]
    key: Option<String>,
    /// A field that most rows must have.
    #[serde(default)]
    require: Vec<String>,
    /// One row for each link.
    #[serde(default, deserialize_with = "row_query::flag")]
    links: bool,
}

/// A job's records, also while it runs.
#[utoipa::path(
    get,
    path = "/api/jobs/{id}/results",
    params(JobPath, ResultsWanted, RowQuery),
    responses(
        (status = 200, description = "A page of records, or with `format` a file", content((Results = "application/json"), ("application/octet-stream"))),
    )
)]
pub(super) async fn list_results(
    Extension(call): WithCall,
    path: Named,
    RawQuery(query): RawQuery,
) -> Result<Response, Refusal> {
    let job = own_job(&call, path).await?.job;
    let services = call.services();
    let (
        ResultsWanted { cursor, limit, url, format, changed_since, key, require, links },
        wanted,
        mut warnings,
    ) = row_query::read(query)?;
    let options = Arc::new(RowOptions { with_links: links, ..wanted.options(None, &url)? });
    if format.is_some() || changed_since.is_some() || key.is_some() || !require.is_empty() || links {
        let changed_since = whole::earlier(&call, changed_since).await?;
        let required = options::bounded("require", &require)?.into();
        let export = ExportOptions {
            format,
            output: None,
            rows: options,
            changed_since,
            key,
            required,
            follow: false,
            sync: false,
        };
        return whole::export(&call, job, export, warnings).await;
    }
    options.check(false).map_err(Refusal::invalid)?;
    let limit = Some(limit.unwrap_or(100))
        .filter(|limit| (1..=1000).contains(limit))
        .ok_or_else(|| Refusal::invalid("`limit` must be from 1 to 1000"))?;
    let spec = find_spec(services, &job.id).await?;
    if options.reads_pages() && spec.as_ref().is_some_and(|spec| spec.no_bodies) {
        return Err(Refusal::invalid("the job was started with `no_bodies`, so it has only its records"));
    } else if options.indexable && !job.state.has_ended() {
        warnings.push(
            "the job has not ended, so `indexable` keeps a page whose canonical URL is still to come".into(),
        );
    }

    let mut reader = reader_at(&call, job.id, cursor).await?;
    let records = next_page(&mut reader, limit, options.reads_pages()).await?;
    let mut shortfall = Shortfall::of(spec.as_ref());
    records.iter().for_each(|record| shortfall.meet(record));
    warnings.extend(shortfall.notes());
    let wanted =
        records.into_iter().filter(|record| options.filter.passes(record)).map(Wanted::from).collect();
    let maker = RowMaker { services, options, records: reader };
    let mut rows = pin!(maker.all(wanted));
    let mut list = SpooledList::named("results")?;
    while let Some(mut made) = rows.try_next().await? {
        if made.verdict == Verdict::Shown {
            warnings.extend(made.row.warning());
            made.row.for_each(|row| list.push(row))?;
        }
    }
    list.finish(&EndOfResults { next_cursor: maker.records.cursor(), warnings })
}

/// Up to `most` records, and fewer if their bodies are to be read and are large.
pub(super) async fn next_page(
    reader: &mut RecordReader<'_>,
    most: usize,
    reads_bodies: bool,
) -> Result<Vec<Record>, Fault> {
    let start = reader.clone();
    let lines = reader.next_up_to(most).await?;
    let mut records = Vec::new();
    let mut bytes = 0;
    for line in &lines {
        if reads_bodies && bytes >= BYTES_FOR_A_REPLY {
            *reader = start;
            return reader.next_up_to(records.len()).await?.iter().map(|line| reader.parse(line)).collect();
        }
        let record = reader.parse(line)?;
        bytes += record.size.filter(|_| record.warc.is_some()).unwrap_or_default();
        records.push(record);
    }
    Ok(records)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct BodyWanted {
    url: String,
    /// The `cursor` of the page of results that has it, which makes sure that the job has not been retried since.
    #[param(nullable = false)]
    cursor: Option<String>,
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
    let record = reader_at(&call, job.id, cursor).await?.find(&url).await?;
    let record = record.ok_or_else(|| Refusal::not_found("the job has no record of this URL"))?;
    let place = record.warc.as_ref().ok_or_else(|| Refusal::not_found("no body was stored for this URL"))?;
    let _in_hand = InHand::take(vec![&record]).await;
    let body = call.services().store.body(place).await?;
    // As a page of this origin, crawled HTML could use the dashboard.
    let download = [
        (header::CONTENT_TYPE, "application/octet-stream"),
        (header::CONTENT_DISPOSITION, "attachment"),
        (header::CONTENT_SECURITY_POLICY, "sandbox"),
    ];
    Ok((download, spooled(move |file| file.write_all(&body)).await?).into_response())
}

pub(super) async fn reader_at(
    call: &ApiCall,
    job: JobId,
    cursor: Option<String>,
) -> Result<RecordReader<'_>, Refusal> {
    let reader = RecordReader::open(call.services(), job).await?;
    let Some(cursor) = cursor else { return Ok(reader) };
    reader.starting_at(&cursor).ok_or_else(|| {
        Refusal::invalid(
            "`cursor` is not this job's, or the job has been retried since: start again without one",
        )
    })
}
