//! Where rows go.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};

use anyhow::{Context, Result};
use flate2::read::GzDecoder;
use mosey_shared::{JobId, Services, warc};

use super::args::Format;
use super::changes::Change;
use super::folder::Folder;
use super::sheet::Sheet;
use super::{Export, Row};
use crate::exit::usage;

pub(super) type Stream = BufWriter<Box<dyn Write>>;

pub(super) struct Output {
    name: String,
    sink: Sink,
}

enum Sink {
    Lines(Stream),
    Sheet(Box<Sheet>),
    Warc { stream: Stream, unpacked: bool },
    Folder(Folder),
}

fn copy_member(mut member: impl Read, to: &mut Stream, unpacked: bool) -> io::Result<()> {
    if unpacked { io::copy(&mut GzDecoder::new(member), to) } else { io::copy(&mut member, to) }.map(drop)
}

impl Output {
    pub(super) async fn open(services: &Services, job: &JobId, args: &Export) -> Result<Self> {
        let name = args.file().map_or("stdout".into(), |path| path.display().to_string());
        let stream = || -> io::Result<Stream> {
            Ok(BufWriter::new(match args.file() {
                Some(path) => Box::new(File::create(path)?),
                None => Box::new(io::stdout()),
            }))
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
                let root = args
                    .file()
                    .ok_or_else(|| usage("Markdown is a file for each page: name their folder with -o"))?;
                Folder::create(root).map(Sink::Folder)
            }
            Format::Warc => stream().and_then(|mut stream| {
                let unpacked = args.file_ends_in(".warc");
                copy_member(&warc::info_member(&format!("{job}.warc.gz"))?[..], &mut stream, unpacked)?;
                Ok(Sink::Warc { stream, unpacked })
            }),
        };
        Ok(Self { sink: sink.with_context(|| format!("cannot write to {name}"))?, name })
    }

    fn checked(&self, written: io::Result<()>) -> Result<()> {
        written.with_context(|| format!("cannot write to {}", self.name))
    }

    pub(super) async fn write(&mut self, services: &Services, row: Row) -> Result<()> {
        let written = match (&mut self.sink, &row.record.warc) {
            (Sink::Lines(stream), _) => serde_json::to_writer(&mut *stream, &row)
                .map_err(io::Error::from)
                .and_then(|()| writeln!(stream)),
            (Sink::Sheet(sheet), _) => sheet.write(&row),
            _ if row.change == Some(Change::Removed) => Ok(()),
            (Sink::Folder(folder), _) => folder.write(&row),
            (Sink::Warc { stream, unpacked }, Some(place)) => {
                copy_member(services.store.warc_member(place).await?, stream, *unpacked)
            }
            (Sink::Warc { .. }, None) => Ok(()),
        };
        self.checked(written)
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        let flushed = match &mut self.sink {
            Sink::Lines(stream) | Sink::Warc { stream, .. } => stream.flush(),
            Sink::Sheet(sheet) => sheet.flush(),
            Sink::Folder(_) => Ok(()),
        };
        self.checked(flushed)
    }

    pub(super) fn finish(mut self) -> Result<()> {
        match &self.sink {
            Sink::Sheet(sheet) => sheet.sum_up(),
            Sink::Folder(folder) => folder.sum_up(),
            _ => {}
        }
        self.flush()
    }
}
