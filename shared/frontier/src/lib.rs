//! Internal to mosey, with no stable API: jobs, their waiting URLs, and each domain's budget.
//!
//! Callers hold a [`Frontier`] and run [`steps`] on it. Steps that arrive together go in `batches`, each one
//! script in `redis` or one transaction in `sqlite`. The two back ends mirror each other, but for what only a fleet needs, and
//! hold only state transitions and the bucket: policy is computed by the caller and passed in. A step
//! touches one shard, and `across` has what takes several.
#![doc(hidden)]

mod across;
mod backend;
mod batches;
mod clock;
mod frontier;
pub mod limits;
mod outage;
mod redis;
mod sqlite;
pub mod steps;

pub use crate::across::in_each;
pub use crate::backend::{BATCH_WEIGHT, Wake};
pub use crate::clock::{Clock, new_job_id};
pub use crate::frontier::{Frontier, NewLayout};
pub use crate::outage::Outage;
pub use crate::redis::address::RedisAddress;
pub use crate::redis::tags::hash_tag;
