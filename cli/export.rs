//! `export`: its arguments, and its end on a signal.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use mosey_content::document::BodyForm;
use mosey_content::fields::{Each, Extraction, Field};
use mosey_content::selection::{Main, Selection, Selector};
use mosey_model::JobId;
use mosey_model::job::{Earlier, JobRef};
use mosey_runtime::Services;
use mosey_scheduler::export::{self, ExportOptions, Format};
use mosey_scheduler::rows::RowOptions;
use tokio::signal::unix::{SignalKind, signal};

use crate::control::named_or_newest;
use crate::exit::Exit;
use crate::filter::FilterArgs;
use crate::lock::is_crawling;
use crate::terminal::say;

#[derive(Args)]
pub(crate) struct ExportCommand {
    /// Its id or name [default: the newest]
    job: Option<JobRef>,
    /// Go on with records as they settle, until the job ends
    #[arg(long)]
    follow: bool,
    #[command(flatten)]
    options: ExportArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub(crate) struct ExportArgs {
    /// Write to this file, or for markdown and files to this folder; - is stdout
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// [default: as the output's name ends, or else jsonl]
    #[arg(long, value_enum)]
    format: Option<FormatArg>,
    /// Include the content; text and markdown are of a page's main content
    #[arg(long, value_enum)]
    body: Option<BodyArg>,
    /// Give one row for each link, with what became of its target; filters are for the target
    #[arg(long)]
    links: bool,
    /// Remove from the folder the files that mosey wrote for pages that are gone
    #[arg(long)]
    sync: bool,
    #[command(flatten)]
    fields: FieldArgs,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    filter: FilterArgs,
    /// Leave out pages that say noindex, or whose canonical URL is another page of the job
    #[arg(long)]
    indexable: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Fields and changes")]
struct FieldArgs {
    /// Give one row for each match of css:SELECTOR, json:PATH or jsonld:Type, and read the fields inside it
    #[arg(long, value_name = "HOW")]
    each: Option<Each>,
    /// Extract a value, or with NAME[] all of them; may be repeated
    ///
    /// HOW is css:SELECTOR, css:SELECTOR@ATTRIBUTE, json:PATH, jsonld:Type.path, header:NAME or page:title (author,
    /// published, language, description, canonical). ' | number', ' | url' and ' | re:PATTERN' may follow it.
    #[arg(long, value_name = "NAME=HOW")]
    field: Vec<Field>,
    /// Exit 3, and keep an earlier output file, if most rows lack this field; may be repeated
    #[arg(long, value_name = "NAME")]
    require: Vec<String>,
    /// Give only what is new, changed or removed since that job; `previous` is the last of the same name
    #[arg(long, value_name = "JOB")]
    changed_since: Option<Earlier>,
    /// Match the two jobs' rows by this field, on whatever page they stand
    #[arg(long, value_name = "NAME")]
    key: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum FormatArg {
    /// JSON Lines
    Jsonl,
    /// For a spreadsheet
    Csv,
    /// Typed columns, for DuckDB or pandas
    Parquet,
    /// A file for each page, with its main content
    Markdown,
    /// Each body as a file, laid out as the site is
    Files,
    /// The replies, for a web archive
    Warc,
    /// The same with an index, ready to replay
    Wacz,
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

impl ExportArgs {
    /// Whether any of them was given.
    pub(crate) fn are_given(&self) -> bool {
        let Self { output, format, body, links, sync, fields, selection, filter, indexable } = self;
        let FieldArgs { each, field, require, changed_since, key } = fields;
        let SelectionArgs { main, remove, whole_page, no_links } = selection;
        let values = [
            output.is_some(),
            format.is_some(),
            body.is_some(),
            each.is_some(),
            changed_since.is_some(),
            key.is_some(),
        ];
        let lists = [field.len(), require.len(), main.len(), remove.len()];
        values.contains(&true)
            || lists != [0; 4]
            || filter.are_given()
            || [links, sync, indexable, whole_page, no_links].contains(&&true)
    }
}

impl From<ExportArgs> for ExportOptions {
    fn from(args: ExportArgs) -> Self {
        let FieldArgs { each, field, require, changed_since, key } = args.fields;
        let SelectionArgs { main, remove, whole_page, no_links } = args.selection;
        let rows = RowOptions {
            body: args.body.map(|body| match body {
                BodyArg::Raw => BodyForm::Raw,
                BodyArg::Text => BodyForm::Text,
                BodyArg::Markdown => BodyForm::Markdown,
            }),
            selection: Selection { main: Main::new(main, whole_page), remove, no_links },
            extraction: Extraction { each, fields: field },
            with_links: args.links,
            filter: args.filter.into(),
            indexable: args.indexable,
            ..RowOptions::default()
        };
        Self {
            format: args.format.map(|format| match format {
                FormatArg::Jsonl => Format::Jsonl,
                FormatArg::Csv => Format::Csv,
                FormatArg::Markdown => Format::Markdown,
                FormatArg::Parquet => Format::Parquet,
                FormatArg::Files => Format::Files,
                FormatArg::Warc => Format::Warc,
                FormatArg::Wacz => Format::Wacz,
            }),
            output: args.output,
            rows: Arc::new(rows),
            changed_since,
            key,
            required: require,
            follow: false,
            sync: args.sync,
        }
    }
}

pub(crate) async fn command(
    services: &Services,
    ExportCommand { job, follow, options }: ExportCommand,
) -> Result<Exit> {
    let job = named_or_newest(services, job).await?;
    export(services, &job, ExportOptions { follow, ..options.into() }, &[]).await
}

/// `said` are notes that the user has had.
pub(crate) async fn export(
    services: &Services,
    job: &JobId,
    options: ExportOptions,
    said: &[String],
) -> Result<Exit> {
    if !export::has_temporary_files(&options) {
        return run(services, job, options, said).await;
    }
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    // Dropping the export removes its temporary file.
    tokio::select! {
        exit = run(services, job, options, said) => return exit,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    bail!("the export was interrupted")
}

async fn run(services: &Services, job: &JobId, options: ExportOptions, said: &[String]) -> Result<Exit> {
    let has_crawler = || Ok(services.settings.is_fleet() || is_crawling(services)?);
    let exported = export::export(services, job, options, has_crawler).await?;
    exported.notes.iter().filter(|note| !said.contains(note)).for_each(say);
    Ok(if exported.is_as_asked { Exit::Done } else { Exit::Incomplete })
}
