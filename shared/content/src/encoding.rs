//! The character encoding that a body declares. Whoever turns a body into text asks here.

use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_8};
use regex::bytes::Regex;

use crate::media::Content;
use crate::tags::{Tag, start_tags};

static CHARSET: LazyLock<Regex> = LazyLock::new(|| pattern("(?i-u)charset"));
static IN_CONTENT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?i-u)charset\s*=\s*["']?([\w:.-]+)"#));
static XML_DECLARATION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?i-u)\A<\?xml\s[^>]*encoding\s*=\s*["']?([\w:.-]+)"#));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is a constant")
}

/// By its BOM, its Content-Type or its own declaration, in that order, or else UTF-8.
pub fn of(body: &[u8], content_type: Option<&str>) -> &'static Encoding {
    let by_bom = Encoding::for_bom(body).map(|(encoding, _)| encoding);
    let in_meta = || (Content::of(content_type) == Content::Html).then(|| in_meta_tag(body))?;
    let in_xml = || Encoding::for_label(&XML_DECLARATION.captures(body)?[1]);
    // A body whose declaration could be read is not in UTF-16, whatever it says.
    let in_body = || in_meta().or_else(in_xml).map(Encoding::output_encoding);
    by_bom.or_else(|| in_header(content_type?)).or_else(in_body).unwrap_or(UTF_8)
}

/// `None` if the body is not text.
pub fn text(body: &[u8], content_type: Option<&str>) -> Option<String> {
    (Content::of(content_type) != Content::Other).then(|| of(body, content_type).decode(body).0.into_owned())
}

fn in_header(content_type: &str) -> Option<&'static Encoding> {
    let media_type: mime::Mime = content_type.parse().ok()?;
    Encoding::for_label(media_type.get_param(mime::CHARSET)?.as_str().as_bytes())
}

fn in_meta_tag(html: &[u8]) -> Option<&'static Encoding> {
    // Many times quicker than reading the tags of a page that has none.
    if !CHARSET.is_match(html) {
        return None;
    }
    start_tags(&UTF_8.decode(html).0).filter(|tag| tag.name() == b"meta").find_map(|tag| named_by(&tag))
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
        assert!(text(page, Some("text/html")).unwrap().ends_with('é'));
        assert!(text(page, Some("text/html; charset=koi8-r")).unwrap().ends_with('И'));
        assert_eq!(text(page, Some("image/png")), None);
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
            assert_eq!(of(body.as_bytes(), Some(content_type)).name(), expected, "{body}");
        }
    }
}
