//! Opens a job that is done for another round, in which its failed URLs are asked for again.
//!
//! The earlier rounds' records stay where they are, and a reader passes over those that failed. Until the round
//! has all of its URLs it counts for nothing, so a `retry` that is killed loses no record.

use std::collections::HashSet;

use mosey_frontier::steps::{NoteRedirect, Reopen, Seen};
use mosey_model::cookies::SavedCookie;
use mosey_model::headers::Header;
use mosey_model::job::{Account, Counts, Job, JobSpec, JobState, Rules, StoppedBy};
use mosey_model::record::{Outcome, Record};
use mosey_model::scope::Scope;
use mosey_model::task::{Role, mark_of};
use mosey_model::{JobId, Shard, Token};
use mosey_runtime::Services;

use super::batches::Batches;
use super::incremental::Series;
use super::intake::{IntakeError, OpenJob, Seed, anchors_of, announce};
use super::records::RecordReader;
use super::results::find_job;
use crate::service::archive::archive;

/// A database takes marks in their order with a small part of the writes.
const MARKS_SORTED_AT_ONCE: usize = 250_000;

/// A job's own are not kept.
#[derive(Default)]
pub struct Credentials {
    /// They replace the job's own of the same names.
    pub headers: Vec<Header>,
    pub cookies: Option<Vec<SavedCookie>>,
}

/// Returns how many URLs had failed.
pub async fn retry(services: &Services, id: &JobId, credentials: Credentials) -> Result<u64, IntakeError> {
    retry_within(None, services, id, credentials).await
}

/// The same, if a `tier` lets the job's tenant have one more job.
pub(crate) async fn retry_within(
    tier: Option<String>,
    services: &Services,
    id: &JobId,
    Credentials { headers, cookies }: Credentials,
) -> Result<u64, IntakeError> {
    services.check_durability().await?;
    archive(services, id).await?;
    let job = find_job(services, id).await?.job;
    let refusal = |why: &str| IntakeError::Refused(format!("job {id} {why}"));
    match job.state {
        JobState::Done if job.counts.failed == 0 => return Ok(0),
        JobState::Done => {}
        JobState::Cancelled => return Err(refusal("was cancelled, which is for good: start a new one")),
        _ => return Err(refusal("has not ended: `mosey wait` waits for it")),
    }
    let mut spec =
        services.store.summary(id).await?.ok_or_else(|| refusal("is not in the store: check `store`"))?.spec;
    spec.headers.retain(|own| !headers.iter().any(|given| given.name == own.name));
    if let Some(Header { name, .. }) = spec.headers.iter().find(|header| header.value.is_none()) {
        return Err(refusal(&format!("had a credential, which is not kept: add --header '{name}: …'")));
    }
    if spec.cookies.is_some() && cookies.is_none() {
        return Err(refusal("had cookies, which are not kept: add --cookies FILE"));
    }
    spec.headers.extend(headers);
    spec.cookies = cookies;
    spec.round = job.round + 1;

    // Opened first, because the frontier will soon describe the new round.
    let earlier = RecordReader::open(services, id.clone()).await?;
    let overtaken = || refusal("has only just ended, or been retried: look at its status, and ask again");
    if earlier.round() != job.round {
        return Err(overtaken());
    }
    let reopen = Reopen {
        job: next_round(&job, &spec),
        spec: serde_json::to_string(&spec).expect("plain data"),
        tier,
        opener: Token::generate(),
    };
    let mut open = match OpenJob::reopen(&services.frontier, reopen).await {
        Err(IntakeError::Closed) => return Err(overtaken()),
        open => open?,
    };
    // The frontier forgets an ended job, so only the store knows what happened while this process was stalled.
    let stored = services.store.summary(id).await?;
    if stored.is_none_or(|summary| summary.job.round != job.round) || services.store.is_deleted(id).await? {
        open.cut_short(StoppedBy::IntakeInterrupted).await;
        archive(services, id).await?;
        return Err(overtaken());
    }
    if let Some(incremental) = &spec.incremental {
        Series::open(services, &incremental.name).await?.before(id).tell_known(&mut open).await?;
    }
    announce(services, id, &spec).await?;
    feed(&mut open, earlier, &spec).await?;
    open.seal().await.map(|_| job.counts.failed)
}

