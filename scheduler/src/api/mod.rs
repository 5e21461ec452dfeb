//! The HTTP API. Its OpenAPI document is made from the handlers.
//!
//! - `gate`: every request's way in, and its limits. `jwt` verifies tokens, and `usage` reports.
//! - `submit`, `options`, `scrape`: new jobs.
//! - `jobs`, `results`: the jobs that a tenant has.
//! - `permits`: other crawlers in the budget.
//! - `refusal`, `openapi`: errors, and the document.

mod gate;
mod jobs;
mod jwt;
mod openapi;
mod options;
mod permits;
mod refusal;
mod results;
mod scrape;
mod submit;
mod usage;

use std::sync::Arc;
use std::time::Duration;

use axum::routing::get;
use axum::{Router, middleware};
use mosey_shared::{Fault, Services};
use tokio::sync::{Semaphore, watch};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::jwt::Issuer;
use self::usage::Notices;

/// Stored bodies that are being decoded at once.
const BODIES_IN_HAND: usize = 8;
const DURABILITY_EVERY: Duration = Duration::from_secs(2);

struct Api {
    services: Services,
    issuer: Option<Arc<Issuer>>,
    notices: Notices,
    bodies: Semaphore,
    /// Jobs whose patterns and URLs are being compiled, which a dropped connection does not stop.
    compiling: Arc<Semaphore>,
    /// Set while Redis is set up so that it may lose a new job.
    objection: watch::Receiver<Option<String>>,
}

/// A Redis that restarts loses the settings that are not in its file.
fn watch_durability(services: Services) -> watch::Receiver<Option<String>> {
    let (sender, objection) = watch::channel(None);
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(DURABILITY_EVERY).await;
            let objection = match services.check_durability().await {
                Ok(()) => None,
                Err(Fault::Fatal(why)) => Some(why),
                Err(Fault::Unavailable(_)) => continue,
            };
            if let (None, Some(why)) = (sender.send_replace(objection.clone()), objection) {
                tracing::error!("the API takes no new jobs: {why}");
            }
        }
    });
    objection
}

pub(crate) async fn routes(services: &Services) -> Result<Router, Fault> {
    let issuer = match &services.settings.api.jwt {
        Some(settings) => Some(Issuer::start(settings).await?),
        None => None,
    };
    let api = Arc::new(Api {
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
        .route_layer(middleware::from_fn_with_state(api, gate::pass))
        .route("/openapi.json", get(async move || document)))
}
