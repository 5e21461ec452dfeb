//! The URLs that one reply names.

use url::Url;

use crate::listing::Changed;

/// With a long `<base>`, a small page could otherwise resolve to gigabytes of links.
const MOST_URLS: usize = 100_000;
const MOST_BYTES: usize = 32 << 20;

/// Each in the order of the reply.
#[derive(Default)]
pub(crate) struct Found {
    /// A page's links.
    pub urls: Vec<Url>,
    /// Those with `rel=next`.
    pub next: Vec<Url>,
    /// The entries of a sitemap or a feed.
    pub listed: Vec<(Url, Option<Changed>)>,
    /// Those of a sitemap index.
    pub sitemaps: Vec<Url>,
    /// Why these are not all.
    pub note: Option<String>,
}

#[derive(Default)]
pub(crate) struct Room {
    urls: usize,
    bytes: usize,
}

impl Room {
    /// Whether it still fits.
    pub(crate) fn take(&mut self, url: &Url) -> bool {
        (self.urls, self.bytes) = (self.urls + 1, self.bytes + url.as_str().len());
        !self.is_exceeded()
    }

    pub(crate) fn is_exceeded(&self) -> bool {
        self.urls > MOST_URLS || self.bytes > MOST_BYTES
    }

    pub(crate) fn note(&self) -> Option<String> {
        self.is_exceeded().then(|| "it has too many links, and only the first were followed".into())
    }
}
