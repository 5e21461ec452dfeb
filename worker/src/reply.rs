//! A site's final answer, just received or read back from the store.

use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::net::IpAddr;
use std::time::Duration;

use mosey_content::extent::{self, Extent};
use mosey_content::media::{self, Content, Label};
use mosey_content::page::{self, ScanOptions, Scanned};
use mosey_content::{coding, personal};
use mosey_model::failure::Failure;
use mosey_model::record::Reason;
use mosey_model::spelling::crawlable_view;
use mosey_model::{Time, crawlable};
use mosey_store::{Spool, spool, warc};
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{StatusCode, Version};
use url::{Position, Url};

use crate::rendering::{Original, Rendering};

pub(crate) struct Reply {
    pub url: Url,
    pub asked_at: Time,
    /// A long download says nothing of how the site copes.
    pub head_took: Duration,
    pub address: Option<IpAddr>,
    pub request: warc::Request,
    pub version: Version,
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// As it was sent, without any chunking.
    pub body: Spool,
    pub length: u64,
    pub rendering: Rendering,
}

/// Where a redirect points, or the text that is no URL.
pub(crate) struct Target(Result<Url, String>);

impl Target {
    pub(crate) fn crawlable(self) -> Result<Url, &'static str> {
        crawlable(self.0.or(Err("its Location is not a URL"))?)
    }

    /// For a page that is rendered. As in a browser, it keeps the page's route unless it has a fragment of its own.
    pub(crate) fn crawlable_view(self, page: &Url) -> Result<Url, &'static str> {
        let mut url = self.0.or(Err("its Location is not a URL"))?;
        if url.fragment().is_none() {
            url.set_fragment(page.fragment());
        }
        crawlable_view(url)
    }

    /// Without any login.
    pub(crate) fn shown(&self) -> String {
        let mut url = match &self.0 {
            Ok(url) => url.clone(),
            Err(text) => return text.clone(),
        };
        url.set_fragment(None);
        let _ = (url.set_username(""), url.set_password(None));
        url.into()
    }
}

pub(crate) fn undecodable(error: io::Error) -> Failure {
    Failure::last(Reason::BadReply, format!("the body cannot be decoded: {error}"))
}

impl Reply {
    pub(crate) fn of_member(member: Spool, url: Url, asked_at: Time) -> io::Result<Box<Self>> {
        let (head, mut stored) = warc::page(member)?;
        let status =
            head.first_line.split(' ').nth(1).unwrap_or_default().parse().map_err(io::Error::other)?;
        let field = |(name, value): (String, Vec<u8>)| {
            Some((name.parse::<HeaderName>().ok()?, HeaderValue::from_bytes(&value).ok()?))
        };
        let headers = head.fields.into_iter().filter_map(field).collect();
        let mut body = spool();
        let length = io::copy(&mut stored, &mut body)?;
        // Reading on to the member's end checks its CRC.
        io::copy(&mut stored.into_inner(), &mut io::sink())?;
        Ok(Box::new(Self {
            url,
            asked_at,
            head_took: Duration::ZERO,
            address: None,
            request: head.request,
            version: Version::HTTP_11,
            status,
            headers,
            body,
            length,
            rendering: Rendering::default(),
        }))
    }

