//! A stored body, parsed when that is needed.

use std::cell::OnceCell;
use std::collections::HashMap;

use anyhow::Result;
use mosey_shared::Services;
use mosey_shared::media::{self, Content};
use mosey_shared::record::Record;
use scraper::Html;
use url::Url;

use super::args::Body;
use super::{content, markdown};
use crate::terminal::say;

/// The parser's time grows with the depth of each tag, added up. This is about a second's worth.
const MOST_NESTING: usize = 200_000_000;
const NEVER_NESTED: &str = "a area base br col dd dt embed hr img input li link meta option p param source tbody td th thead tr track wbr";
/// Only in SVG does `/>` close a tag.
const IN_DRAWINGS: &str = "circle ellipse line path polygon polyline rect stop use";

pub(super) struct Document {
    pub bytes: Vec<u8>,
    url: Url,
    content_type: Option<String>,
    html: OnceCell<Option<Html>>,
}

impl Document {
    /// `None` if no body was stored.
    pub(super) async fn load(services: &Services, record: &Record) -> Result<Option<Self>> {
        let Some(place) = &record.warc else { return Ok(None) };
        Ok(Some(Self::new(
            services.store.body(place).await?,
            record.url.parse()?,
            record.content_type.clone(),
        )))
    }

    pub(super) fn new(bytes: Vec<u8>, url: Url, content_type: Option<String>) -> Self {
        Self { bytes, url, content_type, html: OnceCell::new() }
    }

    fn text(&self) -> Option<String> {
        media::text(&self.bytes, self.content_type.as_deref())
    }

    fn is_html(&self) -> bool {
        Content::of(self.content_type.as_deref()) == Content::Html
    }

    pub(super) fn html(&self) -> Option<&Html> {
        let parse = || {
            let text = self.is_html().then(|| self.text())??;
            if nesting(&text) > MOST_NESTING {
                say(format!("{} is nested too deeply to be read", self.url));
                return None;
            }
            Some(Html::parse_document(&text))
        };
        self.html.get_or_init(parse).as_ref()
    }

    /// `None` if it is not text.
    pub(super) fn as_form(&self, form: Body) -> Option<String> {
        match form {
            Body::Text if self.is_html() => self.html().map(content::text),
            Body::Markdown if self.is_html() => markdown::markdown(self.html()?, &self.url),
            Body::Markdown => self.text().map(|text| markdown::fenced(&text)),
            Body::Raw | Body::Text => self.text(),
        }
    }
}

/// An estimate, which takes linear time.
fn nesting(html: &str) -> usize {
    let (mut open, mut depth, mut sum) = (HashMap::<String, usize>::new(), 0, 0);
    for tag in html.split('<').skip(1) {
        let (name, step) = tag.strip_prefix('/').map_or((tag, 1), |name| (name, -1));
        let name =
            name.split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default().to_ascii_lowercase();
        let closes_itself = tag.split('>').next().is_some_and(|tag| tag.ends_with('/'))
            && IN_DRAWINGS.split(' ').any(|shape| shape == name);
        if !name.is_empty() && !closes_itself && !NEVER_NESTED.split(' ').any(|flat| flat == name) {
            let count = open.entry(name).or_default();
            depth -= *count;
            *count = count.saturating_add_signed(step);
            depth += *count;
        }
        sum += depth;
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_that_would_take_minutes_to_parse_is_refused_and_a_long_one_is_not() {
        assert!(nesting(&"<div></x>".repeat(100_000)) > MOST_NESTING);
        assert!(nesting(&"<div><p><br><path/></div>".repeat(100_000)) < MOST_NESTING / 100);
    }
}
