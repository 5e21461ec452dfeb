//! The HTTP API. Its OpenAPI document is made from the handlers.
//!
//! - `call`: every request's way in, and its limits. `jwt` verifies tokens, and `usage` reports.
//!   In `serve`, `sole_user` takes the place of all limits.
//! - `submit`, `options`, `scrape`: new jobs.
//! - `jobs`, `results`: the jobs that a tenant has. `row_query` says what to give of their records,
//!   and `whole` gives what needs all of them.
//! - `firecrawl`: the same, for programs that were written for Firecrawl.
//! - `permits`: other crawlers in the budget.
//! - `state`, `notices`: what all requests share, and the log of those that met a limit.
//! - `refusal`, `spooled`: errors, and large replies. `openapi`, `shapes`: the document.

mod call;
mod firecrawl;
mod jobs;
mod jwt;
mod notices;
mod openapi;
mod options;
mod permits;
mod refusal;
mod results;
mod row_query;
mod scrape;
mod shapes;
mod sole_user;
mod spooled;
mod state;
mod submit;
mod usage;
mod whole;

use std::sync::Arc;

use axum::routing::get;
use axum::{Router, middleware};
use mosey_model::Fault;
use mosey_runtime::Services;
use mosey_store::StoreAddress;
use tokio::sync::Semaphore;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::jwt::Issuer;
use self::notices::Notices;
use self::sole_user::SoleUser;
use self::state::{ApiState, watch_durability};

pub(crate) async fn routes(services: &Services) -> Result<Router, Fault> {
    let issuer = match &services.settings.api.jwt {
        Some(settings) => Some(Issuer::start(settings).await?),
        None => None,
    };
    let sole_user = match &services.settings.store {
        StoreAddress::Folder(store) if services.settings.is_served => Some(SoleUser::open(store)?),
        _ => None,
    };
    let api = Arc::new(ApiState {
        services: services.clone(),
        issuer,
        notices: Notices::new(),
        sole_user,
        compiling: Arc::new(Semaphore::new(2)),
        in_doubt: Arc::new(Semaphore::new(64)),
        exporting: Arc::new(Semaphore::new(4)),
        objection: watch_durability(services.clone()),
    });
    let mut routes = OpenApiRouter::new()
        .routes(routes!(scrape::scrape))
        .routes(routes!(submit::create_job, jobs::list_jobs))
        .routes(routes!(jobs::show_job, jobs::delete_job))
        .routes(routes!(jobs::pause_job))
        .routes(routes!(jobs::resume_job))
        .routes(routes!(jobs::cancel_job))
        .routes(routes!(jobs::retry_job))
        .routes(routes!(results::list_results))
        .routes(routes!(results::read_body));
    if services.settings.is_fleet() {
        routes = routes
            .routes(routes!(permits::take_permit))
            .routes(routes!(permits::release_permit))
            .routes(routes!(usage::usage));
    }
    let (routes, document) = routes.split_for_parts();
    let document = openapi::complete(document);
    Ok(routes
        .route_layer(middleware::from_fn_with_state(api.clone(), call::pass))
        .merge(firecrawl::routes(api))
        .route("/openapi.json", get(async move || document)))
}
