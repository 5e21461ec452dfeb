//! A large reply waits in a temporary file, since its client may be slow to read it.

use std::io::{self, BufWriter, Read, Seek, Write};

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use mosey_store::spool;

use super::refusal::Refusal;

const PIECE: u64 = 64 << 10;

pub(super) async fn spooled(
    write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
) -> Result<Response, Refusal> {
    let fill = move || {
        let mut file = BufWriter::new(spool());
        write(&mut file)?;
        let mut file = file.into_inner()?;
        let length = file.stream_position()?;
        file.rewind()?;
        let mut pieces = std::iter::from_fn(move || {
            let mut piece = Vec::new();
            (&mut file)
                .take(PIECE)
                .read_to_end(&mut piece)
                .map(|read| (read > 0).then_some(piece))
                .transpose()
        });
        let body = match length {
            ..=PIECE => Body::from(pieces.next().transpose()?.unwrap_or_default()),
            _ => Body::from_stream(futures_util::stream::iter(pieces)),
        };
        Ok(([(header::CONTENT_LENGTH, length)], body).into_response())
    };
    let filled: io::Result<_> =
        tokio::task::spawn_blocking(fill).await.unwrap_or_else(|error| Err(error.into()));
    filled.map_err(|_| Refusal::unavailable("the scheduler cannot write a temporary file"))
}
