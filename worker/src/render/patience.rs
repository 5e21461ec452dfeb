//! What a page does when one of its requests has to wait for a permit.

use std::time::Duration;

/// A tab is too dear to hold through a pause.
const SHORT: Duration = Duration::from_secs(60);
const LONGEST: Duration = Duration::from_mins(10);
/// Another shard's outage is waited out only if it is as short as a failover.
pub(super) const FAILOVER: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Patience {
    Waits,
    /// Its ticket waits in the frontier instead.
    Withdraws,
    GoesWithout,
}

/// `own_attempts` are the page's so far, if the request is to its own domain.
pub(super) fn patience(wait: Duration, waited: Duration, own_attempts: Option<u32>) -> Patience {
    match own_attempts {
        // Only once: the wait may be the budget's own pace, which is the same at every attempt.
        Some(..=1) if wait > SHORT => Patience::Withdraws,
        None if wait > SHORT => Patience::GoesWithout,
        _ if waited + wait > LONGEST => Patience::GoesWithout,
        _ => Patience::Waits,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_that_is_always_slow_sends_a_page_back_only_once() {
        let of = |wait, waited, own| patience(Duration::from_secs(wait), Duration::from_secs(waited), own);
        assert_eq!(of(90, 0, Some(1)), Patience::Withdraws);
        assert_eq!([of(90, 0, Some(2)), of(30, 0, Some(1)), of(30, 0, None)], [const { Patience::Waits }; 3]);
        assert_eq!(
            [of(3600, 0, Some(2)), of(90, 0, None), of(1, 600, None)],
            [const { Patience::GoesWithout }; 3]
        );
    }
}
