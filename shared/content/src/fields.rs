//! `--field`: one value from each page.

use std::str::FromStr;

use mosey_model::task::Meta;
use mosey_model::text::is_word;
use scraper::ElementRef;
use serde_json::Value;

use crate::document::Document;
use crate::json_ld::JsonLd;
use crate::metadata::Metadata;
use crate::selection::Selector;
use crate::text;
use crate::view::Node;

#[derive(Clone)]
pub struct Field {
    pub name: String,
    source: Extractor,
}

#[derive(Clone)]
enum Extractor {
    Css { selector: Selector, attribute: Option<String> },
    JsonLd { kind: String, path: Vec<String> },
    Page(&'static str),
}

impl FromStr for Field {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let expected = "expected NAME=css:SELECTOR, NAME=jsonld:Type.path or NAME=page:title";
        let (name, how) = text.split_once('=').filter(|(name, _)| !name.trim().is_empty()).ok_or(expected)?;
        let source = match how.trim().split_once(':') {
            Some(("css", rest)) => {
                let with_attribute = rest.rsplit_once('@').filter(|(_, attribute)| is_word(attribute, "-_:"));
                let selector = with_attribute.map_or(rest, |(selector, _)| selector).parse()?;
                Extractor::Css {
                    selector,
                    attribute: with_attribute.map(|(_, name)| name.to_ascii_lowercase()),
                }
            }
            Some(("jsonld", rest)) if !rest.split('.').any(str::is_empty) => {
                let (kind, path) =
                    rest.split_once('.').ok_or("expected a type and a path, such as Product.offers.price")?;
                Extractor::JsonLd { kind: kind.into(), path: path.split('.').map(String::from).collect() }
            }
            Some(("page", rest)) => Extractor::Page(
                Metadata::NAMES
                    .into_iter()
                    .find(|name| *name == rest)
                    .ok_or("a page has title, author, published, language, description and canonical")?,
            ),
            _ => return Err(expected),
        };
        Ok(Self { name: name.trim().into(), source })
    }
}

impl Field {
    /// Whether a PDF has it too.
    pub fn is_of_page(&self) -> bool {
        matches!(self.source, Extractor::Page(_))
    }
}

/// The first match of each, or null.
pub fn extract(fields: &[Field], document: Option<&Document>) -> Meta {
    let value = |field: &Field| field.source.find(document?);
    fields.iter().map(|field| (field.name.clone(), value(field).unwrap_or_default())).collect()
}

impl Extractor {
    fn find(&self, document: &Document) -> Option<Value> {
        match self {
            Self::Css { selector, attribute: Some(name) } => {
                document.html()?.select(&selector.0).find_map(|found| found.attr(name)).map(Value::from)
            }
            Self::Css { selector, .. } => {
                document.html()?.select(&selector.0).next().map(|found| shown_by(found).into())
            }
            Self::JsonLd { kind, path } => {
                JsonLd::of(document.html()?).find(|other| other == kind, path).cloned()
            }
            Self::Page(name) => {
                document.metadata().facts().find(|(other, _)| other == name)?.1.map(Value::from)
            }
        }
    }
}

fn shown_by(element: ElementRef<'_>) -> String {
    match element.value().name() {
        "meta" => element.attr("content").unwrap_or_default().trim().into(),
        "input" => element.attr("value").unwrap_or_default().trim().into(),
        _ => text::words(&Node::of_element(element)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn value(how: &str, html: &str) -> Value {
        let document = Document::new(html.into(), "http://a.test/".parse().unwrap(), None);
        extract(&[format!("x={how}").parse().unwrap()], Some(&document)).swap_remove("x").unwrap()
    }

    #[test]
    fn a_selector_gives_the_text_or_an_attribute_of_its_first_match() {
        let page = "<meta itemprop=sku content=A1><p class=price> 9<sup>.50</sup>&nbsp;€ <p class=price>1<a href='mailto:a@b'>";
        assert_eq!(value("css:.price", page), "9.50 €");
        assert_eq!(value("css:[itemprop=sku]", page), "A1");
        assert_eq!(value("css:a[href*='@b']@href", page), "mailto:a@b");
        assert_eq!(value("css:h1", page), Value::Null);
    }

    #[test]
    fn json_ld_is_followed_through_graphs_arrays_and_references() {
        let graph = json!({ "@graph": [
            { "@type": "WebPage", "related": { "@type": "Product", "name": "Other" } },
            { "@type": ["Thing", "https://schema.org/Product"], "name": "Tea", "offers": [{ "url": "x" }, { "@id": "#o" }] },
            { "@id": "#o", "price": 9.5 },
        ] });
        let page = format!(
            "<script type=application/ld+json>{{</script><script type=application/ld+json>{graph}</script>"
        );
        assert_eq!(value("jsonld:Product.name", &page), "Tea");
        assert_eq!(value("jsonld:Product.offers.price", &page), 9.5);
        assert_eq!(value("jsonld:Product.offers.0.url", &page), "x");
        assert_eq!(value("jsonld:Event.name", &page), Value::Null);
    }
}
