//! Which site a URL belongs to.

use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use url::{Host, Position, Url};

use crate::ids::text_type;

/// What a budget belongs to: a registrable domain, or an IP address.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Domain(Arc<str>);

/// Scheme, host and port: what has a robots.txt, and what can be down.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Origin(Arc<str>);

text_type!(Domain, Origin);

impl Domain {
    pub fn of(url: &Url) -> Self {
        Self::of_host(&url.host().unwrap_or(Host::Domain("")))
    }

    pub fn of_address(address: IpAddr) -> Self {
        Self(address.to_canonical().to_string().into())
    }

    pub fn is_address(&self) -> bool {
        self.0.parse::<IpAddr>().is_ok()
    }

    fn of_host(host: &Host<impl AsRef<str>>) -> Self {
        Self(match host {
            Host::Domain(name) => {
                let name = name.as_ref().trim_end_matches('.');
                psl::domain_str(name).unwrap_or(name).into()
            }
            Host::Ipv4(address) => address.to_string().into(),
            Host::Ipv6(address) => address.to_canonical().to_string().into(),
        })
    }
}

/// Takes a host name, an address or a whole URL.
impl FromStr for Domain {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if let Ok(address) = text.parse() {
            return Ok(Self::of_host(&Host::<&str>::Ipv6(address)));
        }
        let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
        url.ok()
            .filter(|url| url.host_str().is_some_and(|host| !host.contains('*') && !host.starts_with('.')))
            .map(|url| Self::of(&url))
            .ok_or_else(|| "expected a domain such as example.org, or an IP address".into())
    }
}

/// An IP address, `localhost`, or a name under a real public suffix.
pub fn is_plausible_host(host: &str) -> bool {
    host == "localhost"
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || psl::domain(host.as_bytes()).is_some_and(|name| name.suffix().is_known())
}

impl Origin {
    pub fn of(url: &Url) -> Self {
        Self(url[..Position::BeforePath].into())
    }

    pub fn domain(&self) -> Domain {
        Domain::of_host(&Host::parse(self.host()).unwrap_or(Host::Domain(String::new())))
    }

    pub fn host(&self) -> &str {
        let authority = self.0.split_once("://").map_or("", |(_, authority)| authority);
        let port = authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']'));
        port.map_or(authority, |(host, _)| host).trim_end_matches('.')
    }
}

/// Far above what browsers and servers accept in practice.
pub const LONGEST_URL: usize = 16 * 1024;
const LONGEST_HOST: usize = 254;

/// The URL as mosey requests it, or why it does not.
pub fn crawlable(mut url: Url) -> Result<Url, &'static str> {
    url.set_fragment(None);
    if !matches!(url.scheme(), "http" | "https") {
        Err("only http:// and https:// URLs can be crawled")
    } else if !url.username().is_empty() || url.password().is_some() {
        Err("a user name or password in a URL would end up in records and archives: remove it")
    } else if url.as_str().len() > LONGEST_URL {
        Err("longer than 16 KiB")
    } else if url.host_str().is_none_or(|host| host.len() > LONGEST_HOST) {
        Err("the host name is longer than DNS allows")
    } else if url.domain().is_some_and(|name| name.starts_with('.') || name.contains("..")) {
        Err("a part of the host name is empty")
    } else {
        Ok(url)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_site_has_one_domain() {
        for (text, domain) in [
            ("https://WWW.Example.co.uk:8443/a", "example.co.uk"),
            ("shop.example.com.", "example.com"),
            ("a.github.io", "a.github.io"),
            ("localhost:8000", "localhost"),
            ("www.bücher.de", "xn--bcher-kva.de"),
            ("http://0x7f.1/", "127.0.0.1"),
            ("http://[::ffff:127.0.0.1]/", "127.0.0.1"),
            ("::1", "::1"),
        ] {
            assert_eq!(text.parse::<Domain>().unwrap().as_str(), domain, "{text}");
        }
        for text in ["", "*.example.com", ".example.com", "two words"] {
            assert!(text.parse::<Domain>().is_err(), "{text}");
        }
    }

    #[test]
    fn only_plain_web_urls_are_crawlable() {
        let check = |text: &str| crawlable(text.parse().unwrap()).map(String::from);
        assert_eq!(check("http://a.test/x?b=1#top").unwrap(), "http://a.test/x?b=1");
        assert!(check("http://a.test./").is_ok());
        for text in ["ftp://a.test/", "http://.../", "http://./", "http://a..test/", "http://a.test../"] {
            assert!(check(text).is_err(), "{text}");
        }
        assert!(check("http://user:secret@a.test/").is_err());
        assert!(check(&format!("http://a.test/{}", "x".repeat(LONGEST_URL))).is_err());
    }
}
