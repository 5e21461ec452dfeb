//! Follows a job to its end, and says at once what goes wrong or what it waits for.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, bail};
use mosey_frontier::Outage;
use mosey_frontier::steps::JobReport;
use mosey_model::job::Job;
use mosey_model::{Fault, JobId};
use mosey_runtime::Services;
use mosey_scheduler::jobs::advice;
use mosey_scheduler::jobs::results::find_job;
use mosey_scheduler::jobs::shortfall::Shortfall;
use mosey_scheduler::words;
use tokio::time::Instant;

use crate::exit::Exit;
use crate::lock::is_crawling;
use crate::terminal::{progress, say};

/// A wait is said when it begins, and then this often while it lasts.
const REPEAT_AFTER: Duration = Duration::from_secs(60);
const WAITS_SHOWN: usize = 5;

/// For a job that other processes work on.
pub(crate) async fn wait(services: &Services, job: &JobId) -> Result<Job> {
    let abandoned = async {
        while services.settings.is_fleet() || is_crawling(services)? {
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
        let last = find_job(services, job).await?.job;
        if !last.state.has_ended() {
            bail!(
                "job {job} is unfinished and nothing is running it. To go on: {}",
                words::command(services, "resume", job)
            );
        }
        Ok(last)
    };
    tokio::select! {
        ended = until_ended(services, job) => Ok(ended?),
        ended = abandoned => ended,
    }
}

/// Says how a job has ended. Also returns what it said of the pages that the job lacks.
pub(crate) async fn summarize(services: &Services, job: &Job) -> (Exit, Vec<String>) {
    words::summary(job).iter().for_each(say);
    // The job has ended as it has, whether or not its records can be read just now.
    advice::for_job(services, job).await.into_iter().flatten().for_each(say);
    let shortfall = Shortfall::of_job(services, &job.id).await.unwrap_or_default();
    let notes = shortfall.notes();
    notes.iter().for_each(say);
    (if shortfall.is_grave() { Exit::Incomplete } else { Exit::of_ended(job) }, notes)
}

pub(crate) async fn conclude(services: &Services, job: &Job) -> Exit {
    let (exit, _) = summarize(services, job).await;
    if job.counts.settled > 0 {
        let store = services.store.address();
        say(format!(
            "The results are in {store}. To read them: {}",
            words::command(services, "export", &job.id)
        ));
    }
    exit
}

pub(crate) async fn until_ended(services: &Services, job: &JobId) -> Result<Job, Fault> {
    let look = async || Ok((find_job(services, job).await?, waits_of_fleet(services).await?));
    let bar = progress("[{bar:24}] {wide_msg}");
    let outage = Outage::of("Redis");
    let began = Instant::now();
    let mut problems_said = 0;
    let mut waits_said = HashMap::<String, Instant>::new();
    // A server that cannot be reached at the start is more likely a wrong setting than an outage.
    let (mut report, mut obstacles): (JobReport, Vec<String>) = look().await?;
    while !report.job.state.has_ended() {
        for problem in report.job.problems.iter().skip(problems_said) {
            say(words::first_problem(problem));
        }
        problems_said = report.job.problems.len();
        waits_said.retain(|_, said| said.elapsed() < REPEAT_AFTER);
        let of_fleet = obstacles.into_iter().map(|sentence| (sentence.clone(), sentence));
        // Without a fleet the browser is only starting.
        report.lacks_browser &= services.settings.is_fleet();
        let waits: Vec<_> = of_fleet.chain(words::waits(&report)).collect();
        for (topic, sentence) in waits.iter().take(WAITS_SHOWN) {
            if waits_said.len() < 4 * WAITS_SHOWN && !waits_said.contains_key(topic) {
                waits_said.insert(topic.clone(), Instant::now());
                say(sentence);
            }
        }
        bar.set_length(report.job.counts.accepted);
        bar.set_position(report.job.counts.settled);
        let waiting = waits.first().map(|(_, sentence)| format!("; {sentence}")).unwrap_or_default();
        bar.set_message(words::progress(&report) + &waiting);
        let counts = &report.job.counts;
        let took = began.elapsed();
        // So that the end is seen soon after it comes.
        let time_left =
            took.mul_f64(counts.waiting().min(counts.settled) as f64 / counts.settled.max(1) as f64);
        let pause = (took / 10).min(time_left / 2 + took / 200);
        tokio::time::sleep(pause.clamp(Duration::from_millis(20), Duration::from_millis(250))).await;
        (report, obstacles) = outage.outlast(look).await?;
    }
    Ok(report.job)
}

pub(crate) async fn waits_of_fleet(services: &Services) -> Result<Vec<String>, Fault> {
    if !services.settings.is_fleet() {
        return Ok(Vec::new());
    }
    Ok(words::fleet_obstacles(&services.frontier.fleet().await?))
}
