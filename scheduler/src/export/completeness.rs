//! Whether the records that were read are all that a job was meant to have.

use anyhow::Result;
use mosey_model::JobId;
use mosey_model::job::{Job, JobState, StoppedBy};
use mosey_runtime::Services;

use crate::jobs::results::find_job_if_any;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Completeness {
    Whole,
    /// It ended at a limit that its user set.
    Limited,
    Unfinished,
    Cancelled,
    ListCutShort,
    /// Nothing is left of the job but some records.
    Lost,
}

impl Completeness {
    /// Ask after the reading: the job may have gone on meanwhile.
    pub(super) async fn of(services: &Services, job: &JobId, records_read: u64) -> Result<Self> {
        let job = match find_job_if_any(services, job).await {
            Ok(report) => report.map(|report| report.job),
            // A job that has ended can be exported while Redis is down.
            Err(fault) => Some(services.store.summary(job).await?.ok_or(fault)?.job),
        };
        Ok(job.map_or(Self::Lost, |job| Self::of_job(&job, records_read)))
    }

    fn of_job(job: &Job, records_read: u64) -> Self {
        if job.state == JobState::Cancelled {
            return Self::Cancelled;
        }
        if job.state != JobState::Done || job.abandoned || records_read != job.counts.settled {
            return Self::Unfinished;
        }
        match job.stopped_by {
            None => Self::Whole,
            Some(by) if by.is_limit() => Self::Limited,
            Some(StoppedBy::Cancel) => Self::Cancelled,
            Some(_) => Self::ListCutShort,
        }
    }

    /// Why the export is only a part.
    pub(super) fn words(self, job: &JobId) -> Option<String> {
        let why = match self {
            Self::Whole => return None,
            Self::Limited => "stopped at one of its --max limits",
            Self::Unfinished => "is unfinished",
            Self::Cancelled => "was cancelled",
            Self::ListCutShort => "did not get all of its list",
            Self::Lost => "was lost with Redis's data",
        };
        Some(format!("This export is partial: job {job} {why}."))
    }

    pub(super) fn is_as_asked(self) -> bool {
        matches!(self, Self::Whole | Self::Limited)
    }
}
