//! A job's patterns for the links that it follows.

use regex_automata::meta::Regex;
use regex_automata::nfa::thompson::WhichCaptures;
use url::Url;

use crate::job::JobSpec;
use crate::spelling::without_path_parameters;

/// A job's `--include`, `--exclude`, `--next` and `--drop-param`.
pub struct LinkFilter {
    include: Option<Regex>,
    exclude: Option<Regex>,
    next: Option<Regex>,
    dropped: Option<Regex>,
    is_of_paths: bool,
}

/// `None` if there are no patterns: even an empty set takes longer to build than an API request to answer.
fn compile(patterns: &[String]) -> Result<Option<Regex>, String> {
    let config = Regex::config().which_captures(WhichCaptures::Implicit);
    let compiled = (!patterns.is_empty())
        .then(|| Regex::builder().configure(config).build_many(patterns).map_err(Box::new));
    compiled.transpose().map_err(|error| match (error.syntax_error(), error.size_limit()) {
        (Some(error), _) => error.to_string(),
        (_, Some(limit)) => format!("the patterns would take more than {limit} bytes"),
        _ => error.to_string(),
    })
}

impl LinkFilter {
    pub fn new(spec: &JobSpec) -> Result<Self, String> {
        let whole_name = |name: &String| format!("^{}$", regex::escape(name).replace(r"\*", ".*"));
        Ok(Self {
            include: compile(&spec.include)?,
            exclude: compile(&spec.exclude)?,
            next: compile(
                &[&spec.next[..], spec.incremental.as_ref().map_or(&[][..], |old| &old.next)].concat(),
            )?,
            dropped: compile(&Vec::from_iter(spec.drop_params.iter().map(whole_name)))?,
            is_of_paths: spec.patterns_are_of_paths,
        })
    }

    /// How much memory it takes.
    pub fn bytes(&self) -> usize {
        [&self.include, &self.exclude, &self.next, &self.dropped]
            .into_iter()
            .flatten()
            .map(Regex::memory_usage)
            .sum()
    }

    fn matched<'a>(&self, url: &'a Url) -> &'a str {
        if self.is_of_paths { url.path() } else { url.as_str() }
    }

    pub fn passes(&self, url: &Url) -> bool {
        self.include.as_ref().is_none_or(|include| include.is_match(self.matched(url))) && !self.excludes(url)
    }

    /// From its query, and from after a `;` in its path. The parameters that stay are not rewritten.
    pub fn drop_params(&self, url: &mut Url) {
        let Some(dropped) = &self.dropped else { return };
        let is_dropped = |pair: &str| {
            url::form_urlencoded::parse(pair.as_bytes()).any(|(name, _)| dropped.is_match(&*name))
        };
        if url.path().contains(';') {
            url.set_path(&without_path_parameters(url.path(), is_dropped));
        }
        let Some(query) = url.query() else { return };
        let stays = |pair: &&str| !is_dropped(pair);
        let kept = query.split('&').filter(stays).collect::<Vec<_>>().join("&");
        if kept != query {
            url.set_query(Some(kept.as_str()).filter(|kept| !kept.is_empty()));
        }
    }

    pub fn excludes(&self, url: &Url) -> bool {
        self.exclude.as_ref().is_some_and(|exclude| exclude.is_match(self.matched(url)))
    }

    pub fn is_next(&self, url: &Url) -> bool {
        self.next.as_ref().is_some_and(|next| next.is_match(url.as_str()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
            ("a;utm_x=1;v=2/b;a.b?c", "a;v=2/b?c"),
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
