//! Gathers the steps of one lane into batches, and runs one batch at a time.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use mosey_model::Fault;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use crate::backend::{Backend, Linger};
use crate::steps::{StepReply, StepRequest};

pub(crate) const QUEUED_STEPS: usize = 1024;
/// A lane that has run this many steps since it was last empty waits for more before its next batch.
const BUSY: usize = 3;

/// A step, and who gets its reply and the time at which it was sent.
pub(crate) type Call = (Arc<StepRequest>, oneshot::Sender<Result<(StepReply, Instant), Fault>>);

/// A lane's queues. An earlier one's steps go first.
pub(crate) struct Queues(pub Vec<mpsc::Receiver<Call>>);

impl Queues {
    fn try_next(&mut self) -> Option<Call> {
        self.0.iter_mut().find_map(|queue| queue.try_recv().ok())
    }

    async fn next(&mut self) -> Option<Call> {
        poll_fn(|context| {
            self.0
                .iter_mut()
                .map(|queue| queue.poll_recv(context))
                .find(Poll::is_ready)
                .unwrap_or(Poll::Pending)
        })
        .await
    }
}

/// The most that a batch may weigh. In a busy Redis every script waits for one of each other lane, and permits
/// that wait are void. Lighter batches move that wait into the workers, where it does no harm.
struct Allowance {
    most: usize,
    weight: usize,
    quickest: Duration,
}

impl Allowance {
    const SLOW: Duration = Duration::from_millis(20);

    fn of(most: usize) -> Self {
        Self { most, weight: most, quickest: Duration::MAX }
    }

    fn note(&mut self, took: Duration) {
        self.quickest = self.quickest.min(took);
        let is_slow = took - self.quickest > Self::SLOW;
        let weight = if is_slow { self.weight * 3 / 4 } else { self.weight + self.most / 32 };
        self.weight = weight.clamp(self.most / 8, self.most);
    }
}

pub(crate) async fn run(backend: Arc<dyn Backend>, mut calls: Queues, linger: Linger) {
    let mut next = calls.next().await;
    let mut allowance = Allowance::of(backend.batch_weight());
    let mut steps = 0;
    while let Some((request, caller)) = next.take() {
        let mut weight = request.weight();
        let mut requests = vec![request];
        let mut callers = vec![caller];
        while let Some((request, caller)) = calls.try_next() {
            weight += request.weight();
            if weight > allowance.weight {
                next = Some((request, caller));
                break;
            }
            requests.push(request);
            callers.push(caller);
        }
        let sent = Instant::now();
        // A caller that has gone away needs no reply.
        match backend.run(&requests).await {
            Ok(replies) => {
                allowance.note(sent.elapsed());
                callers.into_iter().zip(replies).for_each(|(to, reply)| drop(to.send(Ok((reply, sent)))));
            }
            Err(fault) => {
                // The next server may be further away.
                allowance = Allowance::of(allowance.most);
                // Those in the queue would each wait for the same timeout.
                let queued = next.take().into_iter().chain(std::iter::from_fn(|| calls.try_next()));
                callers.extend(queued.take(QUEUED_STEPS).map(|(_, caller)| caller));
                callers.into_iter().for_each(|to| drop(to.send(Err(fault.clone()))));
            }
        }
        steps += requests.len();
        if next.is_none() {
            if steps >= BUSY && !linger.most.is_zero() {
                tokio::time::sleep(linger.most.min(linger.for_a_step.mul_f64(steps as f64))).await;
            }
            steps = 0;
            next = calls.next().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_shrink_for_a_busy_server_but_not_for_a_distant_one() {
        let mut allowance = Allowance::of(800);
        let mut after = |took| {
            (0..50).for_each(|_| allowance.note(Duration::from_millis(took)));
            allowance.weight
        };
        assert_eq!([after(40), after(80), after(45)], [800, 100, 800]);
    }
}
