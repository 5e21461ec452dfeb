//! `crawl` and `enqueue`: options and seeds become a job.

use std::io::{ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};

use anyhow::{Context, Result, anyhow};
use mosey_frontier::steps::JobOrder;
use mosey_model::job::{Earlier, Incremental, JobRef, JobSpec, StoppedBy};
use mosey_model::task::Task;
use mosey_model::{Domain, JobId};
use mosey_runtime::Services;
use mosey_runtime::settings::Settings;
use mosey_scheduler::export::{ExportOptions, earlier_job, try_output};
use mosey_scheduler::jobs::incremental::Series;
use mosey_scheduler::jobs::intake::{IntakeError, KEEP_ALIVE, OpenJob, Seed, announce};
use mosey_scheduler::jobs::seeds::{BadSeed, SeedRules};
use mosey_scheduler::words;
use tokio::sync::mpsc;

use crate::exit::{Exit, is_broken_pipe, usage};
use crate::export::ExportArgs;
use crate::job_args::{DepthArg, JobArgs};
use crate::list::{self, Hints, ListRow, Repeats, RowLog, SeedBuffer, Unsorted};
use crate::lock::{CrawlLock, is_crawling};
use crate::terminal::{print, progress, say};
use crate::{embedded, watch};

const SEEDS_IN_HAND: usize = 4000;
const BAD_LINES_SHOWN: u64 = 20;

#[derive(clap::Args)]
pub(crate) struct CrawlArgs {
    #[command(flatten)]
    job: JobArgs,
    #[command(flatten)]
    export: ExportArgs,
}

pub(crate) async fn crawl(settings: Settings, CrawlArgs { mut job, export }: CrawlArgs) -> Result<Exit> {
    let mut export = export.are_given().then(|| ExportOptions::from(export));
    if export.as_ref().is_some_and(|export| export.changed_since.is_some()) {
        // A cached page cannot show a change.
        job.options.max_age.get_or_insert_default();
    }
    let (spec, seeds) = prepare(&settings, job, DepthArg(None))?;
    if let Some(export) = &mut export {
        if export.output.is_none() {
            return Err(usage(
                "these are options of an export: say where it goes with -o PATH, or -o - for stdout",
            ));
        }
        export.clone().settle(&spec)?;
        try_output(export)?;
    }
    let services = Services::open(settings).await?;
    if let Some(export) =
        export.as_mut().filter(|export| matches!(export.changed_since, Some(Earlier::Job(_))))
    {
        // Now, since the name may be that of the new job too.
        let earlier = earlier_job(&services, export, &mosey_frontier::new_job_id(), &spec).await?;
        export.changed_since = earlier.map(|id| Earlier::Job(JobRef::Id(id)));
    }
    let lock = CrawlLock::take_unless_served(&services).await?;
    let has_stdout = export.as_ref().is_none_or(|export| export.file().is_some());
    let job = take_in(&services, &spec, seeds, has_stdout).await?;
    let Some(ended) = (match lock {
        Some(lock) => embedded::run(&services, lock, &job).await?,
        None => Some(watch::wait(&services, &job).await?),
    }) else {
        return Ok(Exit::CouldNotRun);
    };
    let Some(export) = export else { return Ok(watch::conclude(&services, &ended).await) };
    let (exit, said) = watch::summarize(&services, &ended).await;
    match crate::export::export(&services, &job, export, &said).await {
        Err(error) if is_broken_pipe(&error) => Ok(exit),
        exported => Ok(exit.max(exported?)),
    }
}

pub(crate) async fn enqueue(settings: Settings, args: JobArgs) -> Result<Exit> {
    let (spec, seeds) = prepare(&settings, args, DepthArg(Some(0)))?;
    let services = Services::open(settings).await?;
    let job = take_in(&services, &spec, seeds, true).await?;
    if services.settings.is_fleet() {
        // Only advice: the job is in, and an error now would have its list enqueued twice.
        watch::waits_of_fleet(&services).await.unwrap_or_default().iter().for_each(say);
    } else if !is_crawling(&services)? {
        say(format!(
            "No fleet is set up, so nothing is fetching yet. To run the job: {}",
            words::command(&services, "resume", &job)
        ));
    }
    Ok(Exit::Done)
}

/// Seeds as they are read.
pub(crate) struct SeedStream {
    /// Each comes with how many of the list's first have then all come. An error ends them.
    pub handfuls: mpsc::Receiver<Result<(Vec<Seed>, u64)>>,
    /// Otherwise they are all on the command line.
    has_list: bool,
}

