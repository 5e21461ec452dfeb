//! The state of a job or a fleet, in words.

use std::time::Duration;

use indicatif::{HumanBytes, HumanCount};
use jiff::tz::TimeZone;
use mosey_frontier::limits::UNARCHIVED;
use mosey_frontier::steps::{Fleet, Hold, JobReport};
use mosey_model::job::{Counts, Job, JobState, Offer, OfferKind, Problem, RecordLog, StoppedBy};
use mosey_model::record::Outcome;
use mosey_model::{JobId, Shard, Time, redact};
use mosey_runtime::Services;
use mosey_runtime::settings::Settings;

pub const NO_BROWSER: &str =
    "no worker has a browser: install Chromium beside one, or see its `browser.path` and its log";

pub(crate) const OUT_OF_TIME: &str = "the job reached --max-time first";

pub fn count(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

/// A command that works as it is pasted, where this one was run.
pub fn command(services: &Services, name: &str, job: &JobId) -> String {
    let store = services.store.address().to_string();
    if services.settings.is_fleet() || store == Settings::default().store.to_string() {
        format!("mosey {name} {job}")
    } else if store.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) {
        format!("mosey {name} {job} --store {store}")
    } else {
        format!("mosey {name} {job} --store '{}'", store.replace('\'', r"'\''"))
    }
}

/// In the local time zone, and as precisely as its distance from now calls for.
pub fn clock(time: Time, now: Time) -> String {
    let format = match (time - now).as_secs() {
        0..120 => "%H:%M:%S",
        120..43_200 => "%H:%M",
        _ => "%Y-%m-%d %H:%M",
    };
    time.timestamp().to_zoned(TimeZone::system()).strftime(format).to_string()
}

pub fn span(span: Duration) -> String {
    match span.as_secs() {
        0..10 => format!("{:.1} s", span.as_secs_f64()),
        seconds @ 10..120 => format!("{seconds} s"),
        seconds @ 120..7200 => format!("{} min", seconds / 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds % 3600 / 60),
    }
}

/// For the URLs known so far, at the pace since the job last began to run, and no sooner than its last pause or
/// retry. `None` if that is up to an operator.
pub(crate) fn time_left(JobReport { job, now, retries, holds, .. }: &JobReport) -> Option<Duration> {
    let (since, settled_before) = job.pace_from;
    let settled = job.counts.settled - settled_before;
    // With nothing settled there is no pace.
    let for_each = (*now - since).as_secs_f64() / settled as f64;
    let at_that_pace = Duration::try_from_secs_f64(for_each * job.counts.waiting() as f64).ok();
    let pauses =
        holds.iter().filter(|hold| ![Hold::BY_PROBE, Hold::BY_STRAIN].contains(&hold.cause.as_str()));
    let last = pauses.map(|hold| hold.ends).chain(retries.iter().map(|retries| retries.next)).max();
    if job.state != JobState::Running || last >= Some(Time::NEVER) {
        return None;
    }
    at_that_pace.max(last.map(|last| last - *now))
}

fn outcomes(job: &Job) -> String {
    let Counts { fetched, unchanged, cached, skipped, failed, .. } = job.counts;
    let counted = Outcome::ALL.into_iter().zip([fetched, unchanged, cached, skipped, failed]);
    let shown = counted
        .filter(|(outcome, count)| *count > 0 || !matches!(outcome, Outcome::Unchanged | Outcome::Cached));
    shown.map(|(outcome, count)| format!("{} {outcome}", HumanCount(count))).collect::<Vec<_>>().join(", ")
}

fn savings(Counts { cached, unchanged, saved_bytes, left_alone, .. }: Counts) -> Option<String> {
    let savings: Vec<_> = [
        (cached, format!("{} by the cache", count(cached, "request"))),
        (cached + unchanged, format!("{} of bodies that were already stored", HumanBytes(saved_bytes))),
        (left_alone, format!("{} left alone", count(left_alone, "known URL"))),
    ]
    .into_iter()
    .filter_map(|(count, words)| (count > 0).then_some(words))
    .collect();
    (!savings.is_empty()).then(|| format!("Saved: {}.", savings.join("; ")))
}

