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

/// The broker's cost is for each message, so the tickets of a busy domain share one.
#[derive(Serialize, Deserialize)]
struct Bundle {
    version: u32,
    #[serde(flatten)]
    first: Message,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    more: Vec<(Ticket, String)>,
}

impl Message {
    /// A trace belongs to one URL, and a browser takes few at a time.
    fn can_share_with(&self, other: &Self) -> bool {
        [self, other].iter().all(|message| message.trace.is_none() && message.lane == Lane::Http)
            && (&self.job, &self.domain) == (&other.job, &other.domain)
    }

    /// With others of its job and domain.
    pub fn encode(&self, others: &[Self]) -> Vec<u8> {
        let more = others.iter().map(|other| (other.ticket.clone(), other.url.clone())).collect();
        serde_json::to_vec(&Bundle { version: FORMAT, first: self.clone(), more })
            .expect("a message is plain data")
    }

    pub fn decode(bytes: &[u8]) -> Result<Vec<Self>, Fault> {
        let Bundle { first, more, .. } = crate::fault::read_versioned("a queued message", bytes, FORMAT)?;
        Ok([first.clone()]
            .into_iter()
            .chain(more.into_iter().map(|(ticket, url)| Self { ticket, url, ..first.clone() }))
            .collect())
    }
}

#[async_trait]
pub trait WorkQueue: Send + Sync {
    /// For the span of an operation, `send` or `process`: its name and its `messaging.*` attributes.
    fn describe(&self, operation: &'static str, message: &Message) -> (String, Vec<KeyValue>);

    async fn publisher(&self) -> Result<Box<dyn Publisher>, Fault>;

    /// At most `prefetch` bundles are unacknowledged at once.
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
    /// The last of a bundle to end acknowledges it.
    acker: Option<Arc<lapin::Acker>>,
}

impl Delivery {
    /// A failure needs no answer: the message comes again, and its ticket is then stale.
    pub async fn acknowledge(self) {
        if let Some(acker) = self.acker.and_then(Arc::into_inner) {
            let _ = tokio::time::timeout(rabbitmq::TIMEOUT, Box::pin(acker.ack(Default::default()))).await;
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
