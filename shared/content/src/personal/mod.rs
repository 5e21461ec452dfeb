//! Finds personal data in text. Each finder wants more than a shape (a checksum, a numbering plan, a
//! label or markup), so that prices, dates and product numbers survive.
//!
//! - `body`: reads and writes a body in its encoding.
//! - `escapes`: reads through entities and percent-escapes.
//! - `phones`, `numbers`, `postal`: the finders. E-mail addresses are found here.

mod body;
mod context;
mod escapes;
mod numbers;
mod phones;
mod postal;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use mosey_model::job::Policy;
use regex::Regex;
use url::{Position, Url};

pub use self::body::redact_body;
pub use self::context::MARKER;
use self::escapes::Unescaped;
use crate::pattern::pattern;

/// Whether the URL itself must stay out of records and traces.
pub fn forbids(policy: Policy, url: &Url) -> bool {
    let tail = &url[Position::BeforePath..];
    policy != Policy::Keep && (tail.contains(MARKER) || redact(tail, url).is_some())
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
    let mut redacted = String::with_capacity(text.len());
    let mut done = 0;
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

#[cfg(test)]
mod tests;
