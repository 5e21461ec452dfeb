//! `schedule …`.

use std::time::Duration;

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use mosey_frontier::steps::ReadFleet;
use mosey_model::Time;
use mosey_model::job::{JobName, JobSpec};
use mosey_model::text::parse_duration;
use mosey_runtime::Services;
use mosey_runtime::settings::Settings;
use mosey_scheduler::jobs::intake::Seed;
use mosey_scheduler::schedules::{self, Standing, Times};
use mosey_scheduler::words;
use mosey_store::standing::{Schedule, Seeds, Stream};
use serde_json::{Value, json};

use crate::exit::{Exit, usage};
use crate::job_args::{DepthArg, JobArgs, JobOptions, SeedArgs, refuse_credentials};
use crate::lock::is_crawling;
use crate::start::prepare;
use crate::terminal::{print, say};

/// A scheduler holds them while it starts a run.
const MOST_SEEDS: usize = 100_000;

#[derive(Subcommand)]
pub(crate) enum ScheduleCommand {
    /// Start a crawl of this name at set times; a scheduler or `serve` must be running
    Add(Box<NewSchedule>),
    /// List the schedules, with their next and last runs
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Start a run now, and print its job's id
    Run {
        /// The schedule's name, which its jobs have too
        name: JobName,
    },
    /// Remove a schedule; its jobs stay
    Remove {
        /// The schedule's name, which its jobs have too
        name: JobName,
    },
}

#[derive(Args)]
pub(crate) struct NewSchedule {
    /// The schedule's name, which its jobs have too
    name: JobName,
    /// Minute, hour, day, month and weekday, as in '30 2 * * *'
    #[arg(long, value_name = "EXPR")]
    cron: String,
    /// Such as Europe/Paris
    #[arg(long, value_name = "TZ", default_value = "UTC")]
    timezone: String,
    /// Delete the runs that ended this long ago, such as 30d
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, conflicts_with = "incremental")]
    keep: Option<Duration>,
    #[command(flatten)]
    seeds: SeedArgs,
    #[command(flatten)]
    options: JobOptions,
}

pub(crate) async fn run(settings: Settings, command: ScheduleCommand) -> Result<Exit> {
    let services = &Services::open(settings).await?;
    services.check_store().await?;
    let now = services.frontier.run(ReadFleet {}).await?.now;
    let find = async |name: JobName| match schedules::find(services, name.clone()).await? {
        Some(standing) => Ok(standing),
        None => bail!("there is no schedule named {name}: `mosey schedule list` has them all"),
    };
    match command {
        ScheduleCommand::Add(new) => add(services, *new, now).await?,
        ScheduleCommand::List { json: true } => {
            print(Value::from_iter(schedules::all(services).await?.iter().map(as_json)))?
        }
        ScheduleCommand::List { json: false } => {
            print(format!("{:20} {:20} {:20} {:18} LAST JOB", "NAME", "CRON", "TIME ZONE", "NEXT"))?;
            for standing in schedules::all(services).await? {
                let Standing { name, schedule: Schedule { cron, timezone, .. }, last } = &standing;
                let next = standing.next().map_or("never".into(), |next| words::clock(next, now));
                let last = last.as_ref().map(|(_, run)| run.job.as_str()).unwrap_or_default();
                print(format!("{name:20} {cron:20} {timezone:20} {next:18} {last}").trim_end())?;
            }
        }
        ScheduleCommand::Run { name } => {
            let standing = find(name).await?;
            if let Some(job) = standing.unfinished(services).await? {
                bail!("its last run, job {job}, has not ended");
            }
            let Some(job) = standing.run_now(services, now).await? else { bail!("a run has just started") };
            print(job)?;
            if !services.settings.is_fleet() && !is_crawling(services)? {
                say("Nothing is fetching yet: `mosey serve` will run it.");
            }
        }
        ScheduleCommand::Remove { name } => schedules::remove(services, &find(name).await?.name).await?,
    }
    Ok(Exit::Done)
}

async fn add(
    services: &Services,
    NewSchedule { name, cron, timezone, keep, seeds, options }: NewSchedule,
    now: Time,
) -> Result<()> {
    let Services { store, settings, .. } = services;
    let first = Times::new(&cron, &timezone)
        .map_err(usage)?
        .next_after(now)
        .ok_or_else(|| usage("--cron names no time that will come"))?;
    let (spec, mut seeds) =
        prepare(settings, JobArgs { seeds, name: Some(name.clone()), options }, DepthArg(None))?;
    refuse_credentials(&spec)?;
    let mut tasks = Vec::new();
    while let Some(read) = seeds.handfuls.recv().await {
        tasks.extend(read?.0.into_iter().map(Seed::into_task));
        if tasks.len() > MOST_SEEDS {
            return Err(usage("a schedule may have 100,000 URLs: give it a sitemap, or divide the list"));
        }
    }
    if tasks.is_empty() {
        return Err(usage("the list has no URL to crawl"));
    }
    let (namespace, name) = (&settings.namespace, &name.to_string());
    store.create().await?;
    require_free_name(services, name).await?;
    store.redefine(namespace, name, &Seeds { tasks }).await?;
    let schedule = Schedule { cron, timezone, keep, created: now, spec: JobSpec::clone(&spec) };
    if !store.define(namespace, name, &schedule).await? {
        bail!(
            "another command has just added {name} too, and their URLs may be mixed up: remove it, and add it again"
        );
    }
    let runner = if settings.is_fleet() { "a scheduler" } else { "`mosey serve`" };
    say(format!("Its first run is due at {}, if {runner} is running.", words::clock(first, now)));
    Ok(())
}

/// Schedules and streams both give their names to their jobs.
pub(crate) async fn require_free_name(Services { store, settings, .. }: &Services, name: &str) -> Result<()> {
    let namespace = &settings.namespace;
    let taken = [store.defined::<Schedule>(namespace).await?, store.defined::<Stream>(namespace).await?];
    if taken.iter().flatten().any(|other| other == name) {
        bail!("there is a schedule or a stream named {name}: to change it, first remove it");
    }
    Ok(())
}

fn as_json(standing: &Standing) -> Value {
    let Standing { name, schedule, last } = standing;
    let last = last.as_ref().map(|(_, run)| run);
    json!({
        "name": name, "cron": schedule.cron, "timezone": schedule.timezone, "keep_seconds": schedule.keep.map(|keep| keep.as_secs()),
        "next_at": standing.next().map(Time::timestamp), "last_job": last.map(|run| &run.job), "last_at": last.map(|run| run.at.timestamp()),
    })
}
