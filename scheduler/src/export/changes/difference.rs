//! Whether two versions of a page differ in what an export shows of them.

use anyhow::Result;
use mosey_content::document::BodyForm;
use mosey_content::fields;
use mosey_model::record::Record;
use mosey_runtime::Services;

use crate::export::options::{ExportOptions, Format};
use crate::export::stored;

pub(super) async fn differs(
    services: &Services,
    args: &ExportOptions,
    before: &Record,
    now: &Record,
) -> Result<bool> {
    let has_same_bytes = before.digest == now.digest;
    let shows_bytes = args.body == Some(BodyForm::Raw) || args.format() == Format::Warc;
    if before.title != now.title || (shows_bytes && !has_same_bytes) {
        return Ok(true);
    }
    // The same bytes read differently in another charset.
    if has_same_bytes && before.content_type == now.content_type {
        return Ok(false);
    }
    let (Some(old), Some(new)) =
        (stored::document(services, before).await?, stored::document(services, now).await?)
    else {
        return Ok(!has_same_bytes);
    };
    let differs_as = |form| old.as_form(form) != new.as_form(form);
    // Such as a PDF, which has no fields that could stay the same.
    if old.html().is_none() || new.html().is_none() {
        stored::warn_if_unread(before, Some(&old));
        return Ok(!has_same_bytes || differs_as(BodyForm::Text));
    }
    if args.body.is_none() && args.fields.is_empty() {
        // Markdown also has the targets of links and images.
        return Ok(differs_as(BodyForm::Text) || differs_as(BodyForm::Markdown));
    }
    let values = |document| fields::extract(&args.fields, Some(document));
    Ok(args.body.is_some_and(differs_as) || values(&old) != values(&new))
}