    /// From its start, with its Content-Encoding removed. It may end a byte after `most`.
    pub(crate) fn decoded(&mut self, most: u64) -> io::Result<Box<dyn BufRead + '_>> {
        self.body.rewind()?;
        coding::decode(
            &self.content_encoding(),
            BufReader::with_capacity(self.length.clamp(1 << 10, 32 << 10) as usize, &mut self.body),
            most.saturating_add(1),
        )
    }

    /// Reading and storing it takes about a millisecond at most. `length` says nothing of what a browser has made.
    pub(crate) fn is_light(&self) -> bool {
        self.length <= 64 << 10
            && matches!(self.rendering.original, Original::Itself)
            && !self.headers.contains_key(header::CONTENT_ENCODING)
            && self.expected_content() == Content::Html
    }

    pub(crate) fn whole_body(&mut self, most: u64) -> Result<Vec<u8>, Failure> {
        let mut body = Vec::new();
        let length =
            self.decoded(most).and_then(|mut decoded| decoded.read_to_end(&mut body)).map_err(undecodable)?;
        if length as u64 > most { Err(Failure::too_large(most)) } else { Ok(body) }
    }

    /// Its WARC records. Only what the server sent is stored as a `response`.
    pub(crate) fn members(&mut self, is_redacted: bool) -> io::Result<Spool> {
        let original = std::mem::take(&mut self.rendering.original);
        let head = match &original {
            Original::Kept { headers, .. } if !is_redacted => head(self.status, headers),
            _ => head(self.status, &self.headers),
        };
        let exchange = warc::Exchange {
            url: &self.url[..Position::AfterQuery],
            date: self.asked_at.timestamp(),
            address: self.address,
            request: &self.request,
            response_head: &head,
        };
        match original {
            Original::Itself if !is_redacted => exchange.response_member(&mut self.body),
            Original::Kept { mut body, .. } if !is_redacted => {
                let content_type = self.content_type().unwrap_or_default();
                let made = warc::Conversion { content_type: &content_type, body: &mut self.body };
                let mut members = exchange.converted_members(&mut body, made)?;
                for mut loaded in std::mem::take(&mut self.rendering.loaded) {
                    loaded.rewind()?;
                    io::copy(&mut loaded, &mut members)?;
                }
                Ok(members)
            }
            _ => exchange.altered_member(&mut self.body),
        }
    }

    /// Of a reply that was not rendered, and that keeps its own headers.
    pub(crate) fn member_without_cookies(&mut self) -> io::Result<Spool> {
        let headers = self.headers.clone();
        self.drop_cookies();
        let member = self.members(false);
        self.headers = headers;
        member
    }

    pub(crate) fn drop_cookies(&mut self) {
        self.headers.remove(header::SET_COOKIE);
        if let Original::Kept { headers, .. } = &mut self.rendering.original {
            headers.remove(header::SET_COOKIE);
        }
    }

    pub(crate) fn extent(&self) -> Extent {
        extent::of(self.status, &self.headers, Some(self.length))
    }

    /// It says that it is for one visitor, or for the page that asked.
    pub(crate) fn is_personal(&self) -> bool {
        let lists = |name, word| {
            self.headers
                .get_all(name)
                .iter()
                .any(|value| String::from_utf8_lossy(value.as_bytes()).to_ascii_lowercase().contains(word))
        };
        lists(header::CACHE_CONTROL, "private")
            || lists(header::VARY, "cookie")
            || lists(header::VARY, "referer")
    }

    /// By its type alone.
    pub(crate) fn expected_content(&self) -> Content {
        Label::parse(self.content_type().as_deref()).expected()
    }

    /// `body` is its own, decoded.
    pub(crate) fn scan<'a>(&self, body: &[u8], options: ScanOptions<'a>) -> Scanned<'a> {
        page::scan(&self.url, &self.headers, body, options)
    }

    pub(crate) fn set_body(&mut self, body: &[u8]) -> io::Result<()> {
        self.body = spool();
        self.headers.remove(header::CONTENT_ENCODING);
        self.headers.insert(header::CONTENT_LENGTH, body.len().into());
        self.body.write_all(body)
    }

    /// Also where a script has moved to. Returns whether any had personal data. An ETag must go back to the site as it came.
    pub(crate) fn redact_headers(&mut self) -> bool {
        let mut changed = false;
        if let Some(url) = &mut self.rendering.moved_to
            && let Some(clean) = personal::redact(&url[Position::BeforePath..], url)
        {
            (*url, changed) = (url.join(&clean).unwrap_or_else(|_| self.url.clone()), true);
        }
        for (_, value) in self.headers.iter_mut().filter(|(name, _)| *name != header::ETAG) {
            if let Some(clean) = personal::redact(&String::from_utf8_lossy(value.as_bytes()), &self.url) {
                *value = HeaderValue::from_bytes(clean.as_bytes())
                    .unwrap_or(HeaderValue::from_static(personal::MARKER));
                changed = true;
            }
        }
        changed
    }

    pub(crate) fn redirect(&self) -> Option<Target> {
        if let Some(url) = &self.rendering.moved_to {
            return Some(Target(Ok(url.clone())));
        }
        let location = self
            .headers
            .get(header::LOCATION)
            .filter(|_| matches!(self.status.as_u16(), 301..=303 | 307 | 308))?;
        // Bytes above ASCII are sent on as they came, whatever their encoding.
        let location =
            percent_encoding::percent_encode(location.as_bytes(), percent_encoding::CONTROLS).to_string();
        Some(Target(self.url.join(&location).or(Err(location))))
    }

    pub(crate) fn content_type(&self) -> Option<String> {
        media::content_type(&self.headers)
    }

    pub(crate) fn content_encoding(&self) -> String {
        let values =
            self.headers.get_all(header::CONTENT_ENCODING).iter().filter_map(|value| value.to_str().ok());
        values.collect::<Vec<_>>().join(",")
    }
}

/// In HTTP/1.1's syntax whatever the protocol was, since WARC readers know no other.
fn head(status: StatusCode, headers: &HeaderMap) -> Vec<u8> {
    let reason = status.canonical_reason().unwrap_or("Unknown");
    let mut head = format!("HTTP/1.1 {} {reason}\r\n", status.as_u16()).into_bytes();
    for (name, value) in headers {
        let name =
            if name == header::TRANSFER_ENCODING { "x-original-transfer-encoding" } else { name.as_str() };
        head.extend([name.as_bytes(), b": ", value.as_bytes(), b"\r\n"].into_iter().flatten());
    }
    head.extend(b"\r\n");
    head
}
