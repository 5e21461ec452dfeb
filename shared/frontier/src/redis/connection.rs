//! A connection to whichever Redis is the master now: a single one, Sentinel's choice, or a cluster's.
//!
//! A shard lives on one node, so each of the three is one plain connection. The `redis` crate's
//! cluster client needs the other nodes too, and hides why a connection failed.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::select_ok;
use futures_util::stream::FuturesUnordered;
use mosey_model::Fault;
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionAddr, ConnectionInfo, ErrorKind, Pipeline, RedisError,
    RedisFuture, RedisResult, Value, cmd,
};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::address::{RedisAddress, RedisTopology};

/// A black-holed connection is given up after this. It must stay well below `limits::LAPSE`.
const TIMEOUT: Duration = Duration::from_secs(4);
/// A master that Sentinel has replaced goes on granting permits, so the sentinels are asked this often.
const MASTER_TRUSTED_FOR: Duration = Duration::from_millis(500);
/// How long one of a cluster's nodes may be silent before the next is tried as well.
const HEAD_START: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(super) struct RedisConnection {
    node: Arc<Mutex<Node>>,
    follows_moves: bool,
    database: i64,
}

#[derive(Clone)]
struct Node {
    info: ConnectionInfo,
    wire: MultiplexedConnection,
}

struct Open {
    connection: RedisConnection,
    /// One for each sentinel. It ends when that one names a newer master.
    watchers: JoinSet<()>,
}

/// Connects when it is first used, and again after any failure.
pub(super) struct Link {
    address: RedisAddress,
    open: Mutex<Option<Open>>,
}

impl Link {
    pub(super) fn new(address: RedisAddress) -> Self {
        Self { address, open: Mutex::default() }
    }

    pub(super) async fn with<T, F>(&self, work: impl FnOnce(RedisConnection) -> F) -> RedisResult<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let result = within(TIMEOUT, work(within(TIMEOUT, self.connection()).await?)).await;
        if result.is_err() {
            self.open.lock().await.take();
        }
        result
    }

    async fn connection(&self) -> RedisResult<RedisConnection> {
        let mut open = self.open.lock().await;
        open.take_if(|open| open.watchers.try_join_next().is_some());
        Ok(match &*open {
            Some(open) => open.connection.clone(),
            None => open.insert(connect(&self.address.topology).await?).connection.clone(),
        })
    }

    pub(super) fn fault(&self, error: &RedisError) -> Fault {
        let address = &self.address;
        let detail = error.detail().unwrap_or_default();
        let fatal = |why: &str| Fault::Fatal(format!("Redis at {address} {why}"));
        let unavailable =
            |advice| Fault::Unavailable(format!("cannot use Redis at {address} ({error}): {advice}"));
        let single = matches!(address.topology, RedisTopology::Single(_));
        // Inside a script a denial has no code of its own. These are Redis 7.0's words, and 7.2's.
        let denied = ["The user executing the script", "ACL failure"].iter().any(|s| detail.starts_with(s));
        match error.code() {
            _ if refuses_login(error) => {
                fatal("refused the login: check the user name and password in `redis`")
            }
            code if code == Some("NOPERM") || denied => fatal(&format!("forbids what mosey needs: {error}")),
            Some("MOVED") if single => {
                fatal("is part of a cluster: write `redis` as redis+cluster://HOST:PORT,HOST:PORT")
            }
            // A sentinel's refusal quotes the script's binary arguments, and so cannot be parsed.
            _ if single && error.kind() == ErrorKind::Parse => {
                unavailable("if it is a sentinel, write `redis` as redis+sentinel://HOST:PORT,…/MASTER")
            }
            _ if error.kind() == ErrorKind::InvalidClientConfig => fatal(&format!("cannot be used: {error}")),
            // The `redis` crate keeps only the text of a TLS error.
            _ if error.to_string().contains("certificate") => {
                unavailable("check the names on its certificate, and name its authority in SSL_CERT_FILE")
            }
            _ => unavailable("check that it runs, and the `redis` setting"),
        }
    }
}

fn refuses_login(error: &RedisError) -> bool {
    error.kind() == ErrorKind::AuthenticationFailed || matches!(error.code(), Some("NOAUTH" | "WRONGPASS"))
}

async fn within<T>(limit: Duration, work: impl Future<Output = RedisResult<T>>) -> RedisResult<T> {
    tokio::time::timeout(limit, work).await.map_err(|_| std::io::Error::from(std::io::ErrorKind::TimedOut))?
}

async fn connect(topology: &RedisTopology) -> RedisResult<Open> {
    let mut watchers = JoinSet::new();
    let node = match topology {
        RedisTopology::Single(info) => Node::dial(info.clone()).await?,
        RedisTopology::Cluster(seeds) => any_node(seeds).await?,
        RedisTopology::Sentinel { sentinels, master_name, login } => {
            let sentinel = |info: &ConnectionInfo| Sentinel {
                info: info.clone(),
                master_name: master_name.clone(),
                node: None,
            };
            let master = newest_master(sentinels.iter().map(sentinel).collect()).await?;
            for info in sentinels {
                watchers.spawn(sentinel(info).until_newer_than(master.epoch));
            }
            Node::dial(master.info.set_redis_settings(login.clone())).await?
        }
    };
    let follows_moves = matches!(topology, RedisTopology::Cluster(_));
    let database = node.wire.get_db();
    Ok(Open {
        connection: RedisConnection { node: Arc::new(node.into()), follows_moves, database },
        watchers,
    })
}

impl Node {
    async fn dial(info: ConnectionInfo) -> RedisResult<Self> {
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let client = Client::open(info.clone().set_tcp_settings(TcpSettings::default().set_nodelay(true)))?;
        Ok(Self { info, wire: client.get_multiplexed_async_connection_with_config(&config).await? })
    }
}

