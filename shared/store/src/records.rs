//! A job's records. Each of its logs is a series of files, with an index for every hundred.

use futures_util::{StreamExt, stream};
use std::borrow::Cow;

use mosey_model::job::RecordLog;
use mosey_model::{Fault, JobId, Shard};
use serde::Deserialize;

use crate::folder::blocking;
use crate::index::{self, Search};
use crate::jobs::{JobFile, round_prefix};
use crate::store::{FILES_AT_ONCE, Store};

const RECORDS_IN_A_FILE: u64 = RecordLog::IN_A_FILE;
pub const RECORDS_IN_AN_INDEX: u64 = 100 * RECORDS_IN_A_FILE;

fn log_prefix(job: &JobId, round: u32, shard: Shard) -> String {
    round_prefix(job, round) + &if shard == Shard::HOME { String::new() } else { format!("shard-{shard}-") }
}

fn records_name(job: &JobId, round: u32, shard: Shard, first: u64) -> String {
    format!("{}records-{first:012}.jsonl.gz", log_prefix(job, round, shard))
}

fn index_name(job: &JobId, round: u32, shard: Shard, first: u64, count: u64) -> String {
    format!("{}records-{first:012}-{count}.index", log_prefix(job, round, shard))
}

/// One of a job's files of records, or an index of some.
pub struct RecordFile {
    pub name: String,
    pub round: u32,
    shard: Shard,
    first: u64,
    pub(crate) is_index: bool,
}

impl RecordFile {
    /// `None` unless mosey would give a file this very name.
    pub(crate) fn named(job: &JobId, name: String) -> Option<Self> {
        let (before, after) = name.rsplit('/').next()?.split_once("records-")?;
        let number = |label| before.split_once(label).map_or(Some("0"), |(_, rest)| rest.split('-').next());
        let round = number("retry-")?.parse().ok()?;
        let shard = Shard(number("shard-")?.parse().ok()?);
        let first = after.get(..12)?.parse().ok()?;
        let indexed = after[12..].strip_suffix(".index").and_then(|count| count.get(1..)?.parse().ok());
        let own = match indexed {
            Some(count) => index_name(job, round, shard, first, count),
            None => records_name(job, round, shard, first),
        };
        (name == own).then_some(Self { name, round, shard, first, is_index: indexed.is_some() })
    }
}

impl Store {
    /// The file that starts at record number `first`, as JSON Lines.
    pub async fn records(&self, job: &JobId, log: RecordLog, first: u64) -> Result<Option<String>, Fault> {
        self.get_lines(&records_name(job, log.round, log.shard, first)).await
    }

    /// `lines` are the last of the log.
    pub async fn pack_records(
        &self,
        job: &JobId,
        log: RecordLog,
        lines: Vec<String>,
    ) -> Result<JobFile, Fault> {
        let name = records_name(job, log.round, log.shard, log.count - lines.len() as u64);
        Ok(JobFile { name, bytes: self.pack(self.without_purged(lines).await?).await? })
    }

    /// The log's last index, made from its files. A single file needs none.
    pub async fn pack_index(&self, job: &JobId, log: RecordLog) -> Result<Option<JobFile>, Fault> {
        let first = log.count.saturating_sub(1) / RECORDS_IN_AN_INDEX * RECORDS_IN_AN_INDEX;
        let count = log.count - first;
        if count <= RECORDS_IN_A_FILE {
            return Ok(None);
        }
        let mut table = index::Table::for_count(count);
        let starts = (first..log.count).step_by(RECORDS_IN_A_FILE as usize);
        let mut files =
            stream::iter(starts).map(|at| self.records(job, log, at)).buffered(FILES_AT_ONCE).enumerate();
        while let Some((number, read)) = files.next().await {
            // Without an index a reader looks through the files, and says which is missing or damaged.
            let lines = match read {
                Ok(Some(lines)) => lines,
                Ok(None) | Err(Fault::Fatal(_)) => return Ok(None),
                Err(outage) => return Err(outage),
            };
            let add = move || {
                lines.lines().filter_map(url_in).for_each(|url| table.add(&url, number as u8));
                Ok(table)
            };
            table = blocking(add).await.map_err(|error| self.fault(error))?;
        }
        Ok(Some(JobFile {
            name: index_name(job, log.round, log.shard, first, count),
            bytes: table.into_bytes(),
        }))
    }

