//! Removes controls, and the copies that a page has for other screens.

use super::weight::Weights;
use crate::text;
use crate::view::{Node, Part};

/// What a button that opens a panel has one of.
const PANEL_ATTRIBUTES: [&str; 4] = ["aria-controls", "aria-expanded", "data-bs-toggle", "data-toggle"];
/// Shorter text, such as a price in a row of them, may well be repeated.
const SHORTEST_COPY: usize = 60;

pub(super) fn remove(page: &mut Node<'_>) {
    page.retain(&mut |node| !is_control(node));
    remove_copies(page, &Weights::under(page));
}

fn is_control(node: &Node<'_>) -> bool {
    match node.tag() {
        "button" => !heads_panel(node),
        "a" => is_anchor_sign(node),
        _ => false,
    }
}

/// As a question in an accordion does, or the name of a tab.
fn heads_panel(button: &Node<'_>) -> bool {
    button.attribute("aria-haspopup").is_none()
        && (button.attribute("role") == Some("tab")
            || PANEL_ATTRIBUTES.iter().any(|name| button.attribute(name).is_some())
            || button.classes().any(|class| class.contains("accordion") || class.contains("faq"))
            || button.is_in_heading())
}

/// The sign beside a heading that links to it.
fn is_anchor_sign(link: &Node<'_>) -> bool {
    link.attribute("href").is_some_and(|href| href.starts_with('#'))
        && matches!(text::words(link).as_str(), "#" | "¶" | "§" | "🔗" | "\u{200b}" | "\u{f0c1}")
}

/// Each follows the block that it copies.
fn remove_copies(node: &mut Node<'_>, weights: &Weights) {
    node.parts.dedup_by(|next, last| {
        let (Part::Node(next), Part::Node(last)) = (next, last) else { return false };
        let weight = weights.of(next);
        [next.tag(), last.tag()] == ["div"; 2]
            && next.attribute("class") != last.attribute("class")
            && weight.text >= SHORTEST_COPY
            && weight.code == 0
            && weight.text == weights.of(last).text
            && text::lines(next) == text::lines(last)
    });
    node.children_mut().for_each(|child| remove_copies(child, weights));
}
