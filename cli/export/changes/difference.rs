//! Whether two versions of a page differ in what an export shows of them.

use anyhow::Result;
use mosey_shared::Services;
use mosey_shared::record::Record;

use crate::export::args::{Body, Format};
use crate::export::document::Document;
use crate::export::{Export, fields};

pub(super) async fn differs(
    services: &Services,
    args: &Export,
    before: &Record,
    now: &Record,
) -> Result<bool> {
    let has_same_bytes = before.digest == now.digest;
    let shows_bytes = args.body == Some(Body::Raw) || args.format() == Format::Warc;
    if before.title != now.title || (shows_bytes && !has_same_bytes) {
        return Ok(true);
    }
    // The same bytes read differently in another charset.
    if has_same_bytes && before.content_type == now.content_type {
        return Ok(false);
    }
    let (Some(old), Some(new)) =
        (Document::load(services, before).await?, Document::load(services, now).await?)
    else {
        return Ok(!has_same_bytes);
    };
    let differs_as = |form| old.as_form(form) != new.as_form(form);
    // Such as a PDF, which has no fields that could stay the same.
    if old.html().is_none() || new.html().is_none() {
        return Ok(!has_same_bytes || differs_as(Body::Text));
    }
    if args.body.is_none() && args.fields.is_empty() {
        // Markdown also has the targets of links and images.
        return Ok(differs_as(Body::Text) || differs_as(Body::Markdown));
    }
    let values = |document| fields::extract(&args.fields, Some(document));
    Ok(args.body.is_some_and(differs_as) || values(&old) != values(&new))
}
