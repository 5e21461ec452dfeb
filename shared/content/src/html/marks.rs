//! The few tags of a page that matter to a crawl, as they were written.

use std::borrow::Cow;

use mosey_model::job::OfferKind;

use crate::found::Wanted;
use crate::tags::{Syntax, Tag, start_tags};
use crate::word_list::has_word;
use crate::{directives, json_ld, refresh};

#[derive(Default)]
pub(super) struct Marks<'a> {
    pub title: Option<Cow<'a, str>>,
    pub base: Option<Cow<'a, str>>,
    pub hrefs: Vec<Cow<'a, str>>,
    /// Those of `hrefs` with `rel=next`.
    pub next: Vec<Cow<'a, str>>,
    /// Where a `Refresh` takes its visitors at once.
    pub refresh: Option<String>,
    pub offers: Vec<(OfferKind, Cow<'a, str>)>,
    /// The `name` or `itemprop` of each `meta`, and its content.
    pub metas: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    pub json_ld: Vec<&'a str>,
}

fn end_of_noscript(html: &str, from: usize) -> usize {
    let is_end = |at: &usize| {
        html.as_bytes()[*at..].get(..10).is_some_and(|tag| tag.eq_ignore_ascii_case(b"</noscript"))
    };
    html[from..].match_indices("</").map(|(at, _)| from + at).find(is_end).unwrap_or(html.len())
}

impl<'a> Marks<'a> {
    pub(super) fn of(html: &'a str, syntax: Syntax, wanted: Wanted) -> Self {
        let mut marks = Self::default();
        let mut in_noscript_until = 0;
        for tag in start_tags(html, syntax) {
            match tag.name() {
                b"a" | b"area" if wanted.links => marks.read_link(&tag),
                b"link" => marks.read_link(&tag),
                b"frame" | b"iframe" => marks.hrefs.extend(tag.attribute("src")),
                b"noscript" if tag.end > in_noscript_until => {
                    in_noscript_until = end_of_noscript(html, tag.end)
                }
                b"meta" => marks.read_meta(&tag, tag.end < in_noscript_until),
                b"base" if marks.base.is_none() => marks.base = tag.attribute("href"),
                b"title" if marks.title.is_none() && !tag.is_foreign => {
                    marks.title = Some(htmlize::unescape(tag.text))
                }
                b"script" if tag.attribute("type").is_some_and(|kind| json_ld::is_its_type(&kind)) => {
                    marks.json_ld.push(tag.text)
                }
                _ => {}
            }
        }
        marks
    }

    fn read_link(&mut self, tag: &Tag<'a>) {
        let [href, rel, in_drawing] = tag.attributes(["href", "rel", "xlink:href"]);
        let Some(href) = href.or(in_drawing) else { return };
        let rel = rel.unwrap_or_default();
        let is_next = has_word(&rel, "next");
        self.next.extend(is_next.then(|| href.clone()));
        if tag.name() != b"link" || is_next || has_word(&rel, "prev") {
            self.hrefs.push(href);
        } else if let Some(kind) = directives::offer(&rel, &tag.attribute("type").unwrap_or_default()) {
            self.offers.push((kind, href));
        }
    }

    fn read_meta(&mut self, tag: &Tag<'a>, is_in_noscript: bool) {
        let [purpose, content, name, itemprop] =
            tag.attributes(["http-equiv", "content", "name", "itemprop"]);
        let purpose = purpose.unwrap_or_default();
        let content = content.unwrap_or_default();
        if has_word(&purpose, "refresh") {
            let target = refresh::target(&content).map(String::from);
            self.hrefs.extend(target.clone().map(Cow::Owned));
            self.refresh =
                self.refresh.take().or(target.filter(|_| !is_in_noscript && refresh::is_at_once(&content)));
        }
        self.metas.extend(name.or(itemprop).zip(Some(content)));
    }
}
