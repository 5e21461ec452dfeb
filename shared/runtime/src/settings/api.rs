//! The `[api]` table.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use ipnet::IpNet;
use mosey_model::job::Mode;
use mosey_model::quota::{Algorithm, Quota, Tier};
use mosey_model::secret::Secret;
use mosey_model::text::is_word;
use serde::Deserialize;

/// A name, its limit for an hour, a bucket's capacity, requests and jobs at once, a job's pages, and permits.
const BUILT_IN: [(&str, u64, u64, u32, u32, u64, bool); 4] = [
    ("free", 20, 20, 2, 2, 100, false),
    ("starter", 200, 20, 5, 5, 1000, false),
    ("pro", 2000, 200, 20, 20, 100_000, true),
    ("enterprise", 20_000, 2000, 100, 100, 10_000_000, true),
];
/// Dispatch looks at all of a tenant's running jobs for each of its turns.
const MOST_JOBS: u32 = 1000;

#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct ApiSettings {
    pub listen: Option<SocketAddr>,
    pub operator_key: Option<Secret>,
    /// With `{trace_id}` in it.
    pub trace_url: Option<String>,
    /// For each address, of requests without a valid key.
    pub ip_limit: Quota,
    #[serde(deserialize_with = "super::values::ranges")]
    pub trusted_proxies: Vec<IpNet>,
    /// Private ranges that webhooks may go to, beside those that may be crawled.
    #[serde(deserialize_with = "super::values::ranges")]
    pub webhook_allow: Vec<IpNet>,
    pub jwt: Option<Jwt>,
    tiers: BTreeMap<String, WrittenTier>,
}

impl Default for ApiSettings {
    fn default() -> Self {
        let ip_limit = Quota::sliding(500, Duration::from_mins(15));
        Self {
            listen: None,
            operator_key: None,
            trace_url: None,
            ip_limit,
            trusted_proxies: Vec::new(),
            webhook_allow: Vec::new(),
            jwt: None,
            tiers: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Jwt {
    pub issuer: String,
    pub audience: String,
    /// A URL or a file.
    pub jwks: String,
    pub tier_claim: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct WrittenTier {
    limit: Option<Quota>,
    algorithm: Option<Algorithm>,
    burst: Option<u64>,
    ip_limit: Option<Quota>,
    concurrency: Option<u32>,
    max_jobs: Option<u32>,
    max_pages: Option<u64>,
    max_priority: i32,
    modes: Option<Vec<Mode>>,
    permits: Option<bool>,
}

impl WrittenTier {
    fn over_built_in(&self, name: &str) -> Result<Tier, &'static str> {
        let built_in = BUILT_IN.iter().find(|tier| tier.0 == name);
        let (_, hourly, burst, concurrency, max_jobs, max_pages, permits) =
            built_in.copied().unwrap_or(("", 0, 0, 5, 100, 100_000, false));
        let mut quota = self
            .limit
            .or(built_in.map(|_| Quota::sliding(hourly, Duration::from_hours(1))))
            .ok_or("limit` must be set, as in \"200/1h\"")?;
        quota.algorithm = self.algorithm.unwrap_or(quota.algorithm);
        if matches!(quota.algorithm, Algorithm::TokenBucket | Algorithm::LeakyBucket) {
            quota.capacity = self.burst.unwrap_or(if self.limit.is_some() { quota.limit } else { burst });
        }
        let tier = Tier {
            quota,
            ip_limit: self.ip_limit,
            concurrency: self.concurrency.unwrap_or(concurrency),
            max_jobs: self.max_jobs.unwrap_or(max_jobs),
            max_pages: self.max_pages.unwrap_or(max_pages),
            max_priority: self.max_priority,
            modes: self.modes.clone().unwrap_or(Mode::ALL.into()),
            permits: self.permits.unwrap_or(permits),
        };
        match tier {
            _ if !(1..=1000 * quota.limit).contains(&quota.capacity) => {
                Err("burst` must be from 1 to 1000 times the limit")
            }
            Tier { concurrency: 0, .. } => Err("concurrency` must be 1 or more"),
            Tier { max_jobs, .. } if !(1..=MOST_JOBS).contains(&max_jobs) => {
                Err("max_jobs` must be from 1 to 1000")
            }
            Tier { max_pages, .. } if !(1..1 << 53).contains(&max_pages) => {
                Err("max_pages` must be 1 or more")
            }
            _ => Ok(tier),
        }
    }
}

impl ApiSettings {
    pub fn tiers(&self) -> BTreeMap<String, Tier> {
        self.checked_tiers().expect("they were checked when they were loaded")
    }

    fn checked_tiers(&self) -> Result<BTreeMap<String, Tier>, String> {
        let tier = |name: &str| {
            let tier = self.tiers.get(name).cloned().unwrap_or_default().over_built_in(name);
            Ok((name.into(), tier.map_err(|why| format!("`api.tiers.{name}.{why}"))?))
        };
        BUILT_IN.iter().map(|tier| tier.0).chain(self.tiers.keys().map(String::as_str)).map(tier).collect()
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if self.tiers.keys().any(|name| !is_word(name, "_-")) {
            return Err("the name of a tier in `api.tiers` must be letters, digits, `_` and `-`".into());
        } else if self
            .jwt
            .as_ref()
            .is_some_and(|jwt| [&jwt.issuer, &jwt.audience, &jwt.jwks].iter().any(|text| text.is_empty()))
        {
            return Err("`api.jwt` needs `issuer`, `audience` and `jwks`".into());
        }
        self.checked_tiers().map(drop)
    }
}
