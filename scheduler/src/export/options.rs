//! What an export is asked for.

use std::path::PathBuf;
use std::sync::Arc;

use mosey_content::document::BodyForm;
use mosey_model::job::{Earlier, JobSpec};
use serde::Deserialize;
use utoipa::ToSchema;

use crate::rows::RowOptions;

/// Whoever gives a file such a name would be surprised by what it had.
const NOT_WRITTEN: &str = "7z arrow avro bz2 cdx cdxj db docx duckdb feather har ods orc pdf sqlite tar tgz tsv xls xlsx xml xz zip zst";

#[derive(Clone)]
pub struct ExportOptions {
    /// By default as the output's name ends.
    pub format: Option<Format>,
    /// By default, or with `-`, stdout.
    pub output: Option<PathBuf>,
    pub rows: Arc<RowOptions>,
    pub changed_since: Option<Earlier>,
    /// The field by which rows are matched in a comparison.
    pub key: Option<String>,
    /// Fields that most rows must have.
    pub required: Vec<String>,
    /// Go on with records as they settle, until the job ends.
    pub follow: bool,
    /// Remove from the folder the files of pages that are gone.
    pub sync: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Jsonl,
    Csv,
    Parquet,
    Markdown,
    Files,
    Warc,
    Wacz,
}

impl Format {
    pub(crate) fn is_folder(self) -> bool {
        matches!(self, Self::Markdown | Self::Files)
    }

    pub(super) fn is_archive(self) -> bool {
        matches!(self, Self::Warc | Self::Wacz)
    }

    pub(super) fn is_table(self) -> bool {
        !self.is_folder() && !self.is_archive()
    }
}

/// The options do not fit each other, or the job.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadOptions(pub(super) String);

impl ExportOptions {
    pub fn file(&self) -> Option<&PathBuf> {
        self.output.as_ref().filter(|path| path.as_os_str() != "-")
    }

    pub(super) fn file_ends_in(&self, ending: &str) -> bool {
        self.file().is_some_and(|path| path.to_string_lossy().to_lowercase().ends_with(ending))
    }

    /// Gzipped or not.
    fn file_is(&self, ending: &str) -> bool {
        self.file_ends_in(&format!(".{ending}")) || self.file_ends_in(&format!(".{ending}.gz"))
    }

    pub(super) fn format(&self) -> Format {
        let endings = [
            ("csv", Format::Csv),
            ("parquet", Format::Parquet),
            ("warc", Format::Warc),
            ("wacz", Format::Wacz),
        ];
        let by_name = endings.into_iter().find(|(ending, _)| self.file_is(ending));
        self.format.or(by_name.map(|(_, format)| format)).unwrap_or(Format::Jsonl)
    }

    /// Tells the rows what the format needs, and checks all that can be checked before the job has run.
    pub fn settle(&mut self, job: &JobSpec) -> Result<(), BadOptions> {
        let format = self.format();
        self.objection(job).map_or(Ok(()), |why| Err(BadOptions(why)))?;
        let rows = Arc::make_mut(&mut self.rows);
        rows.with_replies = format.is_archive() || format == Format::Files;
        rows.reads_all = !self.required.is_empty();
        if format == Format::Markdown {
            rows.body = Some(BodyForm::Markdown);
            rows.with_metadata = true;
        }
        rows.check(self.changed_since.is_some()).map_err(BadOptions)
    }

    fn objection(&self, job: &JobSpec) -> Option<String> {
        let (rows, format) = (&self.rows, self.format());
        let is_field = |name: &&String| rows.extraction.fields.iter().any(|field| field.name == **name);
        if let Some(ending) =
            NOT_WRITTEN.split(' ').find(|ending| self.format.is_none() && self.file_is(ending))
        {
            return Some(format!(
                "mosey does not write .{ending} files: end the name in .csv, .jsonl, .parquet, .warc.gz or .wacz, or give --format"
            ));
        } else if let Some(name) = self.key.iter().chain(&self.required).find(|name| !is_field(name)) {
            return Some(format!("`key` and `require` name a field, and there is none called `{name}`"));
        }
        let is_of_rows = rows.extraction.each.is_some()
            || rows.with_links
            || self.key.is_some()
            || !self.required.is_empty();
        let why = if !format.is_table() && is_of_rows {
            "`each`, `links`, `key` and `require` are for a table: jsonl, csv or parquet"
        } else if (format.is_archive() || format == Format::Files)
            && (rows.body.is_some() || rows.has_fields())
        {
            "this format has the replies as they were sent: leave out --body and --field"
        } else if format.is_folder() && self.file().is_none() {
            "this format is a file for each page: name their folder with -o"
        } else if format == Format::Wacz && self.file().is_none() {
            "a WACZ cannot go to a pipe: name a file with -o"
        } else if format == Format::Wacz && self.file_ends_in(".gz") {
            "a WACZ is compressed already: leave .gz off its name"
        } else if self.sync && !format.is_folder() {
            "--sync is for a folder: add --format markdown or --format files"
        } else if self.follow && (rows.indexable || rows.with_links) {
            "--indexable and --links need all of the job's pages, so they cannot --follow it"
        } else if self.key.is_some() && self.changed_since.is_none() {
            "`key` matches the rows of two jobs: add `changed-since`"
        } else if self.key.is_some() && rows.body.is_some() {
            "`key` compares fields: leave out `body`"
        } else if self.changed_since == Some(Earlier::Previous) && job.name.is_none() {
            "`previous` means the last job of the same name, and this job has none: start it with --name"
        } else if job.no_bodies && (rows.reads_pages() || !format.is_table()) {
            "the job was started with --no-bodies, so it has only its records to export"
        } else {
            return None;
        };
        Some(why.into())
    }
}
