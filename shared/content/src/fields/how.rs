//! `SOURCE | FILTER | …`, as users write it. An error says where the mistake is.

use std::ops::Range;

use mosey_model::redact;
use mosey_model::text::is_word;
use regex::RegexBuilder;

use super::filter::Filter;
use super::path;
use super::source::Source;
use crate::metadata::Metadata;
use crate::selection::Selector;
use crate::syntax::Mistake;

const LARGEST_PATTERN: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct How {
    pub source: Source,
    pub filters: Vec<Filter>,
}

impl How {
    /// What `text` has from byte `start` on.
    pub(super) fn parse(text: &str, start: usize) -> Result<Self, String> {
        let in_part = |part: &Range<usize>, mistake: Mistake| mistake.after(part.start).words(text);
        let mut parts = parts(text, start).into_iter();
        let first = parts.next().unwrap_or_default();
        let source = source(&text[first.clone()]).map_err(|mistake| in_part(&first, mistake))?;
        let filters =
            parts.map(|part| filter(&text[part.clone()]).map_err(|mistake| in_part(&part, mistake)));
        Ok(Self { source, filters: filters.collect::<Result<_, _>>()? })
    }
}

/// Cuts at each ` | ` outside brackets and quotes. A pattern takes all the rest.
fn parts(text: &str, mut start: usize) -> Vec<Range<usize>> {
    let mut parts = Vec::new();
    loop {
        start = text.len() - text[start..].trim_start().len();
        let rest = &text[start..];
        if !parts.is_empty() && rest.starts_with("re:") {
            parts.push(start..text.len());
            return parts;
        }
        let bar = next_bar(rest);
        parts.push(start..start + rest[..bar.unwrap_or(rest.len())].trim_end().len());
        let Some(bar) = bar else { return parts };
        start += bar + " | ".len();
    }
}

fn next_bar(text: &str) -> Option<usize> {
    let (mut depth, mut quote, mut is_escaped) = (0_usize, None, false);
    for (at, c) in text.char_indices() {
        match c {
            _ if std::mem::take(&mut is_escaped) => {}
            '\\' => is_escaped = true,
            _ if quote.is_some() => quote = quote.filter(|quote| *quote != c),
            '"' | '\'' => quote = Some(c),
            '(' | '[' => depth += 1,
            ')' | ']' => depth = depth.saturating_sub(1),
            ' ' if depth == 0 && text[at..].starts_with(" | ") => return Some(at),
            _ => {}
        }
    }
    None
}

fn source(text: &str) -> Result<Source, Mistake> {
    let unknown = || Mistake::at(0, "expected css:, json:, jsonld:, page: or header:");
    let (kind, rest) = text.split_once(':').ok_or_else(unknown)?;
    let source = match kind {
        "css" => css(rest),
        "json" => path::parse(rest).map(Source::Json),
        "jsonld" => json_ld(rest),
        "page" => Metadata::NAMES.into_iter().find(|name| *name == rest).map(Source::Page).ok_or_else(|| {
            Mistake::at(0, "a page has title, author, published, language, description and canonical")
        }),
        "header" if redact::is_secret_header(rest) => Err(Mistake::at(0, "that header may be a credential")),
        "header" => {
            rest.trim().parse().map(Source::Header).or(Err(Mistake::at(0, "expected a header's name")))
        }
        _ => return Err(unknown()),
    };
    source.map_err(|mistake| mistake.after(kind.len() + 1))
}

fn css(text: &str) -> Result<Source, Mistake> {
    // CSS would take it for an element with no namespace, which no page has.
    if let Some(before) = ["|number", "|url"].iter().find_map(|filter| text.strip_suffix(filter)) {
        return Err(Mistake::at(before.len(), "a filter needs a space on each side of its bar"));
    }
    let with_attribute = text.rsplit_once('@').filter(|(_, attribute)| is_word(attribute, "-_:"));
    let selector = with_attribute.map_or(text, |(selector, _)| selector);
    Ok(Source::Css {
        selector: (!selector.trim().is_empty()).then(|| Selector::parse(selector)).transpose()?,
        attribute: with_attribute.map(|(_, name)| name.to_ascii_lowercase()),
    })
}

fn json_ld(text: &str) -> Result<Source, Mistake> {
    let mut path = path::parse(text)?;
    if path.is_empty() {
        return Err(Mistake::at(0, "expected a type and a path, such as Product.offers.price"));
    }
    Ok(Source::JsonLd { kind: path.remove(0), path })
}

fn filter(text: &str) -> Result<Filter, Mistake> {
    let Some(pattern) = text.strip_prefix("re:") else {
        return match text {
            "number" => Ok(Filter::Number),
            "url" => Ok(Filter::Url),
            _ => Err(Mistake::at(0, "expected the filter number, url or re:PATTERN")),
        };
    };
    let mistake = match regex_syntax::parse(pattern) {
        Err(regex_syntax::Error::Parse(error)) => Mistake::at(error.span().start.offset, error.kind()),
        Err(regex_syntax::Error::Translate(error)) => Mistake::at(error.span().start.offset, error.kind()),
        _ => match RegexBuilder::new(pattern).size_limit(LARGEST_PATTERN).build() {
            Ok(pattern) => return Ok(Filter::Pattern(pattern)),
            Err(_) => Mistake::at(0, "the pattern is too large"),
        },
    };
    Err(mistake.after("re:".len()))
}
