//! `why URL`.

use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use mosey_frontier::steps::{DomainReport, Hold, JobReport, OriginReport, ReadDomain, ReadOrigin};
use mosey_model::job::JobRef;
use mosey_model::job::JobState;
use mosey_model::record::{Outcome, Record};
use mosey_model::task::Task;
use mosey_model::{Domain, JobId, Origin, Time, redact};
use mosey_runtime::Services;
use mosey_scheduler::jobs::whereabouts::{self, Place, Whereabouts};
use mosey_scheduler::words;
use serde::Serialize;

use crate::control::named;
use crate::exit::Exit;
use crate::terminal::print;
use crate::{list, status};

#[derive(Serialize)]
struct Explanation {
    url: String,
    job: JobId,
    /// `settled`, `waiting`, `retrying`, `queued` or `fetching`.
    state: &'static str,
    attempts: u32,
    /// Its job's URLs on the same origin that go first.
    ahead: Option<u64>,
    /// The earliest that it can be requested. Null if that is up to an operator.
    not_before: Option<Timestamp>,
    because: Vec<String>,
    record: Option<Box<Record>>,
}

pub(crate) async fn run(services: &Services, url: &str, only_in: Option<JobRef>, json: bool) -> Result<Exit> {
    let only_in = match only_in {
        Some(job) => Some(named(services, job).await?),
        None => None,
    };
    let url = list::url_to_look_for(url)?;
    let Some((job, found)) = whereabouts::find(services, &url, only_in.clone()).await? else {
        let skips_tenants = only_in.is_none() && services.settings.is_fleet();
        let hint = if skips_tenants { ". An API tenant's job is searched only with --job" } else { "" };
        let who = only_in.map_or("no job has".into(), |job| format!("job {job} has not"));
        bail!(
            "{who} accepted {url}: no page fetched so far links to it, or it is outside the job's scope, depth, \
             patterns or --max-pages, or an incremental job left it alone, or the job was cancelled before its turn{hint}"
        );
    };
    let mut explanation = match found {
        Whereabouts::Settled(record) => {
            let attempts = record.attempts;
            let because = of_record(&record);
            Explanation {
                url: url.into(),
                job,
                state: "settled",
                attempts,
                ahead: None,
                not_before: None,
                because,
                record: Some(record),
            }
        }
        Whereabouts::Unsettled { report, task, place } => of_wait(services, &report, *task, place).await?,
    };
    for text in explanation.because.iter_mut().chain([&mut explanation.url]) {
        *text = redact::urls(text);
    }
    if json {
        print(serde_json::to_string(&explanation)?)?;
    } else {
        print(format!(
            "{} in job {}:\n  {}",
            explanation.url,
            explanation.job,
            explanation.because.join("\n  ")
        ))?;
    }
    Ok(Exit::Done)
}

fn of_record(record: &Record) -> Vec<String> {
    let attempts = words::count(record.attempts.into(), "request");
    let mut lines = vec![match (record.outcome, record.reason, record.status) {
        (Outcome::Fetched, _, Some(status)) => format!("fetched with status {status}, after {attempts}"),
        (Outcome::Unchanged, ..) => format!("unchanged since it was stored, the site said, after {attempts}"),
        (Outcome::Cached, ..) => "served from the cache, with no request".into(),
        (outcome, Some(reason), _) => format!("{outcome} ({reason}), after {attempts}"),
        (outcome, ..) => outcome.to_string(),
    }];
    lines.extend(record.detail.clone());
    lines.extend(record.location.as_ref().map(|target| format!("it redirects to {}", target.escape_debug())));
    lines.extend(record.fetched_at.map(|time| format!("last requested at {time:.0}")));
    lines.push(match &record.referrer {
        Some(page) => format!("found at depth {}, through {page}", record.depth),
        None => "it is a seed".into(),
    });
    lines.extend(record.trace_id.as_ref().map(|trace| format!("trace {trace}")));
    lines
}

