//! Whether a search engine would list a page.

use mosey_content::document::Document;
use mosey_model::record::Record;
use mosey_model::{Fault, spelling};
use mosey_runtime::Services;
use url::Url;

use super::stored;
use crate::jobs::records::RecordReader;

const MOST_HOPS: usize = 5;

/// What a page says of that.
pub(super) enum Indexing {
    Wanted,
    Refused,
    CopyOf(Url),
}

impl Indexing {
    pub(super) fn of(page: &Document, record: &Record, agent: &str) -> Self {
        let canonical =
            page.metadata().canonical.as_ref().and_then(|url| spelling::as_given(url.parse().ok()?).ok());
        match canonical {
            _ if page.says_noindex(agent) => Self::Refused,
            Some(url) if url.as_str() != record.url => Self::CopyOf(url),
            _ => Self::Wanted,
        }
    }

    /// A copy is listed unless the job has an original that is, so that pages which name each other are not all lost.
    pub(super) async fn gets_listed(
        self,
        services: &Services,
        records: &RecordReader<'_>,
    ) -> Result<bool, Fault> {
        let mut url = match self {
            Self::Wanted => return Ok(true),
            Self::Refused => return Ok(false),
            Self::CopyOf(url) => url,
        };
        for _ in 0..MOST_HOPS {
            let Some(record) = records.find(&url).await? else { break };
            let next = match &record.location {
                Some(target) => target.parse().ok().map(Self::CopyOf),
                None if record.is_page() => {
                    let agent = services.settings.agent.clone();
                    let judge = move |record: &Record, page: &Document| Self::of(page, record, &agent);
                    stored::glance(services, record, judge).await?
                }
                None => None,
            };
            match next {
                Some(Self::Wanted) => return Ok(false),
                Some(Self::CopyOf(next)) => url = next,
                Some(Self::Refused) | None => break,
            }
        }
        Ok(true)
    }
}
