//! Tests that hold embedded and in a fleet.

/// Makes a test in each mode out of each `fn(&Lab)`, and one more for a fleet with shards.
macro_rules! in_both_modes {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::support::prelude::*;

            fn settings() -> Value {
                json!({ "budget": { "rate": 200 }, "retry": { "transient": { "attempts": 1, "base": "10ms" }, "refused": { "attempts": 1 } } })
            }

            #[test]
            fn embedded() {
                super::$test(&Lab::new(settings()));
            }

            #[test]
            fn in_a_fleet() {
                super::$test(&Fleet::idle(settings()).with(1, 2));
            }

            #[test]
            fn with_shards() {
                let settings = crate::support::settings::merged(settings(), json!({ "shards": 2 }));
                super::$test(&Fleet::idle(settings).with(1, 2));
            }
        }
    )*};
}
pub(crate) use in_both_modes;
