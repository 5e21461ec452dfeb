//! Text with the escapes of HTML, URLs and JSON undone, and the way back to where they stood.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::pattern::pattern;

pub(crate) struct Unescaped {
    pub text: String,
    /// Where each escape ends, here and in the source.
    ends: Vec<(usize, usize)>,
}

impl Unescaped {
    pub(super) fn of(source: &str) -> Self {
        static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r"&#[0-9]{1,6};|&#[xX][[:xdigit:]]{1,5};|&(?:nbsp|thinsp|commat|period|plus|ndash|lt|gt|quot|amp);|%[2-7][[:xdigit:]]|\\u[[:xdigit:]]{4}|\\[nrt]",
            )
        });
        let mut text = String::with_capacity(source.len());
        let mut ends = Vec::new();
        let mut done = 0;
        for escape in ESCAPE.find_iter(source) {
            text.push_str(&source[done..escape.start()]);
            text.push(meaning(escape.as_str()).unwrap_or(' '));
            done = escape.end();
            ends.push((text.len(), done));
        }
        Self { text: text + &source[done..], ends }
    }

    pub(super) fn in_source(&self, range: Range<usize>) -> Range<usize> {
        let place = |at: usize| match self.ends[..self.ends.partition_point(|(end, _)| *end <= at)].last() {
            Some((here, there)) => there + at - here,
            None => at,
        };
        place(range.start)..place(range.end)
    }
}

fn meaning(escape: &str) -> Option<char> {
    let digits = escape.trim_start_matches(['&', '#', 'x', 'X', '%', '\\', 'u']).trim_end_matches(';');
    let radix = if escape.starts_with("&#") && !escape.contains(['x', 'X']) { 10 } else { 16 };
    match escape {
        "&commat;" => Some('@'),
        "&period;" => Some('.'),
        "&plus;" => Some('+'),
        "&ndash;" => Some('-'),
        "&lt;" | "&gt;" | "&quot;" | "&amp;" | "\\n" | "\\r" | "\\t" => Some('\n'),
        _ => char::from_u32(u32::from_str_radix(digits, radix).ok()?),
    }
}
