//! A schedule, with its next and its last run.

use mosey_model::job::{JobName, JobState};
use mosey_model::{Fault, JobId, Time};
use mosey_runtime::Services;
use mosey_store::standing::{Run, Schedule};
use serde::Serialize;

use crate::jobs::results::find_job_if_any;
use crate::{schedules, words};

#[derive(Serialize)]
pub(super) struct ScheduleRow {
    name: JobName,
    cron: String,
    timezone: String,
    /// In words.
    next: String,
    last: Option<LastRun>,
}

#[derive(Serialize)]
struct LastRun {
    job: JobId,
    at: Time,
    /// `None` if the job has not started yet, or is gone.
    state: Option<JobState>,
    failed: u64,
}

pub(super) async fn names(Services { store, settings, .. }: &Services) -> Result<Vec<String>, Fault> {
    store.defined::<Schedule>(&settings.namespace).await
}

impl ScheduleRow {
    pub(super) async fn read(services: &Services, name: JobName, now: Time) -> Result<Option<Self>, Fault> {
        let Some(standing) = schedules::find(services, name).await? else { return Ok(None) };
        let last = match &standing.last {
            Some((_, run)) => Some(LastRun::read(services, run).await?),
            None => None,
        };
        let is_running = last.as_ref().and_then(|last| last.state).is_some_and(|state| !state.has_ended());
        let next = match standing.next() {
            None => "no further run".into(),
            Some(next) if next > now => format!("next at {}", words::clock(next, now)),
            Some(_) if is_running => "due, once its last run has ended".into(),
            Some(_) => "due now".into(),
        };
        let Schedule { cron, timezone, .. } = standing.schedule;
        Ok(Some(Self { name: standing.name, cron, timezone, next, last }))
    }
}

impl LastRun {
    async fn read(services: &Services, run: &Run) -> Result<Self, Fault> {
        let job = find_job_if_any(services, &run.job).await?.map(|report| report.job);
        Ok(Self {
            job: run.job.clone(),
            at: run.at,
            state: job.as_ref().map(|job| job.state),
            failed: job.map_or(0, |job| job.counts.failed),
        })
    }
}
