//! Where a listing goes on, and whether a page of it has anything that the one before had not.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use flate2::Crc;
use http::HeaderMap;
use mosey_model::spelling::{crawlable_view, is_route};
use mosey_model::task::PageMarks;
use scraper::{ElementRef, Node};
use serde_json::Value;
use url::Url;

use crate::document::Document;
use crate::fields::{self, Found, Reader, Source};
use crate::found::UrlQuota;
use crate::{directives, media};

/// `rel`, `css:SELECTOR` or `json:PATH`.
#[derive(Clone)]
pub struct Paginate(Option<Source>);

/// A page of a listing.
pub struct ListingPage {
    document: Document,
    url: Url,
}

/// Why a page does not say where its listing goes on, or that it ends.
#[derive(Debug, PartialEq)]
pub enum NoUrl {
    Cursor,
    NotJson,
}

impl fmt::Display for NoUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cursor => "what --paginate finds on it is no URL, but a cursor or a number",
            Self::NotJson => "it is not JSON, so its next page is not known",
        })
    }
}

impl FromStr for Paginate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let expected = "expected rel, css:SELECTOR or json:PATH";
        match text.trim().split_once(':') {
            None if text.trim() == "rel" => Ok(Self(None)),
            Some(("css" | "json", _)) => match fields::parse_source(text)? {
                Source::Css { selector: None, .. } => Err(expected.into()),
                source => Ok(Self(Some(source))),
            },
            _ => Err(expected.into()),
        }
    }
}

/// The URL with each number in it blanked. A listing's pages mostly have one shape.
pub fn shape(url: &Url) -> String {
    let mut shape: Vec<_> = url.as_str().chars().map(|c| if c.is_ascii_digit() { '#' } else { c }).collect();
    shape.dedup_by(|a, b| (*a, *b) == ('#', '#'));
    shape.into_iter().collect()
}

impl ListingPage {
    /// `body` has no Content-Encoding on it.
    pub fn new(url: &Url, headers: &HeaderMap, body: Vec<u8>) -> Self {
        let document = Document::new(body, url.clone(), media::content_type(headers).as_deref());
        Self { document: document.with_header_map(headers.clone()), url: url.clone() }
    }

    /// `tagged` are its links with `rel=next`.
    pub fn next(&self, Paginate(source): &Paginate, tagged: Vec<Url>) -> Result<Vec<Url>, NoUrl> {
        let Some(source) = source else {
            let in_header = directives::next(self.document.headers(), &self.url);
            return Ok(in_header.into_iter().chain(tagged).collect());
        };
        if matches!(source, Source::Json(_))
            && self.document.json().is_none()
            && !self.document.bytes.is_empty()
        {
            return Err(NoUrl::NotJson);
        }
        let reader = Reader::of(&self.document);
        let mut next = Vec::new();
        let mut room = UrlQuota::default();
        for found in reader.find(source, None, true) {
            let href = match found {
                Found::Element(element) => element.descendent_elements().find_map(|link| link.attr("href")),
                Found::Attribute(_, href) => Some(href),
                Found::Json(Value::Bool(false)) => None,
                Found::Json(Value::String(href)) if href.is_empty() || looks_like_url(href, &self.url) => {
                    Some(href.as_str())
                }
                _ => return Err(NoUrl::Cursor),
            };
            // A last page often keeps the button, and points it at itself.
            let leads_away = |href: &&str| href.strip_prefix('#').map_or(!href.is_empty(), is_route);
            let target = href.map(str::trim).filter(leads_away).and_then(|href| self.document.join(href));
            if target.as_ref().is_some_and(|target| !room.take(target)) {
                break;
            }
            next.extend(target.and_then(|target| crawlable_view(target).ok()));
        }
        Ok(next)
    }

