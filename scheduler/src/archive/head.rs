//! What a job's head needs: its parts are told of its changes, and it ends once they all have.
//! `heads.lua` has the other half.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use mosey_frontier::Frontier;
use mosey_frontier::limits::CHORE;
use mosey_frontier::steps::{Finish, JobOrder, NoteAligned, Part, PartView, ReadPart, Records};
use mosey_model::job::{Counts, Head, Job, JobState, RecordLog, StoppedBy};
use mosey_model::record::Record;
use mosey_model::{Fault, JobId, Shard, Time};
use mosey_runtime::Services;

use super::files::RecordFiles;

const REST_FOR_A_PART: Duration = Duration::from_millis(5);

/// By shard, each with its shard's epoch.
type Parts = BTreeMap<Shard, (Time, Part)>;

/// Returns how long to rest if there is news, and if there is none.
pub(crate) async fn tend(services: &Services, id: &JobId) -> Result<(Duration, Duration), Fault> {
    let Some(Records { job, epoch, .. }) = RecordFiles::of(services, Shard::HOME, id).read().await? else {
        return Ok((Duration::ZERO, CHORE));
    };
    let rest = REST_FOR_A_PART * job.live_parts().count().saturating_sub(1) as u32;
    let is_behind = advance(services, job, epoch).await?;
    Ok((rest, if is_behind { rest + REST_FOR_A_PART } else { CHORE }))
}

/// Returns whether it has changed something, and should look again.
async fn advance(services: &Services, job: Job, epoch: Time) -> Result<bool, Fault> {
    let frontier = &services.frontier;
    let Some(head) = job.head.clone() else { return Ok(false) };
    let is_counted = head.counted == Some(epoch);
    let may_have_lost_writes = epoch > job.created && !is_counted;
    if may_have_lost_writes
        && let Some(summary) = services.store.summary(&job.id).await?
        && (summary.job.created == job.created || summary.job.round > job.round)
    {
        // The store has the end that Redis has lost, and perhaps a later round's.
        let abandoned = summary.job.round > job.round;
        return finish(frontier, &job, &head, epoch, Job { abandoned, ..summary.job }).await;
    }
    if head.aligned != Some(head.version) || (job.sealed && !is_counted) {
        return match align_all(frontier, &job, &head, epoch, may_have_lost_writes).await? {
            Some(job) => Box::pin(advance(services, job, epoch)).await,
            None => Ok(true),
        };
    }
    let Some(parts) = read_parts(frontier, &job, &head, epoch).await? else { return Ok(true) };
    if job.state != JobState::Cancelled && parts.values().any(|(_, part)| part.job.state.has_ended()) {
        // The home shard has lost a `cancel`.
        return frontier.control(&job.id, JobOrder::Cancel).await.map(|_| true);
    }
    let is_short = |(_, part): &(Time, Part)| part.job.stopped_by == Some(StoppedBy::IntakeInterrupted);
    if job.round > 0 && (parts.len() < head.parts.len() || parts.values().any(is_short)) {
        tracing::warn!(
            "Redis has lost some of the retry of job {}, so it stays as it was: retry it again",
            job.id
        );
        return finish(frontier, &job, &head, epoch, Job { abandoned: true, ..job.clone() }).await;
    }
    if !job.sealed || !have_ended(&parts, &head) {
        return Ok(false);
    }
    // Shards are not read at one moment, so a link may have passed from one that was read late to one that was
    // read early.
    if parts.len() > 1 {
        let again = read_parts(frontier, &job, &head, epoch).await?;
        if !again.is_some_and(|again| progress(&again) == progress(&parts) && have_ended(&again, &head)) {
            return Ok(true);
        }
    }
    let store_rest = parts.iter().map(|(shard, (epoch, part))| async {
        RecordFiles::of(services, *shard, &job.id).store_all_of(&part.job, *epoch).await
    });
    if try_join_all(store_rest).await?.contains(&false) {
        return Ok(true);
    }
    let sum = sum_up(services, &job, &head, &parts).await?;
    finish(frontier, &job, &head, epoch, sum).await
}

async fn finish(frontier: &Frontier, job: &Job, head: &Head, epoch: Time, sum: Job) -> Result<bool, Fault> {
    let abandoned = sum.abandoned;
    let (version, parts, sum) = (head.version, head.parts.len(), Box::new(sum));
    let is_finished = frontier
        .run(Finish { job: job.id.clone(), created: job.created, epoch, version, parts, sum })
        .await?;
    if abandoned {
        frontier.tell_parts(job).await;
    }
    Ok(!is_finished)
}

