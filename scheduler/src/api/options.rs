//! A job as a request gives it.

use std::collections::BTreeMap;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use bytes::Bytes;
use indexmap::IndexMap;
use mosey_content::pagination::Paginate;
use mosey_model::budget::Limits;
use mosey_model::cookies::{self, SavedCookie};
use mosey_model::headers::Header;
use mosey_model::job::{Incremental, JobSpec, Mode};
use mosey_model::redact;
use mosey_model::scope::Scope;
use mosey_model::task::Meta;
use mosey_model::text::parse_duration;
use mosey_model::{Time, keys, spelling};
use mosey_runtime::settings::Settings;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;
use utoipa::ToSchema;

use super::call::ApiCall;
use super::refusal::Refusal;
use crate::jobs::incremental::series_name;

const LARGEST_BODY: usize = 2 << 20;
/// A larger one is read only once the key has passed.
const SMALL_BODY: u64 = 16 << 10;
const BODY_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(10);
const MOST_URLS: usize = 10_000;
const MOST_ITEMS: usize = 20;
const LONGEST_PATTERN: usize = 500;

/// The options are those of `mosey enqueue`.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct JobOptions {
    #[schema(min_items = 1, max_items = 10_000, example = json!(["http://127.0.0.1:8000/"]))]
    pub urls: Vec<GivenUrl>,
    /// It stands for the key's newest job of that name, wherever an id is taken.
    pub name: Option<String>,
    /// 0 by default.
    pub depth: Option<Depth>,
    pub scope: Option<Scope>,
    pub include: Option<Vec<String>>,
    pub exclude: Option<Vec<String>>,
    /// By default the most that the tier allows.
    #[schema(minimum = 1)]
    pub max_pages: Option<u64>,
    #[schema(minimum = 1)]
    pub max_pages_per_domain: Option<u64>,
    /// Such as `30m`.
    pub max_time: Option<String>,
    #[schema(minimum = -1000, maximum = 1000)]
    pub priority: Option<i32>,
    pub mode: Option<Mode>,
    pub wait_for: Option<String>,
    pub incremental: Option<String>,
    /// `rel`, `css:SELECTOR` or `json:PATH`.
    pub paginate: Option<String>,
    pub next: Option<Vec<String>>,
    pub check_links: Option<bool>,
    /// Each record also goes to the fleet's results exchange.
    pub publish: Option<bool>,
    /// Such as `0s` or `1h`.
    pub max_age: Option<String>,
    pub no_bodies: Option<bool>,
    pub sitemaps: Option<bool>,
    pub assets: Option<bool>,
    pub drop_params: Option<Vec<String>>,
    pub headers: Option<BTreeMap<String, String>>,
    /// The text of a Netscape cookie file, or Playwright's storage state.
    #[schema(value_type = Option<Value>)]
    pub cookies: Option<Value>,
    pub rate: Option<f64>,
    #[schema(minimum = 1)]
    pub concurrency: Option<u32>,
    #[serde(skip)]
    pub patterns_are_of_paths: bool,
    #[serde(skip)]
    pub seeds_keep_params: bool,
    #[serde(skip)]
    pub uncounted_sitemaps: usize,
    #[serde(skip)]
    pub presentation: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "each of `urls` must be a URL, or an object with `url` and `meta`")]
pub(super) enum GivenUrl {
    Plain(String),
    WithMeta(UrlWithMeta),
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct UrlWithMeta {
    pub url: String,
    /// It comes back in the URL's record.
    #[schema(value_type = Option<Object>)]
    pub meta: Option<Meta>,
}

#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "`depth` must be a whole number or \"all\"")]
pub(super) enum Depth {
    Links(u32),
    All(AnyDepth),
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum AnyDepth {
    All,
}

impl Depth {
    pub(super) const ALL: Self = Self::All(AnyDepth::All);
}

pub(super) fn bounded<'a>(name: &str, items: &'a [String]) -> Result<&'a [String], Refusal> {
    let fits = items.len() <= MOST_ITEMS && items.iter().all(|item| item.len() <= LONGEST_PATTERN);
    fits.then_some(items).ok_or_else(|| {
        Refusal::invalid(format!("`{name}` may have {MOST_ITEMS} items of {LONGEST_PATTERN} bytes"))
    })
}

pub(super) async fn receive(call: &ApiCall, body: Body) -> Result<Bytes, Refusal> {
    let too_large = || Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", "a body may have 2 MiB");
    if body.size_hint().lower() > LARGEST_BODY as u64 {
        return Err(too_large());
    } else if body.size_hint().upper().is_none_or(|size| size > SMALL_BODY) {
        call.enter().await?;
    }
    let too_slow =
        |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "request_timeout", "the body did not arrive in 10 s");
    tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, LARGEST_BODY))
        .await
        .map_err(too_slow)?
        .map_err(|_| too_large())
}

pub(super) fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    // serde would also take an array of the fields' values.
    if !body.trim_ascii_start().starts_with(b"{") {
        return Err(Refusal::invalid("the body must be a JSON object"));
    }
    serde_json::from_slice(body)
        .map_err(|error| Refusal::invalid(format!("{:.300}", redact::type_error(error))))
}

pub(super) fn url(name: impl std::fmt::Display, text: &str) -> Result<Url, Refusal> {
    spelling::parse_given(text).map_err(|why| Refusal::invalid(format!("`{name}`: {why}")))
}

pub(super) fn headers(given: &BTreeMap<String, String>) -> Result<Vec<Header>, Refusal> {
    if given.len() > MOST_ITEMS {
        return Err(Refusal::invalid(format!("`headers` may have {MOST_ITEMS} names")));
    }
    given.iter().map(|(name, value)| Header::new(name, value).map_err(Refusal::invalid)).collect()
}

