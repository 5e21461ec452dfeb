//! Repeats a quota's refusal for a moment, so that a flood costs Redis next to nothing. Only time makes room
//! in a quota, so Redis would say the same.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use mosey_shared::frontier::steps::{Caller, Decision, Demand, Limit, Ruling};
use quick_cache::sync::Cache;

/// For this long a key that was just revoked, or given a larger tier, may still get its 429.
const LONGEST: Duration = Duration::from_millis(50);

pub(super) struct Echoes {
    refusals: Cache<Question, (Instant, Decision)>,
    hasher: RandomState,
}

/// Stands for all that a decision depends on, which a job's URLs are not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Question(u64);

impl Echoes {
    pub(super) fn new() -> Self {
        Self { refusals: Cache::new(10_000), hasher: RandomState::new() }
    }

    /// `None` with an `Idempotency-Key`, since a replay is admitted whatever the quota.
    pub(super) fn question(
        &self,
        caller: Option<&Caller>,
        address: &str,
        demand: &Demand,
    ) -> Option<Question> {
        let Demand { cost, permits, reopens, job } = demand;
        if job.as_ref().is_some_and(|job| job.once.is_some()) {
            return None;
        }
        let job =
            job.as_ref().map(|job| (job.mode as u8, job.create.rules.priority, job.create.rules.max_pages));
        Some(Question(self.hasher.hash_one((caller, address, cost, permits, reopens, job))))
    }

    pub(super) fn recall(&self, question: Question, now: Instant) -> Option<Decision> {
        self.refusals.get(&question).filter(|(ends, _)| now < *ends).map(|(_, decision)| decision)
    }

    /// `asked` is from before Redis decided, so that no echo outlasts the wait.
    pub(super) fn note(&self, question: Question, asked: Instant, decision: &Decision) {
        if let Ruling::Limited { by: Limit::Quota | Limit::Address, wait } = decision.ruling {
            self.refusals.insert(question, (asked + wait.min(LONGEST), decision.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use mosey_shared::keys;

    use super::*;

    fn question(echoes: &Echoes, key: &str, address: &str, cost: u64) -> Question {
        echoes.question(keys::caller(key).as_ref(), address, &Demand { cost, ..Demand::default() }).unwrap()
    }

    #[test]
    fn only_a_quotas_refusal_is_repeated_and_never_past_its_wait() {
        let ms = Duration::from_millis;
        let is_repeated = |by, wait, after| {
            let (echoes, asked, ruling) =
                (Echoes::new(), Instant::now(), Ruling::Limited { by, wait: ms(wait) });
            let question = question(&echoes, "mosey_a_1", "192.0.2.1", 1);
            echoes.note(question, asked, &Decision { ruling, usage: None, operator: false, acquired: None });
            echoes.recall(question, asked + ms(after)).is_some()
        };
        assert!(is_repeated(Limit::Quota, 1000, 49) && !is_repeated(Limit::Quota, 1000, 50));
        assert!(is_repeated(Limit::Address, 10, 9) && !is_repeated(Limit::Address, 10, 10));
        assert!(!is_repeated(Limit::Concurrency, 1000, 0) && !is_repeated(Limit::Jobs, 1000, 0));
    }

    #[test]
    fn another_key_address_or_cost_is_another_question() {
        let echoes = Echoes::new();
        let first = question(&echoes, "mosey_a_1", "192.0.2.1", 1);
        assert_eq!(question(&echoes, "mosey_a_1", "192.0.2.1", 1), first);
        for (key, address, cost) in
            [("mosey_a_2", "192.0.2.1", 1), ("mosey_a_1", "192.0.2.2", 1), ("mosey_a_1", "192.0.2.1", 0)]
        {
            assert_ne!(question(&echoes, key, address, cost), first);
        }
    }
}
