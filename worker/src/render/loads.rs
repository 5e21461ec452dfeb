//! What a rendered page has loaded, for a job that keeps its assets.
//!
//! A site's pages share their files, so those become assets of the job, each with one record. Any other answer
//! is the page's own, and is stored behind it.

use mosey_frontier::Outage;
use mosey_model::{Domain, Fault, Time};
use mosey_store::{Spool, Store};
use url::Url;

use crate::rendering::Rendering;
use crate::reply::Reply;

const MOST_BYTES: u64 = 32 << 20;

#[derive(Default)]
pub(super) struct Loads {
    pub files: Vec<Url>,
    /// Each with whose it is, and when it was asked for.
    members: Vec<(Spool, Domain, Time)>,
    bytes: u64,
}

impl Loads {
    pub(super) fn add(&mut self, member: Spool, reply: &Reply) {
        self.bytes += reply.length;
        self.members
            .extend((self.bytes <= MOST_BYTES).then(|| (member, Domain::of(&reply.url), reply.asked_at)));
    }

    pub(super) async fn add_to(self, rendering: &mut Rendering, store: &Store) -> Result<(), Fault> {
        let note =
            || format!("only the first {} MiB of what its scripts loaded were stored", MOST_BYTES >> 20);
        rendering.notes.extend((self.bytes > MOST_BYTES).then(note));
        rendering.files = self.files;
        for (member, domain, asked) in self.members {
            let purges = Outage::of("the store to say what is purged").outlast(|| store.purges()).await?;
            rendering.loaded.extend((!purges.covers(&domain, asked)).then_some(member));
        }
        Ok(())
    }
}
