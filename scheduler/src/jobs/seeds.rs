//! What a job requires of a URL that a user gives it, and makes of it.

use std::collections::BTreeMap;
use std::net::IpAddr;

use mosey_content::personal;
use mosey_model::job::{JobSpec, Mode, Policy};
use mosey_model::link_filter::LinkFilter;
use mosey_model::spelling::is_route;
use mosey_model::task::{Meta, Task};
use mosey_runtime::settings::Settings;
use serde_json::Value;
use url::{Host, Url};

pub struct SeedRules {
    personal_data: Policy,
    has_contact: bool,
    renders: bool,
    filter: LinkFilter,
    hosts: BTreeMap<String, IpAddr>,
    /// The seeds' spans go under it.
    pub(crate) traceparent: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum BadSeed {
    #[error("the URL itself has personal data in it, which `personal_data` keeps out of records")]
    Personal,
    #[error("{0} must be able to tell who is crawling it: add --contact you@example.com, or set `contact`")]
    NoContact(String),
}

impl SeedRules {
    /// The error is in one of the job's patterns.
    pub fn new(spec: &JobSpec, settings: &Settings) -> Result<Self, String> {
        let filter = LinkFilter::new(spec)?;
        Ok(Self {
            personal_data: spec.personal_data,
            has_contact: spec.contact.is_some(),
            renders: spec.mode != Mode::Html,
            filter,
            hosts: settings.network.hosts.clone(),
            traceparent: None,
        })
    }

    pub fn seed(&self, mut url: Url, mut meta: Option<Meta>) -> Result<Task, BadSeed> {
        self.filter.drop_params(&mut url);
        if !self.renders || !url.fragment().is_some_and(is_route) {
            url.set_fragment(None);
        }
        if personal::forbids(self.personal_data, &url) {
            return Err(BadSeed::Personal);
        } else if !self.has_contact && !self.is_on_loopback(&url) {
            return Err(BadSeed::NoContact(url.host_str().unwrap_or_default().into()));
        } else if self.personal_data != Policy::Keep {
            meta.iter_mut().flat_map(Meta::values_mut).for_each(|value| redact(value, &url));
        }
        let mut task = Task::seed(url);
        (task.meta, task.caller) = (meta, self.traceparent.clone());
        Ok(task)
    }

    pub(crate) fn keeps_personal_data(&self) -> bool {
        self.personal_data == Policy::Keep
    }

    fn is_on_loopback(&self, url: &Url) -> bool {
        match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
            Some(Host::Domain(name)) => self
                .hosts
                .get(name)
                .map_or(name == "localhost" || name.ends_with(".localhost"), IpAddr::is_loopback),
            None => false,
        }
    }
}

fn redact(value: &mut Value, url: &Url) {
    match value {
        Value::String(text) => *text = personal::redact(text, url).unwrap_or(std::mem::take(text)),
        Value::Array(items) => items.iter_mut().for_each(|item| redact(item, url)),
        Value::Object(fields) => fields.values_mut().for_each(|field| redact(field, url)),
        _ => {}
    }
}
