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

    /// The anchor that a seed adds by redirecting to `target`.
    pub fn anchor_after_redirect(self, seed: &Url, target: &Url) -> Option<String> {
        let (own, mut covering) = (self.anchor(seed)?, self.anchors_covering(target));
        if self != Self::Prefix {
            return covering.pop();
        }
        let folder = |anchor: &str| anchor.split_once('/').unwrap_or_default().1.to_owned();
        if let Some(same_folder) = covering.iter().find(|anchor| folder(anchor) == folder(&own))
            // A project's own domain may lead to its folder on a host that has many.
            && (!folder(&own).is_empty() || Domain::of(seed) == Domain::of(target))
        {
            return Some(same_folder.clone());
        }
        // `/manual/intro` is a page of the manual.
        let is_page = !target.path().ends_with('/') && covering.len() > target.path().matches('/').count();
        covering.truncate(covering.len() - usize::from(is_page && covering.len() > 2));
        // A folder that sends its visitors to the home page does not stand for the whole site.
        covering.pop().filter(|anchor| !own.starts_with(anchor))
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
    fn a_prefix_follows_its_seed_and_grows_no_wider_than_was_meant() {
        for (seed, target, expected) in [
            ("a.test/docs/", "a.test/docs/v2/intro", Some("a.test/docs/")),
            ("a.test/docs", "b.test/docs/en/intro.html", Some("b.test/docs/")),
            ("a.test/", "shop.a.test/en/home", Some("shop.a.test/")),
            ("a.test/", "b.test/me/project/", Some("b.test/me/project/")),
            ("a.test/docs/", "docs.a.test/", Some("docs.a.test/")),
            ("a.test/docs/", "a.test/manual", Some("a.test/manual/")),
            ("a.test/docs/", "a.test/manual/intro", Some("a.test/manual/")),
            ("a.test/docs/", "a.test/manual/v2/intro.html", Some("a.test/manual/v2/")),
            ("a.test/docs/", "a.test/", None),
            ("a.test/shop/tea/", "a.test/shop/login.php", None),
        ] {
            let [from, to] = [seed, target].map(|url| format!("http://{url}").parse().unwrap());
            assert_eq!(
                Scope::Prefix.anchor_after_redirect(&from, &to).as_deref(),
                expected,
                "{seed} {target}"
            );
        }
    }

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
