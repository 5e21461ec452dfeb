//! The fleet's cache of replies. An entry only points into the store, and says how to revalidate.
//!
//! Every key names its owner, a tenant or the operator, so no entry passes from one to another. Nothing in
//! a reply proves that the site would give it to anybody, and even its date tells what its owner crawls.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use mosey_frontier::steps::CacheChange;
use mosey_model::failure::Failure;
use mosey_model::headers::Header;
use mosey_model::is_default;
use mosey_model::job::{JobSpec, Mode, Policy};
use mosey_model::record::WarcLocation;
use mosey_model::task::{Role, mark_of};
use mosey_model::{Domain, JobId, Time};
use mosey_runtime::settings::Settings;
use mosey_store::PIECE;
use reqwest::header::{self, HeaderMap, HeaderName};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use url::Url;

use crate::context::Context;
use crate::rendering::Session;
use crate::reply::Reply;

const LONGEST_VALIDATOR: usize = 200;
/// Of stored replies that a worker has in memory at once.
const KIBIBYTES_IN_HAND: u64 = 64 << 10;

pub(crate) struct Cache {
    ttl: Duration,
    own_ttls: HashMap<Domain, Duration>,
    keep: Duration,
    in_hand: Semaphore,
}

/// Millions of these lie in Redis, hence the one-letter names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CacheEntry {
    /// When the site last vouched for it.
    #[serde(rename = "t")]
    pub checked: Time,
    #[serde(rename = "w")]
    place: (String, u64, u64),
    #[serde(rename = "e", default, skip_serializing_if = "Option::is_none")]
    etag: Option<String>,
    #[serde(rename = "m", default, skip_serializing_if = "Option::is_none")]
    modified: Option<String>,
    #[serde(rename = "r", default, skip_serializing_if = "std::ops::Not::not")]
    pub redacted: bool,
    /// How many were sent. Two jobs with the same credentials may send them to different origins.
    #[serde(rename = "c", default, skip_serializing_if = "is_default")]
    pub credentials: usize,
    /// Of a picture's page.
    #[serde(rename = "h", default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// Its render left cookies or storage, which the pages that it links to may need.
    #[serde(rename = "s", default, skip_serializing_if = "std::ops::Not::not")]
    pub starts_session: bool,
}

/// A page that was stored for one owner, in one mode, under one policy or with some headers is no answer
/// for another. `of_domain` are the headers that the job may use.
pub(crate) fn page_key(url: &str, job: &JobSpec, policy: Policy, of_domain: &[Header]) -> String {
    let mode = match job.mode {
        Mode::Html => "0",
        // Entries under the numbers 1 to 3 may have been rendered with another page's cookies.
        Mode::Javascript => "javascript",
        Mode::Screenshot => "screenshot",
        Mode::Pdf => "pdf",
    };
    let wait_for = job.wait_for.as_deref().unwrap_or_default();
    let headers: BTreeMap<_, _> =
        of_domain.iter().chain(&job.headers).map(|header| (&header.name, header.value.as_deref())).collect();
    let lines: String =
        headers.into_iter().map(|(name, value)| format!("\n{name}: {}", value.unwrap_or_default())).collect();
    mark_of(&format!("{url} {mode} {wait_for:?} {} {:?}{lines}", policy as u8, owner(job)))
}

/// For a request of a rendered page, with all of the `headers` that it is sent with.
pub(crate) fn resource_key(
    url: &Url,
    headers: &HeaderMap,
    is_file: bool,
    id: &JobId,
    job: &JobSpec,
) -> String {
    // A site's pages share its scripts, though their cookies change, as they do in a browser. But what
    // answers a cookie is for the job whose cookie it is. So is data, or a page that a later job renders
    // afresh would show an old price as today's.
    let session = if is_file && !headers.contains_key(header::COOKIE) { "" } else { id.as_str() };
    let sent: BTreeMap<_, _> = headers
        .iter()
        .filter(|(name, _)| **name != header::REFERER && **name != header::COOKIE)
        .map(|(name, value)| (name.as_str(), value.as_bytes()))
        .collect();
    mark_of(&format!("resource {url} {:?} {session} {sent:?}", owner(job)))
}

/// The operator's is empty, which no tenant's name is.
fn owner(job: &JobSpec) -> &str {
    job.tenant.as_deref().unwrap_or_default()
}

impl Cache {
    pub(crate) fn new(settings: &Settings) -> Self {
        let own_ttls =
            settings.by_domain().filter_map(|(domain, own)| Some((domain, own.cache.ttl?))).collect();
        Self {
            ttl: settings.cache.ttl,
            own_ttls,
            keep: settings.cache.keep,
            in_hand: Semaphore::new(KIBIBYTES_IN_HAND as usize),
        }
    }

    pub(crate) fn ttl_for(&self, context: &Context<'_>) -> Duration {
        context.job.spec.max_age.unwrap_or_else(|| self.ttl(&context.charge.domain))
    }

    fn ttl(&self, domain: &Domain) -> Duration {
        self.own_ttls.get(domain).copied().unwrap_or(self.ttl)
    }

    pub(crate) fn change(&self, key: &str, domain: &Domain, entry: Option<&CacheEntry>) -> CacheChange {
        let entry = entry.map(|entry| serde_json::to_string(entry).expect("plain data"));
        CacheChange { key: key.into(), entry, life: self.keep.max(self.ttl(domain)) }
    }

