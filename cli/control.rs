//! `wait`, `pause`, `resume` and `cancel`.

use anyhow::{Result, bail};
use mosey_frontier::steps::{JobOrder, Seal};
use mosey_model::JobId;
use mosey_model::job::{JobState, StoppedBy};
use mosey_runtime::Services;
use mosey_scheduler::jobs::results::{find_job, newest_job};
use mosey_scheduler::service::archive::archive;

use crate::exit::{Exit, usage};
use crate::lock::{CrawlLock, is_crawling};
use crate::terminal::{print, say};
use crate::{embedded, watch};

pub(crate) async fn named_or_newest(services: &Services, job: Option<JobId>) -> Result<JobId> {
    match job {
        Some(job) => Ok(job),
        None => Ok(newest_job(services).await?),
    }
}

pub(crate) async fn wait(services: &Services, job: Option<JobId>) -> Result<Exit> {
    watch::wait(services, &named_or_newest(services, job).await?).await
}

pub(crate) async fn order(services: &Services, job: Option<JobId>, order: JobOrder) -> Result<Exit> {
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
        bail!("job {id} was cancelled, which is for good: start a new one");
    } else if order == JobOrder::Resume {
        print(&id)?;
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
                    opener: None,
                    stopped_by: Some(StoppedBy::IntakeInterrupted),
                    batches: Vec::new(),
                })
                .await?;
            return embedded::run(services, lock, &id).await;
        }
        _ => say(format!("Job {id} is {}.", job.state)),
    }
    Ok(Exit::Done)
}
