//! A body's character encoding. Whoever turns a body into text asks here.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::sync::LazyLock;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252, X_USER_DEFINED};
use regex::bytes::Regex;

use crate::media::{Content, Label};
use crate::pattern::pattern;
use crate::tags::{Syntax, Tag, start_tags};

static CHARSET: LazyLock<Regex> = LazyLock::new(|| pattern("(?i-u)charset"));
static IN_CONTENT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?i-u)charset\s*=\s*["']?([\w:.-]+)"#));
static XML_DECLARATION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?i-u)\A<\?xml\s[^>]*encoding\s*=\s*["']?([\w:.-]+)"#));

pub(crate) fn of(body: &[u8], label: &Label) -> &'static Encoding {
    Body::new(body).encoding(label)
}

/// `None` if the body is not text.
pub(crate) fn text(body: &[u8], label: &Label) -> Option<String> {
    let is_text = label.content_of(body) != Content::Other;
    let body = Body::new(body);
    is_text.then(|| body.decode(body.encoding(label)).into_owned())
}

pub(crate) fn in_xml(body: &[u8]) -> Option<&'static Encoding> {
    Encoding::for_label(&XML_DECLARATION.captures(body)?[1]).map(Encoding::output_encoding)
}

/// It remembers whether it is UTF-8, which both finding its encoding and decoding it need to know.
pub(crate) struct Body<'a> {
    bytes: &'a [u8],
    utf_8: OnceCell<Option<Cow<'a, str>>>,
}

impl<'a> Body<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, utf_8: OnceCell::new() }
    }

    /// By its BOM, its Content-Type or its own declaration, in that order, or else as Firefox detects it.
    pub(crate) fn encoding(&self, label: &Label) -> &'static Encoding {
        let by_bom = Encoding::for_bom(self.bytes).map(|(encoding, _)| encoding);
        let in_header = || Encoding::for_label(label.charset()?.as_bytes());
        let in_meta = || (label.content_of(self.bytes) == Content::Html).then(|| self.in_meta_tag())?;
        // A body whose declaration could be read is not in UTF-16, whatever it says.
        let in_body = || in_meta().map(Encoding::output_encoding).or_else(|| in_xml(self.bytes));
        let in_body = || in_body().map(|named| if named == X_USER_DEFINED { WINDOWS_1252 } else { named });
        by_bom
            .or_else(in_header)
            .or_else(in_body)
            .unwrap_or_else(|| if label.is_json() { UTF_8 } else { self.detect() })
    }

    pub(crate) fn decode(&self, encoding: &'static Encoding) -> Cow<'_, str> {
        if encoding == UTF_8
            && let Some(text) = self.as_utf_8()
        {
            return text.strip_prefix('\u{feff}').unwrap_or(text).into();
        }
        encoding.decode(self.bytes).0
    }

    fn as_utf_8(&self) -> Option<&str> {
        self.utf_8
            .get_or_init(|| UTF_8.decode_without_bom_handling_and_without_replacement(self.bytes))
            .as_deref()
    }

    /// The detector is slow, so it gets only a body that is not UTF-8, up to a little after the proof of that.
    fn detect(&self) -> &'static Encoding {
        if self.as_utf_8().is_some() {
            return UTF_8;
        }
        let enough = Encoding::utf8_valid_up_to(self.bytes) + (64 << 10);
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(&self.bytes[..self.bytes.len().min(enough)], false);
        detector.guess(None, Utf8Detection::Allow)
    }

    fn in_meta_tag(&self) -> Option<&'static Encoding> {
        // Many times quicker than reading the tags of a page that has none.
        if !CHARSET.is_match(self.bytes) {
            return None;
        }
        start_tags(&self.decode(UTF_8), Syntax::Html)
            .filter(|tag| tag.name() == b"meta")
            .find_map(|tag| named_by(&tag))
    }
}

fn named_by(meta: &Tag<'_>) -> Option<&'static Encoding> {
    let [charset, purpose, content] = meta.attributes(["charset", "http-equiv", "content"]);
    let in_content = || {
        purpose.filter(|purpose| purpose.trim().eq_ignore_ascii_case("content-type"))?;
        Encoding::for_label(&IN_CONTENT.captures(content?.as_bytes())?[1])
    };
    let label = charset.as_deref().map(|label| label.trim_matches(['"', '\'', ';', ' ']));
    label.map_or_else(in_content, |label| Encoding::for_label(label.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_header_outranks_the_pages_own_declaration() {
        let page = b"<META charset='latin1'>\xe9";
        assert!(text(page, &Label::parse(Some("text/html"))).unwrap().ends_with('é'));
        assert!(text(page, &Label::parse(Some("text/html; charset=koi8-r"))).unwrap().ends_with('И'));
        assert_eq!(text(page, &Label::parse(Some("image/png"))), None);
    }

    #[test]
    fn a_page_that_names_no_usable_encoding_is_read_as_a_browser_reads_it() {
        for (encoding, words) in [
            (UTF_8, "Crème brûlée"),
            (WINDOWS_1252, "Crème brûlée à l’érable, un dessert très apprécié"),
            (encoding_rs::WINDOWS_1251, "Чайники и чашки для вашего дома"),
            (encoding_rs::SHIFT_JIS, "お茶とやかんのお店へようこそ"),
        ] {
            for content_type in ["text/html", "text/plain", "text/html; charset=none"] {
                let read = text(&encoding.encode(words).0, &Label::parse(Some(content_type)));
                assert_eq!(read.unwrap(), words, "{content_type}");
            }
        }
    }

    #[test]
    fn only_a_real_declaration_counts() {
        for (content_type, body, expected) in [
            ("text/html", "<!-- <meta charset=koi8-r> --><meta charset=gbk>", "GBK"),
            ("text/html", "<script>'<meta charset=koi8-r>'</script>", "UTF-8"),
            ("text/html", "<meta http-equiv=content-type content='text/html; charset = gbk; x=y'>", "GBK"),
            ("text/html", "<meta charset=utf-16>", "UTF-8"),
            ("application/json", r#"{"html": "<meta charset=koi8-r>"}"#, "UTF-8"),
            ("application/xhtml+xml", "<?xml version='1.0' encoding='koi8-r'?><html/>", "KOI8-R"),
            ("text/html; charset=gbk", "\u{feff}<meta charset=koi8-r>", "UTF-8"),
        ] {
            assert_eq!(of(body.as_bytes(), &Label::parse(Some(content_type))).name(), expected, "{body}");
        }
    }

    #[test]
    fn a_bom_is_no_part_of_the_text_and_a_stray_byte_is_replaced() {
        let label = Label::parse(Some("text/html; charset=utf-8"));
        assert_eq!(text("\u{feff}é".as_bytes(), &label).unwrap(), "é");
        assert_eq!(text(b"\xef\xbb\xbfa\xff", &label).unwrap(), "a\u{fffd}");
    }
}
