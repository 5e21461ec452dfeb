//! The last step of a URL: its record is written and its links are admitted.

use mosey_frontier::steps::{
    AddLinks, Admission, CacheChange, Candidate, Claim, OutOfScope, Scale, Settle, Sift,
};
use mosey_frontier::{BATCH_WEIGHT, Frontier};
use mosey_model::job::Offer;
use mosey_model::record::Record;
use mosey_model::{Fault, Time};
use serde::Serialize;

use super::links::{CountsAsPage, Links};
use crate::jobs::Admitted;

pub(crate) struct Settled {
    pub record: Box<Record>,
    pub links: Links,
    pub bytes: u64,
    pub saved_bytes: u64,
    pub offers: Vec<Offer>,
    pub cache: Option<CacheChange>,
}

impl Settled {
    pub(crate) fn of(record: Record) -> Self {
        Self {
            record: Box::new(record),
            links: Links::default(),
            bytes: 0,
            saved_bytes: 0,
            offers: Vec::new(),
            cache: None,
        }
    }

    /// Sends ahead the links that would make the step too heavy.
    pub(crate) async fn send(
        self,
        frontier: &Frontier,
        admitted: &Admitted,
        Claim { ticket, claimant, cache_key }: Claim,
        epoch: Time,
    ) -> Result<(), Fault> {
        let Self { record, links, bytes, saved_bytes, offers, cache } = self;
        let is_page = record.is_page() && counts_as_page(frontier, &links).await?;
        let Links { mut anchors, new, .. } = links;
        let stored = record.warc.as_ref().map(|place| place.file.clone()).zip(cache_key);
        let mut settle = Settle {
            bytes,
            saved_bytes,
            offers,
            cache,
            stored,
            is_page,
            ..Settle::new(ticket, Some(claimant), &record)
        };
        if record.is_page() && record.detail.is_some() && record.partial.is_none() {
            settle.line = line_of_whole_page(&record);
        }
        let mut new = new.into_iter().peekable();
        let remember = |keys: &[_], reply: Option<OutOfScope>| admitted.remember(keys, reply);
        loop {
            let mut links = Admission { anchors: std::mem::take(&mut anchors), ..Admission::default() };
            let mut keys = Vec::new();
            let mut scale = Scale::default();
            while let Some((key, candidate)) = new.next_if(|_| scale.weight() < BATCH_WEIGHT) {
                scale.add(&candidate);
                keys.push(key);
                links.candidates.push(candidate);
            }
            if new.peek().is_none() {
                remember(&keys, frontier.insist(Settle { links, ..settle }).await?);
                return Ok(());
            }
            settle.epoch = Some(epoch);
            remember(&keys, frontier.insist(AddLinks { ticket: settle.ticket.clone(), links }).await?);
        }
    }
}

async fn counts_as_page(frontier: &Frontier, links: &Links) -> Result<bool, Fault> {
    let job = match &links.counts_as_page {
        CountsAsPage::Yes => return Ok(true),
        CountsAsPage::No => return Ok(false),
        CountsAsPage::IfAnEntryIsKnown(job) => job,
    };
    for links in links.new.chunks(BATCH_WEIGHT / 2) {
        let entries = links.iter().filter(|(key, _)| key.is_none());
        // With no scope to meet, `Sift` drops only those that are known.
        let candidates: Vec<_> =
            entries.map(|(_, entry)| Candidate { needs: Vec::new(), ..entry.clone() }).collect();
        let offered = candidates.len();
        if Box::pin(frontier.insist(Sift { job: job.clone(), candidates })).await?.len() < offered {
            return Ok(true);
        }
    }
    Ok(false)
}

/// With `"partial": null`. Stores hold records from before that field, in which only `detail` hints at a
/// missing part, so a reader doubts a page that has a `detail` and does not say that it is whole.
fn line_of_whole_page(record: &Record) -> String {
    #[derive(Serialize)]
    struct Whole<'a> {
        #[serde(flatten)]
        record: &'a Record,
        partial: (),
    }
    serde_json::to_string(&Whole { record, partial: () }).expect("a record is plain data")
}
