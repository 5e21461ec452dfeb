//! The dashboard: one page, and the routes under `/dashboard/` that only it uses.
//!
//! - `history`: the last minutes of the journal, which `feed` keeps up to date.
//! - `view`: what the page shows.
//! - `controls`: its orders for jobs and domains.
//! - `guard`: keeps other sites' pages out.
//! - `files`: the page itself, from `page/`.

mod controls;
mod feed;
mod files;
mod guard;
mod history;
mod view;

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Router, middleware};
use mosey_shared::{Fault, Services, listener};

use self::feed::Feed;

/// Less than the page waits, so that it can tell a silent Redis from a silent scheduler.
const REDIS_TIMEOUT: Duration = Duration::from_secs(4);

struct Dashboard {
    services: Services,
    feed: Feed,
}

/// Also starts following the journal, until the process ends.
pub(crate) fn routes(services: &Services) -> Router {
    let feed = Feed::new(services.frontier.clone());
    let dashboard = Arc::new(Dashboard { services: services.clone(), feed });
    let follower = dashboard.clone();
    tokio::spawn(async move { follower.feed.follow().await });
    Router::new()
        .route("/dashboard/job", post(controls::order_job))
        .route("/dashboard/domain", post(controls::order_domain))
        .route_layer(middleware::from_fn(guard::only_our_page))
        .route("/dashboard/view", get(view::serve))
        .merge(files::routes())
        .route_layer(middleware::map_response(guard::confine))
        .with_state(dashboard)
}

/// Why a request was not served. The page shows the text as it is.
#[derive(Debug, PartialEq)]
enum Refusal {
    Invalid(String),
    NoSuchJob,
    JobEnded(String),
    OtherSite,
    NoRedis(String),
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (status, code, detail) = match &self {
            Self::Invalid(why) => (StatusCode::BAD_REQUEST, "invalid_request", why.as_str()),
            Self::NoSuchJob => (StatusCode::NOT_FOUND, "no_such_job", "no unfinished job has this id"),
            Self::JobEnded(how) => (StatusCode::CONFLICT, "job_ended", how.as_str()),
            Self::OtherSite => {
                (StatusCode::FORBIDDEN, "cross_site_request", "only the dashboard's own page may give orders")
            }
            Self::NoRedis(why) => (StatusCode::SERVICE_UNAVAILABLE, "redis_unavailable", why.as_str()),
        };
        listener::problem(status, code, detail)
    }
}

async fn from_redis<T>(steps: impl Future<Output = Result<T, Fault>>) -> Result<T, Refusal> {
    match tokio::time::timeout(REDIS_TIMEOUT, steps).await {
        Ok(reply) => reply.map_err(|fault| Refusal::NoRedis(fault.to_string())),
        Err(_) => Err(Refusal::NoRedis(format!("no answer in {} s", REDIS_TIMEOUT.as_secs()))),
    }
}
