//! What a reader asks of a job's records.

use mosey_content::document::BodyForm;
use mosey_content::fields::{Extraction, Field};
use mosey_content::selection::{Main, Selection};

use crate::jobs::filter::Filter;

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
