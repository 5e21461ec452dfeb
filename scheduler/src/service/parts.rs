//! What a job's part needs: its links are carried to other shards, and its head is asked for pages and credit.
//! `mail.lua` and `parts.lua` have the other half.

use std::time::Duration;

use futures_util::future::join_all;
use mosey_frontier::limits::{CHORE, IDLE};
use mosey_frontier::steps::{
    Admission, Deliver, NoteDelivered, Outbox, Parcel, Parcels, PartView, ReadOutbox, ReadPart, Receipt,
};
use mosey_frontier::{BATCH_WEIGHT, Frontier};
use mosey_model::job::Job;
use mosey_model::{Fault, JobId, Shard};
use mosey_runtime::Services;

/// Links gather for this long, so that they share their steps.
const GATHER: Duration = Duration::from_millis(100);
/// The rest of a part that is waiting for something.
const BRIEFLY: Duration = Duration::from_millis(10);
/// A shard that is down must not hold up the links for the others.
const PATIENCE: Duration = Duration::from_secs(1);

/// Returns how long to rest if there is news, and if there is none.
pub(super) async fn tend(
    services: &Services,
    shard: Shard,
    id: &JobId,
) -> Result<(Duration, Duration), Fault> {
    let frontier = &services.frontier;
    let PartView { now, part, .. } = frontier.shard(shard).run(ReadPart { job: id.clone() }).await?;
    let Some(part) = part else { return Ok((GATHER, CHORE)) };
    // One that has sent all that it keeps is asked now and then whether the target still has it.
    let is_due = |outbox: &&Outbox| {
        outbox.sent < outbox.ends || (outbox.first < outbox.ends && now - outbox.heard_at >= CHORE)
    };
    let due = part.outboxes.iter().filter(|_| !part.job.state.has_ended()).filter(is_due);
    let carrying =
        due.map(|outbox| tokio::time::timeout(PATIENCE, carry(frontier, &part.job, shard, *outbox)));
    let carried = join_all(carrying).await;
    let is_behind = !carried.iter().all(|carried| matches!(carried, Ok(Ok(true))));

    let is_waiting = part.need.pages > 0 || part.need.credit > part.paid;
    if is_waiting || part.need.is_idle || now - part.aligned_at >= CHORE {
        frontier.align(id, shard, 0).await?;
    }
    let rest = if carried.is_empty() || part.need.is_idle { BRIEFLY } else { GATHER };
    carried.into_iter().flatten().try_for_each(|carried| carried.map(drop))?;
    let again_in = if is_behind || part.need.pages > 0 {
        GATHER
    } else if part.outboxes.iter().any(|outbox| outbox.first < outbox.ends) {
        CHORE
    } else {
        IDLE / 2
    };
    Ok((rest, again_in))
}

/// Returns whether the target now has all that the outbox had.
async fn carry(frontier: &Frontier, job: &Job, source: Shard, outbox: Outbox) -> Result<bool, Fault> {
    let (id, created, target) = (&job.id, job.created, outbox.shard);
    loop {
        let read = frontier.shard(source).run(ReadOutbox { job: id.clone(), created, target }).await?;
        let Some(Parcels { epoch, first, from, parcels }) = read else { return Ok(true) };
        let (links, count) = open(&parcels)?;
        let upto = from + count;
        let deliver = Deliver { job: id.clone(), created, source, epoch, first, from, upto, links };
        let mut receipt = frontier.shard(target).run(deliver.clone()).await?;
        if receipt.is_none() {
            receipt = match frontier.align(id, target, 0).await? {
                Some(_) => frontier.shard(target).run(deliver).await?,
                // The target has lost the job, which says so when it ends.
                None => Some(Receipt { upto, safe: upto }),
            };
        }
        let Some(receipt) = receipt else { return Ok(false) };
        frontier
            .shard(source)
            .run(NoteDelivered { job: id.clone(), created, target, epoch, receipt })
            .await?;
        if receipt.upto >= outbox.ends || receipt.upto == from {
            return Ok(receipt.upto >= outbox.ends);
        }
    }
}

/// As many of the first as one step can admit, and how many those are.
fn open(parcels: &[String]) -> Result<(Vec<Admission>, u64), Fault> {
    let mut opened: Vec<Admission> = Vec::new();
    let mut weight = 0;
    let mut count = 0;
    for parcel in parcels {
        let links = Parcel::unpack(parcel)?;
        weight += links.weight();
        count += 1;
        match opened.last_mut().filter(|before| !before.is_redirect && !links.is_redirect) {
            Some(before) => before.candidates.extend(links.candidates),
            None => opened.push(links),
        }
        if weight >= BATCH_WEIGHT {
            break;
        }
    }
    Ok((opened, count))
}
