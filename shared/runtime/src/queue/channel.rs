//! The work queue of embedded mode.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mosey_model::{Fault, Layout};
use tokio::sync::{Mutex, OwnedMutexGuard, mpsc};

use super::message::{Lane, Message};
use super::transport::{Delivery, Publisher, Subscription, WorkQueue};
use crate::telemetry::KeyValue;

/// Above any `worker.capacity`, which bounds the tickets that are out.
const LENGTH: usize = 4096;

type Ends = (mpsc::Sender<Message>, Arc<Mutex<mpsc::Receiver<Message>>>);

#[derive(Clone)]
pub(super) struct Channel([Ends; 2]);

impl Channel {
    pub(super) fn new() -> Self {
        Self(
            Lane::ALL
                .map(|_| mpsc::channel(LENGTH))
                .map(|(sender, receiver)| (sender, Arc::new(Mutex::new(receiver)))),
        )
    }
}

#[async_trait]
impl WorkQueue for Channel {
    fn describe(&self, operation: &'static str, message: &Message) -> (String, Vec<KeyValue>) {
        super::transport::describe("in_process", "urls", operation, message)
    }

    async fn publisher(&self, _: Layout) -> Result<Box<dyn Publisher>, Fault> {
        Ok(Box::new(self.clone()))
    }

    async fn subscribe(&self, lane: Lane, _prefetch: u16, _: Layout) -> Result<Box<dyn Subscription>, Fault> {
        Ok(Box::new(self.0[lane as usize].1.clone().lock_owned().await))
    }
}

#[async_trait]
impl Publisher for Channel {
    fn linger(&self) -> Duration {
        Duration::from_millis(15)
    }

    async fn publish(&self, messages: Vec<Message>) -> Result<(), Fault> {
        let behind = |_| Fault::Unavailable("the worker is behind".into());
        messages
            .into_iter()
            .try_for_each(|message| self.0[message.lane as usize].0.try_send(message).map_err(behind))
    }
}

#[async_trait]
impl Subscription for OwnedMutexGuard<mpsc::Receiver<Message>> {
    async fn next(&mut self) -> Result<Delivery, Fault> {
        let message = self.recv().await.ok_or_else(|| Fault::Fatal("the queue has gone".into()))?;
        Ok(Delivery { message, acker: None })
    }
}
