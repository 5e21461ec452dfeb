//! `export` and `cat`. An export holds one file of records and one body at a time.
//!
//! - `document`, `content`, `markdown`, `fields`: a stored body, its main content, and the values in it.
//! - `changes`: what differs from an earlier job.
//! - `extent`: whether the export has all of its job.
//! - `output`, `sheet`, `folder`: the formats. `replace` keeps an old file until the new one is whole.

mod args;
mod changes;
mod content;
mod document;
mod extent;
mod fields;
mod folder;
mod markdown;
mod output;
mod replace;
mod sheet;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use mosey_scheduler::results::{RecordReader, find_spec};
use mosey_shared::record::{Partial, Record};
use mosey_shared::task::Meta;
use mosey_shared::{JobId, Outage, Services, warc};
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};

pub(crate) use self::args::Export;
use self::args::{Body, Format};
use self::changes::{Change, Comparison};
use self::document::Document;
use self::extent::Extent;
use self::output::Output;
use crate::control::named_or_newest;
use crate::exit::{Exit, usage};
use crate::terminal::say;
use crate::{embedded, list, words};

const FOLLOW_EVERY: Duration = Duration::from_millis(100);

/// A record, and what the options add to it.
#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    record: Record,
    #[serde(skip_serializing_if = "Option::is_none")]
    change: Option<Change>,
    #[serde(skip_serializing_if = "Meta::is_empty")]
    fields: Meta,
    #[serde(skip_serializing_if = "Meta::is_empty")]
    previous: Meta,
    /// `Some(None)` is a body that was asked for, and that this record lacks.
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body_base64: Option<String>,
}

struct Exporter<'a> {
    services: &'a Services,
    args: &'a Export,
    output: Output,
    comparison: Option<Comparison<'a>>,
    records: u64,
    /// The fields that some page had.
    found: BTreeSet<String>,
    pages: u64,
    unstored: u64,
}

