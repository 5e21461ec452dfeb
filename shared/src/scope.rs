//! Which links belong to a job.
//!
//! A job may have a million seeds, so no worker holds them. Each seed leaves an *anchor* in the
//! frontier, and a link is in scope if one of the anchors that would cover it is there.

use regex::RegexSet;
use serde::{Deserialize, Serialize};
use url::{Position, Url};
use utoipa::ToSchema;

use crate::Domain;
use crate::job::JobSpec;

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

/// A job's `--include`, `--exclude`, `--next` and `--drop-param`.
pub struct LinkFilter {
    include: Option<RegexSet>,
    exclude: Option<RegexSet>,
    next: Option<RegexSet>,
    dropped: Option<RegexSet>,
}

/// `None` if there are no patterns: even an empty set takes longer to build than an API request to answer.
fn compile(patterns: &[String]) -> Result<Option<RegexSet>, regex::Error> {
    (!patterns.is_empty()).then(|| RegexSet::new(patterns)).transpose()
}

impl LinkFilter {
    pub fn new(spec: &JobSpec) -> Result<Self, regex::Error> {
        let whole_name = |name: &String| format!("^{}$", regex::escape(name).replace(r"\*", ".*"));
        Ok(Self {
            include: compile(&spec.include)?,
            exclude: compile(&spec.exclude)?,
            next: compile(spec.incremental.as_ref().map_or(&[], |incremental| &incremental.next))?,
            dropped: compile(&Vec::from_iter(spec.drop_params.iter().map(whole_name)))?,
        })
    }

    pub fn passes(&self, url: &Url) -> bool {
        self.include.as_ref().is_none_or(|include| include.is_match(url.as_str())) && !self.excludes(url)
    }

    /// The parameters that stay are not rewritten.
    pub fn drop_params(&self, url: &mut Url) {
        let (Some(query), Some(dropped)) = (url.query(), &self.dropped) else { return };
        let stays = |pair: &&str| {
            !url::form_urlencoded::parse(pair.as_bytes()).any(|(name, _)| dropped.is_match(&name))
        };
        let kept = query.split('&').filter(stays).collect::<Vec<_>>().join("&");
        if kept != query {
            url.set_query(Some(kept.as_str()).filter(|kept| !kept.is_empty()));
        }
    }

    pub fn excludes(&self, url: &Url) -> bool {
        self.exclude.as_ref().is_some_and(|exclude| exclude.is_match(url.as_str()))
    }

    pub fn is_next(&self, url: &Url) -> bool {
        self.next.as_ref().is_some_and(|next| next.is_match(url.as_str()))
    }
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

    #[test]
    fn dropping_parameters_leaves_the_others_as_they_were_written() {
        let filter = LinkFilter::new(&JobSpec {
            drop_params: vec!["utm_*".into(), "a.b".into()],
            ..JobSpec::default()
        })
        .unwrap();
        for (query, kept) in [
            ("?z=%7e&utm_x=1&&a+=90%&utm%5Fy", "?z=%7e&&a+=90%"),
            ("?utm_=1&a.b", ""),
            ("?axb&xutm_=1", "?axb&xutm_=1"),
            ("?", "?"),
        ] {
            let mut url = format!("http://a.test/{query}").parse().unwrap();
            filter.drop_params(&mut url);
            assert_eq!(url.as_str(), format!("http://a.test/{kept}"));
        }
    }

    #[test]
    fn exclude_outranks_include() {
        let spec =
            JobSpec { include: vec!["/docs/".into()], exclude: vec![r"\.pdf$".into()], ..JobSpec::default() };
        let filter = LinkFilter::new(&spec).unwrap();
        let passes = |path: &str| filter.passes(&format!("http://a.test{path}").parse().unwrap());
        assert_eq!([passes("/docs/a"), passes("/docs/a.pdf"), passes("/blog")], [true, false, false]);
    }
}
