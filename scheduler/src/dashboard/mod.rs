//! The dashboard: one page, and the routes under `/dashboard/` that only it uses.
//!
//! - `history`: the last minutes of the journal, which `feed` keeps up to date.
//! - `view`: what the page shows.
//! - `controls`: its orders for jobs and domains.
//! - `guard`: keeps other sites' pages out.
//! - `state`, `error`: what the routes share, and how they fail.
//! - `files`: the page itself, from `page/`.

mod controls;
mod error;
mod feed;
mod files;
mod guard;
mod history;
mod state;
mod view;

use std::sync::Arc;

use axum::routing::{get, post};
use axum::{Router, middleware};
use mosey_runtime::Services;

use self::feed::Feed;
use self::state::Dashboard;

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
