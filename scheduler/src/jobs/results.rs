//! Finds a job and its records, in the frontier or in the store.

use std::collections::{BTreeSet, HashSet};

use mosey_frontier::limits::RECORDS_IN_A_FILE;
use mosey_frontier::steps::{JobReport, ReadFleet, ReadJob, ReadRecords, Records};
use mosey_model::job::{Job, JobSpec};
use mosey_model::record::Record;
use mosey_model::{Fault, JobId};
use mosey_runtime::Services;
use url::Url;

/// The newest job that no API tenant made.
pub async fn newest_job(services: &Services) -> Result<JobId, Fault> {
    match OwnJobs::list(services).await?.next().await? {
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
                None if self.services.store.records(&id, 0, 0).await?.is_some() => {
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
pub async fn find_spec(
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
    if let report @ Some(_) = services.frontier.run(ReadJob { job: id.clone() }).await? {
        return Ok(report);
    }
    let ended = |job: Job| JobReport {
        now: job.ended.unwrap_or_default(),
        job,
        retries: Vec::new(),
        holds: Vec::new(),
        lacks_browser: false,
    };
    Ok(services.store.summary(id).await?.map(|stored| ended(stored.job)))
}

pub(crate) async fn missing(Services { frontier, store, .. }: &Services, id: &JobId) -> Result<Fault, Fault> {
    Ok(Fault::Fatal(if store.records(id, 0, 0).await?.is_some() {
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

/// Reads a job's records in the order in which they settled, a file's worth at a time.
#[derive(Clone)]
pub struct RecordReader<'a> {
    services: &'a Services,
    job: JobId,
    round: u32,
    position: u64,
    /// How many records there were at the start. Unknown if the frontier has lost the job.
    total: Option<u64>,
    /// The frontier still has some.
    live: bool,
}

impl<'a> RecordReader<'a> {
    /// A job that has ended needs only the store.
    pub async fn open(services: &'a Services, job: JobId) -> Result<Self, Fault> {
        // The frontier goes first: if Redis lost writes, the job has gone on since its summary was stored.
        let in_frontier = services.frontier.run(ReadJob { job: job.clone() }).await;
        let (total, live, round) = if let Ok(Some(JobReport { job: Job { counts, round, .. }, .. })) =
            &in_frontier
        {
            (Some(counts.settled), counts.archived < counts.settled, *round)
        } else if let Some(stored) = services.store.summary(&job).await? {
            (Some(stored.job.counts.settled), false, stored.job.round)
        } else if let Err(fault) = in_frontier {
            return Err(fault);
        } else if services.store.records(&job, 0, 0).await?.is_some() {
            tracing::warn!(
                "Redis has lost its data, and job {job} with it: these are the records that had reached the store"
            );
            (None, false, 0)
        } else {
            return Err(missing(services, &job).await?);
        };
        Ok(Self { services, job, round, position: 0, total, live })
    }

    pub(crate) fn round(&self) -> u32 {
        self.round
    }

    pub(crate) fn starting_at(self, position: u64) -> Self {
        Self { position: position.min(self.total.unwrap_or(position)), ..self }
    }

    /// Also takes the records that have settled since. Returns whether more may yet come.
    pub async fn catch_up(&mut self) -> Result<bool, Fault> {
        let job = find_job_if_any(self.services, &self.job).await?.map(|report| report.job);
        let Some(job) = job.filter(|job| job.round == self.round) else { return Ok(false) };
        (self.total, self.live) = (Some(job.counts.settled.max(self.position)), true);
        Ok(!job.state.has_ended())
    }

    /// Reads on until it finds this URL's.
    pub async fn find(mut self, url: &Url) -> Result<Option<Record>, Fault> {
        let quoted = serde_json::Value::from(url.as_str()).to_string();
        while let lines @ [_, ..] = &self.next().await?[..] {
            for line in lines.iter().filter(|line| line.contains(&quoted)) {
                let record = self.parse(line)?;
                if record.url == url.as_str() {
                    return Ok(Some(record));
                }
            }
        }
        Ok(None)
    }

    pub fn parse(&self, line: &str) -> Result<Record, Fault> {
        serde_json::from_str(line)
            .map_err(|error| Fault::Fatal(format!("a record of job {} is unreadable: {error}", self.job)))
    }

    pub async fn next_records(&mut self) -> Result<Vec<Record>, Fault> {
        self.next().await?.iter().map(|line| self.parse(line)).collect()
    }

    /// Lines of JSON. None are left when there are none.
    pub async fn next(&mut self) -> Result<Vec<String>, Fault> {
        let left = self.total.map_or(u64::MAX, |total| total - self.position);
        if left == 0 {
            return Ok(Vec::new());
        }
        let mut lines = Vec::new();
        if self.live {
            let read = self
                .services
                .frontier
                .run(ReadRecords { job: self.job.clone(), from: Some(self.position) })
                .await?;
            lines = read
                .filter(|read| read.job.round == self.round)
                .map(|Records { lines, .. }| lines)
                .unwrap_or_default();
        }
        if lines.is_empty() {
            lines = self.stored_lines().await?;
        }
        lines.truncate(left.try_into().unwrap_or(usize::MAX));
        self.position += lines.len() as u64;
        Ok(lines)
    }

    async fn stored_lines(&self) -> Result<Vec<String>, Fault> {
        let Self { services, job, position, .. } = self;
        let within = position % u64::from(RECORDS_IN_A_FILE);
        let file = services.store.records(job, self.round, position - within).await?.unwrap_or_default();
        let lines: Vec<String> = file.lines().skip(within as usize).map(String::from).collect();
        if lines.is_empty() && self.total.is_some() {
            services.check_store().await?;
            let store = services.store.address();
            return Err(Fault::Fatal(format!(
                "the records of job {job} from number {position} on are missing from {store}"
            )));
        }
        Ok(lines)
    }
}