    /// They leave out its links to the listing's pages, which have the shape of its own URL or of `next`.
    pub fn marks(&self, next: &[Url]) -> PageMarks {
        let mut first = self.url.clone();
        first.set_query(None);
        let pages: Vec<_> = next.iter().take(10).chain([&self.url, &first]).collect();
        let shapes: HashSet<_> = pages.iter().copied().map(shape).collect();
        let mut marker = Marker { exact: Crc::new(), rough: Crc::new(), own_numbers: numbers(&self.url) };
        if let Some(json) = self.document.json() {
            let is_page = |text: &str| {
                let is_of_listing = |url: Url| {
                    pages.iter().any(|page| page.path() == url.path()) || shapes.contains(&shape(&url))
                };
                text.contains(['/', '?']) && self.url.join(text).is_ok_and(is_of_listing)
            };
            marker.add_json(json, false, &is_page);
            // An API may give many empty pages, and then more items.
            return PageMarks {
                exact: has_items(json, &is_page).then(|| marker.exact.sum()),
                rough: marker.rough.sum(),
            };
        }
        let mut room = UrlQuota::default();
        let mut is_page = |link: ElementRef<'_>| {
            link.attr("href")
                .filter(|_| !room.is_exceeded())
                .and_then(|href| self.document.join(href))
                .is_some_and(|url| room.take(&url) && shapes.contains(&shape(&url)))
        };
        let Some(html) = self.document.html() else {
            marker.add(&String::from_utf8_lossy(&self.document.bytes), true);
            return PageMarks { exact: Some(marker.exact.sum()), rough: marker.rough.sum() };
        };
        for node in html.root_element().descendants() {
            let parent = node.parent().and_then(ElementRef::wrap);
            match (node.value(), ElementRef::wrap(node)) {
                (Node::Text(text), _) if parent.is_some_and(is_content) => {
                    marker.add(text, parent.is_some_and(|parent| parent.value().name() != "title"));
                }
                (_, Some(element)) if !is_page(element) => {
                    let attributes = element.value().attrs().filter(|(name, _)| may_tell_items(name));
                    attributes.for_each(|(_, value)| marker.add(value, true));
                }
                _ => {}
            }
        }
        PageMarks { exact: Some(marker.exact.sum()), rough: marker.rough.sum() }
    }
}

/// A bare word would pass for a relative URL, and is far more often a cursor or a page's number.
fn looks_like_url(text: &str, page: &Url) -> bool {
    let ending = |path: &str| path.rsplit_once('.').map(|(_, ending)| ending.to_owned());
    let is_sibling = ending(text).is_some() && ending(text) == ending(page.path());
    text.starts_with(['/', '.']) || text.contains('?') || text.contains("://") || is_sibling
}

/// Scripts have a new token each time, but those with JSON may have all of the page's items.
fn is_content(element: ElementRef<'_>) -> bool {
    element.value().name() != "script" || element.attr("type").is_some_and(|kind| kind.contains("json"))
}

fn may_tell_items(attribute: &str) -> bool {
    let is_fleeting =
        ["token", "nonce", "csrf", "time", "request", "page"].iter().any(|word| attribute.contains(word));
    matches!(attribute, "href" | "src") || (attribute.starts_with("data-") && !is_fleeting)
}

/// A list of links to its own pages is none.
fn has_items(json: &Value, is_page: &impl Fn(&str) -> bool) -> bool {
    let is_link = |item: &Value| {
        item.as_object().is_some_and(|item| item.values().filter_map(Value::as_str).any(is_page))
    };
    match json {
        Value::Array(items) => !items.is_empty() && !items.iter().any(is_link),
        Value::Object(members) => members.values().any(|member| has_items(member, is_page)),
        _ => false,
    }
}

fn numbers(url: &Url) -> HashSet<String> {
    url[url::Position::BeforePath..].split(|c: char| !c.is_ascii_digit()).map(String::from).collect()
}

struct Marker {
    exact: Crc,
    rough: Crc,
    own_numbers: HashSet<String>,
}

