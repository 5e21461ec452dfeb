//! Card, account and ID numbers that carry a checksum.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::context::{announces_code, lead_in, stands_alone};
use crate::pattern::pattern;

/// Of the letters and digits in a shape.
type Check = fn(&[u8]) -> bool;

static KINDS: LazyLock<Vec<(Regex, Check)>> = LazyLock::new(|| {
    let kinds: [(_, Check); 6] = [
        (
            r"[0-9]{15,19}|[0-9]{4}(?:[ \u{a0}-][0-9]{4}){3}(?:[ \u{a0}-][0-9]{3})?|[0-9]{4}[ \u{a0}-][0-9]{6}[ \u{a0}-][0-9]{5}",
            is_card,
        ),
        (
            r"[A-Z]{2}[0-9]{2}(?:[A-Z0-9]{11,30}|(?:[ \u{a0}][A-Z0-9]{4}){2,7}(?:[ \u{a0}][0-9]{1,3})?)",
            is_iban,
        ),
        (r"[1-8][0-9]{5}(?:19|20)[0-9]{2}[01][0-9][0-3][0-9]{4}[0-9Xx]", is_chinese_id),
        (r"[0-9]{3}\.[0-9]{3}\.[0-9]{3}-[0-9]{2}", is_brazilian_cpf),
        (r"[0-9XYZ][0-9]{7}-?[A-Z]", is_spanish_id),
        (r"(?:19|20)?[0-9]{2}(?:0[1-9]|1[0-2])[0-3][0-9]-[0-9]{4}", |id| luhn(&id[id.len() - 10..])),
    ];
    kinds.into_iter().map(|(shape, check)| (pattern(shape), check)).collect()
});

pub(super) fn find(text: &str) -> impl Iterator<Item = Range<usize>> {
    KINDS.iter().flat_map(move |(shape, check)| find_kind(text, shape, *check))
}

fn find_kind(text: &str, shape: &Regex, check: Check) -> Vec<Range<usize>> {
    let is_valid = |range: &Range<usize>| {
        let signs = text[range.clone()].bytes().filter(u8::is_ascii_alphanumeric);
        check(&Vec::from_iter(signs.map(|sign| sign.to_ascii_uppercase()))) && stands_alone(text, range)
    };
    let mut found = Vec::new();
    let mut from = 0;
    while let Some(candidate) = shape.find_at(text, from) {
        let Range { start, end } = candidate.range();
        // A word or a number beside it may pass for one of its groups, so it is tried without its outer ones.
        let spaces = || candidate.as_str().match_indices([' ', '\u{a0}']).map(|(at, _)| start + at);
        let number = std::iter::once(end).chain(spaces().rev()).map(|end| start..end).find(is_valid);
        let second_group = || spaces().next().filter(|_| !announces_code(lead_in(text, start)));
        from = number.as_ref().map(|number| number.end).or_else(second_group).unwrap_or(end);
        found.extend(number);
    }
    found
}

fn value(digit: &u8) -> u32 {
    char::from(*digit).to_digit(36).unwrap_or(0)
}

fn luhn(digits: &[u8]) -> bool {
    let terms =
        digits.iter().rev().map(value).zip([1, 2].into_iter().cycle()).map(|(digit, weight)| digit * weight);
    terms.map(|term| term / 10 + term % 10).sum::<u32>() % 10 == 0
}

/// Of the large networks. Numbers of 13 and 14 digits are far more often a product's.
fn is_card(digits: &[u8]) -> bool {
    let issued = matches!(
        (digits, digits.len()),
        ([b'3', b'4' | b'7', ..], 15)
            | ([b'4', ..] | [b'5', b'1'..=b'5', ..] | [b'2', b'2'..=b'7', ..] | [b'3', b'5', ..], 16)
            | ([b'6', b'0' | b'2' | b'4' | b'5', ..], 16 | 19)
    );
    issued && luhn(digits)
}

fn is_iban(text: &[u8]) -> bool {
    let values = text[4..].iter().chain(&text[..4]).map(value);
    text.len() >= 15 && values.fold(0, |rest, next| (rest * if next > 9 { 100 } else { 10 } + next) % 97) == 1
}

/// ISO 7064, MOD 11-2.
fn is_chinese_id(text: &[u8]) -> bool {
    text.iter().fold(0, |rest, digit| (rest * 2 + value(digit).min(10)) % 11) == 1
}

fn is_brazilian_cpf(digits: &[u8]) -> bool {
    [9, 10].into_iter().all(|length| {
        let sum: u32 =
            digits[..length].iter().rev().zip(2..).map(|(digit, weight)| value(digit) * weight).sum();
        sum * 10 % 11 % 10 == value(&digits[length])
    })
}

/// A DNI, or an NIE, whose X, Y or Z stands for 0, 1 or 2.
fn is_spanish_id(text: &[u8]) -> bool {
    let number = text[..8].iter().fold(0, |number, digit| number * 10 + value(digit) % 33);
    b"TRWAGMYFPDXBNJZSQVHLCKE"[number as usize % 23] == text[8]
}
