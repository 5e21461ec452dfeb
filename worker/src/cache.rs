//! The fleet's cache of replies. An entry only points into the store, and says how to revalidate.

use std::collections::HashMap;
use std::time::Duration;

use mosey_shared::frontier::steps::CacheChange;
use mosey_shared::record::WarcLocation;
use mosey_shared::settings::Settings;
use mosey_shared::store::PIECE;
use mosey_shared::{Domain, Time};
use reqwest::header::{self, HeaderMap, HeaderName};
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, SemaphorePermit};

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
pub(crate) struct Entry {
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
    #[serde(rename = "c", default, skip_serializing_if = "is_zero")]
    pub credentials: usize,
    /// Of a picture's page.
    #[serde(rename = "h", default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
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

    pub(crate) fn ttl(&self, domain: &Domain) -> Duration {
        self.own_ttls.get(domain).copied().unwrap_or(self.ttl)
    }

    pub(crate) fn change(&self, key: &str, domain: &Domain, entry: Option<&Entry>) -> CacheChange {
        let entry = entry.map(|entry| serde_json::to_string(entry).expect("plain data"));
        CacheChange { key: key.into(), entry, life: self.keep.max(self.ttl(domain)) }
    }

    pub(crate) async fn room_for(&self, place: &WarcLocation) -> Option<SemaphorePermit<'_>> {
        self.in_hand.acquire_many((place.length.min(PIECE) >> 10) as u32).await.ok()
    }
}

impl Entry {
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
        };
        is_lasting.then(|| blank.renewed_by(reply)).flatten()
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
