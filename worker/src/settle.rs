//! The last step of a URL: its record is written and its links are admitted.

use mosey_shared::frontier::BATCH_WEIGHT;
use mosey_shared::frontier::steps::{AddLinks, Admission, CacheChange, OutOfScope, Scale, Settle};
use mosey_shared::job::Offer;
use mosey_shared::record::Record;
use mosey_shared::{Fault, Ticket, Time, Token};

use crate::Worker;
use crate::links::Links;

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
        worker: &Worker,
        (ticket, claimant): (Ticket, Token),
        epoch: Time,
        cache_key: Option<String>,
    ) -> Result<(), Fault> {
        let Self { record, links: Links { mut anchors, new, .. }, bytes, saved_bytes, offers, cache } = self;
        let stored = record.warc.as_ref().map(|place| place.file.clone()).zip(cache_key);
        let mut settle = Settle {
            bytes,
            saved_bytes,
            offers,
            cache,
            stored,
            ..Settle::new(ticket, Some(claimant), &record)
        };
        let (frontier, mut new) = (&worker.services.frontier, new.into_iter().peekable());
        let remember = |keys: &[_], reply: Option<OutOfScope>| worker.jobs.admitted().remember(keys, reply);
        loop {
            let mut links = Admission { anchors: std::mem::take(&mut anchors), ..Admission::default() };
            let (mut keys, mut scale) = (Vec::new(), Scale::default());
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
