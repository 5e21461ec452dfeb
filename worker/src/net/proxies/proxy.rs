//! One proxy.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use mosey_runtime::settings::ProxyAddress;

use crate::net::addresses::Addresses;
use crate::net::client::Client;

pub(crate) struct Proxy {
    /// The same on every worker.
    pub id: u32,
    pub(super) address: ProxyAddress,
    pub(super) client: Client,
    pub(super) addresses: Arc<Addresses>,
    pub(super) resting: AtomicBool,
}

impl Proxy {
    pub(crate) fn client(&self) -> &Client {
        &self.client
    }

    /// With `socks5://` the worker does, and gives the proxy an address.
    pub(crate) fn resolves_names(&self) -> bool {
        self.address.reveal().scheme() != "socks5"
    }

    pub(super) fn is_usable(&self) -> bool {
        !self.resting.load(Ordering::Relaxed)
    }
}
