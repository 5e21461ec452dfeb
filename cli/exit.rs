//! Exit statuses.

use std::fmt::{self, Display};
use std::process::ExitCode;

use mosey_model::job::{Job, JobState, StoppedBy};
use mosey_scheduler::export::BadOptions;

use crate::terminal::say;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Exit {
    Done = 0,
    CouldNotRun = 1,
    BadUsage = 2,
    Incomplete = 3,
}

impl Exit {
    pub(crate) fn of_ended(job: &Job) -> Self {
        let had_its_way = job.state == JobState::Done && job.stopped_by.is_none_or(StoppedBy::is_limit);
        if had_its_way && job.counts.failed == 0 && job.counts.pages > 0 {
            Self::Done
        } else {
            Self::Incomplete
        }
    }
}

#[derive(Debug)]
struct UsageError(String);

impl Display for UsageError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for UsageError {}

/// An error in the command line or the settings.
pub(crate) fn usage(message: impl Display) -> anyhow::Error {
    UsageError(message.to_string()).into()
}

pub(crate) fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
}

pub(crate) fn conclude(ran: anyhow::Result<Exit>, is_service: bool) -> ExitCode {
    let exit = ran.unwrap_or_else(|error| {
        // As in `mosey export | head`. A command that does more than print lets no such error get here.
        if is_broken_pipe(&error) {
            return Exit::Done;
        }
        if is_service {
            tracing::error!("{error:#}");
        } else {
            say(format!("error: {error:#}"));
        }
        if error.is::<UsageError>() || error.is::<BadOptions>() { Exit::BadUsage } else { Exit::CouldNotRun }
    });
    ExitCode::from(exit as u8)
}
