//! Redis's address. It displays without its login.

use std::fmt;
use std::str::FromStr;

use redis::{ConnectionInfo, IntoConnectionInfo, RedisConnectionInfo};
use serde::Deserialize;
use url::Url;

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct RedisAddress {
    pub(crate) topology: RedisTopology,
    shown: String,
}

#[derive(Clone)]
pub(crate) enum RedisTopology {
    Single(ConnectionInfo),
    Cluster(Vec<ConnectionInfo>),
    Sentinel { sentinels: Vec<ConnectionInfo>, master_name: String, login: RedisConnectionInfo },
}

impl RedisAddress {
    pub fn is_cluster(&self) -> bool {
        matches!(self.topology, RedisTopology::Cluster(_))
    }
}

impl FromStr for RedisAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let topology = redis_topology(text.trim()).ok_or(
            "expected redis://[USER:PASSWORD@]HOST:PORT[/DB], redis+cluster://HOST:PORT,… or \
             redis+sentinel://HOST:PORT,…/MASTER (rediss for TLS), with any password percent-encoded",
        )?;
        let nodes = match &topology {
            RedisTopology::Single(node) => std::slice::from_ref(node),
            RedisTopology::Cluster(nodes) | RedisTopology::Sentinel { sentinels: nodes, .. } => nodes,
        };
        let shown = nodes.iter().map(|node| node.addr().to_string()).collect::<Vec<_>>().join(",");
        Ok(Self { topology, shown })
    }
}

fn redis_topology(text: &str) -> Option<RedisTopology> {
    let (scheme, rest) = text.split_once("://")?;
    let Some((scheme @ ("redis" | "rediss"), kind @ ("cluster" | "sentinel"))) = scheme.split_once('+')
    else {
        return text.into_connection_info().ok().map(RedisTopology::Single);
    };
    let (authority, tail) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let (login, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    let node = |login: &str, host: &str, tail: &str| {
        format!("{scheme}://{login}{host}{tail}").into_connection_info().ok()
    };
    if kind == "cluster" {
        return hosts
            .split(',')
            .map(|host| node(login, host, tail))
            .collect::<Option<_>>()
            .map(RedisTopology::Cluster);
    }
    let tail = Url::parse(&format!("redis://sentinel{tail}")).ok()?;
    let path = tail.path().strip_prefix('/')?;
    let (master_name, database) = path.split_once('/').unwrap_or((path, "0"));
    let mut own_login = RedisConnectionInfo::default();
    for (name, value) in tail.query_pairs() {
        own_login = match &*name {
            "sentinel_username" => own_login.set_username(value),
            "sentinel_password" => own_login.set_password(value),
            _ => return None,
        };
    }
    let sentinel = |host| Some(node("", host, "")?.set_redis_settings(own_login.clone()));
    Some(RedisTopology::Sentinel {
        sentinels: hosts.split(',').map(sentinel).collect::<Option<_>>()?,
        master_name: Some(master_name).filter(|name| !name.is_empty())?.into(),
        login: node(login, "master", &format!("/{database}"))?.redis_settings().clone(),
    })
}

impl fmt::Display for RedisAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

mosey_model::server_address!(RedisAddress);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sentinel_address_has_one_login_for_the_master_and_one_for_the_sentinels() {
        let address: RedisAddress =
            "rediss+sentinel://me:p%40ss@a:1,b:2/main/3?sentinel_password=other".parse().unwrap();
        assert_eq!(format!("{address} {address:?}"), "a:1,b:2 a:1,b:2");
        let RedisTopology::Sentinel { sentinels, master_name, login } = address.topology else { panic!() };
        assert_eq!((login.username(), login.password(), login.db()), (Some("me"), Some("p@ss"), 3));
        assert_eq!((sentinels[1].redis_settings().password(), &*master_name), (Some("other"), "main"));
        assert!(matches!(sentinels[1].addr(), redis::ConnectionAddr::TcpTls { .. }));
    }
}
