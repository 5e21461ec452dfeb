//! A page's start tags, by the rules of HTML's tokenizer. It reads nothing of a tag until it is asked,
//! which makes it several times as fast as a whole tokenizer. A test holds it against one.

use std::borrow::Cow;

use memchr::{memchr, memchr2};

pub(crate) struct Tag<'a> {
    /// In lower case. Empty if it is longer than any that matters.
    name: ([u8; 8], usize),
    attributes: &'a str,
    /// Of a script, a style, a title and their like.
    pub text: &'a str,
}

impl<'a> Tag<'a> {
    pub(crate) fn name(&self) -> &[u8] {
        &self.name.0[..self.name.1]
    }

    /// Of one that is repeated, the first counts.
    pub(crate) fn attribute(&self, wanted: &str) -> Option<Cow<'a, str>> {
        let [value] = self.attributes([wanted]);
        value
    }

    /// In one reading.
    pub(crate) fn attributes<const N: usize>(&self, wanted: [&str; N]) -> [Option<Cow<'a, str>>; N] {
        let mut values = [None; N];
        for (name, value) in (Attributes { text: self.attributes, at: 0 }) {
            if let Some(at) = wanted.iter().position(|wanted| name.eq_ignore_ascii_case(wanted)) {
                values[at].get_or_insert(value);
            }
        }
        values.map(|value| value.map(htmlize::unescape_attribute))
    }

    /// Its content is text, whatever it looks like. That of `noscript` is not, since no script runs here.
    fn is_raw(&self) -> bool {
        match self.name() {
            // Drawings have empty titles.
            b"title" => self.attributes != "/",
            b"script" | b"style" | b"textarea" | b"iframe" | b"xmp" | b"noembed" | b"noframes" => true,
            _ => false,
        }
    }
}

pub(crate) fn start_tags(html: &str) -> impl Iterator<Item = Tag<'_>> {
    let bytes = html.as_bytes();
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            at += 1 + if *bytes.get(at)? == b'<' { 0 } else { memchr(b'<', &bytes[at..])? };
            match &bytes[at..] {
                [letter, ..] if letter.is_ascii_alphabetic() => break,
                [b'/', letter, ..] if letter.is_ascii_alphabetic() => at = ends_of_tag(html, at + 1)?.1,
                [b'!', b'-', b'-', ..] => at += length_of_comment(&bytes[at..])?,
                [b'!' | b'?' | b'/', ..] => at += memchr(b'>', &bytes[at..])?,
                _ => {}
            }
        }
        let (name_ends, ends) = ends_of_tag(html, at)?;
        let mut tag = Tag {
            name: ([0; 8], if name_ends - at > 8 { 0 } else { name_ends - at }),
            attributes: &html[name_ends..ends],
            text: "",
        };
        tag.name
            .0
            .iter_mut()
            .zip(&bytes[at..name_ends])
            .for_each(|(lower, byte)| *lower = byte.to_ascii_lowercase());
        at = ends + 1;
        if tag.is_raw() {
            tag.text = &html[at..at + length_of_text(&bytes[at..], tag.name())];
            at += tag.text.len();
        }
        Some(tag)
    })
}

fn ends_a_name(byte: u8) -> bool {
    byte.is_ascii_whitespace() || matches!(byte, b'/' | b'>')
}

/// Where its name ends, and where its `>` is.
fn ends_of_tag(text: &str, at: usize) -> Option<(usize, usize)> {
    let mut attributes = Attributes { text, at };
    attributes.pass(|byte| !ends_a_name(byte));
    let name_ends = attributes.at;
    let rest = &text.as_bytes()[name_ends..];
    let first = if rest.first() == Some(&b'>') { 0 } else { memchr2(b'>', b'\'', rest)? };
    if rest[first] == b'>' && !may_end_in_double_quotes(&rest[..first]) {
        return Some((name_ends, name_ends + first));
    }
    attributes.by_ref().count();
    (attributes.at < text.len()).then_some((name_ends, attributes.at))
}

/// Seldom true, which spares reading most tags' attributes.
fn may_end_in_double_quotes(attributes: &[u8]) -> bool {
    let last_quote = attributes.iter().rposition(|byte| *byte == b'"');
    last_quote.is_some_and(|at| attributes[..at].trim_ascii_end().ends_with(b"="))
}

/// From its `!`.
fn length_of_comment(comment: &[u8]) -> Option<usize> {
    memchr::memchr_iter(b'>', comment)
        .find(|at| comment[..*at].ends_with(b"--") || comment[3..*at].ends_with(b"--!"))
}

