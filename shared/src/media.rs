//! What a body is, by its Content-Type.

use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_8};
use regex::bytes::Regex;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    /// Also when it does not say.
    Html,
    Css,
    Text,
    Other,
}

impl Content {
    pub fn of(content_type: Option<&str>) -> Self {
        let Some(text) = content_type else { return Self::Html };
        match text.split([';', ',']).next().unwrap_or_default().trim().to_ascii_lowercase().as_str() {
            "text/html" | "application/xhtml+xml" => Self::Html,
            "text/css" => Self::Css,
            kind if kind.starts_with("text/")
                || ["json", "/xml", "+xml", "script"].iter().any(|end| kind.ends_with(end)) =>
            {
                Self::Text
            }
            _ => Self::Other,
        }
    }
}

pub fn charset(content_type: &str) -> Option<&'static Encoding> {
    let media_type: mime::Mime = content_type.parse().ok()?;
    Encoding::for_label(media_type.get_param(mime::CHARSET)?.as_str().as_bytes())
}

/// A stored body in the encoding that it declares. `None` if it is not text.
pub fn text(body: &[u8], content_type: Option<&str>) -> Option<String> {
    static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i-u)(?:<meta\s[^>]*charset|\A<\?xml\s[^>]*encoding)\s*=\s*["']?([\w:.-]+)"#)
            .expect("the pattern is a constant")
    });
    let in_body = || Encoding::for_label(&DECLARATION.captures(body)?[1]).map(Encoding::output_encoding);
    let encoding = || content_type.and_then(charset).or_else(in_body).unwrap_or(UTF_8);
    (Content::of(content_type) != Content::Other).then(|| encoding().decode(body).0.into_owned())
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
}