/// `None` if the home shard has restarted meanwhile. One that may have lost writes may not know all of the parts.
async fn align_all(
    frontier: &Frontier,
    job: &Job,
    head: &Head,
    epoch: Time,
    looks_everywhere: bool,
) -> Result<Option<Job>, Fault> {
    let align = |shard| async move {
        let is_known = job.live_parts().any(|known| known == shard);
        let read = || async { frontier.shard(shard).run(ReadPart { job: job.id.clone() }).await };
        if !is_known && (!looks_everywhere || read().await?.part.is_none()) {
            return Ok(None);
        }
        let part = frontier.align(&job.id, shard, 0).await?.and_then(|view| view.part);
        Ok(part.map(|part| (shard, part.allowed)))
    };
    // All are tried, though one may be down.
    let aligned = join_all(frontier.layout().await?.with_domains().map(align)).await;
    let allowed = aligned.into_iter().filter_map(Result::transpose).collect::<Result<_, Fault>>()?;
    let (id, created, version, was_sealed) = (job.id.clone(), job.created, head.version, job.sealed);
    frontier.run(NoteAligned { job: id, created, epoch, version, was_sealed, allowed }).await
}

/// `None` if one had to be aligned first: its shard has lost writes, or all of its data.
async fn read_parts(
    frontier: &Frontier,
    job: &Job,
    head: &Head,
    epoch: Time,
) -> Result<Option<Parts>, Fault> {
    let read = head.parts.iter().filter(|entry| !entry.is_lost).map(|entry| async {
        let PartView { born, epoch: own_epoch, part, .. } =
            frontier.shard(entry.shard).run(ReadPart { job: job.id.clone() }).await?;
        let is_in_line = |part: &Part| {
            let is_told = part.job.state.has_ended() || part.copied == (epoch, head.version);
            Some(born) == entry.born && part.job.created == job.created && is_told
        };
        match part.filter(is_in_line) {
            Some(part) => Ok(Some((entry.shard, (own_epoch, part)))),
            None => frontier.align(&job.id, entry.shard, 0).await.map(|_| None),
        }
    });
    join_all(read).await.into_iter().collect::<Result<Vec<_>, _>>().map(|parts| parts.into_iter().collect())
}

/// No part has a URL to fetch, and none has a link that its target lacks.
fn have_ended(parts: &Parts, head: &Head) -> bool {
    let is_lost = |shard| head.parts.iter().any(|entry| entry.shard == shard && entry.is_lost);
    parts.iter().all(|(source, (epoch, part))| {
        let mut kept =
            part.outboxes.iter().filter(|outbox| outbox.first < outbox.ends && !is_lost(outbox.shard));
        let is_delivered =
            kept.all(|outbox| received(parts, *source, outbox.shard) == Some((*epoch, outbox.ends)));
        part.need.is_idle && (is_delivered || part.job.state.has_ended())
    })
}

/// The source's epoch, and the number below which the target has its parcels.
fn received(parts: &Parts, source: Shard, target: Shard) -> Option<(Time, u64)> {
    let inbox = parts.get(&target)?.1.inboxes.iter().find(|inbox| inbox.shard == source)?;
    Some((inbox.epoch, inbox.upto))
}

fn progress(parts: &Parts) -> Vec<(Time, u64, u64)> {
    parts.values().map(|(epoch, part)| (*epoch, part.job.counts.accepted, part.job.counts.settled)).collect()
}

async fn sum_up(services: &Services, job: &Job, head: &Head, parts: &Parts) -> Result<Job, Fault> {
    let state = if job.state.has_ended() { job.state } else { JobState::Done };
    let mut sum = Job { state, head: None, ..job.clone() };
    parts.iter().for_each(|(shard, (_, part))| sum.add_part(*shard, &part.job));
    // A shard that has come back with old data lacks links that their source no longer keeps.
    let lacks_links = parts.iter().any(|(source, (_, part))| {
        part.outboxes
            .iter()
            .any(|outbox| received(parts, *source, outbox.shard).map_or(0, |(_, upto)| upto) < outbox.first)
    });
    let has_lost_parts = parts.len() < head.parts.len();
    if has_lost_parts {
        for log in services.store.stored_logs(&job.id, job.round).await? {
            if !parts.contains_key(&log.shard) {
                sum.add_log(log, count_records(services, &job.id, log).await?);
            }
        }
    }
    sum.stopped_by = if lacks_links || has_lost_parts { Some(StoppedBy::DataLost) } else { sum.stopped_by };
    if let Some(account) = &mut sum.account {
        account.credit =
            parts.values().filter_map(|(_, part)| part.job.account.as_ref()).map(|own| own.credit).sum();
    }
    sum.counts.archived = sum.counts.settled;
    Ok(sum)
}

/// For a log whose counts were lost with its shard.
async fn count_records(services: &Services, job: &JobId, log: RecordLog) -> Result<Counts, Fault> {
    let mut counts = Counts { accepted: log.count, settled: log.count, ..Counts::default() };
    for first in (0..log.count).step_by(RecordLog::IN_A_FILE as usize) {
        let lines = services.store.records(job, log, first).await?.unwrap_or_default();
        for record in lines.lines().filter_map(|line| serde_json::from_str::<Record>(line).ok()) {
            *counts.of_outcome(record.outcome) += 1;
            counts.pages += u64::from(record.is_page());
        }
    }
    Ok(counts)
}
