//! The workers' places are one figure for the fleet. Each dispatch learns what the other shards have of them.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use mosey_frontier::limits::{CHUNK, SILENCE};
use mosey_frontier::steps::{Elsewhere, PlaceUsage};
use mosey_model::Shard;
use tokio::time::Instant;

#[derive(Default)]
pub(super) struct Places(Mutex<HashMap<Shard, Known>>);

#[derive(Default)]
struct Known {
    usage: PlaceUsage,
    heard: Option<Instant>,
    /// The most that a dispatch which is under way may take.
    reserved: u32,
}

impl Places {
    fn shards(&self) -> MutexGuard<'_, HashMap<Shard, Known>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Before a dispatch.
    pub(super) fn reserve(&self, shard: Shard) -> Elsewhere {
        let mut shards = self.shards();
        let capacity =
            shards.values().max_by_key(|known| known.heard).map_or(0, |known| known.usage.capacity);
        let taken: u64 = shards.values().map(|known| known.usage.tickets + u64::from(known.reserved)).sum();
        let most = (capacity.saturating_sub(taken) / 2).clamp(1, CHUNK.into()) as u32;
        shards.entry(shard).or_default().reserved = most;
        let mut elsewhere = Elsewhere { tickets: 0, held: HashMap::new(), most };
        for (_, Known { usage, heard, .. }) in shards.iter().filter(|(other, _)| **other != shard) {
            // The tickets of a shard that is down stay in the workers, but they count against nobody's share.
            elsewhere.tickets += usage.tickets;
            for (name, count) in usage.held.iter().filter(|_| heard.is_some_and(|at| at.elapsed() < SILENCE))
            {
                *elsewhere.held.entry(name.clone()).or_default() += count;
            }
        }
        elsewhere
    }

    /// After it, with what it has said, if anything.
    pub(super) fn note(&self, shard: Shard, usage: Option<PlaceUsage>) {
        let mut shards = self.shards();
        let known = shards.entry(shard).or_default();
        known.reserved = 0;
        if let Some(usage) = usage {
            (known.usage, known.heard) = (usage, Some(Instant::now()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dispatches_that_run_at_once_cannot_take_more_than_is_free() {
        let places = Places::default();
        let usage = PlaceUsage {
            capacity: 1000,
            tickets: 700,
            held: vec![("share".into(), 700)],
            has_waiters: false,
        };
        places.note(Shard(1), Some(usage));

        let reserved: Vec<_> = (2..=8).map(|shard| places.reserve(Shard(shard))).collect();

        assert!((250..=300).contains(&reserved.iter().map(|elsewhere| elsewhere.most).sum::<u32>()));
        assert_eq!((reserved[0].tickets, reserved[0].held["share"]), (700, 700));
        assert_eq!(places.reserve(Shard(1)).tickets, 0);
    }
}
