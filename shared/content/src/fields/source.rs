//! Where a value comes from.

use std::cell::OnceCell;

use http::HeaderName;
use scraper::ElementRef;
use serde_json::Value;

use super::{digits, path};
use crate::document::Document;
use crate::json_ld::{JsonLd, items};
use crate::selection::Selector;
use crate::text;
use crate::view::{Node, strikes_out};

#[derive(Clone)]
pub(crate) enum Source {
    /// With no selector it is the match itself.
    Css {
        selector: Option<Selector>,
        attribute: Option<String>,
    },
    Json(Vec<String>),
    JsonLd {
        kind: String,
        path: Vec<String>,
    },
    Page(&'static str),
    Header(HeaderName),
}

#[derive(Clone, Copy)]
pub(crate) enum Found<'a> {
    Element(ElementRef<'a>),
    Attribute(ElementRef<'a>, &'a str),
    Json(&'a Value),
    Bytes(&'a [u8]),
}

pub(crate) struct Reader<'a> {
    pub document: &'a Document,
    json_ld: OnceCell<Option<JsonLd>>,
}

impl<'a> Reader<'a> {
    pub(crate) fn of(document: &'a Document) -> Self {
        Self { document, json_ld: OnceCell::new() }
    }

    /// Whether it gave up a search before its end.
    pub(crate) fn was_cut(&self) -> bool {
        self.json_ld.get().and_then(Option::as_ref).is_some_and(JsonLd::was_cut)
    }

    /// In the page's order. With `opens_arrays` an array stands for its items.
    pub(crate) fn find<'b>(
        &'b self,
        source: &Source,
        within: Option<Found<'b>>,
        opens_arrays: bool,
    ) -> impl Iterator<Item = Found<'b>> + use<'a, 'b> {
        let document = self.document;
        let element = match within {
            Some(Found::Element(element)) => Some(element),
            _ => None,
        };
        let of_json = |values: Vec<&'b Value>| {
            let opened = |value| if opens_arrays { items(value) } else { std::slice::from_ref(value) };
            values.into_iter().flat_map(opened).filter(|value| !value.is_null()).map(Found::Json).collect()
        };
        let found: Vec<_> = match source {
            Source::Css { selector, attribute } => {
                let take = |element: ElementRef<'b>| match attribute {
                    Some(name) => element.attr(name).map(|value| Found::Attribute(element, value)),
                    None => Some(Found::Element(element)),
                };
                select(document, selector.as_ref(), element, take)
            }
            Source::Json(steps) => {
                let start = match within {
                    Some(Found::Json(value)) => Some(value),
                    _ => document.json(),
                };
                let mut values = Vec::new();
                start.into_iter().for_each(|start| path::follow(start, steps, &mut values));
                of_json(values)
            }
            Source::JsonLd { kind, path } => {
                let data = self.json_ld.get_or_init(|| document.html().map(JsonLd::of));
                let find =
                    |data: &'b JsonLd| data.find_all(|other| other == kind, path, element, opens_arrays);
                of_json(data.as_ref().map(find).unwrap_or_default())
            }
            Source::Page(name) => {
                let fact =
                    document.metadata().facts().find(|(other, _)| other == name).and_then(|(_, fact)| fact);
                Vec::from_iter(fact.map(|fact| Found::Bytes(fact.as_bytes())))
            }
            Source::Header(name) => {
                document.headers().get_all(name).iter().map(|value| Found::Bytes(value.as_bytes())).collect()
            }
        };
        found.into_iter()
    }
}

/// A match is itself looked at only if nothing inside it fits.
fn select<'a>(
    document: &'a Document,
    selector: Option<&Selector>,
    within: Option<ElementRef<'a>>,
    take: impl Fn(ElementRef<'a>) -> Option<Found<'a>>,
) -> Vec<Found<'a>> {
    let mut found = Vec::new();
    match (selector, within) {
        (Some(selector), Some(within)) => found.extend(within.select(&selector.0).filter_map(&take)),
        (Some(selector), None) => found
            .extend(document.html().into_iter().flat_map(|html| html.select(&selector.0)).filter_map(&take)),
        (None, _) => {}
    }
    let itself = within
        .filter(|within| found.is_empty() && selector.is_none_or(|selector| selector.0.matches(within)));
    found.extend(itself.and_then(take));
    found
}

impl Found<'_> {
    pub(super) fn is_struck_out(self) -> bool {
        let (Self::Element(element) | Self::Attribute(element, _)) = self else { return false };
        strikes_out(element) || element.ancestors().filter_map(ElementRef::wrap).any(strikes_out)
    }

    pub(crate) fn value(self, is_for_number: bool) -> Value {
        match self {
            Self::Json(value) => value.clone(),
            Self::Attribute(_, text) => text.into(),
            Self::Bytes(bytes) => String::from_utf8_lossy(bytes).into(),
            Self::Element(element) => match element.value().name() {
                "meta" => element.attr("content").unwrap_or_default().trim().into(),
                "input" => element.attr("value").unwrap_or_default().trim().into(),
                _ if is_for_number => {
                    let mut node = Node::without(element, &strikes_out);
                    digits::mark(&mut node);
                    text::words(&node).into()
                }
                _ => text::words(&Node::of_element(element)).into(),
            },
        }
    }
}
