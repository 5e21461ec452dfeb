//! Takes tickets from one lane of the queue while the worker is fit, and visits each in a task of its own.

use std::sync::Arc;
use std::time::Duration;

use mosey_frontier::Outage;
use mosey_model::Fault;
use mosey_runtime::Services;
use mosey_runtime::health::Dependency;
use mosey_runtime::member::Capacity;
use mosey_runtime::queue::{Delivery, Lane, Subscription};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::visit::visit;
use crate::worker::Worker;

/// How long a drain may take beyond `fetch.timeout`, to store and settle.
const DRAIN_GRACE: Duration = Duration::from_secs(10);

/// `presence` tells the fleet how many tickets this worker can take.
pub(crate) async fn consume(
    worker: &Arc<Worker>,
    lane: Lane,
    capacity: u16,
    presence: &watch::Sender<Capacity>,
    stop: &CancellationToken,
) -> Result<(), Fault> {
    if capacity == 0 {
        return Ok(());
    }
    let Services { settings, frontier, queue, health, .. } = &worker.services;
    let layout = frontier.layout().await?;
    let offer = |room: u16| {
        presence.send_modify(|rooms| rooms[lane as usize] = room.into());
        if lane == Lane::Http {
            health.set(Dependency::Queue, room > 0);
        }
    };
    let mut visits = JoinSet::new();
    let outage = Outage::of("the work queue");
    let subscribe = async || {
        worker.fitness.until(lane, true).await;
        outage.outlast(|| queue.subscribe(lane, capacity, layout)).await
    };
    while let Some(mut subscription) = stop.run_until_cancelled(subscribe()).await.transpose()? {
        offer(capacity);
        // Cancelling it sends back the URLs that have no permit yet.
        let withdraw = stop.child_token();
        let take = take_deliveries(worker, &mut *subscription, &mut visits, capacity.into(), &withdraw);
        tokio::select! {
            failed = take => drop(outage.sift(failed)?),
            () = worker.fitness.until(lane, false) => withdraw.cancel(),
            () = stop.cancelled() => {}
        }
        offer(0);
        subscription.close().await;
    }
    let drain = async { while visits.join_next().await.is_some() {} };
    if tokio::time::timeout(settings.fetch.timeout + DRAIN_GRACE, drain).await.is_err() {
        tracing::warn!("{} URLs could not be settled, and will be fetched again", visits.len());
    }
    Ok(())
}

/// Returns only when it fails.
async fn take_deliveries(
    worker: &Arc<Worker>,
    subscription: &mut dyn Subscription,
    visits: &mut JoinSet<Result<(), Fault>>,
    capacity: usize,
    withdraw: &CancellationToken,
) -> Result<(), Fault> {
    loop {
        tokio::select! {
            biased;
            // A visit that panicked has lost its claim, which lapses.
            Some(visited) = visits.join_next() => visited.unwrap_or(Ok(()))?,
            delivery = subscription.next(), if visits.len() < capacity => {
                // Boxed, or the runtime would copy its many kilobytes as it starts and as it ends.
                visits.spawn(Box::pin(handle(worker.clone(), delivery?, withdraw.clone())));
            }
        }
    }
}

async fn handle(worker: Arc<Worker>, delivery: Delivery, withdraw: CancellationToken) -> Result<(), Fault> {
    visit(&worker, &delivery.message, &withdraw).await?;
    delivery.acknowledge().await;
    Ok(())
}
