//! Content as HTML, with the page's own tags and attributes.

use crate::view::{Node, Part};
use crate::word_list::has_word;

pub(crate) const VOID: &str = "area base br col embed hr img input link meta param source track wbr";

pub(crate) fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;")
}

pub(crate) fn write(node: &Node<'_>, to: &mut String) {
    // It stands for the whole, and for each of the parts that come from different places.
    let tag = if node.tag() == "html" { "div" } else { node.tag() };
    to.extend(["<", tag]);
    for (name, value) in node.element.value().attrs() {
        to.extend([" ", name, "=\"", &escaped(value), "\""]);
    }
    to.push('>');
    for part in &node.parts {
        match part {
            Part::Text(text) => to.push_str(&escaped(text)),
            Part::Node(child) => write(child, to),
        }
    }
    if !has_word(VOID, tag) {
        to.extend(["</", tag, ">"]);
    }
}
