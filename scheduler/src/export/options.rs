//! What an export is asked for.

use std::path::PathBuf;
use std::sync::Arc;

use mosey_model::JobId;

use crate::rows::RowOptions;

pub struct ExportOptions {
    /// By default as the output's name ends.
    pub format: Option<Format>,
    /// By default, or with `-`, stdout.
    pub output: Option<PathBuf>,
    pub rows: Arc<RowOptions>,
    pub changed_since: Option<JobId>,
    /// Go on with records as they settle, until the job ends.
    pub follow: bool,
    /// Remove from the folder the files of pages that are gone.
    pub sync: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Jsonl,
    Csv,
    Markdown,
    Warc,
}

/// The options do not fit each other, or the job.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadOptions(pub(super) String);

impl ExportOptions {
    pub(super) fn file(&self) -> Option<&PathBuf> {
        self.output.as_ref().filter(|path| path.as_os_str() != "-")
    }

    pub(super) fn file_ends_in(&self, ending: &str) -> bool {
        self.file().is_some_and(|path| path.to_string_lossy().to_lowercase().ends_with(ending))
    }

    pub(super) fn format(&self) -> Format {
        let endings = [(".csv", Format::Csv), (".warc", Format::Warc), (".warc.gz", Format::Warc)];
        let by_name = endings.into_iter().find(|(ending, _)| self.file_ends_in(ending));
        self.format.or(by_name.map(|(_, format)| format)).unwrap_or(Format::Jsonl)
    }
}
