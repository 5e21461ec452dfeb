//! The dashboard: one page, and the routes under `/dashboard/` that only it uses.
//!
//! - `history`: the last minutes of the journal, which `feed` keeps up to date.
//! - `view`: what the page shows every second, with each `job_row`, and the `standing` streams and schedules.
//! - `job_view` with its `options`, `lookup`, `shards`: what it asks for apart from that.
//! - `controls`, `retry`: its orders for jobs and domains.
//! - `guard`: keeps other sites' pages out.
//! - `state`, `error`: what the routes share, and how they fail.
//! - `files`: the page itself, from `page/`.

mod controls;
mod error;
mod feed;
mod files;
mod guard;
mod history;
mod job_row;
mod job_view;
mod lookup;
mod options;
mod retry;
mod shards;
mod standing;
mod state;
mod view;

use std::sync::Arc;

use axum::routing::{get, post};
use axum::{Router, middleware};
use mosey_runtime::Services;

use self::feed::Feed;
use self::standing::StandingWork;
use self::state::Dashboard;

/// Also starts following the journal and the store, until the process ends.
pub(crate) fn routes(services: &Services) -> Router {
    let feed = Feed::new(services.frontier.clone());
    let dashboard =
        Arc::new(Dashboard { services: services.clone(), feed, standing: StandingWork::default() });
    let follower = dashboard.clone();
    tokio::spawn(async move {
        tokio::join!(follower.feed.follow(), follower.standing.follow(&follower.services))
    });
    Router::new()
        .route("/dashboard/job", post(controls::order_job))
        .route("/dashboard/domain", post(controls::order_domain))
        .route("/dashboard/retry", post(retry::order))
        .route_layer(middleware::from_fn(guard::only_our_page))
        .route("/dashboard/view", get(view::serve))
        .route("/dashboard/job-view", get(job_view::serve))
        .route("/dashboard/lookup", get(lookup::serve))
        .route("/dashboard/shards", get(shards::serve))
        .merge(files::routes())
        .route_layer(middleware::map_response(guard::confine))
        .with_state(dashboard)
}
