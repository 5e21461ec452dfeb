//! Internal to mosey, with no stable API: its vocabulary and its rules. It has no I/O and no clock.
//!
//! - What is crawled: [`Domain`], [`Origin`], [`job`], [`task`], [`record`], [`scope`], [`link_filter`], [`headers`],
//!   [`cookies`].
//! - What a site may be sent: [`budget`], [`plan`], [`hours`], [`orders`], the address [`guard`].
//! - What follows from an answer: [`failure`], [`retry`] by the [`retry_policy`], [`report`], [`journal`].
//! - The API's [`keys`] and [`quota`], and what must not be shown: [`secret`], [`redact`].
#![doc(hidden)]
#![forbid(clippy::disallowed_methods, clippy::disallowed_types, clippy::disallowed_macros)]

pub mod budget;
pub mod cookies;
mod delay;
pub mod failure;
pub mod fault;
pub mod guard;
pub mod headers;
pub mod hours;
mod ids;
pub mod job;
pub mod journal;
pub mod keys;
pub mod link_filter;
pub mod orders;
pub mod plan;
pub mod quota;
pub mod record;
pub mod redact;
pub mod report;
pub mod retry;
pub mod retry_policy;
pub mod scope;
pub mod secret;
mod shard;
mod site;
pub mod spelling;
pub mod task;
pub mod text;
pub mod time;

pub use crate::fault::Fault;
pub use crate::ids::{JobId, Ticket, Token};
pub use crate::shard::{Layout, Shard};
pub use crate::site::{Domain, LONGEST_URL, Origin, crawlable, is_plausible_host};
pub use crate::time::Time;

/// For `skip_serializing_if`.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
