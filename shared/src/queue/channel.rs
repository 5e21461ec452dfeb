//! The work queue of embedded mode.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::{Mutex, mpsc};

use super::{Delivery, Message, Publisher, Subscription, WorkQueue};
use crate::Fault;
use crate::telemetry::KeyValue;

/// Above any `worker.capacity`, which bounds the tickets that are out.
const LENGTH: usize = 4096;

#[derive(Clone)]
pub(super) struct Channel {
    sender: mpsc::Sender<Message>,
    receiver: Arc<Mutex<mpsc::Receiver<Message>>>,
}

impl Channel {
    pub(super) fn new() -> Self {
        let (sender, receiver) = mpsc::channel(LENGTH);
        Self { sender, receiver: Arc::new(Mutex::new(receiver)) }
    }
}

#[async_trait]
impl WorkQueue for Channel {
    fn describe(&self, operation: &'static str, message: &Message) -> (String, Vec<KeyValue>) {
        super::describe("in_process", "urls", operation, message)
    }

    async fn publisher(&self) -> Result<Box<dyn Publisher>, Fault> {
        Ok(Box::new(self.clone()))
    }

    async fn subscribe(&self, _prefetch: u16) -> Result<Box<dyn Subscription>, Fault> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl Publisher for Channel {
    async fn publish(&mut self, messages: Vec<Message>) -> Result<(), Fault> {
        let send = |message| {
            self.sender.try_send(message).or(Err(Fault::Unavailable("the worker is behind".into())))
        };
        messages.into_iter().try_for_each(send)
    }
}

#[async_trait]
impl Subscription for Channel {
    async fn next(&mut self) -> Result<Delivery, Fault> {
        let message = self.receiver.lock().await.recv().await.expect("`self` holds a sender");
        Ok(Delivery { message, acker: None })
    }
}
