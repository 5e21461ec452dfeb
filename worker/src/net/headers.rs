//! The headers that a user adds, and who gets which.

use std::collections::HashMap;

use mosey_content::coding;
use mosey_model::headers::{Header, credentials_anchor};
use mosey_model::job::JobSpec;
use mosey_model::task::{Role, Task};
use mosey_model::{Domain, Fault};
use mosey_runtime::settings::{DomainSettings, Settings};
use reqwest::header::{ACCEPT_ENCODING, HeaderMap, HeaderName, HeaderValue, REFERER};
use url::{Position, Url};

use crate::context::Context;

pub(crate) struct DomainHeaders(HashMap<Domain, OfDomain>);

struct OfDomain {
    for_operator: Vec<Header>,
    for_tenants: Vec<Header>,
}

impl DomainHeaders {
    pub(crate) fn new(settings: &Settings) -> Self {
        let of_domain = |(domain, own): (Domain, &DomainSettings)| {
            let for_operator = own.headers().ok()?;
            let mut for_tenants = for_operator.clone();
            for_tenants.retain(|header| own.lend_credentials || !header.is_credential());
            Some((domain, OfDomain { for_operator, for_tenants }))
        };
        Self(settings.by_domain().filter_map(of_domain).collect())
    }

    /// Those that this job may use.
    pub(crate) fn of(&self, domain: &Domain, job: &JobSpec) -> &[Header] {
        match self.0.get(domain) {
            Some(headers) if job.tenant.is_some() => &headers.for_tenants,
            Some(headers) => &headers.for_operator,
            None => &[],
        }
    }

    /// Whether the domain has credentials that tenants go without.
    pub(crate) fn withholds(&self, domain: &Domain) -> bool {
        self.0.get(domain).is_some_and(|headers| headers.for_tenants.len() < headers.for_operator.len())
    }
}

pub(crate) struct Added {
    pub headers: HeaderMap,
    /// The job and the domain both have credentials, and those of only one are among the headers.
    pub is_one_sided: bool,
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

impl DomainHeaders {
    /// The job's credentials go only to its seeds' own origins.
    pub(crate) async fn added_for(&self, context: &Context<'_>) -> Result<Added, Fault> {
        let Context { job, task, charge, .. } = context;
        let is_given = task.role() == Role::Seed && task.hops == 0 && task.referrer().is_none();
        let is_entitled = job.spec.has_credentials()
            && (is_given || context.has_anchor(&charge.domain, credentials_anchor(&task.url)).await?);
        let of_job = job.spec.headers.iter().filter(|header| is_entitled || !header.is_credential());
        let of_domain = self.of(&charge.domain, &job.spec);
        let both_have_some = job.spec.has_credentials() && of_domain.iter().any(Header::is_credential);
        let of_domain = of_domain.iter().filter(|header| !task.strayed || !header.is_credential());
        let mut headers = to_map(of_domain.chain(of_job));
        if job.spec.assets {
            headers.insert(ACCEPT_ENCODING, HeaderValue::from_static(coding::REPLAYABLE));
            // Archivists' tools tell a page by the requests that name it. A rendered page's requests have their own.
            if let Some(referrer) = referrer(task, &job.spec).filter(|_| context.page_waits.is_none()) {
                headers.entry(REFERER).or_insert(referrer);
            }
        }
        Ok(Added { headers, is_one_sided: both_have_some && is_entitled == task.strayed })
    }
}

/// As a browser sends it, but another origin learns nothing of a site that is crawled with credentials.
fn referrer(task: &Task, job: &JobSpec) -> Option<HeaderValue> {
    let page: Url = task.referrer().filter(|_| task.hops == 0)?.parse().ok()?;
    let shown = if page.origin() == task.url.origin() {
        &page[..Position::AfterQuery]
    } else if job.has_credentials() || (page.scheme(), task.url.scheme()) == ("https", "http") {
        return None;
    } else {
        &page.as_str()[..=page[..Position::BeforePath].len()]
    };
    HeaderValue::from_str(shown).ok()
}
