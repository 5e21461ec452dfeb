//! What the tests stand on.
//!
//! - [`lab`] and [`fleet`] drive the `mosey` binary; [`records`] reads what it exports.
//! - [`origin`] is the site being crawled, and [`judge`] holds its log against a budget.
//! - [`servers`] are the Redis and RabbitMQ that tests share. A test that breaks one starts its own
//!   ([`redis`], [`cluster`], [`rabbitmq`]) or puts a [`proxy`] in front.
//! - [`forward`] runs the proxies that a crawl goes through.
//! - [`process`] and [`scratch`] see to it that nothing outlives the test binary.

pub(crate) mod amqp;
pub(crate) mod archive;
pub(crate) mod clock;
pub(crate) mod cluster;
pub(crate) mod fleet;
pub(crate) mod forward;
pub(crate) mod http;
pub(crate) mod judge;
pub(crate) mod lab;
pub(crate) mod modes;
pub(crate) mod nginx;
pub(crate) mod origin;
pub(crate) mod ports;
pub(crate) mod process;
pub(crate) mod proxy;
pub(crate) mod rabbitmq;
pub(crate) mod records;
pub(crate) mod redis;
pub(crate) mod scratch;
pub(crate) mod servers;
pub(crate) mod settings;
pub(crate) mod shop;
pub(crate) mod turns;

/// What nearly every test needs.
pub(crate) mod prelude {
    pub(crate) use rustix::process::Signal;
    pub(crate) use serde_json::{Value, json};

    pub(crate) use super::clock::{PATIENCE, hold, now, wait_until};
    pub(crate) use super::fleet::Fleet;
    pub(crate) use super::judge::{
        achieved_rate, assert_between, assert_rate, assert_within_budget, between, peak_concurrency,
    };
    pub(crate) use super::lab::{CONTACT, Lab};
    pub(crate) use super::modes::in_both_modes;
    pub(crate) use super::origin::{A, B, C, FOREVER, Hit, Origin, Reply};
    pub(crate) use super::records::{assert_all_fetched, record_of, tally};
    pub(crate) use super::turns;
}