fn offer(Offer { kind, domain, url }: &Offer) -> String {
    let kind = match kind {
        OfferKind::Api => "an API",
        OfferKind::Feed => "a feed",
    };
    format!("{domain} offers {kind}, which may spare it the crawl: {}", redact::urls(url))
}

pub fn progress(report: &JobReport) -> String {
    // A site that is paused or failing may well go on so.
    let how = if report.holds.is_empty() && report.retries.is_empty() { "about" } else { "at least" };
    let left = time_left(report).map(|left| format!(", {how} {} left", span(left))).unwrap_or_default();
    format!("{}, {} waiting{left}", outcomes(&report.job), HumanCount(report.job.counts.waiting()))
}

pub fn first_problem(Problem { outcome, example, .. }: &Problem) -> String {
    format!("{outcome} {}", redact::urls(example))
}

pub fn problems(job: &Job) -> impl Iterator<Item = String> {
    job.problems.iter().map(|Problem { outcome, reason, status, count, example }| {
        let status = status.map(|status| format!(" with {status}")).unwrap_or_default();
        let such_as = if *count > 1 { ", such as" } else { ":" };
        format!("  {} {outcome} ({reason}{status}){such_as} {}", HumanCount(*count), redact::urls(example))
    })
}

pub fn stopped_by(job: &Job) -> Option<&'static str> {
    job.stopped_by.map(|limit| match limit {
        StoppedBy::MaxPages => "It reached --max-pages, and left the other URLs out.",
        StoppedBy::MaxPagesPerDomain => {
            "A domain reached --max-pages-per-domain, and its other URLs were left out."
        }
        StoppedBy::MaxTime => {
            "It reached --max-time, and skipped the URLs that were waiting: `mosey retry` fetches them."
        }
        StoppedBy::IntakeInterrupted => {
            "Its list was not read to the end: the command that started it was interrupted."
        }
        StoppedBy::Cancel => {
            "It was cancelled, and some of its URLs are still left: `mosey retry` fetches them."
        }
        StoppedBy::RedisFull => "It left URLs out: Redis was short of memory.",
        StoppedBy::DataLost => "It lacks URLs and records: one of the shards in Redis lost its data.",
    })
}

pub fn summary(job: &Job) -> Vec<String> {
    let counts = job.counts;
    let took = span(job.ended.unwrap_or(job.created) - job.created);
    let mut lines = vec![format!(
        "Job {} after {took}: {}; {} received.",
        job.state,
        outcomes(job),
        HumanBytes(counts.bytes)
    )];
    lines.extend(problems(job));
    lines.extend(savings(counts));
    lines.extend(job.offers.iter().map(offer));
    lines.extend(stopped_by(job).map(String::from));
    if counts.waiting() > 0 {
        lines.push(format!("That left {} without a record.", count(counts.waiting(), "URL")));
    } else if counts.pages == 0 && counts.fetched + counts.unchanged + counts.cached > 0 {
        lines.push("No URL gave a page: each answer was an error such as 401 or 404, or a redirect.".into());
    }
    lines
}

/// `cause` is a status or a reason.
pub fn what_happened(cause: &str) -> String {
    match cause {
        "403" | "429" => format!("refused with {cause}"),
        "timeout" => "timed out".into(),
        "connection" => "had a refused or broken connection".into(),
        "dns" => "could not be looked up in DNS".into(),
        "tls" => "failed in TLS".into(),
        "render" => "could not be rendered".into(),
        "bad_reply" => "gave a reply that is not HTTP".into(),
        "robots_unreachable" => "did not serve its robots.txt".into(),
        "local" => "met a worker that lacked sockets, memory or room for temporary files".into(),
        "resolver" => "met a worker whose DNS resolver is failing".into(),
        status => format!("answered {status}"),
    }
}

