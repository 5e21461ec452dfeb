//! The journal's entries in the store, a folder for each hour.

use mosey_model::journal::JournalEntry;
use mosey_model::{Fault, Time};

use crate::store::Store;

/// Sorts as time does.
pub fn hour_of(time: Time) -> String {
    time.timestamp().strftime("%Y-%m-%dT%H").to_string()
}

fn is_hour(name: &str) -> bool {
    name.replace(|c: char| c.is_ascii_digit(), "0") == "0000-00-00T00"
}

fn is_journal_file(name: &str) -> bool {
    let parts = name.strip_suffix(".jsonl.gz").and_then(|stem| stem.split_once('-'));
    parts.is_some_and(|(time, count)| time.parse::<u64>().is_ok() && count.parse::<u64>().is_ok())
}

impl Store {
    /// The entries are of one hour. Two schedulers may store the same ones, so readers pass over repeats.
    pub async fn put_journal(&self, entries: Vec<JournalEntry>) -> Result<(), Fault> {
        let Some(first) = entries.first() else { return Ok(()) };
        let name = format!("journal/{}/{}-{}.jsonl.gz", hour_of(first.at), first.at.0, entries.len());
        self.put_lines(
            &name,
            entries.into_iter().map(|entry| serde_json::to_string(&entry).expect("plain data")),
        )
        .await
    }

    /// The files that may have entries from `since` on, oldest first.
    pub async fn journal_files(&self, since: Time) -> Result<Vec<String>, Fault> {
        self.journal_files_of(|hour| hour >= hour_of(since).as_str()).await
    }

    /// Passes over whatever else is in the folder.
    pub(crate) async fn journal_files_of(
        &self,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<String>, Fault> {
        let mut files = Vec::new();
        for hour in self.list("journal").await? {
            if is_hour(&hour) && is_wanted(&hour) {
                let names = self.list(&format!("journal/{hour}")).await?;
                let ours = names.iter().filter(|name| is_journal_file(name));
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
        entries.map_err(|error| Fault::Fatal(format!("{file} in the store is damaged: {error}")))
    }
}
