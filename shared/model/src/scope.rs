//! Which links belong to a job.
//!
//! A job may have a million seeds, so no worker holds them. Each seed leaves an *anchor* in the
//! frontier, and a link is in scope if one of the anchors that would cover it is there.

use serde::{Deserialize, Serialize};
use url::{Position, Url};
use utoipa::ToSchema;

use crate::Domain;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    #[default]
    Host,
    Domain,
    Prefix,
    Any,
}

/// Bounds the work for one link. A seed's prefix is cut to this many folders.
const DEEPEST_PREFIX: usize = 32;

impl Scope {
    /// The anchor that a seed leaves.
    pub fn anchor(self, seed: &Url) -> Option<String> {
        self.anchors_covering(seed).pop()
    }

    /// From the widest to the narrowest. Empty if every URL is in scope.
    pub fn anchors_covering(self, url: &Url) -> Vec<String> {
        let host = url.host_str().unwrap_or_default().trim_end_matches('.');
        let host = host.strip_prefix("www.").unwrap_or(host);
        match self {
            Self::Any => Vec::new(),
            Self::Host => vec![host.into()],
            Self::Domain => vec![Domain::of(url).to_string()],
            Self::Prefix => {
                let path = &url[Position::BeforePath..Position::AfterPath];
                // `/docs` names a folder, and `/docs/index.html` a file in it.
                let is_folder =
                    path.rsplit('/').next().is_some_and(|last| !last.is_empty() && !last.contains('.'));
                let ends = path.match_indices('/').map(|(at, _)| at).chain(is_folder.then_some(path.len()));
                ends.take(DEEPEST_PREFIX + 1).map(|end| format!("{host}{}/", &path[..end])).collect()
            }
        }
    }
}

/// The anchor that lets a seed's host through the address guard. No host name has a space.
pub fn trust_anchor(url: &Url) -> String {
    format!("trust {}", url.host_str().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_covers_what_its_scope_says() {
        for (scope, seed, link, covered) in [
            (Scope::Host, "http://example.com/a", "https://www.example.com:8443/b", true),
            (Scope::Host, "http://www.example.com/", "http://example.com/", true),
            (Scope::Host, "http://example.com/", "http://shop.example.com/", false),
            (Scope::Domain, "http://a.example.co.uk/", "http://b.example.co.uk/", true),
            (Scope::Domain, "http://a.github.io/", "http://b.github.io/", false),
            (Scope::Prefix, "http://example.com/docs/index.html", "http://example.com/docs/a/b", true),
            (Scope::Prefix, "http://example.com/docs/", "http://example.com/docs", true),
            (Scope::Prefix, "http://example.com/docs", "http://example.com/docs/a.html", true),
            (Scope::Prefix, "http://example.com/docs", "http://example.com/docs2/a.html", false),
            (Scope::Prefix, "http://example.com/docs/", "http://example.com/blog?from=/docs/", false),
            (Scope::Prefix, "http://example.com/", "http://example.com/a/b/c", true),
        ] {
            let anchor = scope.anchor(&seed.parse().unwrap()).unwrap();
            let found = scope.anchors_covering(&link.parse().unwrap()).contains(&anchor);
            assert_eq!(found, covered, "{scope:?} {seed} {link}");
        }
    }
}
