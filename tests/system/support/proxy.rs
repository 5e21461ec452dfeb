//! A TCP proxy in front of a server, for breaking connections.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio::sync::broadcast;
use url::Url;

use super::ports;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Break {
    /// Both ends see the connection close.
    Cut,
    /// Neither end is told, and nothing passes ever again, as when a firewall forgets a connection.
    BlackHole,
}

#[derive(Default)]
struct State {
    upstream: (String, u16),
    /// What happens to new connections.
    outage: Option<Break>,
    /// Scripts to let through, and what happens to the connection that carries the next.
    trap: Option<(usize, Break)>,
    /// How long replies are held back.
    lag: Duration,
}

pub(crate) struct Proxy {
    url: Url,
    state: Arc<Mutex<State>>,
    breaks: broadcast::Sender<Break>,
    _runtime: Runtime,
}

impl Proxy {
    pub(crate) fn to(server_url: &str) -> Self {
        let (port, mut url) = (ports::free(), Url::parse(server_url).unwrap());
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(port)).unwrap();
        let state = Arc::new(Mutex::new(State { upstream: address(server_url), ..State::default() }));
        let breaks = broadcast::Sender::new(16);

        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(async { ports::listen("127.0.0.1", port) });
        let (shared, orders) = (state.clone(), breaks.clone());
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, shared.clone(), orders.subscribe()));
            }
        });
        Self { url, state, breaks, _runtime: runtime }
    }

    /// The server's URL, by way of the proxy.
    pub(crate) fn url(&self) -> String {
        self.url.to_string()
    }

    /// Breaks every connection, and new ones too until [`Self::heal`].
    pub(crate) fn fail(&self, how: Break) {
        self.state.lock().unwrap().outage = Some(how);
        let _ = self.breaks.send(how);
    }

    /// New connections work again. Broken ones stay broken.
    pub(crate) fn heal(&self) {
        self.state.lock().unwrap().outage = None;
    }

    pub(crate) fn delay_replies(&self, seconds: f64) {
        self.state.lock().unwrap().lag = Duration::from_secs_f64(seconds);
    }

    /// Sends new connections to another server.
    pub(crate) fn switch_to(&self, server_url: &str) {
        self.state.lock().unwrap().upstream = address(server_url);
    }

    /// After `spared` more Redis scripts, lets one run but breaks its connection before the reply.
    pub(crate) fn lose_a_reply(&self, spared: usize, how: Break) {
        self.state.lock().unwrap().trap = Some((spared, how));
    }

    pub(crate) fn has_lost_the_reply(&self) -> bool {
        self.state.lock().unwrap().trap.is_none()
    }
}

fn address(server_url: &str) -> (String, u16) {
    let url = Url::parse(server_url).unwrap();
    let usual_port = if url.scheme() == "amqp" { 5672 } else { 6379 };
    (url.host_str().unwrap().to_owned(), url.port().unwrap_or(usual_port))
}

async fn carry(
    mut client: TcpStream,
    state: Arc<Mutex<State>>,
    mut breaks: broadcast::Receiver<Break>,
) -> io::Result<()> {
    let (outage, upstream) = {
        let state = state.lock().unwrap();
        (state.outage, state.upstream.clone())
    };
    let mut server = None;
    let how = match outage {
        Some(how) => how,
        None => {
            let server = server.insert(TcpStream::connect(upstream).await?);
            tokio::select! {
                how = relay(&mut client, server, &state) => how?,
                how = breaks.recv() => how.unwrap_or(Break::Cut),
            }
        }
    };
    if let Break::BlackHole = how {
        std::future::pending::<()>().await;
    }
    Ok(())
}

async fn relay(client: &mut TcpStream, server: &mut TcpStream, state: &Mutex<State>) -> io::Result<Break> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut request, mut reply) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    let mut doomed = None;
    loop {
        tokio::select! {
            length = client.read(&mut request) => {
                let request = &request[..length?];
                if request.is_empty() {
                    return Ok(Break::Cut);
                }
                doomed = doomed.or_else(|| spring_trap(request, state));
                server.write_all(request).await?;
            }
            length = server.read(&mut reply) => match (length?, doomed) {
                (0, _) => return Ok(Break::Cut),
                (_, Some(how)) => return Ok(how),
                (length, None) => {
                    let lag = state.lock().unwrap().lag;
                    if !lag.is_zero() {
                        tokio::time::sleep(lag).await;
                    }
                    client.write_all(&reply[..length]).await?;
                }
            },
        }
    }
}

fn spring_trap(request: &[u8], state: &Mutex<State>) -> Option<Break> {
    let trap = &mut state.lock().unwrap().trap;
    let (spared, how) = (*trap)?;
    if !request.windows(6).any(|bytes| bytes == b"\r\nEVAL") {
        return None;
    }
    *trap = spared.checked_sub(1).map(|spared| (spared, how));
    trap.is_none().then_some(how)
}
