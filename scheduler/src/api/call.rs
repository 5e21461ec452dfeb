//! Every request's way in. A handler says what it demands, and Redis decides all of its limits in one step.

use mosey_frontier::steps::{NewLoan, Release};
use mosey_model::Fault;
use mosey_model::report::{Grant, Report};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::Extension;
use axum::body::{Body, HttpBody};
use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use mosey_frontier::limits::LAPSE;
use mosey_frontier::steps::{
    Acquire, Acquired, Decide, Decision, Demand, Guard, HoldCall, Lend, Limit, Ruling, Step, Usage,
};
use mosey_model::keys::{self, Caller};
use mosey_model::{JobId, Token};
use mosey_runtime::telemetry::{self, KeyValue, Span, SpanKind};
use mosey_runtime::{Services, listener};
use tokio::time::timeout;

use super::refusal::Refusal;
use super::state::ApiState;
use crate::metrics::METRICS;

pub(super) const REDIS_TIMEOUT: Duration = Duration::from_secs(2);
/// A larger reply counts as in flight until it has been sent.
const SMALL_REPLY: u64 = 64 << 10;

pub(super) type WithCall = Extension<Arc<ApiCall>>;

pub(super) struct ApiCall {
    pub api: Arc<ApiState>,
    caller: Option<Caller>,
    has_key: bool,
    /// That of the settings, which opens the API only in `serve`.
    has_operator_key: bool,
    guard: Guard,
    call: Token,
    /// That of this request's span, if its caller sent one.
    pub traceparent: Option<String>,
    state: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    was_decided: bool,
    /// Redis may have a lease for it.
    is_leased: bool,
    usage: Option<Usage>,
}

/// What an admitted request may do.
pub(super) struct Pass {
    pub tenant: String,
    pub operator: bool,
    pub replay: Option<JobId>,
    /// In a leaky bucket's queue.
    pub wait: Duration,
}

pub(super) async fn pass(
    State(api): State<Arc<ApiState>>,
    route: MatchedPath,
    mut request: Request,
    next: Next,
) -> Response {
    let key = listener::presented_key(request.headers());
    let of_tenant = key.as_deref().filter(|_| api.sole_user.is_none());
    let caller = of_tenant.and_then(|key| keys::caller(key).or_else(|| api.issuer.as_ref()?.caller(key)));
    let operator_key = api.services.settings.api.operator_key.as_ref();
    let has_operator_key =
        operator_key.zip(key.as_ref()).is_some_and(|(own, key)| keys::are_equal(own.reveal(), key));
    let parent = request.headers().get("traceparent").and_then(|value| value.to_str().ok());
    let span = Span::of_request(parent, || {
        let method = request.method().to_string();
        let route = route.as_str().to_owned();
        telemetry::span(
            format!("{method} {route}"),
            SpanKind::Server,
            [
                KeyValue::new("http.request.method", method),
                KeyValue::new("http.route", route),
                KeyValue::new("url.path", request.uri().path().to_owned()),
                KeyValue::new("url.scheme", "http"),
            ],
        )
    });
    let guard = listener::guard_for(&request, &api.services.settings.api);
    let traceparent = parent.and_then(|_| Some(span.carried()?.traceparent));
    let call = Arc::new(ApiCall {
        api,
        caller,
        has_key: key.is_some(),
        has_operator_key,
        guard,
        call: Token::generate(),
        traceparent,
        state: Mutex::default(),
    });
    request.extensions_mut().insert(call.clone());
    let mut response = call
        .renewing(async {
            let response = next.run(request).await;
            // A request is told what is wrong with it only once its key has passed.
            let was_decided = call.state().was_decided;
            if !was_decided && let Err(refusal) = call.decide(Demand::default(), None).await {
                return refusal.into_response();
            }
            response
        })
        .await;
    call.add_headers(&mut response);
    let status = response.status().as_u16();
    span.set(|| [KeyValue::new("http.response.status_code", i64::from(status))]);
    if response.status().is_server_error() {
        span.fail(status, "");
    }
    METRICS.api_requests.get_or_create(&[("status", status)]).inc();
    if response.body().size_hint().upper().is_some_and(|size| size <= SMALL_REPLY) {
        // Before the reply, so that a client's next request finds the place free.
        if status != StatusCode::SERVICE_UNAVAILABLE
            && let Some(end) = call.lease_end()
        {
            let _ = call.ask(end).await;
        }
        return response;
    }
    response.map(|body| leased(body, call))
}

