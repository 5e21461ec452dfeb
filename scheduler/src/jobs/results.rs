//! Finds a job, in the frontier or in the store.

use std::collections::{BTreeSet, HashSet};

use mosey_frontier::steps::{JobReport, ReadFleet};
use mosey_model::job::JobSpec;
use mosey_model::{Fault, JobId};
use mosey_runtime::Services;
use mosey_store::standing::Stream;

/// The newest job that no API tenant and no stream made.
pub async fn newest_job(services: &Services) -> Result<JobId, Fault> {
    let mut jobs = OwnJobs::list(services).await?;
    for stream in services
        .store
        .defined::<Stream>(&services.settings.namespace)
        .await?
        .iter()
        .flat_map(|name| name.parse())
    {
        services.store.jobs_named(&stream, None).await?.iter().for_each(|job| _ = jobs.remaining.remove(job));
    }
    match jobs.next().await? {
        Some((job, Maker::User)) => Ok(job),
        // An older job in its place would pass for the newest.
        Some((job, Maker::Unknown)) => Err(Fault::Fatal(format!(
            "Redis has lost job {job}, which may be yours or an API tenant's: give the id of the job that you mean"
        ))),
        None => {
            let others = if services.settings.is_fleet() { ", other than any of API tenants" } else { "" };
            let store = services.store.address();
            Err(Fault::Fatal(format!(
                "there is no job yet in {store}{others}: start one with `mosey crawl URL`"
            )))
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Maker {
    User,
    /// Redis lost the job before it ended, and its records do not say whose they are.
    Unknown,
}

/// Goes through the jobs, newest first, and passes over those of API tenants.
pub(crate) struct OwnJobs<'a> {
    services: &'a Services,
    remaining: BTreeSet<JobId>,
    tenants_met: HashSet<String>,
}

impl<'a> OwnJobs<'a> {
    pub(crate) async fn list(services: &'a Services) -> Result<Self, Fault> {
        // The frontier first: whatever leaves it meanwhile is in the store by then.
        let in_frontier = services.frontier.jobs().await?;
        let mut remaining: BTreeSet<_> = services.store.jobs().await?.into_iter().collect();
        for job in in_frontier {
            match job.rules.tenant {
                Some(_) => remaining.remove(&job.id),
                None => remaining.insert(job.id),
            };
        }
        Ok(Self { services, remaining, tenants_met: HashSet::new() })
    }

    pub(crate) async fn next(&mut self) -> Result<Option<(JobId, Maker)>, Fault> {
        while let Some(id) = self.remaining.pop_last() {
            match find_job_if_any(self.services, &id).await?.map(|report| report.job.rules.tenant) {
                Some(None) => return Ok(Some((id, Maker::User))),
                Some(Some(tenant)) => self.pass_over(tenant).await?,
                None if !self.services.store.record_files(&id).await?.is_empty() => {
                    let is_fleet = self.services.settings.is_fleet();
                    return Ok(Some((id, if is_fleet { Maker::Unknown } else { Maker::User })));
                }
                None => {}
            }
        }
        Ok(None)
    }

    /// One listing for a tenant, in place of a read for each of its jobs.
    async fn pass_over(&mut self, tenant: String) -> Result<(), Fault> {
        if self.tenants_met.insert(tenant.clone()) {
            for job in self.services.store.jobs_of(&tenant).await? {
                self.remaining.remove(&job);
            }
        }
        Ok(())
    }
}

/// Newest first.
pub async fn all_jobs(Services { frontier, store, .. }: &Services) -> Result<Vec<JobId>, Fault> {
    let mut jobs: BTreeSet<_> = frontier.jobs().await?.into_iter().map(|job| job.id).collect();
    jobs.extend(store.jobs().await?);
    Ok(jobs.into_iter().rev().collect())
}

/// Its options, without its credentials once it has ended.
pub(crate) async fn find_spec(
    Services { frontier, store, .. }: &Services,
    id: &JobId,
) -> Result<Option<JobSpec>, Fault> {
    match store.summary(id).await? {
        Some(summary) => Ok(Some(summary.spec)),
        None => frontier.spec(id).await,
    }
}

pub async fn find_job(services: &Services, id: &JobId) -> Result<JobReport, Fault> {
    match find_job_if_any(services, id).await? {
        Some(report) => Ok(report),
        None => Err(missing(services, id).await?),
    }
}

pub async fn find_job_if_any(services: &Services, id: &JobId) -> Result<Option<JobReport>, Fault> {
    if let report @ Some(_) = services.frontier.job(id).await? {
        return Ok(report);
    }
    Ok(services.store.summary(id).await?.map(|stored| JobReport::of_ended(stored.job)))
}

pub(crate) async fn missing(Services { frontier, store, .. }: &Services, id: &JobId) -> Result<Fault, Fault> {
    Ok(Fault::Fatal(if !store.record_files(id).await?.is_empty() {
        format!(
            "job {id} cannot go on: Redis has lost its data. `mosey export {id}` gives the records that had reached the store"
        )
    } else if let Some(time) = frontier.run(ReadFleet {}).await?.data_lost_at {
        format!(
            "there is no job {id}. Redis lost its data at {:.0}, and with it any job that had not ended",
            time.timestamp()
        )
    } else {
        format!(
            "there is no job {id} here: check the id, `store` and `namespace`. `mosey status` lists the running ones"
        )
    }))
}
