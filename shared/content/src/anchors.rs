//! A page's links as a reader meets them, each with its text.

use mosey_model::spelling::{crawlable_view, is_route};
use scraper::ElementRef;
use url::Url;

use crate::document::Document;
use crate::found::UrlQuota;
use crate::text;
use crate::view::Node;

const LONGEST_TEXT: usize = 500;

pub struct Anchor {
    /// It keeps a fragment that names a view.
    pub target: Url,
    pub text: String,
    pub rel: Option<String>,
}

/// In the page's order, without those to a place in the page itself.
pub fn of(page: &Document) -> Vec<Anchor> {
    let anchor = |element: ElementRef<'_>| {
        let href = match element.value().name() {
            "a" | "area" => element.attr("href")?,
            "frame" | "iframe" => element.attr("src")?,
            _ => return None,
        };
        if href.trim().strip_prefix('#').is_some_and(|fragment| !is_route(fragment)) {
            return None;
        }
        let target = crawlable_view(page.join(href)?).ok()?;
        Some(Anchor { target, text: shortened(&label(element)), rel: element.attr("rel").map(shortened) })
    };
    let mut room = UrlQuota::default();
    let elements = page.html().into_iter().flat_map(|html| html.root_element().descendent_elements());
    elements.filter_map(anchor).take_while(|anchor| room.take(&anchor.target)).collect()
}

/// One with no text is named as a screen reader would.
fn label(link: ElementRef<'_>) -> String {
    let shown = text::words(&Node::of_element(link));
    if !shown.is_empty() {
        return shown;
    }
    let of_picture = || link.descendent_elements().find_map(|element| element.attr("alt"));
    link.attr("aria-label").or_else(of_picture).or(link.attr("title")).unwrap_or_default().into()
}

fn shortened(text: &str) -> String {
    text::one_line(&text[..text.floor_char_boundary(LONGEST_TEXT)])
}
