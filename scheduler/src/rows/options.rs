//! What a reader asks of a job's records.

use mosey_content::document::BodyForm;
use mosey_content::fields::{Extraction, Field};
use mosey_content::selection::{Main, Selection};
use mosey_model::Domain;
use mosey_model::record::{Outcome, Record};
use regex::Regex;

#[derive(Clone, Default)]
pub struct RowOptions {
    pub body: Option<BodyForm>,
    pub selection: Selection,
    pub extraction: Extraction,
    /// The rows are of links, and `filter` is for their targets.
    pub with_links: bool,
    /// Pages that are unchanged are read all the same.
    pub reads_all: bool,
    pub filter: Filter,
    /// Leaves out the pages that a search engine would.
    pub indexable: bool,
    /// For the front matter of a Markdown file.
    pub with_metadata: bool,
    /// The output has the replies as they were sent.
    pub with_replies: bool,
}

/// A record must match one item of each list that has any.
#[derive(Clone, Default)]
pub struct Filter {
    pub outcome: Vec<Outcome>,
    /// Each from its lowest to its highest.
    pub status: Vec<(u16, u16)>,
    pub domain: Vec<Domain>,
    pub url: Vec<Regex>,
    /// It failed, or has a status of 400 or more.
    pub broken: bool,
}

impl RowOptions {
    pub(crate) fn has_fields(&self) -> bool {
        !self.extraction.fields.is_empty()
    }

    pub(crate) fn reads_pages(&self) -> bool {
        self.body.is_some() || self.has_fields() || self.indexable || self.with_links
    }

    pub(super) fn shows_text(&self) -> bool {
        matches!(self.body, Some(BodyForm::Text | BodyForm::Markdown))
    }

    pub(super) fn reads_pdfs(&self) -> bool {
        self.shows_text() || self.extraction.fields.iter().any(Field::is_of_page)
    }

    /// `is_comparison` is for an export of changes, which compares the main content even if it shows none.
    pub(crate) fn check(&self, is_comparison: bool) -> Result<(), String> {
        let Selection { main, remove, no_links } = &self.selection;
        let has_selection = !matches!(main, Main::Found) || !remove.is_empty() || *no_links;
        let compares_text = is_comparison && self.body.is_none() && !self.has_fields();
        self.extraction.check()?;
        if has_selection && !self.shows_text() && !compares_text {
            Err("`main`, `remove`, `whole-page` and `no-links` shape a body of `text` or `markdown`: ask for one".into())
        } else if self.extraction.each.is_some() && self.body.is_some() {
            Err("`each` gives rows of fields, which have no `body`".into())
        } else if self.with_links && (self.body.is_some() || self.has_fields() || is_comparison) {
            Err("`links` has columns of its own, and does not go with `body`, `field` or `changed-since`"
                .into())
        } else {
            Ok(())
        }
    }
}

impl Filter {
    /// And not only URLs.
    pub(crate) fn names_answers(&self) -> bool {
        !self.outcome.is_empty() || !self.status.is_empty() || self.broken
    }

    pub(crate) fn passes(&self, record: &Record) -> bool {
        self.passes_url(&record.url, &record.domain)
            && self.passes_answer(Some(record.outcome), record.status)
    }

    pub(crate) fn passes_url(&self, url: &str, domain: &Domain) -> bool {
        allows(&self.domain, |wanted| wanted == domain) && allows(&self.url, |pattern| pattern.is_match(url))
    }

    /// A URL that was not asked for has no outcome.
    pub(crate) fn passes_answer(&self, outcome: Option<Outcome>, status: Option<u16>) -> bool {
        allows(&self.outcome, |wanted| Some(*wanted) == outcome)
            && allows(&self.status, |(from, to)| status.is_some_and(|status| (*from..=*to).contains(&status)))
            && (!self.broken || outcome == Some(Outcome::Failed) || status >= Some(400))
    }
}

fn allows<T>(wanted: &[T], fits: impl Fn(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(fits)
}

pub fn parse_outcome(text: &str) -> Result<Outcome, &'static str> {
    let named = Outcome::ALL.into_iter().find(|outcome| outcome.name() == text);
    named.ok_or("expected fetched, unchanged, cached, skipped or failed")
}

/// The lowest and the highest that it means.
pub fn parse_status(text: &str) -> Result<(u16, u16), &'static str> {
    let bound =
        |digit| text.replace(['x', 'X'], digit).parse().ok().filter(|status| (100..1000).contains(status));
    bound("0").zip(bound("9")).ok_or("expected a status such as 200, or a class such as 4xx")
}
