//! A URL on its way through the frontier.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use url::Url;
use utoipa::ToSchema;

use crate::is_default;
use crate::{Fault, Time};

/// Millions of these wait in Redis, hence the one-letter names and the omitted defaults.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    #[serde(rename = "u")]
    pub url: Url,
    #[serde(rename = "d", default, skip_serializing_if = "is_default")]
    pub depth: u32,
    /// How many bytes the referrer shares with `url`, and the rest of it.
    #[serde(rename = "r", default, skip_serializing_if = "is_default")]
    pub(crate) referrer: Option<(usize, String)>,
    /// Redirects that led here.
    #[serde(rename = "h", default, skip_serializing_if = "is_default")]
    pub hops: u32,
    /// One of them left its host, or TLS.
    #[serde(rename = "y", default, skip_serializing_if = "is_default")]
    pub strayed: bool,
    /// One of them took a seed out of its scope, so the later ones add nothing to that.
    #[serde(rename = "z", default, skip_serializing_if = "is_default")]
    pub left_scope: bool,
    /// One of them set a cookie, which is in its job's jar.
    #[serde(rename = "j", default, skip_serializing_if = "is_default")]
    pub has_cookies: bool,
    #[serde(rename = "a", default, skip_serializing_if = "is_default")]
    pub attempts: u32,
    /// Of `attempts`, those that count against `retry.refused`.
    #[serde(rename = "f", default, skip_serializing_if = "is_default")]
    pub refusals: u32,
    /// Of `attempts`, those that count against `retry.transient`.
    #[serde(rename = "t", default, skip_serializing_if = "is_default")]
    pub transients: u32,
    /// Of the latest attempt.
    #[serde(rename = "s", default, skip_serializing_if = "is_default")]
    pub status: Option<u16>,
    /// Unless it is a seed at depth 0, or a link below.
    #[serde(rename = "o", default, skip_serializing_if = "is_default")]
    pub(crate) role: Option<Role>,
    /// A copy from before this time is out of date. With `NEVER` the site is always asked.
    #[serde(rename = "m", default, skip_serializing_if = "is_default")]
    pub changed: Time,
    /// Of a sitemap or an asset, the indexes or style sheets above it.
    /// Of a next page, the pages before it that only repeated `offered`.
    #[serde(rename = "k", default, skip_serializing_if = "is_default")]
    pub streak: u32,
    /// Of a next page, short marks of the new links on the page before.
    #[serde(rename = "n", default, skip_serializing_if = "is_default")]
    pub offered: Vec<String>,
    /// Of a next page, what the listing has shown so far.
    #[serde(rename = "g", default, skip_serializing_if = "is_default")]
    pub trail: Option<Trail>,
    /// Of a link into a folder, its page's `likeness`, and whether the page before had the same.
    #[serde(rename = "l", default, skip_serializing_if = "is_default")]
    pub likeness: Option<(u32, bool)>,
    /// The proxy that the site refused, which the next try must use again.
    #[serde(rename = "p", default, skip_serializing_if = "is_default")]
    pub proxy: Option<u32>,
    /// Its stored body has gone, so the cache is of no use.
    #[serde(rename = "w", default, skip_serializing_if = "is_default")]
    pub whole: bool,
    #[serde(rename = "x", default, skip_serializing_if = "is_default")]
    pub meta: Option<Meta>,
    /// The `traceparent` of the API request that it came in.
    #[serde(rename = "c", default, skip_serializing_if = "is_default")]
    pub caller: Option<String>,
}

/// The pages of a listing that came before one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trail {
    pub pages: u32,
    /// The exact mark of its first page, which many listings have under two URLs.
    pub first: Option<u32>,
    pub last: PageMarks,
    /// How many in a row, up to the last, had the exact mark of the one before them, and how many the rough one.
    pub repeats: u32,
    pub alike: u32,
}

/// Short hashes of what a page of a listing shows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PageMarks {
    /// `None` if a repeat would prove nothing.
    pub exact: Option<u32>,
    /// Without the numbers in its own URL.
    pub rough: u32,
}

/// The other columns of a seed's row, in their order.
pub type Meta = indexmap::IndexMap<String, Value>;

/// A record wraps `meta`, and JSON readers refuse what is nested too deep.
pub const DEEPEST_META: usize = 32;

pub fn nesting(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(nesting).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(nesting).max().unwrap_or(0),
        _ => 0,
    }
}

