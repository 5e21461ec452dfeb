//! A job's state and progress, for the list of jobs and for its own view.

use mosey_frontier::steps::JobReport;
use mosey_model::job::{Counts, JobName, JobState};
use mosey_model::{JobId, Time};
use serde::Serialize;

use crate::words;

const WAITS_OF_A_JOB: usize = 4;

#[derive(Serialize)]
pub(super) struct JobRow {
    id: JobId,
    name: Option<JobName>,
    state: JobState,
    priority: i32,
    created: Time,
    ended: Option<Time>,
    counts: Counts,
    time_left: Option<String>,
    notes: Vec<String>,
}

impl JobRow {
    pub(super) fn of(report: &JobReport) -> Self {
        let job = &report.job;
        let waits = if job.state.has_ended() { Vec::new() } else { words::waits(report) };
        let untold = waits.len().saturating_sub(WAITS_OF_A_JOB);
        let notes = (waits.into_iter().take(WAITS_OF_A_JOB).map(|(_, sentence)| sentence))
            .chain((untold > 0).then(|| format!("and more, which `mosey status {}` lists", job.id)))
            .chain(words::stopped_by(job).map(String::from));
        Self {
            id: job.id.clone(),
            name: job.rules.name.clone(),
            state: job.state,
            priority: job.rules.priority,
            created: job.created,
            ended: job.ended,
            counts: job.counts,
            time_left: words::time_left(report).map(words::span),
            notes: notes.collect(),
        }
    }
}
