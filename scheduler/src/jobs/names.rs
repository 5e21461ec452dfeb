//! The job that a name stands for. Each tenant has names of its own, and so has the operator.

use mosey_model::job::{JobName, JobRef, JobState};
use mosey_model::{Fault, JobId};
use mosey_runtime::Services;

use super::results::find_job_if_any;
use super::shortfall::Shortfall;

/// Of the runs that a comparison looks past.
pub(crate) const MOST_BROKEN_RUNS: usize = 30;

/// `None` if the owner has no job of that name.
pub async fn find(services: &Services, job: JobRef, tenant: Option<&str>) -> Result<Option<JobId>, Fault> {
    match job {
        JobRef::Id(id) => Ok(Some(id)),
        JobRef::Name(name) => Ok(services.store.jobs_named(&name, tenant).await?.pop()),
    }
}

/// The last job of the name that started before this one, and is done. One that broke off may have written no
/// changes, so a recent one that did not is taken in its place.
pub(crate) async fn previous(
    services: &Services,
    name: &JobName,
    tenant: Option<&str>,
    job: &JobId,
) -> Result<Option<JobId>, Fault> {
    let mut broken = Vec::new();
    for id in services.store.jobs_named(name, tenant).await?.into_iter().rev().filter(|id| id < job) {
        if broken.len() == MOST_BROKEN_RUNS {
            break;
        }
        if find_job_if_any(services, &id).await?.is_some_and(|report| report.job.state == JobState::Done) {
            if !Shortfall::of_job(services, &id).await?.is_grave() {
                return Ok(Some(id));
            }
            broken.push(id);
        }
    }
    Ok(broken.into_iter().next())
}
