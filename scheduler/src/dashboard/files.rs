//! The page's files, compiled into the binary. The listener serves them without a key, so none may hold data.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

const HTML: &str = "text/html; charset=utf-8";
const CSS: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! page_file {
    ($name:literal, $kind:expr) => {
        (concat!("/dashboard/page/", $name), $kind, include_str!(concat!("page/", $name)))
    };
}

/// Path, type and content.
const FILES: &[(&str, &str, &str)] = &[
    ("/", HTML, include_str!("page/index.html")),
    page_file!("icon.svg", "image/svg+xml"),
    page_file!("base.css", CSS),
    page_file!("parts.css", CSS),
    page_file!("api.js", SCRIPT),
    page_file!("dom.js", SCRIPT),
    page_file!("domain-panel.js", SCRIPT),
    page_file!("domains.js", SCRIPT),
    page_file!("failures.js", SCRIPT),
    page_file!("fleet.js", SCRIPT),
    page_file!("format.js", SCRIPT),
    page_file!("job-link.js", SCRIPT),
    page_file!("job-panel.js", SCRIPT),
    page_file!("jobs.js", SCRIPT),
    page_file!("keys.js", SCRIPT),
    page_file!("live.js", SCRIPT),
    page_file!("login.js", SCRIPT),
    page_file!("main.js", SCRIPT),
    page_file!("plot.js", SCRIPT),
    page_file!("shards.js", SCRIPT),
    page_file!("standing.js", SCRIPT),
];

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new(), |routes, &(path, kind, content)| {
        routes.route(path, get(move || async move { ([(CONTENT_TYPE, kind)], content) }))
    })
}