/// Another server, with the same login and TLS. An empty host means the same host.
async fn relocated(info: &ConnectionInfo, mut new_host: &str, new_port: u16) -> ConnectionInfo {
    let mut address = info.addr().clone();
    // Servers name each other by address, while a certificate has the name that leads there.
    if let (ConnectionAddr::TcpTls { host, .. }, Ok(named)) = (&address, new_host.parse::<IpAddr>())
        && let Ok(mut found) = tokio::net::lookup_host((host.as_str(), new_port)).await
        && found.all(|socket| socket.ip() == named || socket.is_ipv4() != named.is_ipv4())
    {
        new_host = "";
    }
    if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } = &mut address {
        *port = new_port;
        if !new_host.is_empty() {
            *host = new_host.into();
        }
    }
    info.clone().set_addr(address)
}

/// Each call favours another seed, because one that answers may yet be cut off from its cluster.
async fn any_node(seeds: &[ConnectionInfo]) -> RedisResult<Node> {
    static TURN: AtomicUsize = AtomicUsize::new(0);
    let turn = TURN.fetch_add(1, Ordering::Relaxed) % seeds.len();
    let mut attempts = Vec::new();
    for (place, seed) in (0..).zip(seeds[turn..].iter().chain(&seeds[..turn])) {
        attempts.push(Box::pin(async move {
            sleep(HEAD_START * place).await;
            let mut node = Node::dial(seed.clone()).await?;
            cmd("PING").exec_async(&mut node.wire).await.map(|()| node)
        }));
    }
    select_ok(attempts).await.map(|(node, _)| node)
}

struct Sentinel {
    info: ConnectionInfo,
    master_name: String,
    node: Option<Node>,
}

struct Master {
    info: ConnectionInfo,
    /// Each failover raises it.
    epoch: u64,
}

impl Sentinel {
    async fn master(&mut self) -> RedisResult<Master> {
        let mut node = match self.node.take() {
            Some(node) => node,
            None => Node::dial(self.info.clone()).await?,
        };
        // During a failover the first answer has the new epoch, and still the old address.
        let mut questions = redis::pipe();
        for question in ["MASTER", "GET-MASTER-ADDR-BY-NAME"] {
            questions.cmd("SENTINEL").arg(question).arg(&self.master_name);
        }
        let mut answers = node.wire.req_packed_commands(&questions, 0, 2).await?.into_iter();
        let mut next = || answers.next().unwrap_or(Value::Nil).extract_error();
        let state = next();
        let address = next()?;
        let Some((host, port)): Option<(String, u16)> = redis::from_redis_value(address)? else {
            return Err(std::io::Error::other(format!("no master named `{}`", self.master_name)).into());
        };
        let state: HashMap<String, String> = redis::from_redis_value(state?)?;
        let epoch = state.get("config-epoch").and_then(|epoch| epoch.parse().ok()).unwrap_or(0);
        self.node = Some(node);
        Ok(Master { info: relocated(&self.info, &host, port).await, epoch })
    }

    async fn until_newer_than(mut self, epoch: u64) {
        loop {
            sleep(MASTER_TRUSTED_FOR).await;
            if within(TIMEOUT, self.master()).await.is_ok_and(|master| master.epoch > epoch) {
                return;
            }
        }
    }
}

/// A sentinel may have missed a failover, so this hears a majority, or else all that answer.
async fn newest_master(sentinels: Vec<Sentinel>) -> RedisResult<Master> {
    let majority = sentinels.len() / 2 + 1;
    let mut answers = FuturesUnordered::new();
    for mut sentinel in sentinels {
        answers.push(async move { within(TIMEOUT * 3 / 4, sentinel.master()).await });
    }
    let mut masters = Vec::new();
    let mut failure = None;
    while masters.len() < majority {
        match answers.next().await {
            Some(Ok(master)) => masters.push(master),
            Some(Err(error)) if refuses_login(&error) => {
                let why = "a sentinel refused the login: check `sentinel_password` in `redis`";
                failure = Some((ErrorKind::InvalidClientConfig, why).into());
            }
            Some(Err(error)) => failure = failure.or(Some(error)),
            None => break,
        }
    }
    masters
        .into_iter()
        .max_by_key(|master| master.epoch)
        .ok_or_else(|| failure.expect("one sentinel or more"))
}

/// Where `MOVED slot host:port` points.
fn moved_to(reply: &Value) -> Option<(&str, u16)> {
    let Value::ServerError(error) = reply else { return None };
    let (_slot, address) = error.details().filter(|_| error.code() == "MOVED")?.split_once(' ')?;
    let (host, port) = address.rsplit_once(':')?;
    Some((host, port.parse().ok()?))
}

impl ConnectionLike for RedisConnection {
    /// It follows no `ASK`: while a slot moves, neither node has all the keys that the script needs.
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        Box::pin(async move {
            let mut wire = self.node.lock().await.wire.clone();
            let reply = wire.req_packed_command(command).await?;
            let Some((host, port)) = moved_to(&reply).filter(|_| self.follows_moves) else {
                return Ok(reply);
            };
            let mut node = self.node.lock().await;
            let owner = relocated(&node.info, host, port).await;
            if owner.addr() != node.info.addr() {
                *node = Node::dial(owner).await?;
            }
            wire = node.wire.clone();
            drop(node);
            wire.req_packed_command(command).await
        })
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        commands: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        Box::pin(async move {
            let mut wire = self.node.lock().await.wire.clone();
            wire.req_packed_commands(commands, offset, count).await
        })
    }

    fn get_db(&self) -> i64 {
        self.database
    }
}
