//! A large reply waits in a temporary file, since its client may be slow to read it.

use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use mosey_store::{Spool, spool};
use serde::Serialize;

use super::refusal::Refusal;

const PIECE: u64 = 64 << 10;
const JSON: [(header::HeaderName, &str); 1] = [(header::CONTENT_TYPE, "application/json")];

pub(super) fn unwritable(_: impl Sized) -> Refusal {
    Refusal::unavailable("the scheduler cannot write a temporary file")
}

pub(super) async fn spooled(
    write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
) -> Result<Response, Refusal> {
    let fill = move || {
        let mut file = BufWriter::new(spool());
        write(&mut file)?;
        response_of(file)
    };
    tokio::task::spawn_blocking(fill).await.map_err(unwritable)?.map_err(unwritable)
}

pub(super) async fn spooled_json(value: impl Serialize + Send + 'static) -> Result<Response, Refusal> {
    Ok((JSON, spooled(move |file| Ok(serde_json::to_writer(file, &value)?)).await?).into_response())
}

fn response_of(file: BufWriter<Spool>) -> io::Result<Response> {
    response_of_file(file.into_inner()?)
}

pub(super) fn response_of_file(mut file: impl Read + Seek + Send + 'static) -> io::Result<Response> {
    let length = file.seek(SeekFrom::End(0))?;
    file.rewind()?;
    let mut pieces = std::iter::from_fn(move || {
        let mut piece = Vec::new();
        (&mut file).take(PIECE).read_to_end(&mut piece).map(|read| (read > 0).then_some(piece)).transpose()
    });
    let body = match length {
        ..=PIECE => Body::from(pieces.next().transpose()?.unwrap_or_default()),
        _ => Body::from_stream(futures_util::stream::iter(pieces)),
    };
    Ok(([(header::CONTENT_LENGTH, length)], body).into_response())
}

#[derive(Serialize)]
pub(super) struct EndOfResults {
    pub next_cursor: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// A JSON object whose first member is a list, written an item at a time.
pub(super) struct SpooledList {
    file: BufWriter<Spool>,
    is_empty: bool,
}

impl SpooledList {
    pub(super) fn named(name: &str) -> Result<Self, Refusal> {
        let mut file = BufWriter::new(spool());
        write!(file, r#"{{"{name}":["#).map_err(unwritable)?;
        Ok(Self { file, is_empty: true })
    }

    pub(super) fn push(&mut self, item: &impl Serialize) -> Result<(), Refusal> {
        self.push_json("")?;
        serde_json::to_writer(&mut self.file, item).map_err(unwritable)
    }

    pub(super) fn push_json(&mut self, item: &str) -> Result<(), Refusal> {
        let comma = if std::mem::take(&mut self.is_empty) { "" } else { "," };
        write!(self.file, "{comma}{item}").map_err(unwritable)
    }

    /// `rest` is an object with the other members, one at least.
    pub(super) fn finish(mut self, rest: &impl Serialize) -> Result<Response, Refusal> {
        let rest = serde_json::to_string(rest).map_err(unwritable)?;
        write!(self.file, "],{}", &rest[1..]).map_err(unwritable)?;
        Ok((JSON, response_of(self.file).map_err(unwritable)?).into_response())
    }
}
