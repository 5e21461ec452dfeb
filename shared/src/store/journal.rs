//! The journal's entries in the store, a folder for each hour.

use super::Store;
use crate::frontier::steps::Entry;
use crate::{Fault, Time};

/// Sorts as time does.
pub fn hour_of(time: Time) -> String {
    time.timestamp().strftime("%Y-%m-%dT%H").to_string()
}

impl Store {
    /// The entries are of one hour. Two schedulers may store the same ones, so readers pass over repeats.
    pub async fn put_journal(&self, entries: Vec<Entry>) -> Result<(), Fault> {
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
        let mut files = Vec::new();
        for hour in self.list("journal").await?.into_iter().filter(|hour| *hour >= hour_of(since)) {
            files.extend(
                self.list(&format!("journal/{hour}"))
                    .await?
                    .iter()
                    .map(|file| format!("journal/{hour}/{file}")),
            );
        }
        Ok(files)
    }

    /// The entries of one file whose JSON has this text, which spares parsing the others.
    pub async fn journal_entries(&self, file: &str, with: &str) -> Result<Vec<Entry>, Fault> {
        let lines = self.get_lines(file).await?.unwrap_or_default();
        let entries: Result<_, _> =
            lines.lines().filter(|line| line.contains(with)).map(serde_json::from_str).collect();
        entries.map_err(|error| Fault::Fatal(format!("{file} in the store is damaged: {error}")))
    }
}
