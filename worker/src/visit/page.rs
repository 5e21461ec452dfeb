//! Reads a reply: its size and digest once decoded, its title, links and directives, and its WARC record.

use std::io::BufRead;

use mosey_content::directives::Directives;
use mosey_content::found::{FoundUrls, Wanted};
use mosey_content::media::Content;
use mosey_content::page::{ScanOptions, Scanned};
use mosey_content::{listing, personal};
use mosey_model::failure::Failure;
use mosey_model::job::{OfferKind, Policy};
use mosey_model::record::{Reason, SAYS_NOFOLLOW};
use mosey_model::report::Ending;
use mosey_store::Spool;
use reqwest::header::{self, HeaderValue};
use sha2::{Digest, Sha256};
use url::Url;

use crate::reply::{Reply, undecodable};

/// Of a longer page or style sheet, only this much is searched for links.
const LONGEST_SCAN: usize = 32 << 20;

#[derive(Clone, Copy)]
pub(crate) struct ReadOptions<'a> {
    pub links: bool,
    pub routes: bool,
    pub endless_likeness: Option<u32>,
    pub assets: bool,
    /// Its entries, if it is a sitemap or a feed.
    pub listing: bool,
    /// It may have a next page.
    pub paged: bool,
    pub body: bool,
    pub has_redacted_headers: bool,
    pub max_body: u64,
    pub personal_data: Policy,
    pub agent: &'a str,
}

#[derive(Default)]
pub(crate) struct PageReading {
    /// Set if nothing of the body may be kept.
    pub withheld: Option<Ending>,
    pub noarchive: bool,
    pub redacted: bool,
    pub size: u64,
    pub digest: String,
    pub title: Option<String>,
    pub found: FoundUrls,
    /// If it may have a next page, and lets that be followed.
    pub whole: Option<Vec<u8>>,
    pub offers: Vec<(OfferKind, Url)>,
    pub member: Option<Spool>,
}

pub(crate) fn read(mut reply: Reply, wanted: ReadOptions<'_>) -> Result<PageReading, Failure> {
    let content = reply.expected_content();
    let is_success = reply.status.is_success();
    let may_be_screened = wanted.personal_data != Policy::Keep && content != Content::Other;
    let is_sheet = wanted.assets && content == Content::Css;
    let mut page = PageReading::default();
    let mut text = Vec::with_capacity(reply.length.min(1 << 20) as usize);
    let in_memory = match content {
        _ if may_be_screened => usize::MAX,
        Content::Html => LONGEST_SCAN,
        _ if is_sheet || wanted.paged => LONGEST_SCAN,
        _ => 0,
    };
    page.measure(&mut reply, wanted.max_body, &mut text, in_memory)?;

    let urls = Wanted {
        links: wanted.links && is_success,
        routes: wanted.routes,
        endless_likeness: wanted.endless_likeness,
        assets: wanted.assets && is_success,
    };
    let Scanned { content, encoding, title, mut found, directives } =
        reply.scan(&text, ScanOptions { urls, agent: wanted.agent });
    // Text that is labelled as such is screened even if it looks binary.
    let is_screened = may_be_screened && (content != Content::Other || reply.content_type().is_some());
    let url = reply.url.clone();
    found.assets.append(&mut reply.rendering.files);
    let listed = (wanted.listing && is_success)
        .then(|| listing::read(reply.decoded(wanted.max_body).ok()?, &url))
        .flatten();
    let is_listing = listed.is_some();
    let is_searched =
        is_success && (wanted.links || wanted.assets) && in_memory > 0 && content != Content::Other;
    if is_searched && page.size > text.len() as u64 {
        found.note = Some(format!("only its first {} MiB were searched for links", LONGEST_SCAN >> 20));
    }
    let Directives { nofollow, noarchive, paywall, offers, .. } = directives;
    let whole = (wanted.paged && is_success && !nofollow).then(|| text.clone());
    page = PageReading { title, found: listed.unwrap_or(found), whole, noarchive, offers, ..page };
    if nofollow && (wanted.links || wanted.listing) {
        page.found = FoundUrls {
            note: (wanted.links || is_listing).then(|| SAYS_NOFOLLOW.into()),
            is_listing,
            assets: page.found.assets,
            imports: page.found.imports,
            ..FoundUrls::default()
        };
    }
    if paywall {
        let withheld = Some(Ending {
            reason: Reason::Paywall,
            detail: "it is marked isAccessibleForFree: false".into(),
        });
        return Ok(PageReading { withheld, offers: page.offers, ..PageReading::default() });
    }
    if let Some(picture) = reply.rendering.picture.take() {
        let is_clean = |text: &str| personal::redact(text, &url).is_none();
        if is_screened
            && !(picture.text.as_deref().is_some_and(is_clean) && is_clean(&encoding.decode(&text).0))
        {
            let detail =
                "it has personal data, or another site's frame that may, and a picture cannot be redacted"
                    .into();
            return Ok(PageReading {
                withheld: Some(Ending { reason: Reason::PersonalData, detail }),
                ..page
            });
        }
        reply.set_body(&picture.bytes).map_err(Failure::local)?;
        reply.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(picture.content_type));
        page.measure(&mut reply, wanted.max_body, &mut Vec::new(), 0)?;
    }
    if is_screened && let Some(clean) = personal::redact_body(&text, encoding, &url) {
        if wanted.personal_data == Policy::Skip {
            let detail = "it has personal data, and `personal_data` is \"skip\"".into();
            return Ok(PageReading {
                withheld: Some(Ending { reason: Reason::PersonalData, detail }),
                ..page
            });
        }
        reply.set_body(&clean).map_err(Failure::local)?;
        page.measure(&mut reply, u64::MAX, &mut Vec::new(), 0)?;
        page.title = page.title.and_then(|_| reply.scan(&clean, ScanOptions::no_urls(wanted.agent)).title);
        page.redacted = true;
    }
    if wanted.body && !noarchive {
        let is_redacted = page.redacted || wanted.has_redacted_headers;
        page.member = Some(reply.members(is_redacted).map_err(Failure::local)?);
    }
    Ok(page)
}

impl PageReading {
    /// Of the decoded body, whose start is also copied to `text`.
    fn measure(
        &mut self,
        reply: &mut Reply,
        max_body: u64,
        text: &mut Vec<u8>,
        most: usize,
    ) -> Result<(), Failure> {
        let mut digest = Sha256::new();
        let mut size = 0;
        let mut decoded = reply.decoded(max_body).map_err(undecodable)?;
        while let chunk @ [_, ..] = decoded.fill_buf().map_err(undecodable)? {
            let length = chunk.len();
            size += length as u64;
            if size > max_body {
                return Err(Failure::too_large(max_body));
            }
            digest.update(chunk);
            text.extend_from_slice(&chunk[..length.min(most - text.len())]);
            decoded.consume(length);
        }
        (self.size, self.digest) =
            (size, format!("sha256:{}", data_encoding::HEXLOWER.encode(&digest.finalize())));
        Ok(())
    }
}
