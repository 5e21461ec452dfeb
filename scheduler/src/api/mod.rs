//! The HTTP API. Its OpenAPI document is made from the handlers.
//!
//! - `call`: every request's way in, and its limits. `jwt` verifies tokens, and `usage` reports.
//! - `submit`, `options`, `scrape`: new jobs.
//! - `jobs`, `results`: the jobs that a tenant has.
//! - `permits`: other crawlers in the budget.
//! - `state`, `notices`: what all requests share, and the log of those that met a limit.
//! - `refusal`, `openapi`: errors, and the document.

mod call;
mod jobs;
mod jwt;
mod notices;
mod openapi;
mod options;
mod permits;
mod refusal;
mod results;
mod scrape;
mod spooled;
mod state;
mod submit;
mod usage;

use std::sync::Arc;

use axum::routing::get;
use axum::{Router, middleware};
use mosey_model::Fault;
use mosey_runtime::Services;
use tokio::sync::Semaphore;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::jwt::Issuer;
use self::notices::Notices;
use self::state::{ApiState, watch_durability};

/// Stored bodies that are being decoded at once.
const BODIES_IN_HAND: usize = 8;
pub(crate) async fn routes(services: &Services) -> Result<Router, Fault> {
    let issuer = match &services.settings.api.jwt {
        Some(settings) => Some(Issuer::start(settings).await?),
        None => None,
    };
    let api = Arc::new(ApiState {
        services: services.clone(),
        issuer,
        notices: Notices::new(),
        bodies: Semaphore::new(BODIES_IN_HAND),
        compiling: Arc::new(Semaphore::new(2)),
        objection: watch_durability(services.clone()),
    });
    let (routes, document) = OpenApiRouter::new()
        .routes(routes!(scrape::scrape))
        .routes(routes!(submit::create_job, jobs::list_jobs))
        .routes(routes!(jobs::show_job, jobs::delete_job))
        .routes(routes!(jobs::pause_job))
        .routes(routes!(jobs::resume_job))
        .routes(routes!(jobs::cancel_job))
        .routes(routes!(jobs::retry_job))
        .routes(routes!(results::list_results))
        .routes(routes!(results::read_body))
        .routes(routes!(permits::take_permit))
        .routes(routes!(permits::release_permit))
        .routes(routes!(usage::usage))
        .split_for_parts();
    let document = openapi::complete(document);
    Ok(routes
        .route_layer(middleware::from_fn_with_state(api, call::pass))
        .route("/openapi.json", get(async move || document)))
}
