//! What Redis and SQLite have to offer.

use std::sync::Arc;

use async_trait::async_trait;
use mosey_model::Fault;

use crate::steps::{StepReply, StepRequest};

/// The most that one batch weighs, which keeps a script to a few milliseconds.
pub const BATCH_WEIGHT: usize = 500;

/// What a scheduler waits for.
#[derive(Clone, Copy)]
pub enum Wake {
    Tickets,
    Chores,
}

#[async_trait]
pub(crate) trait Backend: Send + Sync {
    async fn run(&self, steps: &[Arc<StepRequest>]) -> Result<Vec<StepReply>, Fault>;

    fn batch_weight(&self) -> usize {
        BATCH_WEIGHT
    }

    /// Returns when a step may have made work due. It may also return for no reason.
    async fn changed(&self, topic: Wake);
}
