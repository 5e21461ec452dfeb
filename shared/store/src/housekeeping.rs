//! Lists the store's files by what they are, and removes them. Names are relative to the store.
//!
//! The folder may hold other people's files too, so a file is listed only if its whole name is one that
//! mosey gives.

use std::collections::{BTreeSet, HashSet};
use std::io;

use mosey_model::{Fault, JobId, Time};

use crate::folder::OPEN_FILES;
use crate::identity::{Provenance, Signature, warc_stem};
use crate::jobs::{DELETED, name_folder, summary_name, tenant_mark};
use crate::journal::hour_of;
use crate::permissions::DATABASE;
use crate::store::Store;

impl Store {
    pub(crate) async fn files_in(&self, folder: &str) -> Result<Vec<String>, Fault> {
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
        let mut files = self.files_in("warc").await?;
        let open: HashSet<_> = self.list(OPEN_FILES).await?.into_iter().collect();
        files.retain(|file| warc_stem(file).is_some_and(|stem| !open.contains(stem)));
        Ok(files)
    }

    pub(crate) async fn signature(&self) -> Result<Signature, Fault> {
        let identity = self.get("store.json").await?.ok_or_else(|| io::ErrorKind::NotFound.into());
        identity.and_then(|json| Signature::of(&json)).map_err(|error| self.fault(error))
    }

    /// Those of these WARC files that this store is not known to have written. An unsigned one is known by
    /// the record of a job that has been deleted, or that is about to be: `of_doomed_jobs` has their files.
    pub async fn foreign_warc_files(
        &self,
        files: &BTreeSet<String>,
        of_doomed_jobs: &BTreeSet<String>,
    ) -> Result<BTreeSet<String>, Fault> {
        if files.is_empty() {
            return Ok(BTreeSet::new());
        }
        let signature = self.signature().await?;
        let mut of_deleted_jobs = HashSet::new();
        for list in self.lists_of_deleted_jobs().await? {
            of_deleted_jobs
                .extend(self.get_lines(&list).await?.unwrap_or_default().lines().map(String::from));
        }
        let is_foreign = |file: &&String| match signature.provenance_of_file(file) {
            Provenance::ThisStore => false,
            Provenance::Unsigned => !of_deleted_jobs.contains(*file) && !of_doomed_jobs.contains(*file),
            Provenance::Foreign => true,
        };
        Ok(files.iter().filter(is_foreign).cloned().collect())
    }

    /// Notes the unsigned ones among a job's WARC files, before the records go that show them to be ours.
    pub async fn note_deleted_job(&self, job: &JobId, mut warc_files: BTreeSet<String>) -> Result<(), Fault> {
        let signature = self.signature().await?;
        warc_files.retain(|file| signature.provenance_of_file(file) == Provenance::Unsigned);
        let list = format!("{DELETED}/{job}.txt.gz");
        // A deletion that is repeated has fewer records to go by.
        if warc_files.is_empty() || self.size(&list).await? > 0 {
            return Ok(());
        }
        self.put_lines(&list, warc_files.into_iter().collect()).await
    }

    /// Removes the lists whose WARC files have all gone.
    pub async fn remove_spent_lists(&self) -> Result<(), Fault> {
        let lists = self.lists_of_deleted_jobs().await?;
        if lists.is_empty() {
            return Ok(());
        }
        let present: HashSet<_> = self.files_in("warc").await?.into_iter().collect();
        for list in lists {
            if !self.get_lines(&list).await?.unwrap_or_default().lines().any(|file| present.contains(file)) {
                self.remove(&list).await?;
            }
        }
        Ok(())
    }

    async fn lists_of_deleted_jobs(&self) -> Result<Vec<String>, Fault> {
        let names = self.list(DELETED).await?;
        let jobs = names.iter().filter_map(|name| name.strip_suffix(".txt.gz")?.parse::<JobId>().ok());
        Ok(jobs.map(|job| format!("{DELETED}/{job}.txt.gz")).collect())
    }

    /// All that is a job's own. Its summaries are the last, so that a removal that was cut short can be repeated.
    pub async fn job_files(&self, job: &JobId) -> Result<Vec<String>, Fault> {
        let summary = self.summary(job).await?;
        let mut files = self.segment_files(job).await?;
        files.extend(self.robots_files(job).await?);
        files.extend(self.leftover_files(job).await?.into_iter().map(|(_, name)| name));
        files.extend(self.record_and_index_files(job).await?.into_iter().map(|file| file.name));
        // Summaries are found by counting up, so the last round's goes first.
        let rounds = summary.iter().flat_map(|summary| (0..=summary.job.round).rev());
        let present = self.files_in(&format!("jobs/{job}")).await?;
        files.extend(rounds.map(|round| summary_name(job, round)).filter(|name| present.contains(name)));
        let spec = summary.map(|summary| summary.spec).unwrap_or_default();
        let in_series = spec.incremental.map(|series| format!("incremental/{}/{job}", series.name));
        let named = spec.name.map(|name| format!("{}/{job}", name_folder(&name, spec.tenant.as_deref())));
        Ok(in_series
            .into_iter()
            .chain(named)
            .chain(spec.tenant.map(|tenant| tenant_mark(&tenant, job)))
            .chain(files)
            .collect())
    }

    /// Those of the hours that had ended by then.
    pub async fn journal_files_before(&self, time: Time) -> Result<Vec<String>, Fault> {
        self.journal_files_of(|hour| hour < hour_of(time).as_str(), |_| true).await
    }

    /// The frontiers that have used it: each fleet's namespace, and `None` for embedded mode's.
    pub async fn users(&self) -> Result<Vec<Option<String>>, Fault> {
        let embedded = (self.size(DATABASE).await? > 0).then_some(None);
        let mut users = Vec::new();
        for name in self.list("fleets").await? {
            // A fleet's mark holds its own name.
            if self.size(&format!("fleets/{name}")).await? == name.len() as u64 {
                users.push(Some(name));
            }
        }
        users.extend(embedded);
        Ok(users)
    }
}
