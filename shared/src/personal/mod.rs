//! Finds personal data in text. Each finder wants more than a shape (a checksum, a numbering plan, a
//! label or markup), so that prices, dates and product numbers survive.
//!
//! - `escapes`: reads through entities and percent-escapes.
//! - `phones`, `numbers`, `postal`: the finders. E-mail addresses are found here.

mod escapes;
mod numbers;
mod phones;
mod postal;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use url::{Position, Url};

use self::escapes::Unescaped;

/// What stands in for the data. It needs no escaping in HTML, XML or a JSON string.
pub const MARKER: &str = "[redacted]";

/// From the most lenient to the strictest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Policy {
    #[default]
    Keep,
    Redact,
    Skip,
}

impl Policy {
    /// Whether the URL itself must stay out of records and traces.
    pub fn forbids(self, url: &Url) -> bool {
        let tail = &url[Position::BeforePath..];
        self != Self::Keep && (tail.contains(MARKER) || redact(tail, url).is_some())
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is a constant")
}

/// `None` if there is nothing to take out. The text's `source` hints at its country.
pub fn redact(text: &str, source: &Url) -> Option<String> {
    let without_postal = postal::redact(text);
    let plain = Unescaped::of(&without_postal);
    let mut found: Vec<_> = mail_addresses(&plain.text)
        .chain(numbers::find(&plain.text))
        .chain(phones::find(&plain.text, source))
        .map(|range| plain.in_source(range))
        .collect();
    if found.is_empty() {
        return match without_postal {
            Cow::Owned(changed) if changed != text => Some(changed),
            _ => None,
        };
    }
    found.sort_by_key(|range| range.start);
    let (mut redacted, mut done) = (String::with_capacity(text.len()), 0);
    for range in found {
        if range.start >= done {
            redacted.extend([&without_postal[done..range.start], MARKER]);
        }
        done = done.max(range.end);
    }
    Some(redacted + &without_postal[done..])
}

/// The ending must be a real suffix, or `logo@2x.png` would be one.
fn mail_addresses(text: &str) -> impl Iterator<Item = Range<usize>> {
    static ADDRESS: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"[\p{Latin}0-9_][\p{Latin}0-9._%+'-]*@(?:[\p{Latin}0-9-]+\.)+\p{Latin}+"));
    ADDRESS.find_iter(text).filter_map(|found| {
        // The next sentence may follow with no space.
        let (_, host) = found.as_str().split_once('@')?;
        let mut hosts = std::iter::successors(Some(host), |host| Some(host.rsplit_once('.')?.0)).take(2);
        let is_real = |host: &&str| {
            psl::domain(host.to_lowercase().as_bytes()).is_some_and(|name| name.suffix().is_known())
        };
        Some(found.start()..found.end() - host.len() + hosts.find(is_real)?.len())
    })
}

/// The last words before a match, through any markup.
fn lead_in(text: &str, start: usize) -> &str {
    &text[text.floor_char_boundary(start.saturating_sub(80))..start]
}

/// Whether a number stands alone: it is no part of a word, a code or a decimal, and no label calls it
/// a product's or an order's.
fn stands_alone(text: &str, range: &Range<usize>) -> bool {
    fn label(words: &str) -> Regex {
        pattern(&format!(r"(?i)(?-u:\b)(?:{words})[ ._-]*(?:id|no|nr|number|code)?(?:\W|<[^>]*>)*$"))
    }
    static BEFORE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)(?:[a-z0-9_$€£¥]|[a-z0-9]-|[0-9][.,])$"));
    static AFTER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:[A-Za-z0-9_]|-[A-Za-z0-9]|[.,][0-9])"));
    static CODE: LazyLock<Regex> =
        LazyLock::new(|| label("sku|ean|gtin[0-9]*|upc|isbn|mpn|serial|tracking|price"));
    // These count only in the text: as names of classes they are everywhere.
    static WORD: LazyLock<Regex> = LazyLock::new(|| label("item|part|model|order|ref|art|product"));
    static TAG: LazyLock<Regex> = LazyLock::new(|| pattern("(?:^|<)[^<>]*>"));
    let (mut before, number, mut after) =
        (lead_in(text, range.start), &text[range.clone()], &text[range.end..]);
    // A comma beside so many digits parts the cells of a table.
    if number.len() >= 15 {
        (before, after) = (
            if before.ends_with(',') { "" } else { before },
            if after.starts_with(',') { "" } else { after },
        );
    }
    let is_labelled = || CODE.is_match(before) || WORD.is_match(&TAG.replace_all(before, " "));
    !AFTER.is_match(after) && !BEFORE.is_match(before) && (number.starts_with('+') || !is_labelled())
}

#[cfg(test)]
mod tests;
