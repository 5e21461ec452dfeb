//! A proxy's address. It displays without its login.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;
use url::{Position, Url};

#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct ProxyAddress(Url);

impl ProxyAddress {
    /// With its login.
    pub fn reveal(&self) -> &Url {
        &self.0
    }
}

impl FromStr for ProxyAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_proxy = |url: &Url| {
            matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h")
                && url.has_host()
                && matches!(&url[Position::BeforePath..], "" | "/")
        };
        Url::parse(text.trim()).ok().filter(is_proxy).map(Self).ok_or(
            "expected http://, https://, socks5:// or socks5h:// and [USER:PASSWORD@]HOST:PORT, \
             with any password percent-encoded",
        )
    }
}

mosey_model::server_address!(ProxyAddress);

impl fmt::Display for ProxyAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.0.scheme(), &self.0[Position::BeforeHost..Position::AfterPort])
    }
}
