//! The last step of a URL: its record is written and its links are admitted.

use std::collections::BTreeMap;
use std::time::Duration;

use mosey_frontier::Frontier;
use mosey_frontier::steps::{
    AddLinks, Added, Admission, CacheChange, Candidate, Claim, Parcel, Requeue, Settle, Sifted,
};
use mosey_model::job::Offer;
use mosey_model::record::Record;
use mosey_model::{Fault, JobId, Shard, Ticket};
use serde::Serialize;
use tokio::time::Instant;

use super::links::{CountsAsPage, Links, Redirect};
use super::pile::Link;
use crate::offered::KnownLinks;
use crate::worker::Worker;

/// While the job's earlier links are on their way to the store, or to other shards.
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(200);

/// Longer than a full outbox takes to empty. The URL then goes back, and leaves its place to other work.
const PATIENCE: Duration = Duration::from_secs(150);

pub(crate) struct Settled {
    pub record: Box<Record>,
    pub links: Links,
    pub bytes: u64,
    pub saved_bytes: u64,
    pub offers: Vec<Offer>,
    pub cache: Option<CacheChange>,
}

/// Links that go in one step.
#[derive(Default)]
struct Handful {
    admission: Admission,
    /// The keys in `KnownLinks` of its candidates, and of the links that other shards have or will get.
    keys: Vec<Option<u128>>,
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
        job: &JobId,
        claim: Claim,
        known: &KnownLinks,
    ) -> Result<(), Fault> {
        let Claim { ticket, claimant, cache_key } = claim;
        let Self { record, links, bytes, saved_bytes, offers, cache } = self;
        let Links { mut redirect, mut new, counts_as_page, .. } = links;
        let frontier = &worker.services.frontier;
        let stored = record.warc.as_ref().map(|place| place.file.clone()).zip(cache_key);
        let mut settle = Settle {
            bytes,
            saved_bytes,
            offers,
            cache,
            stored,
            is_page: record.is_page() && counts_as_page == CountsAsPage::Yes,
            ..Settle::new(ticket.clone(), Some(claimant.clone()), &record)
        };
        if record.is_page() && record.detail.is_some() && record.partial.is_none() {
            settle.line = line_of_whole_page(&record);
        }
        let give_back = Requeue { ticket: ticket.clone(), claimant: Some(claimant), retry: None };
        let last = loop {
            let links = match new.take_some().await {
                Ok(links) => links,
                Err(failure) => {
                    worker.fitness.note(&failure);
                    return frontier.insist(give_back).await;
                }
            };
            if record.is_page() && counts_as_page == CountsAsPage::IfAnEntryIsKnown && !settle.is_page {
                settle.is_page = Box::pin(has_known_entry(frontier, job, &links)).await?;
            }
            let handful = Handful::of(
                frontier,
                job,
                ticket.shard(),
                links,
                redirect.take().map(|boxed| *boxed),
                known.follows_a_restart,
            )
            .await?;
            if new.is_empty() {
                break handful;
            }
            settle.epoch = Some(known.epoch);
            match Box::pin(send_ahead(frontier, &ticket, handful.admission)).await? {
                Added::Taken(out_of_scope) => known.remember(&handful.keys, &out_of_scope),
                Added::Stale => break Handful::default(),
                // With its links lost, it is better skipped: a `retry` then asks for it again.
                Added::Closed | Added::Later => return frontier.insist(give_back).await,
            }
        };
        if let Some(out_of_scope) = frontier.insist(Settle { links: last.admission, ..settle }).await? {
            known.remember(&last.keys, &out_of_scope);
        }
        Ok(())
    }
}

impl Handful {
    /// `own` is the page's shard. Links for the others go as parcels, unless those have them or would refuse them.
    async fn of(
        frontier: &Frontier,
        job: &JobId,
        own: Shard,
        links: Vec<Link>,
        redirect: Option<Redirect>,
        follows_a_restart: bool,
    ) -> Result<Self, Fault> {
        let layout = frontier.layout().await?;
        let is_own = |candidate: &Candidate| layout.shard_of(&candidate.domain) == own;
        let (here, elsewhere): (Vec<_>, Vec<_>) =
            links.into_iter().partition(|(_, candidate)| is_own(candidate));
        let (keys, candidates) = here.into_iter().unzip();
        let mut handful = Self { admission: Admission { candidates, ..Admission::default() }, keys };
        match redirect {
            Some(Redirect { anchors, target }) if is_own(&target) => {
                handful.admission.candidates.push(target);
                handful.keys.push(None);
                (handful.admission.anchors, handful.admission.is_redirect) = (anchors, true);
            }
            Some(Redirect { anchors, target }) => {
                let parcel = Parcel { anchors, is_redirect: true, links: vec![(target.task, target.needs)] };
                handful.admission.parcels.push((layout.shard_of(&target.domain), parcel.pack()));
            }
            None => {}
        }
        if elsewhere.is_empty() {
            return Ok(handful);
        }
        let candidates: Vec<_> = elsewhere.iter().map(|(_, candidate)| candidate).collect();
        let sifted = Box::pin(frontier.sift(job, &candidates, false)).await?;
        let mut parcels = BTreeMap::<Shard, (Parcel, usize)>::new();
        for ((key, link), Sifted { is_in_scope, is_seen, known_since }) in elsewhere.into_iter().zip(sifted) {
            handful.keys.extend(is_in_scope.then_some(key));
            if is_in_scope && (!is_seen || follows_a_restart) && known_since < Some(link.changed) {
                let shard = layout.shard_of(&link.domain);
                let (parcel, bytes) = parcels.entry(shard).or_default();
                *bytes += link.bytes();
                parcel.links.push((link.task, link.needs));
                if *bytes >= Parcel::MOST_BYTES {
                    handful.admission.parcels.push((shard, parcel.pack()));
                    parcels.remove(&shard);
                }
            }
        }
        handful
            .admission
            .parcels
            .extend(parcels.into_iter().map(|(shard, (parcel, _))| (shard, parcel.pack())));
        Ok(handful)
    }
}

/// `Later` only once it has run out of patience.
async fn send_ahead(frontier: &Frontier, ticket: &Ticket, links: Admission) -> Result<Added, Fault> {
    let add = |links| frontier.insist(AddLinks { ticket: ticket.clone(), links });
    let mut added = add(links.clone()).await?;
    while added == Added::Later {
        let began = Instant::now();
        // With no links, since many pages may be waiting.
        while added == Added::Later {
            if began.elapsed() > PATIENCE {
                return Ok(added);
            }
            tokio::time::sleep(ASK_AGAIN_AFTER.mul_f64(0.5 + fastrand::f64())).await;
            added = add(Admission::default()).await?;
        }
        added = add(links.clone()).await?;
    }
    Ok(added)
}

async fn has_known_entry(frontier: &Frontier, job: &JobId, links: &[Link]) -> Result<bool, Fault> {
    let entries: Vec<_> = links.iter().filter(|(key, _)| key.is_none()).map(|(_, entry)| entry).collect();
    Ok(frontier.sift(job, &entries, true).await?.iter().any(|entry| entry.known_since.is_some()))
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