    /// `None` if it has gone, is purged, or cannot be read.
    pub(crate) async fn stored_reply(&self, context: &Context<'_>, entry: &CacheEntry) -> Option<Box<Reply>> {
        if context.services.store.purges().await.ok()?.covers(&Domain::of(&context.task.url), entry.checked) {
            return None;
        }
        let place = entry.place();
        let _in_hand = self.in_hand.acquire_many((place.length.min(PIECE) >> 10) as u32).await;
        let member = context.services.store.warc_member(&place).await.ok()?;
        let url = context.task.url.clone();
        let checked = entry.checked;
        context
            .job
            .readers
            .run(move || Reply::of_member(member, url, checked).map_err(Failure::local))
            .await
            .ok()
    }
}

impl CacheEntry {
    /// `None` if the reply must not be served again. It still lacks its place.
    pub(crate) fn of(reply: &Reply, credentials: usize) -> Option<Self> {
        let is_lasting = matches!(reply.status.as_u16(), 200 | 203 | 204 | 301 | 308);
        let blank = Self {
            checked: reply.asked_at,
            place: Default::default(),
            etag: None,
            modified: None,
            redacted: false,
            credentials,
            title: None,
            starts_session: reply.rendering.session == Session::Started,
        };
        (is_lasting && reply.rendering.is_repeatable()).then(|| blank.renewed_by(reply)).flatten()
    }

    /// `None` if the site now forbids storing it.
    pub(crate) fn renewed_by(&self, Reply { headers, asked_at, .. }: &Reply) -> Option<Self> {
        let lists = |name: HeaderName, word: &str| {
            let mut items = headers
                .get_all(name)
                .into_iter()
                .flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
            items.any(|item| item.trim_ascii().eq_ignore_ascii_case(word.as_bytes()))
        };
        let validator = |name: HeaderName, old: &Option<String>| match headers.get(name) {
            Some(value) => {
                value.to_str().ok().filter(|value| value.len() <= LONGEST_VALIDATOR).map(String::from)
            }
            None => old.clone(),
        };
        (!lists(header::CACHE_CONTROL, "no-store") && !lists(header::VARY, "*")).then(|| Self {
            checked: *asked_at,
            etag: validator(header::ETAG, &self.etag),
            modified: validator(header::LAST_MODIFIED, &self.modified),
            ..self.clone()
        })
    }

    pub(crate) fn stored_at(
        self,
        WarcLocation { file, offset, length }: WarcLocation,
        redacted: bool,
    ) -> Self {
        Self { place: (file, offset, length), redacted, ..self }
    }

    pub(crate) fn place(&self) -> WarcLocation {
        let (file, offset, length) = self.place.clone();
        WarcLocation { file, offset, length }
    }

    /// Whether the stored page is what a request with so many credentials would get, if the site has not changed it.
    pub(crate) fn suits(&self, Context { job, task, charge, .. }: &Context<'_>, credentials: usize) -> bool {
        // A picture has no links, and a stored page leaves no cookies for the pages behind it.
        let leads_nowhere = matches!(job.spec.mode, Mode::Screenshot | Mode::Pdf) || self.starts_session;
        let is_in_session = job.sessions.get(&charge.domain).is_some();
        let lacks_links = leads_nowhere
            && (job.spec.follows_links_at(task.depth) || job.spec.paginates() || job.spec.check_links);
        // Only a render tells which files a page needs.
        let lacks_assets = job.spec.assets && job.spec.mode != Mode::Html && task.role() != Role::Asset;
        self.credentials == credentials && !task.whole && !is_in_session && !lacks_links && !lacks_assets
    }

    /// `changed` is the task's.
    pub(crate) fn is_fresh(&self, now: Time, ttl: Duration, changed: Time) -> bool {
        now - self.checked < ttl && self.checked >= changed
    }

    /// Empty if the site gave no validator.
    pub(crate) fn conditions(&self) -> HeaderMap {
        let conditions = [(header::IF_NONE_MATCH, &self.etag), (header::IF_MODIFIED_SINCE, &self.modified)];
        conditions
            .into_iter()
            .filter_map(|(name, value)| Some((name, value.as_ref()?.parse().ok()?)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    const URL: &str = "http://a.test/";

    fn job(tenant: Option<&str>, mode: Mode) -> JobSpec {
        JobSpec { tenant: tenant.map(String::from), mode, ..JobSpec::default() }
    }

    #[test]
    fn no_two_owners_have_a_key_in_common() {
        let id = mosey_frontier::new_job_id();
        let mut keys = HashSet::new();
        for tenant in [None, Some("ann"), Some("bob")] {
            for mode in Mode::ALL {
                assert!(keys.insert(page_key(URL, &job(tenant, mode), Policy::Keep, &[])));
            }
            let job = job(tenant, Mode::Javascript);
            assert!(keys.insert(resource_key(&URL.parse().unwrap(), &HeaderMap::new(), true, &id, &job)));
        }
    }

    #[test]
    fn entries_of_version_1_serve_unless_they_were_rendered_or_may_be_another_owners() {
        let key = |job: &JobSpec| page_key(URL, job, Policy::Keep, &[]);
        let anybodys = mark_of(r#"http://a.test/ 0 "" 0 """#);
        assert_eq!(key(&job(None, Mode::Html)), anybodys);
        assert_ne!(key(&job(Some("ann"), Mode::Html)), anybodys);

        let headers = vec![Header::parse("Cookie: a").unwrap()];
        let anns = mark_of("http://a.test/ 0 \"\" 0 \"ann\"\ncookie: a");
        assert_eq!(key(&JobSpec { headers, ..job(Some("ann"), Mode::Html) }), anns);

        for mode in [Mode::Javascript, Mode::Screenshot, Mode::Pdf] {
            assert_ne!(key(&job(None, mode)), mark_of(&format!(r#"http://a.test/ {} "" 0 """#, mode as u8)));
        }
    }
}
