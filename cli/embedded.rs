//! Embedded mode: the same scheduler and worker, in this process.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use mosey_frontier::steps::{Control, JobOrder};
use mosey_model::JobId;
use mosey_model::job::{Job, JobSpec, JobState, Mode};
use mosey_runtime::Services;
use mosey_runtime::settings::Settings;
use mosey_scheduler::archive::archive;
use mosey_scheduler::service::{Scheduler, journal};
use mosey_scheduler::words;

use crate::exit::Exit;
use crate::lock::CrawlLock;
use crate::signals::stop_on_signal;
use crate::terminal::say;
use crate::watch;

pub(crate) fn require_browser(settings: &Settings, spec: &JobSpec) -> Result<()> {
    if spec.mode != Mode::Html && mosey_worker::find_browser(&settings.browser)?.is_none() {
        bail!(
            "this --mode needs Chromium: install it (`apt-get install chromium`), or name it in `browser.path`"
        );
    }
    Ok(())
}

pub(crate) async fn run_and_conclude(services: &Services, lock: CrawlLock, job: &JobId) -> Result<Exit> {
    match run(services, lock, job).await? {
        Some(ended) => Ok(watch::conclude(services, &ended).await),
        None => Ok(Exit::CouldNotRun),
    }
}

/// Runs one job to its end. `None` if a signal has paused it.
pub(crate) async fn run(services: &Services, _lock: CrawlLock, job: &JobId) -> Result<Option<Job>> {
    let frontier = &services.frontier;
    let order = |job: &JobId, order| frontier.run(Control { job: job.clone(), order });
    let mut settings = Settings::clone(&services.settings);
    if let Some(spec) = frontier.spec(job).await? {
        require_browser(&settings, &spec)?;
        settings.budget = spec.limits.or(settings.budget);
        if spec.mode == Mode::Html {
            settings.browser.tabs = 0;
        }
    }
    let services = &Services { settings: Arc::new(settings), ..services.clone() };
    for other in
        frontier.jobs().await?.iter().filter(|other| other.id != *job && other.state == JobState::Running)
    {
        order(&other.id, JobOrder::Pause).await?;
        say(format!(
            "An earlier job is unfinished. To go on with it: {}",
            words::command(services, "resume", &other.id)
        ));
    }

    let stop = stop_on_signal()?;
    let finished = stop.child_token();
    let scheduler = Scheduler::join(services).await?;
    let watching = async {
        let _finish = finished.clone().drop_guard();
        stop.run_until_cancelled(watch::until_ended(services, job)).await.transpose()
    };
    tokio::try_join!(watching, scheduler.run(&finished), mosey_worker::run(services, &finished))?;

    let last = order(job, JobOrder::Pause).await?.context("the job has gone from the store")?;
    tokio::try_join!(journal::store_all(services), archive(services, job))?;
    if !last.state.has_ended() {
        let resume = words::command(services, "resume", job);
        say(format!(
            "Paused with {} still to fetch. To go on: {resume}",
            words::count(last.counts.waiting(), "URL")
        ));
        return Ok(None);
    }
    Ok(Some(last))
}
