//! The number in a text, however a country writes it.

use std::sync::LazyLock;

use regex::{Match, Regex};
use serde_json::Number;

use crate::pattern::pattern;
use crate::word_list::has_word;

const WITH_COMMA: &str = "af az be bg bs ca cs da de el es et eu fi fo fr gl hr hu hy id is it ka kk lb lt lv mk nb nl nn no \
                          pl pt ro ru sk sl sq sr sv tr uk uz vi";
const WITH_POINT: &str = "bn cy en fil ga gu he hi ja kn ko ml mr ms mt pa sw ta te th tl ur zh";
/// Where a language has the other sign than it has at home.
const REGIONS_WITH_POINT: &str =
    "de-ch de-li it-ch es-419 es-do es-gt es-hn es-mx es-ni es-pa es-pe es-pr es-sv es-us";
const CURRENCY: &str = r"(\p{Sc}|\b(CHF|EUR|GBP|USD|[kK]r|Kč|zł|Ft|lei)\b)";
const DECIMAL_SIGN: char = '\u{66b}';

/// A space parts thousands only before exactly three digits, and in `19€99` the currency is the decimal sign.
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"[0-9]+[eE][-+][0-9]+|([0-9]{1,3}(\s[0-9]{3})+(?-u:\b)|\B[.,][0-9]+|[0-9]+)([.,'’\u{66b}][0-9]+)*(€[0-9]{2}\b|[eE][-+][0-9]+)?",
    )
});
static CURRENCY_BEFORE: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"{CURRENCY}\.?\s?[-−]?$")));
static CURRENCY_AFTER: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"^([.,][-–])?\s?{CURRENCY}($|[^0-9])")));
static MINUS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(^|[\s(:\p{Sc}])[-−](\p{Sc}\s?)?$"));
static IN_THOUSANDS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[1-9][0-9]{0,2}(_[0-9]{2})*(_[0-9]{3})+$|^[0-9]*$"));
/// As in `1.2k`, `1,2 M€` and `5 million`. A lone letter after a space is more often a size, and 千克 is a kilogram.
static SHORTENED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) ^(?: (?:[kKM]|mn)\b | \s[kKM]\p{Sc} | [万萬億亿만억] | 千(?:[^克米瓦卡焦]|$)
            | \s?(?: bn | mil | rb | jt | thousand | (?i: mio | mrd | mln | mld | tsd | tys | lakhs? | crores? | тыс | млн | млрд
                | (?:[mb]|tr)illion(?:s|en)? | milliard(?:s|en?)? | mill[oó]n(?:es)? | [mb]ilh(?:ão|ões)
                | mil[ij](?:on|oen|ard)(?:[aeiy]|er)? ) )\b )",
    )
});
/// `2024-05-12` and `12/05/2024`.
static DATE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) (?-u:\b) (?: [0-9]{4} (?:[-/](?:3[01]|[012]?[0-9])){2}
            | (?:(?:3[01]|[012]?[0-9])[-/]){2} (?:[0-9]{4}|[0-9]{2}) (?-u:\b) )",
    )
});
/// In Sweden `12:50 kr` is a price, and elsewhere a time may stand before one.
static WITH_COLON: LazyLock<Regex> = LazyLock::new(|| pattern(r"[0-9]+:[0-9]{2}\s?kr\b"));
/// In `Fr. -.50` the dash stands for no francs.
static NO_FRANCS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(Fr\.?|CHF)\s?-$"));

#[derive(Debug, PartialEq)]
pub(super) enum Reading {
    Number(Number),
    /// As it is written.
    Ambiguous(String),
    Nothing,
}

