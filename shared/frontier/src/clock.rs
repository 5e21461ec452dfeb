//! Real time, or virtual time for tests, and the ids that depend on the time.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use mosey_model::{JobId, Time};

/// Where a back end gets the time from.
#[derive(Clone, Debug, Default)]
pub enum Clock {
    /// Redis's `TIME` in a fleet, and the machine's clock in embedded mode.
    #[default]
    Real,
    /// Moves only when told to, so that tests run in virtual time.
    Manual(Arc<AtomicI64>),
}

impl Clock {
    pub(crate) fn manual(&self) -> Option<Time> {
        match self {
            Self::Real => None,
            Self::Manual(now) => Some(Time(now.load(Ordering::Relaxed))),
        }
    }
}

/// It starts with the time by this machine's clock.
pub fn new_job_id() -> JobId {
    JobId::new(uuid::Uuid::now_v7())
}
