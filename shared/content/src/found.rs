//! The URLs that one reply names.

use foldhash::{HashSet, HashSetExt};
use mosey_model::link_filter::LinkFilter;
use mosey_model::spelling::is_route;
use url::Url;

use crate::dates::Changed;

/// With a long `<base>`, a small page could otherwise resolve to gigabytes of links.
const MOST_URLS: usize = 100_000;
const MOST_BYTES: usize = 32 << 20;

/// Which of a reply's URLs are looked for.
#[derive(Clone, Copy, Default)]
pub struct Wanted {
    pub links: bool,
    /// Links keep a fragment that names a view, since the pages are rendered.
    pub routes: bool,
    /// A page that has this `likeness` goes without its relative links into folders.
    pub endless_likeness: Option<u32>,
    pub assets: bool,
}

/// Each in the order of the reply.
#[derive(Default)]
pub struct FoundUrls {
    /// A page's links.
    pub urls: Vec<Url>,
    /// The next pages of a listing: those with `rel=next`, unless the job tells them otherwise.
    pub next: Vec<Url>,
    /// Where a `Refresh` leads at once. It is among `urls` too.
    pub refresh: Option<Url>,
    /// A mark of a page's title and of its relative links into folders, if it has any. A site that answers every
    /// path with one page repeats it at each level.
    pub likeness: Option<u32>,
    /// The reply is a sitemap, an index or a feed.
    pub is_listing: bool,
    /// The entries of a sitemap or a feed.
    pub listed: Vec<(Url, Option<Changed>)>,
    /// Those of a sitemap index.
    pub sitemaps: Vec<Url>,
    /// What a page needs, and what a style sheet does.
    pub assets: Vec<Url>,
    pub imports: Vec<Url>,
    /// Why these are not all.
    pub note: Option<String>,
}

impl FoundUrls {
    /// An asset keeps its own, or a replay of its page would not find it.
    pub fn drop_params(&mut self, filter: &LinkFilter) {
        let listed = self.listed.iter_mut().map(|(url, _)| url);
        self.urls.iter_mut().chain(&mut self.next).chain(listed).for_each(|url| filter.drop_params(url));
    }
}

fn without_anchor(href: &str) -> &str {
    href.split_once('#')
        .filter(|(_, fragment)| !is_route(fragment))
        .map_or(href, |(start, _)| &href[..=start.len()])
}

#[derive(Default)]
pub(crate) struct UrlQuota {
    urls: usize,
    bytes: usize,
}

impl UrlQuota {
    /// Whether it still fits.
    pub(crate) fn take(&mut self, url: &Url) -> bool {
        (self.urls, self.bytes) = (self.urls + 1, self.bytes + url.as_str().len());
        !self.is_exceeded()
    }

    /// Each `href` once, whatever its fragment unless that is a route, for as long as they fit.
    pub(crate) fn resolve(
        &mut self,
        hrefs: &[impl AsRef<str>],
        resolve: impl Fn(&str) -> Option<Url>,
    ) -> Vec<Url> {
        let mut seen = HashSet::with_capacity(hrefs.len().min(MOST_URLS));
        let hrefs = hrefs.iter().map(|href| without_anchor(href.as_ref()));
        hrefs.filter(|href| seen.insert(*href)).filter_map(resolve).take_while(|url| self.take(url)).collect()
    }

    pub(crate) fn is_exceeded(&self) -> bool {
        self.urls > MOST_URLS || self.bytes > MOST_BYTES
    }

    pub(crate) fn note(&self) -> Option<String> {
        self.is_exceeded().then(|| "it has too many links, and only the first were followed".into())
    }
}
