//! Card, account and ID numbers that carry a checksum.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::pattern::pattern;

/// Of the letters and digits in a shape.
type Check = fn(&[u8]) -> bool;

static KINDS: LazyLock<Vec<(Regex, Check)>> = LazyLock::new(|| {
    let kinds: [(_, Check); 6] = [
        (
            r"[0-9]{15,19}|[0-9]{4}(?:[ \u{a0}-][0-9]{4}){3}|[0-9]{4}[ \u{a0}-][0-9]{6}[ \u{a0}-][0-9]{5}",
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
    KINDS.iter().flat_map(move |(shape, check)| {
        let checked = shape.find_iter(text).filter(|found| {
            check(
                &found
                    .as_str()
                    .to_ascii_uppercase()
                    .bytes()
                    .filter(u8::is_ascii_alphanumeric)
                    .collect::<Vec<_>>(),
            )
        });
        checked.map(|found| found.range()).filter(|range| super::context::stands_alone(text, range))
    })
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
