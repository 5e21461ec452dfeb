//! Takes connections, and lets no client hold many of them, or any for long without using it.

use std::collections::HashMap;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use ipnet::IpNet;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::auth::network_of;
use super::problems::problem_document;

const MOST: usize = 10_000;
const MOST_FROM_AN_ADDRESS: usize = 500;
/// For a request's head, an idle connection, and each write of a reply.
const SILENCE: Duration = Duration::from_secs(10);
const LONGEST_HEAD: usize = 64 << 10;
/// Longer than a scrape is waited for.
const LONGEST_DRAIN: Duration = Duration::from_secs(35);

/// Ends a listener without cutting off a request.
#[derive(Clone, Default)]
pub struct Drain {
    begun: CancellationToken,
    connections: TaskTracker,
}

impl Drain {
    /// A token that follows `stop` once the open requests have been answered, so that their jobs go on until then.
    pub fn before(self, stop: CancellationToken) -> CancellationToken {
        let drained = CancellationToken::new();
        let done = drained.clone().drop_guard();
        tokio::spawn(async move {
            let _done = done;
            stop.cancelled().await;
            self.begun.cancel();
            self.connections.close();
            let _ = tokio::time::timeout(LONGEST_DRAIN, self.connections.wait()).await;
        });
        drained
    }
}

pub(super) async fn serve(listener: TcpListener, routes: Router, trusted_proxies: Vec<IpNet>, drain: Drain) {
    let _ = rlimit::increase_nofile_limit(u64::MAX);
    let room = Arc::new(Semaphore::new(MOST));
    let open = Arc::new(Mutex::new(HashMap::<IpAddr, usize>::new()));
    while let Ok(place) = room.clone().acquire_owned().await {
        let Some(accepted) = drain.begun.run_until_cancelled(listener.accept()).await else { return };
        let Ok((mut stream, peer)) = accepted else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let peer = peer.ip().to_canonical();
        let routes = routes.clone();
        let open = open.clone();
        let is_proxy = trusted_proxies.iter().any(|range| range.contains(&peer));
        let count = move |step| {
            let mut open = open.lock().unwrap_or_else(PoisonError::into_inner);
            let count = open.remove(&network_of(peer)).unwrap_or(0).saturating_add_signed(step);
            open.extend((count > 0).then_some((network_of(peer), count)));
            count
        };
        let closing = drain.begun.clone();
        drain.connections.spawn(async move {
            if count(1) <= MOST_FROM_AN_ADDRESS || is_proxy {
                // A task of its own, so that the count outlives a handler's panic.
                let _ = tokio::spawn(converse(stream, peer, routes, closing)).await;
            } else {
                refuse(
                    &mut stream,
                    StatusCode::SERVICE_UNAVAILABLE,
                    "too_many_connections",
                    "this address has too many connections open",
                )
                .await;
            }
            count(-1);
            drop(place);
        });
    }
}

async fn converse(stream: TcpStream, peer: IpAddr, routes: Router, closing: CancellationToken) {
    let _ = stream.set_nodelay(true);
    let mut stream = TimeoutWriter::new(stream);
    let routes = TowerToHyperService::new(routes);
    let was_used = AtomicBool::new(false);
    stream.set_timeout(Some(SILENCE));
    let service = service_fn(|mut request: hyper::Request<_>| {
        was_used.store(true, Ordering::Relaxed);
        request.extensions_mut().insert(peer);
        routes.call(request)
    });
    let mut stream = Box::pin(stream);
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(SILENCE).max_buf_size(LONGEST_HEAD);
    let served = {
        let mut connection = pin!(builder.serve_connection(TokioIo::new(&mut stream), service));
        match closing.run_until_cancelled(connection.as_mut()).await {
            Some(served) => served,
            None => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        }
    };
    if served.is_err_and(|error| error.is_timeout()) && !was_used.load(Ordering::Relaxed) {
        refuse(
            &mut stream,
            StatusCode::REQUEST_TIMEOUT,
            "request_timeout",
            "the request's head did not arrive in 10 s",
        )
        .await;
    }
}

async fn refuse(stream: &mut (impl AsyncWrite + Unpin), status: StatusCode, code: &str, detail: &str) {
    let body = problem_document(status, code, detail);
    let head = format!(
        "HTTP/1.1 {status}\r\ncontent-type: application/problem+json\r\nconnection: close\r\ncontent-length: {}",
        body.len()
    );
    let _ = stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await;
    let _ = stream.shutdown().await;
}