/// Checks all that can be checked before anything is created, and starts reading the list.
pub(crate) fn prepare(
    settings: &Settings,
    JobArgs { seeds: args, name, options }: JobArgs,
    default_depth: DepthArg,
) -> Result<(Arc<JobSpec>, SeedStream)> {
    let (spec, rules) = options.spec(settings, name, default_depth)?;
    let spec = Arc::new(spec);
    let seed = |text: &String| {
        let url = list::parse_url(text.trim())
            .map_err(|why| usage(format!("cannot crawl {}: {why}", list::shown(text))))?;
        rules.seed(url, None).map_err(|why| usage(format!("cannot crawl a seed: {why}")))
    };
    let given: Vec<Task> = args.urls.iter().map(seed).collect::<Result<_>>()?;
    if let Some(cookies) = spec.cookies.as_ref().filter(|_| args.from.is_none())
        && !cookies.iter().any(|cookie| given.iter().any(|seed| cookie.site() == Some(Domain::of(&seed.url))))
    {
        return Err(usage(
            "--cookies has no living cookie for the site of any seed: log in there, and save them again",
        ));
    }
    let file = args.from.as_deref().map(open_list).transpose()?;
    let (reader, read) = sync_channel(SEEDS_IN_HAND);
    let (sorter, handfuls) = mpsc::channel(2);
    let seeds = SeedStream { handfuls, has_list: file.is_some() };
    let own_spec = spec.clone();
    std::thread::spawn(move || {
        if let Err(error) = sort(&read, &own_spec, &sorter) {
            let _ = sorter.blocking_send(Err(error));
        }
    });
    std::thread::spawn(move || {
        let send = |seed: Result<Task>| reader.send(seed.map(Unsorted::from)).is_ok();
        let mut log = RowLog::new();
        given.iter().for_each(|seed| log.add(RowLog::COMMAND_LINE, seed));
        if given.into_iter().map(Ok).all(send)
            && let Some((name, file)) = file
            && let Err(error) =
                read_list(file, Hints { file_name: &name, column: args.column.as_deref() }, &rules, log, send)
        {
            send(Err(error));
        }
    });
    Ok((spec, seeds))
}

/// It never waits for the reader while it has a seed to give.
fn sort(
    read: &Receiver<Result<Unsorted>>,
    spec: &JobSpec,
    to: &mpsc::Sender<Result<(Vec<Seed>, u64)>>,
) -> Result<()> {
    // A job that may stop early favours the top of its list.
    let mut buffer = SeedBuffer::new(spec.max_pages.is_some() || spec.max_time.is_some());
    loop {
        if buffer.is_empty() {
            let Ok(task) = read.recv() else { return Ok(()) };
            buffer.put(&task?);
        }
        while let Some(task) = buffer.has_room().then(|| read.try_recv().ok()).flatten() {
            buffer.put(&task?);
        }
        let seeds = buffer.take().map(|task| Ok(Seed::new(task.unpack()?, spec))).collect::<Result<_>>()?;
        if to.blocking_send(Ok((seeds, buffer.first_taken()))).is_err() {
            return Ok(());
        }
    }
}

fn open_list(path: &Path) -> Result<(String, Box<dyn Read + Send>)> {
    if path == Path::new("-") {
        return Ok(("stdin".into(), Box::new(std::io::stdin())));
    }
    let file = std::fs::File::open(path)
        .map_err(|error| usage(format!("cannot read {}: {error}", path.display())))?;
    Ok((path.display().to_string(), Box::new(file)))
}

