//! What an export is asked for.

use std::path::PathBuf;

use mosey_content::document::BodyForm;
use mosey_content::fields::Field;
use mosey_model::record::{Outcome, Record};
use mosey_model::{Domain, JobId};
use regex::Regex;

pub struct ExportOptions {
    /// By default as the output's name ends.
    pub format: Option<Format>,
    /// By default, or with `-`, stdout.
    pub output: Option<PathBuf>,
    pub body: Option<BodyForm>,
    pub fields: Vec<Field>,
    pub changed_since: Option<JobId>,
    /// Go on with records as they settle, until the job ends.
    pub follow: bool,
    pub filter: Filter,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Jsonl,
    Csv,
    Markdown,
    Warc,
}

/// A record must match one item of each list that has any.
pub struct Filter {
    pub outcome: Vec<Outcome>,
    /// Each from its lowest to its highest.
    pub status: Vec<(u16, u16)>,
    pub domain: Vec<Domain>,
    pub url: Vec<Regex>,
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

impl Filter {
    pub(super) fn passes(&self, record: &Record) -> bool {
        fn allows<T>(wanted: &[T], fits: impl Fn(&T) -> bool) -> bool {
            wanted.is_empty() || wanted.iter().any(fits)
        }
        allows(&self.outcome, |outcome| *outcome == record.outcome)
            && allows(&self.status, |(from, to)| {
                record.status.is_some_and(|status| (*from..=*to).contains(&status))
            })
            && allows(&self.domain, |domain| *domain == record.domain)
            && allows(&self.url, |pattern| pattern.is_match(&record.url))
    }
}
