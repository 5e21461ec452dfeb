//! `export`: its arguments, and its end on a signal.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use mosey_content::document::BodyForm;
use mosey_content::fields::Field;
use mosey_content::selection::{Main, Selection, Selector};
use mosey_model::record::Outcome;
use mosey_model::{Domain, JobId};
use mosey_runtime::Services;
use mosey_scheduler::export::{self, ExportOptions, Format};
use mosey_scheduler::rows::{Filter, RowOptions, parse_outcome, parse_status};
use regex::Regex;
use tokio::signal::unix::{SignalKind, signal};

use crate::control::named_or_newest;
use crate::exit::Exit;
use crate::lock::is_crawling;
use crate::terminal::say;

#[derive(Args)]
pub(crate) struct ExportArgs {
    /// [default: the newest]
    job: Option<JobId>,
    /// [default: as the output's name ends, or else jsonl]
    #[arg(long, value_enum)]
    format: Option<FormatArg>,
    /// Write to a file instead of stdout; for Markdown, to a folder
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Include the content; text and markdown are of a page's main content
    #[arg(long, value_enum)]
    body: Option<BodyArg>,
    /// Extract a value: NAME=css:SELECTOR, NAME=css:SELECTOR@ATTRIBUTE, NAME=jsonld:Type.path or NAME=page:title
    /// (author, published, language, description, canonical); may be repeated
    #[arg(long = "field", value_name = "NAME=HOW")]
    fields: Vec<Field>,
    /// Give only what is new, changed or removed since that job, in what this export shows of a page
    #[arg(long, value_name = "JOB")]
    changed_since: Option<JobId>,
    /// Go on with records as they settle, until the job ends
    #[arg(long)]
    follow: bool,
    /// Remove from the Markdown folder the files that mosey wrote for pages that are gone
    #[arg(long)]
    sync: bool,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum FormatArg {
    /// JSON Lines
    Jsonl,
    /// For a spreadsheet
    Csv,
    /// A file for each page
    Markdown,
    /// The replies, for a web archive
    Warc,
}

#[derive(Clone, Copy, ValueEnum)]
enum BodyArg {
    Raw,
    Text,
    Markdown,
}

#[derive(Args)]
#[command(next_help_heading = "Text and Markdown")]
struct SelectionArgs {
    /// Take all that this CSS selector matches as the main content; may be repeated
    #[arg(long, value_name = "SELECTOR")]
    main: Vec<Selector>,
    /// Leave out all that this CSS selector matches; may be repeated
    #[arg(long, value_name = "SELECTOR")]
    remove: Vec<Selector>,
    /// Keep menus, footers and all else that a reader sees
    #[arg(long, conflicts_with = "main")]
    whole_page: bool,
    /// Give Markdown without the targets of links and images
    #[arg(long)]
    no_links: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Filters (each may be repeated)")]
struct FilterArgs {
    #[arg(long, value_delimiter = ',', value_parser = outcome())]
    outcome: Vec<Outcome>,
    /// Such as 200 or 4xx
    #[arg(long, value_delimiter = ',', value_parser = parse_status)]
    status: Vec<(u16, u16)>,
    #[arg(long, value_delimiter = ',')]
    domain: Vec<Domain>,
    /// Matched anywhere in the URL
    #[arg(long, value_name = "REGEX")]
    url: Vec<Regex>,
    /// Leave out pages that say noindex, or whose canonical URL is another page of the job
    #[arg(long)]
    indexable: bool,
}

fn outcome() -> impl TypedValueParser<Value = Outcome> {
    PossibleValuesParser::new(Outcome::ALL.map(Outcome::name)).try_map(|name| parse_outcome(&name))
}

impl From<ExportArgs> for ExportOptions {
    fn from(args: ExportArgs) -> Self {
        let FilterArgs { outcome, status, domain, url, indexable } = args.filter;
        let SelectionArgs { main, remove, whole_page, no_links } = args.selection;
        let rows = RowOptions {
            body: args.body.map(|body| match body {
                BodyArg::Raw => BodyForm::Raw,
                BodyArg::Text => BodyForm::Text,
                BodyArg::Markdown => BodyForm::Markdown,
            }),
            selection: Selection { main: Main::new(main, whole_page), remove, no_links },
            fields: args.fields,
            filter: Filter { outcome, status, domain, url },
            indexable,
            ..RowOptions::default()
        };
        Self {
            format: args.format.map(|format| match format {
                FormatArg::Jsonl => Format::Jsonl,
                FormatArg::Csv => Format::Csv,
                FormatArg::Markdown => Format::Markdown,
                FormatArg::Warc => Format::Warc,
            }),
            output: args.output,
            rows: Arc::new(rows),
            changed_since: args.changed_since,
            follow: args.follow,
            sync: args.sync,
        }
    }
}

pub(crate) async fn export(services: &Services, mut args: ExportArgs) -> Result<Exit> {
    let job = named_or_newest(services, args.job.take()).await?;
    let options = ExportOptions::from(args);
    if !export::has_temporary_files(&options) {
        return run(services, &job, options).await;
    }
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    // Dropping the export removes its temporary file.
    tokio::select! {
        exit = run(services, &job, options) => return exit,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    bail!("the export was interrupted")
}

async fn run(services: &Services, job: &JobId, options: ExportOptions) -> Result<Exit> {
    let has_crawler = || Ok(services.settings.is_fleet() || is_crawling(services)?);
    let exported = export::export(services, job, options, has_crawler).await?;
    exported.notes.iter().for_each(say);
    Ok(if exported.is_as_asked { Exit::Done } else { Exit::Incomplete })
}
