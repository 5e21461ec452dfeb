//! A scripted site on 127.0.0.0/8 that logs every request as the site sees it.

mod http1;
mod http2;
mod log;
mod reply;
pub(crate) mod tls;

use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;

pub(crate) use self::log::Hit;
use self::log::Site;
pub(crate) use self::reply::{FOREVER, Reply};
use super::clock::{PATIENCE, now, wait_until};
use super::{ports, turns};

/// Each address is a domain of its own.
pub(crate) const A: &str = "127.0.7.1";
pub(crate) const B: &str = "127.0.7.2";
pub(crate) const C: &str = "127.0.7.3";

pub(crate) fn addresses(count: usize) -> Vec<String> {
    (0..count).map(|n| format!("127.0.{}.{}", 8 + n / 250, 1 + n % 250)).collect()
}

pub(crate) struct Origin {
    pub(crate) port: u16,
    addresses: Vec<String>,
    site: Arc<Site>,
    tls: Option<TlsAcceptor>,
    runtime: Option<Runtime>,
}

impl Origin {
    /// Where the script gives None the site has a small page, and no robots.txt.
    pub(crate) fn start(
        addresses: &[impl AsRef<str>],
        script: impl Fn(&Hit) -> Option<Reply> + Send + Sync + 'static,
    ) -> Self {
        Self::new(addresses, Site::new(script), None)
    }

    pub(crate) fn plain(addresses: &[impl AsRef<str>]) -> Self {
        Self::start(addresses, |_| None)
    }

    /// Every page takes `seconds`.
    pub(crate) fn slow(addresses: &[impl AsRef<str>], seconds: f64) -> Self {
        Self::start(addresses, move |hit| hit.is_page().then(|| Reply::page().after(seconds)))
    }

    pub(crate) fn secure(
        address: &str,
        tls: TlsAcceptor,
        script: impl Fn(&Hit) -> Option<Reply> + Send + Sync + 'static,
    ) -> Self {
        Self::new(&[address], Site::new(script), Some(tls))
    }

    /// For URLs that were stored before the test began.
    pub(crate) fn on_port(
        addresses: &[impl AsRef<str>],
        port: u16,
        script: impl Fn(&Hit) -> Option<Reply> + Send + Sync + 'static,
    ) -> Self {
        Self::listening(addresses, port, Site::new(script), None)
    }

    fn new(addresses: &[impl AsRef<str>], site: Site, tls: Option<TlsAcceptor>) -> Self {
        turns::take();
        Self::listening(addresses, ports::free_on(addresses), site, tls)
    }

    fn listening(addresses: &[impl AsRef<str>], port: u16, site: Site, tls: Option<TlsAcceptor>) -> Self {
        let addresses = addresses.iter().map(|address| address.as_ref().to_owned()).collect();
        let mut origin = Self { port, addresses, site: Arc::new(site), tls, runtime: None };
        origin.come_up();
        origin
    }

    pub(crate) fn come_up(&mut self) {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        for address in &self.addresses {
            let listener = runtime.block_on(async { ports::listen(address, self.port) });
            runtime.spawn(accept(listener, self.site.clone(), self.tls.clone()));
        }
        self.runtime = Some(runtime);
    }

    /// Closes every connection and refuses new ones.
    pub(crate) fn go_down(&mut self) {
        self.runtime = None;
    }

    pub(crate) fn url(&self, host: &str, path: &str) -> String {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{host}:{}{path}", self.port)
    }

    /// `/p/0`, `/p/1` and so on.
    pub(crate) fn urls(&self, host: &str, count: usize) -> Vec<String> {
        self.urls_under(host, "/p/", count)
    }

    pub(crate) fn urls_under(&self, host: &str, prefix: &str, count: usize) -> Vec<String> {
        (0..count).map(|n| self.url(host, &format!("{prefix}{n}"))).collect()
    }

    /// Requests in order of arrival.
    pub(crate) fn hits_where(&self, wanted: impl Fn(&Hit) -> bool) -> Vec<Hit> {
        self.site.log().hits.iter().filter(|hit| wanted(hit)).cloned().collect()
    }

    pub(crate) fn hits(&self) -> Vec<Hit> {
        self.hits_where(|_| true)
    }

    pub(crate) fn on(&self, host: &str) -> Vec<Hit> {
        self.hits_where(|hit| hit.host == host)
    }

    pub(crate) fn at(&self, path: &str) -> Vec<Hit> {
        self.hits_where(|hit| hit.path == path)
    }

    pub(crate) fn pages(&self) -> Vec<Hit> {
        self.hits_where(Hit::is_page)
    }

    /// The paths of all requests but those for robots.txt, sorted.
    pub(crate) fn paths(&self) -> Vec<String> {
        let mut paths: Vec<_> = self.pages().into_iter().map(|hit| hit.path).collect();
        paths.sort();
        paths
    }

    /// The same, of those that come while `work` runs.
    pub(crate) fn paths_during<T>(&self, work: impl FnOnce() -> T) -> Vec<String> {
        let before = self.pages().len();
        work();
        let mut paths: Vec<_> = self.pages().into_iter().skip(before).map(|hit| hit.path).collect();
        paths.sort();
        paths
    }

    pub(crate) fn count(&self) -> usize {
        self.site.log().hits.len()
    }

    /// Without those that may have waited for a TLS handshake, which is allowed to bunch them.
    pub(crate) fn hits_on_warm_connections(&self) -> Vec<Hit> {
        let handshakes = self.site.log().handshakes.clone();
        let is_warm = |hit: &Hit| !handshakes.iter().any(|ended| (0.0..0.1).contains(&(hit.start - ended)));
        self.hits().into_iter().filter(is_warm).collect()
    }

    /// Connections accepted, even those that never carried a request.
    pub(crate) fn connections(&self) -> usize {
        self.site.log().connections
    }

    #[track_caller]
    pub(crate) fn await_hits(&self, count: usize) {
        wait_until(&format!("{count} requests"), PATIENCE, || self.count() >= count);
    }

    #[track_caller]
    pub(crate) fn await_more(&self, count: usize) {
        self.await_hits(self.count() + count);
    }

    /// Waits until no request has come for `seconds`.
    #[track_caller]
    pub(crate) fn await_silence(&self, seconds: f64) {
        let began = now();
        wait_until("the requests to stop", PATIENCE, || {
            now() - self.site.log().hits.last().map_or(began, |hit| hit.start.max(began)) >= seconds
        });
    }
}

async fn accept(listener: TcpListener, site: Arc<Site>, tls: Option<TlsAcceptor>) {
    while let Ok((stream, _)) = listener.accept().await {
        site.log().connections += 1;
        let (site, tls) = (site.clone(), tls.clone());
        tokio::spawn(async move {
            stream.set_nodelay(true)?;
            let Some(tls) = tls else { return http1::serve(stream, site).await };
            let stream = tls.accept(stream).await?;
            site.log().handshakes.push(now());
            match stream.get_ref().1.alpn_protocol() {
                Some(b"h2") => http2::serve(stream, site).await,
                _ => http1::serve(stream, site).await,
            }
        });
    }
}