/// The first amount of money, or else the first number. Of a range, its start.
pub(super) fn read<'a>(text: &str, language: impl FnOnce() -> Option<&'a str>) -> Reading {
    let text: String = text.chars().map(as_ascii).collect();
    let before = |number: &Match<'_>| {
        &text[text.floor_char_boundary(number.start().saturating_sub(12))..number.start()]
    };
    let is_money = |number: &Match<'_>| {
        number.as_str().contains('€')
            || CURRENCY_BEFORE.is_match(before(number))
            || CURRENCY_AFTER.is_match(&text[number.end()..])
    };
    let numbers: Vec<_> = NUMBER.find_iter(&text).collect();
    let mut chosen = numbers.iter().position(is_money).unwrap_or(0);
    if chosen > 0
        && matches!(text[numbers[chosen - 1].end()..numbers[chosen].start()].trim(), "-" | "–" | "—")
    {
        chosen -= 1;
    }
    let Some(number) = numbers.get(chosen) else { return Reading::Nothing };
    let ambiguous = |written: &str| Reading::Ambiguous(format!("{written:.40}"));
    let compound = if is_money(number) { &WITH_COLON } else { &DATE };
    let after = &text[number.end()..];
    // Otherwise it is a size, or bytes.
    let may_be_billions = is_money(number) || number.as_str().contains('.');
    let billions =
        (may_be_billions && after.split(|c: char| !c.is_alphanumeric()).next() == Some("B")).then_some(1);
    if let Some(whole) = compound.find_iter(&text).find(|whole| whole.range().contains(&number.start())) {
        return ambiguous(whole.as_str());
    } else if let Some(unit) = SHORTENED.find(after).map(|unit| unit.end()).or(billions) {
        return ambiguous(&text[number.start()..number.end() + unit]);
    }
    let has_no_francs = number.as_str().starts_with('.') && NO_FRANCS.is_match(before(number));
    let sign = if MINUS.is_match(before(number)) && !has_no_francs { "-" } else { "" };
    let value = plain(number.as_str(), language).and_then(|plain| value_of(&format!("{sign}{plain}")));
    value.map_or_else(|| ambiguous(number.as_str()), Reading::Number)
}

/// For the digits and signs of East Asian and Arabic text.
fn as_ascii(c: char) -> char {
    let zero = match c {
        '０'..='９' => '０',
        '٠'..='٩' => '٠',
        '۰'..='۹' => '۰',
        '，' => return ',',
        '．' => return '.',
        '\u{66c}' => return '\'',
        _ => return c,
    };
    char::from_digit(c as u32 - zero as u32, 10).unwrap_or(c)
}

/// As a program would write it.
fn plain<'a>(written: &str, language: impl FnOnce() -> Option<&'a str>) -> Option<String> {
    if written.contains(['e', 'E']) {
        return Some(written.into());
    }
    let signs: Vec<_> = written.char_indices().filter(|(_, c)| !c.is_ascii_digit()).collect();
    let Some(&(at, last)) = signs.last() else { return Some(written.into()) };
    let (whole, fraction) = (&written[..at], &written[at + last.len_utf8()..]);
    let may_be_thousands = fraction.len() == 3 && (1..=3).contains(&whole.len()) && !whole.starts_with('0');
    let is_decimal = match last {
        '€' | DECIMAL_SIGN => true,
        '.' | ',' if signs.len() > 1 => !whole.contains(last),
        '.' | ',' if may_be_thousands => decimal_sign(language()?)? == last,
        _ => matches!(last, '.' | ','),
    };
    let (whole, fraction) = if is_decimal { (whole, fraction) } else { (written, "0") };
    let whole = whole.replace(|c: char| !c.is_ascii_digit(), "_");
    IN_THOUSANDS.is_match(&whole).then(|| format!("0{}.{fraction}", whole.replace('_', "")))
}

fn decimal_sign(language: &str) -> Option<char> {
    let tag = language.to_ascii_lowercase().replace('_', "-");
    match tag.split('-').next()? {
        _ if has_word(REGIONS_WITH_POINT, &tag) => Some('.'),
        base if tag == "en-za" || has_word(WITH_COMMA, base) => Some(','),
        base => has_word(WITH_POINT, base).then_some('.'),
    }
}

