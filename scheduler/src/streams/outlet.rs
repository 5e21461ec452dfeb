//! The results exchange. All of a scheduler's feeds share one connection to it.

use std::sync::Arc;
use std::time::Duration;

use mosey_model::Fault;
use mosey_runtime::Services;
use mosey_runtime::queue::{Outgoing, StreamBroker};
use mosey_runtime::settings::Settings;
use tokio::sync::Mutex;

const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub(super) struct Outlet {
    settings: Arc<Settings>,
    broker: Mutex<Option<Arc<StreamBroker>>>,
}

impl Outlet {
    pub(super) fn new(services: &Services) -> Self {
        Self { settings: services.settings.clone(), broker: Mutex::new(None) }
    }

    /// Returns once every queue has taken them. It waits for one that is full.
    pub(super) async fn publish(&self, mut results: Vec<Outgoing>) -> Result<(), Fault> {
        let mut pause = Duration::from_millis(100);
        while !results.is_empty() {
            let broker = self.broker().await?;
            results = match broker.publish(results).await {
                Ok(refused) => refused,
                Err(fault) => {
                    self.broker.lock().await.take_if(|known| Arc::ptr_eq(known, &broker));
                    broker.close().await;
                    return Err(fault);
                }
            };
            if !results.is_empty() {
                tokio::time::sleep(pause).await;
                pause = LONGEST_PAUSE.min(2 * pause);
            }
        }
        Ok(())
    }

    async fn broker(&self) -> Result<Arc<StreamBroker>, Fault> {
        let mut broker = self.broker.lock().await;
        if let Some(broker) = &*broker {
            return Ok(broker.clone());
        }
        let address =
            self.settings.amqp.as_ref().ok_or_else(|| Fault::Fatal("only a fleet publishes".into()))?;
        Ok(broker.insert(Arc::new(StreamBroker::open(address, &self.settings.namespace).await?)).clone())
    }
}
