//! The work queue of a fleet: a topic exchange into a quorum queue, with a dead-letter queue.
//!
//! A queue is one core of the broker. So with many shards the plain lane has several, each with its own exchange.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream, SelectAll};
use lapin::message::Delivery as AmqpDelivery;
use lapin::options::{BasicPublishOptions, BasicRejectOptions, ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::protocol::{AMQPErrorKind, AMQPHardError, AMQPSoftError};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::{
    BasicProperties, Channel, Confirmation, Connection, ConnectionProperties, ErrorKind, ExchangeKind, Queue,
};
use mosey_model::{Fault, Layout};

use super::address::AmqpAddress;
use super::message::{Lane, Message};
use super::transport::{Delivery, Publisher, Subscription, TIMEOUT, WorkQueue};
use crate::telemetry::{Carried, KeyValue};

const HEARTBEAT_SECONDS: u16 = 5;
/// Microseconds since the Unix epoch: AMQP's own timestamp has only seconds.
const SENT_HEADER: &str = "sent-at";
/// A quorum queue can come back from a crash that followed its creation with no process behind it.
const BROKEN_AFTER: u32 = 5;
const SHARDS_FOR_A_QUEUE: u16 = 4;
const BUNDLE: usize = 16;
const DEAD_LETTERS_KEPT: i64 = 10_000;

#[derive(Clone)]
pub(super) struct RabbitMq {
    pub address: AmqpAddress,
    pub namespace: String,
    /// For each lane, attempts in a row in which the broker answered and its queue did not.
    pub dead_ends: Arc<[AtomicU32; 2]>,
}

/// Publishing and consuming have one each: an alarm blocks all that a publisher's connection writes.
pub(super) struct AmqpSession {
    broker: RabbitMq,
    connection: Connection,
    channel: Channel,
}

struct Consuming {
    session: AmqpSession,
    consumers: SelectAll<BoxStream<'static, Option<lapin::Result<AmqpDelivery>>>>,
    lane: Lane,
    /// The rest of a bundle.
    in_hand: VecDeque<Delivery>,
}

impl AmqpSession {
    async fn hang_up(&self) {
        let _ =
            tokio::time::timeout(Duration::from_secs(1), self.connection.close(200, "leaving".into())).await;
    }
}

impl RabbitMq {
    pub(super) fn at(address: &AmqpAddress, namespace: &str) -> Self {
        Self { address: address.clone(), namespace: namespace.into(), dead_ends: Arc::default() }
    }

    pub(super) fn name(&self, part: &str) -> ShortString {
        format!("{}.{part}", self.namespace).into()
    }

    /// The first has no number.
    fn numbered(&self, part: &str, queue: u16) -> ShortString {
        if queue == 0 { self.name(part) } else { self.name(&format!("{part}.{queue}")) }
    }

    fn exchange_for(&self, message: &Message) -> ShortString {
        let queue = message.ticket.shard().0.saturating_sub(1) / SHARDS_FOR_A_QUEUE;
        self.numbered("urls", if message.lane == Lane::Http { queue } else { 0 })
    }

    pub(super) async fn connect(&self) -> lapin::Result<Connection> {
        let mut uri = self.address.uri.clone();
        uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
        uri.query.connection_timeout.get_or_insert(TIMEOUT.as_secs() * 1000);
        let properties = ConnectionProperties::default().with_connection_name("mosey".into());
        Connection::connect_uri(uri, properties).await
    }

    async fn open(&self, layout: Layout) -> lapin::Result<AmqpSession> {
        let connection = self.connect().await?;
        self.declare_dead_letters(&connection).await?;
        let channel = connection.create_channel().await?;
        self.declare(&channel, layout).await?;
        Ok(AmqpSession { broker: self.clone(), connection, channel })
    }

    /// A classic queue cannot be declared while its node is down, and a refusal closes the channel. No URL needs it.
    async fn declare_dead_letters(&self, connection: &Connection) -> lapin::Result<()> {
        let channel = connection.create_channel().await?;
        let mut arguments = FieldTable::default();
        arguments.insert("x-max-length".into(), AMQPValue::LongLongInt(DEAD_LETTERS_KEPT));
        let is_down = |error: &lapin::Error| matches!(error.kind(), ErrorKind::ProtocolError(refusal) if *refusal.kind() == AMQPErrorKind::Soft(AMQPSoftError::NOTFOUND));
        match channel.queue_declare(self.name("dead"), QueueDeclareOptions::durable(), arguments).await {
            Ok(_) => channel.close(200, "declared".into()).await,
            Err(error) if is_down(&error) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// A durable quorum queue.
    pub(super) async fn declare_queue(&self, channel: &Channel, name: ShortString) -> lapin::Result<Queue> {
        let text = |text: &str| AMQPValue::LongString(text.into());
        let quorum = [
            ("x-queue-type", text("quorum")),
            ("x-dead-letter-exchange", text("")),
            ("x-dead-letter-routing-key", text(self.name("dead").as_str())),
            // From 4.0 the default is 20, and a lost connection counts for all that it had prefetched.
            ("x-delivery-limit", AMQPValue::LongLongInt(1_000_000)),
        ];
        let mut arguments = FieldTable::default();
        quorum.into_iter().for_each(|(name, value)| _ = arguments.insert(name.into(), value));
        channel.queue_declare(name, QueueDeclareOptions::durable(), arguments).await
    }

    async fn declare(&self, channel: &Channel, layout: Layout) -> lapin::Result<()> {
        let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
        for (lane, number) in
            Lane::ALL.into_iter().flat_map(|lane| queues_of(lane, layout).map(move |n| (lane, n)))
        {
            let (queue, exchange) = (self.numbered(lane.name(), number), self.numbered("urls", number));
            self.declare_queue(channel, queue.clone()).await?;
            channel
                .exchange_declare(exchange.clone(), ExchangeKind::Topic, durable, FieldTable::default())
                .await?;
            let pattern = format!("{}.#", lane.name()).into();
            channel.queue_bind(queue, exchange, pattern, Default::default(), FieldTable::default()).await?;
        }
        Ok(())
    }

    pub(super) async fn within_timeout<T>(
        &self,
        work: impl Future<Output = lapin::Result<T>>,
    ) -> Result<T, Fault> {
        let silent = || self.unavailable("no answer in 5 s, as during a memory or disk alarm");
        tokio::time::timeout(TIMEOUT, work).await.map_err(|_| silent())?.map_err(|error| self.fault(&error))
    }

    fn fault(&self, error: &lapin::Error) -> Fault {
        let ErrorKind::ProtocolError(refusal) = error.kind() else { return self.unavailable(error) };
        let advice = match refusal.kind() {
            AMQPErrorKind::Soft(AMQPSoftError::ACCESSREFUSED) => "check the user name and password in `amqp`",
            // It passes when another connection closes.
            _ if refusal.get_message().as_str().contains("connection limit") => {
                return self.unavailable(error);
            }
            AMQPErrorKind::Hard(AMQPHardError::NOTALLOWED) => "check the vhost in `amqp`",
            AMQPErrorKind::Soft(AMQPSoftError::PRECONDITIONFAILED) => {
                "delete that queue, or choose another `namespace`"
            }
            _ => return self.unavailable(error),
        };
        Fault::Fatal(format!("RabbitMQ at {} refused ({}): {advice}", self.address, refusal.get_message()))
    }

    pub(super) fn unavailable(&self, why: impl std::fmt::Display) -> Fault {
        let address = &self.address;
        Fault::Unavailable(format!(
            "cannot use RabbitMQ at {address} ({why}): check that it runs, and the `amqp` setting"
        ))
    }
}

#[async_trait]
impl WorkQueue for RabbitMq {
    fn describe(&self, operation: &'static str, message: &Message) -> (String, Vec<KeyValue>) {
        let exchange = self.exchange_for(message);
        let destination = format!("{exchange}:{}", routing_key(message));
        let (_, mut attributes) = super::transport::describe("rabbitmq", &destination, operation, message);
        // The routing key has the domain in it, and a span's name must be one of few.
        let name = format!("{operation} {exchange}");
        attributes.extend([
            KeyValue::new("messaging.rabbitmq.destination.routing_key", routing_key(message).to_string()),
            KeyValue::new("server.address", self.address.uri.authority.host.clone()),
            KeyValue::new("server.port", i64::from(self.address.uri.authority.port)),
        ]);
        (name, attributes)
    }

    async fn publisher(&self, layout: Layout) -> Result<Box<dyn Publisher>, Fault> {
        self.within_timeout(async {
            let session = self.open(layout).await?;
            session.channel.confirm_select(Default::default()).await?;
            Ok(Box::new(session) as Box<dyn Publisher>)
        })
        .await
    }

    async fn subscribe(
        &self,
        lane: Lane,
        prefetch: u16,
        layout: Layout,
    ) -> Result<Box<dyn Subscription>, Fault> {
        let session = self.within_timeout(self.open(layout)).await?;
        let queues: Vec<_> =
            queues_of(lane, layout).map(|number| self.numbered(lane.name(), number)).collect();
        let channel = &session.channel;
        let dead_ends = &self.dead_ends[lane as usize];
        if dead_ends.fetch_add(1, Ordering::Relaxed) >= BROKEN_AFTER {
            tracing::warn!(
                "{} takes no consumer, so it is made anew: its tickets lapse and come again",
                queues[0]
            );
            dead_ends.store(0, Ordering::Relaxed);
            for queue in &queues {
                self.within_timeout(channel.queue_delete(queue.clone(), Default::default())).await?;
            }
            self.within_timeout(self.declare(channel, layout)).await?;
        }
        self.within_timeout(channel.basic_qos(prefetch, Default::default())).await?;
        let mut consumers = SelectAll::new();
        for queue in queues {
            let consume = channel.basic_consume(queue, "".into(), Default::default(), FieldTable::default());
            // The end of any one is the end of the subscription.
            consumers.push(self.within_timeout(consume).await?.map(Some).chain(stream::iter([None])).boxed());
        }
        dead_ends.store(0, Ordering::Relaxed);
        Ok(Box::new(Consuming { session, consumers, lane, in_hand: VecDeque::new() }))
    }
}

fn queues_of(lane: Lane, layout: Layout) -> std::ops::Range<u16> {
    0..if lane == Lane::Http { layout.0.div_ceil(SHARDS_FOR_A_QUEUE) } else { 1 }
}

/// Cut to the 255 bytes that AMQP allows. A domain is ASCII.
fn routing_key(message: &Message) -> ShortString {
    let mut key = format!("{}.{}", message.lane.name(), message.domain);
    key.truncate(255);
    key.into()
}

pub(super) fn properties(message: &Message) -> BasicProperties {
    let persistent =
        BasicProperties::default().with_content_type("application/json".into()).with_delivery_mode(2);
    let Some(Carried { traceparent, sent }) = &message.trace else { return persistent };
    let micros = sent.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
    let mut headers = FieldTable::default();
    headers.insert("traceparent".into(), AMQPValue::LongString(traceparent.as_str().into()));
    headers.insert(SENT_HEADER.into(), AMQPValue::LongLongInt(micros as i64));
    persistent.with_headers(headers)
}

fn carried_trace(properties: &BasicProperties) -> Option<Carried> {
    let headers = properties.headers().as_ref()?.inner();
    let micros = headers.get(SENT_HEADER)?.as_long_long_int()?;
    let sent = UNIX_EPOCH.checked_add(Duration::from_micros(micros.unsigned_abs()))?;
    Some(Carried { traceparent: headers.get("traceparent")?.as_long_string()?.to_string(), sent })
}

#[async_trait]
impl Publisher for AmqpSession {
    fn linger(&self) -> Duration {
        Duration::from_millis(40)
    }

    async fn publish(&self, messages: Vec<Message>) -> Result<(), Fault> {
        let options = BasicPublishOptions { mandatory: true, immediate: false };

        let publish = async |(message, others): (&Message, &[Message])| {
            let exchange = self.broker.exchange_for(message);
            let key = routing_key(message);
            self.channel
                .basic_publish(exchange, key, options, &message.encode(others), properties(message))
                .await?
                .await
        };
        // A few tickets are likely those of a slow domain, which the workers should share.
        let runs = messages
            .chunk_by(Message::can_share_with)
            .flat_map(|run| run.chunks(if messages.len() < BUNDLE { 1 } else { BUNDLE }));
        let confirms = futures_util::future::try_join_all(runs.filter_map(<[_]>::split_first).map(publish));
        // An `Ack` that carries the message means that no queue took it.
        if self
            .broker
            .within_timeout(confirms)
            .await?
            .iter()
            .all(|confirm| matches!(confirm, Confirmation::Ack(None)))
        {
            Ok(())
        } else {
            Err(self.broker.unavailable("the queue did not take a message"))
        }
    }

    fn is_connected(&self) -> bool {
        self.channel.status().connected() && self.connection.status().connected()
    }

    async fn close(self: Box<Self>) {
        // A blocked connection cannot be closed, and each new one would be blocked beside it.
        while self.connection.status().blocked() && self.connection.status().connected() {
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
        self.hang_up().await;
    }
}

#[async_trait]
impl Subscription for Consuming {
    async fn next(&mut self) -> Result<Delivery, Fault> {
        let broker = &self.session.broker;
        loop {
            if let Some(delivery) = self.in_hand.pop_front() {
                return Ok(delivery);
            }
            let delivery = self
                .consumers
                .next()
                .await
                .flatten()
                .ok_or_else(|| broker.unavailable("the queue was deleted"))?;
            // Whatever ended a subscription that once worked, a new one may work.
            let delivery = delivery.map_err(|error| broker.unavailable(error))?;
            match Message::decode(&delivery.data) {
                Ok(messages) => {
                    let trace = carried_trace(&delivery.properties);
                    let lane = self.lane;
                    let acker = Some(Arc::new(delivery.acker));
                    let deliver = |message| Delivery {
                        message: Message { trace: trace.clone(), lane, ..message },
                        acker: acker.clone(),
                    };
                    self.in_hand.extend(messages.into_iter().map(deliver));
                }
                Err(why) => {
                    tracing::warn!("set a message aside in {}: {why}", broker.name("dead"));
                    tokio::spawn(async move {
                        delivery.acker.reject(BasicRejectOptions { requeue: false }).await
                    });
                }
            }
        }
    }

    async fn close(self: Box<Self>) {
        self.session.hang_up().await;
    }
}
