//! The options of `export`.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use mosey_shared::record::{Outcome, Record};
use mosey_shared::{Domain, JobId};
use regex::Regex;

use super::fields::Field;

#[derive(Args)]
pub(crate) struct Export {
    /// [default: the newest]
    pub(super) job: Option<JobId>,
    /// [default: as the output's name ends, or else jsonl]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write to a file instead of stdout; for Markdown, to a folder
    #[arg(short, long, value_name = "PATH")]
    pub(super) output: Option<PathBuf>,
    /// Include the content; text and markdown are of a page's main content
    #[arg(long, value_enum)]
    pub(super) body: Option<Body>,
    /// Extract a value: NAME=css:SELECTOR, NAME=css:SELECTOR@ATTRIBUTE or NAME=jsonld:Type.path; may be repeated
    #[arg(long = "field", value_name = "NAME=HOW")]
    pub(super) fields: Vec<Field>,
    /// Give only what is new, changed or removed since that job, in what this export shows of a page
    #[arg(long, value_name = "JOB")]
    pub(super) changed_since: Option<JobId>,
    /// Go on with records as they settle, until the job ends
    #[arg(long)]
    pub(super) follow: bool,
    #[command(flatten)]
    pub(super) filter: Filter,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Format {
    /// JSON Lines
    Jsonl,
    /// For a spreadsheet
    Csv,
    /// A file for each page
    Markdown,
    /// The replies, for a web archive
    Warc,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Body {
    Raw,
    Text,
    Markdown,
}

#[derive(Args)]
#[command(next_help_heading = "Filters (each may be repeated)")]
pub(super) struct Filter {
    #[arg(long, value_delimiter = ',', value_parser = outcome())]
    outcome: Vec<Outcome>,
    /// Such as 200 or 4xx
    #[arg(long, value_delimiter = ',', value_parser = status)]
    status: Vec<(u16, u16)>,
    #[arg(long, value_delimiter = ',')]
    domain: Vec<Domain>,
    /// Matched anywhere in the URL
    #[arg(long, value_name = "REGEX")]
    url: Vec<Regex>,
}

fn outcome() -> impl TypedValueParser<Value = Outcome> {
    let named = |name: String| {
        Outcome::ALL.into_iter().find(|outcome| outcome.name() == name).ok_or("no such outcome")
    };
    PossibleValuesParser::new(Outcome::ALL.map(Outcome::name)).try_map(named)
}

fn status(text: &str) -> Result<(u16, u16), &'static str> {
    let bound =
        |digit| text.replace(['x', 'X'], digit).parse().ok().filter(|status| (100..1000).contains(status));
    bound("0").zip(bound("9")).ok_or("expected a status such as 200, or a class such as 4xx")
}

impl Export {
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
