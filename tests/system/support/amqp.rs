//! What an operator could do to a fleet's queues from outside.

use std::time::Duration;

use lapin::{Channel, Connection, ConnectionProperties};

pub(crate) struct Queues {
    pub(crate) url: String,
    pub(crate) namespace: String,
}

impl Queues {
    /// Returns how many messages were lost.
    pub(crate) fn purge(&self) -> u32 {
        self.with(async |channel| channel.queue_purge(self.name("http"), Default::default()).await).unwrap()
    }

    /// A process counts in `status` a moment before it has declared them.
    pub(crate) fn await_declared(self) -> Self {
        let options = lapin::options::QueueDeclareOptions { passive: true, ..Default::default() };
        let declare = async |channel: &Channel| {
            channel.queue_declare(self.name("http"), options, Default::default()).await
        };
        super::clock::wait_until("the work queue", super::clock::PATIENCE, || self.with(declare).is_ok());
        self
    }

    /// Messages that no consumer holds.
    pub(crate) fn depth(&self, queue: &str) -> u32 {
        let options = lapin::options::QueueDeclareOptions { passive: true, ..Default::default() };
        self.with(async |channel| channel.queue_declare(self.name(queue), options, Default::default()).await)
            .unwrap()
            .message_count()
    }

    /// A durable queue that takes the messages of its lane.
    pub(crate) fn declare(&self, queue: &str, arguments: lapin::types::FieldTable) {
        self.with(async |channel| {
            let (name, exchange) = (self.name(queue), self.name("urls"));
            let durable = lapin::options::ExchangeDeclareOptions { durable: true, ..Default::default() };
            let topic = lapin::ExchangeKind::Topic;
            channel.exchange_declare(exchange.clone(), topic, durable, Default::default()).await?;
            channel
                .queue_declare(name.clone(), lapin::options::QueueDeclareOptions::durable(), arguments)
                .await?;
            let key = format!("{queue}.#").into();
            channel.queue_bind(name, exchange, key, Default::default(), Default::default()).await
        })
        .unwrap();
    }

    pub(crate) fn publish(&self, domain: &str, payload: &[u8]) {
        self.with(async |channel| {
            channel.confirm_select(Default::default()).await?;
            let (exchange, key) = (self.name("urls"), format!("http.{domain}").into());
            channel.basic_publish(exchange, key, Default::default(), payload, Default::default()).await?.await
        })
        .unwrap();
    }

    /// Removes the next message from the work queue.
    pub(crate) fn take(&self) -> Option<Vec<u8>> {
        self.with(async |channel| {
            let Some(message) = channel.basic_get(self.name("http"), Default::default()).await? else {
                return Ok(None);
            };
            message.ack(Default::default()).await?;
            Ok(Some(message.delivery.data))
        })
        .unwrap()
    }

    /// The queue `results`, which gets every result. It refuses more than `most`.
    pub(crate) fn bind_results(&self, most: i64) {
        self.with(async |channel| {
            let durable = lapin::options::ExchangeDeclareOptions { durable: true, ..Default::default() };
            channel
                .exchange_declare(
                    self.name("results"),
                    lapin::ExchangeKind::Topic,
                    durable,
                    Default::default(),
                )
                .await?;
            let mut limit = lapin::types::FieldTable::default();
            limit.insert("x-max-length".into(), lapin::types::AMQPValue::LongLongInt(most));
            limit.insert("x-overflow".into(), lapin::types::AMQPValue::LongString("reject-publish".into()));
            channel
                .queue_declare(self.name("results"), lapin::options::QueueDeclareOptions::durable(), limit)
                .await?;
            channel
                .queue_bind(
                    self.name("results"),
                    self.name("results"),
                    "#".into(),
                    Default::default(),
                    Default::default(),
                )
                .await
        })
        .unwrap();
    }

    /// Each has its number as its `correlation_id`.
    pub(crate) fn send(&self, stream: &str, messages: &[String]) {
        self.with(async |channel| {
            channel.confirm_select(Default::default()).await?;
            for (number, message) in messages.iter().enumerate() {
                let properties = lapin::BasicProperties::default()
                    .with_correlation_id(number.to_string().into())
                    .with_delivery_mode(2);
                let queue = self.name(&format!("in.{stream}"));
                channel
                    .basic_publish("".into(), queue, Default::default(), message.as_bytes(), properties)
                    .await?
                    .await?;
            }
            Ok(())
        })
        .unwrap();
    }

    /// Those that wait, each with its `key`, `id` and `to`, which is its `correlation_id`.
    pub(crate) fn take_results(&self) -> Vec<serde_json::Value> {
        self.with(async |channel| {
            let mut results = Vec::new();
            let options = lapin::options::BasicGetOptions { no_ack: true };
            while let Some(message) = channel.basic_get(self.name("results"), options).await? {
                let mut result: serde_json::Value = serde_json::from_slice(&message.data).unwrap();
                result["key"] = message.routing_key.as_str().into();
                result["id"] = message.properties.message_id().as_ref().map(|id| id.as_str()).into();
                result["to"] = message.properties.correlation_id().as_ref().map(|id| id.as_str()).into();
                results.push(result);
            }
            Ok(results)
        })
        .unwrap()
    }

    pub(crate) fn delete(&self) -> anyhow::Result<()> {
        self.with(async |channel| {
            for queue in ["http", "browser", "dead", "results", "in.pages"] {
                channel.queue_delete(self.name(queue), Default::default()).await?;
            }
            // Those of the 16 shards that a Cluster gets.
            for number in 1..4 {
                channel.queue_delete(self.name(&format!("http.{number}")), Default::default()).await?;
                channel.exchange_delete(self.name(&format!("urls.{number}")), Default::default()).await?;
            }
            channel.exchange_delete(self.name("results"), Default::default()).await?;
            channel.exchange_delete(self.name("urls"), Default::default()).await
        })
    }

    fn name(&self, suffix: &str) -> lapin::types::ShortString {
        format!("{}.{suffix}", self.namespace).into()
    }

    fn with<T>(&self, act: impl AsyncFnOnce(&Channel) -> lapin::Result<T>) -> anyhow::Result<T> {
        let session = async {
            let connection = Connection::connect(&self.url, ConnectionProperties::default()).await?;
            let result = act(&connection.create_channel().await?).await;
            let _ = connection.close(200, "done".into()).await;
            result
        };
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        Ok(runtime.block_on(async { tokio::time::timeout(Duration::from_secs(30), session).await })??)
    }
}
