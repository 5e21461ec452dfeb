//! A scheduler's metrics: counters of its own, and the fleet's gauges, read when they are asked for.

use std::sync::LazyLock;
use std::time::Duration;

use axum::extract::State;
use axum::response::Response;
use mosey_frontier::steps::{Fleet, Load};
use mosey_model::job::{Job, JobState};
use mosey_runtime::{Services, listener};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

/// Without Redis a scrape still gets the rest, in time.
const READ_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct SchedulerMetrics {
    pub dispatched: Counter,
    pub lapsed: Counter,
    pub api_requests: Family<[(&'static str, u16); 1], Counter>,
    pub api_refusals: Family<[(&'static str, &'static str); 1], Counter>,
    pub webhooks: Family<[(&'static str, &'static str); 1], Counter>,
}

pub(crate) static METRICS: LazyLock<SchedulerMetrics> = LazyLock::new(SchedulerMetrics::default);

pub(crate) async fn serve(State(Services { frontier, health, .. }): State<Services>) -> Response {
    let read = async { tokio::try_join!(frontier.fleet(), frontier.load(), frontier.jobs()) };
    let read = tokio::time::timeout(READ_TIMEOUT, read).await;
    listener::metrics(&health, |registry| {
        registry.register("dispatched", "URLs that this scheduler published", METRICS.dispatched.clone());
        registry.register("lapsed", "Tickets that this scheduler found lapsed", METRICS.lapsed.clone());
        registry.register("api_requests", "API requests, by status", METRICS.api_requests.clone());
        registry.register("api_refusals", "API requests that a limit refused", METRICS.api_refusals.clone());
        registry.register("webhooks", "Attempts to deliver a webhook", METRICS.webhooks.clone());
        if let Ok(Ok((fleet, load, jobs))) = read {
            register_fleet(registry, &fleet, load, &jobs);
        }
    })
}

fn register_fleet(registry: &mut Registry, fleet: &Fleet, load: Load, jobs: &[Job]) {
    let backlog = jobs.iter().filter(|job| !job.state.has_ended()).map(|job| job.counts.waiting()).sum();
    for (name, help, value) in [
        ("backlog_urls", "URLs of unfinished jobs that have not settled", backlog),
        ("unserved_urls", "URLs that are due and that no worker has room for", load.unserved),
        ("tickets", "URLs that are in the queue or with a worker", fleet.tickets),
        ("capacity", "URLs that the live workers can hold", fleet.capacity),
        ("workers", "Live workers", fleet.workers.into()),
        ("schedulers", "Live schedulers", fleet.schedulers.into()),
        ("paused_sites", "Domains and origins that are paused", load.holds),
        (
            "shards_down",
            "Shards that do not answer, and that the other gauges lack",
            fleet.shards_down.len() as u64,
        ),
        ("redis_full", "Whether Redis is at 80% of its maxmemory", fleet.full.into()),
    ] {
        registry.register(name, help, ConstGauge::new(value.cast_signed()));
    }
    let by_state = Family::<[(&str, String); 1], Gauge>::default();
    for state in [JobState::Running, JobState::Paused] {
        let count = jobs.iter().filter(|job| job.state == state).count();
        by_state.get_or_create(&[("state", state.to_string())]).set(count as i64);
    }
    registry.register("jobs", "Unfinished jobs", by_state);
}