/// In pieces, so that the stream, and with it the lease, lasts until the last of them is on its way.
fn leased(body: Body, call: Arc<ApiCall>) -> Body {
    let pieces = body.into_data_stream().flat_map(|chunk| {
        let pieces: Vec<_> = match chunk {
            Ok(bytes) => bytes.chunks(SMALL_REPLY as usize).map(|piece| Ok(bytes.slice_ref(piece))).collect(),
            Err(error) => vec![Err(error)],
        };
        futures_util::stream::iter(pieces)
    });
    let sending = Arc::downgrade(&call);
    tokio::spawn(async move {
        while let ((), Some(call)) = (tokio::time::sleep(LAPSE / 4).await, sending.upgrade()) {
            call.renew().await;
        }
    });
    Body::from_stream(pieces.inspect(move |_| {
        let _held = &call;
    }))
}

pub(super) async fn briefly<T>(asking: impl Future<Output = Result<T, Fault>>) -> Result<T, Refusal> {
    Ok(timeout(REDIS_TIMEOUT, asking).await.map_err(|_| Refusal::unavailable("Redis does not answer"))??)
}

impl ApiCall {
    pub(super) fn services(&self) -> &Services {
        &self.api.services
    }

    fn state(&self) -> MutexGuard<'_, Progress> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Who the caller says it is. Nothing may be done for it before `admit`.
    pub(super) fn claimed_tenant(&self) -> &str {
        self.caller.as_ref().map_or("", |caller| &caller.name)
    }

    /// Tries once, and briefly.
    pub(super) async fn ask<S: Step>(&self, step: S) -> Result<S::Reply, Refusal> {
        briefly(self.services().frontier.run(step)).await
    }

    /// For a request that costs nothing.
    pub(super) async fn enter(&self) -> Result<Pass, Refusal> {
        self.admit(Demand::default()).await
    }

    pub(super) async fn usage(&self) -> Result<Usage, Refusal> {
        self.decide(Demand::default(), None).await?;
        self.state().usage.clone().ok_or_else(|| Refusal::unavailable("the scheduler is starting"))
    }

    pub(super) async fn admit(&self, demand: Demand) -> Result<Pass, Refusal> {
        self.decide(demand, Some(self.call.clone())).await
    }

    async fn decide(&self, demand: Demand, call: Option<Token>) -> Result<Pass, Refusal> {
        if let Some(user) = &self.api.sole_user {
            self.state().was_decided = true;
            if !self.has_operator_key {
                return Err(Refusal::unknown_key(self.has_key));
            }
            let replay = user.admit(self.services(), demand).await?;
            return Ok(Pass { tenant: String::new(), operator: true, replay, wait: Duration::ZERO });
        }
        let cost = demand.cost;
        let was_leased = self.state().is_leased;
        // Set first, since the connection may drop while Redis decides.
        *self.state() = Progress { was_decided: true, is_leased: was_leased || call.is_some(), usage: None };
        let decision =
            self.ask(Decide { caller: self.caller.clone(), guard: self.guard.clone(), call, demand }).await?;
        if !matches!(decision.ruling, Ruling::Admitted { .. }) {
            self.state().is_leased = was_leased;
        }
        self.follow(decision, cost)
    }

    /// Only after `admit`.
    pub(super) fn tier(&self) -> String {
        self.state().usage.as_ref().map(|usage| usage.tier.clone()).unwrap_or_default()
    }

    /// Only after `admit`. The quota and the domain's budget may lie in different shards, so the quota is asked
    /// before the permit is taken, and is spent after.
    pub(super) async fn borrow(&self, acquire: Acquire) -> Result<Acquired, Refusal> {
        let frontier = &self.services().frontier;
        let (caller, tier) = (self.claimed_tenant(), self.tier());
        let lend = async |loan| {
            let step = Lend { caller: caller.into(), tier: tier.clone(), guard: self.guard.clone(), loan };
            self.follow(self.ask(step).await?, 1)
        };
        lend(None).await?;
        let Acquire { permit, charge, timeout, .. } = acquire.clone();
        let (acquired, _) = briefly(frontier.acquire(acquire)).await?;
        if let Acquired::Granted(grant) = &acquired {
            let loan = NewLoan {
                permit: permit.clone(),
                charge: charge.clone(),
                grant: Grant::clone(grant),
                timeout,
            };
            if let Err(refusal) = lend(Some(loan)).await {
                let report = Report { unspent: Some(grant.at), ..Report::default() };
                return briefly(frontier.release(Release { permit, charge, address: None, report }))
                    .await
                    .and(Err(refusal));
            }
        }
        Ok(acquired)
    }

