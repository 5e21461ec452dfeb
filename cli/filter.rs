//! The filters of `export` and `retry`.

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use mosey_model::Domain;
use mosey_model::record::Outcome;
use mosey_scheduler::jobs::filter::{Filter, parse_outcome, parse_status};
use regex::Regex;

#[derive(Args)]
#[command(next_help_heading = "Filters (each may be repeated)")]
pub(crate) struct FilterArgs {
    /// How the URL ended
    #[arg(long, value_delimiter = ',', value_parser = outcome())]
    outcome: Vec<Outcome>,
    /// Such as 200 or 4xx
    #[arg(long, value_delimiter = ',', value_parser = parse_status)]
    status: Vec<(u16, u16)>,
    /// The URL is on this domain, or on a subdomain of it
    #[arg(long, value_delimiter = ',')]
    domain: Vec<Domain>,
    /// Only what failed, or has a status of 400 or more
    #[arg(long)]
    broken: bool,
    /// Matched anywhere in the URL
    #[arg(long, value_name = "REGEX")]
    url: Vec<Regex>,
}

fn outcome() -> impl TypedValueParser<Value = Outcome> {
    PossibleValuesParser::new(Outcome::ALL.map(Outcome::name)).try_map(|name| parse_outcome(&name))
}

impl FilterArgs {
    pub(crate) fn are_given(&self) -> bool {
        self.broken || [self.outcome.len(), self.status.len(), self.domain.len(), self.url.len()] != [0; 4]
    }
}

impl From<FilterArgs> for Filter {
    fn from(FilterArgs { outcome, status, domain, broken, url }: FilterArgs) -> Self {
        Self { outcome, status, domain, url, broken }
    }
}
