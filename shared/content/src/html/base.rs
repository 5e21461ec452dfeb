//! What a page's links are resolved against.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use mosey_model::LONGEST_URL;
use url::{Position, Url};

pub(crate) struct Base {
    /// With none, only absolute links lead anywhere.
    url: Option<Url>,
    /// A query is sent in the page's own encoding, and a path always in UTF-8.
    encoding: &'static Encoding,
}

impl Base {
    pub(crate) fn new(url: Url, encoding: &'static Encoding) -> Self {
        // Each link copies its base, so a page would otherwise take time as its square.
        let fits = url[..Position::AfterQuery].len() <= LONGEST_URL;
        Self { url: fits.then_some(url), encoding }
    }

    /// As a `<base>` with this `href` sets it.
    pub(crate) fn moved_to(&self, href: &str) -> Option<Self> {
        Some(Self::new(self.join(href)?, self.encoding))
    }

    /// In bytes.
    pub(crate) fn length(&self) -> usize {
        self.url.as_ref().map_or(0, |url| url.as_str().len())
    }

    pub(crate) fn join(&self, href: &str) -> Option<Url> {
        self.parse(href, self.url.as_ref())
    }

    /// `None` for a relative link.
    pub(crate) fn absolute(&self, href: &str) -> Option<Url> {
        self.parse(href, None)
    }

    fn parse(&self, href: &str, base: Option<&Url>) -> Option<Url> {
        let encode: &dyn Fn(&str) -> Cow<'_, [u8]> = &|query| self.encoding.encode(query).0;
        Url::options()
            .encoding_override((self.encoding != UTF_8).then_some(encode))
            .base_url(base)
            .parse(href)
            .ok()
    }
}

#[cfg(test)]
mod tests {
    use mosey_model::crawlable;

    use super::*;

    #[test]
    fn a_base_that_is_too_long_to_crawl_resolves_only_absolute_links() {
        for (length, fits) in [(LONGEST_URL, true), (LONGEST_URL + 1, false)] {
            let url: Url = format!("{:x<length$}", "http://a.test/").parse().unwrap();
            assert_eq!(crawlable(url.clone()).is_ok(), fits);
            let base = Base::new(url, UTF_8);
            assert_eq!(base.join("a").is_some(), fits);
            assert!(base.join("http://b.test/").is_some());
        }
    }
}
