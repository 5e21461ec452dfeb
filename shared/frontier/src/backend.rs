//! What Redis and SQLite have to offer.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mosey_model::Fault;

use crate::steps::{StepReply, StepRequest};

/// The most that one step should weigh, which keeps a script to a few milliseconds.
pub const BATCH_WEIGHT: usize = 500;

/// What a scheduler waits for.
#[derive(Clone, Copy)]
pub enum Wake {
    Tickets,
    Chores,
}

/// How long a busy lane waits for more steps: the longer, the more it has just run.
#[derive(Clone, Copy)]
pub(crate) struct Linger {
    pub most: Duration,
    pub for_a_step: Duration,
}

#[async_trait]
pub(crate) trait Backend: Send + Sync {
    async fn run(&self, steps: &[Arc<StepRequest>]) -> Result<Vec<StepReply>, Fault>;

    /// The most that one batch weighs.
    fn batch_weight(&self) -> usize;

    /// For the urgent lane, the ordinary one and the API's.
    fn lingers(&self) -> [Linger; 3];

    /// Returns when a step may have made work due. It may also return for no reason.
    async fn changed(&self, topic: Wake);
}
