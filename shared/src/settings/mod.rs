//! The settings file, with `MOSEY_*` variables over it.

mod api;
mod domains;
mod load;
mod proxy;
mod servers;

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

pub use self::api::{Algorithm, Api, Jwt, Quota, Tier};
pub use self::domains::DomainSettings;
pub use self::load::{Loaded, SettingsError, check_contact, is_word, load};
pub use self::proxy::ProxyAddress;
pub(crate) use self::servers::RedisTopology;
pub use self::servers::{AmqpAddress, RedisAddress, StoreAddress};
use crate::Domain;
use crate::budget::{Budget, Budgets, Limits};
use crate::personal::Policy;

#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub contact: Option<String>,
    pub agent: String,
    pub store: StoreAddress,
    pub namespace: String,
    pub redis: Option<RedisAddress>,
    pub redis_may_lose_data: bool,
    pub amqp: Option<AmqpAddress>,
    pub budget: Limits,
    pub domains: BTreeMap<String, DomainSettings>,
    pub personal_data: Policy,
    pub cache: Cache,
    pub retry: Retry,
    pub fetch: Fetch,
    pub network: Network,
    pub worker: Worker,
    pub browser: Browser,
    pub api: Api,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            contact: None,
            agent: "mosey".into(),
            store: StoreAddress::Folder("mosey-data".into()),
            namespace: "mosey".into(),
            redis: None,
            redis_may_lose_data: false,
            amqp: None,
            budget: Limits::default(),
            domains: BTreeMap::new(),
            personal_data: Policy::Keep,
            cache: Cache::default(),
            retry: Retry::default(),
            fetch: Fetch::default(),
            network: Network::default(),
            worker: Worker::default(),
            browser: Browser::default(),
            api: Api::default(),
        }
    }
}

impl Settings {
    pub fn is_fleet(&self) -> bool {
        self.redis.is_some()
    }

    pub fn budgets(&self) -> Budgets {
        let domains = domains::plans(&self.domains).expect("they were checked when they were loaded");
        Budgets { default: self.budget.over(Budget::default()), domains }
    }

    /// The table of each domain that has one, however its name was spelt.
    pub fn by_domain(&self) -> impl Iterator<Item = (Domain, &DomainSettings)> {
        self.domains.iter().filter_map(|(name, table)| Some((name.parse().ok()?, table)))
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default)]
pub struct Cache {
    #[serde(deserialize_with = "duration")]
    pub ttl: Duration,
    /// How long a page can be revalidated.
    #[serde(deserialize_with = "duration")]
    pub keep: Duration,
}

impl Default for Cache {
    fn default() -> Self {
        Self { ttl: Duration::from_hours(1), keep: Duration::from_hours(35 * 24) }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default)]
pub struct Retry {
    #[serde(deserialize_with = "duration")]
    pub patience: Duration,
    #[serde(deserialize_with = "refused")]
    pub refused: Backoff,
    #[serde(deserialize_with = "transient")]
    pub transient: Backoff,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            patience: Duration::from_hours(24),
            refused: Backoff { base: Duration::from_secs(60), cap: Duration::from_hours(1), attempts: 4 },
            transient: Backoff { base: Duration::from_secs(1), cap: Duration::from_secs(60), attempts: 6 },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    pub base: Duration,
    pub cap: Duration,
    /// The first try counts.
    pub attempts: u32,
}

fn refused<'de, D: Deserializer<'de>>(from: D) -> Result<Backoff, D::Error> {
    backoff(from, Retry::default().refused)
}

fn transient<'de, D: Deserializer<'de>>(from: D) -> Result<Backoff, D::Error> {
    backoff(from, Retry::default().transient)
}

fn backoff<'de, D: Deserializer<'de>>(from: D, default: Backoff) -> Result<Backoff, D::Error> {
    #[derive(Deserialize)]
    struct Written {
        base: Option<Span>,
        cap: Option<Span>,
        attempts: Option<u32>,
    }
    #[derive(Deserialize)]
    struct Span(#[serde(deserialize_with = "duration")] Duration);

    let Written { base, cap, attempts } = Written::deserialize(from)?;
    let (base, cap) = (base.map_or(default.base, |span| span.0), cap.map_or(default.cap, |span| span.0));
    Ok(Backoff { base, cap, attempts: attempts.unwrap_or(default.attempts) })
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default)]
pub struct Fetch {
    #[serde(deserialize_with = "duration")]
    pub timeout: Duration,
    #[serde(deserialize_with = "size")]
    pub max_body: u64,
}

impl Default for Fetch {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(30), max_body: 32 << 20 }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Network {
    #[serde(deserialize_with = "ranges")]
    pub allow: Vec<IpNet>,
    #[serde(deserialize_with = "hosts")]
    pub hosts: BTreeMap<String, IpAddr>,
    pub proxies: Vec<ProxyAddress>,
    pub proxy_file: Option<PathBuf>,
}

impl Network {
    pub fn uses_proxies(&self) -> bool {
        !self.proxies.is_empty() || self.proxy_file.is_some()
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default)]
pub struct Worker {
    /// URLs that one worker holds at once.
    pub capacity: u16,
    /// A permit that is this late is void.
    #[serde(deserialize_with = "duration")]
    pub permit_slack: Duration,
    /// For its health probes and metrics.
    pub listen: Option<SocketAddr>,
}

impl Default for Worker {
    fn default() -> Self {
        Self { capacity: 1000, permit_slack: Duration::from_millis(50), listen: None }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct Browser {
    pub path: Option<PathBuf>,
    /// With 0 a worker renders nothing.
    pub tabs: u16,
    /// Of a render, without its waits for a budget.
    #[serde(deserialize_with = "duration")]
    pub timeout: Duration,
    pub max_requests: u32,
}

impl Default for Browser {
    fn default() -> Self {
        Self { path: None, tabs: 4, timeout: Duration::from_secs(30), max_requests: 300 }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Secret(String);

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl Secret {
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("(secret)")
    }
}

/// For a setting or a flag.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text).map_err(|_| {
        format!("{text:?} is not a duration: write it with a unit, as in \"500ms\", \"30s\" or \"12h\"")
    })
}

fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    parse_duration(&String::deserialize(from)?).map_err(D::Error::custom)
}

fn some_duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    duration(from).map(Some)
}

fn size<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    let text = String::deserialize(from)?;
    let size = text.parse::<bytesize::ByteSize>().map(|size| size.0);
    size.map_err(|_| D::Error::custom(format!("{text:?} is not a size, such as \"32MiB\"")))
}

fn ranges<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<IpNet>, D::Error> {
    let range = |text: &String| {
        let range = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        range.map_err(|_| {
            D::Error::custom(format!("{text:?} is not an address range, such as \"10.1.0.0/16\""))
        })
    };
    Vec::<String>::deserialize(from)?.iter().map(range).collect()
}

fn hosts<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, IpAddr>, D::Error> {
    let entry = |(name, address): (String, String)| match (url::Host::parse(&name), address.parse()) {
        (Ok(host), Ok(address)) => Ok((host.to_string(), address)),
        _ => Err(D::Error::custom(format!("{name:?} = {address:?} is not a host name and an IP address"))),
    };
    BTreeMap::<String, String>::deserialize(from)?.into_iter().map(entry).collect()
}
