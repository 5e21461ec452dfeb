//! The addresses of Redis, RabbitMQ and the store. They display without their logins.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use lapin::uri::AMQPUri;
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

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct AmqpAddress {
    pub(crate) uri: AMQPUri,
    shown: String,
}

impl FromStr for AmqpAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let expected = "expected amqp://[USER:PASSWORD@]HOST:PORT/VHOST (amqps for TLS), with any password percent-encoded";
        // A password with a bare `/`, `?` or `#` would be read, and then shown, as the port or the vhost.
        let url = Url::parse(text.trim()).ok().filter(|url| !url[url::Position::BeforePath..].contains('@'));
        let url = url.filter(Url::has_host).ok_or(expected)?;
        let mut uri: AMQPUri = url.as_str().parse().or(Err(expected))?;
        if uri.vhost.is_empty() {
            uri.vhost = "/".into();
        }
        let shown = format!("{}:{}", uri.authority.host, uri.authority.port);
        Ok(Self { uri, shown })
    }
}

macro_rules! server_address {
    ($($name:ty),*) => {$(
        impl TryFrom<String> for $name {
            type Error = &'static str;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    )*};
}

server_address!(RedisAddress, AmqpAddress, StoreAddress);

impl fmt::Display for RedisAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

impl fmt::Display for AmqpAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub enum StoreAddress {
    Folder(PathBuf),
    S3 { bucket: String, prefix: String },
}

impl FromStr for StoreAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let expected = "expected a folder or s3://BUCKET/PREFIX, with credentials in the AWS_* variables";
        match text.split_once("://") {
            None if !text.is_empty() => Ok(Self::Folder(text.into())),
            Some(("s3", rest)) if !rest.contains('@') && !rest.is_empty() && !rest.starts_with('/') => {
                let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
                Ok(Self::S3 { bucket: bucket.into(), prefix: prefix.trim_matches('/').into() })
            }
            _ => Err(expected),
        }
    }
}

impl fmt::Display for StoreAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(f),
            Self::S3 { bucket, prefix } => write!(f, "s3://{bucket}/{prefix}"),
        }
    }
}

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

    #[test]
    fn a_broker_address_with_no_vhost_means_the_default_one() {
        for text in ["amqp://h", "amqp://h/", "amqp://u:p@h:5672/%2f"] {
            let address: AmqpAddress = text.parse().unwrap();
            assert_eq!((&*address.uri.vhost, &*address.to_string()), ("/", "h:5672"));
        }
    }
}
