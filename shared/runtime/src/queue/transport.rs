//! What RabbitMQ and the channel have to offer.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mosey_model::{Fault, Layout};

use super::message::{Lane, Message};
use crate::telemetry::KeyValue;

#[async_trait]
pub trait WorkQueue: Send + Sync {
    /// For the span of an operation, `send` or `process`: its name and its `messaging.*` attributes.
    fn describe(&self, operation: &'static str, message: &Message) -> (String, Vec<KeyValue>);

    async fn publisher(&self, layout: Layout) -> Result<Box<dyn Publisher>, Fault>;

    /// At most `prefetch` bundles of each of the lane's queues are unacknowledged at once.
    async fn subscribe(
        &self,
        lane: Lane,
        prefetch: u16,
        layout: Layout,
    ) -> Result<Box<dyn Subscription>, Fault>;
}

#[async_trait]
pub trait Publisher: Send + Sync {
    /// Returns once the queue has them all. After a failure the publisher is of no more use.
    async fn publish(&self, messages: Vec<Message>) -> Result<(), Fault>;

    /// The longest that tickets should wait for others, to be dispatched and published together.
    fn linger(&self) -> Duration;

    /// As far as is known without asking.
    fn is_connected(&self) -> bool {
        true
    }

    /// Returns when a new publisher is worth trying.
    async fn close(self: Box<Self>) {}
}

#[async_trait]
pub trait Subscription: Send {
    /// Safe to cancel. After a failure the subscription is of no more use.
    async fn next(&mut self) -> Result<Delivery, Fault>;

    /// Takes no more, and leaves what has not been acknowledged to the other workers.
    async fn close(self: Box<Self>) {}
}

pub struct Delivery {
    pub message: Message,
    /// The last of a bundle to end acknowledges it.
    pub(super) acker: Option<Arc<lapin::Acker>>,
}

impl Delivery {
    /// A failure needs no answer: the message comes again, and its ticket is then stale.
    pub async fn acknowledge(self) {
        if let Some(acker) = self.acker.and_then(Arc::into_inner) {
            let _ = tokio::time::timeout(TIMEOUT, Box::pin(acker.ack(Default::default()))).await;
        }
    }
}

pub(super) fn describe(
    system: &'static str,
    destination: &str,
    operation: &'static str,
    message: &Message,
) -> (String, Vec<KeyValue>) {
    let attributes = vec![
        KeyValue::new("messaging.system", system),
        KeyValue::new("messaging.destination.name", destination.to_owned()),
        KeyValue::new("messaging.operation.name", operation),
        KeyValue::new("messaging.operation.type", operation),
        KeyValue::new("messaging.message.id", message.ticket.to_string()),
    ];
    (format!("{operation} {destination}"), attributes)
}

/// A broker that an alarm blocks, or a black-holed connection, says nothing at all.
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);
