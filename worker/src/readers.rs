//! Where bodies are decoded and parsed. A long parse on the runtime's threads would make other visits'
//! permits late.

use std::sync::LazyLock;

use mosey_model::failure::Failure;
use mosey_model::record::Reason;
use tokio::sync::Semaphore;

static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
/// Enough that no reader runs out while the next are fetched.
const QUEUED_FOR_A_READER: usize = 16;

/// One for each core.
pub(crate) struct Readers(Semaphore);

impl Readers {
    pub(crate) fn new() -> Self {
        Self(Semaphore::new(*CORES))
    }

    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let _reader = self.0.acquire().await;
        let panicked = |_| Failure::last(Reason::BadReply, "the body could not be read");
        tokio::task::spawn_blocking(work).await.map_err(panicked)?
    }

    /// On the runtime's own thread, for work that costs no more than handing it to another.
    pub(crate) async fn run_light<T>(&self, work: impl FnOnce() -> T) -> T {
        let _reader = self.0.acquire().await;
        // Whatever else is ready goes first, since a permit may be waiting in it.
        tokio::task::yield_now().await;
        work()
    }
}

/// One job's places in the queue for the readers. Another job's bodies wait behind no more than these.
pub(crate) struct ReadQueue(Semaphore);

impl ReadQueue {
    pub(crate) fn new() -> Self {
        Self(Semaphore::new(*CORES * QUEUED_FOR_A_READER))
    }

    /// The place is held until this is dropped.
    pub(crate) async fn take_place(&self) -> impl Send {
        self.0.acquire().await
    }

    /// A page that was fetched before then would only lie in memory.
    pub(crate) async fn until_room(&self) {
        drop(self.take_place().await);
    }
}
