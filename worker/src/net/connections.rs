//! Bounds the connections that a worker keeps open. The HTTP client's pool has a limit only for each
//! host, and a wide crawl meets thousands of hosts a second.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use mosey_model::Origin;
use reqwest::Version;

pub(crate) const IDLE: Duration = Duration::from_secs(15);
/// The pool looks for idle connections only once in each `IDLE`.
const GONE_AFTER: Duration = Duration::from_secs(31);

/// An origin, and the proxy that leads to it.
type Destination = (Origin, Option<u32>);

pub(crate) struct Connections {
    most: u32,
    ledger: Mutex<Ledger>,
}

struct Ledger {
    routes: HashMap<Destination, Pooled>,
    total: u32,
    next_sweep: Instant,
}

struct Pooled {
    open: u32,
    busy: u32,
    /// With HTTP/2, all of its requests share one connection.
    is_multiplexed: bool,
    last_used: Instant,
}

/// While it lasts, a request may use a pooled connection and leave it open.
pub(crate) struct Kept<'a> {
    connections: &'a Connections,
    route: Destination,
    /// An earlier request may have left one open.
    pub may_reuse: bool,
}

impl Connections {
    pub(crate) fn new(most: u32) -> Self {
        Self {
            most,
            ledger: Mutex::new(Ledger { routes: HashMap::new(), total: 0, next_sweep: Instant::now() }),
        }
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` if the request's connection must be closed after it.
    pub(crate) fn keep(&self, route: Destination, now: Instant) -> Option<Kept<'_>> {
        let Ledger { routes, total, next_sweep } = &mut *self.ledger();
        if now >= *next_sweep {
            routes.retain(|_, pooled| pooled.busy > 0 || now - pooled.last_used < GONE_AFTER);
            (*total, *next_sweep) =
                (routes.values().map(|pooled| pooled.open).sum(), now + Duration::from_secs(1));
        }
        let may_reuse = routes.contains_key(&route);
        let needs_another =
            routes.get(&route).is_none_or(|pooled| !pooled.is_multiplexed && pooled.busy >= pooled.open);
        if needs_another && *total >= self.most {
            return None;
        }
        let pooled = routes.entry(route.clone()).or_insert(Pooled {
            open: 0,
            busy: 0,
            is_multiplexed: false,
            last_used: now,
        });
        pooled.busy += 1;
        pooled.open += u32::from(needs_another);
        *total += u32::from(needs_another);
        Some(Kept { connections: self, route, may_reuse })
    }
}

impl Kept<'_> {
    pub(crate) fn note_version(&self, version: Version) {
        let Ledger { routes, total, .. } = &mut *self.connections.ledger();
        let Some(pooled) = routes.get_mut(&self.route) else { return };
        pooled.is_multiplexed = version == Version::HTTP_2;
        if pooled.is_multiplexed {
            *total -= std::mem::replace(&mut pooled.open, 1) - 1;
        }
    }
}

impl Drop for Kept<'_> {
    fn drop(&mut self) {
        if let Some(pooled) = self.connections.ledger().routes.get_mut(&self.route) {
            (pooled.busy, pooled.last_used) = (pooled.busy - 1, Instant::now());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_pool_serves_only_its_own_until_they_have_gone() {
        let connections = Connections::new(2);
        let keep_at = |host, time| {
            connections.keep((Origin::of(&format!("http://{host}.test").parse().unwrap()), None), time)
        };
        let keep = |host| keep_at(host, Instant::now());
        let both = [keep("a"), keep("a")];
        assert!(both.iter().all(Option::is_some) && keep("a").is_none());
        drop(both);
        assert!(keep("a").is_some() && keep("b").is_none());
        assert!(keep_at("b", Instant::now() + GONE_AFTER).is_some());
    }

    #[test]
    fn requests_over_http_2_count_as_one_connection() {
        let connections = Connections::new(2);
        let keep = |host| {
            connections
                .keep((Origin::of(&format!("https://{host}.test").parse().unwrap()), None), Instant::now())
        };
        let first = [keep("a").unwrap(), keep("a").unwrap()];
        first[0].note_version(Version::HTTP_2);
        let later = [keep("a"), keep("a"), keep("b")];
        assert!(later.iter().all(Option::is_some) && keep("c").is_none());

        first[1].note_version(Version::HTTP_11);
        assert!(keep("a").is_none());
    }
}
