//! Whether two versions of a page differ in what an export shows of them.

use mosey_content::document::{BodyForm, Document};
use mosey_model::record::Record;

use super::options::RowOptions;

/// `None` if only their content can tell.
pub(super) fn by_records(options: &RowOptions, before: &Record, now: &Record) -> Option<bool> {
    let has_same_bytes = before.digest == now.digest;
    let shows_bytes = options.body == Some(BodyForm::Raw) || options.with_replies;
    if before.title != now.title || (shows_bytes && !has_same_bytes) {
        Some(true)
    // The same bytes read differently in another charset.
    } else if has_same_bytes && before.content_type == now.content_type {
        Some(false)
    } else if before.warc.is_none() || now.warc.is_none() {
        Some(!has_same_bytes)
    } else {
        None
    }
}

pub(super) fn by_content(options: &RowOptions, old: &Document, new: &Document) -> bool {
    let differs_as = |form| old.as_form(form, &options.selection) != new.as_form(form, &options.selection);
    let has_text = |document: &Document| {
        document.html().is_some()
            || (options.extraction.reads_json() && document.json().is_some())
            || matches!(&document.pdf, Some(Ok(pdf)) if options.body.is_some() && !pdf.text.is_empty())
    };
    // Such as a picture, which has no fields that could stay the same.
    if !has_text(old) || !has_text(new) {
        return old.bytes != new.bytes || differs_as(BodyForm::Text);
    }
    if options.body.is_none() && !options.has_fields() {
        // Markdown also has the targets of links and images.
        return differs_as(BodyForm::Text) || differs_as(BodyForm::Markdown);
    }
    let values = |document| options.extraction.read(Some(document), true).rows;
    options.body.is_some_and(differs_as) || values(old) != values(new)
}
