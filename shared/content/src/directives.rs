//! What a reply asks of a crawler, and what it offers in place of being crawled.

use http::header::{self, HeaderMap};
use mosey_model::crawlable;
use mosey_model::job::OfferKind;
use serde_json::Value;
use url::Url;

use crate::word_list::has_word;

const NOT_FREE: &str = "isAccessibleForFree";
/// For these schema.org types it means that a ticket costs money, not the page.
const WITH_ADMISSION: [&str; 8] =
    ["Event", "Festival", "Place", "Attraction", "Museum", "Park", "Zoo", "Buildings"];
const LONGEST_OFFER: usize = 500;

#[derive(Debug, Default, PartialEq)]
pub struct Directives<'a> {
    agent: &'a str,
    pub nofollow: bool,
    pub(crate) noindex: bool,
    pub noarchive: bool,
    pub paywall: bool,
    /// The first of each kind.
    pub offers: Vec<(OfferKind, Url)>,
}

impl<'a> Directives<'a> {
    pub(crate) fn of(agent: &'a str) -> Self {
        Self { agent, ..Self::default() }
    }

    pub(crate) fn read_headers(&mut self, headers: &HeaderMap, url: &Url) {
        for value in headers.get_all("x-robots-tag") {
            self.read_directives(&String::from_utf8_lossy(value.as_bytes()));
        }
        for Link { target, rel, media_type } in links(headers) {
            if let Some(kind) = offer(&rel, &media_type) {
                self.note_offer(kind, || crawlable(url.join(&target).ok()?).ok());
            }
        }
    }

    pub(crate) fn read_meta(&mut self, name: &str, content: &str) {
        if self.is_for_us(name) {
            self.read_directives(content);
        }
        self.paywall |= name == NOT_FREE && says_false(content);
    }

    fn is_for_us(&self, name: &str) -> bool {
        ["robots", self.agent].iter().any(|ours| name.trim().eq_ignore_ascii_case(ours))
    }

    /// `otherbot: nofollow, noarchive` is for another crawler, but `max-snippet: 0, nofollow` is for all.
    fn read_directives(&mut self, text: &str) {
        let mut is_ours = true;
        for part in text.to_ascii_lowercase().split(',').map(str::trim) {
            let names_agent = |(name, _): &(&str, &str)| {
                !name.trim().contains(parts_words)
                    && !name.starts_with("max-")
                    && name.trim() != "unavailable_after"
            };
            let addressed = part.split_once(':').filter(names_agent);
            is_ours = addressed.map_or(is_ours, |(name, _)| self.is_for_us(name));
            let rules = addressed.map_or(part, |(_, rest)| rest);
            for word in without_values(rules).filter(|_| is_ours) {
                self.nofollow |= matches!(word, "nofollow" | "none");
                self.noindex |= matches!(word, "noindex" | "none");
                self.noarchive |= word == "noarchive";
            }
        }
    }

    pub(crate) fn read_json_ld(&mut self, json: &str) {
        if json.contains(NOT_FREE) {
            // Sites' JSON-LD is often not quite JSON, and a paywall counts all the same.
            let anywhere = |_| {
                json.split(NOT_FREE)
                    .skip(1)
                    .any(|rest| says_false(rest.split([',', '}']).next().unwrap_or_default()))
            };
            self.paywall |= serde_json::from_str(json).map_or_else(anywhere, |node| is_paid(&node));
        }
    }

    pub(crate) fn note_offer(&mut self, kind: OfferKind, url: impl FnOnce() -> Option<Url>) {
        if !self.offers.iter().any(|(noted, _)| *noted == kind) {
            self.offers
                .extend(url().filter(|url| url.as_str().len() <= LONGEST_OFFER).map(|url| (kind, url)));
        }
    }
}

fn parts_words(c: char) -> bool {
    c.is_whitespace() || c == ';'
}

/// The word after a colon is a value, as in `max-image-preview: none`.
fn without_values(rules: &str) -> impl Iterator<Item = &str> {
    rules.split(':').enumerate().flat_map(|(colons_before, piece)| {
        piece.split(parts_words).filter(|word| !word.is_empty()).skip(usize::from(colons_before > 0))
    })
}

/// One of those in a `Link` header.
struct Link {
    target: String,
    rel: String,
    media_type: String,
}

fn links(headers: &HeaderMap) -> Vec<Link> {
    let link = |(target, parameters): (&str, &str)| {
        let parameter = |wanted: &str| {
            let mut named = parameters.split(';').filter_map(|parameter| parameter.split_once('='));
            let found = named.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted));
            found.map_or("", |(_, value)| value.trim_matches([' ', '"', ','])).to_owned()
        };
        Link { target: target.into(), rel: parameter("rel"), media_type: parameter("type") }
    };
    let values = headers.get_all(header::LINK).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
    values
        .flat_map(|value| Vec::from_iter(value.split('<').filter_map(|text| text.split_once('>')).map(link)))
        .collect()
}

