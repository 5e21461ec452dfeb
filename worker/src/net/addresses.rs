//! DNS. The HTTP client resolves nothing itself: it gets only addresses that the guard has passed,
//! so a name cannot change its answer between the check and the connection.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use hickory_resolver::TokioResolver;
use mosey_model::failure::Failure;
use mosey_runtime::settings::Settings;
use quick_cache::sync::Cache;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

pub(crate) struct Addresses {
    fixed: BTreeMap<String, IpAddr>,
    /// An error only matters once a name has to be looked up.
    resolver: Result<TokioResolver, String>,
    timeout: Duration,
    pinned: Cache<String, Vec<IpAddr>>,
}

impl Addresses {
    pub(crate) fn new(settings: &Settings) -> Self {
        let resolver = TokioResolver::builder_tokio().and_then(|builder| builder.build());
        Self {
            fixed: settings.network.hosts.clone(),
            resolver: resolver.map_err(|error| format!("this machine's DNS settings are unusable: {error}")),
            timeout: settings.fetch.timeout,
            // Far more than the hosts that a worker's visits can have in hand.
            pinned: Cache::new(50_000),
        }
    }

    /// At least one address.
    pub(crate) async fn look_up(&self, url: &Url) -> Result<Vec<IpAddr>, Failure> {
        let name = match url.host() {
            Some(Host::Ipv4(address)) => return Ok(vec![address.into()]),
            Some(Host::Ipv6(address)) => return Ok(vec![address.into()]),
            _ => url.host_str().unwrap_or_default().trim_end_matches('.'),
        };
        if let Some(address) = self.fixed.get(name) {
            return Ok(vec![*address]);
        }
        let resolver = self.resolver.as_ref().map_err(Failure::dns_outage)?;
        // With the final dot, a crawled name is never completed by the machine's search domains.
        let query = if name.contains('.') { format!("{name}.") } else { name.into() };
        let query =
            hickory_resolver::proto::rr::Name::from_ascii(query).map_err(|_| Failure::no_such_host(name))?;
        match tokio::time::timeout(self.timeout, Box::pin(resolver.lookup_ip(query))).await {
            Ok(Ok(found)) if found.iter().next().is_some() => Ok(found.iter().collect()),
            Ok(Err(error)) if !error.is_no_records_found() => Err(Failure::dns_outage(error)),
            Ok(_) => Err(Failure::no_such_host(name)),
            Err(_) => Err(Failure::dns_outage("no answer")),
        }
    }

    /// The operator chose it, so the guard has no say.
    pub(crate) async fn of_proxy(&self, proxy: &Url) -> Result<Vec<IpAddr>, Failure> {
        let name = proxy.host_str().unwrap_or_default().trim_matches(['[', ']']);
        if let Some(address) = name.parse().ok().or(self.fixed.get(name).copied()) {
            return Ok(vec![address]);
        }
        // The system's resolver, since a proxy's name may well need the search domains.
        Ok(tokio::net::lookup_host((name, 0))
            .await
            .map_err(Failure::dns_outage)?
            .map(|socket| socket.ip())
            .collect())
    }

    pub(crate) fn pin(&self, url: &Url, addresses: Vec<IpAddr>) {
        // An address too: for a SOCKS proxy the client asks about those.
        if let Some(name) = url.host_str() {
            self.pinned.insert(name.into(), addresses);
        }
    }
}

pub(crate) struct Pinned {
    pub addresses: Arc<Addresses>,
    pub proxy: Option<Url>,
}

impl Resolve for Pinned {
    fn resolve(&self, name: Name) -> Resolving {
        let is_named =
            |proxy: &Url| proxy.host_str().is_some_and(|host| host.eq_ignore_ascii_case(name.as_str()));
        let addresses = self.addresses.clone();
        let proxy = self.proxy.clone().filter(is_named);
        Box::pin(async move {
            let found = match proxy {
                Some(proxy) => addresses.of_proxy(&proxy).await.map_err(|failure| failure.detail)?,
                None => addresses.pinned.get(name.as_str()).ok_or("no address has passed the guard")?,
            };
            Ok(Box::new(found.into_iter().map(|ip| SocketAddr::new(ip, 0))) as Addrs)
        })
    }
}
