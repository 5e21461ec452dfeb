//! The delay arithmetic. This is the only use of the `backoff` crate, which is unmaintained.

use std::time::Duration;

use backoff::ExponentialBackoffBuilder;
use backoff::backoff::Backoff as _;

use crate::retry_policy::Backoff;

/// After failure `n` (from 1): between half and all of min(cap, base × 2^(n-1)), as `jitter` goes
/// from 0 to 1.
pub(crate) fn after_failure(n: u32, Backoff { base, cap, .. }: Backoff, jitter: f64) -> Duration {
    let mut steps = ExponentialBackoffBuilder::new()
        .with_initial_interval(base.min(cap))
        .with_multiplier(2.0)
        .with_max_interval(cap)
        .with_randomization_factor(0.0)
        .with_max_elapsed_time(None)
        .build();
    let full = (0..n.clamp(1, 64)).filter_map(|_| steps.next_backoff()).last().unwrap_or(cap);
    full.min(cap).mul_f64(0.5 + jitter / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delay_is_between_half_and_all_of_the_capped_doubling() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let base = Duration::from_millis(random.u64(0..100_000));
            let cap = Duration::from_millis(random.u64(0..4_000_000));
            let n = random.u32(1..100);
            let backoff = Backoff { base, cap, attempts: 1 };
            let full = (base.as_secs_f64() * 2f64.powi(n as i32 - 1)).min(cap.as_secs_f64());
            let jitter = random.f64();
            let delay = after_failure(n, backoff, jitter).as_secs_f64();
            assert!((delay - full * (0.5 + jitter / 2.0)).abs() < 1e-6, "{backoff:?} failure {n}: {delay}");
        }
    }
}
