//! One exchange with a site, on a permit and within its deadline.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use mosey_content::coding;
use mosey_model::failure::{Failure, Kind};
use mosey_model::record::Reason;
use mosey_model::report::Answer;
use mosey_model::{Fault, Origin, redact};
use mosey_runtime::settings::Settings;
use mosey_store::warc;
use quick_cache::sync::Cache;
use reqwest::Method;
use reqwest::header::{self, HeaderName};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use url::{Position, Url};

use super::client::{Client, Clients};
use super::connections::Connections;
use super::errors::{Remedy, failure_of, remedy_for};
use super::exchange::{Ask, Sent};
use super::permits::{Permit, Slot};
use super::proxies::Proxy;
use super::receive::{DISCARD, receive};

/// An idle connection takes some 30 kB, and more with TLS.
const MOST_KEPT_OPEN: u64 = 2500;
/// A worker that notices a deadline this late has stood still. It is well within a lease's grace.
const STALL: Duration = Duration::from_millis(500);

pub(crate) struct Fetcher {
    /// There is none beside proxies, so nothing can fall back to it.
    direct: Option<Client>,
    connections: Connections,
    /// Those that have asked for it.
    on_http1: Cache<Origin, ()>,
    settings: Arc<Settings>,
    timeout: Duration,
}

/// The way that a request takes.
pub(super) struct Route<'a> {
    pub proxy: Option<&'a Proxy>,
    pub needs_new_connection: bool,
    /// The site has no other addresses.
    pub is_ipv4: bool,
}

pub(super) enum Fetched<'a> {
    /// With what may get an answer, if it got none.
    Sent(Sent<'a>, Option<Remedy>),
    /// The permit was late, and nothing was sent.
    Void(Slot<'a>),
    /// This worker stood still past the deadline, so the lack of an answer says nothing of the site.
    Stalled(Slot<'a>),
}

impl Fetcher {
    /// `files` is how many the process may have open.
    pub(crate) fn new(settings: &Arc<Settings>, clients: &Clients, files: u64) -> Result<Self, Fault> {
        let direct = (!settings.network.uses_proxies()).then(|| clients.make(None)).transpose()?;
        Ok(Self {
            direct,
            connections: Connections::new(MOST_KEPT_OPEN.min(files / 4) as u32),
            on_http1: Cache::new(10_000),
            settings: settings.clone(),
            timeout: settings.fetch.timeout,
        })
    }

    pub(super) async fn fetch<'a>(
        &self,
        permit: Permit<'a>,
        Ask { url, headers, limit, method, body, abandon, .. }: &Ask<'_>,
        contact: Option<&str>,
        Route { proxy, needs_new_connection, is_ipv4 }: Route<'_>,
    ) -> Fetched<'a> {
        let Some(client) = proxy.map(Proxy::client).or(self.direct.as_ref()) else {
            return Fetched::Void(permit.into_slot());
        };
        let origin = Origin::of(url);
        let route = (origin.clone(), proxy.map(|proxy| proxy.id));
        let kept = (!needs_new_connection)
            .then(|| self.connections.keep(route, std::time::Instant::now()))
            .flatten();
        let is_on_http1 = self.on_http1.contains_key(&origin);
        let client = match kept {
            _ if is_on_http1 => &client.http1,
            Some(_) => &client.pooled,
            None => &client.unpooled,
        };
        let agent = self.settings.user_agent(contact);
        let request =
            client.request(method.clone(), Url::clone(url)).header(header::ACCEPT_ENCODING, coding::ACCEPTED);
        let mut request = request.headers(headers.clone()).header(header::USER_AGENT, agent);
        if method == Method::POST {
            request = request.header(header::CONTENT_LENGTH, body.len()).body(body.clone());
        }
        // tinyproxy hands a connection's later requests to the site unread, the proxy's password included.
        let closes = proxy.is_some_and(|proxy| proxy.reads(url)) || (is_on_http1 && kept.is_none());
        if closes {
            request = request.header(header::CONNECTION, "close");
        }
        let (client, request) = request.build_split();
        let as_sent = request.as_ref().map(as_sent).unwrap_or_default();
        if permit.is_void() {
            return Fetched::Void(permit.into_slot());
        }
        let mut slot = permit.into_slot();
        let may_repeat =
            kept.as_ref().is_some_and(|kept| kept.may_reuse) && !closes && method != Method::POST;
        let mut remedy = None;
        let exchange = Box::pin(async {
            let response = async { client.execute(request?).await };
            let response = response.await.inspect_err(|error| remedy = remedy_for(error, may_repeat));
            let response = response.map_err(|error| failure_of(&error, is_ipv4))?;
            kept.iter().for_each(|kept| kept.note_version(response.version()));
            let mut reply = receive(response, url, &slot, *limit).await?;
            reply.request = as_sent;
            Ok(reply)
        });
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
            slot.answer =
                Some(Answer { result: "stalled".into(), refused: false, took: self.timeout, address: None });
            return Fetched::Stalled(slot);
        }
        if let Some(proxy) = proxy {
            // Even if the proxy turns out to be at fault, the site may have had the request.
            let broken_off = answer.as_ref().err().filter(|failure| failure.kind == Kind::Transient);
            slot.answer = broken_off.map(|failure| Answer {
                result: failure.cause(),
                refused: false,
                took: slot.elapsed(),
                address: None,
            });
            answer = Box::pin(proxy.answer_for(url, answer)).await;
        }
        if remedy == Some(Remedy::Http1) {
            self.on_http1.insert(origin, ());
        }
        Fetched::Sent(Sent { slot, answer, resends: 0 }, remedy)
    }
}

/// In HTTP/1.1's syntax, with the two headers that the client adds, and without credentials.
fn as_sent(request: &reqwest::Request) -> warc::Request {
    let (url, headers) = (request.url(), request.headers());
    let target = &url[Position::BeforePath..Position::AfterQuery];
    let mut head = format!("{} {target} HTTP/1.1\r\nhost: {}\r\n", request.method(), url.authority());
    let is_ours = |name: &HeaderName| [header::USER_AGENT, header::ACCEPT_ENCODING].contains(name);
    for (name, value) in headers {
        if !value.is_sensitive() && (is_ours(name) || !redact::is_secret_header(name.as_str())) {
            head.extend([name.as_str(), ": ", &String::from_utf8_lossy(value.as_bytes()), "\r\n"]);
        }
    }
    head.push_str(if headers.contains_key(header::ACCEPT) { "\r\n" } else { "accept: */*\r\n\r\n" });
    warc::Request { head, body: Vec::new() }
}

/// Also gives how long after the deadline this worker came to look. A timer that fires late may do so before
/// the sockets have been read, so a reply that has arrived gets time for that.
async fn by_deadline<T>(
    deadline: Instant,
    mut exchange: impl Future<Output = T> + Unpin,
) -> (Option<T>, Duration) {
    let in_time = timeout_at(deadline, &mut exchange).await;
    let lateness = deadline.elapsed();
    match in_time {
        Ok(answer) => (Some(answer), lateness),
        Err(_) => (timeout(lateness.clamp(2 * DISCARD, STALL), exchange).await.ok(), lateness),
    }
}
