//! One page, waited for.

use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::http::StatusCode;
use axum::response::Response;
use mosey_frontier::steps::{JobOrder, ReadFleet};
use mosey_model::job::Mode;
use mosey_model::record::{Outcome, Record};
use serde::Serialize;
use tokio::time::Instant;
use url::Url;

use super::document::{Page, Presenter};
use super::request::Options;
use super::scraping::{Format, Scraping};
use crate::api::call::{ApiCall, WithCall, briefly};
use crate::api::options::{self, JobOptions};
use crate::api::refusal::Refusal;
use crate::api::scrape::fetch_one;
use crate::api::spooled::spooled_json;

#[derive(Serialize)]
struct Scraped {
    success: bool,
    data: Page,
}

pub(super) async fn scrape(Extension(call): WithCall, body: Body) -> Result<Response, Refusal> {
    let mut options = Options::parse(&options::receive(&call, body).await?)?;
    let (url, written) = options.take_url()?;
    let scraping = Scraping::take(&mut options)?;
    options.finish()?;
    let deadline = Instant::now() + scraping.patience;
    let presenter = Presenter::new(&scraping.presentation)?;
    let page_in = async |mode| {
        let record =
            fetch(&call, scraping.job([(url.clone(), written.clone())], mode), &url, deadline).await?;
        presenter.page(call.services(), record, written.clone()).await.map(|(page, _)| page)
    };

    let mut page = match scraping.wants_more_than_a_picture() {
        true if scraping.renders => page_in(Mode::Javascript).await?,
        true => page_in(Mode::Html).await?,
        false => page_in(Mode::Screenshot).await?,
    };
    // Firecrawl renders every page, so its users expect the text of one that needs it.
    if page.is_empty_shell && !scraping.renders && can_render(&call).await {
        page = page_in(Mode::Javascript).await.unwrap_or(page);
    }
    if scraping.wants(Format::Screenshot) && scraping.wants_more_than_a_picture() {
        page.screenshot = page_in(Mode::Screenshot).await?.screenshot;
    }
    spooled_json(Scraped { success: true, data: page }).await
}

async fn can_render(call: &ApiCall) -> bool {
    call.ask(ReadFleet {}).await.is_ok_and(|fleet| fleet.has_browser)
}

/// A record that has a reply, whatever its status.
async fn fetch(
    call: &Arc<ApiCall>,
    options: JobOptions,
    url: &Url,
    deadline: Instant,
) -> Result<Record, Refusal> {
    let (job, record) = fetch_one(call, JobOptions { max_pages: Some(1), ..options }, url, deadline).await?;
    let Some(record) = record else {
        let why = waits_of(call, &job).await;
        // The caller is not given its id, so it would only use up the key's unfinished jobs.
        briefly(call.services().frontier.control(&job, JobOrder::Cancel)).await?;
        return Err(Refusal::new(
            StatusCode::REQUEST_TIMEOUT,
            "SCRAPE_TIMEOUT",
            format!("the page cannot be fetched within `timeout`. {why}").trim_end(),
        ));
    };
    let detail = || record.detail.clone().unwrap_or_default();
    match record.outcome {
        Outcome::Skipped => Err(Refusal::new(StatusCode::FORBIDDEN, "skipped", detail())),
        // Clients send a request again after a 502.
        Outcome::Failed => Err(Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "failed", detail())),
        _ => Ok(record),
    }
}

/// For people.
async fn waits_of(call: &ApiCall, job: &mosey_model::JobId) -> String {
    let Ok(Some(report)) = briefly(call.services().frontier.job(job)).await else { return String::new() };
    let problems = report.job.problems.iter().map(crate::words::first_problem);
    Vec::from_iter(problems.chain(crate::words::waits(&report).into_iter().map(|(_, sentence)| sentence)))
        .join(" ")
}
