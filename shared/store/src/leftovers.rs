//! The URLs that a job never got to, kept for a `retry`. Some of them may have a record by now.

use mosey_model::keys::short_digest;
use mosey_model::{Fault, JobId};

use crate::store::Store;

/// What a file has on each line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeftoverKind {
    Tasks,
    /// Links that were on their way to another shard.
    Parcels,
}

impl LeftoverKind {
    fn prefix(self, job: &JobId) -> String {
        format!("jobs/{job}/left-{}-", if self == Self::Tasks { "tasks" } else { "parcels" })
    }
}

impl Store {
    /// A file is named after its content, since several processes may write the same one.
    pub async fn add_leftovers(
        &self,
        job: &JobId,
        kind: LeftoverKind,
        lines: Vec<String>,
    ) -> Result<(), Fault> {
        if lines.is_empty() {
            return Ok(());
        }
        let packed = self.pack(lines).await?;
        self.put(&format!("{}{}.jsonl.gz", kind.prefix(job), short_digest(&packed)), packed).await
    }

    /// Tasks come first.
    pub async fn leftover_files(&self, job: &JobId) -> Result<Vec<(LeftoverKind, String)>, Fault> {
        let files = self.files_in(&format!("jobs/{job}")).await?;
        let of_kind = |kind: LeftoverKind| {
            let prefix = kind.prefix(job);
            let own =
                files.iter().filter(move |name| name.starts_with(&prefix) && name.ends_with(".jsonl.gz"));
            own.map(move |name| (kind, name.clone()))
        };
        Ok([LeftoverKind::Tasks, LeftoverKind::Parcels].into_iter().flat_map(of_kind).collect())
    }

    pub async fn read_leftovers(&self, file: &str) -> Result<String, Fault> {
        Ok(self.get_lines(file).await?.unwrap_or_default())
    }
}
