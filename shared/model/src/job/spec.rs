//! What a job is asked to do.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::name::JobName;
use crate::budget::Limits;
use crate::cookies::SavedCookie;
use crate::headers::Header;
use crate::is_default;
use crate::scope::Scope;

/// A job's options. They never change within a round.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobSpec {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<JobName>,
    /// `None` follows links to any depth.
    pub depth: Option<u32>,
    pub scope: Scope,
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    /// `include` and `exclude` are matched in a URL's path, and not in all of it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub patterns_are_of_paths: bool,
    pub max_pages: Option<u64>,
    pub priority: i32,
    pub no_bodies: bool,
    /// For each domain, on top of the domain's own budget.
    pub limits: Limits,
    pub contact: Option<String>,
    /// The seeds' hosts pass the address guard.
    pub trust_seeds: bool,
    /// In place of `cache.ttl`.
    pub max_age: Option<Duration>,
    /// Also read the sitemaps that the seeds' robots.txt names.
    pub sitemaps: bool,
    /// So many of those do not count against `max_pages`.
    #[serde(skip_serializing_if = "is_default")]
    pub uncounted_sitemaps: usize,
    pub incremental: Option<Incremental>,
    /// How a seed names its next page: `rel`, `css:SELECTOR` or `json:PATH`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paginate: Option<String>,
    /// Links that match are next pages too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub next: Vec<String>,
    /// Also ask once for each link that is not followed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub check_links: bool,
    /// Each record also goes to the results exchange.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub publish: bool,
    /// A worker's own setting holds if it is stricter.
    pub personal_data: Policy,
    /// Also fetch what a page needs to be shown.
    pub assets: bool,
    /// Names of query parameters, with `*` for any text.
    pub drop_params: Vec<String>,
    pub headers: Vec<Header>,
    /// What its jar starts with. In a job's stored summary the list is empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cookies: Option<Vec<SavedCookie>>,
    pub max_pages_per_domain: Option<u64>,
    pub max_time: Option<Duration>,
    pub mode: Mode,
    /// A CSS selector that a rendered page is ready with.
    pub wait_for: Option<String>,
    /// Whose it is, if it came through the API.
    pub tenant: Option<String>,
    /// How a route that asks only once is to give its pages, in that route's own JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub presentation: Option<String>,
    /// As the `Job`'s.
    pub round: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Html,
    Javascript,
    Screenshot,
    Pdf,
}

impl Mode {
    pub const ALL: [Self; 4] = [Self::Html, Self::Javascript, Self::Screenshot, Self::Pdf];

    /// What a URL costs in an API quota.
    pub fn weight(self) -> u64 {
        match self {
            Self::Html => 1,
            Self::Javascript => 10,
            Self::Screenshot => 15,
            Self::Pdf => 20,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Incremental {
    pub name: String,
    /// As the job's own `next`, in the jobs that version 0.1.0 stored.
    pub next: Vec<String>,
    /// The last run lost a page of a listing, so this one follows pagination to its end.
    pub thorough: bool,
}

impl JobSpec {
    /// What is wrong with `wait_for`.
    pub fn check_rendering(&self) -> Result<(), &'static str> {
        match &self.wait_for {
            Some(_) if self.mode == Mode::Html => {
                Err("needs a mode that renders the page: javascript, screenshot or pdf")
            }
            Some(selector) if selector.trim().is_empty() || selector.len() > 500 => {
                Err("must be a CSS selector of up to 500 bytes")
            }
            _ => Ok(()),
        }
    }

    pub fn has_credentials(&self) -> bool {
        self.cookies.is_some() || self.headers.iter().any(Header::is_credential)
    }

    /// As it may be stored.
    pub fn without_credentials(mut self) -> Self {
        self.headers
            .iter_mut()
            .filter(|header| header.is_credential())
            .for_each(|header| header.value = None);
        self.cookies.iter_mut().for_each(Vec::clear);
        self
    }

    /// Whether its seeds' next pages are followed, whatever its depth.
    pub fn paginates(&self) -> bool {
        self.paginate.is_some() || !self.next.is_empty()
    }

    /// Whether the seeds make a scope that other URLs are held against.
    pub fn has_scope(&self) -> bool {
        self.follows_links_at(0) || self.sitemaps || self.paginates() || self.check_links
    }

    pub fn follows_links_at(&self, depth: u32) -> bool {
        self.depth.is_none_or(|deepest| depth < deepest)
    }
}

/// What to do with personal data, from the most lenient to the strictest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Policy {
    #[default]
    Keep,
    Redact,
    Skip,
}