impl Marker {
    /// The page's own number counts in the exact mark only where it may be an item's.
    fn add(&mut self, text: &str, may_be_item: bool) {
        let mut last = "";
        for word in text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
            let add_to = |mark: &mut Crc| [word, " "].iter().for_each(|part| mark.update(part.as_bytes()));
            let is_own = self.own_numbers.contains(word);
            if !is_own {
                add_to(&mut self.rough);
            }
            if !is_own || (may_be_item && !last.eq_ignore_ascii_case("page")) {
                add_to(&mut self.exact);
            }
            last = word;
        }
    }

    fn add_json(&mut self, value: &Value, is_in_list: bool, is_page: &impl Fn(&str) -> bool) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.add_json(item, true, is_page)),
            Value::Object(members) => {
                members.values().for_each(|member| self.add_json(member, is_in_list, is_page))
            }
            Value::String(text) if is_page(text) => {}
            _ => self.add(&value.to_string(), is_in_list),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(number: u32, body: &str) -> ListingPage {
        let content_type = if body.starts_with('{') { "application/json" } else { "text/html" };
        let headers =
            [("content-type", content_type), ("link", "</l?p=1>; rel=prev, </l?p=9>; rel=\"next last\"")];
        let headers =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        ListingPage::new(&format!("http://a.test/l?p={number}").parse().unwrap(), &headers, body.into())
    }

    fn next(how: &str, body: &str) -> Result<String, NoUrl> {
        let next = page(2, body).next(&how.parse().unwrap(), Vec::new())?;
        Ok(next.iter().map(|url| &url[url::Position::BeforePath..]).collect())
    }

    #[test]
    fn the_next_page_is_named_by_a_header_a_link_or_json() {
        assert_eq!(next("rel", "{}").unwrap(), "/l?p=9");
        assert_eq!(next("css:li.next", "<li class=next><a href=?p=3>").unwrap(), "/l?p=3");
        assert_eq!(next("css:button@data-url", "<button data-url=more>").unwrap(), "/more");
        assert_eq!(next("json:'@odata.nextLink'", r#"{"@odata.nextLink": "?p=3"}"#).unwrap(), "/l?p=3");
        for (how, last) in
            [("css:a", "<a href=#>"), ("css:a", "<a>"), ("json:next", r#"{"next": ""}"#), ("json:next", "{}")]
        {
            assert_eq!(next(how, last).unwrap(), "", "{last}");
        }
        for cursor in ["3", r#""eyJpZCI6M30=""#] {
            assert_eq!(next("json:next", &format!(r#"{{"next": {cursor}}}"#)), Err(NoUrl::Cursor));
        }
        assert_eq!(next("json:next", "Back soon"), Err(NoUrl::NotJson));
    }

    #[test]
    fn marks_tell_a_page_with_other_items_from_one_that_only_leads_on() {
        let marks = |number: u32, content: &str| {
            page(number, &format!("{content}<script>{number}</script><a href=?p={}>More</a>", number + 1))
                .marks(&[])
        };
        assert_eq!(marks(2, "No teas"), marks(3, "No teas"));
        assert_eq!(marks(2, "<title>Teas 2</title>Page 2"), marks(3, "<title>Teas 3</title>Page 3"));
        let of_json = |number| page(number, &format!(r#"{{"page": {number}, "items": [7]}}"#)).marks(&[]);
        assert_eq!(of_json(2), of_json(3));
        let (second, third) = (marks(2, "Tea 2"), marks(3, "Tea 3"));
        assert!(second.exact != third.exact && second.rough == third.rough);
        for item in [
            "<td>N",
            "<a href=/p/N></a>",
            "<img src=N.png>",
            "<p data-sku=N>",
            "<script type=application/json>N</script>",
        ] {
            assert_ne!(
                marks(2, &item.replace('N', "40")).rough,
                marks(3, &item.replace('N', "60")).rough,
                "{item}"
            );
        }
    }

    #[test]
    fn a_long_base_cannot_blow_the_next_pages_up() {
        let body = format!("<base href=/{}/>{}", "x".repeat(16_000), "<a href=a></a>".repeat(5000));
        let next = page(2, &body).next(&"css:a".parse().unwrap(), Vec::new()).unwrap();
        assert!((2000..2100).contains(&next.len()), "{}", next.len());
    }
}
