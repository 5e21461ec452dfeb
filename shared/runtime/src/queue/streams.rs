//! The queues that other services publish URLs to, and the exchange that they get results from.

use futures_util::StreamExt;
use futures_util::future::try_join_all;
use lapin::options::{BasicAckOptions, ExchangeDeclareOptions, QueueDeleteOptions};
use lapin::types::{FieldTable, ShortString};
use lapin::{BasicProperties, Channel, Connection, Consumer, ExchangeKind};
use mosey_model::Fault;
use mosey_model::job::JobName;

use super::address::AmqpAddress;
use super::rabbitmq::RabbitMq;

/// One connection. After a failure it is of no more use.
pub struct StreamBroker {
    broker: RabbitMq,
    connection: Connection,
    channel: Channel,
}

/// A stream's messages. Those that have not been acknowledged come again once its connection has closed.
pub struct Inlet {
    broker: RabbitMq,
    consumer: Consumer,
}

pub struct QueueState {
    /// Those that a consumer holds are not among them.
    pub waiting: u32,
    pub consumers: u32,
}

pub struct Incoming {
    pub body: Vec<u8>,
    pub correlation_id: Option<String>,
    acker: lapin::Acker,
}

pub struct Outgoing {
    pub routing_key: String,
    pub message_id: String,
    pub correlation_id: Option<String>,
    pub body: Vec<u8>,
}

/// The name of the queue that a stream's URLs are published to.
pub fn queue_of_stream(namespace: &str, stream: &JobName) -> String {
    format!("{namespace}.in.{stream}")
}

/// It declares nothing.
pub async fn try_broker(address: &AmqpAddress) -> Result<(), Fault> {
    let broker = RabbitMq::at(address, "");
    broker.within_timeout(async { broker.connect().await?.close(200, "leaving".into()).await }).await
}

impl StreamBroker {
    pub async fn open(address: &AmqpAddress, namespace: &str) -> Result<Self, Fault> {
        let broker = RabbitMq::at(address, namespace);
        let open = async {
            let connection = broker.connect().await?;
            let channel = connection.create_channel().await?;
            let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
            channel
                .exchange_declare(broker.name("results"), ExchangeKind::Topic, durable, FieldTable::default())
                .await?;
            channel.confirm_select(Default::default()).await?;
            Ok((connection, channel))
        };
        let (connection, channel) = broker.within_timeout(open).await?;
        Ok(Self { broker, connection, channel })
    }

    fn queue_of(&self, stream: &JobName) -> ShortString {
        queue_of_stream(&self.broker.namespace, stream).into()
    }

    pub async fn declare(&self, stream: &JobName) -> Result<QueueState, Fault> {
        let Self { broker, channel, .. } = self;
        let queue = broker.within_timeout(broker.declare_queue(channel, self.queue_of(stream))).await?;
        Ok(QueueState { waiting: queue.message_count(), consumers: queue.consumer_count() })
    }

    pub async fn delete(&self, stream: &JobName) -> Result<(), Fault> {
        let delete = self.channel.queue_delete(self.queue_of(stream), QueueDeleteOptions::default());
        self.broker.within_timeout(delete).await.map(drop)
    }

    pub async fn consume(&self, stream: &JobName, prefetch: u16) -> Result<Inlet, Fault> {
        let Self { broker, channel, .. } = self;
        self.declare(stream).await?;
        broker.within_timeout(channel.basic_qos(prefetch, Default::default())).await?;
        let consume = channel.basic_consume(
            self.queue_of(stream),
            "".into(),
            Default::default(),
            FieldTable::default(),
        );
        Ok(Inlet { consumer: broker.within_timeout(consume).await?, broker: broker.clone() })
    }

    /// Returns those that a queue has refused, as one does that is full.
    pub async fn publish(&self, results: Vec<Outgoing>) -> Result<Vec<Outgoing>, Fault> {
        let publish = async |result: &Outgoing| {
            let mut properties = BasicProperties::default()
                .with_content_type("application/json".into())
                .with_delivery_mode(2)
                .with_message_id(result.message_id.as_str().into());
            if let Some(id) = &result.correlation_id {
                properties = properties.with_correlation_id(id.as_str().into());
            }
            let key = &result.routing_key[..result.routing_key.floor_char_boundary(255)];
            let exchange = self.broker.name("results");
            self.channel
                .basic_publish(exchange, key.into(), Default::default(), &result.body, properties)
                .await?
                .await
        };
        let mut publishing = Vec::new();
        for result in &results {
            publishing.push(publish(result));
        }
        let confirms = self.broker.within_timeout(try_join_all(publishing)).await?;
        Ok(results
            .into_iter()
            .zip(confirms)
            .filter(|(_, confirm)| !confirm.is_ack())
            .map(|(result, _)| result)
            .collect())
    }

    /// That one, and all before it.
    pub async fn acknowledge(&self, last: &Incoming) -> Result<(), Fault> {
        self.broker.within_timeout(last.acker.ack(BasicAckOptions { multiple: true })).await.map(drop)
    }

    /// Messages that came before the channel closed can still be read, and will come again.
    pub fn check_open(&self) -> Result<(), Fault> {
        if self.channel.status().connected() {
            Ok(())
        } else {
            Err(self.broker.unavailable("the channel has closed"))
        }
    }

    pub async fn close(&self) {
        let _ = self.broker.within_timeout(self.connection.close(200, "leaving".into())).await;
    }
}

impl Inlet {
    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Incoming, Fault> {
        let delivery =
            self.consumer.next().await.ok_or_else(|| self.broker.unavailable("the queue was deleted"))?;
        let delivery = delivery.map_err(|error| self.broker.unavailable(error))?;
        let correlation_id = delivery.properties.correlation_id().as_ref().map(ToString::to_string);
        Ok(Incoming { body: delivery.data, correlation_id, acker: delivery.acker })
    }
}
