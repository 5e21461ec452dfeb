//! What a job looks like at the start of its next round: without the records that are to be replaced.

use std::collections::HashSet;

use mosey_frontier::steps::Candidate;
use mosey_model::job::{Account, Counts, Job, JobSpec, JobState, Rules, StoppedBy};
use mosey_model::record::{Reason, Record};
use mosey_model::task::seen_mark;
use mosey_runtime::Services;

use super::leftovers::{self, Leftover, LeftoverFile};
use crate::jobs::choice::Choice;
use crate::jobs::intake::IntakeError;
use crate::jobs::records::RecordReader;

pub(super) struct NextRound {
    job: Job,
    replaced: u64,
    leftovers: Vec<LeftoverFile>,
    leaves_some: bool,
}

impl NextRound {
    /// `None` if it would have nothing to fetch.
    pub(super) async fn plan(
        services: &Services,
        job: &Job,
        mut earlier: RecordReader<'_>,
        choice: &Choice,
    ) -> Result<Option<Self>, IntakeError> {
        let is_cancelled = job.state == JobState::Cancelled;
        let has_leftovers =
            is_cancelled || job.out_of_time || job.retried.last().is_some_and(|last| last.left_some);
        let leftovers =
            if has_leftovers { services.store.leftover_files(&job.id).await? } else { Vec::new() };
        if leftovers.is_empty() && job.counts.waiting() > 0 {
            return Err(refusal(
                job,
                "was cancelled by a version of mosey that kept no waiting URLs: start a new one",
            ));
        }
        let (mut takes_some, mut uncounted, mut passed_over) = (false, 0, HashSet::new());
        for file in &leftovers {
            for Leftover { task, .. } in leftovers::read(&services.store, file).await? {
                let is_taken = choice.takes_leftover(&task);
                takes_some |= is_taken;
                passed_over.extend((!is_taken).then(|| seen_mark(&task.url)));
                uncounted += u64::from(Candidate::is_uncounted(&task));
            }
        }
        let mut next = Self { job: job.clone(), replaced: 0, leftovers, leaves_some: false };
        while let records @ [_, ..] = &earlier.next_records().await?[..] {
            for record in records {
                // The files also have URLs that an earlier round went on to fetch.
                if !passed_over.is_empty() {
                    passed_over.remove(&record.seen_mark());
                }
                if choice.takes(record) {
                    next.take_out(record);
                } else {
                    next.leaves_some |= record.reason == Some(Reason::MaxTime);
                }
            }
        }
        next.leaves_some |= !passed_over.is_empty();
        let leaves_some = next.leaves_some;
        let Job { counts, stopped_by, .. } = &mut next.job;
        counts.uncounted = counts.uncounted.saturating_sub(uncounted.min(counts.waiting()));
        *stopped_by = match *stopped_by {
            Some(StoppedBy::MaxTime | StoppedBy::Cancel) if !leaves_some => None,
            // A limit on pages would pass for a job that went as it was asked to.
            by if by.is_none_or(StoppedBy::is_limit) && leaves_some && is_cancelled => {
                Some(StoppedBy::Cancel)
            }
            other => other,
        };
        Ok((takes_some || next.replaced > 0).then_some(next))
    }

    fn take_out(&mut self, record: &Record) {
        let Job { counts, problems, .. } = &mut self.job;
        self.replaced += 1;
        let of_outcome = counts.of_outcome(record.outcome);
        *of_outcome = of_outcome.saturating_sub(1);
        counts.pages = counts.pages.saturating_sub(record.is_page().into());
        let own =
            problems.iter_mut().filter(|problem| Some(problem.reason) == record.reason && problem.count > 0);
        if let Some(problem) = own.min_by_key(|problem| problem.status != record.status) {
            problem.count -= 1;
        }
    }

    pub(super) fn into_job(self, spec: &JobSpec, choice: &Choice) -> (Job, Vec<LeftoverFile>) {
        let Self { mut job, replaced, leftovers, leaves_some } = self;
        let Counts { settled, uncounted, .. } = job.counts;
        let kept = settled - replaced;
        // The replaced URLs come back as uncounted ones, which must not make room for more pages.
        let max_pages =
            job.rules.max_pages.map(|most| most.saturating_sub(replaced.saturating_sub(uncounted)));
        job.problems.retain(|problem| problem.count > 0);
        job.retried.push(choice.stored(leaves_some));
        let job = Job {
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
                left_alone: 0,
                uncounted: uncounted.saturating_sub(replaced),
                archived: kept,
                ..job.counts
            },
            ..job
        };
        (job, leftovers)
    }
}

/// Why there is no next round.
pub(super) fn refusal(job: &Job, why: &str) -> IntakeError {
    IntakeError::Refused(format!("job {} {why}", job.id))
}
