//! A stream, and the state of its queue.

use mosey_model::Fault;
use mosey_model::job::JobName;
use mosey_runtime::Services;
use mosey_runtime::queue::{StreamBroker, queue_of_stream};
use mosey_runtime::settings::Settings;
use mosey_store::standing::Stream;
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct StreamRow {
    name: JobName,
    queue: String,
    /// `None` if RabbitMQ did not answer.
    state: Option<QueueCounts>,
}

#[derive(Serialize)]
struct QueueCounts {
    waiting: u32,
    consumers: u32,
}

/// Connects for the first stream, and stays connected.
#[derive(Default)]
pub(super) struct Queues {
    broker: Option<StreamBroker>,
    /// Spares the other streams the same wait.
    failure: Option<Fault>,
}

pub(super) async fn names(Services { store, settings, .. }: &Services) -> Result<Vec<String>, Fault> {
    if settings.is_fleet() { store.defined::<Stream>(&settings.namespace).await } else { Ok(Vec::new()) }
}

impl StreamRow {
    pub(super) async fn read(
        Services { store, settings, .. }: &Services,
        queues: &mut Queues,
        name: JobName,
    ) -> Result<Option<Self>, Fault> {
        // To count a queue declares it, and one that was deleted with its stream is not to come back.
        if store.definition::<Stream>(&settings.namespace, &name.to_string()).await?.is_none() {
            return Ok(None);
        }
        let state = queues.count(settings, &name).await;
        Ok(Some(Self { queue: queue_of_stream(&settings.namespace, &name), name, state }))
    }
}

impl Queues {
    pub(super) fn failure(&self) -> Option<&Fault> {
        self.failure.as_ref()
    }

    pub(super) fn forget_failure(&mut self) {
        self.failure = None;
    }

    async fn count(&mut self, settings: &Settings, stream: &JobName) -> Option<QueueCounts> {
        let address = settings.amqp.as_ref().filter(|_| self.failure.is_none())?;
        let counted = async {
            let broker = match &mut self.broker {
                Some(broker) => broker,
                none => none.insert(StreamBroker::open(address, &settings.namespace).await?),
            };
            broker.declare(stream).await
        };
        match counted.await {
            Ok(queue) => Some(QueueCounts { waiting: queue.waiting, consumers: queue.consumers }),
            Err(fault) => {
                self.failure = Some(fault);
                self.broker.take()?.close().await;
                None
            }
        }
    }
}
