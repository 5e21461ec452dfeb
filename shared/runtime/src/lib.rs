//! Internal to mosey, with no stable API: what a scheduler and a worker both run on.
//!
//! - [`settings`] choose the [`Services`]: a frontier, a store, and the [`queue`] that hands tickets to workers.
//! - [`member`] keeps a process in its fleet.
//! - [`listener`] serves [`health`] and metrics, and checks operators' keys.
//! - [`telemetry`] sends traces.
#![doc(hidden)]

mod durability;
pub mod health;
pub mod listener;
mod login;
pub mod member;
pub mod queue;
mod services;
pub mod settings;
pub mod telemetry;

use std::sync::LazyLock;

pub use crate::services::Services;

/// Those that this process may use.
pub fn cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}
