//! A request as the browser tells of it, and a reply as it takes one.

use data_encoding::BASE64;
use mosey_model::{Domain, crawlable};
use reqwest::Method;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use serde_json::{Value, json};
use url::Url;

use crate::reply::Reply;

/// Those that say who is asking, or how the exchange goes.
const NOT_PASSED_ON: [&str; 9] = [
    "accept-encoding",
    "connection",
    "content-length",
    "host",
    "if-",
    "range",
    "sec-ch-",
    "upgrade",
    "user-agent",
];
const LONGEST_POST: usize = 1 << 20;
const SAME_FOR_ALL: [&str; 4] = ["accept", "accept-language", "origin", "referer"];

/// The parameters of `Fetch.fulfillRequest`.
pub(super) struct Resource(pub Value);

impl Resource {
    /// Of a body. After a command of 100 MiB, Chromium stops reading the pipe that all tabs share.
    pub(super) const LONGEST: u64 = 70 << 20;

    pub(super) fn blank_image() -> Self {
        let svg = BASE64.encode(b"<svg xmlns='http://www.w3.org/2000/svg' width='1' height='1'/>");
        let headers = [("content-type", "image/svg+xml"), ("access-control-allow-origin", "*")];
        let headers = headers.map(|(name, value)| json!({ "name": name, "value": value }));
        Self(json!({ "responseCode": 200, "responseHeaders": headers, "body": svg }))
    }

    pub(super) fn of(reply: &Reply, body: &[u8]) -> Self {
        let is_spent = |name: &HeaderName| {
            [
                header::CONTENT_ENCODING,
                header::CONTENT_LENGTH,
                header::TRANSFER_ENCODING,
                header::CONTENT_DISPOSITION,
            ]
            .contains(name)
        };
        let headers = reply.headers.iter().filter(|(name, _)| !is_spent(name));
        let headers = headers.map(|(name, value)| json!({ "name": name.as_str(), "value": String::from_utf8_lossy(value.as_bytes()) }));
        let phrase = reply.status.canonical_reason().unwrap_or("Unknown");
        let mut params = json!({ "responseCode": reply.status.as_u16(), "responsePhrase": phrase, "responseHeaders": Value::from_iter(headers) });
        params["body"] = BASE64.encode(body).into();
        Self(params)
    }
}

pub(super) struct PageRequest {
    pub url: Url,
    pub method: Method,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    pub was_redirected: bool,
    /// Its reply is likely the same for every visitor.
    pub is_common: bool,
    /// A script, style sheet, image or font.
    pub is_file: bool,
}

impl PageRequest {
    /// `None` for a guess at what comes next, an upload, or a method that is meant to change the site.
    pub(super) fn of(paused: &Value) -> Option<Self> {
        let request = &paused["request"];
        let method = [Method::GET, Method::HEAD, Method::OPTIONS, Method::POST]
            .into_iter()
            .find(|method| request["method"] == method.as_str())?;
        let header = |(name, value): (&String, &Value)| {
            Some((name.parse::<HeaderName>().ok()?, HeaderValue::from_str(value.as_str()?).ok()?))
        };
        let is_passed_on =
            |(name, _): &(HeaderName, _)| !NOT_PASSED_ON.iter().any(|start| name.as_str().starts_with(start));
        let headers: HeaderMap =
            request["headers"].as_object()?.iter().filter_map(header).filter(is_passed_on).collect();
        let parts = request["postDataEntries"].as_array().into_iter().flatten();
        let parts: Option<Vec<_>> =
            parts.map(|part| BASE64.decode(part["bytes"].as_str()?.as_bytes()).ok()).collect();
        // A body that is streamed has a part with no bytes.
        let body = parts?.concat();
        let is_file =
            ["Script", "Stylesheet", "Image", "Font"].iter().any(|kind| paused["resourceType"] == *kind);
        let is_common = method == Method::GET
            && (is_file || headers.keys().all(|name| SAME_FOR_ALL.contains(&name.as_str())));
        let url = crawlable(request["url"].as_str()?.parse().ok()?)
            .ok()
            .filter(|_| !headers.contains_key("sec-purpose") && body.len() <= LONGEST_POST)?;
        Some(Self {
            url,
            method,
            headers,
            body,
            was_redirected: !paused["redirectedRequestId"].is_null(),
            is_common,
            is_file,
        })
    }

    /// Whether it goes to the domain, and no other domain's frame or script is known to ask.
    pub(super) fn stays_within(&self, domain: &Domain) -> bool {
        let is_within =
            |url: Option<Url>| url.is_some_and(|url| url.has_host() && Domain::of(&url) == *domain);
        let mut askers =
            [header::ORIGIN, header::REFERER].into_iter().filter_map(|name| self.headers.get(name));
        Domain::of(&self.url) == *domain
            && askers.all(|asker| is_within(asker.to_str().ok().and_then(|url| url.parse().ok())))
    }

    /// Chromium reports it as any script's request.
    pub(super) fn is_event_stream(&self) -> bool {
        self.headers.get(header::ACCEPT).is_some_and(|accepted| accepted == "text/event-stream")
    }

    pub(super) fn is_get(&self) -> bool {
        self.method == Method::GET
    }
}
