//! Where bodies are decoded and parsed. A long parse on the runtime's threads would make other visits'
//! permits late.

use std::sync::Arc;

use mosey_model::failure::Failure;
use mosey_model::record::Reason;
use tokio::sync::Semaphore;

/// Bodies for each reader, so that it has work while the next are fetched.
const BACKLOG: usize = 16;

#[derive(Clone)]
pub(crate) struct Readers {
    /// One for each core.
    readers: Arc<Semaphore>,
    backlog: Arc<Semaphore>,
}

impl Readers {
    pub(crate) fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self { readers: Semaphore::new(cores).into(), backlog: Semaphore::new(cores * BACKLOG).into() }
    }

    /// Waits while their backlog is full. A page that was fetched meanwhile would only lie in memory.
    pub(crate) async fn caught_up(&self) {
        drop(self.backlog.acquire().await);
    }

    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let _reader = self.take_one().await;
        let panicked = |_| Failure::last(Reason::BadReply, "the body could not be read");
        tokio::task::spawn_blocking(work).await.map_err(panicked)?
    }

    /// On the runtime's own thread, for work that costs no more than handing it to another.
    pub(crate) async fn run_light<T>(&self, work: impl FnOnce() -> T) -> T {
        let _reader = self.take_one().await;
        // Whatever else is ready goes first, since a permit may be waiting in it.
        tokio::task::yield_now().await;
        work()
    }

    async fn take_one(&self) -> impl Send {
        (self.backlog.acquire().await, self.readers.acquire().await)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::task::unconstrained;

    use super::*;

    #[tokio::test]
    async fn fetching_waits_for_a_full_backlog_and_not_for_busy_readers() {
        let readers = Readers::new();
        let may_fetch = || unconstrained(readers.caught_up()).now_or_never().is_some();
        let busy = readers.readers.acquire_many(readers.readers.available_permits() as u32).await;
        let mut unread: Vec<_> =
            (0..readers.backlog.available_permits()).map(|_| Box::pin(readers.run_light(|| ()))).collect();
        for body in &mut unread {
            assert!(may_fetch());
            assert!(unconstrained(body).now_or_never().is_none());
        }
        assert!(!may_fetch());
        drop(busy);
        unread.remove(0).await;
        assert!(may_fetch());
    }
}
