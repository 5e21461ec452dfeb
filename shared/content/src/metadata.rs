//! What a page says of itself, each fact from the most reliable place that has it.

use scraper::{ElementRef, Html};
use serde::{Deserialize, Serialize};

use crate::dates;
use crate::html::Base;
use crate::json_ld::JsonLd;
use crate::text::{one_line, words};
use crate::view::Node;
use crate::word_list::has_word;

/// More would be a paragraph that a site has put in the wrong place.
const LONGEST: usize = 2000;
const LONGEST_BYLINE: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metadata {
    pub title: Option<String>,
    pub author: Option<String>,
    /// In ISO 8601.
    pub published: Option<String>,
    pub language: Option<String>,
    pub description: Option<String>,
    pub canonical: Option<String>,
}

impl Metadata {
    pub(crate) const NAMES: [&str; 6] =
        ["title", "author", "published", "language", "description", "canonical"];

    /// With `NAMES`.
    pub fn facts(&self) -> impl Iterator<Item = (&'static str, Option<&str>)> {
        let Self { title, author, published, language, description, canonical } = self;
        Self::NAMES
            .into_iter()
            .zip([title, author, published, language, description, canonical].map(Option::as_deref))
    }

    pub(crate) fn of(html: &Html, base: &Base) -> Self {
        let page = Sources::of(html);
        Self {
            title: page.title(),
            author: page.author(),
            published: page.published(),
            language: page.language(),
            description: page
                .meta("description og:description twitter:description")
                .or_else(|| page.data(&["description"])),
            canonical: page.canonical(base),
        }
    }
}

/// On one line. `None` if it is blank.
pub(crate) fn tidy(text: &str) -> Option<String> {
    Some(one_line(&text[..text.floor_char_boundary(LONGEST)])).filter(|text| !text.is_empty())
}

struct Sources<'a> {
    html: &'a Html,
    /// Each `<meta>`'s name and content.
    metas: Vec<(&'a str, &'a str)>,
    data: JsonLd,
}

impl<'a> Sources<'a> {
    fn of(html: &'a Html) -> Self {
        let metas =
            html.root_element().descendent_elements().filter(|element| element.value().name() == "meta");
        let named = metas.flat_map(|meta| {
            let names =
                ["name", "property", "http-equiv"].into_iter().filter_map(move |name| meta.attr(name));
            names.filter_map(move |name| Some((name, meta.attr("content")?)))
        });
        Self { html, metas: named.collect(), data: JsonLd::of(html) }
    }

    fn elements(&self, tag: &'static str) -> impl Iterator<Item = ElementRef<'a>> + use<'a> {
        let is_html = |element: &ElementRef<'_>| element.value().name.ns == html5ever::ns!(html);
        self.html
            .root_element()
            .descendent_elements()
            .filter(move |element| element.value().name() == tag)
            .filter(is_html)
    }

    /// Of the first of these names that the page has.
    fn meta(&self, names: &str) -> Option<String> {
        names.split(' ').find_map(|wanted| {
            self.metas
                .iter()
                .filter(|(name, _)| name.eq_ignore_ascii_case(wanted))
                .find_map(|(_, content)| tidy(content))
        })
    }

    /// Of the article, or else of the page. A review or a comment on it has an author and a date too.
    fn data(&self, path: &[&str]) -> Option<String> {
        let is_article =
            |kind: &str| ["Article", "Posting", "Recipe", "Report"].iter().any(|end| kind.ends_with(end));
        let value = self
            .data
            .find(is_article, path)
            .or_else(|| self.data.find(|kind| kind.ends_with("Page"), path))?;
        tidy(&htmlize::unescape(value.as_str()?))
    }

