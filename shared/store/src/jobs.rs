//! The files of jobs: their summaries, and the marks that list them.

use mosey_model::fault::read_versioned;
use mosey_model::job::{Job, JobName, JobSpec};
use mosey_model::keys::{folder_of, short_digest};
use mosey_model::{Fault, JobId, Origin, Time};
use serde::{Deserialize, Serialize};

use crate::store::{FORMAT, Store, to_json};

/// Holds a mark for each deleted job, and a list of its unsigned WARC files if it had any.
pub(crate) const DELETED: &str = "deleted";

/// What is kept of a job that has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    version: u32,
    pub spec: JobSpec,
    pub job: Job,
}

/// A file of records, an index or a summary, ready to be written. Its name decides its content, unless Redis has lost
/// writes and the job has gone another way since.
pub struct JobFile {
    pub(crate) name: String,
    pub(crate) bytes: Vec<u8>,
}

impl JobFile {
    /// Credentials are left out.
    pub fn summary(spec: JobSpec, job: Job) -> Self {
        let spec = spec.without_credentials();
        let name = summary_name(&job.id, job.round);
        Self { name, bytes: to_json(&Summary { version: FORMAT, spec, job }) }
    }
}

pub(crate) fn tenant_mark(tenant: &str, job: &JobId) -> String {
    format!("tenants/{}/{job}", folder_of(tenant))
}

/// No name has an `@`.
pub(crate) fn name_folder(name: &JobName, tenant: Option<&str>) -> String {
    tenant.map_or(format!("names/{name}"), |tenant| format!("names/{name}@{}", folder_of(tenant)))
}

pub(crate) fn round_prefix(job: &JobId, round: u32) -> String {
    if round == 0 { format!("jobs/{job}/") } else { format!("jobs/{job}/retry-{round}-") }
}

pub(crate) fn summary_name(job: &JobId, round: u32) -> String {
    format!("{}job.json", round_prefix(job, round))
}

impl Store {
    pub(crate) async fn job_ids(&self, folder: &str) -> Result<Vec<JobId>, Fault> {
        Ok(self.list(folder).await?.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// Oldest first.
    pub async fn jobs(&self) -> Result<Vec<JobId>, Fault> {
        self.job_ids("jobs").await
    }

    /// The jobs of one `--incremental` name, oldest first.
    pub async fn series(&self, name: &str) -> Result<Vec<JobId>, Fault> {
        self.job_ids(&format!("incremental/{name}")).await
    }

    pub async fn join_series(&self, name: &str, job: &JobId) -> Result<(), Fault> {
        self.put(&format!("incremental/{name}/{job}"), job.as_str().into()).await
    }

    /// One owner's, oldest first.
    pub async fn jobs_named(&self, name: &JobName, tenant: Option<&str>) -> Result<Vec<JobId>, Fault> {
        self.job_ids(&name_folder(name, tenant)).await
    }

    /// If it has a name.
    pub async fn mark_as_named(&self, job: &JobId, spec: &JobSpec) -> Result<(), Fault> {
        let Some(name) = &spec.name else { return Ok(()) };
        self.put(&format!("{}/{job}", name_folder(name, spec.tenant.as_deref())), job.as_str().into()).await
    }

    /// The WARC record of an origin's robots.txt, for a job's archive. The first one stays.
    pub async fn add_robots(&self, job: &JobId, origin: &Origin, member: Vec<u8>) -> Result<(), Fault> {
        let name = format!("robots/{job}/{}.warc.gz", short_digest(origin.to_string()));
        self.put_once(&name, member).await.map(drop)
    }

    pub async fn jobs_with_robots(&self) -> Result<Vec<JobId>, Fault> {
        self.job_ids("robots").await
    }

    pub async fn robots_files(&self, job: &JobId) -> Result<Vec<String>, Fault> {
        let mut files = self.files_in(&format!("robots/{job}")).await?;
        files.retain(|name| name.ends_with(".warc.gz"));
        Ok(files)
    }

    pub async fn robots_member(&self, file: &str) -> Result<Vec<u8>, Fault> {
        Ok(self.get(file).await?.unwrap_or_default())
    }

    /// Those that have ended, oldest first.
    pub async fn jobs_of(&self, tenant: &str) -> Result<Vec<JobId>, Fault> {
        self.job_ids(&format!("tenants/{}", folder_of(tenant))).await
    }

    pub async fn mark_as_tenants(&self, tenant: &str, job: &JobId) -> Result<(), Fault> {
        self.put(&tenant_mark(tenant, job), job.as_str().into()).await
    }

    /// That of the last round that has ended. In a store of version 1, `job.json` may be of any round.
    pub async fn summary(&self, job: &JobId) -> Result<Option<Summary>, Fault> {
        let mut last: Option<Summary> = None;
        loop {
            let name = summary_name(job, last.as_ref().map_or(0, |summary| summary.job.round + 1));
            match self.get(&name).await? {
                Some(json) => last = Some(read_versioned(&name, &json, FORMAT)?),
                None => return Ok(last),
            }
        }
    }

    /// False if a file of its name has other content, which stays.
    pub async fn add_file(&self, file: &JobFile) -> Result<bool, Fault> {
        self.put_once(&file.name, file.bytes.clone()).await
    }

    pub async fn replace_file(&self, file: JobFile) -> Result<(), Fault> {
        self.put(&file.name, file.bytes).await
    }

    /// Tells whoever still writes the job's files to remove them again.
    pub async fn mark_deleted(&self, job: &JobId, now: Time) -> Result<(), Fault> {
        self.put(&format!("{DELETED}/{job}"), now.timestamp().to_string().into()).await
    }

    pub async fn is_deleted(&self, job: &JobId) -> Result<bool, Fault> {
        Ok(self.get(&format!("{DELETED}/{job}")).await?.is_some())
    }

    /// The names of the marks of the jobs that were deleted before then.
    pub async fn deletion_marks_before(&self, time: Time) -> Result<Vec<String>, Fault> {
        let mut old = Vec::new();
        for job in self.job_ids(DELETED).await? {
            let name = format!("{DELETED}/{job}");
            let text = self.get(&name).await?.unwrap_or_default();
            if String::from_utf8_lossy(&text).parse().is_ok_and(|deleted| Time::of(deleted) < time) {
                old.push(name);
            }
        }
        Ok(old)
    }
}
