//! What the finders share: whether the text around a match lets it count.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::pattern::pattern;

/// What stands in for the data. It needs no escaping in HTML, XML or a JSON string.
pub const MARKER: &str = "[redacted]";

/// The last words before a match, through any markup.
pub(crate) fn lead_in(text: &str, start: usize) -> &str {
    &text[text.floor_char_boundary(start.saturating_sub(80))..start]
}

/// Whether a number stands alone: it is no part of a word, a code or a decimal, and no label calls it
/// a product's or an order's.
pub(crate) fn stands_alone(text: &str, range: &Range<usize>) -> bool {
    static BEFORE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)(?:[a-z0-9_$€£¥]|[a-z0-9]-|[0-9][.,])$"));
    static AFTER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:[A-Za-z0-9_]|-[A-Za-z0-9]|[.,][0-9])"));
    let mut before = lead_in(text, range.start);
    let number = &text[range.clone()];
    let mut after = &text[range.end..];
    // A comma beside so many digits parts the cells of a table.
    if number.len() >= 15 {
        (before, after) = (
            if before.ends_with(',') { "" } else { before },
            if after.starts_with(',') { "" } else { after },
        );
    }
    !AFTER.is_match(after) && !BEFORE.is_match(before) && (number.starts_with('+') || !announces_code(before))
}

/// Whether these words end with a label for a product's or an order's number.
pub(crate) fn announces_code(before: &str) -> bool {
    fn label(words: &str) -> Regex {
        pattern(&format!(r"(?i)(?-u:\b)(?:{words})[ ._-]*(?:id|no|nr|number|code)?(?:\W|<[^>]*>)*$"))
    }
    static CODE: LazyLock<Regex> =
        LazyLock::new(|| label("sku|ean|gtin[0-9]*|upc|isbn|mpn|serial|tracking|price"));
    // These count only in the text: as names of classes they are everywhere.
    static WORD: LazyLock<Regex> = LazyLock::new(|| label("item|part|model|order|ref|art|product"));
    static TAG: LazyLock<Regex> = LazyLock::new(|| pattern("(?:^|<)[^<>]*>"));
    CODE.is_match(before) || WORD.is_match(&TAG.replace_all(before, " "))
}
