//! `export`'s options, as a query gives them.

use std::fmt::Display;
use std::str::FromStr;

use mosey_content::document::BodyForm;
use mosey_content::fields::Extraction;
use mosey_content::selection::{Main, Selection};
use regex::RegexBuilder;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use utoipa::{IntoParams, ToSchema};

use super::options::bounded;
use super::refusal::Refusal;
use crate::jobs::filter::{Filter, parse_outcome, parse_status};
use crate::rows::RowOptions;

/// Without them a reply would be something other than what was asked for.
const OF_A_WHOLE_JOB: [&str; 4] = ["changed_since", "key", "links", "require"];
const LARGEST_PATTERN: usize = 1 << 20;
const MOST_WARNINGS: usize = 20;

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub(super) struct RowQuery {
    /// `text` and `markdown` are of a page's main content.
    #[param(inline, nullable = false)]
    body: Option<BodyName>,
    /// `NAME=HOW`, as in `price=css:.price` or `author=page:author`.
    field: Vec<String>,
    /// One row for each match, as of `css:.product` or `json:data.items`.
    #[param(nullable = false)]
    each: Option<String>,
    /// A CSS selector for the main content.
    main: Vec<String>,
    /// A CSS selector for what to leave out.
    remove: Vec<String>,
    #[serde(deserialize_with = "flag")]
    whole_page: bool,
    #[serde(deserialize_with = "flag")]
    no_links: bool,
    /// Leaves out pages that say `noindex`, or whose canonical URL is another page of the job.
    #[serde(deserialize_with = "flag")]
    indexable: bool,
    /// Only what failed, or has a status of 400 or more.
    #[serde(deserialize_with = "flag")]
    broken: bool,
    outcome: Vec<String>,
    /// Such as `200` or `4xx`.
    status: Vec<String>,
    domain: Vec<String>,
}

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum BodyName {
    Raw,
    Text,
    Markdown,
}

pub(super) fn flag<'de, D: Deserializer<'de>>(from: D) -> Result<bool, D::Error> {
    match String::deserialize(from)?.to_ascii_lowercase().as_str() {
        "" | "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err(D::Error::custom("expected true or false")),
    }
}

/// A route's own parameters, those for its rows, and a warning for each that is neither.
pub(super) fn read<Own: DeserializeOwned + IntoParams>(
    query: Option<String>,
) -> Result<(Own, RowQuery, Vec<String>), Refusal> {
    let query = query.unwrap_or_default();
    let known: Vec<_> = Own::into_params(|| None).into_iter().chain(RowQuery::into_params(|| None)).collect();
    let mut warnings = Vec::new();
    for (name, _) in url::form_urlencoded::parse(query.as_bytes()) {
        let warning = format!("the parameter `{name:.50}` is unknown, and has no effect");
        let is_unknown = known.iter().all(|parameter| parameter.name != name);
        if is_unknown && OF_A_WHOLE_JOB.contains(&&*name) {
            return Err(Refusal::invalid(format!("only a job's results take `{name}`")));
        } else if is_unknown && !warnings.contains(&warning) && warnings.len() < MOST_WARNINGS {
            warnings.push(warning);
        }
    }
    Ok((parse(&query)?, parse(&query)?, warnings))
}

fn parse<T: DeserializeOwned>(query: &str) -> Result<T, Refusal> {
    let pairs = serde_html_form::Deserializer::from_bytes(query.as_bytes());
    serde_path_to_error::deserialize(pairs)
        .map_err(|error| Refusal::invalid(format!("in the query: {:.300}", error.to_string())))
}

/// The error names the parameter and the value.
pub(super) fn each<T, E: Display>(
    name: &str,
    values: &[String],
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<Vec<T>, Refusal> {
    let named = |value: &String| {
        parse(value)
            .map_err(|why| Refusal::invalid(format!("`{name}` has `{value}`: {:.300}", why.to_string())))
    };
    bounded(name, values)?.iter().map(named).collect()
}

pub(super) fn filter(
    outcome: &[String],
    status: &[String],
    domain: &[String],
    url: &[String],
    broken: bool,
) -> Result<Filter, Refusal> {
    let items = |values: &[String]| {
        Vec::from_iter(values.iter().flat_map(|value| value.split(',')).map(String::from))
    };
    Ok(Filter {
        outcome: each("outcome", &items(outcome), parse_outcome)?,
        status: each("status", &items(status), parse_status)?,
        domain: each("domain", &items(domain), FromStr::from_str)?,
        url: each("url", url, |pattern| RegexBuilder::new(pattern).size_limit(LARGEST_PATTERN).build())?,
        broken,
    })
}

impl RowQuery {
    /// Their patterns are costly to compile, so the key is checked first.
    pub(super) fn has_fields(&self) -> bool {
        !self.field.is_empty()
    }

    /// `url` has the patterns of that filter.
    pub(super) fn options(
        self,
        default_body: Option<BodyForm>,
        url: &[String],
    ) -> Result<RowOptions, Refusal> {
        if self.whole_page && !self.main.is_empty() {
            return Err(Refusal::invalid("give `main` or `whole_page`, and not both"));
        }
        Ok(RowOptions {
            body: self.body.map_or(default_body.filter(|_| self.each.is_none()), |body| {
                Some(match body {
                    BodyName::Raw => BodyForm::Raw,
                    BodyName::Text => BodyForm::Text,
                    BodyName::Markdown => BodyForm::Markdown,
                })
            }),
            selection: Selection {
                main: Main::new(each("main", &self.main, str::parse)?, self.whole_page),
                remove: each("remove", &self.remove, str::parse)?,
                no_links: self.no_links,
            },
            extraction: Extraction {
                each: each("each", self.each.as_slice(), str::parse)?.pop(),
                fields: each("field", &self.field, str::parse)?,
            },
            filter: filter(&self.outcome, &self.status, &self.domain, url, self.broken)?,
            indexable: self.indexable,
            ..RowOptions::default()
        })
    }
}
