//! A record's body, from the store.

use anyhow::Result;
use mosey_content::document::Document;
use mosey_model::record::Record;
use mosey_runtime::Services;

/// `None` if no body was stored.
pub(super) async fn document(services: &Services, record: &Record) -> Result<Option<Document>> {
    let Some(place) = &record.warc else { return Ok(None) };
    let body = services.store.body(place).await?;
    Ok(Some(Document::new(body, record.url.parse()?, record.content_type.as_deref())))
}

/// Call it after the document has been used.
pub(super) fn warn_if_unread(record: &Record, document: Option<&Document>) {
    if document.is_some_and(Document::was_too_deep) {
        tracing::warn!("{} is nested too deeply to be read", record.url);
    }
}
