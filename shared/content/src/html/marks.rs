//! The few tags of a page that matter to a crawl, as they were written.

use std::borrow::Cow;

use mosey_model::job::OfferKind;

use crate::directives;
use crate::tags::{Tag, start_tags};

#[derive(Default)]
pub(super) struct Marks<'a> {
    pub title: Option<Cow<'a, str>>,
    pub base: Option<Cow<'a, str>>,
    pub hrefs: Vec<Cow<'a, str>>,
    /// Those of `hrefs` with `rel=next`.
    pub next: Vec<Cow<'a, str>>,
    pub offers: Vec<(OfferKind, Cow<'a, str>)>,
    /// The `name` or `itemprop` of each `meta`, and its content.
    pub metas: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    pub json_ld: Vec<&'a str>,
}

fn has_word(words: &str, wanted: &str) -> bool {
    words.split_whitespace().any(|word| word.eq_ignore_ascii_case(wanted))
}

impl<'a> Marks<'a> {
    pub(super) fn of(html: &'a str) -> Self {
        let mut marks = Self::default();
        for tag in start_tags(html) {
            match tag.name() {
                b"a" | b"area" | b"link" => marks.read_link(&tag),
                b"frame" | b"iframe" => marks.hrefs.extend(tag.attribute("src")),
                b"meta" => marks.read_meta(&tag),
                b"base" if marks.base.is_none() => marks.base = tag.attribute("href"),
                b"title" if marks.title.is_none() => marks.title = Some(htmlize::unescape(tag.text)),
                b"script"
                    if tag.attribute("type").is_some_and(|kind| has_word(&kind, "application/ld+json")) =>
                {
                    marks.json_ld.push(tag.text)
                }
                _ => {}
            }
        }
        marks
    }

    fn read_link(&mut self, tag: &Tag<'a>) {
        let [Some(href), rel] = tag.attributes(["href", "rel"]) else { return };
        let rel = rel.unwrap_or_default();
        let is_next = has_word(&rel, "next");
        self.next.extend(is_next.then(|| href.clone()));
        if tag.name() != b"link" || is_next || has_word(&rel, "prev") {
            self.hrefs.push(href);
        } else if let Some(kind) = directives::offer(&rel, &tag.attribute("type").unwrap_or_default()) {
            self.offers.push((kind, href));
        }
    }

    fn read_meta(&mut self, tag: &Tag<'a>) {
        let [purpose, content, name, itemprop] =
            tag.attributes(["http-equiv", "content", "name", "itemprop"]);
        let purpose = purpose.unwrap_or_default();
        let content = content.unwrap_or_default();
        if has_word(&purpose, "refresh") {
            self.hrefs.extend(refresh_target(&content).map(|target| target.to_owned().into()));
        }
        self.metas.extend(name.or(itemprop).zip(Some(content)));
    }
}

/// The URL in `5; url='next.html'`.
fn refresh_target(content: &str) -> Option<&str> {
    let target = content.split_once([';', ','])?.1.trim();
    let named = target.split_once('=').filter(|(name, _)| name.trim_end().eq_ignore_ascii_case("url"));
    Some(named.map_or(target, |(_, value)| value.trim_start()).trim_matches(['"', '\'']))
}
