//! A page's tree, in bounded time and memory.
//!
//! - `meter`: the parser, with a count of its work.

mod meter;

use std::borrow::Cow;

use scraper::Html;

use self::meter::MeteredParser;
use crate::markup::VOID;
use crate::tags::{Syntax, Tag, start_tags};
use crate::word_list::has_word;

/// About a second's worth.
const MOST_STEPS: usize = 200_000_000;
/// Those that are left open are opened again in every block after them.
const FORMATTING: &str = "b big code em font i nobr s small strike strong tt u";

/// With scripts off, what is in `<noscript>` is markup.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scripts {
    On,
    Off,
}

/// What a page has too much of.
#[derive(Debug, PartialEq)]
enum Excess {
    Steps,
    /// More nodes and attributes than its markup could spell out.
    Nodes,
}

/// `None` if it is nested too deeply, or has tags with thousands of attributes.
pub(crate) fn tree(text: &str, syntax: Syntax, scripts: Scripts) -> Option<Html> {
    let close = |tag: &Tag<'_>| {
        let is_left_open = tag.closes_itself() && !has_word(VOID, tag.written_name);
        is_left_open.then(|| format!("{}></{}", tag.attributes.trim_end_matches('/'), tag.written_name))
    };
    let text =
        if syntax == Syntax::Xml { Cow::Owned(with_attributes(text, syntax, close)) } else { text.into() };
    // Of formatting tags that are alike, the parser opens only three again.
    let bare = |tag: &Tag<'_>| has_word(FORMATTING, tag.written_name).then(String::new);
    match bounded_tree(&text, scripts, MOST_STEPS) {
        Err(Excess::Nodes) => {
            bounded_tree(&with_attributes(&text, Syntax::Html, bare), scripts, MOST_STEPS).ok()
        }
        tree => tree.ok(),
    }
}

/// Replaces what lies between a tag's name and its `>`.
fn with_attributes(text: &str, syntax: Syntax, new: impl Fn(&Tag<'_>) -> Option<String>) -> String {
    let (mut changed, mut copied) = (String::with_capacity(text.len()), 0);
    for tag in start_tags(text, syntax) {
        if let Some(attributes) = new(&tag) {
            changed.extend([&text[copied..tag.end - tag.attributes.len()], &attributes]);
            copied = tag.end;
        }
    }
    changed + &text[copied..]
}

fn bounded_tree(text: &str, scripts: Scripts, most_steps: usize) -> Result<Html, Excess> {
    let most_nodes = 100_000 + text.len() / 2;
    let mut parser = MeteredParser::new(text, scripts == Scripts::On);
    while parser.read_piece() {
        if parser.nodes_and_attributes() > most_nodes {
            return Err(Excess::Nodes);
        } else if parser.steps() > most_steps {
            return Err(Excess::Steps);
        }
    }
    Ok(parser.finish())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With a small bound, so that small pages reach it.
    fn excess(page: &str) -> Option<Excess> {
        bounded_tree(page, Scripts::On, 1_000_000).err()
    }

    fn attributes(count: usize) -> String {
        (0..count).map(|n| format!(" a{n}")).collect()
    }

    #[test]
    fn a_deep_page_is_refused_however_it_seems_to_close_its_tags() {
        for level in [
            "<div></x>",
            "<div><!--</div>-->",
            "<div title='</div>'>",
            "<div><style></div></style>",
            "<path/>",
        ] {
            assert_eq!(excess(&level.repeat(2000)), Some(Excess::Steps), "{level}");
        }
        let deep_text = format!("<b>{}{}", "<div>".repeat(500), "&amp;".repeat(20_000));
        assert_eq!(excess(&deep_text), Some(Excess::Steps));
    }

    #[test]
    fn a_tag_with_thousands_of_attributes_is_refused_wherever_it_stands() {
        for page in [
            "<pX>",
            "</pX>",
            "<pX",
            "<noscript><!--</noscript><pX>-->",
            &format!("{}<pX>", "</>".repeat(500)),
        ] {
            assert_eq!(excess(&page.replace('X', &attributes(2000))), Some(Excess::Steps), "{page}");
        }
        assert_eq!(excess(&format!("<p{}>", attributes(500)).repeat(20)), Some(Excess::Steps));
        assert_eq!(
            excess(&String::from_iter((0..2000).map(|n| format!("<body a{n}>")))),
            Some(Excess::Steps)
        );
        assert!(tree(&format!("<p{}>", attributes(300_000)), Syntax::Html, Scripts::On).is_none());
    }

    #[test]
    fn a_page_that_is_only_long_is_read() {
        assert_eq!(excess(&"<div><p><br><svg><path/></svg></div>".repeat(2000)), None);
        for page in ["<path d='X'>", "<!--X-->", "<script>a<bX</script>", "<p>X"] {
            assert_eq!(excess(&page.replace('X', &attributes(5000))), None, "{page}");
        }
    }

    #[test]
    fn formatting_that_is_left_open_costs_few_nodes_and_no_text() {
        for name in ["font", "b"] {
            let page: String = (0..2000).map(|n| format!("<p><{name} id={n}>line {n};</p>")).collect();
            let html = tree(&page, Syntax::Html, Scripts::On).unwrap();
            assert!(html.tree.values().len() < 20_000);
            assert_eq!(html.root_element().text().collect::<String>().matches(';').count(), 2000);
        }
    }

    #[test]
    fn attributes_that_would_be_copied_into_every_block_are_dropped() {
        let page = format!(
            "<p><b {}></p>{}",
            String::from_iter((0..500).map(|n| format!("a{n} "))),
            "<p>x</p>".repeat(2000)
        );
        assert!(tree(&page, Syntax::Html, Scripts::On).unwrap().html().len() < 2 * page.len());
    }

    #[test]
    fn an_empty_element_of_xhtml_hides_nothing_after_it() {
        let html = tree("<title/><script src='a.js'/><br/><textarea />é", Syntax::Xml, Scripts::On).unwrap();
        let expected = "<title></title><script src=\"a.js\"></script></head><body><br><textarea></textarea>é";
        assert!(html.html().contains(expected), "{}", html.html());
    }
}
