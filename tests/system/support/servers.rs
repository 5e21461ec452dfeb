//! The Redis and RabbitMQ that tests share, each in a namespace of its own: those that `REDIS_URL`
//! and `AMQP_URL` name, or else private ones, started on first use.
//!
//! Nothing here needs a Tokio runtime or minds one.

use std::env;
use std::sync::OnceLock;

use super::rabbitmq::RabbitMq;
use super::redis::Redis;

pub(crate) fn redis_url() -> String {
    static SERVER: OnceLock<Redis> = OnceLock::new();
    given("REDIS_URL").unwrap_or_else(|| SERVER.get_or_init(Redis::start).url())
}

pub(crate) fn amqp_url() -> String {
    static SERVER: OnceLock<RabbitMq> = OnceLock::new();
    given("AMQP_URL").unwrap_or_else(|| SERVER.get_or_init(RabbitMq::start).url())
}

/// For the fleets of tests that name no number themselves.
pub(crate) fn shards() -> Option<u16> {
    given("TEST_SHARDS").map(|count| count.parse().unwrap())
}

pub(crate) fn fresh_namespace() -> String {
    format!("test-{:012x}", fastrand::u64(..1 << 48))
}

fn given(variable: &str) -> Option<String> {
    env::var(variable).ok().filter(|url| !url.is_empty())
}
