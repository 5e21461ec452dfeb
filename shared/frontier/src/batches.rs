//! Gathers the steps of one lane into batches, and runs one batch at a time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use mosey_model::Fault;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use crate::backend::{Backend, Linger};
use crate::steps::{StepReply, StepRequest};

pub(crate) const QUEUED_STEPS: usize = 1024;
/// A lane that has run this many steps since it was last empty waits for more before its next batch.
const BUSY: usize = 3;

/// A step, and who gets its reply and the time at which it was sent.
pub(crate) type Call = (Arc<StepRequest>, oneshot::Sender<Result<(StepReply, Instant), Fault>>);

/// A lane's queues.
pub(crate) struct Queues {
    /// Steps that may wait for company. They go first in the batch that they then join.
    unhurried: Option<mpsc::Receiver<Call>>,
    others: mpsc::Receiver<Call>,
    /// Those that have been taken from either, and are in no batch yet.
    taken: VecDeque<Call>,
}

impl Queues {
    pub(crate) fn new(others: mpsc::Receiver<Call>, unhurried: Option<mpsc::Receiver<Call>>) -> Self {
        Self { unhurried, others, taken: VecDeque::new() }
    }

    fn try_next(&mut self) -> Option<Call> {
        let Self { unhurried, others, taken } = self;
        taken.pop_front().or_else(|| unhurried.as_mut()?.try_recv().ok()).or_else(|| others.try_recv().ok())
    }

    /// Waits until a batch is due: for a step, and if that is unhurried for one that is not, or until it may be
    /// `patience` old. Returns false once no step can come.
    async fn wait(&mut self, patience: Duration, emptied: Instant) -> bool {
        let Self { unhurried, others, taken } = self;
        let was_queued = unhurried.as_ref().is_some_and(|queue| !queue.is_empty());
        tokio::select! {
            biased;
            Some(call) = async { unhurried.as_mut()?.recv().await } => {
                taken.push_back(call);
                let came = if was_queued { emptied } else { Instant::now() };
                taken.extend(timeout_at(came + patience, others.recv()).await.ok().flatten());
            }
            call = others.recv() => taken.extend(call),
        }
        !taken.is_empty()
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
    let mut allowance = Allowance::of(backend.batch_weight());
    let (mut steps, mut emptied) = (0, Instant::now());
    while !calls.taken.is_empty() || calls.wait(linger.most, emptied).await {
        let (mut requests, mut callers, mut weight) = (Vec::new(), Vec::new(), 0);
        while let Some((request, caller)) = calls.try_next() {
            weight += request.weight();
            if weight > allowance.weight && !requests.is_empty() {
                calls.taken.push_front((request, caller));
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
                let queued = std::iter::from_fn(|| calls.try_next());
                callers.extend(queued.take(QUEUED_STEPS).map(|(_, caller)| caller));
                callers.into_iter().for_each(|to| drop(to.send(Err(fault.clone()))));
            }
        }
        steps += requests.len();
        if calls.taken.is_empty() {
            emptied = Instant::now();
            if steps >= BUSY && !linger.most.is_zero() {
                tokio::time::sleep(linger.most.min(linger.for_a_step.mul_f64(steps as f64))).await;
            }
            steps = 0;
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