/// Up to its end tag. Inside a comment, a script may hold another script's tags.
fn length_of_text(text: &[u8], name: &[u8]) -> usize {
    let is_name_at = |at: usize| {
        text.get(at..=at + name.len()).is_some_and(|word| {
            word[..name.len()].eq_ignore_ascii_case(name) && ends_a_name(word[name.len()])
        })
    };
    let mut in_comment = false;
    let mut nested = false;
    for at in memchr::memchr2_iter(b'<', b'>', text) {
        match &text[at..] {
            [b'>', ..] if text[..at].ends_with(b"--") => (in_comment, nested) = (false, false),
            [b'<', b'/', ..] if is_name_at(at + 2) && nested => nested = false,
            [b'<', b'/', ..] if is_name_at(at + 2) => return at,
            [b'<', b'!', b'-', b'-', ..] => in_comment = name == b"script",
            [b'<', ..] if in_comment && is_name_at(at + 1) => nested = true,
            _ => {}
        }
    }
    text.len()
}

/// Names and values as they were written, up to a `>`.
struct Attributes<'a> {
    text: &'a str,
    at: usize,
}

impl Attributes<'_> {
    /// Returns the first byte that it does not pass.
    fn pass(&mut self, passes: impl Fn(u8) -> bool) -> Option<u8> {
        let rest = &self.text.as_bytes()[self.at..];
        let length = rest.iter().position(|byte| !passes(*byte)).unwrap_or(rest.len());
        self.at += length;
        rest.get(length).copied()
    }
}

impl<'a> Iterator for Attributes<'a> {
    type Item = (&'a str, &'a str);

    fn next(&mut self) -> Option<Self::Item> {
        self.pass(|byte| byte.is_ascii_whitespace() || byte == b'/').filter(|byte| *byte != b'>')?;
        let start = self.at;
        self.at += 1;
        self.pass(|byte| !ends_a_name(byte) && byte != b'=');
        let name = &self.text[start..self.at];
        if self.pass(|byte| byte.is_ascii_whitespace()) != Some(b'=') {
            return Some((name, ""));
        }
        self.at += 1;
        let first = self.pass(|byte| byte.is_ascii_whitespace());
        let start = self.at;
        if let Some(quote @ (b'"' | b'\'')) = first {
            let length = memchr(quote, &self.text.as_bytes()[start + 1..]);
            self.at = length.map_or(self.text.len(), |length| start + length + 2);
            return Some((name, &self.text[start + 1..self.at - length.map_or(0, |_| 1)]));
        }
        self.pass(|byte| !byte.is_ascii_whitespace() && byte != b'>');
        Some((name, &self.text[start..self.at]))
    }
}

#[cfg(test)]
mod tests {
    use html5gum::{DefaultEmitter, Token, Tokenizer};

    use super::*;

    #[test]
    fn any_markup_has_the_links_that_a_whole_tokenizer_finds() {
        let pieces = [
            "<a href=",
            "<A HREF = ",
            "<a ",
            "<a/",
            "<p x=",
            " href",
            "<",
            "</",
            "</a ",
            ">",
            ">",
            ">",
            "\"",
            "'",
            "=",
            "/",
            " ",
            "\n",
            "é",
            "x",
            "&amp;",
            "&copy=",
            "&#x41",
            "<!--",
            "-->",
            "--!>",
            "-",
            "<!",
            "<?",
            "<script>",
            "<SCRIPT ",
            "</script>",
            "</script",
            "<style>",
            "</style >",
            "<title>",
            "</title>",
            "<textarea>",
            "</textarea>",
            "<a href=1>",
        ];
        for seed in 0..20_000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let html: String = (0..random.usize(..30)).map(|_| random.choice(pieces).unwrap()).collect();
            let mut emitter = DefaultEmitter::default();
            emitter.naively_switch_states(true);
            let expected =
                Tokenizer::new_with_emitter(&html, emitter).flatten().filter_map(|token| match token {
                    Token::StartTag(tag) if tag.name == b"a" => Some(
                        tag.attributes
                            .get(&b"href"[..])
                            .map(|href| String::from_utf8_lossy(href).into_owned()),
                    ),
                    _ => None,
                });
            let found = start_tags(&html)
                .filter(|tag| tag.name() == b"a")
                .map(|tag| tag.attribute("href").map(String::from));
            assert_eq!(Vec::from_iter(found), Vec::from_iter(expected), "{html:?}");
        }
    }
}
