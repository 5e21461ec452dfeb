//! What a frontier promises, in virtual time. Every test runs on Redis and on SQLite, and
//! `comparison` feeds both the same random steps.

/// Makes a test for each back end out of each `fn(Bench)`.
macro_rules! on_both_back_ends {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn on_redis() {
                super::$test(super::Bench::redis());
            }

            #[test]
            fn on_sqlite() {
                super::$test(super::Bench::sqlite());
            }
        }
    )*};
}

mod addresses;
mod batches;
pub(crate) mod bench;
mod browsers;
mod cache;
mod comparison;
mod cookies;
mod database;
mod dispatch;
mod health;
mod jobs;
mod orders;
mod permits;
mod plans;
mod queue;
mod quotas;
mod recovery;
mod simulation;
mod sites;
mod stale;
mod turns;
mod usage;