fn read_list(
    file: impl Read,
    hints: Hints<'_>,
    rules: &SeedRules,
    mut log: RowLog,
    send: impl Fn(Result<Task>) -> bool,
) -> Result<()> {
    let name = hints.file_name;
    let mut bad = 0;
    let read = list::read(file, hints, |number, row| {
        let why = match row.map(|ListRow { url, meta }| rules.seed(url, meta)) {
            Ok(Ok(seed)) => {
                log.add(number, &seed);
                return send(Ok(seed));
            }
            Ok(Err(why @ BadSeed::NoContact(_))) => return send(Err(usage(why))),
            Ok(Err(why)) => why.to_string(),
            Err(why) => why,
        };
        bad += 1;
        if bad <= BAD_LINES_SHOWN {
            say(format!("{name}, line {number}, left out: {why}"));
        }
        true
    });
    if bad > BAD_LINES_SHOWN {
        say(format!("{name}: {} left out in all", words::count(bad, "bad line")));
    }
    read.map_err(|error| match format!("cannot read {name}: {error}") {
        message if error.kind() == ErrorKind::InvalidInput => usage(message),
        message => anyhow!(message),
    })?;
    match log.repeats(BAD_LINES_SHOWN as usize) {
        Ok(repeats) => report_repeats(name, &repeats),
        // The job has all of its URLs, so this is no reason to cancel it.
        Err(error) => say(format!(
            "{name}: rows that repeat a URL are left out, and cannot be named: a temporary file (see TMPDIR) failed: {error}"
        )),
    }
    Ok(())
}

fn report_repeats(name: &str, repeats: &Repeats) {
    for (line, first) in &repeats.first_differing {
        let earlier =
            if *first == RowLog::COMMAND_LINE { "the command line".into() } else { format!("line {first}") };
        say(format!("{name}, line {line}, left out: {earlier} has the same URL, and a URL has one record"));
    }
    if repeats.differing > repeats.first_differing.len() as u64 {
        say(format!("{name}: {} left out in all for a repeated URL", words::count(repeats.differing, "row")));
    }
    if repeats.identical > 0 {
        say(format!("{name}: {} left out", words::count(repeats.identical, "duplicate row")));
    }
}

/// Prints the job's id, on stderr unless it `has_stdout`. A list may take long, so its job is named at once. Any other
/// is named when it has all of its seeds, and so can be resumed whenever this process is killed.
async fn take_in(
    services: &Services,
    spec: &JobSpec,
    SeedStream { mut handfuls, has_list }: SeedStream,
    has_stdout: bool,
) -> Result<JobId> {
    let print = |id: &JobId| {
        if has_stdout {
            return print(id)
                .map_err(|error| anyhow!("job {id} is cancelled, since its id cannot be printed: {error}"));
        }
        say(format!("Job {id}"));
        Ok(())
    };
    let mut read = handfuls.recv().await.unwrap_or_else(|| Err(usage("the list has no URL to crawl")))?;
    services.check_durability().await?;
    if spec.name.is_some() || spec.publish {
        services.check_store().await?;
        services.store.create().await?;
    }
    let mut series = None;
    if let Some(Incremental { name, .. }) = &spec.incremental {
        series = Some(Series::open(services, name).await?);
    }
    let mut spec = spec.clone();
    if let (Some(incremental), Some(series)) = (&mut spec.incremental, &series) {
        incremental.thorough = series.lost_a_listing().await?;
    }
    let mut job = OpenJob::create(&services.frontier, &spec).await?;
    let id = job.id().clone();
    let bar = progress("{spinner} {human_pos} URLs taken in ({per_sec})");
    let mut taken = 0;
    let mut first = 0;
    let fed = async {
        announce(services, &id, &spec).await?;
        if has_list {
            print(&id)?;
        }
        if let Some(series) = &series {
            series.continue_in(&mut job).await?;
        }
        loop {
            job.add(read.0, &mut taken).await?;
            first = read.1;
            bar.set_position(taken);
            read = match tokio::time::timeout(KEEP_ALIVE, handfuls.recv()).await {
                Ok(Some(more)) => more?,
                Ok(None) => return Ok(()),
                Err(_) => (Vec::new(), first),
            };
        }
    };
    let fed: Result<()> = fed.await;
    drop(bar);
    let begun = match fed.map_err(anyhow::Error::downcast::<IntakeError>) {
        Ok(()) => {
            job.seal().await.with_context(|| format!("job {id}"))?;
            if has_list { Ok(()) } else { print(&id) }
        }
        Err(Ok(refusal)) => {
            let is_full = matches!(refusal, IntakeError::Full);
            job.cut_short(if is_full { StoppedBy::RedisFull } else { StoppedBy::IntakeInterrupted }).await;
            return Err(anyhow!(
                "{refusal}. Job {id} was given {}, among them the first {} of the list",
                words::count(taken, "URL"),
                words::count(first, "URL")
            ));
        }
        Err(Err(bad_list)) => Err(bad_list),
    };
    if begun.is_err() {
        // Whoever runs the command again must not get two jobs.
        services.frontier.control(&id, JobOrder::Cancel).await?;
    }
    begun.map(|()| id)
}
