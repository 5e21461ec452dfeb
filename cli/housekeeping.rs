//! `jobs`, `retry`, `delete` and `gc`.

use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use indicatif::{HumanBytes, HumanCount};
use jiff::tz::TimeZone;
use mosey_model::{Fault, JobId, redact};
use mosey_runtime::Services;
use mosey_scheduler::jobs::housekeeping;
use mosey_scheduler::jobs::records::RecordReader;
use mosey_scheduler::jobs::results::{all_jobs, find_job_if_any};
use mosey_scheduler::jobs::status::JobStatus;
use mosey_scheduler::words;

use crate::embedded;
use crate::exit::Exit;
use crate::lock::CrawlLock;
use crate::start::headers;
use crate::terminal::{print, say};

pub(crate) async fn jobs(services: &Services, json: bool) -> Result<Exit> {
    let mut out = std::io::stdout();
    let mut separator = "";
    let heading = format!(
        "{:36}  {:9}  {:16}  {:>10}  {:>8}  FIRST URL\n",
        "JOB", "STATE", "STARTED", "URLS", "FAILED"
    );
    write!(out, "{}", if json { "[" } else { &heading })?;
    for id in all_jobs(services).await? {
        let Some(report) = find_job_if_any(services, &id).await? else { continue };
        if json {
            write!(
                out,
                "{}{}",
                std::mem::replace(&mut separator, ","),
                serde_json::to_string(&JobStatus::of(&report))?
            )?;
            continue;
        }
        let job = report.job;
        let first = match first_url(services, &id).await {
            Err(Fault::Fatal(_)) => Some("(records are missing: `mosey delete` removes the rest)".into()),
            first => first?,
        };
        let started =
            job.created.timestamp().to_zoned(TimeZone::system()).strftime("%Y-%m-%d %H:%M").to_string();
        let [urls, failed] =
            [job.counts.accepted, job.counts.failed].map(|count| HumanCount(count).to_string());
        writeln!(
            out,
            "{id}  {:9}  {started}  {urls:>10}  {failed:>8}  {:.80}",
            job.state.to_string(),
            redact::urls(&first.unwrap_or_default())
        )?;
    }
    write!(out, "{}", if json { "]\n" } else { "" })?;
    Ok(Exit::Done)
}

/// A seed, if one starts any of the job's logs.
async fn first_url(services: &Services, job: &JobId) -> Result<Option<String>, Fault> {
    let mut first = None;
    for mut log in RecordReader::open(services, job.clone()).await?.by_log() {
        let Some(line) = log.next().await?.into_iter().next() else { continue };
        let record = log.parse(&line)?;
        if record.referrer.is_none() {
            return Ok(Some(record.url));
        }
        first.get_or_insert(record.url);
    }
    Ok(first)
}

pub(crate) async fn retry(services: &Services, job: JobId, given: &[String]) -> Result<Exit> {
    let headers = headers(given)?;
    let lock = CrawlLock::take_unless_served(services).await?;
    let failed = mosey_scheduler::jobs::retry::retry(services, &job, headers).await?;
    print(&job)?;
    say(format!("Job {job} has {} to fetch again.", words::count(failed, "failed URL")));
    match lock.filter(|_| failed > 0) {
        Some(lock) => embedded::run(services, lock, &job).await,
        None => Ok(Exit::Done),
    }
}

pub(crate) async fn delete(services: &Services, job: JobId) -> Result<Exit> {
    housekeeping::delete(services, &job).await?;
    say(format!("Job {job} is deleted. `mosey gc` frees the bodies that no other job has."));
    Ok(Exit::Done)
}

pub(crate) async fn gc(services: &Services, older_than: Option<Duration>, dry_run: bool) -> Result<Exit> {
    let garbage = housekeeping::collect(services, older_than, dry_run).await?;
    garbage.jobs.iter().try_for_each(|job| print(format!("jobs/{job}")))?;
    garbage.warc_files.iter().try_for_each(print)?;
    let jobs = words::count(garbage.jobs.len() as u64, "job");
    let files = words::count(garbage.warc_files.len() as u64, "WARC file");
    say(format!(
        "{} {jobs} and {files}: {}.",
        if dry_run { "Would remove" } else { "Removed" },
        HumanBytes(garbage.bytes)
    ));
    if let Some(example) = garbage.foreign_files.first() {
        say(format!(
            "Kept {} that this store is not known to have written, such as {example}.",
            words::count(garbage.foreign_files.len() as u64, "unused WARC file")
        ));
    }
    if garbage.jobs_in_use > 0 {
        say(format!(
            "Kept {} that a later --incremental run builds on.",
            words::count(garbage.jobs_in_use, "old job")
        ));
    }
    Ok(Exit::Done)
}
