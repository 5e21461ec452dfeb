//! `retry`, `delete` and `gc`.

use std::time::Duration;

use anyhow::Result;
use indicatif::HumanBytes;
use mosey_model::job::JobRef;
use mosey_runtime::Services;
use mosey_scheduler::archive::archive;
use mosey_scheduler::jobs::housekeeping;
use mosey_scheduler::jobs::retry::Credentials;
use mosey_scheduler::words;

use crate::args::RetryArgs;
use crate::control::named;
use crate::exit::Exit;
use crate::lock::CrawlLock;
use crate::terminal::{print_if_read, say};
use crate::{credentials, embedded};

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
    print_if_read(&job)?;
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
    garbage.jobs.iter().try_for_each(|job| print_if_read(format!("jobs/{job}")))?;
    garbage.warc_files.iter().try_for_each(print_if_read)?;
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
