//! What the page shows every second, in one reply whose size does not grow with the crawl. `page/types.d.ts`
//! has the same shapes.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use futures_util::future::try_join_all;
use jiff::tz::TimeZone;
use mosey_frontier::Frontier;
use mosey_frontier::limits::CHUNK;
use mosey_frontier::steps::{DomainReport, DomainSet, KeyReport, ListKeys, ReadDomain};
use mosey_model::budget::{Budget, Limits};
use mosey_model::{Domain, Fault, JobId, Time};
use serde::{Deserialize, Serialize};

use super::error::{DashboardError, from_redis};
use super::history::{DomainPlot, FailedUrl, FleetPlot, History};
use super::job_row::JobRow;
use super::standing::Snapshot;
use super::state::Dashboard;
use crate::words;

const JOBS_ON_A_PAGE: usize = 8;
const DOMAINS_ON_A_PAGE: usize = 12;
const KEYS_SHOWN: usize = 12;
const ENDED_JOBS: usize = 3;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Selection {
    jobs_page: u32,
    domains_page: u32,
    /// The domains with orders, in place of the busy ones.
    ordered: bool,
    /// One more domain to show, as it was typed.
    domain: Option<String>,
}

#[derive(Serialize)]
pub(super) struct View {
    now: Time,
    /// That of the times in the sentences.
    time_zone: String,
    namespace: String,
    fleet: FleetPanel,
    jobs: Paged<JobRow>,
    domains: Paged<DomainPanel>,
    domain: Option<DomainPanel>,
    failures: Vec<FailureView>,
    keys: Paged<KeyReport>,
    standing: Option<Arc<Snapshot>>,
}

#[derive(Serialize)]
struct Paged<T> {
    number: u32,
    items: Vec<T>,
    more: bool,
}

#[derive(Serialize)]
struct FleetPanel {
    workers: u32,
    schedulers: u32,
    capacity: u64,
    tickets: u64,
    unfinished_jobs: usize,
    backlog: u64,
    unserved: u64,
    paused_sites: u64,
    obstacles: Vec<String>,
    data_lost_at: Option<Time>,
    plot: FleetPlot,
}

#[derive(Serialize)]
struct DomainPanel {
    name: Domain,
    budget: Budget,
    set: Limits,
    waiting: u64,
    open: u32,
    paused: bool,
    refusing: bool,
    blocked: Option<String>,
    notes: Vec<String>,
    plot: DomainPlot,
}

#[derive(Serialize)]
struct FailureView {
    #[serde(flatten)]
    failure: FailedUrl,
    trace_url: Option<String>,
}

pub(super) async fn serve(
    State(dashboard): State<Arc<Dashboard>>,
    selection: Result<Query<Selection>, QueryRejection>,
) -> Result<Json<View>, DashboardError> {
    let Query(selection) = selection?;
    let domain =
        selection.domain.as_deref().map(str::parse::<Domain>).transpose().map_err(DashboardError::Invalid)?;
    from_redis(read(&dashboard, &selection, domain)).await.map(Json)
}

