//! One exchange with a site, on a permit and within its deadline.

use std::io::Write;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::OptionFuture;
use mosey_content::coding;
use mosey_model::failure::{Failure, Kind};
use mosey_model::record::Reason;
use mosey_model::report::Answer;
use mosey_model::{Fault, Origin};
use mosey_runtime::settings::Settings;
use mosey_store::spool;
use reqwest::{Method, Response, header};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::client::{Client, Clients};
use super::connections::Connections;
use super::errors::failure_of;
use super::exchange::{Ask, BodyLimit, Sent};
use super::permits::{Permit, Slot};
use super::proxies::Proxy;
use crate::metrics::METRICS;
use crate::reply::Reply;

/// An idle connection takes some 30 kB, and more with TLS.
const MOST_KEPT_OPEN: u64 = 2500;
/// For the body of a reply that is a failure.
const DISCARD: Duration = Duration::from_millis(10);
/// A worker that notices a deadline this late has stood still. It is well within a lease's grace.
const STALL: Duration = Duration::from_millis(500);

pub(crate) struct Fetcher {
    /// There is none beside proxies, so nothing can fall back to it.
    direct: Option<Client>,
    connections: Connections,
    product: String,
    timeout: Duration,
}

pub(crate) enum Fetched<'a> {
    Sent(Box<Sent<'a>>),
    /// The permit was late, and nothing was sent.
    Void(Slot<'a>),
    /// This worker stood still past the deadline, so the lack of an answer says nothing of the site.
    Stalled(Slot<'a>),
}

impl Fetcher {
    /// `files` is how many the process may have open.
    pub(crate) fn new(settings: &Settings, clients: &Clients, files: u64) -> Result<Self, Fault> {
        let direct = (!settings.network.uses_proxies()).then(|| clients.make(None)).transpose()?;
        Ok(Self {
            direct,
            connections: Connections::new(MOST_KEPT_OPEN.min(files / 4) as u32),
            product: format!("{}/{}", settings.agent, env!("CARGO_PKG_VERSION")),
            timeout: settings.fetch.timeout,
        })
    }

    pub(crate) async fn fetch<'a>(
        &self,
        permit: Permit<'a>,
        Ask { url, headers, limit, method, body, abandon }: &Ask<'_>,
        contact: Option<&str>,
        proxy: Option<&Proxy>,
    ) -> Fetched<'a> {
        let Some(client) = proxy.map(Proxy::client).or(self.direct.as_ref()) else {
            return Fetched::Void(permit.into_slot());
        };
        let kept =
            self.connections.keep((Origin::of(url), proxy.map(|proxy| proxy.id)), std::time::Instant::now());
        let client = if kept.is_some() { &client.pooled } else { &client.unpooled };
        let agent =
            contact.map_or_else(|| self.product.clone(), |contact| format!("{} (+{contact})", self.product));
        let request =
            client.request(method.clone(), Url::clone(url)).header(header::ACCEPT_ENCODING, coding::ACCEPTED);
        let mut request = request.headers(headers.clone()).header(header::USER_AGENT, agent);
        if method == Method::POST {
            request = request.header(header::CONTENT_LENGTH, body.len()).body(body.clone());
        }
        if proxy.is_some_and(|proxy| proxy.reads(url)) {
            // tinyproxy hands a connection's later requests to the site unread, the proxy's password included.
            request = request.header(header::CONNECTION, "close");
        }
        if permit.is_void() {
            return Fetched::Void(permit.into_slot());
        }
        let mut slot = permit.into_slot();
        let exchange = async { receive(request.send().await.map_err(failure_of)?, url, &slot, *limit).await };
        let abandoned = OptionFuture::from(abandon.map(CancellationToken::cancelled));
        let (answer, lateness) = tokio::select! {
            biased;
            timed = by_deadline(slot.deadline(), exchange) => timed,
            Some(()) = abandoned => (Some(Err(Failure::last(Reason::Render, "its page was ready first"))), Duration::ZERO),
        };
        let mut answer = answer.unwrap_or_else(|| Err(Failure::timeout(self.timeout)));
        let is_unanswered =
            matches!(answer, Err(Failure { reason: Reason::Timeout | Reason::Connection, .. }));
        if is_unanswered && lateness > STALL {
            slot.answer = Some(Answer { result: "stalled".into(), refused: false, took: self.timeout });
            return Fetched::Stalled(slot);
        }
        if let Some(proxy) = proxy {
            // Even if the proxy turns out to be at fault, the site may have had the request.
            let broken_off = answer.as_ref().err().filter(|failure| failure.kind == Kind::Transient);
            slot.answer = broken_off.map(|failure| Answer {
                result: failure.cause(),
                refused: false,
                took: slot.elapsed(),
            });
            answer = Box::pin(proxy.answer_for(url, answer)).await;
        }
        Fetched::Sent(Box::new(Sent { slot, answer }))
    }
}

/// Also gives how long after the deadline this worker came to look. A timer that fires late may do so before
/// the sockets have been read, so a reply that has arrived gets time for that.
async fn by_deadline<T>(deadline: Instant, exchange: impl Future<Output = T>) -> (Option<T>, Duration) {
    let mut exchange = pin!(exchange);
    let in_time = timeout_at(deadline, &mut exchange).await;
    let lateness = deadline.elapsed();
    match in_time {
        Ok(answer) => (Some(answer), lateness),
        Err(_) => (timeout(lateness.clamp(2 * DISCARD, STALL), exchange).await.ok(), lateness),
    }
}

async fn receive(
    mut response: Response,
    url: &Url,
    slot: &Slot<'_>,
    limit: BodyLimit,
) -> Result<Reply, Failure> {
    let status = response.status();
    let head_took = slot.elapsed();
    if let Some(failure) = Failure::of_status(status, response.headers(), slot.now()) {
        // Reading it saves the connection, but the pause that a refusal brings must not wait for it.
        let discard = async { while let Ok(Some(_)) = response.chunk().await {} };
        let _ = timeout(DISCARD, discard).await;
        return Err(failure);
    }
    let with_status = |failure| Failure { status: Some(status.as_u16()), ..failure };
    let mut body = spool();
    let mut length = 0;
    loop {
        match limit {
            BodyLimit::Refuse(most) if length.max(response.content_length().unwrap_or(0)) > most => {
                return Err(with_status(Failure::too_large(most)));
            }
            BodyLimit::Truncate(most) if length >= most => break,
            _ => {}
        }
        let Some(chunk) = response.chunk().await.map_err(|error| with_status(failure_of(error)))? else {
            break;
        };
        body.write_all(&chunk).map_err(Failure::local)?;
        length += chunk.len() as u64;
        METRICS.received_bytes.inc_by(chunk.len() as u64);
    }
    if status.is_informational() {
        return Err(with_status(Failure::last(Reason::BadReply, "the server switched protocols unasked")));
    }
    let address = response.remote_addr().map(|address| address.ip());
    let headers = std::mem::take(response.headers_mut());
    Ok(Reply {
        url: url.clone(),
        asked_at: slot.grant.at,
        head_took,
        address,
        version: response.version(),
        status,
        headers,
        body,
        length,
        rendering: Default::default(),
    })
}
