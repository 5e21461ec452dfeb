//! DNS. The HTTP client resolves nothing itself: it gets only addresses that the guard has passed,
//! so a name cannot change its answer between the check and the connection.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Once, OnceLock};
use std::time::Duration;

use hickory_resolver::config::ResolveHosts;
use hickory_resolver::net::{DnsError, NetError};
use hickory_resolver::proto::op::{Query, ResponseCode};
use hickory_resolver::proto::rr::{Name as DnsName, RecordType};
use hickory_resolver::{Hosts, TokioResolver};
use mosey_model::failure::Failure;
use mosey_runtime::settings::Settings;
use quick_cache::sync::Cache;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::time::timeout;
use url::{Host, Url};

pub(crate) struct Addresses {
    fixed: BTreeMap<String, IpAddr>,
    /// Apart from the resolver, which would ask DNS for the kind of address that an entry lacks.
    hosts_file: Hosts,
    /// An error only matters once a name has to be looked up.
    resolver: Result<TokioResolver, String>,
    timeout: Duration,
    pinned: Cache<String, Vec<IpAddr>>,
    /// Asked once it has resolved a name. Some forwarders never do, and their silence then proves nothing.
    answers_for_root: Arc<OnceLock<bool>>,
    has_resolved: Once,
}

impl Addresses {
    pub(crate) fn new(settings: &Settings) -> Self {
        let resolver = TokioResolver::builder_tokio().and_then(|mut builder| {
            builder.options_mut().use_hosts_file = ResolveHosts::Never;
            builder.build()
        });
        Self {
            fixed: settings.network.hosts.clone(),
            hosts_file: Hosts::from_system().unwrap_or_default(),
            resolver: resolver.map_err(|error| format!("this machine's DNS settings are unusable: {error}")),
            timeout: settings.fetch.timeout,
            // Far more than the hosts that a worker's visits can have in hand.
            pinned: Cache::new(50_000),
            answers_for_root: Arc::default(),
            has_resolved: Once::new(),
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
        // With the final dot, a crawled name is never completed by the machine's search domains.
        let query = if name.contains('.') { format!("{name}.") } else { name.into() };
        let query = DnsName::from_ascii(query).map_err(|_| Failure::no_such_host(name))?;
        let listed = self.in_hosts_file(&query);
        if !listed.is_empty() {
            return Ok(listed);
        }
        let resolver = self.resolver.as_ref().map_err(Failure::resolver_down)?;
        let found = match timeout(self.timeout, Box::pin(addresses_of(resolver, query))).await {
            Ok(Ok(found)) if found.is_empty() => return Err(Failure::no_such_host(name)),
            Ok(found) => found.map_err(|error| error.to_string()),
            Err(_) => Err("no answer".into()),
        };
        let why = match found {
            Ok(found) => {
                self.has_resolved.call_once(|| {
                    let (resolver, limit, known) =
                        (resolver.clone(), self.timeout, self.answers_for_root.clone());
                    tokio::spawn(async move { known.set(answers_for_root(&resolver, limit).await) });
                });
                return Ok(found);
            }
            Err(why) => why,
        };
        let works = self.answers_for_root.get() == Some(&false)
            || Box::pin(answers_for_root(resolver, self.timeout)).await;
        Err(if works { Failure::dns_outage(why) } else { Failure::resolver_down(why) })
    }

    fn in_hosts_file(&self, name: &DnsName) -> Vec<IpAddr> {
        let entries = [RecordType::AAAA, RecordType::A]
            .map(|kind| self.hosts_file.lookup_static_host(&Query::query(name.clone(), kind)));
        entries
            .iter()
            .flatten()
            .flat_map(|entry| entry.answers())
            .filter_map(|record| record.data.ip_addr())
            .collect()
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

/// No site's fault can keep it from that.
async fn answers_for_root(resolver: &TokioResolver, limit: Duration) -> bool {
    resolver.clear_lookup_cache(DnsName::root(), RecordType::NS);
    match timeout(limit, resolver.lookup(DnsName::root(), RecordType::NS)).await {
        // One that knows only a company's own names may refuse.
        Ok(Err(NetError::Dns(DnsError::ResponseCode(code)))) => code != ResponseCode::ServFail,
        Ok(Err(error)) => error.is_no_records_found(),
        answer => answer.is_ok(),
    }
}

/// Empty only if both kinds are known to be missing. Of two failures `lookup_ip` gives just one.
async fn addresses_of(resolver: &TokioResolver, name: DnsName) -> Result<Vec<IpAddr>, NetError> {
    match resolver.lookup_ip(name.clone()).await {
        Err(error) if error.is_no_records_found() => {}
        found => return Ok(found?.iter().collect()),
    }
    let mut found = Vec::new();
    for kind in [RecordType::A, RecordType::AAAA] {
        match resolver.lookup(name.clone(), kind).await {
            Err(error) if error.is_no_records_found() => {}
            answer => found.extend(answer?.answers().iter().filter_map(|record| record.data.ip_addr())),
        }
    }
    Ok(found)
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

#[cfg(test)]
mod tests {
    use hickory_resolver::config::{NameServerConfig, ResolverConfig};
    use hickory_resolver::net::runtime::TokioRuntimeProvider;
    use mosey_model::failure::Kind;
    use tokio::net::UdpSocket;

    use super::*;

    const NO_RECORDS: u8 = 0;
    const FAILS: u8 = 2;
    const REFUSES: u8 = 5;

    fn asking(dns: &UdpSocket) -> Addresses {
        let mut server = NameServerConfig::udp([127, 0, 0, 1].into());
        server.connections[0].port = dns.local_addr().unwrap().port();
        let config = ResolverConfig::from_parts(None, Vec::new(), vec![server]);
        let resolver = TokioResolver::builder_with_config(config, TokioRuntimeProvider::default()).build();
        Addresses { resolver: Ok(resolver.unwrap()), ..Addresses::new(&Settings::default()) }
    }

    /// From a resolver that answers with these codes, for A, AAAA and NS.
    async fn failure_with(codes: [u8; 3]) -> Kind {
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let addresses = asking(&socket);
        tokio::spawn(async move {
            let mut query = [0; 512];
            while let Ok((_, from)) = socket.recv_from(&mut query).await {
                let name_ends = 12 + query[12..].iter().position(|byte| *byte == 0).unwrap();
                let code = codes[[1, 28, 2].iter().position(|kind| *kind == query[name_ends + 2]).unwrap()];
                (query[2], query[3], query[11]) = (0x81, 0x80 | code, 0);
                socket.send_to(&query[..name_ends + 5], from).await.unwrap();
            }
        });
        addresses.look_up(&"http://shop.test/".parse().unwrap()).await.unwrap_err().kind
    }

    #[tokio::test]
    async fn a_name_in_the_hosts_file_is_not_sent_to_dns() {
        let dns = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let mut addresses = asking(&dns);
        addresses.hosts_file.read_hosts_conf(&b"127.0.0.9 Shop.test"[..]).unwrap();

        let found = addresses.look_up(&"http://shop.test/".parse().unwrap()).await.unwrap();

        assert_eq!(found, [IpAddr::from([127, 0, 0, 9])]);
        assert!(dns.try_recv(&mut [0; 512]).is_err());
    }

    #[tokio::test]
    async fn a_missing_name_a_failing_zone_and_a_failing_resolver_are_told_apart() {
        for (codes, expected) in [
            ([NO_RECORDS, NO_RECORDS, NO_RECORDS], Kind::Hopeless),
            ([FAILS, NO_RECORDS, NO_RECORDS], Kind::Unreachable),
            ([NO_RECORDS, FAILS, NO_RECORDS], Kind::Unreachable),
            ([FAILS, FAILS, REFUSES], Kind::Unreachable),
            ([FAILS, FAILS, FAILS], Kind::Local),
        ] {
            assert_eq!(failure_with(codes).await, expected, "{codes:?}");
        }
    }
}
