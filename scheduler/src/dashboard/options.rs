//! A job's options as the page shows them. Each is named here, so a new one that holds a secret stays out.

use mosey_model::job::{JobSpec, Policy};
use mosey_model::redact;
use serde::Serialize;

use crate::words;

const HIDDEN: &str = "REDACTED";

#[derive(Serialize)]
pub(super) struct JobOption {
    /// The flag or the setting that gives it.
    name: &'static str,
    /// Empty for a switch.
    value: String,
}

#[derive(Default)]
struct Options(Vec<JobOption>);

impl Options {
    fn add(&mut self, name: &'static str, values: impl IntoIterator<Item = impl ToString>) {
        for value in values {
            self.0.push(JobOption { name, value: redact::urls(&value.to_string()) });
        }
    }

    fn switch(&mut self, name: &'static str, is_on: bool) {
        self.add(name, is_on.then_some(""));
    }
}

/// Depth, scope and mode, and then those that are set.
pub(super) fn of(spec: &JobSpec) -> Vec<JobOption> {
    let spec = spec.clone().without_credentials();
    let headers = (spec.headers.iter())
        .map(|header| format!("{}: {}", header.name, header.value.as_deref().unwrap_or(HIDDEN)));
    let mut options = Options::default();
    options.add("--depth", [spec.depth.map_or("all".into(), |depth| depth.to_string())]);
    options.add("--scope", name_of(spec.scope));
    options.add("--mode", name_of(spec.mode));
    options.add("--wait-for", &spec.wait_for);
    options.add("--include", &spec.include);
    options.add("--exclude", &spec.exclude);
    options.add("--paginate", &spec.paginate);
    options.add("--next", &spec.next);
    options.add("--drop-param", &spec.drop_params);
    options.add("--incremental", spec.incremental.as_ref().map(|incremental| &incremental.name));
    options.add("--max-pages", spec.max_pages);
    options.add("--max-pages-per-domain", spec.max_pages_per_domain);
    options.add("--max-time", spec.max_time.map(words::span));
    options.add("--max-age", spec.max_age.map(words::span));
    options.add("--priority", (spec.priority != 0).then_some(spec.priority));
    options.add("--rate", spec.limits.rate);
    options.add("--concurrency", spec.limits.concurrency);
    options.add("--header", headers);
    options.add("--cookies", spec.cookies.is_some().then_some(HIDDEN));
    options.switch("--sitemaps", spec.sitemaps);
    options.switch("--assets", spec.assets);
    options.switch("--check-links", spec.check_links);
    options.switch("--no-bodies", spec.no_bodies);
    options.switch("--publish", spec.publish);
    options.add("contact", &spec.contact);
    options.add("personal_data", name_of(spec.personal_data).filter(|_| spec.personal_data != Policy::Keep));
    options.0
}

fn name_of(variant: impl Serialize) -> Option<String> {
    serde_json::to_value(variant).ok()?.as_str().map(String::from)
}
