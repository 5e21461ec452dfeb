//! What needs all of a job: a file, its changes, its links. It is `export`, into a temporary folder.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter};
use std::path::Path;

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use mosey_model::job::{Earlier, Job, JobRef};
use mosey_model::{Fault, JobId};
use mosey_runtime::Services;
use tokio_util::sync::CancellationToken;
use walkdir::WalkDir;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::call::ApiCall;
use super::jobs::find_own;
use super::refusal::Refusal;
use super::spooled::{EndOfResults, SpooledList, response_of_file, unwritable};
use crate::export::{self, BadOptions, ExportOptions, Format, LIST_OF_FILES};

/// Only one of the key's own jobs.
pub(super) async fn earlier(call: &ApiCall, given: Option<String>) -> Result<Option<Earlier>, Refusal> {
    let earlier = given
        .as_deref()
        .map(str::parse)
        .transpose()
        .map_err(|why| Refusal::invalid(format!("`changed_since` is {why}")))?;
    let Some(Earlier::Job(job)) = earlier else { return Ok(earlier) };
    let report = find_own(call, &call.enter().await?, job)
        .await?
        .ok_or_else(|| Refusal::not_found("the key has no such job as `changed_since` names"))?;
    Ok(Some(Earlier::Job(JobRef::Id(report.job.id))))
}

pub(super) async fn export(
    call: &ApiCall,
    job: Job,
    options: ExportOptions,
    warnings: Vec<String>,
) -> Result<Response, Refusal> {
    if !job.state.has_ended() {
        return Err(Refusal::conflict(
            "`format`, `changed_since`, `require` and `links` need a job that has ended",
        ));
    }
    let turn = call.api.exporting.clone().acquire_owned().await;
    let (services, runtime) = (call.services().clone(), tokio::runtime::Handle::current());
    let abandoned = CancellationToken::new();
    let _if_the_client_goes = abandoned.clone().drop_guard();
    // An export blocks on its files.
    let work = move || {
        let _turn = turn;
        runtime.block_on(abandoned.run_until_cancelled(reply(&services, &job.id, options, warnings)))
    };
    let replied = tokio::task::spawn_blocking(work).await.ok().flatten();
    replied.unwrap_or_else(|| Err(Refusal::unavailable("the scheduler is stopping")))
}

async fn reply(
    services: &Services,
    job: &JobId,
    options: ExportOptions,
    mut warnings: Vec<String>,
) -> Result<Response, Refusal> {
    let format = options.format;
    let folder = tempfile::tempdir().map_err(unwritable)?;
    let path = folder.path().join("export");
    let exported =
        export::export(services, job, ExportOptions { output: Some(path.clone()), ..options }, || Ok(false));
    let exported = exported.await.map_err(refusal)?;
    // Its place on the server is none of the client's business.
    warnings.extend(exported.notes.into_iter().filter(|note| !note.contains(&*path.to_string_lossy())));
    if exported.lacks_a_field {
        return Err(Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, "missing_field", warnings.join(" ")));
    } else if !exported.is_as_asked {
        return Err(Refusal::conflict(warnings.join(" ")));
    }
    let Some(format) = format else {
        let mut list = SpooledList::named("results")?;
        for line in BufReader::new(File::open(path).map_err(unwritable)?).lines() {
            list.push_json(&line.map_err(unwritable)?)?;
        }
        return list.finish(&EndOfResults { next_cursor: None, warnings });
    };
    let file = if format.is_folder() { zipped(&path) } else { File::open(path) };
    let mut response = file.and_then(response_of_file).map_err(unwritable)?;
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/octet-stream"));
    headers.extend(
        format!("attachment; filename=\"{job}.{}\"", ending(format))
            .parse()
            .ok()
            .map(|value| (header::CONTENT_DISPOSITION, value)),
    );
    for warning in warnings {
        let text: String = warning
            .chars()
            .take(500)
            .map(|c| if c.is_ascii() && !c.is_control() { c } else { '?' })
            .collect();
        text.parse().into_iter().for_each(|value| _ = headers.append("mosey-warning", value));
    }
    Ok(response)
}

fn refusal(error: anyhow::Error) -> Refusal {
    match error.downcast_ref::<BadOptions>() {
        Some(why) => Refusal::invalid(why.to_string()),
        None => error.downcast().unwrap_or_else(|error| Fault::Fatal(format!("{error:#}"))).into(),
    }
}

fn ending(format: Format) -> &'static str {
    match format {
        Format::Jsonl => "jsonl",
        Format::Csv => "csv",
        Format::Parquet => "parquet",
        Format::Markdown | Format::Files => "zip",
        Format::Warc => "warc.gz",
        Format::Wacz => "wacz",
    }
}

fn zipped(folder: &Path) -> io::Result<File> {
    let mut zip = ZipWriter::new(BufWriter::new(tempfile::tempfile()?));
    for entry in WalkDir::new(folder).sort_by_file_name() {
        let entry = entry?;
        if entry.file_type().is_file() && entry.file_name() != LIST_OF_FILES {
            let options =
                SimpleFileOptions::default().large_file(entry.metadata()?.len() >= u64::from(u32::MAX));
            zip.start_file_from_path(entry.path().strip_prefix(folder).map_err(io::Error::other)?, options)?;
            io::copy(&mut File::open(entry.path())?, &mut zip)?;
        }
    }
    Ok(zip.finish()?.into_inner()?)
}
