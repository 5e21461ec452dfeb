//! Brings together the seeds of one domain. The frontier's cost is mostly for each domain in a batch, so a
//! shuffled list of many domains would otherwise go in several times slower.
//!
//! Seeds wait in buckets, by their domain, for as long as the frontier is behind the reader. The buckets are
//! emptied in turn, which gives each twice as long to fill as one buffer of that size would have.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};

use mosey_model::Domain;
use mosey_model::task::{PackedTask, Task};

const BUCKETS: usize = 512;
const MOST_BYTES: usize = 44 << 20;
/// Seeds that are given out at once.
const HANDFUL: usize = 1000;

pub(crate) struct SeedBuffer {
    buckets: Vec<VecDeque<Waiting>>,
    next: usize,
    bytes: usize,
    /// Seeds that have been put in.
    count: u64,
    hasher: Option<RandomState>,
}

/// A seed as it waits for the buckets. Unpacked, a wide row would take ten times the room.
pub(crate) struct Unsorted {
    domain: Domain,
    task: PackedTask,
}

impl From<Task> for Unsorted {
    fn from(task: Task) -> Self {
        Self { domain: Domain::of(&task.url), task: task.pack() }
    }
}

struct Waiting {
    number: u64,
    domain: u64,
    task: PackedTask,
}

impl Waiting {
    /// With the slack of its bucket and of the allocator.
    fn bytes(&self) -> usize {
        self.task.bytes() + 2 * size_of::<Self>()
    }
}

impl SeedBuffer {
    /// A domain's own seeds always keep their order.
    pub(crate) fn new(keeps_order: bool) -> Self {
        let buckets = std::iter::repeat_with(VecDeque::new).take(BUCKETS).collect();
        Self { buckets, next: 0, bytes: 0, count: 0, hasher: (!keeps_order).then(RandomState::new) }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    pub(crate) fn has_room(&self) -> bool {
        self.bytes < MOST_BYTES
    }

    pub(crate) fn put(&mut self, seed: &Unsorted) {
        let domain = self.hasher.as_ref().map_or(0, |hasher| hasher.hash_one(&seed.domain));
        // A clone has no spare capacity.
        let waiting = Waiting { number: self.count, domain, task: seed.task.clone() };
        (self.count, self.bytes) = (self.count + 1, self.bytes + waiting.bytes());
        self.buckets[domain as usize % BUCKETS].push_back(waiting);
    }

    pub(crate) fn take(&mut self) -> impl Iterator<Item = PackedTask> + use<> {
        let mut taken = Vec::new();
        for _ in 0..BUCKETS {
            let bucket = &mut self.buckets[self.next];
            taken.extend(bucket.drain(..bucket.len().min(4 * HANDFUL)));
            bucket.shrink_to(2 * bucket.len());
            self.next = (self.next + 1) % BUCKETS;
            if taken.len() >= HANDFUL {
                break;
            }
        }
        self.bytes -= taken.iter().map(Waiting::bytes).sum::<usize>();
        taken.sort_by_key(|waiting| waiting.domain);
        taken.into_iter().map(|waiting| waiting.task)
    }

    /// How many of the first seeds have all been taken.
    pub(crate) fn first_taken(&self) -> u64 {
        self.buckets.iter().filter_map(|bucket| Some(bucket.front()?.number)).min().unwrap_or(self.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of domains and numbers, with a handful taken for each two that are put in.
    fn through_buffer(keeps_order: bool) -> Vec<(String, u64)> {
        let mut buffer = SeedBuffer::new(keeps_order);
        let mut random = fastrand::Rng::with_seed(1);
        let mut taken = Vec::new();
        let mut numbers = 0..20 * HANDFUL;
        while !(numbers.is_empty() && buffer.is_empty()) {
            for number in numbers.by_ref().take(2 * HANDFUL) {
                let url = format!("http://{}.d{}.test/{number}", random.lowercase(), random.u32(..3000));
                buffer.put(&Task::seed(url.parse().unwrap()).into());
            }
            let parts =
                |task: Task| (Domain::of(&task.url).to_string(), task.url.path()[1..].parse().unwrap());
            taken.extend(buffer.take().map(|task| parts(task.unpack().unwrap())));
            let first = buffer.first_taken();
            assert_eq!(taken.iter().filter(|(_, number)| *number < first).count() as u64, first);
        }
        assert_eq!(buffer.first_taken(), taken.len() as u64);
        taken
    }

    #[test]
    fn each_seed_comes_once_in_its_domains_order_and_mostly_beside_another_of_its_domain() {
        let mut taken = through_buffer(false);
        assert!(taken.chunk_by(|a, b| a.0 == b.0).count() < taken.len() / 2);
        taken.sort_by(|a, b| a.0.cmp(&b.0));
        assert!(taken.len() == 20 * HANDFUL && taken.is_sorted_by(|a, b| a < b));
    }

    #[test]
    fn the_lists_own_order_can_be_kept() {
        assert!(through_buffer(true).into_iter().map(|(_, number)| number).eq(0..20 * HANDFUL as u64));
    }
}
