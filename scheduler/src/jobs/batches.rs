//! Divides what a job is given between its shards.

use std::collections::BTreeMap;

use mosey_frontier::BATCH_WEIGHT;
use mosey_frontier::steps::{Admission, Candidate, Scale};
use mosey_model::Shard;

/// What each shard is to be given, in batches.
#[derive(Default)]
pub(crate) struct Batches(pub(super) BTreeMap<Shard, Vec<(Admission, Scale)>>);

impl Batches {
    /// The shard's last batch, which has room.
    pub(super) fn batch(&mut self, shard: Shard) -> &mut (Admission, Scale) {
        let batches = self.0.entry(shard).or_default();
        if batches.last().is_none_or(|(batch, scale)| scale.weight() + batch.seen.len() / 2 >= BATCH_WEIGHT) {
            batches.push(Default::default());
        }
        batches.last_mut().expect("it has one")
    }

    pub(crate) fn to(&mut self, shard: Shard) -> &mut Admission {
        &mut self.batch(shard).0
    }
}

/// A job's `max_pages`, while its list is read.
pub(super) struct PageLimit {
    pub most: u64,
    /// At least. Seeds that were repeats leave more.
    pub left: u64,
    pub is_reached: bool,
}

impl PageLimit {
    /// Seeds go out only as far as they are sure to fit, so that the top of the list is what counts.
    pub(super) fn lets_pass(&mut self, seed: &Candidate) -> bool {
        let passes = seed.is_uncounted || self.is_reached || self.left > 0;
        self.left = self.left.saturating_sub(u64::from(!seed.is_uncounted));
        passes
    }
}
