//! Postal addresses that are marked up as such: `<address>`, schema.org and microformats.

use std::borrow::Cow;
use std::sync::LazyLock;

use lol_html::html_content::ContentType;
use lol_html::{RewriteStrSettings, element, rewrite_str};
use regex::Regex;

use super::context::MARKER;
use crate::pattern::pattern;

const MARKED_UP: &str = "address, [itemprop~=address], [itemprop~=streetAddress], [itemprop~=postalCode], \
    [itemtype$=PostalAddress], [typeof$=PostalAddress], [property$=streetAddress], [property$=street_address], \
    [property$=street-address], .adr, .h-adr, .p-adr, .street-address, .p-street-address";

pub(super) fn redact(text: &str) -> Cow<'_, str> {
    static HINT: LazyLock<Regex> = LazyLock::new(|| pattern(r"<[^<>]*(?i-u:address|adr|postalCode)"));
    static IN_JSON: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"("(?:streetAddress|postalCode|postOfficeBoxNumber|address)"\s*:\s*")(?:[^"\\]|\\.)+""#)
    });
    let text = IN_JSON.replace_all(text, format!("${{1}}{MARKER}\""));
    if !HINT.is_match(&text) {
        return text;
    }
    let empty = element!(MARKED_UP, |element| {
        if element.has_attribute("content") {
            element.set_attribute("content", MARKER)?;
        }
        element.set_inner_content(MARKER, ContentType::Text);
        Ok(())
    });
    let settings = RewriteStrSettings {
        element_content_handlers: vec![empty],
        strict: false,
        ..RewriteStrSettings::new()
    };
    // Unless it is strict it has no cause to fail, and if it does, nothing unchecked gets through.
    rewrite_str(&text, settings).unwrap_or_else(|_| MARKER.into()).into()
}
