//! Why a page was not rendered.

use mosey_model::Fault;
use mosey_model::failure::{Failure, Kind};
use mosey_model::record::Reason;

use super::browser::Lost;

pub(crate) enum Unrendered {
    Failed(Failure),
    /// Its job or its worker is stopping, or its ticket is to wait in the frontier.
    Withdrawn,
    /// The frontier or the store has failed for good.
    Fault(Fault),
}

impl From<Lost> for Unrendered {
    fn from(Lost(why): Lost) -> Self {
        Self::Failed(Failure::new(Kind::Transient, Reason::Render, why))
    }
}

pub(super) fn timed_out(why: &str) -> Unrendered {
    Unrendered::Failed(Failure::new(
        Kind::Transient,
        Reason::Timeout,
        format!("{why} within `browser.timeout`"),
    ))
}
