//! The key that a process makes when no `api.operator_key` is set, and the link that has it.
//!
//! Whatever is printed may end up among shipped logs. So the link's key can be given a short life, and a
//! browser that presents it gets a second key, which is never printed. Both end with the process.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use mosey_model::keys;

#[derive(Default)]
pub struct Login {
    address: OnceLock<SocketAddr>,
    keys: OnceLock<MadeKeys>,
}

struct MadeKeys {
    in_link: String,
    link_expires: Option<Instant>,
    in_browser: String,
}

impl Login {
    pub(crate) fn listens_on(&self, address: SocketAddr) {
        self.address.get_or_init(|| address);
    }

    /// At which this machine reaches the process, once it listens.
    pub fn address(&self) -> Option<SocketAddr> {
        self.address.get().copied().map(reachable)
    }

    /// Makes the keys, if the process listens. With no `life`, the link lasts as long as the process.
    pub fn make_link(&self, life: Option<Duration>) -> Option<String> {
        let address = self.address()?;
        let keys = self.keys.get_or_init(|| MadeKeys {
            in_link: keys::generate_login(),
            link_expires: life.map(|life| Instant::now() + life),
            in_browser: keys::generate_login(),
        });
        // A browser sends no fragment, so the key is in no proxy's log.
        Some(format!("http://{address}/#key={}", keys.in_link))
    }

    /// The key for the browser to keep, if `given` logs in.
    pub(crate) fn accept(&self, given: &str, now: Instant) -> Option<&str> {
        let keys = self.keys.get()?;
        let is_link_live = keys.link_expires.is_none_or(|expires| now < expires);
        let is_right = keys::are_equal(given, &keys.in_browser)
            || (is_link_live && keys::are_equal(given, &keys.in_link));
        is_right.then_some(&keys.in_browser)
    }
}

/// A browser cannot open `0.0.0.0`.
fn reachable(address: SocketAddr) -> SocketAddr {
    match address {
        _ if !address.ip().is_unspecified() => address,
        SocketAddr::V4(_) => (Ipv4Addr::LOCALHOST, address.port()).into(),
        SocketAddr::V6(_) => (Ipv6Addr::LOCALHOST, address.port()).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_hours(1);

    /// With its link's key.
    fn login(life: Option<Duration>) -> (Login, String) {
        let login = Login::default();
        login.listens_on("0.0.0.0:7474".parse().unwrap());
        let link = login.make_link(life).unwrap();
        (login, link.strip_prefix("http://127.0.0.1:7474/#key=").unwrap().into())
    }

    #[test]
    fn a_link_expires_and_a_browser_that_used_it_stays_logged_in() {
        let (login, in_link) = login(Some(HOUR));
        let in_browser = login.accept(&in_link, Instant::now()).unwrap();

        let later = Instant::now() + 2 * HOUR;
        assert_eq!(login.accept(&in_link, later), None);
        assert_eq!(login.accept(in_browser, later), Some(in_browser));
    }

    #[test]
    fn a_link_with_no_life_lasts_and_opens_only_its_own_process() {
        let (ours, key) = login(None);
        let (other, _) = login(None);

        assert!(ours.accept(&key, Instant::now() + 1000 * HOUR).is_some());
        assert_eq!(other.accept(&key, Instant::now()), None);
        assert_eq!(Login::default().accept("", Instant::now()), None);
    }
}
