//! Which parts of a page are its main content, and their text.

use scraper::{ElementRef, Html, Node};

/// What lies deeper becomes plain text, which bounds the stack.
const DEEPEST: usize = 100;

const UNREAD: &str = "script style noscript template svg canvas iframe object audio video head nav button select textarea dialog";
const AROUND_ROLES: &str = "navigation banner contentinfo search dialog alertdialog menu menubar";
const AROUND_NAMES: &str = "nav navbar navigation navheader navfooter breadcrumb breadcrumbs cookie-banner cookie-notice \
                            cookie-consent skip-link headerlink id_link";
/// Outside an article these are the site's, and inside it the article's own.
const SITE_PARTS: &str = "header footer aside sidebar site-header site-footer menu";
pub(crate) const BLOCKS: &str = "address article aside blockquote br caption dd details div dl dt fieldset figcaption figure footer form \
                      h1 h2 h3 h4 h5 h6 header hr li main ol p pre section summary table tr ul";

pub(crate) fn among(words: &str, word: &str) -> bool {
    words.split_ascii_whitespace().any(|listed| listed.eq_ignore_ascii_case(word))
}

pub(crate) fn name<'a>(element: ElementRef<'a>) -> &'a str {
    element.value().name()
}

fn is_article(element: ElementRef<'_>) -> bool {
    among("main article", name(element)) || element.attr("role") == Some("main")
}

fn is_noise(element: ElementRef<'_>, in_article: bool) -> bool {
    let is_called =
        |words| element.value().classes().chain(element.attr("id")).any(|word| among(words, word));
    among(UNREAD, name(element))
        || element.attr("hidden").is_some()
        || element.attr("style").is_some_and(|style| style.replace(' ', "").contains("display:none"))
        || element.attr("role").is_some_and(|role| among(AROUND_ROLES, role))
        || (among("div ul ol a span table", name(element)) && is_called(AROUND_NAMES))
        || (!in_article
            && (among(SITE_PARTS, name(element)) || (name(element) == "div" && is_called(SITE_PARTS))))
}

/// Its `main`, or else the whole of it.
pub(crate) fn root(html: &Html) -> ElementRef<'_> {
    let is_main = |element: &ElementRef<'_>| {
        (name(*element) == "main" || element.attr("role") == Some("main")) && element.attr("hidden").is_none()
    };
    html.root_element().descendent_elements().find(is_main).unwrap_or(html.root_element())
}

#[derive(Clone, Copy)]
pub(crate) struct Nesting {
    depth: usize,
    in_article: bool,
    /// A price's raised cents are no power.
    in_field: bool,
}

pub(crate) enum Part<'a> {
    Text(&'a str),
    Element(ElementRef<'a>, Nesting),
}

pub(crate) const TOP: Nesting = Nesting { depth: 0, in_article: false, in_field: false };

pub(crate) fn parts(element: ElementRef<'_>, place: Nesting) -> Vec<Part<'_>> {
    if place.depth == DEEPEST {
        return element.text().map(Part::Text).collect();
    }
    let place =
        Nesting { depth: place.depth + 1, in_article: place.in_article || is_article(element), ..place };
    let parts = element.children().filter_map(|node| match node.value() {
        Node::Text(text) => Some(Part::Text(text)),
        _ => ElementRef::wrap(node)
            .filter(|child| !is_noise(*child, place.in_article))
            .map(|child| Part::Element(child, place)),
    });
    parts.collect()
}

/// Whether it would run into the number before it, as in 2<sup>31</sup>.
pub(crate) fn is_power(before: &str, element: ElementRef<'_>) -> bool {
    let starts_a_number =
        |text: &str| text.starts_with(|c: char| c.is_ascii_digit() || "-−n".contains(c)) && text != "nd";
    name(element) == "sup"
        && before.ends_with(|c: char| c.is_ascii_digit())
        && element.text().next().is_some_and(starts_a_number)
}

/// A line for each block.
pub(crate) fn text(html: &Html) -> String {
    text_of(root(html), TOP)
}

/// On one line.
pub(crate) fn words_in(element: ElementRef<'_>) -> String {
    text_of(element, Nesting { in_article: true, in_field: true, ..TOP }).replace('\n', " ")
}

fn text_of(element: ElementRef<'_>, place: Nesting) -> String {
    let mut text = String::new();
    write_text(element, place, false, &mut text);
    let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

pub(crate) fn write_text(element: ElementRef<'_>, place: Nesting, keeps_lines: bool, to: &mut String) {
    for part in parts(element, place) {
        match part {
            Part::Text(text) if keeps_lines => to.push_str(text),
            Part::Text(text) => to.push_str(&text.replace('\n', " ")),
            Part::Element(child, place) => {
                let is_block = among(BLOCKS, name(child));
                let gap = if is_block {
                    "\n"
                } else if among("td th", name(child)) {
                    " "
                } else {
                    ""
                };
                to.push_str(if keeps_lines && name(child) != "br" { "" } else { gap });
                to.push_str(if !place.in_field && is_power(to, child) { "^" } else { "" });
                write_text(child, place, keeps_lines || name(child) == "pre", to);
                to.push_str(if name(child) == "br" { "" } else { gap });
            }
        }
    }
}
