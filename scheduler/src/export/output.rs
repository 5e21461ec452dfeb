//! Where rows go.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result};
use flate2::read::MultiGzDecoder;
use mosey_model::JobId;
use mosey_runtime::Services;
use mosey_store::warc;
use url::Url;

use super::files::{Replacement, Stream, regular_file};
use super::folder::MarkdownFolder;
use super::options::{BadOptions, ExportOptions, Format};
use super::sheet::Sheet;
use super::sync::Presence;
use crate::rows::{Change, Row};

pub(crate) struct Output {
    name: String,
    sink: Sink,
    /// What the sink writes to, until the export has succeeded.
    replacement: Option<Replacement>,
}

enum Sink {
    Lines(Stream),
    Sheet(Box<Sheet>),
    Warc { stream: Stream, unpacked: bool },
    Folder(MarkdownFolder),
}

fn copy_member(mut member: impl Read, to: &mut Stream, unpacked: bool) -> io::Result<()> {
    if unpacked { io::copy(&mut MultiGzDecoder::new(member), to) } else { io::copy(&mut member, to) }
        .map(drop)
}

fn open_file(path: &Path, follows: bool) -> io::Result<(File, Option<Replacement>)> {
    let Some(target) = regular_file(path)? else {
        // `/dev/stdout` may be a file that the shell has opened with `>>`.
        return Ok((File::options().append(true).open(path)?, None));
    };
    // With nothing to lose, a file that is followed grows in plain sight.
    if follows && !target.metadata().is_ok_and(|old| old.len() > 0) {
        return Ok((File::create(target)?, None));
    }
    let replacement = Replacement::begin(target)?;
    Ok((replacement.file().try_clone()?, Some(replacement)))
}

/// Whether an export may have a temporary file to remove when it is interrupted.
pub fn has_temporary_files(args: &ExportOptions) -> bool {
    let is_regular = |path| regular_file(path).is_ok_and(|file| file.is_some());
    args.format() == Format::Markdown || args.file().is_some_and(|path| is_regular(path))
}

impl Output {
    pub(super) async fn open(services: &Services, job: &JobId, args: &ExportOptions) -> Result<Self> {
        let name = args.file().map_or("stdout".into(), |path| path.display().to_string());
        let mut replacement = None;
        let mut stream = || -> io::Result<Stream> {
            let Some(path) = args.file() else { return Ok(BufWriter::new(Box::new(io::stdout()))) };
            let file;
            (file, replacement) = open_file(path, args.follow)?;
            Ok(BufWriter::new(Box::new(file)))
        };
        let sink = match args.format() {
            Format::Jsonl => stream().map(Sink::Lines),
            Format::Csv => {
                let columns = Sheet::columns(services, job, args).await?;
                stream()
                    .and_then(|stream| Sheet::begin(stream, columns))
                    .map(|sheet| Sink::Sheet(Box::new(sheet)))
            }
            Format::Markdown => {
                let root = args.file().ok_or_else(|| {
                    BadOptions("Markdown is a file for each page: name their folder with -o".into())
                })?;
                MarkdownFolder::create(root).map(Sink::Folder)
            }
            Format::Warc => stream().and_then(|mut stream| {
                let unpacked = args.file_ends_in(".warc");
                copy_member(&warc::info_member(&format!("{job}.warc.gz"))?[..], &mut stream, unpacked)?;
                Ok(Sink::Warc { stream, unpacked })
            }),
        };
        Ok(Self { sink: sink.with_context(|| format!("cannot write to {name}"))?, name, replacement })
    }

    fn checked(&self, written: io::Result<()>) -> Result<()> {
        written.with_context(|| format!("cannot write to {}", self.name))
    }

    pub(super) async fn write(&mut self, services: &Services, row: &Row) -> Result<()> {
        let written = match (&mut self.sink, &row.record.warc) {
            (Sink::Lines(stream), _) => serde_json::to_writer(&mut *stream, row)
                .map_err(io::Error::from)
                .and_then(|()| writeln!(stream)),
            (Sink::Sheet(sheet), _) => sheet.write(row),
            _ if row.change == Some(Change::Removed) => Ok(()),
            (Sink::Folder(folder), _) => folder.write(row),
            (Sink::Warc { stream, unpacked }, Some(place)) => {
                copy_member(services.store.warc_member(place).await?, stream, *unpacked)
            }
            (Sink::Warc { .. }, None) => Ok(()),
        };
        self.checked(written)
    }

    /// From a folder. Returns notes for people.
    pub(super) fn remove_gone(
        &self,
        judge: impl Fn(&Url) -> Result<Presence>,
        pages: u64,
    ) -> Result<Vec<String>> {
        let Sink::Folder(folder) = &self.sink else { return Ok(Vec::new()) };
        folder.remove_gone(judge, pages).with_context(|| format!("cannot sync {}", self.name))
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        let flushed = match &mut self.sink {
            Sink::Lines(stream) | Sink::Warc { stream, .. } => stream.flush(),
            Sink::Sheet(sheet) => sheet.flush(),
            Sink::Folder(_) => Ok(()),
        };
        self.checked(flushed)
    }

    /// A part does not replace a file that has something in it. Returns a note for people.
    pub(super) fn finish(mut self, is_whole: bool) -> Result<Option<String>> {
        self.flush()?;
        if let Some(replacement) = self.replacement.take() {
            if !is_whole && replacement.would_lose_content() {
                return Ok(Some(format!(
                    "{} is left as it was. To get the part, name a new file.",
                    self.name
                )));
            }
            // Some file systems tell of a full disk only now.
            self.checked(replacement.file().sync_all().and_then(|()| replacement.commit()))?;
        }
        Ok(match &self.sink {
            Sink::Sheet(sheet) => sheet.note(),
            Sink::Folder(folder) => Some(folder.note()),
            _ => None,
        })
    }
}
