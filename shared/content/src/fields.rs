//! `--field`: one value from each page.

use std::str::FromStr;

use mosey_model::task::Meta;
use mosey_model::text::is_word;
use scraper::{ElementRef, Html, Selector};
use serde_json::Value;

use crate::document::Document;
use crate::main_content::words_in;

#[derive(Clone)]
pub struct Field {
    pub name: String,
    source: Extractor,
}

#[derive(Clone)]
enum Extractor {
    Css { selector: Selector, attribute: Option<String> },
    JsonLd { kind: String, path: Vec<String> },
}

impl FromStr for Field {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let expected = "expected NAME=css:SELECTOR or NAME=jsonld:Type.path";
        let (name, how) = text.split_once('=').filter(|(name, _)| !name.trim().is_empty()).ok_or(expected)?;
        let source = match how.trim().split_once(':') {
            Some(("css", rest)) => {
                let with_attribute = rest.rsplit_once('@').filter(|(_, attribute)| is_word(attribute, "-_:"));
                let selector = Selector::parse(with_attribute.map_or(rest, |(selector, _)| selector))
                    .or(Err("that is not a CSS selector"))?;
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
            _ => return Err(expected),
        };
        Ok(Self { name: name.trim().into(), source })
    }
}

/// The first match of each, or null.
pub fn extract(fields: &[Field], document: Option<&Document>) -> Meta {
    let value = |field: &Field| field.source.find(document?.html()?);
    fields.iter().map(|field| (field.name.clone(), value(field).unwrap_or_default())).collect()
}

impl Extractor {
    fn find(&self, html: &Html) -> Option<Value> {
        match self {
            Self::Css { selector, attribute: Some(name) } => {
                html.select(selector).find_map(|found| found.attr(name)).map(Value::from)
            }
            Self::Css { selector, .. } => html.select(selector).next().map(|found| shown_by(found).into()),
            Self::JsonLd { kind, path } => {
                let blocks = json_ld(html);
                let nodes = nodes(&blocks);
                let is_kind = |name: &Value| {
                    name.as_str().is_some_and(|name| name.rsplit(['/', ':']).next() == Some(kind))
                };
                let mut of_kind = nodes.iter().filter(|node| items(&node["@type"]).iter().any(is_kind));
                of_kind.find_map(|node| follow(node, path, &nodes)).cloned()
            }
        }
    }
}

fn shown_by(element: ElementRef<'_>) -> String {
    match element.value().name() {
        "meta" => element.attr("content").unwrap_or_default().trim().into(),
        "input" => element.attr("value").unwrap_or_default().trim().into(),
        _ => words_in(element),
    }
}

fn json_ld(html: &Html) -> Vec<Value> {
    let is_json_ld = |element: &ElementRef<'_>| {
        element.attr("type").is_some_and(|kind| kind.trim().eq_ignore_ascii_case("application/ld+json"))
    };
    // Sites leave line breaks inside strings.
    let parse = |script: ElementRef<'_>| {
        serde_json::from_str(&script.text().collect::<String>().replace(['\n', '\r', '\t'], " ")).ok()
    };
    html.root_element().descendent_elements().filter(is_json_ld).filter_map(parse).collect()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// The outermost first, so that a page's own product comes before those that it recommends.
fn nodes(blocks: &[Value]) -> Vec<&Value> {
    let (mut nodes, mut next): (Vec<_>, _) = (blocks.iter().flat_map(items).collect(), 0);
    while let Some(node) = nodes.get(next).copied() {
        nodes.extend(
            node.as_object()
                .into_iter()
                .flat_map(|node| node.values())
                .flat_map(items)
                .filter(|inner| inner.is_object()),
        );
        next += 1;
    }
    nodes
}

/// Through the first item of an array that has the rest, and through references by `@id`.
fn follow<'a>(value: &'a Value, path: &[String], nodes: &[&'a Value]) -> Option<&'a Value> {
    let Some((step, rest)) = path.split_first() else { return Some(value).filter(|value| !value.is_null()) };
    if let Ok(position) = step.parse::<usize>() {
        return follow(items(value).get(position)?, rest, nodes);
    }
    items(value).iter().find_map(|item| {
        let referred = || {
            nodes
                .iter()
                .filter(|node| item["@id"].is_string() && node["@id"] == item["@id"])
                .find_map(|node| node.get(step))
        };
        follow(item.get(step).or_else(referred)?, rest, nodes)
    })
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
