//! Keeps what markup says of digits that stand next to each other, which plain text would run together.

use std::sync::LazyLock;

use regex::Regex;

use crate::pattern::pattern;
use crate::text;
use crate::view::{Node, Part, is_block};

static CENTS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[0-9]{2}[\s*\p{Sc}]*(CHF|EUR|GBP|USD|kr|Kč|zł|lei)?(/.*)?$"));
static THOUSANDS: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[0-9]{3}[\s*\p{Sc}đ]*$"));
static ENDS_IN_CENTS: LazyLock<Regex> = LazyLock::new(|| pattern(r"[.,][0-9]{2}$"));

#[derive(Clone, Copy, PartialEq)]
enum Before {
    Other,
    Digit,
    /// A digit, and then the end of a line or a cell.
    PartedDigit,
}

pub(super) fn mark(node: &mut Node<'_>) {
    mark_raised_digits(node, &mut "");
    part_numbers(node, &mut Before::Other);
}

fn is_digit(c: char) -> bool {
    c.is_ascii_digit()
}

/// Or 19<sup>99</sup> would be 1999, and 19 with a footnote 191. `before` is the last text so far.
fn mark_raised_digits<'a>(node: &mut Node<'a>, before: &mut &'a str) {
    if before.ends_with(is_digit) && matches!(node.tag(), "sup" | "small") {
        let raised = text::words(node);
        let is_link = node.element.descendent_elements().any(|inner| inner.value().name() == "a");
        // A fuel's price has a tenth of a cent, and some currencies have their thousands raised.
        let goes_on = THOUSANDS.is_match(&raised) || (raised == "9" && ENDS_IN_CENTS.is_match(before));
        if CENTS.is_match(&raised) && !is_link {
            // The Arabic decimal sign, which is nothing else in any language.
            node.parts.insert(0, Part::Text("\u{66b}"));
        } else if raised.starts_with(is_digit) && (is_link || !goes_on) {
            node.parts.clear();
        }
    }
    for part in &mut node.parts {
        match part {
            Part::Text(text) => *before = text,
            Part::Node(inner) => mark_raised_digits(inner, before),
        }
    }
}

/// Or $12 above "345 sold" would be 12,345.
fn part_numbers(node: &mut Node<'_>, before: &mut Before) {
    let has_edges = matches!(node.tag(), "br" | "td" | "th" | "button") || is_block(node.tag());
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
