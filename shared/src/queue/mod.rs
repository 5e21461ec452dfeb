//! The work queue: hands tickets from schedulers to workers. It never holds a long wait, and a lost
//! message costs only the time that its ticket takes to lapse.

mod channel;
mod rabbitmq;

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::settings::AmqpAddress;
use crate::telemetry::{Carried, KeyValue};
use crate::{Domain, Fault, JobId, Ticket};

const FORMAT: u32 = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lane {
    #[default]
    Http,
    /// Only workers that have one take from it.
    Browser,
}

impl Lane {
    const ALL: [Self; 2] = [Self::Http, Self::Browser];

    fn name(self) -> &'static str {
        ["http", "browser"][self as usize]
    }
}

/// A worker needs only the ticket. The rest is for whoever looks into the queue.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    pub ticket: Ticket,
    pub job: JobId,
    pub domain: Domain,
    pub url: String,
    /// It is in the routing key.
    #[serde(skip)]
    pub lane: Lane,
    /// It travels in the headers.
    #[serde(skip)]
    pub trace: Option<Carried>,
}

#[derive(Serialize)]
struct Versioned<'a> {
    version: u32,
    #[serde(flatten)]
    message: &'a Message,
}

impl Message {
    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(&Versioned { version: FORMAT, message: self }).expect("a message is plain data")
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Fault> {
        crate::fault::read_versioned("a queued message", bytes, FORMAT)
    }
}

#[async_trait]
pub trait WorkQueue: Send + Sync {
    /// For the span of an operation, `send` or `process`: its name and its `messaging.*` attributes.
    fn describe(&self, operation: &'static str, message: &Message) -> (String, Vec<KeyValue>);

    async fn publisher(&self) -> Result<Box<dyn Publisher>, Fault>;

    /// At most `prefetch` deliveries are unacknowledged at once.
    async fn subscribe(&self, lane: Lane, prefetch: u16) -> Result<Box<dyn Subscription>, Fault>;
}

#[async_trait]
pub trait Publisher: Send {
    /// Returns once the queue has them all. After a failure the publisher is of no more use.
    async fn publish(&mut self, messages: Vec<Message>) -> Result<(), Fault>;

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
    acker: Option<lapin::Acker>,
}

impl Delivery {
    /// A failure needs no answer: the message comes again, and its ticket is then stale.
    pub async fn acknowledge(self) {
        if let Some(acker) = self.acker {
            let _ = tokio::time::timeout(rabbitmq::TIMEOUT, acker.ack(Default::default())).await;
        }
    }
}

fn describe(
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

pub fn rabbitmq(address: &AmqpAddress, namespace: &str) -> Arc<dyn WorkQueue> {
    Arc::new(rabbitmq::RabbitMq {
        address: address.clone(),
        namespace: namespace.into(),
        dead_ends: Arc::default(),
    })
}

pub fn in_process() -> Arc<dyn WorkQueue> {
    Arc::new(channel::Channel::new())
}
