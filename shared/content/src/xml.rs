//! The text of XML elements.

use quick_xml::events::Event;

/// Nothing, if the event is not a part of an element's text.
pub(crate) fn append_text(event: &Event<'_>, text: &mut String) {
    match event {
        Event::Text(part) => text.push_str(&String::from_utf8_lossy(part)),
        Event::CData(part) => text.push_str(&String::from_utf8_lossy(part)),
        Event::GeneralRef(name) => {
            let written = format!("&{};", String::from_utf8_lossy(name));
            text.push_str(&quick_xml::escape::unescape(&written).unwrap_or(written.as_str().into()));
        }
        _ => {}
    }
}
