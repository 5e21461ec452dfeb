//! The `mosey` binary. Results go to stdout; progress, summaries and logs to stderr.

mod args;
mod audit;
mod cat;
mod config;
mod control;
mod credentials;
mod domain;
mod embedded;
mod examples;
mod exit;
mod export;
mod filter;
mod fleet;
mod housekeeping;
mod job_args;
mod jobs;
mod key;
mod list;
mod lock;
mod moment;
mod purge;
mod schedule;
mod serve;
mod signals;
mod start;
mod status;
mod stream;
mod terminal;
mod watch;
mod why;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches};
use mosey_frontier::steps::JobOrder;
use mosey_runtime::settings::{self, Loaded, Settings};
use mosey_runtime::{Services, telemetry};
use mosey_scheduler::rows::pdf;
use mosey_store::{Store, StoreAddress};

use crate::args::{Cli, Command, ConfigCommand, DomainCommand};
use crate::exit::{Exit, usage};

/// A crawl needs less CPU with it than with glibc's, and less memory than with mimalloc.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> ExitCode {
    // With huge pages, a few bytes in use keep 2 MiB resident. If this fails, mosey only needs more memory.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(true);
    let matches = examples::add_to(Cli::command()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    // Before any thread is started, since each would count against its limit on memory.
    if matches!(cli.command, Command::ReadPdf) {
        return exit::conclude(pdf::serve_parent().map(|()| Exit::Done).map_err(Into::into), false);
    }
    let is_service = matches!(cli.command, Command::Scheduler | Command::Worker | Command::Serve);
    terminal::start_logging(is_service);
    let ran = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let ran = runtime.block_on(run(cli));
        telemetry::stop();
        // A thread that is reading stdin would hold up a normal shutdown.
        runtime.shutdown_background();
        ran
    });
    exit::conclude(ran, is_service)
}

async fn run(cli: Cli) -> Result<Exit> {
    if let Command::Completions { shell } = cli.command {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Cli::command(), "mosey", &mut script);
        terminal::print(String::from_utf8_lossy(&script))?;
        return Ok(Exit::Done);
    }
    let variables = std::env::vars_os()
        .map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()));
    let Loaded { mut settings, warnings } =
        settings::load(cli.config.as_deref(), variables).map_err(usage)?;
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    if let Some(store) = cli.store {
        settings.store = store.parse().map_err(|why| usage(format!("--store: {why}")))?;
    }
    settings.contact = cli.contact.or(settings.contact);
    if !settings.is_fleet() && !matches!(settings.store, StoreAddress::Folder(_)) {
        return Err(usage(
            "`store` must be a folder unless `redis` and `amqp` are set: embedded mode keeps its database there",
        ));
    }
    if !settings.is_fleet()
        && matches!(cli.command, Command::Crawl(_) | Command::Resume { .. } | Command::Retry(_))
    {
        telemetry::start("mosey").map_err(usage)?;
    }
    match cli.command {
        Command::Crawl(job) => start::crawl(settings, *job).await,
        Command::Enqueue(job) => start::enqueue(settings, *job).await,
        Command::Scheduler => fleet::scheduler(settings).await,
        Command::Serve => serve::serve(settings).await,
        Command::Worker => fleet::worker(settings).await,
        Command::Wait { job, timeout } => control::wait(&existing(settings).await?, job, timeout).await,
        Command::Pause { job } => control::order(&existing(settings).await?, job, JobOrder::Pause).await,
        Command::Resume { job } => control::order(&existing(settings).await?, job, JobOrder::Resume).await,
        Command::Cancel { job } => control::order(&existing(settings).await?, job, JobOrder::Cancel).await,
        Command::Status { job: Some(job), json } => status::job(&existing(settings).await?, job, json).await,
        Command::Status { job: None, json } => status::fleet(&existing(settings).await?, json).await,
        Command::Export(args) => export::command(&existing(settings).await?, *args).await,
        Command::Jobs(args) => jobs::list(&existing(settings).await?, args).await,
        Command::Retry(args) => housekeeping::retry(&existing(settings).await?, *args).await,
        Command::Delete { job } => {
            with_reserve(settings, async |services| housekeeping::delete(services, job).await).await
        }
        Command::Gc { older_than, dry_run } => {
            with_reserve(settings, async |services| housekeeping::gc(services, older_than, dry_run).await)
                .await
        }
        Command::Completions { .. } | Command::ReadPdf => unreachable!("they need no settings"),
        Command::Cat { job, url } => cat::cat(&existing(settings).await?, job, &url).await,
        Command::Why { url, job, json } => why::run(&existing(settings).await?, &url, job, json).await,
        Command::Audit(args) => audit::run(&existing(settings).await?, args).await,
        Command::Schedule(command) => schedule::run(settings, command).await,
        Command::Stream(command) => stream::run(settings, command).await,
        Command::Config(ConfigCommand::Check) => config::check(settings).await,
        Command::Key(command) => key::run(settings, command).await,
        Command::Domain(command @ DomainCommand::Purge { .. }) => {
            domain::run(&existing(settings).await?, command).await
        }
        Command::Domain(command) => domain::run(&Services::open(settings).await?, command).await,
    }
}

/// For a command that only looks, and should not leave a new store in a mistyped folder.
async fn existing(settings: Settings) -> Result<Services> {
    if !settings.is_fleet() && Store::at(&settings.store)?.id().await?.is_none() {
        let store = &settings.store;
        anyhow::bail!(
            "there is no store at {store}: start a job with `mosey crawl URL`, or name the store with --store"
        );
    }
    Ok(Services::open(settings).await?)
}

/// For a command that must work on a full disk.
async fn with_reserve(settings: Settings, run: impl AsyncFnOnce(&Services) -> Result<Exit>) -> Result<Exit> {
    let store = Store::at(&settings.store)?;
    let had_reserve = store.spend_reserve();
    let ran = async { run(&existing(settings).await?).await }.await;
    if had_reserve {
        store.keep_reserve();
    }
    ran
}