    /// The numbers at which the files start that may have this URL, among those that the index from record
    /// `first` on covers. `None` if there is no such index.
    pub async fn look_up(
        &self,
        job: &JobId,
        log: RecordLog,
        first: u64,
        url: &str,
    ) -> Result<Option<Vec<u64>>, Fault> {
        let count = RECORDS_IN_AN_INDEX.min(log.count - first);
        let name = index_name(job, log.round, log.shard, first, count);
        let mut search = Search::new(url, count);
        while let Some(range) = search.next_range() {
            match self.objects.get(&name, Some(range)).await.map_err(|error| self.fault(error))? {
                Some(bytes) if !bytes.is_empty() => search.read(&bytes),
                _ => return Ok(None),
            }
        }
        Ok(Some(search.files().map(|number| first + u64::from(number) * RECORDS_IN_A_FILE).collect()))
    }

    pub(crate) async fn record_and_index_files(&self, job: &JobId) -> Result<Vec<RecordFile>, Fault> {
        let files = self.files_in(&format!("jobs/{job}")).await?;
        Ok(files.into_iter().filter_map(|name| RecordFile::named(job, name)).collect())
    }

    pub async fn record_files(&self, job: &JobId) -> Result<Vec<RecordFile>, Fault> {
        let mut files = self.record_and_index_files(job).await?;
        files.retain(|file| !file.is_index);
        Ok(files)
    }

    /// As JSON Lines, and none if it has gone.
    pub async fn read_record_file(&self, file: &RecordFile) -> Result<String, Fault> {
        Ok(self.get_lines(&file.name).await?.unwrap_or_default())
    }

    /// A round's logs as far as they have reached the store, for when Redis has lost their counts.
    pub async fn stored_logs(&self, job: &JobId, round: u32) -> Result<Vec<RecordLog>, Fault> {
        let mut files = self.record_files(job).await?;
        files.retain(|file| file.round == round);
        let mut logs = Vec::new();
        for of_shard in files.chunk_by(|a, b| a.shard == b.shard) {
            let last = &of_shard[of_shard.len() - 1];
            let count = last.first + self.read_record_file(last).await?.lines().count() as u64;
            logs.push(RecordLog { round, shard: last.shard, count });
        }
        Ok(logs)
    }
}

fn url_in(record: &str) -> Option<Cow<'_, str>> {
    #[derive(Deserialize)]
    struct Named<'a> {
        #[serde(borrow)]
        url: Cow<'a, str>,
    }
    serde_json::from_str(record).ok().map(|Named { url }| url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_of_records_is_known_by_its_whole_name() {
        let job = JobId::new(uuid::Uuid::now_v7());
        let read = |name: String| {
            RecordFile::named(&job, name).map(|file| (file.round, file.shard.0, file.first, file.is_index))
        };

        assert_eq!(read(records_name(&job, 0, Shard::HOME, 1000)), Some((0, 0, 1000, false)));
        assert_eq!(read(records_name(&job, 12, Shard(3), 0)), Some((12, 3, 0, false)));
        assert_eq!(read(index_name(&job, 0, Shard(3), 0, 1500)), Some((0, 3, 0, true)));
        for name in
            ["my-records-000000000000.jsonl.gz", "records-2019.jsonl.gz", "records-000000000000.jsonl"]
        {
            assert_eq!(read(format!("jobs/{job}/{name}")), None, "{name}");
        }
    }
}