pub fn hold(Hold { subject, cause, ends }: &Hold, now: Time) -> String {
    let time = clock(*ends, now);
    match cause.as_str() {
        Hold::BY_OPERATOR if *ends == Time::NEVER => {
            format!("{subject} is paused until `mosey domain resume {subject}`")
        }
        Hold::BY_OPERATOR => format!("{subject} is paused by `mosey domain pause` until {time}"),
        Hold::BY_PROBE => {
            format!("{subject} is being probed after its failures, so all its URLs wait for that answer")
        }
        Hold::BY_STRAIN => format!("{subject} is struggling, so it gets less than its budget for now"),
        Hold::BY_CRAWL_DELAY => format!("{subject} asks for a Crawl-delay, next request {time}"),
        cause => format!("{subject} {}, so all its URLs wait, next try {time}", what_happened(cause)),
    }
}

pub fn job_obstacles(job: &Job) -> impl Iterator<Item = String> + use<> {
    let paused =
        (job.state == JobState::Paused).then(|| format!("the job is paused until `mosey resume {}`", job.id));
    let unread = (!job.sealed).then(|| "the job's list of URLs is still being read".into());
    let most = u64::from(UNARCHIVED) + RecordLog::IN_A_FILE * job.live_parts().count() as u64;
    let unstored = (job.counts.settled - job.counts.archived >= most)
        .then(|| "the job waits for its records to reach the store: see the scheduler's log".into());
    [paused, unread, unstored].into_iter().flatten()
}

/// What a job waits for. Each sentence comes with a topic that stays the same while its figures change.
pub fn waits(
    JobReport { job, now, retries, holds, lacks_browser, shards_down: down }: &JobReport,
) -> Vec<(String, String)> {
    let own = job_obstacles(job).map(|sentence| (sentence.clone(), sentence));
    let short = job.account.as_ref().and_then(|account| account.short_until).filter(|until| until > now);
    let own = own.chain(
        short.map(|until| ("quota".into(), format!("its key's quota is spent until {}", clock(until, *now)))),
    );
    let own = own.chain(lacks_browser.then(|| (NO_BROWSER.into(), NO_BROWSER.into())));
    let own = own.chain(shards_down(down).map(|sentence| (sentence.clone(), sentence)));
    let holds = holds.iter().map(|held| (format!("{} {}", held.subject, held.cause), hold(held, *now)));
    let retries = retries.iter().map(|retries| {
        let urls = count(retries.count, "URL");
        let next = clock(retries.next, *now);
        (retries.cause.clone(), format!("{urls} {}, next try {next}", what_happened(&retries.cause)))
    });
    own.chain(retries).chain(holds).collect()
}

pub fn shards_down(shards: &[Shard]) -> Option<String> {
    let numbers = shards.iter().map(Shard::to_string).collect::<Vec<_>>().join(", ");
    let which = if shards.len() == 1 { "shard" } else { "shards" };
    (!shards.is_empty())
        .then(|| format!("Redis does not answer for {which} {numbers}, whose URLs wait and are not counted"))
}

/// What keeps a whole fleet from working.
pub fn fleet_obstacles(fleet: &Fleet) -> Vec<String> {
    let restarted = fleet.held_until.map(|time| {
        format!(
            "Redis has restarted, so no request starts before {}, when earlier ones have ended",
            clock(time, fleet.now)
        )
    });
    [
        (fleet.schedulers == 0, "no scheduler is running: start one with `mosey scheduler`"),
        (fleet.awaits_orders, "Redis may have lost orders, so nothing runs until a scheduler has restored them from the store"),
        (fleet.workers == 0, "no worker is running: start one with `mosey worker`"),
        (
            fleet.workers > 0 && fleet.capacity == 0,
            "no worker is ready: each is starting, or its log says that it cannot use RabbitMQ, the store, its temporary files or its proxies",
        ),
        (
            fleet.full,
            "Redis is at 80% of its maxmemory: it takes no new job, and no links of a large one",
        ),
    ]
    .into_iter()
    .filter(|&(applies, _sentence)| applies)
    .map(|(_applies, sentence)| sentence.into())
    .chain(restarted)
    .chain(shards_down(&fleet.shards_down))
    .collect()
}
