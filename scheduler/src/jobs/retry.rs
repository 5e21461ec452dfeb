//! Opens a job that is done for another round, in which its failed URLs are asked for again.
//!
//! The round starts with the records that stay, so a reader needs only the latest. Until it has all
//! of its URLs it counts for nothing, so a `retry` that is killed loses no record.

use mosey_frontier::limits::RECORDS_IN_A_FILE;
use mosey_frontier::steps::{Admission, Reopen, Seen};
use mosey_model::headers::Header;
use mosey_model::job::{Account, Counts, Job, JobSpec, JobState, Rules, StoppedBy};
use mosey_model::record::{Outcome, Record};
use mosey_model::task::{Role, mark_of};
use mosey_model::{Fault, JobId, Token};
use mosey_runtime::Services;

use super::incremental::Series;
use super::intake::{IntakeError, OpenJob, Seed, anchors_of};
use super::results::{RecordReader, find_job};
use crate::service::archive::archive;

/// Returns how many URLs had failed. `headers` replace the job's own of the same names.
pub async fn retry(services: &Services, id: &JobId, headers: Vec<Header>) -> Result<u64, IntakeError> {
    retry_within(None, services, id, headers).await
}

/// The same, if a `tier` lets the job's tenant have one more job.
pub(crate) async fn retry_within(
    tier: Option<String>,
    services: &Services,
    id: &JobId,
    headers: Vec<Header>,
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
    spec.headers.extend(headers);
    spec.round = job.round + 1;

    // Opened first, because the frontier will soon describe the new round.
    let earlier = RecordReader::open(services, id.clone()).await?;
    let overtaken = || refusal("has only just ended, or been retried: look at its status, and ask again");
    if earlier.round() != job.round {
        return Err(overtaken());
    }
    let lines = carry_records(services, id, earlier.clone()).await?;
    let reopen = Reopen {
        job: next_round(&job, &spec),
        spec: serde_json::to_string(&spec).expect("plain data"),
        lines,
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
    feed(&mut open, earlier, &spec).await?;
    open.seal().await.map(|_| job.counts.failed)
}

fn next_round(job: &Job, spec: &JobSpec) -> Job {
    let Counts { settled, failed, uncounted, .. } = job.counts;
    let kept = settled - failed;
    let archived = kept - kept % u64::from(RECORDS_IN_A_FILE);
    // The failed URLs come back as uncounted ones, which must not make room for more pages.
    let max_pages = job.rules.max_pages.map(|most| most.saturating_sub(failed.saturating_sub(uncounted)));
    let uncounted = uncounted.saturating_sub(failed);
    Job {
        round: spec.round,
        out_of_time: false,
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
            archived,
            ..job.counts
        },
        problems: job.problems.iter().filter(|problem| problem.outcome != Outcome::Failed).cloned().collect(),
        ..job.clone()
    }
}

/// Stores the records that stay as the new round's files, and returns those that do not fill one.
async fn carry_records(
    services: &Services,
    id: &JobId,
    mut reader: RecordReader<'_>,
) -> Result<Vec<String>, Fault> {
    let round = reader.round() + 1;
    let mut kept = Vec::new();
    let mut first = 0;
    while let lines @ [_, ..] = &reader.next().await?[..] {
        for line in lines {
            kept.extend((reader.parse(line)?.outcome != Outcome::Failed).then(|| line.clone()));
            if kept.len() == RECORDS_IN_A_FILE as usize {
                let file = services.store.pack_records(id, round, first, std::mem::take(&mut kept)).await?;
                services.store.replace_file(file).await?;
                first += u64::from(RECORDS_IN_A_FILE);
            }
        }
    }
    Ok(kept)
}

/// Every URL is either seen or waiting again, and the seeds leave their anchors as they did.
async fn feed(open: &mut OpenJob, mut earlier: RecordReader<'_>, spec: &JobSpec) -> Result<(), IntakeError> {
    while let records @ [_, ..] = &earlier.next_records().await?[..] {
        let mut settled = Admission::default();
        let mut failed = Vec::new();
        for record @ Record { url, role, referrer, location, .. } in records {
            let Some(mut task) = record.task_again() else { continue };
            match (role, referrer) {
                (Role::Seed, None) => settled.anchors.extend(anchors_of(&task.url, spec)),
                (Role::Seed, Some(_)) => settled.anchors.extend(spec.scope.anchor(&task.url)),
                _ => {}
            }
            let domain = (*role != Role::Asset).then(|| record.domain.clone());
            if record.outcome == Outcome::Failed {
                // Under another mark, so that it counts at its domain and is still new.
                settled.seen.push(Seen { mark: mark_of(&format!("failed {url}")), domain, target: None });
                task.attempts = record.attempts;
                failed.push(Seed::again(&task));
            } else {
                settled.seen.push(Seen {
                    mark: mark_of(url),
                    domain,
                    target: location.as_deref().map(mark_of),
                });
            }
        }
        settled.anchors.sort_unstable();
        settled.anchors.dedup();
        open.send(settled).await?;
        open.add(failed, &mut 0).await?;
    }
    Ok(())
}
