//! Where bodies are decoded and parsed. A long parse on the runtime's threads would make other visits'
//! permits late.

use std::sync::LazyLock;

use mosey_model::failure::Failure;
use mosey_model::record::Reason;
use mosey_runtime::cores;
use tokio::sync::Semaphore;

/// One for each core, whichever job a body is of.
static READERS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(cores()));
/// Enough that no reader runs out while the next are fetched.
const QUEUED_FOR_A_READER: usize = 16;

/// One job's places in the queue for the readers. Another job's bodies wait behind no more than these.
pub(crate) struct Readers(Semaphore);

impl Readers {
    pub(crate) fn new() -> Self {
        Self(Semaphore::new(cores() * QUEUED_FOR_A_READER))
    }

    /// A page that was fetched before then would only lie in memory.
    pub(crate) async fn until_room(&self) {
        drop(self.0.acquire().await);
    }

    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let _place = self.0.acquire().await;
        run_ahead(work).await
    }

    /// On the runtime's own thread, for work that costs no more than handing it to another.
    pub(crate) async fn run_light<T>(&self, work: impl FnOnce() -> T) -> T {
        let _turn = (self.0.acquire().await, READERS.acquire().await);
        // Whatever else is ready goes first, since a permit may be waiting in it.
        tokio::task::yield_now().await;
        work()
    }
}

/// With no place in its job's queue, for a page that has been through it and comes back many times.
pub(crate) async fn run_ahead<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let _reader = READERS.acquire().await;
    let panicked = |_| Failure::last(Reason::BadReply, "the body could not be read");
    tokio::task::spawn_blocking(work).await.map_err(panicked)?
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures_util::future::join_all;
    use futures_util::{FutureExt, poll};
    use tokio::task::unconstrained;

    use super::*;

    #[tokio::test]
    async fn a_job_with_many_unread_bodies_holds_back_only_its_own() {
        let (busy, other) = (Readers::new(), Readers::new());
        let have_room =
            || [&busy, &other].map(|job| unconstrained(job.until_room()).now_or_never().is_some());
        let places = cores() * QUEUED_FOR_A_READER;
        let read = Cell::new(0);
        let body = |_| Box::pin(unconstrained(busy.run_light(|| read.set(read.get() + 1))));
        let mut bodies = Vec::from_iter((0..10 * places).map(body));
        for body in &mut bodies {
            assert!(poll!(body).is_pending());
        }
        assert_eq!(have_room(), [false, true]);

        let (read_first, _) = tokio::join!(other.run_light(|| read.get()), join_all(bodies));

        assert!(read_first <= 2 * places, "{read_first} were read first");
        assert_eq!(have_room(), [true, true]);
    }
}
