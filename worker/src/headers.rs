//! The headers that a user adds, and who gets which.

use std::collections::HashMap;

use mosey_shared::headers::{Header, credentials_anchor};
use mosey_shared::settings::Settings;
use mosey_shared::task::Role;
use mosey_shared::{Domain, Fault, coding};
use reqwest::header::{ACCEPT_ENCODING, HeaderMap, HeaderName, HeaderValue};

use crate::visit::Visit;

pub(crate) struct DomainHeaders(HashMap<Domain, Vec<Header>>);

impl DomainHeaders {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self(settings.by_domain().filter_map(|(domain, own)| Some((domain, own.headers().ok()?))).collect())
    }

    pub(crate) fn of(&self, domain: &Domain) -> &[Header] {
        self.0.get(domain).map_or(&[], Vec::as_slice)
    }
}

/// Of two with one name, the later counts.
pub(crate) fn to_map<'a>(headers: impl IntoIterator<Item = &'a Header>) -> HeaderMap {
    let mut map = HeaderMap::new();
    for header in headers {
        let value = header.value.as_ref().and_then(|value| HeaderValue::from_bytes(value.as_bytes()).ok());
        if let (Ok(name), Some(mut value)) = (header.name.parse::<HeaderName>(), value) {
            value.set_sensitive(header.is_credential());
            map.insert(name, value);
        }
    }
    map
}

impl Visit<'_> {
    /// The job's credentials go only to its seeds' own origins.
    pub(crate) async fn added_headers(&self) -> Result<HeaderMap, Fault> {
        let is_given =
            self.task.role() == Role::Seed && self.task.hops == 0 && self.task.referrer().is_none();
        let is_entitled = self.job.spec.has_credentials()
            && (is_given || self.has_anchor(credentials_anchor(&self.task.url)).await?);
        let of_job = self.job.spec.headers.iter().filter(|header| is_entitled || !header.is_credential());
        let of_domain = self
            .worker
            .headers
            .of(&self.charge.domain)
            .iter()
            .filter(|header| !self.task.strayed || !header.is_credential());
        let mut headers = to_map(of_domain.chain(of_job));
        if self.job.spec.assets {
            headers.insert(ACCEPT_ENCODING, HeaderValue::from_static(coding::REPLAYABLE));
        }
        Ok(headers)
    }
}
