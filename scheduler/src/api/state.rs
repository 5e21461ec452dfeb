//! What all requests share.

use std::sync::Arc;
use std::time::Duration;

use mosey_model::Fault;
use mosey_runtime::Services;
use tokio::sync::{Semaphore, watch};

use super::jwt::Issuer;
use super::notices::Notices;
use super::sole_user::SoleUser;

const DURABILITY_EVERY: Duration = Duration::from_secs(2);

pub(super) struct ApiState {
    pub services: Services,
    pub issuer: Option<Arc<Issuer>>,
    pub notices: Notices,
    /// Set in `serve`.
    pub sole_user: Option<SoleUser>,
    /// Jobs whose patterns and URLs are being compiled, which a dropped connection does not stop.
    pub compiling: Arc<Semaphore>,
    /// Jobs that Redis did not answer for, whose seeds are kept in case it makes them. Any others lapse.
    pub in_doubt: Arc<Semaphore>,
    /// Whole jobs that are being exported, each on a thread and into a temporary folder.
    pub exporting: Arc<Semaphore>,
    /// Set while Redis is set up so that it may lose a new job.
    pub objection: watch::Receiver<Option<String>>,
}

/// A Redis that restarts loses the settings that are not in its file.
pub(super) fn watch_durability(services: Services) -> watch::Receiver<Option<String>> {
    let (sender, objection) = watch::channel(None);
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(DURABILITY_EVERY).await;
            let objection = match services.check_durability().await {
                Ok(()) => None,
                Err(Fault::Fatal(why)) => Some(why),
                Err(Fault::Unavailable(_)) => continue,
            };
            if let (None, Some(why)) = (sender.send_replace(objection.clone()), objection) {
                tracing::error!("the API takes no new jobs: {why}");
            }
        }
    });
    objection
}