    /// The first element that has this word in that attribute.
    fn marked(&self, attribute: &str, word: &str) -> Option<ElementRef<'a>> {
        let mut elements = self.html.root_element().descendent_elements();
        elements.find(|element| element.attr(attribute).is_some_and(|words| has_word(words, word)))
    }

    /// Without the site's name, where the page's heading shows which part that is.
    fn title(&self) -> Option<String> {
        let in_tab = || tidy(&self.elements("title").next()?.text().collect::<String>());
        let headings =
            || self.elements("h1").take(3).filter_map(|heading| tidy(&words(&Node::of_element(heading))));
        let declared =
            self.meta("og:title twitter:title").or_else(|| self.data(&["headline"])).or_else(in_tab);
        let Some(title) = declared else { return headings().next() };
        let opens_title = |heading: &String| {
            title.strip_prefix(heading).is_some_and(|rest| {
                [" | ", " - ", " – ", " — ", " · "].iter().any(|gap| rest.starts_with(gap))
            })
        };
        let site = self.meta("og:site_name");
        headings().filter(|heading| Some(heading) != site.as_ref()).find(opens_title).or(Some(title))
    }

    fn author(&self) -> Option<String> {
        let in_byline = || {
            let byline = self.marked("itemprop", "author").or_else(|| self.marked("rel", "author"))?;
            let name = byline
                .descendent_elements()
                .find(|inner| inner.attr("itemprop") == Some("name"))
                .unwrap_or(byline);
            tidy(&name.attr("content").map_or_else(|| words(&Node::of_element(name)), String::from))
                .filter(|name| name.len() <= LONGEST_BYLINE)
        };
        // Some give the address of a profile.
        let is_name = |text: &String| !text.starts_with("http");
        (self.data(&["author", "name"]).or_else(|| self.data(&["author"]).filter(is_name)))
            .or_else(|| self.meta("author citation_author dc.creator article:author").filter(is_name))
            .or_else(in_byline)
    }

    fn published(&self) -> Option<String> {
        let of =
            |element: ElementRef<'_>| element.attr("datetime").or(element.attr("content")).map(String::from);
        let in_article = || {
            self.elements("article")
                .next()?
                .descendent_elements()
                .find(|inner| inner.value().name() == "time")
        };
        let places: [&dyn Fn() -> Option<String>; 4] = [
            &|| self.data(&["datePublished"]),
            &|| {
                self.meta(
                    "article:published_time citation_publication_date citation_date dc.date date pubdate",
                )
            },
            &|| self.marked("itemprop", "datePublished").and_then(of),
            &|| in_article().and_then(of),
        ];
        places.iter().find_map(|place| dates::as_iso(&place()?))
    }

    fn language(&self) -> Option<String> {
        let root = self.html.root_element();
        let declared = root.attr("lang").or(root.attr("xml:lang")).and_then(tidy);
        let language = declared
            .or_else(|| self.meta("content-language og:locale"))
            .or_else(|| self.data(&["inLanguage"]));
        language.map(|language| language.replace('_', "-"))
    }

    fn canonical(&self, base: &Base) -> Option<String> {
        let mut links = self
            .elements("link")
            .filter(|link| link.attr("rel").is_some_and(|rel| has_word(rel, "canonical")));
        let url = base.join(links.find_map(|link| link.attr("href"))?)?;
        matches!(url.scheme(), "http" | "https").then(|| url.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_fact_comes_from_its_best_source() {
        let data = |json: &str| format!("<script type=application/ld+json>{json}</script>");
        let graph = data(
            r##"{"@graph": [{"@type": "Review", "author": "Other", "datePublished": "2001-01-01"},
            {"@type": "NewsArticle", "headline": "Tea &amp; cake", "author": [{"@id": "#a"}], "datePublished": "2026-03-01T09:30:00+0100"},
            {"@id": "#a", "name": "The Desk"}]}"##,
        );
        for (page, name, expected) in [
            ("<title> Tea | Shop </title><h1>Tea</h1>", "title", Some("Tea")),
            ("<title>Tea | Shop</title><h1>Shop</h1>", "title", Some("Tea | Shop")),
            ("<title>Shop</title><meta property=og:title content=Tea>", "title", Some("Tea")),
            ("<svg><title>Icon</title></svg><h1>Tea</h1>", "title", Some("Tea")),
            (&graph, "title", Some("Tea & cake")),
            (&graph, "author", Some("The Desk")),
            (&graph, "published", Some("2026-03-01T09:30:00+01:00")),
            (
                "<meta property=article:author content=https://a.test/1><a rel=author>The Desk</a>",
                "author",
                Some("The Desk"),
            ),
            (
                "<meta name=date content=soon><article><time datetime='March 1, 2026'>",
                "published",
                Some("2026-03-01"),
            ),
            ("<time datetime=2026-03-01>", "published", None),
            ("<html lang=''><meta property=og:locale content=de_AT>", "language", Some("de-AT")),
            (
                "<meta name=description content=' '><meta property=og:description content=Green>",
                "description",
                Some("Green"),
            ),
            ("<link rel=Canonical href=../tea>", "canonical", Some("http://a.test/tea")),
            ("<link rel='canonical\nalternate' href=/tea>", "canonical", Some("http://a.test/tea")),
            ("<link rel=canonical href=javascript:go()>", "canonical", None),
        ] {
            let base = Base::new("http://a.test/d/".parse().unwrap(), encoding_rs::UTF_8);
            let metadata = Metadata::of(&Html::parse_document(page), &base);
            assert_eq!(metadata.facts().find(|(other, _)| *other == name), Some((name, expected)), "{page}");
        }
    }
}
