//! Gives the database one thread. On a pool's, each would keep free memory of its own, and wait for the lock.

use std::sync::mpsc::{Sender, channel};
use std::thread::{Builder, JoinHandle};

use tokio::sync::oneshot;

type Work<T> = Box<dyn FnOnce(&mut T) + Send>;

/// Dropping it waits until the value has been dropped.
pub(super) struct OwnThread<T>(Option<(Sender<Work<T>>, JoinHandle<()>)>);

impl<T: Send + 'static> OwnThread<T> {
    pub(super) fn start(mut value: T) -> std::io::Result<Self> {
        let (sender, queue) = channel::<Work<T>>();
        let thread = Builder::new()
            .name("database".into())
            .spawn(move || queue.into_iter().for_each(|work| work(&mut value)))?;
        Ok(Self(Some((sender, thread))))
    }

    /// `None` once any work has panicked.
    pub(super) async fn run<R: Send + 'static>(
        &self,
        work: impl FnOnce(&mut T) -> R + Send + 'static,
    ) -> Option<R> {
        let (sender, result) = oneshot::channel();
        self.0.as_ref()?.0.send(Box::new(|value| drop(sender.send(work(value))))).ok()?;
        result.await.ok()
    }
}

impl<T> Drop for OwnThread<T> {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}
