//! Takes the chores that a shard has for its jobs, and does several at once.

use std::sync::Arc;
use std::time::Duration;

use mosey_frontier::limits::{CHORE, RECHECK};
use mosey_frontier::steps::{Chore, ChoreKind, Chores, EndChore, JobOrder, TakeChores};
use mosey_frontier::{Outage, Wake};
use mosey_model::{Fault, Shard};
use mosey_runtime::Services;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::{backlog, parts};
use crate::archive::head;

const AT_ONCE: usize = 32;

pub(super) async fn run(services: &Services, shard: Shard) -> Result<(), Fault> {
    let frontier = services.frontier.shard(shard);
    let changed = Notify::new();
    let listen = async {
        loop {
            frontier.changed(Wake::Chores).await?;
            changed.notify_one();
        }
    };
    let outage = Arc::new(Outage::of("a shard or the store, to go on with a job"));
    let mut running = JoinSet::new();
    let work = async {
        loop {
            let Chores { chores, rest } =
                frontier.insist(TakeChores { count: AT_ONCE - running.len() }).await?;
            for chore in chores {
                let (services, outage) = (services.clone(), outage.clone());
                running.spawn(async move {
                    // The fault may be one job's alone, so it ends nothing, and a success says nothing of it.
                    if let Err(fault) = do_chore(&services, shard, chore).await {
                        let _ = outage.sift::<()>(Err(Fault::Unavailable(fault.to_string())));
                    }
                });
            }
            let has_room = running.len() < AT_ONCE;
            tokio::select! {
                // One that panicked comes again.
                Some(_) = running.join_next() => {}
                _ = tokio::time::timeout(rest, changed.notified()), if has_room => {}
            }
            while running.try_join_next().is_some() {}
        }
    };
    tokio::select! {
        failed = listen => failed,
        failed = work => failed,
    }
}

/// It is safe to stop at any point, to go on hours later, and to do what another is doing.
pub async fn do_chore(services: &Services, shard: Shard, chore: Chore) -> Result<(), Fault> {
    let Chore { kind, job, created } = &chore;
    let pace = match kind {
        ChoreKind::Backlog => match backlog::tend(services, shard, job).await {
            // Redis has lost the job's end, and `delete` has removed its segments.
            Err(fault) if services.store.is_deleted(job).await? => {
                services.frontier.control(job, JobOrder::Cancel).await.and(Err(fault))
            }
            pace => pace,
        },
        ChoreKind::Shards if shard == Shard::HOME => head::tend(services, job).await,
        ChoreKind::Shards => parts::tend(services, shard, job).await,
        ChoreKind::Segments => {
            services.store.segments(job, *created, shard).remove_all().await?;
            Ok((Duration::ZERO, CHORE))
        }
    };
    let (rest, again_in) = *pace.as_ref().unwrap_or(&(RECHECK, RECHECK));
    services.frontier.shard(shard).run(EndChore { chore, rest, again_in }).await?;
    pace.map(drop)
}
