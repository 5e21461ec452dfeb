//! The origin's record of requests, whichever protocol brought them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use super::Reply;
use crate::support::clock::now;

#[derive(Clone, Debug)]
pub(crate) struct Hit {
    pub(crate) host: String,
    /// With its query, as sent.
    pub(crate) path: String,
    /// Names are in lower case.
    pub(crate) headers: Arc<HashMap<String, String>>,
    /// Over HTTP/1.1 only.
    pub(crate) body: String,
    pub(crate) http2: bool,
    /// 1 for the first request for this host and path.
    pub(crate) nth: usize,
    pub(crate) start: f64,
    /// When the reply began or the client hung up; infinite until then.
    pub(crate) end: f64,
    /// None unless the client waited for the reply.
    pub(crate) status: Option<u16>,
}

impl Hit {
    pub(crate) fn is_page(&self) -> bool {
        self.path != "/robots.txt"
    }

    /// The number that ends the path, as in `/p/7`.
    pub(crate) fn number(&self) -> Option<usize> {
        self.path.rsplit('/').next()?.parse().ok()
    }

    /// A URL on another host of the origin that took this request.
    pub(crate) fn url_on(&self, host: &str, path: &str) -> String {
        let (_, port) = self.headers["host"].rsplit_once(':').unwrap();
        format!("http://{host}:{port}{path}")
    }
}

#[derive(Default)]
pub(super) struct Log {
    pub(super) hits: Vec<Hit>,
    pub(super) connections: usize,
    /// When each TLS handshake ended.
    pub(super) handshakes: Vec<f64>,
    counts: HashMap<(String, String), usize>,
}

type Script = dyn Fn(&Hit) -> Option<Reply> + Send + Sync;

pub(super) struct Site {
    script: Box<Script>,
    log: Mutex<Log>,
}

impl Site {
    pub(super) fn new(script: impl Fn(&Hit) -> Option<Reply> + Send + Sync + 'static) -> Self {
        Self { script: Box::new(script), log: Mutex::default() }
    }

    pub(super) fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap()
    }

    pub(super) fn receive(
        &self,
        path: &str,
        headers: HashMap<String, String>,
        body: String,
        http2: bool,
    ) -> (Open<'_>, Reply) {
        let (start, path) = (now(), path.to_owned());
        let host = headers["host"].split(':').next().unwrap().to_owned();
        let mut log = self.log();
        let nth = *log.counts.entry((host.clone(), path.clone())).and_modify(|n| *n += 1).or_insert(1);
        let hit = Hit {
            host,
            path,
            headers: headers.into(),
            body,
            http2,
            nth,
            start,
            end: f64::INFINITY,
            status: None,
        };
        let index = log.hits.len();
        log.hits.push(hit.clone());
        drop(log);
        let usual = || if hit.is_page() { Reply::page() } else { Reply::status(404) };
        (Open { site: self, index }, (self.script)(&hit).unwrap_or_else(usual))
    }
}

/// A request that awaits its reply. Dropping it logs the end.
pub(super) struct Open<'a> {
    site: &'a Site,
    index: usize,
}

impl Open<'_> {
    /// Call this before writing, or the client's next request could be logged as overlapping.
    pub(super) fn answer(self, status: u16) {
        self.site.log().hits[self.index].status = Some(status);
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.site.log().hits[self.index].end = now();
    }
}
