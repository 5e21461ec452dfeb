//! The older jobs that know the last good state of what the earlier job missed: the same owner's runs of
//! the same crawl. Those are told by their name, their options and their seeds.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use futures_util::future::try_join_all;
use mosey_model::JobId;
use mosey_model::job::JobSpec;
use mosey_runtime::Services;
use rusqlite::Connection;

use super::baseline::led_by;
use super::evidence::{Gaps, Observation, ground};
use crate::export::completeness::Completeness;
use crate::export::scratch;
use crate::jobs::records::RecordReader;
use crate::jobs::results::{all_jobs, find_job_if_any, find_spec};

/// A URL that never answers would otherwise have every comparison read the whole store.
const MOST_LOOKED_AT: usize = 2000;
const MOST_JOBS: usize = 30;
const MOST_RECORDS: u64 = 2_000_000;
/// On S3 each job's options are a request.
const LOOKED_AT_ONCE: usize = 16;

/// Oldest first, from the last job that missed nothing.
pub(super) async fn ending_with(services: &Services, earlier: &JobId, later: &JobId) -> Result<Vec<JobId>> {
    let mut history = vec![earlier.clone()];
    let Some(spec) = find_spec(services, earlier).await? else { return Ok(history) };
    let leads = Leads::of(services, later).await?;
    if missed_nothing(services, earlier, &spec, &leads).await? {
        return Ok(history);
    }
    let seeds = Seeds::of(services, earlier).await?;
    let mut older = OlderJobs::list(services, earlier, spec.tenant.clone()).await?;
    let mut records = 0;
    while history.len() <= MOST_JOBS
        && records < MOST_RECORDS
        && let Some((job, other)) = older.next().await?
    {
        let has_other_name = spec.name.is_some() && other.name.is_some() && spec.name != other.name;
        if job == *later
            || has_other_name
            || ground(&other) != ground(&spec)
            || (other.no_bodies && !spec.no_bodies)
        {
            continue;
        }
        let Some(counts) = find_job_if_any(services, &job).await?.map(|report| report.job.counts) else {
            continue;
        };
        // A look at a few of a list's URLs is no run of it, and may have seen a change that was never reported.
        if 2 * counts.accepted < seeds.count || !seeds.are_shared_by(services, &job).await? {
            continue;
        }
        records += counts.settled;
        history.push(job.clone());
        if missed_nothing(services, &job, &other, &leads).await? {
            break;
        }
    }
    history.reverse();
    Ok(history)
}

async fn missed_nothing(services: &Services, job: &JobId, spec: &JobSpec, leads: &Leads) -> Result<bool> {
    if spec.incremental.is_some() {
        return Ok(false);
    }
    let mut reader = RecordReader::open(services, job.clone()).await?;
    let mut records = 0;
    let mut gaps = Gaps::default();
    leads.begin_job()?;
    while let lines @ [_, ..] = &reader.next().await?[..] {
        records += lines.len() as u64;
        for line in lines {
            let observation = Observation::new(reader.parse(line)?, line, Some(spec));
            gaps.note(&observation, None, spec);
            leads.note(&observation)?;
        }
        if gaps != Gaps::default() {
            return Ok(false);
        }
    }
    Ok(!leads.has_silent_listing()? && Completeness::of(services, job, records).await? == Completeness::Whole)
}

/// The URLs that led the later job somewhere, in a temporary database. If a seed or a sitemap among them led
/// an older job nowhere, it had likely sent that job a notice or an empty file.
struct Leads(Connection);

impl Leads {
    async fn of(services: &Services, later: &JobId) -> Result<Self> {
        let database = scratch::database(
            "CREATE TABLE leads (url TEXT PRIMARY KEY, was_listing INTEGER, has_led INTEGER) WITHOUT ROWID",
        )?;
        let mut reader = RecordReader::open(services, later.clone()).await?;
        while let records @ [_, ..] = &reader.next_records().await?[..] {
            let mut insert = database.prepare_cached("INSERT OR IGNORE INTO leads VALUES (?, 0, 0)")?;
            for url in records.iter().filter_map(led_by) {
                insert.execute([url])?;
            }
        }
        Ok(Self(database))
    }

