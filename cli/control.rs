//! `wait`, `pause`, `resume` and `cancel`.

use std::time::Duration;

use anyhow::{Result, bail};
use mosey_frontier::steps::{JobOrder, Seal};
use mosey_model::JobId;
use mosey_model::Token;
use mosey_model::job::{JobRef, JobState, StoppedBy};
use mosey_runtime::Services;
use mosey_scheduler::archive::archive;
use mosey_scheduler::jobs::names;
use mosey_scheduler::jobs::results::{find_job, newest_job};
use mosey_scheduler::words;

use crate::exit::{Exit, usage};
use crate::lock::{CrawlLock, is_crawling};
use crate::terminal::{print_if_read, say};
use crate::{embedded, watch};

pub(crate) async fn named(services: &Services, job: JobRef) -> Result<JobId> {
    match (names::find(services, job.clone(), None).await?, job) {
        (Some(id), _) | (None, JobRef::Id(id)) => Ok(id),
        (None, JobRef::Name(name)) => {
            Err(usage(format!("`{name}` is not a job id, and no job has that name: `mosey jobs` lists them")))
        }
    }
}

pub(crate) async fn named_or_newest(services: &Services, job: Option<JobRef>) -> Result<JobId> {
    match job {
        Some(job) => named(services, job).await,
        None => Ok(newest_job(services).await?),
    }
}

pub(crate) async fn wait(
    services: &Services,
    job: Option<JobRef>,
    timeout: Option<Duration>,
) -> Result<Exit> {
    let id = named_or_newest(services, job).await?;
    let report =
        match tokio::time::timeout(timeout.unwrap_or(Duration::MAX), watch::wait(services, &id)).await {
            Ok(ended) => return Ok(watch::conclude(services, &ended?).await),
            Err(_) => find_job(services, &id).await?,
        };
    if report.job.state.has_ended() {
        return Ok(watch::conclude(services, &report.job).await);
    }
    say(format!(
        "Job {id} goes on: {}. To read what it has: {}",
        words::progress(&report),
        words::command(services, "export", &id)
    ));
    Ok(Exit::Incomplete)
}

pub(crate) async fn order(services: &Services, job: Option<JobRef>, order: JobOrder) -> Result<Exit> {
    if job.is_none() && services.settings.is_fleet() {
        return Err(usage(
            "in a fleet the newest job may be someone else's: give the job's id, which `mosey status` lists",
        ));
    }
    let id = named_or_newest(services, job).await?;
    let is_alone = !services.settings.is_fleet() && !is_crawling(services)?;
    let job = match services.frontier.control(&id, order).await? {
        Some(job) => job,
        None => find_job(services, &id).await?.job,
    };
    if job.state == JobState::Cancelled && order != JobOrder::Cancel {
        bail!("job {id} was cancelled: `mosey retry {id}` fetches what it left");
    } else if order == JobOrder::Resume {
        print_if_read(&id)?;
    }
    if is_alone && job.state.has_ended() {
        archive(services, &id).await?;
    }
    match order {
        JobOrder::Resume if is_alone && job.state.has_ended() => {
            return Ok(watch::conclude(services, &job).await);
        }
        JobOrder::Resume if is_alone => {
            let lock = CrawlLock::take(services).await?;
            // The process that was reading its list has gone.
            services
                .frontier
                .run(Seal {
                    job: id.clone(),
                    opener: (job.round > 0).then(Token::generate),
                    stopped_by: Some(StoppedBy::IntakeInterrupted),
                    batches: Vec::new(),
                })
                .await?;
            return embedded::run_and_conclude(services, lock, &id).await;
        }
        _ if job.state == JobState::Done => say(format!("Job {id} is done already, so nothing has changed.")),
        _ => say(format!("Job {id} is {}.", job.state)),
    }
    Ok(Exit::Done)
}
