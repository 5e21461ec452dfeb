//! `status`, for a job and for the fleet.

use anyhow::Result;
use jiff::Timestamp;
use mosey_frontier::steps::{DomainSet, JobReport};
use mosey_model::Time;
use mosey_model::job::{JobRef, JobState};
use mosey_runtime::Services;
use mosey_scheduler::jobs::advice;
use mosey_scheduler::jobs::results::find_job;
use mosey_scheduler::jobs::shortfall::Shortfall;
use mosey_scheduler::jobs::status::JobStatus;
use mosey_scheduler::words;
use serde::Serialize;

use crate::control::named;
use crate::domain::{self, DomainView};
use crate::exit::Exit;
use crate::lock::is_crawling;
use crate::terminal::print;
use crate::watch;

/// Each costs a read of every shard.
const JOBS_EXPLAINED: usize = 20;
const WAITS_OF_A_JOB: usize = 3;
const DOMAINS_SHOWN: usize = 10;

#[derive(Serialize)]
struct FleetView<'a> {
    workers: u32,
    schedulers: u32,
    jobs: Vec<JobStatus>,
    domains: Vec<DomainView<'a>>,
    waiting_for: Vec<String>,
    data_lost_at: Option<Timestamp>,
}

/// What keeps every job from going on.
pub(crate) async fn obstacles(services: &Services) -> Result<Vec<String>> {
    if services.settings.is_fleet() || is_crawling(services)? {
        return Ok(watch::waits_of_fleet(services).await?);
    }
    Ok(vec!["nothing is crawling from this store: `mosey resume` runs an unfinished job".into()])
}

pub(crate) async fn job(services: &Services, job: JobRef, json: bool) -> Result<Exit> {
    let id = &named(services, job).await?;
    let report = find_job(services, id).await?;
    let job = &report.job;
    let mut waits = if job.state == JobState::Running { obstacles(services).await? } else { Vec::new() };
    for (_, sentence) in words::waits(&report) {
        if !waits.contains(&sentence) {
            waits.push(sentence);
        }
    }
    if json {
        print(serde_json::to_string(&JobStatus::of(&report).waiting_for(waits))?)?;
    } else if job.state.has_ended() {
        print(words::summary(job).join("\n").replacen("Job", &format!("Job {id}"), 1))?;
        advice::for_job(services, job).await.into_iter().flatten().try_for_each(print)?;
        Shortfall::of_job(services, id).await.unwrap_or_default().notes().iter().try_for_each(print)?;
    } else {
        print(format!("Job {id} is {}: {}", job.state, words::progress(&report)))?;
        let waits = waits.iter().map(|sentence| format!("  {sentence}"));
        words::problems(job)
            .chain(waits)
            .chain(words::stopped_by(job).map(String::from))
            .try_for_each(print)?;
    }
    Ok(Exit::Done)
}

pub(crate) async fn fleet(services: &Services, json: bool) -> Result<Exit> {
    let frontier = &services.frontier;
    let mut fleet = frontier.fleet().await?;
    if !services.settings.is_fleet() && !is_crawling(services)? {
        (fleet.workers, fleet.schedulers) = (0, 0);
    }
    let unfinished = frontier.jobs().await?.into_iter().filter(|job| !job.state.has_ended());
    let jobs: Vec<_> = unfinished.map(|job| JobReport::of(job, fleet.now)).collect();
    let domains = frontier.domains(DomainSet::Busy).await?.take(DOMAINS_SHOWN).await?;
    let domains = Vec::from_iter(domains.into_iter().map(|report| domain::in_force(services, report)));
    let waiting_for = if services.settings.is_fleet() || !jobs.is_empty() {
        obstacles(services).await?
    } else {
        Vec::new()
    };
    if json {
        print(serde_json::to_string(&FleetView {
            workers: fleet.workers,
            schedulers: fleet.schedulers,
            jobs: jobs.iter().map(JobStatus::of).collect(),
            domains: domains.iter().map(DomainView::of).collect(),
            waiting_for,
            data_lost_at: fleet.data_lost_at.map(Time::timestamp),
        })?)?;
        return Ok(Exit::Done);
    }
    let counts = [
        (fleet.workers.into(), "worker"),
        (fleet.schedulers.into(), "scheduler"),
        (jobs.len() as u64, "unfinished job"),
    ];
    print(counts.map(|(count, noun)| words::count(count, noun)).join(", "))?;
    waiting_for.iter().try_for_each(|sentence| print(format!("  {sentence}")))?;
    if let Some(time) = fleet.data_lost_at {
        print(format!(
            "  Redis lost its data at {:.0}; records already in the store can be exported",
            time.timestamp()
        ))?;
    }
    if !jobs.is_empty() {
        print("")?;
        for (number, report) in jobs.iter().enumerate() {
            print(format!("{}  {:7}  {}", report.job.id, report.job.state, words::progress(report)))?;
            let is_explained = number < JOBS_EXPLAINED && report.job.state == JobState::Running;
            let whole = if is_explained { frontier.job(&report.job.id).await? } else { None };
            for (_, sentence) in whole.iter().flat_map(words::waits).take(WAITS_OF_A_JOB) {
                print(format!("  {sentence}"))?;
            }
        }
    }
    if !domains.is_empty() {
        print(format!("\n{}", domain::heading()))?;
        domains.iter().try_for_each(|report| print(domain::row(report, fleet.now)))?;
    }
    Ok(Exit::Done)
}
