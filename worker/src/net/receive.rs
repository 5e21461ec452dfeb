//! Reads a reply's body, and tells one that is whole from one that was cut short.

use std::io::{BufReader, Read, Seek, SeekFrom, Write};
use std::time::Duration;

use mosey_content::coding;
use mosey_model::failure::{Failure, Kind};
use mosey_model::record::Reason;
use mosey_store::spool_for;
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Response, Version, header};
use tokio::time::timeout;
use url::Url;

use super::errors::{failure_of, is_early_close};
use super::exchange::BodyLimit;
use super::permits::Slot;
use crate::metrics::METRICS;
use crate::reply::Reply;

/// For the body of a reply that is a failure.
pub(super) const DISCARD: Duration = Duration::from_millis(10);

pub(super) async fn receive(
    mut response: Response,
    url: &Url,
    slot: &Slot<'_>,
    limit: BodyLimit,
) -> Result<Box<Reply>, Failure> {
    let status = response.status();
    let head_took = slot.elapsed();
    if let Some(failure) = Failure::of_status(status, response.headers(), slot.now()) {
        // Reading it saves the connection, but the pause that a refusal brings must not wait for it.
        let discard = async { while let Ok(Some(_)) = response.chunk().await {} };
        let _ = timeout(DISCARD, discard).await;
        return Err(failure);
    }
    let with_status = |failure| Failure { status: Some(status.as_u16()), ..failure };
    let (BodyLimit::Refuse(most) | BodyLimit::Truncate(most)) = limit;
    let mut body = spool_for(response.content_length().unwrap_or(0).min(most)).map_err(Failure::local)?;
    let (mut length, mut early_close) = (0, None);
    loop {
        match limit {
            BodyLimit::Refuse(_) if length.max(response.content_length().unwrap_or(0)) > most => {
                return Err(with_status(Failure::too_large(most)));
            }
            BodyLimit::Truncate(_) if length >= most => break,
            _ => {}
        }
        let chunk = match response.chunk().await {
            Ok(Some(chunk)) => chunk,
            Ok(None) => break,
            Err(error) if is_early_close(&error) => {
                early_close = Some(with_status(failure_of(&error, false)));
                break;
            }
            Err(error) => return Err(with_status(failure_of(&error, false))),
        };
        body.write_all(&chunk).map_err(Failure::local)?;
        length += chunk.len() as u64;
        METRICS.received_bytes.inc_by(chunk.len() as u64);
    }
    if status.is_informational() {
        return Err(with_status(Failure::last(Reason::BadReply, "the server switched protocols unasked")));
    }
    let mut reply = Box::new(Reply {
        url: url.clone(),
        asked_at: slot.grant.at,
        head_took,
        address: response.remote_addr().map(|address| address.ip()),
        request: Default::default(),
        version: response.version(),
        status,
        headers: detached(std::mem::take(response.headers_mut())),
        body,
        length,
        rendering: Default::default(),
    });
    let has_framing = reply.version == Version::HTTP_2
        || [header::CONTENT_LENGTH, header::TRANSFER_ENCODING]
            .iter()
            .any(|name| reply.headers.contains_key(name));
    match early_close.filter(|_| has_framing) {
        Some(failure) => Box::pin(unless_cut_short(reply, most)).await.ok_or(failure),
        None if !has_framing && ends_with_a_flush(&mut reply) => Err(with_status(Failure::new(
            Kind::Transient,
            Reason::Connection,
            "the connection closed in mid-reply",
        ))),
        None => Ok(reply),
    }
}

/// Values are slices of the connection's buffer, which it could not use again for as long as they are kept.
fn detached(mut headers: HeaderMap) -> HeaderMap {
    for value in headers.values_mut() {
        if let Ok(copy) = HeaderValue::from_bytes(value.as_bytes()) {
            *value = copy;
        }
    }
    headers
}

/// With nothing but the closing to mark its end, a compressed stream must have an end of its own.
fn ends_with_a_flush(reply: &mut Reply) -> bool {
    let mut last = [1; 4];
    reply.headers.contains_key(header::CONTENT_ENCODING)
        && reply.body.seek(SeekFrom::End(-4)).and_then(|_| reply.body.read_exact(&mut last)).is_ok()
        && last == coding::FLUSH
}

/// Some servers name the length from before they compressed it.
async fn unless_cut_short(mut reply: Box<Reply>, most: u64) -> Option<Box<Reply>> {
    let check = move || {
        let is_whole = !ends_with_a_flush(&mut reply)
            && reply.body.rewind().is_ok()
            && coding::has_its_end(&reply.content_encoding(), BufReader::new(&mut reply.body), most);
        // A WARC reader would wait for the rest.
        if reply.headers.contains_key(header::CONTENT_LENGTH) {
            reply.headers.insert(header::CONTENT_LENGTH, reply.length.into());
        }
        is_whole.then_some(reply)
    };
    tokio::task::spawn_blocking(check).await.ok()?
}