pub(crate) async fn export(services: &Services, args: Export) -> Result<Exit> {
    if !Output::has_temporary_files(&args) {
        return run(services, args).await;
    }
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    // Dropping the export removes its temporary file.
    tokio::select! {
        exit = run(services, args) => return exit,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    bail!("the export was interrupted")
}

async fn run(services: &Services, mut args: Export) -> Result<Exit> {
    let job = named_or_newest(services, args.job.take()).await?;
    let mut reader = RecordReader::open(services, job.clone()).await?;
    check(services, &job, &args).await?;
    if args.format() == Format::Markdown {
        args.body = Some(Body::Markdown);
    }
    let comparison = match &args.changed_since {
        Some(earlier) => Some(Comparison::open(services, &args, earlier, &job).await?),
        None => None,
    };
    let output = Output::open(services, &job, &args).await?;
    let mut exporter = Exporter {
        services,
        args: &args,
        output,
        comparison,
        records: 0,
        found: BTreeSet::new(),
        pages: 0,
        unstored: 0,
    };
    let outage = Outage::of("Redis");
    let mut goes_on = args.follow;
    loop {
        while let lines @ [_, ..] = &reader.next().await?[..] {
            for line in lines {
                exporter.take(reader.parse(line)?, line).await?;
            }
        }
        exporter.output.flush()?;
        if !goes_on {
            return exporter.finish(&job).await;
        }
        tokio::time::sleep(FOLLOW_EVERY).await;
        let has_crawler = services.settings.is_fleet() || embedded::is_crawling(services)?;
        goes_on = outage.sift(reader.catch_up().await)?.unwrap_or(true) && has_crawler;
    }
}

async fn check(services: &Services, job: &JobId, args: &Export) -> Result<()> {
    if args.format() == Format::Warc && (args.body.is_some() || !args.fields.is_empty()) {
        return Err(usage("a WARC file has the replies as they were sent: leave out --body and --field"));
    } else if args.fields.iter().map(|field| &field.name).collect::<BTreeSet<_>>().len() < args.fields.len() {
        return Err(usage("two of the fields have the same name"));
    }
    let needs_bodies = args.body.is_some() || matches!(args.format(), Format::Markdown | Format::Warc);
    let compared = args.changed_since.iter().filter(|_| !args.fields.is_empty());
    for job in (needs_bodies || !args.fields.is_empty()).then_some(job).into_iter().chain(compared) {
        if find_spec(services, job).await?.is_some_and(|spec| spec.no_bodies) {
            return Err(usage(format!(
                "job {job} was started with --no-bodies, so it has only its records to export"
            )));
        }
    }
    Ok(())
}

impl Exporter<'_> {
    async fn take(&mut self, record: Record, line: &str) -> Result<()> {
        self.records += 1;
        match &mut self.comparison {
            Some(comparison) => match comparison.judge(&record, line).await? {
                Some((change, before)) => self.write(record, Some(change), before).await,
                None => Ok(()),
            },
            None if self.args.filter.passes(&record) => self.write(record, None, None).await,
            None => Ok(()),
        }
    }

    async fn write(&mut self, record: Record, change: Option<Change>, before: Option<Record>) -> Result<()> {
        let Export { fields, body, .. } = self.args;
        let is_read = (body.is_some() || !fields.is_empty()) && change != Some(Change::Removed);
        let document = if is_read { Document::load(self.services, &record).await? } else { None };
        let page = document.as_ref().filter(|_| record.is_page());
        let (values, mut previous) = (fields::extract(fields, page), Meta::new());
        if let Some(before) = before.filter(|_| !fields.is_empty()) {
            previous = fields::extract(fields, Document::load(self.services, &before).await?.as_ref());
        }
        self.unstored += u64::from(
            (is_read || self.args.format() == Format::Warc) && record.is_page() && record.warc.is_none(),
        );
        self.pages += u64::from(page.is_some());
        self.found.extend(values.iter().filter(|(_, value)| !value.is_null()).map(|(name, _)| name.clone()));
        let text = body.map(|form| document.as_ref().and_then(|document| document.as_form(form)));
        let binary = document.filter(|_| *body == Some(Body::Raw) && text == Some(None));
        let body_base64 = binary.map(|document| data_encoding::BASE64.encode(&document.bytes));
        self.output
            .write(self.services, Row { record, change, fields: values, previous, body: text, body_base64 })
            .await
    }

    async fn finish(mut self, job: &JobId) -> Result<Exit> {
        let extent = Extent::of(self.services, job, self.records).await?;
        if let Some(mut comparison) = self.comparison.take() {
            comparison.weigh_absence(extent)?;
            while let Some(record) = comparison.next_removed()? {
                self.write(record.clone(), Some(Change::Removed), Some(record)).await?;
            }
            comparison.sum_up();
        }
        for field in
            self.args.fields.iter().filter(|field| self.pages > 0 && !self.found.contains(&field.name))
        {
            say(format!(
                "No page has the field `{}`. `mosey cat {job} URL` shows a page as it was stored.",
                field.name
            ));
        }
        if self.unstored > 0 {
            say(format!(
                "{} had no stored body: the site asks for noarchive.",
                words::count(self.unstored, "page")
            ));
        }
        self.output.finish(extent.is_as_asked())?;
        extent.words(job).iter().for_each(say);
        Ok(extent.exit())
    }
}

pub(crate) async fn cat(services: &Services, job: JobId, url: &str) -> Result<Exit> {
    let url = list::url_to_look_for(url)?;
    let Some(record) = RecordReader::open(services, job.clone()).await?.find(&url).await? else {
        bail!("job {job} has no record of {url}: `mosey export {job}` lists those that it has");
    };
    let Some(location) = &record.warc else {
        let why = record.detail.unwrap_or_else(|| "the job was started with --no-bodies".into());
        bail!("no body was stored for {url}: {why}");
    };
    if record.partial == Some(Partial::Body) {
        say(format!("This is only a part of the page: {}", record.detail.as_deref().unwrap_or_default()));
    }
    if let Some(target) = &record.location {
        tracing::info!("{url} redirects to {target}, which has a record of its own");
    }
    let member = services.store.warc_member(location).await?;
    let copied =
        warc::decoded_body(member).and_then(|mut body| io::copy(&mut body, &mut io::stdout().lock()));
    copied
        .and_then(|_| io::stdout().flush())
        .with_context(|| format!("cannot print the body in {}", location.file))?;
    Ok(Exit::Done)
}
