//! A record's reply, from the store. It is parsed on a thread of its own.

use std::sync::LazyLock;

use mosey_content::document::Document;
use mosey_content::media;
use mosey_content::pdf::Pdf;
use mosey_model::Fault;
use mosey_model::record::Record;
use mosey_runtime::{Services, cores};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::pdf;

/// Of bodies that a process reads at once, for each core. A page's tree takes some ten times as much.
const BYTES_FOR_A_CORE: usize = 2 << 20;
/// More than one, so that a core has its next page while an earlier one is still being read.
const PAGES_FOR_A_CORE: usize = 4;

static ROOM: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(cores() * BYTES_FOR_A_CORE));

pub(crate) fn at_once() -> usize {
    cores() * PAGES_FOR_A_CORE
}

/// To be held for as long as a body, or what was made of it, is in memory.
pub(crate) struct InHand {
    _permit: Option<SemaphorePermit<'static>>,
}

impl InHand {
    /// Waits its turn. A large body takes no more than half of the room, so that it cannot stop all others.
    pub(crate) async fn take(records: Vec<&Record>) -> Self {
        let [least, most] =
            [BYTES_FOR_A_CORE / PAGES_FOR_A_CORE, cores() * BYTES_FOR_A_CORE / 2].map(|bytes| bytes as u64);
        let stored = records.into_iter().filter(|record| record.warc.is_some());
        let bytes = stored.map(|record| record.size.unwrap_or_default()).reduce(u64::saturating_add);
        let room = bytes.map_or(0, |bytes| bytes.clamp(least, most));
        Self { _permit: ROOM.acquire_many(room as u32).await.ok() }
    }
}

/// A document in a form that can be sent to another thread.
pub(crate) struct Reply {
    url: url::Url,
    content_type: Option<String>,
    headers: Vec<(String, Vec<u8>)>,
    bytes: Vec<u8>,
    pdf: Option<Result<Pdf, String>>,
}

impl Reply {
    /// `None` if no body was stored.
    pub(crate) async fn load(
        services: &Services,
        record: &Record,
        reads_pdf: bool,
    ) -> Result<Option<Self>, Fault> {
        let Some(place) = &record.warc else { return Ok(None) };
        let url =
            record.url.parse().map_err(|error| Fault::Fatal(format!("a record has a bad URL: {error}")))?;
        let (head, bytes) = services.store.reply(place).await?;
        let pdf =
            if reads_pdf && media::is_pdf(&bytes) { Some(pdf::read_apart(&bytes).await?) } else { None };
        Ok(Some(Self { url, content_type: record.content_type.clone(), headers: head.fields, bytes, pdf }))
    }

    pub(crate) fn into_document(self) -> Document {
        let mut document =
            Document::new(self.bytes, self.url, self.content_type.as_deref()).with_headers(&self.headers);
        document.pdf = self.pdf;
        document
    }
}

/// The room stays taken until the work has ended, even if its caller has gone.
pub(crate) async fn on_a_thread<T: Send + 'static>(
    in_hand: InHand,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<(T, InHand), Fault> {
    let done = tokio::task::spawn_blocking(move || (work(), in_hand)).await;
    done.map_err(|error| Fault::Fatal(format!("a page could not be read: {error}")))
}

/// For a caller that has room already, and could wait for ever for more.
pub(super) async fn glance<T: Send + 'static>(
    services: &Services,
    record: Record,
    look: impl FnOnce(&Record, &Document) -> T + Send + 'static,
) -> Result<Option<T>, Fault> {
    let Some(reply) = Reply::load(services, &record, false).await? else { return Ok(None) };
    let (seen, _) =
        on_a_thread(InHand { _permit: None }, move || look(&record, &reply.into_document())).await?;
    Ok(Some(seen))
}
