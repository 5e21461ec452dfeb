//! `jobs`, `retry`, `delete` and `gc`.

use std::collections::BTreeSet;
use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use indicatif::{HumanBytes, HumanCount};
use jiff::tz::TimeZone;
use mosey_model::job::{JobName, JobRef, Rules};
use mosey_model::{Fault, JobId, redact};
use mosey_runtime::Services;
use mosey_scheduler::archive::archive;
use mosey_scheduler::jobs::housekeeping;
use mosey_scheduler::jobs::records::RecordReader;
use mosey_scheduler::jobs::results::find_job_if_any;
use mosey_scheduler::jobs::retry::Credentials;
use mosey_scheduler::jobs::status::JobStatus;
use mosey_scheduler::words;

use crate::args::{JobsArgs, RetryArgs};
use crate::control::named;
use crate::exit::Exit;
use crate::lock::CrawlLock;
use crate::terminal::{print, say};
use crate::{credentials, embedded};

pub(crate) async fn jobs(
    services: &Services,
    JobsArgs { name, state, key, limit, json }: JobsArgs,
) -> Result<Exit> {
    let mut out = std::io::stdout();
    let mut separator = "";
    let heading = format!(
        "{:36}  {:9}  {:16}  {:>10}  {:>8}  {:12}  FIRST URL\n",
        "JOB", "STATE", "STARTED", "URLS", "FAILED", "NAME"
    );
    write!(out, "{}", if json { "[" } else { &heading })?;
    let mut left = limit.unwrap_or(usize::MAX);
    let is_unfinished =
        !state.is_empty() && state.iter().all(|state| ["running", "paused"].contains(&state.as_str()));
    for id in jobs_to_look_at(services, name.as_ref(), key.as_deref(), is_unfinished).await? {
        if left == 0 {
            break;
        }
        let Some(report) = find_job_if_any(services, &id).await? else { continue };
        let Rules { name: own_name, tenant, .. } = &report.job.rules;
        if !(state.is_empty() || state.contains(&report.job.state.to_string()))
            || (name.is_some() && name != *own_name)
            || (key.is_some() && key != *tenant)
        {
            continue;
        }
        left -= 1;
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
            "{id}  {:9}  {started}  {urls:>10}  {failed:>8}  {:12}  {:.80}",
            job.state.to_string(),
            job.rules.name.map(|name| name.to_string()).unwrap_or_default(),
            redact::urls(&first.unwrap_or_default())
        )?;
    }
    write!(out, "{}", if json { "]\n" } else { "" })?;
    Ok(Exit::Done)
}

/// Newest first. The store's lists spare a look at each job.
async fn jobs_to_look_at(
    services: &Services,
    name: Option<&JobName>,
    key: Option<&str>,
    is_unfinished: bool,
) -> Result<Vec<JobId>, Fault> {
    let mut jobs: BTreeSet<_> = services.frontier.jobs().await?.into_iter().map(|job| job.id).collect();
    jobs.extend(match (name, key) {
        _ if is_unfinished => Vec::new(),
        (Some(name), _) => services.store.jobs_named(name, key).await?,
        (None, Some(key)) => services.store.jobs_of(key).await?,
        (None, None) => services.store.jobs().await?,
    });
    Ok(jobs.into_iter().rev().collect())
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

pub(crate) async fn retry(
    services: &Services,
    RetryArgs { job, headers, cookies, filter }: RetryArgs,
) -> Result<Exit> {
    let given = Credentials {
        headers: credentials::headers(&headers)?,
        cookies: credentials::cookies(cookies.as_deref())?,
    };
    let job = named(services, job).await?;
    let lock = CrawlLock::take_unless_served(services).await?;
    let count = mosey_scheduler::jobs::retry::retry(services, &job, given, filter.into()).await?;
    print(&job)?;
    say(format!("Job {job} has {} to fetch.", words::count(count, "more URL")));
    match lock {
        Some(lock) if count > 0 => embedded::run_and_conclude(services, lock, &job).await,
        // A round whose leftovers all had records has ended at once.
        Some(_) => Ok(archive(services, &job).await.map(|()| Exit::Done)?),
        None => Ok(Exit::Done),
    }
}

pub(crate) async fn delete(services: &Services, job: JobRef) -> Result<Exit> {
    let job = named(services, job).await?;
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
