//! A worker's metrics. No label is a domain or a job, so the series are few whatever is crawled.

use std::sync::LazyLock;

use mosey_model::record::Outcome;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

type Counters<const LABELS: usize> = Family<[(&'static str, &'static str); LABELS], Counter>;

const SECONDS: [f64; 13] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0];

pub(crate) struct WorkerMetrics {
    pub requests: Counters<1>,
    pub request_duration: Histogram,
    pub permit_wait: Histogram,
    pub void_permits: Counter,
    pub received_bytes: Counter,
    pub stored_bytes: Counter,
    pub urls: Counters<1>,
    pub retries: Counters<1>,
    pub pauses: Counter,
    cache_lookups: Counters<2>,
    pub urls_in_hand: Gauge,
    pub slowdowns: Counter,
    pub usable_proxies: Gauge,
}

pub(crate) static METRICS: LazyLock<WorkerMetrics> = LazyLock::new(|| WorkerMetrics {
    requests: starting_at_zero(
        ["ok", "redirect", "client_error", "refused", "transient", "unreachable", "unusable", "proxy"]
            .map(|class| [("class", class)]),
    ),
    request_duration: Histogram::new(SECONDS),
    permit_wait: Histogram::new(SECONDS),
    void_permits: Counter::default(),
    received_bytes: Counter::default(),
    stored_bytes: Counter::default(),
    urls: starting_at_zero(Outcome::ALL.map(|outcome| [("outcome", outcome.name())])),
    retries: starting_at_zero(["refused", "transient"].map(|class| [("class", class)])),
    pauses: Counter::default(),
    cache_lookups: starting_at_zero(
        ["robots", "pages"]
            .into_iter()
            .flat_map(|cache| ["hit", "miss"].map(|result| [("cache", cache), ("result", result)])),
    ),
    urls_in_hand: Gauge::default(),
    slowdowns: Counter::default(),
    usable_proxies: Gauge::default(),
});

/// `rate()` misses the first event of a series that starts with it.
fn starting_at_zero<const LABELS: usize>(
    series: impl IntoIterator<Item = [(&'static str, &'static str); LABELS]>,
) -> Counters<LABELS> {
    let counters = Counters::default();
    series.into_iter().for_each(|labels| drop(counters.get_or_create(&labels)));
    counters
}

impl WorkerMetrics {
    pub(crate) fn count_lookup(&self, cache: &'static str, hit: bool) {
        self.cache_lookups
            .get_or_create(&[("cache", cache), ("result", if hit { "hit" } else { "miss" })])
            .inc();
    }

    pub(crate) fn register(&self, to: &mut Registry) {
        to.register("requests", "Requests, by the class of their answer", self.requests.clone());
        to.register(
            "request_duration_seconds",
            "From a request's start to its last byte",
            self.request_duration.clone(),
        );
        to.register(
            "permit_wait_seconds",
            "Time that a URL waited in this worker for a permit",
            self.permit_wait.clone(),
        );
        to.register("void_permits", "Permits that came too late to use", self.void_permits.clone());
        to.register("received_bytes", "Body bytes, as they were sent", self.received_bytes.clone());
        to.register("stored_bytes", "Bytes written to WARC files", self.stored_bytes.clone());
        to.register("urls", "URLs that this worker settled, by outcome", self.urls.clone());
        to.register("retries", "URLs sent back for another try, by class", self.retries.clone());
        to.register(
            "pauses",
            "Pauses of a domain or an origin that this worker's answers began",
            self.pauses.clone(),
        );
        to.register(
            "cache_lookups",
            "Lookups in what the fleet has already fetched",
            self.cache_lookups.clone(),
        );
        to.register("slowdowns", "Cuts in the rate of a struggling origin", self.slowdowns.clone());
        to.register("usable_proxies", "Proxies that are not resting", self.usable_proxies.clone());
        to.register("worker_urls", "URLs that this worker holds now", self.urls_in_hand.clone());
    }
}
