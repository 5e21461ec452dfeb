//! Phone numbers. One without a country code must also be labelled as one, or written as one.

use std::ops::Range;
use std::sync::LazyLock;

use icu_locale::{LanguageIdentifier, LocaleExpander};
use phonenumber::country::Id;
use regex::Regex;
use url::Url;

use super::context::{lead_in, stands_alone};
use crate::pattern::pattern;

static CANDIDATE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\+?\(?[0-9](?:[ \u{a0}\u{202f}./()\u{2011}\u{2013}-]{0,3}[0-9]){6,24}"));
static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?ix) (?: (?-u:\b) (?: tel | t[eé]l[eé]?(?:ph|f)[oó]n[eo]? | (?:cell)?phone | fax | mobile? | cell | call | callto | sms | whatsapp )
                    (?: [\ _]? (?: us | me | at | on | no | number ) )* | 电话 | 電話 | 手机 | тел(?:ефон)? )
                (?: [^\w<] | <[^>]*> | content )* $",
    )
});
/// `(415) 555-2671` and `415-555-2671`.
static AMERICAN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:1[ .-])?(?:\([0-9]{3}\)\s?|[0-9]{3}[.-])[0-9]{3}[.-][0-9]{4}$"));
/// `020 7946 0958` and `(030) 901820`, with a trunk prefix, and not like a date.
static NATIONAL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\(?0[1-9][0-9]{0,3}\)?[\s/-]+[0-9][0-9\s-]{5,}$"));
static DATE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:(?:[0-9]{1,2}[./-]){1,2}(?:19|20)[0-9]{2}|(?:19|20)[0-9]{2}[./-][01]?[0-9][./-][0-3]?[0-9])(?:\s|$)",
    )
});
static LANGUAGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?i)<html[^>]*\slang=["']?([a-z]{2,3}(?:[-_][a-z]{4})?(?:[-_][a-z]{2})?)(?-u:\b)"#)
});

pub(super) fn find<'a>(text: &'a str, source: &Url) -> impl Iterator<Item = Range<usize>> + use<'a> {
    let countries = countries(text, source);
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            let candidate = CANDIDATE.find_at(text, from)?;
            // Other numbers may stand right before or after it, so it is tried without its outer groups.
            let spaces =
                || candidate.as_str().match_indices([' ', '/']).map(|(at, _)| candidate.start() + at);
            let ends = std::iter::once(candidate.end()).chain(spaces().rev());
            let found =
                ends.map(|end| candidate.start()..end).find(|range| is_phone(text, range, &countries));
            from = found.as_ref().map(|range| range.end).or(spaces().next()).unwrap_or(candidate.end());
            if found.is_some() {
                return found;
            }
        }
    })
}

fn is_phone(text: &str, range: &Range<usize>, countries: &[Id]) -> bool {
    let number = &text[range.clone()];
    let digits: String = number.chars().filter(|c| c.is_ascii_digit() || *c == '+').collect();
    if !(7..=17).contains(&digits.len())
        || !number.ends_with(|c: char| c.is_ascii_digit())
        || DATE.is_match(number)
    {
        return false;
    }
    let is_valid_in = |country| phonenumber::parse(country, &digits).is_ok_and(|number| number.is_valid());
    let before = lead_in(text, range.start);
    if before
        .get(before.len().saturating_sub(5)..)
        .is_some_and(|end| end.ends_with("tel:") && !end.starts_with(char::is_alphabetic))
    {
        return true;
    }
    let is_labelled = LABEL.is_match(before);
    let is_valid = || match number.starts_with('+') {
        true => is_valid_in(None),
        false if is_labelled => {
            countries.iter().chain(&[Id::US]).any(|country| is_valid_in(Some(*country)))
                || digits.starts_with('0')
        }
        false if AMERICAN.is_match(number) => is_valid_in(Some(Id::US)),
        false => NATIONAL.is_match(number) && countries.iter().any(|country| is_valid_in(Some(*country))),
    };
    // A signed decimal, such as a latitude or a change in price.
    let is_decimal = number.matches(|c: char| !c.is_ascii_digit()).eq(["+", "."]) && !is_labelled;
    !is_decimal && is_valid() && stands_alone(text, range)
}

/// By the host's ending, and by where the page's language is most spoken, unless it names a country.
fn countries(text: &str, source: &Url) -> Vec<Id> {
    let ending = source.domain().and_then(|host| host.rsplit('.').next());
    let mut codes = Vec::from_iter(ending.map(|ending| ending.replace("uk", "gb").to_ascii_uppercase()));
    let tag =
        LANGUAGE.captures(&text[..text.floor_char_boundary(4096)]).map(|found| found[1].replace('_', "-"));
    if let Some(mut language) = tag.and_then(|tag| tag.parse::<LanguageIdentifier>().ok()) {
        // Pages often give a country's code by mistake, as in `jp`.
        codes.extend(language.region.is_none().then(|| language.language.as_str().to_ascii_uppercase()));
        LocaleExpander::new_common().maximize(&mut language);
        codes.extend(language.region.map(|region| region.as_str().replace("UK", "GB")));
    }
    codes.iter().filter_map(|code| code.parse().ok()).collect()
}