    fn begin_job(&self) -> Result<()> {
        Ok(self.0.execute_batch("UPDATE leads SET was_listing = 0, has_led = 0")?)
    }

    fn note(&self, older: &Observation) -> Result<()> {
        if older.may_lead_on() {
            self.0
                .prepare_cached("UPDATE leads SET was_listing = 1 WHERE url = ?")?
                .execute([&older.record.url])?;
        }
        self.0
            .prepare_cached("UPDATE leads SET has_led = 1 WHERE url = ?")?
            .execute([led_by(&older.record)])?;
        Ok(())
    }

    fn has_silent_listing(&self) -> Result<bool> {
        Ok(self.0.prepare("SELECT 1 FROM leads WHERE was_listing AND NOT has_led")?.exists([])?)
    }
}

/// One owner's jobs with their options, newest first.
struct OlderJobs<'a> {
    services: &'a Services,
    tenant: Option<String>,
    unread: BTreeSet<JobId>,
    /// Oldest first.
    read: Vec<(JobId, JobSpec)>,
    looked_at: usize,
    other_tenants: HashSet<String>,
}

impl<'a> OlderJobs<'a> {
    async fn list(services: &'a Services, than: &JobId, tenant: Option<String>) -> Result<Self> {
        let jobs = match &tenant {
            Some(tenant) => services.store.jobs_of(tenant).await?,
            None => all_jobs(services).await?,
        };
        let unread = jobs.into_iter().filter(|job| job < than).collect();
        Ok(Self { services, tenant, unread, read: Vec::new(), looked_at: 0, other_tenants: HashSet::new() })
    }

    async fn next(&mut self) -> Result<Option<(JobId, JobSpec)>> {
        while self.read.is_empty() && !self.unread.is_empty() && self.looked_at < MOST_LOOKED_AT {
            let jobs: Vec<_> = std::iter::from_fn(|| self.unread.pop_last()).take(LOOKED_AT_ONCE).collect();
            self.looked_at += jobs.len();
            let specs = try_join_all(jobs.iter().map(|job| find_spec(self.services, job))).await?;
            for (job, spec) in jobs.into_iter().zip(specs).rev() {
                match spec {
                    Some(spec) if spec.tenant == self.tenant => self.read.push((job, spec)),
                    Some(JobSpec { tenant: Some(other), .. }) => self.pass_over(other).await?,
                    _ => {}
                }
            }
        }
        Ok(self.read.pop())
    }

    /// A busy tenant's jobs would otherwise use up the search.
    async fn pass_over(&mut self, tenant: String) -> Result<()> {
        if self.other_tenants.insert(tenant.clone()) {
            for job in self.services.store.jobs_of(&tenant).await? {
                self.unread.remove(&job);
            }
        }
        Ok(())
    }
}

/// A job's seeds, in a temporary database.
struct Seeds {
    database: Connection,
    count: u64,
}

impl Seeds {
    async fn of(services: &Services, job: &JobId) -> Result<Self> {
        let database = scratch::database("CREATE TABLE seeds (url TEXT PRIMARY KEY) WITHOUT ROWID")?;
        let mut reader = RecordReader::open(services, job.clone()).await?;
        let mut count = 0;
        while let records @ [_, ..] = &reader.next_records().await?[..] {
            let mut insert = database.prepare_cached("INSERT OR IGNORE INTO seeds VALUES (?)")?;
            for seed in records.iter().filter(|record| record.is_given_seed()) {
                count += insert.execute([&seed.url])? as u64;
            }
        }
        Ok(Self { database, count })
    }

    /// Seeds are fetched first, so the first file of each of a job's logs is enough to tell.
    async fn are_shared_by(&self, services: &Services, job: &JobId) -> Result<bool> {
        for mut log in RecordReader::open(services, job.clone()).await?.by_log() {
            let records = log.next_records().await?;
            let mut find = self.database.prepare_cached("SELECT 1 FROM seeds WHERE url = ?")?;
            for seed in records.iter().filter(|record| record.is_given_seed()) {
                if find.exists([&seed.url])? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}