/// `25,00` is the same value as `25`.
fn value_of(plain: &str) -> Option<Number> {
    let whole = plain.split_once('.').filter(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'));
    match whole.map_or(plain, |(whole, _)| whole).parse::<i64>() {
        Ok(whole) => Some(whole.into()),
        Err(_) => Number::from_f64(plain.parse().ok()?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str, language: Option<&str>) -> String {
        match read(text, || language) {
            Reading::Number(number) => number.to_string(),
            Reading::Ambiguous(written) => format!("{written}?"),
            Reading::Nothing => "none".into(),
        }
    }

    #[test]
    fn a_number_is_read_as_any_country_writes_it() {
        for (text, expected) in [
            ("1.234,50 €", "1234.5"),
            ("$1,234.50", "1234.5"),
            ("1 234,50\u{a0}zł", "1234.5"),
            ("1\u{202f}234\u{a0}567 ₽", "1234567"),
            ("CHF 1'234.–", "1234"),
            ("₹1,23,456.00", "123456"),
            ("1.234.567", "1234567"),
            ("1 234.567", "1234.567"),
            ("0,125 l", "0.125"),
            ("1234.567", "1234.567"),
            ("19€99", "19.99"),
            ("9,- €", "9"),
            ("$.99", "0.99"),
            ("Rs.99", "99"),
            ("-$5.25", "-5.25"),
            ("−3 °C", "-3"),
            ("SKU-12", "12"),
            ("２，９８０，０００円", "2980000"),
            ("2 for £9.99", "9.99"),
            ("Pack of 6 $12.99", "12.99"),
            ("Save 20% $40", "40"),
            ("10 – 20 €", "10"),
            ("$10 - $20", "10"),
            ("4.5 out of 5", "4.5"),
            ("12 3456", "12"),
            ("1.5e-7", "1.5e-7"),
            ("9007199254740993", "9007199254740993"),
            ("sold out", "none"),
            ("24.12.2026", "24.12.2026?"),
            ("1.2k sold", "1.2k?"),
            ("$1.5B", "1.5B?"),
            ("£1.5bn", "1.5bn?"),
            ("$5 million", "5 million?"),
            ("2 Milliarden", "2 Milliarden?"),
            ("3 millones", "3 millones?"),
            ("1,2 M€", "1,2 M€?"),
            ("1,5 Mio. €", "1,5 Mio?"),
            ("15 тыс. руб.", "15 тыс?"),
            ("1万2000円", "1万?"),
            ("$12 M", "12"),
            ("5 miles", "5"),
            ("5千克", "5"),
            ("¥880 万能ネギ", "880"),
            ("$250 MN", "250"),
            ("$12.99 MIL-SPEC", "12.99"),
            ("500 milliamps", "500"),
            ("16 billiard balls", "16"),
            ("34B", "34"),
            ("$10/20/30", "10"),
            ("32/64/128 GB", "32"),
            ("250 milliliters", "250"),
            ("500 millilitres", "500"),
            ("5 millimeter", "5"),
            ("2024-05-12T10:00", "2024-05-12?"),
            ("12/05/2024", "12/05/2024?"),
            ("12/05/2024: $7", "7"),
            ("4/5", "4"),
            ("12:50 kr", "12:50 kr?"),
            ("Fr. -.50", "0.5"),
            ("-.50", "-0.5"),
        ] {
            assert_eq!(shown(text, None), expected, "{text}");
        }
    }

    #[test]
    fn one_sign_before_three_digits_is_read_by_the_language() {
        for (language, expected) in [
            (Some("de"), ["1234", "1.234"]),
            (Some("en-US"), ["1.234", "1234"]),
            (Some("de_CH"), ["1.234", "1234"]),
            (Some("x-klingon"), ["1.234?", "1,234?"]),
            (None, ["1.234?", "1,234?"]),
        ] {
            assert_eq!(["1.234", "1,234"].map(|text| shown(text, language)), expected, "{language:?}");
        }
    }

    #[test]
    fn every_price_comes_back_in_every_style() {
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let digits = random.u32(1..12);
            let cents = random.u64(..10_u64.pow(digits));
            let (thousands, point) =
                random.choice([(",", "."), (".", ","), (" ", ","), ("'", "."), ("", ",")]).unwrap();
            let whole = (cents / 100).to_string();
            let groups: Vec<_> =
                whole.as_bytes().rchunks(3).rev().map(|group| str::from_utf8(group).unwrap()).collect();
            let text = format!("only {}{point}{:02} €", groups.join(thousands), cents % 100);
            assert_eq!(shown(&text, None).parse(), Ok(cents as f64 / 100.0), "{text}");
        }
    }
}
