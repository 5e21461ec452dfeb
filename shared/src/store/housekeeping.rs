//! Lists the store's files by what they are, and removes them. Names are relative to the store.

use super::jobs::tenant_mark;
use super::{Store, hour_of};
use crate::{Fault, JobId, Time};

/// One of a job's files of records.
pub struct RecordFile {
    pub name: String,
    pub round: u32,
}

impl Store {
    async fn files_in(&self, folder: &str) -> Result<Vec<String>, Fault> {
        Ok(self.list(folder).await?.iter().map(|name| format!("{folder}/{name}")).collect())
    }

    pub async fn size(&self, name: &str) -> Result<u64, Fault> {
        self.objects.size(name).await.map_err(|error| self.fault(error))
    }

    pub async fn remove(&self, name: &str) -> Result<(), Fault> {
        self.objects.remove(name).await.map_err(|error| self.fault(error))
    }

    /// Those that nobody appends to any more. A writer's note is there before its file is.
    pub async fn closed_warc_files(&self) -> Result<Vec<String>, Fault> {
        let (mut files, open) = (self.files_in("warc").await?, self.list("open").await?);
        files.retain(|file| file.ends_with(".warc.gz") && !open.iter().any(|note| file.contains(note)));
        Ok(files)
    }

    pub async fn record_files(&self, job: &JobId) -> Result<Vec<RecordFile>, Fault> {
        let file = |name: String| {
            let (before, _) = name.rsplit('/').next()?.split_once("records-")?;
            let round = before
                .strip_prefix("retry-")
                .map_or(Some(0), |round| round.trim_end_matches('-').parse().ok())?;
            Some(RecordFile { name, round })
        };
        Ok(self.files_in(&format!("jobs/{job}")).await?.into_iter().filter_map(file).collect())
    }

    /// As JSON Lines, and none if it has gone.
    pub async fn read_record_file(&self, file: &RecordFile) -> Result<String, Fault> {
        Ok(self.get_lines(&file.name).await?.unwrap_or_default())
    }

    /// All that is a job's own. Its summary is the last, so that a removal that was cut short can be repeated.
    pub async fn job_files(&self, job: &JobId) -> Result<Vec<String>, Fault> {
        let spec = self.summary(job).await?.map(|summary| summary.spec).unwrap_or_default();
        let mut files = self.files_in(&format!("jobs/{job}")).await?;
        files.sort_by_key(|name| name.ends_with("job.json"));
        let in_series = spec.incremental.map(|series| format!("incremental/{}/{job}", series.name));
        Ok(in_series
            .into_iter()
            .chain(spec.tenant.map(|tenant| tenant_mark(&tenant, job)))
            .chain(files)
            .collect())
    }

    /// Those of the hours that had ended by then.
    pub async fn journal_files_before(&self, time: Time) -> Result<Vec<String>, Fault> {
        let mut files = Vec::new();
        for hour in self.list("journal").await?.iter().filter(|hour| **hour < hour_of(time)) {
            files.extend(self.files_in(&format!("journal/{hour}")).await?);
        }
        Ok(files)
    }

    /// The frontiers that have used it: each fleet's namespace, and `None` for embedded mode's.
    pub async fn users(&self) -> Result<Vec<Option<String>>, Fault> {
        let embedded = (self.size("frontier.sqlite").await? > 0).then_some(None);
        Ok(self.list("fleets").await?.into_iter().map(Some).chain(embedded).collect())
    }
}
