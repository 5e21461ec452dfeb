//! Request headers that a user adds. Any that is not known to be harmless counts as a credential.

use std::fmt;

use serde::{Deserialize, Serialize};
use url::Url;

const HARMLESS: [&str; 6] = ["accept", "accept-language", "cache-control", "dnt", "from", "sec-gpc"];
/// These say who is asking, or how the exchange goes.
const OUR_OWN: [&str; 15] = [
    "accept-encoding",
    "connection",
    "content-length",
    "expect",
    "host",
    "if-",
    "keep-alive",
    "proxy-",
    "range",
    "sec-ch-ua",
    "te",
    "transfer-encoding",
    "upgrade",
    "user-agent",
    "x-forwarded-",
];
const LONGEST: usize = 8 << 10;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// In lower case.
    pub name: String,
    /// `None` in a job's stored summary, if it is a credential.
    pub value: Option<String>,
}

impl Header {
    /// The error never quotes the value.
    pub fn new(name: &str, value: &str) -> Result<Self, String> {
        let name = name.trim().to_ascii_lowercase();
        let value = value.trim();
        let is_ours = |own: &&str| name == *own || (own.contains('-') && name.starts_with(own));
        if !crate::text::is_word(&name, "-_.") {
            Err("a header's name must be letters, digits, `-`, `_` and `.`".into())
        } else if OUR_OWN.iter().any(is_ours) {
            Err(format!("mosey sets or withholds `{name}` itself; `agent` and `contact` make its User-Agent"))
        } else if value.len() > LONGEST || value.contains(char::is_control) {
            Err(format!("the value of `{name}` must be one line of at most 8 KiB"))
        } else {
            Ok(Self { name, value: Some(value.into()) })
        }
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let (name, value) = text.split_once(':').ok_or("expected 'Name: value'")?;
        Self::new(name, value)
    }

    pub fn is_credential(&self) -> bool {
        !HARMLESS.contains(&self.name.as_str())
    }
}

impl fmt::Debug for Header {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// The anchor that a URL needs to be sent its job's credentials.
pub fn credentials_anchor(url: &Url) -> String {
    format!("credentials {}", crate::Origin::of(url))
}

/// Whether a redirect leads where credentials must not follow.
pub fn strays(from: &Url, to: &Url) -> bool {
    !credentials_anchors(from).any(|anchor| anchor == credentials_anchor(to))
}

/// Those that a seed leaves: its own origin's, and that of the same host over TLS.
pub fn credentials_anchors(seed: &Url) -> impl Iterator<Item = String> {
    let mut secure = seed.clone();
    let upgraded = (seed.scheme() == "http" && seed.port().is_none() && secure.set_scheme("https").is_ok())
        .then(|| credentials_anchor(&secure));
    std::iter::once(credentials_anchor(seed)).chain(upgraded)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_header_is_refused_without_showing_its_value() {
        for text in [
            "hunter2",
            "Bearer hunter2: x",
            "User-Agent: hunter2",
            "Proxy-Authorization: hunter2",
            "A: hunter2\r\nB: c",
        ] {
            assert!(!Header::parse(text).unwrap_err().contains("hunter2"), "{text}");
        }
        let header = Header::parse("Tenant :  a:b ").unwrap();
        assert_eq!(
            (header.name.as_str(), header.value.as_deref(), header.is_credential()),
            ("tenant", Some("a:b"), true)
        );
    }
}