async fn of_wait(services: &Services, report: &JobReport, task: Task, place: Place) -> Result<Explanation> {
    let now = report.now;
    let origin = Origin::of(&task.url);
    let domain = services.frontier.run(ReadDomain { domain: Domain::of(&task.url) }).await?;
    let domain = crate::domain::in_force(services, domain);
    let site =
        services.frontier.run(ReadOrigin { domain: domain.domain.clone(), origin: origin.clone() }).await?;
    let holds: Vec<Hold> = domain.holds().chain(site.down.clone()).filter(|hold| hold.ends > now).collect();
    let (mut rate, mut pacing) = slowest_rate(&domain, report, &site);
    if let Some(pool) = domain.pool.clone() {
        let shared =
            crate::domain::in_force(services, services.frontier.run(ReadDomain { domain: pool }).await?);
        if shared.budget.rate <= rate {
            rate = shared.budget.rate;
            pacing = format!(
                "it draws on {}'s budget of {rate} requests a second, together with other domains",
                shared.domain
            );
        }
    }
    let mut starts = holds.iter().map(|hold| hold.ends).fold(now, Time::max);

    let (state, ahead, whereabouts) = match &place {
        Place::Queued(ahead) => {
            starts = starts + Duration::try_from_secs_f64(*ahead as f64 / rate).unwrap_or(Duration::MAX);
            let behind = words::count(*ahead, "URL");
            ("waiting", Some(*ahead), format!("it waits in line, behind {behind} of its job on {origin}"))
        }
        Place::Spilled => (
            "waiting",
            None,
            "it waits in the store, with the job's URLs that Redis has no room for yet".into(),
        ),
        Place::Delayed { cause, due } => {
            starts = starts.max(*due);
            let what = words::what_happened(cause);
            let when = words::clock(*due, now);
            ("retrying", None, format!("request {} {what}, next try {when}", task.attempts))
        }
        Place::Dispatched => ("queued", None, "it is in the queue, on its way to a worker".into()),
        Place::WithWorker => {
            ("fetching", None, "a worker has it: waiting for a permit, fetching or storing".into())
        }
    };
    let mut because = vec![whereabouts, pacing];
    because.extend(holds.iter().map(|hold| words::hold(hold, now)));
    because.extend(
        domain
            .orders
            .blocked
            .as_ref()
            .map(|reason| format!("the domain is blocked, so it will be skipped: {reason}")),
    );
    let others = domain.waiting.saturating_sub(report.job.counts.waiting());
    because.extend(
        (others > 0)
            .then(|| format!("other jobs have {} or more on this domain", words::count(others, "URL"))),
    );
    let mut obstacles = status::obstacles(services).await?;
    obstacles.extend(report.lacks_browser.then(|| words::NO_BROWSER.into()));
    let is_held = report.job.state == JobState::Paused || !obstacles.is_empty() || starts == Time::NEVER;
    because.extend(words::job_obstacles(&report.job).chain(obstacles));
    because.extend(
        (!is_held && starts > now)
            .then(|| format!("so it is requested at {} at the earliest", words::clock(starts, now))),
    );
    let job = report.job.id.clone();
    let not_before = (!is_held).then(|| starts.timestamp());
    Ok(Explanation {
        url: task.url.into(),
        job,
        state,
        attempts: task.attempts,
        ahead,
        not_before,
        because,
        record: None,
    })
}

fn slowest_rate(domain: &DomainReport, report: &JobReport, site: &OriginReport) -> (f64, String) {
    let DomainReport { domain, budget, open, .. } = domain;
    let of_domain = (
        budget.rate,
        format!(
            "{domain}'s budget is {} requests a second and {} at once; {open} open now",
            budget.rate, budget.concurrency
        ),
    );
    let of_job = report
        .job
        .rules
        .limits
        .rate
        .map(|rate| (rate, format!("its job is limited to {rate} requests a second")));
    let limited =
        site.host_rate.map(|rate| (rate, format!("its host is limited to {rate} requests a second")));
    let throttled = site.throttled_rate.map(|rate| {
        (rate, format!("the site is struggling, so it gets {rate:.1} requests a second for now"))
    });
    let of_host =
        site.rate.map(|rate| (rate, format!("robots.txt asks for a Crawl-delay of {:.1} s", rate.recip())));
    of_job
        .into_iter()
        .chain([of_host, limited, throttled].into_iter().flatten())
        .fold(of_domain, |slowest, other| if other.0 < slowest.0 { other } else { slowest })
}
