//! Keeps what markup says of digits that stand next to each other, which plain text would run together.

use crate::text;
use crate::view::{Node, Part, is_block};

#[derive(Clone, Copy, PartialEq)]
enum Before {
    Other,
    Digit,
    /// A digit, and then the end of a line or a cell.
    PartedDigit,
}

pub(super) fn mark(node: &mut Node<'_>) {
    mark_raised_cents(node, &mut false);
    part_numbers(node, &mut Before::Other);
}

fn is_digit(c: char) -> bool {
    c.is_ascii_digit()
}

/// Or 19<sup>99</sup> would be 1999. It gets the Arabic decimal sign, which is nothing else in any language.
fn mark_raised_cents(node: &mut Node<'_>, follows_digit: &mut bool) {
    if *follows_digit && matches!(node.tag(), "sup" | "small") && has_cents(node) {
        node.parts.insert(0, Part::Text("\u{66b}"));
    }
    for part in &mut node.parts {
        match part {
            Part::Text(text) => *follows_digit = text.ends_with(is_digit),
            Part::Node(inner) => mark_raised_cents(inner, follows_digit),
        }
    }
}

fn has_cents(node: &Node<'_>) -> bool {
    let text = text::words(node);
    let rest = text.trim_start_matches(is_digit);
    let is_footnote = node.element.descendent_elements().any(|inner| inner.value().name() == "a");
    text.len() - rest.len() == 2 && (rest.is_empty() || node.tag() == "sup") && !is_footnote
}

/// Or $12 above "345 sold" would be 12,345, and so would $1234 with a footnote 5.
fn part_numbers(node: &mut Node<'_>, before: &mut Before) {
    let has_edges = matches!(node.tag(), "br" | "td" | "th" | "button" | "sup") || is_block(node.tag());
    let pass_edge = |before: &mut Before| {
        if has_edges && *before == Before::Digit {
            *before = Before::PartedDigit;
        }
    };
    pass_edge(before);
    for mut part in std::mem::take(&mut node.parts) {
        match &mut part {
            Part::Node(inner) => part_numbers(inner, before),
            Part::Text(text) if text.trim().is_empty() => {}
            Part::Text(text) => {
                if *before == Before::PartedDigit && text.trim_start().starts_with(is_digit) {
                    node.parts.push(Part::Text("; "));
                }
                *before = if text.trim_end().ends_with(is_digit) { Before::Digit } else { Before::Other };
            }
        }
        node.parts.push(part);
    }
    pass_edge(before);
}