/// How a URL came into its job. A redirect's target has the role of the URL that led to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Seed,
    Link,
    /// Named by robots.txt or by a sitemap index.
    Sitemap,
    /// An entry of a sitemap or a feed.
    Listed,
    /// A later page of a seed.
    Next,
    /// What a page or a style sheet needs to be shown.
    Asset,
    /// A link that is only asked whether it works.
    Checked,
}

impl Role {
    /// It is not one of the job's pages: no link is followed from it, and no limit on pages counts it.
    pub fn is_aside(self) -> bool {
        matches!(self, Self::Asset | Self::Checked)
    }

    /// A reader came for it, as none does for a sitemap or an image.
    pub fn has_content(self) -> bool {
        !self.is_aside() && self != Self::Sitemap
    }
}

impl Task {
    pub fn seed(url: Url) -> Self {
        Self {
            url,
            depth: 0,
            referrer: None,
            hops: 0,
            strayed: false,
            left_scope: false,
            has_cookies: false,
            likeness: None,
            attempts: 0,
            refusals: 0,
            transients: 0,
            status: None,
            role: None,
            changed: Time(0),
            streak: 0,
            offered: Vec::new(),
            trail: None,
            proxy: None,
            whole: false,
            meta: None,
            caller: None,
        }
    }

    pub fn role(&self) -> Role {
        self.role.unwrap_or(if self.depth == 0 { Role::Seed } else { Role::Link })
    }

    /// A URL at the same depth as this one.
    pub fn beside(&self, url: Url, role: Role) -> Self {
        Self { depth: self.depth, role: Some(role), ..self.lead_to(url) }
    }

    pub fn in_role(self, role: Role) -> Self {
        Self { role: Some(role), ..self }
    }

    pub fn link(&self, url: Url) -> Self {
        Self { depth: self.depth + 1, ..self.lead_to(url) }
    }

    pub fn redirect(&self, url: Url) -> Self {
        let Self { depth, role, changed, streak, has_cookies, .. } = *self;
        Self {
            has_cookies,
            likeness: self.likeness,
            depth,
            role,
            changed,
            streak,
            offered: self.offered.clone(),
            trail: self.trail,
            meta: self.meta.clone(),
            caller: self.caller.clone(),
            hops: self.hops + 1,
            strayed: self.strayed || crate::headers::strays(&self.url, &url),
            ..self.lead_to(url)
        }
    }

    pub(crate) fn lead_to(&self, url: Url) -> Self {
        // A parsed URL is ASCII, so any offset is a character boundary.
        let from = self.url.as_str();
        let shared = from.bytes().zip(url.as_str().bytes()).take_while(|(a, b)| a == b).count();
        Self { referrer: Some((shared, from[shared..].into())), ..Self::seed(url) }
    }

    pub fn referrer(&self) -> Option<String> {
        let (shared, rest) = self.referrer.as_ref()?;
        Some(format!("{}{rest}", self.url.as_str().get(..*shared)?))
    }

    pub fn pack(&self) -> PackedTask {
        PackedTask(serde_json::to_string(self).expect("a task is plain data"))
    }
}

/// A task as the frontier holds it, unread.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PackedTask(pub String);

impl PackedTask {
    /// What every task for this URL starts with.
    pub fn start_for(url: &Url) -> String {
        let mut packed = Task::seed(url.clone()).pack().0;
        packed.pop();
        packed
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    pub fn unpack(&self) -> Result<Task, Fault> {
        serde_json::from_str(&self.0)
            .map_err(|error| Fault::Fatal(format!("unreadable waiting URL: {error}")))
    }
}

/// What a job remembers of a URL that it has seen: 96 bits of the SHA-256 of its normal spelling. Among a
/// billion URLs the chance that any two share a mark is under 1 in 10^11.
pub fn seen_mark(url: &Url) -> String {
    mark_of(&crate::spelling::normal(url))
}

pub fn mark_of(text: &str) -> String {
    data_encoding::BASE64_NOPAD.encode(&Sha256::digest(text)[..12])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_referrer_survives_packing() {
        for (from, to) in [
            ("http://a.test/docs/one", "http://a.test/docs/two"),
            ("http://a.test/docs/one", "https://b.test/"),
            ("http://a.test/é", "http://a.test/éè"),
            ("http://a.test/longer", "http://a.test/"),
        ] {
            let from = Task::seed(from.parse().unwrap());
            let link = from.link(to.parse().unwrap()).pack().unpack().unwrap();
            assert_eq!((link.referrer(), link.depth), (Some(from.url.into()), 1));
        }
    }
}