    fn follow(&self, Decision { ruling, usage, operator, .. }: Decision, cost: u64) -> Result<Pass, Refusal> {
        // A key that is not valid proves no name.
        let name = usage.as_ref().filter(|usage| !usage.tier.is_empty()).map(|_| self.claimed_tenant());
        self.state().usage = usage;
        Err(match ruling {
            Ruling::Admitted { wait, flagged, replay } => {
                if flagged {
                    tracing::warn!(
                        event = "key_flagged",
                        key = name,
                        "a key has spent half of its quota in 10 s"
                    );
                }
                return Ok(Pass { tenant: self.claimed_tenant().into(), operator, replay, wait });
            }
            Ruling::Unknown => Refusal::unknown_key(self.has_key),
            Ruling::Limited { by, wait } => self.limited(name, by, wait),
            Ruling::TooCostly { most } => {
                let detail = format!(
                    "it costs {cost}, and the tier never allows more than {most} at once: send fewer URLs or a lighter mode"
                );
                Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, "cost_exceeds_limit", detail)
            }
            Ruling::Forbidden { what, most } => {
                let detail = match what.as_str() {
                    "tier" => "the fleet has no such tier as the key's".into(),
                    "permits" => "the tier may not take permits".into(),
                    "mode" => "the tier does not have this mode".into(),
                    _ => format!("the tier's `{what}` is at most {most}"),
                };
                Refusal::new(StatusCode::FORBIDDEN, "not_in_tier", detail)
            }
            Ruling::OtherRequest => Refusal::key_reused(),
            Ruling::Full => Refusal::full(),
            Ruling::NotReady => {
                Refusal::unavailable("the scheduler is starting, or Redis has just restarted")
            }
        })
    }

    /// Logs and counts it too.
    pub(super) fn limited(&self, tenant: Option<&str>, by: Limit, wait: Duration) -> Refusal {
        let (limit, detail) = match by {
            Limit::Quota => ("quota", "the key's quota has too little left for this request"),
            Limit::Address => ("address", "this address has made too many requests"),
            Limit::Concurrency => ("concurrency", "the key has too many requests in flight"),
            Limit::Jobs => ("jobs", "the key has too many unfinished jobs: wait for one, or cancel it"),
        };
        self.api.notices.note(tenant, &self.guard.address, limit, wait);
        Refusal::too_many("rate_limit_exceeded", detail, wait)
    }

    fn add_headers(&self, response: &mut Response) {
        let headers = response.headers_mut();
        if let Some(usage) = &self.state().usage {
            headers.insert("x-ratelimit-limit", usage.limit.into());
            headers.insert("x-ratelimit-remaining", usage.remaining.into());
            headers.insert("x-ratelimit-reset", reset_of(usage).into());
        }
        headers.insert("x-content-type-options", HeaderValue::from_static("nosniff"));
        headers.insert("cache-control", HeaderValue::from_static("no-store"));
    }

    async fn renewing<T>(&self, work: impl Future<Output = T>) -> T {
        let renew = async {
            loop {
                tokio::time::sleep(LAPSE / 4).await;
                self.renew().await;
            }
        };
        tokio::select! {
            biased;
            done = work => done,
            never = renew => never,
        }
    }

    async fn renew(&self) {
        if self.state().is_leased {
            let _ = self.ask(self.hold(true)).await;
        }
    }

    fn hold(&self, goes_on: bool) -> HoldCall {
        HoldCall { tenant: self.claimed_tenant().into(), call: self.call.clone(), goes_on }
    }

    fn lease_end(&self) -> Option<HoldCall> {
        std::mem::take(&mut self.state().is_leased).then(|| self.hold(false))
    }
}

/// For a connection that drops. After a crash the lease runs out.
impl Drop for ApiCall {
    fn drop(&mut self) {
        if let (Some(end), Ok(runtime)) = (self.lease_end(), tokio::runtime::Handle::try_current()) {
            let frontier = self.services().frontier.clone();
            runtime.spawn(async move { frontier.run(end).await });
        }
    }
}

pub(super) fn reset_of(usage: &Usage) -> u64 {
    usage.reset.0.unsigned_abs().div_ceil(1_000_000)
}
