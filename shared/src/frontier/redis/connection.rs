//! A connection to whichever Redis is the master now: a single one, Sentinel's choice, or a cluster's.

use std::sync::Arc;
use std::time::{Duration, Instant};

use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::io::tcp::TcpSettings;
use redis::sentinel::{Sentinel, SentinelNodeConnectionInfo};
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionInfo, ErrorKind, Pipeline, RedisError, RedisFuture,
    RedisResult, Value,
};
use tokio::sync::Mutex;

use crate::Fault;
use crate::settings::{RedisAddress, RedisTopology};

/// A black-holed connection is given up after this. It must stay well below `limits::LAPSE`.
const TIMEOUT: Duration = Duration::from_secs(4);
/// A master that Sentinel has replaced may go on answering, so Sentinel is asked again this often.
const MASTER_TRUSTED_FOR: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) enum Connection {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

struct Open {
    connection: Connection,
    /// Sentinel's answer, and when it was given.
    master: Option<(String, Instant)>,
}

/// Connects when it is first used, and again after any failure.
pub(super) struct Link {
    address: RedisAddress,
    open: Arc<Mutex<Option<Open>>>,
}

impl Link {
    pub(super) fn new(address: RedisAddress) -> Self {
        Self { address, open: Arc::default() }
    }

    pub(super) async fn with<T, F>(&self, work: impl FnOnce(Connection) -> F) -> RedisResult<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let result = within(TIMEOUT, work(within(TIMEOUT, self.connection()).await?)).await;
        if result.is_err() {
            self.open.lock().await.take();
        }
        result
    }

    async fn connection(&self) -> RedisResult<Connection> {
        let mut open = self.open.lock().await;
        let Open { connection, master } = match open.take() {
            Some(open) => open,
            None => connect(&self.address).await?,
        };
        let master = master.map(|(master, asked)| {
            if asked.elapsed() < MASTER_TRUSTED_FOR {
                return (master, asked);
            }
            tokio::spawn(drop_if_replaced(self.address.clone(), master.clone(), self.open.clone()));
            (master, Instant::now())
        });
        *open = Some(Open { connection: connection.clone(), master });
        Ok(connection)
    }

    pub(super) fn fault(&self, error: &RedisError) -> Fault {
        let address = &self.address;
        match (error.kind(), error.code()) {
            (ErrorKind::AuthenticationFailed, _) | (_, Some("NOAUTH" | "WRONGPASS")) => Fault::Fatal(
                format!("Redis at {address} refused the login: check the user name and password in `redis`"),
            ),
            (_, Some("NOPERM")) => {
                Fault::Fatal(format!("Redis at {address} forbids what mosey needs: {error}"))
            }
            (_, Some("MOVED")) if matches!(address.topology, RedisTopology::Single(_)) => {
                Fault::Fatal(format!(
                    "Redis at {address} is part of a cluster: write `redis` as redis+cluster://HOST:PORT,HOST:PORT"
                ))
            }
            _ => Fault::Unavailable(format!(
                "cannot use Redis at {address} ({error}): check that it runs, and the `redis` setting"
            )),
        }
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = RedisResult<T>>) -> RedisResult<T> {
    tokio::time::timeout(limit, work).await.map_err(|_| std::io::Error::from(std::io::ErrorKind::TimedOut))?
}

async fn connect(address: &RedisAddress) -> RedisResult<Open> {
    let tcp = TcpSettings::default().set_nodelay(true);
    let single = async |node: &ConnectionInfo| {
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let client = Client::open(node.clone().set_tcp_settings(tcp.clone()))?;
        client.get_multiplexed_async_connection_with_config(&config).await.map(Connection::Single)
    };
    Ok(match &address.topology {
        RedisTopology::Single(node) => Open { connection: single(node).await?, master: None },
        RedisTopology::Sentinel { .. } => {
            let master = find_master(address).await?;
            let name = master.addr().to_string();
            Open { connection: single(&master).await?, master: Some((name, Instant::now())) }
        }
        RedisTopology::Cluster(nodes) => {
            let client = ClusterClient::builder(nodes.clone()).tcp_settings(tcp).retries(2);
            let client = client.connection_timeout(TIMEOUT / 4).response_timeout(TIMEOUT).build()?;
            Open { connection: Connection::Cluster(client.get_async_connection().await?), master: None }
        }
    })
}

async fn find_master(address: &RedisAddress) -> RedisResult<ConnectionInfo> {
    let RedisTopology::Sentinel { sentinels, master_name, login, tls } = &address.topology else {
        return Err((ErrorKind::EmptySentinelList, "no sentinels").into());
    };
    let mut node = SentinelNodeConnectionInfo::default().set_redis_connection_info(login.clone());
    if *tls {
        node = node.set_tls_mode(redis::TlsMode::Secure);
    }
    let master = Sentinel::build(sentinels.clone())?.async_master_for(master_name, Some(&node)).await?;
    Ok(master.get_connection_info().clone())
}

async fn drop_if_replaced(address: RedisAddress, master: String, open: Arc<Mutex<Option<Open>>>) {
    let named = within(TIMEOUT, find_master(&address)).await;
    if named.is_ok_and(|named| named.addr().to_string() != master) {
        open.lock().await.take();
    }
}

impl ConnectionLike for Connection {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        match self {
            Self::Single(single) => single.req_packed_command(command),
            Self::Cluster(cluster) => cluster.req_packed_command(command),
        }
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        commands: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        match self {
            Self::Single(single) => single.req_packed_commands(commands, offset, count),
            Self::Cluster(cluster) => cluster.req_packed_commands(commands, offset, count),
        }
    }

    fn get_db(&self) -> i64 {
        match self {
            Self::Single(single) => single.get_db(),
            Self::Cluster(cluster) => cluster.get_db(),
        }
    }
}