async fn read(dashboard: &Dashboard, selection: &Selection, domain: Option<Domain>) -> Result<View, Fault> {
    let frontier = &dashboard.services.frontier;
    let settings = &dashboard.services.settings;
    let which = if selection.ordered { DomainSet::Ordered } else { DomainSet::Busy };
    let page_of_domains = async {
        let mut list = frontier.domains(which).await?;
        for _ in 0..selection.domains_page {
            if list.take(DOMAINS_ON_A_PAGE).await?.is_empty() {
                break;
            }
        }
        list.take(DOMAINS_ON_A_PAGE + 1).await
    };
    let (fleet, load, mut jobs, domains) =
        tokio::try_join!(frontier.fleet(), frontier.load(), frontier.jobs(), page_of_domains,)?;
    jobs.retain(|job| !job.state.has_ended());
    let domain = match domain {
        Some(domain) => Some(frontier.run(ReadDomain { domain }).await?),
        None => None,
    };

    // Read after the domains, so that it has the start of every pause that they report.
    let history = dashboard.feed.read().await?;
    let plotted = |report: DomainReport| {
        let own = history.of_domain(&report.domain);
        DomainPanel::of(report, own, fleet.now)
    };
    let domains = Paged {
        number: selection.domains_page,
        more: domains.len() > DOMAINS_ON_A_PAGE,
        items: domains.into_iter().take(DOMAINS_ON_A_PAGE).map(plotted).collect(),
    };
    let domain = domain.map(plotted);
    let trace_url = settings.api.trace_url.as_deref();
    let failures =
        history.failures().into_iter().map(|failure| FailureView::of(failure, trace_url)).collect();
    let plot = history.fleet_plot();
    let recent = history.recent_jobs();
    drop(history);

    let unfinished = jobs.iter().map(|job| job.id.clone()).collect();
    Ok(View {
        now: fleet.now,
        time_zone: fleet.now.timestamp().to_zoned(TimeZone::system()).strftime("%Z").to_string(),
        namespace: settings.namespace.clone(),
        fleet: FleetPanel {
            workers: fleet.workers,
            schedulers: fleet.schedulers,
            capacity: fleet.capacity,
            tickets: fleet.tickets,
            unfinished_jobs: jobs.len(),
            backlog: jobs.iter().map(|job| job.counts.waiting()).sum(),
            unserved: load.unserved,
            paused_sites: load.holds,
            obstacles: words::fleet_obstacles(&fleet),
            data_lost_at: fleet.data_lost_at,
            plot,
        },
        jobs: read_jobs(frontier, unfinished, recent, selection.jobs_page).await?,
        domains,
        domain,
        failures,
        standing: dashboard.standing.latest(fleet.now),
        keys: if settings.is_fleet() {
            read_keys(frontier).await?
        } else {
            Paged { number: 0, items: Vec::new(), more: false }
        },
    })
}

/// Of the first thousand, the flagged and then those with the least left.
async fn read_keys(frontier: &Frontier) -> Result<Paged<KeyReport>, Fault> {
    let mut keys = frontier.run(ListKeys { after: None }).await?;
    for chunks in 1..5 {
        if keys.len() < chunks * CHUNK as usize {
            break;
        }
        keys.extend(frontier.run(ListKeys { after: keys.last().map(|key| key.name.clone()) }).await?);
    }
    keys.retain(|key| key.revoked.is_none());
    keys.sort_by_key(|key| {
        (key.flagged.is_none(), key.usage.as_ref().map(|usage| 1000 * usage.remaining / usage.limit))
    });
    let more = keys.len() > KEYS_SHOWN;
    keys.truncate(KEYS_SHOWN);
    Ok(Paged { number: 0, items: keys, more })
}

/// The unfinished jobs, and then a few that have just ended.
async fn read_jobs(
    frontier: &Frontier,
    mut ids: Vec<JobId>,
    mut recent: Vec<JobId>,
    number: u32,
) -> Result<Paged<JobRow>, Fault> {
    recent.retain(|id| !ids.contains(id));
    ids.extend(recent.into_iter().take(ENDED_JOBS));
    let mut rest = ids.into_iter().skip(number as usize * JOBS_ON_A_PAGE);
    let reads: Vec<_> =
        rest.by_ref().take(JOBS_ON_A_PAGE).map(|job| async move { frontier.job(&job).await }).collect();
    let items = try_join_all(reads).await?.iter().flatten().map(JobRow::of).collect();
    Ok(Paged { number, items, more: rest.next().is_some() })
}

impl DomainPanel {
    fn of(report: DomainReport, history: &History, now: Time) -> Self {
        let holds: Vec<_> = report.holds().collect();
        Self {
            plot: history.domain_plot(&report.domain, report.budget.rate, &holds),
            notes: holds.iter().map(|hold| words::hold(hold, now)).collect(),
            name: report.domain,
            budget: report.budget,
            set: report.orders.limits,
            waiting: report.waiting,
            open: report.open,
            paused: report.orders.paused_until.is_some(),
            refusing: report.refusing.is_some(),
            blocked: report.orders.blocked,
        }
    }
}

impl FailureView {
    fn of(failure: &FailedUrl, pattern: Option<&str>) -> Self {
        let link = pattern.zip(failure.trace_id.as_deref()).map(|(url, id)| url.replace("{trace_id}", id));
        Self { failure: failure.clone(), trace_url: link }
    }
}
