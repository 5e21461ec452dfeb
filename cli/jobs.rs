//! `jobs`: the list of jobs.

use std::collections::BTreeSet;
use std::io::Write;
use std::pin::pin;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::HumanCount;
use jiff::tz::TimeZone;
use mosey_model::job::{Job, JobName};
use mosey_model::{Fault, JobId, redact};
use mosey_runtime::Services;
use mosey_scheduler::jobs::records::RecordReader;
use mosey_scheduler::jobs::results::find_job_if_any;
use mosey_scheduler::jobs::status::JobStatus;

use crate::args::JobsArgs;
use crate::exit::Exit;

/// Each job takes several trips to the store.
const READ_AT_ONCE: usize = 64;

pub(crate) async fn list(services: &Services, args: JobsArgs) -> Result<Exit> {
    let JobsArgs { name, state, key, limit, json } = &args;
    let is_unfinished =
        !state.is_empty() && state.iter().all(|state| ["running", "paused"].contains(&state.as_str()));
    let ids = jobs_to_look_at(services, name.as_ref(), key.as_deref(), is_unfinished).await?;
    let entries = stream::iter(ids)
        .map(|id| entry(services, id, &args))
        .buffered(READ_AT_ONCE)
        .try_filter_map(async |entry| Ok(entry))
        .take(limit.unwrap_or(usize::MAX));
    let mut entries = pin!(entries);

    let heading = format!(
        "{:36}  {:9}  {:16}  {:>10}  {:>8}  {:12}  FIRST URL\n",
        "JOB", "STATE", "STARTED", "URLS", "FAILED", "NAME"
    );
    let (start, between, end) = if *json { ("[", ",", "]\n") } else { (heading.as_str(), "", "") };
    let (mut out, mut separator) = (std::io::stdout(), "");
    write!(out, "{start}")?;
    while let Some(entry) = entries.try_next().await? {
        write!(out, "{}{entry}", std::mem::replace(&mut separator, between))?;
    }
    write!(out, "{end}")?;
    Ok(Exit::Done)
}

/// `None` if the job is gone, or is not among those that were asked for.
async fn entry(
    services: &Services,
    id: JobId,
    JobsArgs { name, state, key, json, .. }: &JobsArgs,
) -> Result<Option<String>> {
    let Some(report) = find_job_if_any(services, &id).await? else { return Ok(None) };
    let job = &report.job;
    let is_wanted = (state.is_empty() || state.contains(&job.state.to_string()))
        && (name.is_none() || *name == job.rules.name)
        && (key.is_none() && name.is_none() || *key == job.rules.tenant);
    if !is_wanted {
        return Ok(None);
    }
    Ok(Some(if *json {
        serde_json::to_string(&JobStatus::of(&report))?
    } else {
        line(services, job).await?
    }))
}

async fn line(services: &Services, job: &Job) -> Result<String> {
    let first = match first_url(services, &job.id).await {
        Err(Fault::Fatal(_)) => Some("(records are missing: `mosey delete` removes the rest)".into()),
        first => first?,
    };
    let started = job.created.timestamp().to_zoned(TimeZone::system()).strftime("%Y-%m-%d %H:%M").to_string();
    let [urls, failed] = [job.counts.accepted, job.counts.failed].map(|count| HumanCount(count).to_string());
    Ok(format!(
        "{}  {:9}  {started}  {urls:>10}  {failed:>8}  {:12}  {:.80}\n",
        job.id,
        job.state.to_string(),
        job.rules.name.as_ref().map(ToString::to_string).unwrap_or_default(),
        redact::urls(&first.unwrap_or_default())
    ))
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