pub(crate) fn canonical(headers: &HeaderMap, url: &Url) -> Option<String> {
    let link = links(headers).into_iter().find(|link| has_word(&link.rel, "canonical"))?;
    crawlable(url.join(&link.target).ok()?).ok().map(String::from)
}

pub(crate) fn next(headers: &HeaderMap, url: &Url) -> Option<Url> {
    let is_next = |link: &Link| has_word(&link.rel, "next");
    crawlable(url.join(&links(headers).into_iter().find(is_next)?.target).ok()?).ok()
}

fn says_false(text: &str) -> bool {
    text.trim_matches(|c: char| !c.is_alphabetic())
        .rsplit('/')
        .next()
        .is_some_and(|word| word.eq_ignore_ascii_case("false"))
}

/// Of the page's own content. A list of other pages may well have paid ones in it.
fn is_paid(node: &Value) -> bool {
    if let Value::Array(nodes) = node {
        return nodes.iter().any(is_paid);
    }
    let has_admission =
        || WITH_ADMISSION.iter().any(|kind| node["@type"].to_string().contains(&format!("{kind}\"")));
    (says_false(&node[NOT_FREE].to_string()) && !has_admission())
        || ["@graph", "mainEntity", "hasPart"].iter().filter_map(|part| node.get(part)).any(is_paid)
}

/// By a link's `rel` and `type`.
pub(crate) fn offer(rel: &str, media_type: &str) -> Option<OfferKind> {
    let media_type = media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    rel.to_ascii_lowercase().split_whitespace().find_map(|rel| match (rel, media_type.as_str()) {
        ("service-desc" | "api-catalog" | "https://api.w.org/", _) | ("alternate", "application/json") => {
            Some(OfferKind::Api)
        }
        ("alternate", "application/rss+xml" | "application/atom+xml" | "application/feed+json") => {
            Some(OfferKind::Feed)
        }
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_header(name: &'static str, value: &str) -> Directives<'static> {
        let mut directives = Directives::of("mosey");
        let headers = [(name.parse().unwrap(), value.parse().unwrap())].into_iter().collect();
        directives.read_headers(&headers, &"http://a.test/".parse().unwrap());
        directives
    }

    #[test]
    fn directives_count_unless_they_are_for_another_crawler() {
        for (value, expected) in [
            ("noindex", (false, false)),
            ("NoIndex, NoFollow", (true, false)),
            ("none", (true, false)),
            ("max-image-preview: none, noarchive", (false, true)),
            ("unavailable_after: Friday, 25 Jun 2027 15:00:00 PST, nofollow", (true, false)),
            ("noindex nofollow max-snippet:-1", (true, false)),
            ("nofollow;max-snippet:-1;noarchive", (true, true)),
            ("max-image-preview: none\tnoarchive", (false, true)),
            ("mosey: nofollow max-image-preview:none", (true, false)),
            ("otherbot: max-snippet:-1 nofollow", (false, false)),
            ("otherbot: nofollow, noarchive", (false, false)),
            ("otherbot: nofollow, Mosey: noarchive", (false, true)),
        ] {
            let directives = of_header("x-robots-tag", value);
            assert_eq!((directives.nofollow, directives.noarchive), expected, "{value}");
        }
    }

    #[test]
    fn a_paywall_is_that_of_the_page_itself() {
        for (json, paid) in [
            (r#"{"@type":"NewsArticle","isAccessibleForFree":false}"#, true),
            (r#"{"@graph":[{},{"hasPart":[{"isAccessibleForFree":"False"}]}]}"#, true),
            (r#"[{"isAccessibleForFree":"https://schema.org/False"}]"#, true),
            (r#"{"isAccessibleForFree" : "false",}"#, true),
            (r#"{"isAccessibleForFree":true}"#, false),
            (r#"{"@type":"MusicEvent","isAccessibleForFree":false}"#, false),
            (r#"{"itemListElement":[{"isAccessibleForFree":false}]}"#, false),
        ] {
            let mut directives = Directives::of("mosey");
            directives.read_json_ld(json);
            assert_eq!(directives.paywall, paid, "{json}");
        }
    }

    #[test]
    fn a_link_header_may_offer_an_api_and_a_feed() {
        let value = r#"</a.css>; rel=preload, </wp-json/>; rel="https://api.w.org/", </de/>; rel=alternate, </f>; rel="alternate"; type="application/atom+xml""#;
        let offers = of_header("link", value).offers;
        let offers: Vec<_> = offers.iter().map(|(kind, url)| (*kind, url.path())).collect();
        assert_eq!(offers, [(OfferKind::Api, "/wp-json/"), (OfferKind::Feed, "/f")]);
    }

    #[test]
    fn a_canonical_link_may_have_other_relations_too() {
        let headers =
            HeaderMap::from_iter([(header::LINK, r#"</tea>; rel="alternate canonical""#.parse().unwrap())]);
        assert_eq!(canonical(&headers, &"http://a.test/".parse().unwrap()).unwrap(), "http://a.test/tea");
    }
}