fn next_round(job: &Job, spec: &JobSpec) -> Job {
    let Counts { settled, failed, uncounted, .. } = job.counts;
    let kept = settled - failed;
    // The failed URLs come back as uncounted ones, which must not make room for more pages.
    let max_pages = job.rules.max_pages.map(|most| most.saturating_sub(failed.saturating_sub(uncounted)));
    let uncounted = uncounted.saturating_sub(failed);
    Job {
        round: spec.round,
        out_of_time: false,
        logs: job.all_logs(),
        logged: kept,
        account: job.account.clone().map(|account| Account { credit: 0, awaited: 0, ..account }),
        // As a job that follows links does, it waits for its intake to end.
        rules: Rules { follows_links: true, max_pages, ..spec.into() },
        counts: Counts {
            batches: 0,
            accepted: kept,
            settled: kept,
            failed: 0,
            left_alone: 0,
            uncounted,
            archived: kept,
            ..job.counts
        },
        problems: job.problems.iter().filter(|problem| problem.outcome != Outcome::Failed).cloned().collect(),
        ..job.clone()
    }
}

/// Every URL is either seen or waiting again, and the seeds leave their anchors as they did.
async fn feed(open: &mut OpenJob, mut earlier: RecordReader<'_>, spec: &JobSpec) -> Result<(), IntakeError> {
    let layout = open.layout();
    let mut seen = Vec::new();
    // Where a seed was redirected to, without widening the scope.
    let mut out_of_scope = HashSet::new();
    while let records @ [_, ..] = &earlier.next_records().await?[..] {
        let mut anchors = Batches::default();
        let mut failed = Vec::new();
        for record @ Record { url, role, referrer, location, .. } in records {
            let Some(mut task) = record.task_again() else { continue };
            let shard = layout.shard_of(&record.domain);
            let own = match (role, referrer) {
                (Role::Seed, None) => anchors_of(&task.url, spec),
                (Role::Seed, Some(from)) => {
                    let from = from.parse().ok().filter(|_| !out_of_scope.contains(from));
                    let anchor = from.and_then(|from| spec.scope.anchor_after_redirect(&from, &task.url));
                    if anchor.is_none() && spec.scope == Scope::Prefix {
                        out_of_scope.insert(url.clone());
                    }
                    anchor.into_iter().collect()
                }
                _ => Vec::new(),
            };
            if !own.is_empty() {
                anchors.to(shard).anchors.extend(own);
            }
            let domain = (!role.is_aside()).then(|| record.domain.clone());
            if record.outcome == Outcome::Failed {
                // Under another mark, so that it counts at its domain and is still new.
                seen.push((shard, Seen { mark: mark_of(&format!("failed {url}")), domain, target: None }));
                task.attempts = record.attempts;
                failed.push(Seed::again(&task));
            } else {
                let target = location.as_ref().and_then(|target| target.parse().ok());
                let target = target.map(|target| NoteRedirect::target(layout, shard, &target));
                seen.push((shard, Seen { mark: record.seen_mark(), domain, target }));
            }
        }
        open.send(anchors).await?;
        open.add(failed, &mut 0).await?;
        if seen.len() >= MARKS_SORTED_AT_ONCE {
            tell_seen(open, std::mem::take(&mut seen)).await?;
        }
    }
    tell_seen(open, seen).await
}

async fn tell_seen(open: &mut OpenJob, mut seen: Vec<(Shard, Seen)>) -> Result<(), IntakeError> {
    seen.sort_unstable_by(|(_, a), (_, b)| a.mark.cmp(&b.mark));
    let mut by_shard = Batches::default();
    seen.into_iter().for_each(|(shard, url)| by_shard.to(shard).seen.push(url));
    open.send(by_shard).await
}
