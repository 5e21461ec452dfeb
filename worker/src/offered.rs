//! The links that this worker has offered to their jobs. Most of a page's links are its site's navigation, which
//! need not go to the frontier again.

use std::hash::Hash;
use std::sync::Arc;

use mosey_frontier::steps::{Claimed, OutOfScope};
use mosey_model::task::Role;
use mosey_model::{Shard, Time};
use quick_cache::sync::Cache;
use siphasher::sip128::{Hasher128, SipHasher13};
use url::Url;

pub(crate) struct Offered {
    answers: Cache<u128, Answer>,
    hasher: SipHasher13,
}

#[derive(Clone, Copy, PartialEq)]
enum Answer {
    InScope,
    /// Until that shard has another widening: a seed's redirect may yet bring the link in.
    OutOfScope(Shard, u32),
}

/// What holds of them for one claim.
#[derive(Clone)]
pub(crate) struct KnownLinks {
    offered: Arc<Offered>,
    /// It has had the job, its round and the epoch, so a restart of Redis makes every link new again.
    hasher: SipHasher13,
    /// `None` once the scope is known to be wider than the claim said.
    out_of_scope: Option<Answer>,
    /// These two are the claim's, and say how far what the frontier has taken can be relied on.
    pub epoch: Time,
    pub follows_a_restart: bool,
}

impl Offered {
    pub(crate) fn new() -> Arc<Self> {
        let hasher = SipHasher13::new_with_keys(fastrand::u64(..), fastrand::u64(..));
        Arc::new(Self { answers: Cache::new(200_000), hasher })
    }

    pub(crate) fn for_claim(self: &Arc<Self>, shard: Shard, claimed: &Claimed) -> KnownLinks {
        let Claimed { job, round, epoch, widenings, .. } = claimed;
        let mut hasher = self.hasher;
        (job, round, epoch).hash(&mut hasher);
        KnownLinks {
            offered: self.clone(),
            hasher,
            out_of_scope: Some(Answer::OutOfScope(shard, *widenings as u32)),
            epoch: *epoch,
            follows_a_restart: claimed.follows_a_restart(),
        }
    }
}

impl KnownLinks {
    /// For a page that itself adds to the scope.
    pub(crate) fn widened(&self) -> Self {
        Self { out_of_scope: None, ..self.clone() }
    }

    /// `None` if offering the URL would change nothing. Its role is part of the key: a link that a limit has turned
    /// away may yet be wanted as an asset.
    pub(crate) fn key_if_new(&self, url: &Url, role: Role) -> Option<u128> {
        let mut hasher = self.hasher;
        (url, role as u8).hash(&mut hasher);
        let is_known = |answer| answer == Answer::InScope || Some(answer) == self.out_of_scope;
        Some(hasher.finish128().as_u128()).filter(|key| !self.offered.answers.get(key).is_some_and(is_known))
    }

    /// `out_of_scope` has positions in `keys`, and is from the claim's own shard.
    pub(crate) fn remember(&self, keys: &[Option<u128>], out_of_scope: &OutOfScope) {
        for (position, key) in keys.iter().enumerate() {
            let is_out = out_of_scope.binary_search(&position).is_ok();
            let answer = if is_out { self.out_of_scope } else { Some(Answer::InScope) };
            key.zip(answer).inspect(|(key, answer)| self.offered.answers.insert(*key, *answer));
        }
    }
}

#[cfg(test)]
mod tests {
    use mosey_model::task::PackedTask;
    use mosey_model::{Domain, JobId, Origin};

    use super::*;

    #[test]
    fn a_link_out_of_scope_is_offered_again_once_the_scope_may_be_wider() {
        let offered = Offered::new();
        let urls: [Url; 2] = ["http://in.test/", "http://out.test/"].map(|url| url.parse().unwrap());
        let claim = |epoch, shard, widenings| {
            let claimed = Claimed {
                epoch: Time(epoch),
                now: Time(epoch),
                widenings,
                job: JobId::external(),
                domain: Domain::of(&urls[0]),
                task: PackedTask(String::new()),
                origin: Origin::of(&urls[0]),
                robots: None,
                round: 0,
                cached: None,
                token_in: Default::default(),
            };
            offered.for_claim(Shard(shard), &claimed)
        };
        let keys = |known: KnownLinks| urls.each_ref().map(|url| known.key_if_new(url, Role::Link));
        let are_new = |known| keys(known).map(|key| key.is_some());
        claim(0, 1, 7).remember(&keys(claim(0, 1, 7)), &vec![1]);

        assert_eq!(are_new(claim(0, 1, 7)), [false, false]);
        assert_eq!(are_new(claim(0, 1, 8)), [false, true]);
        assert_eq!(are_new(claim(0, 1, 7).widened()), [false, true]);
        assert_eq!(are_new(claim(0, 2, 7)), [false, true], "another shard counts for itself");
        assert_eq!(are_new(claim(1, 1, 7)), [true, true], "Redis has restarted");
    }
}