pub(super) fn cookies(given: Option<&Value>) -> Result<Option<Vec<SavedCookie>>, Refusal> {
    let parse = |given: &Value| {
        let text = given.as_str().map_or_else(|| given.to_string(), String::from);
        cookies::parse(&text, Time::of(jiff::Timestamp::now()))
            .map_err(|why| Refusal::invalid(format!("`cookies`: {why}")))
    };
    given.map(parse).transpose()
}

impl JobOptions {
    /// Whether making a job of it is more work than a caller with no key may cause.
    pub(super) fn is_heavy(&self) -> bool {
        self.urls.len() > MOST_ITEMS
            || self.incremental.is_some()
            || [&self.include, &self.exclude, &self.next, &self.drop_params].iter().any(|list| list.is_some())
    }

    /// Each once.
    pub(super) fn seeds(&self) -> Result<Vec<(Url, Option<Meta>)>, Refusal> {
        if !(1..=MOST_URLS).contains(&self.urls.len()) {
            return Err(Refusal::invalid(format!("`urls` must have from 1 to {MOST_URLS} URLs")));
        }
        let mut seeds = IndexMap::new();
        for (at, given) in self.urls.iter().enumerate() {
            let (text, meta) = match given {
                GivenUrl::Plain(url) => (url, None),
                GivenUrl::WithMeta(UrlWithMeta { url, meta }) => (url, meta.as_ref()),
            };
            let first = *seeds.entry(url(format_args!("urls[{at}]"), text)?).or_insert(meta);
            if first != meta {
                return Err(Refusal::invalid(format!(
                    "`urls[{at}]` repeats a URL with other `meta`, and a URL has one record"
                )));
            }
        }
        Ok(seeds.into_iter().map(|(url, meta)| (url, meta.cloned())).collect())
    }

    pub(super) fn spec(&self, tenant: Option<&str>, settings: &Settings) -> Result<JobSpec, Refusal> {
        let invalid = |name: &str, why: &str| Refusal::invalid(format!("`{name}` {why}"));
        let list = |name, list: &Option<Vec<String>>| {
            bounded(name, list.as_deref().unwrap_or_default()).map(Vec::from)
        };
        let count = |name, count: Option<u64>| match count {
            Some(count) if !(1..1 << 53).contains(&count) => Err(invalid(name, "must be from 1 to 2^53")),
            _ => Ok(count),
        };
        let span = |name, text: &Option<String>| {
            text.as_deref()
                .map(parse_duration)
                .transpose()
                .map_err(|_| invalid(name, "must be a duration, such as \"30s\""))
        };
        if self.publish == Some(true) && !settings.is_fleet() {
            return Err(invalid("publish", "needs a fleet"));
        }
        let limits = Limits { rate: self.rate, burst: None, concurrency: self.concurrency };
        let priority = self.priority.unwrap_or(0);
        let next = list("next", &self.next)?;
        limits.check().map_err(|(name, why)| invalid(name, why))?;
        let series = self
            .incremental
            .as_deref()
            .map(series_name)
            .transpose()
            .map_err(|why| invalid("incremental", why))?;
        for how in bounded("paginate", self.paginate.as_slice())? {
            how.parse::<Paginate>().map_err(|why| invalid("paginate", &why))?;
        }
        let spec = JobSpec {
            name: self
                .name
                .as_deref()
                .map(str::parse)
                .transpose()
                .map_err(|why| Refusal::invalid(format!("`name`: {why}")))?,
            depth: match self.depth.as_ref().unwrap_or(&Depth::Links(0)) {
                Depth::Links(depth) => Some(*depth),
                Depth::All(AnyDepth::All) => None,
            },
            scope: self.scope.unwrap_or_default(),
            include: list("include", &self.include)?,
            exclude: list("exclude", &self.exclude)?,
            max_pages: count("max_pages", self.max_pages)?,
            priority: Some(priority)
                .filter(|priority| (-1000..=1000).contains(priority))
                .ok_or_else(|| invalid("priority", "must be from -1000 to 1000"))?,
            no_bodies: self.no_bodies == Some(true),
            limits,
            contact: settings.contact.clone(),
            trust_seeds: false,
            max_age: span("max_age", &self.max_age)?,
            sitemaps: self.sitemaps == Some(true),
            // No name that a user can give has an `@`.
            incremental: series.map(|name| Incremental {
                name: tenant.map_or(name.clone(), |tenant| format!("{name}@{}", keys::folder_of(tenant))),
                ..Incremental::default()
            }),
            paginate: self.paginate.clone(),
            next,
            publish: self.publish == Some(true),
            check_links: self.check_links == Some(true),
            cookies: cookies(self.cookies.as_ref())?,
            personal_data: settings.personal_data,
            assets: self.assets == Some(true),
            drop_params: list("drop_params", &self.drop_params)?,
            headers: headers(&self.headers.clone().unwrap_or_default())?,
            max_pages_per_domain: count("max_pages_per_domain", self.max_pages_per_domain)?,
            max_time: span("max_time", &self.max_time)?,
            mode: self.mode.unwrap_or_default(),
            wait_for: self.wait_for.clone(),
            tenant: tenant.map(String::from),
            uncounted_sitemaps: self.uncounted_sitemaps,
            patterns_are_of_paths: self.patterns_are_of_paths,
            presentation: self.presentation.clone(),
            round: 0,
        };
        spec.check_rendering().map(|()| spec).map_err(|why| invalid("wait_for", why))
    }
}
