//! A job, as `status --json` and the API give it.

use jiff::Timestamp;
use mosey_frontier::steps::JobReport;
use mosey_model::job::{JobName, JobState, Offer, Problem, StoppedBy};
use mosey_model::{JobId, Time, redact};
use serde::Serialize;
use utoipa::ToSchema;

use crate::words;

#[derive(Serialize, ToSchema)]
pub struct JobStatus {
    #[schema(value_type = String, format = "uuid")]
    id: JobId,
    #[schema(value_type = Option<String>)]
    name: Option<JobName>,
    /// The API key that started it.
    key: Option<String>,
    state: JobState,
    priority: i32,
    #[schema(value_type = String, format = DateTime)]
    created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    ended_at: Option<Timestamp>,
    accepted: u64,
    waiting: u64,
    fetched: u64,
    unchanged: u64,
    cached: u64,
    skipped: u64,
    failed: u64,
    bytes: u64,
    saved_bytes: u64,
    left_alone: u64,
    seconds_left: Option<u64>,
    stopped_by: Option<StoppedBy>,
    problems: Vec<Problem>,
    offers: Vec<Offer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waiting_for: Option<Vec<String>>,
}

impl JobStatus {
    pub fn of(report: &JobReport) -> Self {
        let job = &report.job;
        Self {
            id: job.id.clone(),
            name: job.rules.name.clone(),
            key: job.rules.tenant.clone(),
            state: job.state,
            priority: job.rules.priority,
            created_at: job.created.timestamp(),
            ended_at: job.ended.map(Time::timestamp),
            accepted: job.counts.accepted,
            waiting: job.counts.waiting(),
            fetched: job.counts.fetched,
            unchanged: job.counts.unchanged,
            cached: job.counts.cached,
            skipped: job.counts.skipped,
            failed: job.counts.failed,
            bytes: job.counts.bytes,
            saved_bytes: job.counts.saved_bytes,
            left_alone: job.counts.left_alone,
            offers: job.offers.iter().map(redacted_offer).collect(),
            seconds_left: words::time_left(report).map(|left| left.as_secs_f64().ceil() as u64),
            stopped_by: job.stopped_by,
            problems: job.problems.iter().map(redacted_problem).collect(),
            waiting_for: None,
        }
    }

    pub fn waiting_for(self, sentences: Vec<String>) -> Self {
        Self { waiting_for: Some(sentences), ..self }
    }
}

fn redacted_offer(offer: &Offer) -> Offer {
    Offer { url: redact::urls(&offer.url), ..offer.clone() }
}

/// A stored summary may be older than the rules for what is a secret.
fn redacted_problem(problem: &Problem) -> Problem {
    Problem { example: redact::urls(&problem.example), ..problem.clone() }
}
