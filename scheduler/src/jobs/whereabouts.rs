//! What became of a URL, or where it waits.

use mosey_frontier::steps::{HasSeen, JobReport, ReadBacklog, Search, SearchArea, Searched, Sighting};
use mosey_model::record::Record;
use mosey_model::retry::Retry;
use mosey_model::spelling::is_route;
use mosey_model::task::{PackedTask, Task, seen_mark};
use mosey_model::{Domain, Fault, JobId, Origin, Time};
use mosey_runtime::Services;
use url::Url;

use super::records::RecordReader;
use super::results::{Maker, OwnJobs};

/// A URL can move from a place not yet searched to one that has been.
const ROUNDS: usize = 5;

pub enum Whereabouts {
    Settled(Box<Record>),
    Unsettled { report: Box<JobReport>, task: Box<Task>, place: Place },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// Behind this many of its job's URLs on the same origin.
    Queued(u64),
    /// Among the waiting URLs that Redis has no room for.
    Spilled,
    Delayed {
        cause: String,
        due: Time,
    },
    Dispatched,
    WithWorker,
}

/// In the newest job that has the URL and that no API tenant made, or else only in `job`.
pub async fn find(
    services: &Services,
    url: &Url,
    job: Option<JobId>,
) -> Result<Option<(JobId, Whereabouts)>, Fault> {
    if let Some(job) = job {
        return Ok(find_in_job(services, url, &job).await?.map(|found| (job, found)));
    }
    let mut jobs = OwnJobs::list(services).await?;
    while let Some((job, maker)) = jobs.next().await? {
        if maker != Maker::User {
            continue;
        }
        match find_in_job(services, url, &job).await {
            Ok(Some(found)) => return Ok(Some((job, found))),
            Ok(None) => {}
            // As after a `delete` that was killed.
            Err(Fault::Fatal(why)) => tracing::warn!("job {job} was passed over: {why}"),
            Err(outage) => return Err(outage),
        }
    }
    Ok(None)
}

async fn find_in_job(services: &Services, url: &Url, job: &JobId) -> Result<Option<Whereabouts>, Fault> {
    let mut url = url.clone();
    if url.fragment().is_some_and(is_route)
        && services.frontier.job(job).await?.is_some_and(|report| !report.job.rules.renders)
    {
        url.set_fragment(None);
    }
    let url = &url;
    let frontier = &services.frontier.of(&Domain::of(url));
    for round in 0..ROUNDS {
        // In this order, because a job that ends forgets what it has seen.
        let seen = frontier.run(HasSeen { job: job.clone(), mark: seen_mark(url) }).await?;
        let running = services.frontier.job(job).await?.filter(|report| !report.job.state.has_ended());
        let has_ended = running.is_none();
        if let Some(report) = running.clone() {
            if !seen {
                return Ok(None);
            } else if let Some((task, place)) = find_waiting(services, url, &report).await? {
                return Ok(Some(Whereabouts::Unsettled {
                    report: Box::new(report),
                    task: Box::new(task),
                    place,
                }));
            }
        }
        let record = RecordReader::open(services, job.clone()).await?.find(url).await?;
        if record.is_some() || has_ended {
            return Ok(record.map(|record| Whereabouts::Settled(Box::new(record))));
        }
        if let Some(report) = running.filter(|_| services.settings.is_fleet() && round > 0)
            && let Some(backlog) = frontier.run(ReadBacklog { job: job.clone() }).await?
            && backlog.overflow + backlog.stored > 0
        {
            let task = Box::new(Task::seed(url.clone()));
            return Ok(Some(Whereabouts::Unsettled {
                report: Box::new(report),
                task,
                place: Place::Spilled,
            }));
        }
    }
    Err(Fault::Unavailable(format!(
        "job {job} has this URL in another spelling, or it kept moving: ask again"
    )))
}

/// In the order in which a URL moves, so that it is caught up with.
async fn find_waiting(
    services: &Services,
    url: &Url,
    report: &JobReport,
) -> Result<Option<(Task, Place)>, Fault> {
    let ranks = (0..=report.job.counts.deepest).chain([Retry::LAST]);
    let retries = report.retries.iter().map(|retries| SearchArea::Retries(retries.cause.clone()));
    let queues = ranks.map(|rank| SearchArea::Queue { origin: Origin::of(url), rank });
    let mut ahead_in_all = 0;
    for area in retries.chain(queues).chain([SearchArea::Tickets]) {
        let mut search =
            Search { job: report.job.id.clone(), area, needle: PackedTask::start_for(url), cursor: None };
        loop {
            let Searched { found, next, ahead } =
                services.frontier.of(&Domain::of(url)).run(search.clone()).await?;
            ahead_in_all += ahead;
            if let Some(Sighting { task, due, claimed }) = found {
                let place = match search.area {
                    SearchArea::Queue { .. } => Place::Queued(ahead_in_all),
                    SearchArea::Retries(cause) => Place::Delayed { cause, due: due.unwrap_or(report.now) },
                    SearchArea::Tickets if claimed => Place::WithWorker,
                    SearchArea::Tickets => Place::Dispatched,
                };
                return Ok(Some((task.unpack()?, place)));
            } else if next.is_none() {
                break;
            }
            search.cursor = next;
        }
    }
    Ok(None)
}
