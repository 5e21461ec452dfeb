//! Reads the journal into the history.

use std::time::Duration;

use mosey_frontier::Frontier;
use mosey_frontier::steps::ReadJournal;
use mosey_model::Fault;
use tokio::sync::{Mutex, MutexGuard};

use super::history::History;
use crate::service::journal::READ_AT_ONCE;

/// Well within the time that an entry stays in the journal.
const READ_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Feed {
    frontier: Frontier,
    /// Held during a read: a reply that was overtaken would look like a journal that lost entries.
    history: Mutex<History>,
}

impl Feed {
    pub(super) fn new(frontier: Frontier) -> Self {
        Self { frontier, history: Mutex::default() }
    }

    /// The history, after one more read.
    pub(super) async fn read(&self) -> Result<MutexGuard<'_, History>, Fault> {
        let mut history = self.history.lock().await;
        let journal = self.frontier.run(ReadJournal { from: history.next(), count: READ_AT_ONCE }).await?;
        history.absorb(journal);
        Ok(history)
    }

    pub(super) async fn follow(&self) {
        loop {
            // The scheduler's other loops log an outage, and the page's own request reports it.
            let is_behind = self.read().await.is_ok_and(|history| history.is_behind());
            if !is_behind {
                tokio::time::sleep(READ_EVERY).await;
            }
        }
    }
}
