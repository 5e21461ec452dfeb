//! The journal's entries in the store, a folder for each hour. A file has one of 16 groups of domains.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use mosey_model::journal::JournalEntry;
use mosey_model::{Domain, Fault, Layout, Shard, Time};

use crate::store::{FILES_AT_ONCE, Store};

const GROUPS: Layout = Layout::ON_A_CLUSTER;
const MICROS_IN_AN_HOUR: i64 = 3_600_000_000;

/// Entries on their way to the store, by hour and group. They take less memory as text.
#[derive(Default)]
pub struct JournalFiles(BTreeMap<(i64, Shard), JournalFile>);

struct JournalFile {
    /// All of its name but the count.
    stem: String,
    lines: Vec<u8>,
    count: u64,
}

impl JournalFiles {
    pub fn add(&mut self, entry: &JournalEntry) {
        let JournalEntry { at, domain, .. } = entry;
        let file = self.0.entry((at.0 / MICROS_IN_AN_HOUR, GROUPS.shard_of(domain))).or_insert_with(|| {
            let stem = format!("journal/{}/{}{}", hour_of(*at), journal_group(domain), at.0);
            JournalFile { stem, lines: Vec::new(), count: 0 }
        });
        serde_json::to_writer(&mut file.lines, entry).expect("plain data");
        file.lines.push(b'\n');
        file.count += 1;
    }

    pub fn entries(&self) -> u64 {
        self.0.values().map(|file| file.count).sum()
    }
}

/// Sorts as time does.
pub(crate) fn hour_of(time: Time) -> String {
    time.timestamp().strftime("%Y-%m-%dT%H").to_string()
}

fn is_hour(name: &str) -> bool {
    name.replace(|c: char| c.is_ascii_digit(), "0") == "0000-00-00T00"
}

/// It starts the names of the files that have the domain's entries.
fn journal_group(domain: &Domain) -> String {
    format!("d{:02}-", GROUPS.shard_of(domain).0)
}

/// The start of a file's name that says its group. A file of version 1 has none, and has all domains.
fn group_of_file(name: &str) -> Option<&str> {
    let (group, rest) = name.split_at_checked(if name.starts_with('d') { 4 } else { 0 })?;
    let (time, count) = rest.strip_suffix(".jsonl.gz")?.split_once('-')?;
    (time.parse::<u64>().is_ok() && count.parse::<u64>().is_ok()).then_some(group)
}

impl Store {
    /// Two schedulers may store the same entries, so readers pass over repeats.
    pub async fn put_journal(&self, files: JournalFiles) -> Result<(), Fault> {
        let put = async |JournalFile { stem, lines, count }| {
            self.put(&format!("{stem}-{count}.jsonl.gz"), self.gzip(|| lines).await?).await
        };
        stream::iter(files.0.into_values()).map(Ok).try_for_each_concurrent(FILES_AT_ONCE, put).await
    }

    /// The files that may have the entries of these domains, or of any, for the requests that began in that time.
    pub async fn journal_files(
        &self,
        domains: Option<&BTreeSet<Domain>>,
        since: Time,
        until: Time,
    ) -> Result<Vec<String>, Fault> {
        let groups = domains.map(|domains| BTreeSet::from_iter(domains.iter().map(journal_group)));
        // A permit comes a moment before its request, and the answer after it.
        let [first, last] = [Time(since.0 - 1_000_000), until + Duration::from_hours(1)].map(hour_of);
        self.journal_files_of(
            |hour| (first.as_str()..=last.as_str()).contains(&hour),
            |group| group.is_empty() || groups.as_ref().is_none_or(|groups| groups.contains(group)),
        )
        .await
    }

    /// Passes over whatever else is in the folder.
    pub(crate) async fn journal_files_of(
        &self,
        is_wanted: impl Fn(&str) -> bool,
        is_wanted_group: impl Fn(&str) -> bool,
    ) -> Result<Vec<String>, Fault> {
        let mut files = Vec::new();
        for hour in self.list("journal").await? {
            if is_hour(&hour) && is_wanted(&hour) {
                let names = self.list(&format!("journal/{hour}")).await?;
                let ours = names.iter().filter(|name| group_of_file(name).is_some_and(&is_wanted_group));
                files.extend(ours.map(|name| format!("journal/{hour}/{name}")));
            }
        }
        Ok(files)
    }

    /// The entries of one file whose JSON has this text, which spares parsing the others.
    pub async fn journal_entries(&self, file: &str, with: &str) -> Result<Vec<JournalEntry>, Fault> {
        let lines = self.get_lines(file).await?.unwrap_or_default();
        let entries: Result<_, _> =
            lines.lines().filter(|line| line.contains(with)).map(serde_json::from_str).collect();
        entries.map_err(|error| Fault::damaged(file, error))
    }
}
