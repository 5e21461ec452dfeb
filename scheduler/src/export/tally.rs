//! What an export tells its user of the pages that did not give what was asked.

use std::collections::{BTreeSet, HashMap};
use std::mem::{Discriminant, discriminant};

use mosey_model::JobId;

use super::required::is_blank;
use crate::rows::{Lack, Row, RowOptions};
use crate::words;

#[derive(Default)]
pub(super) struct Tally {
    /// The fields that some page had.
    found: BTreeSet<String>,
    pages: u64,
    unstored: u64,
    pub not_indexable: u64,
    pub has_cut_rows: bool,
    /// For each kind, a sentence about the first such page, and how many there were.
    lacks: HashMap<Discriminant<Lack>, (String, u64)>,
}

impl Tally {
    pub(super) fn count_page(&mut self, row: &Row, needs_body: bool) {
        let record = &row.record;
        self.unstored += u64::from(needs_body && record.is_page() && record.warc.is_none());
        self.pages += u64::from(row.was_read);
        self.has_cut_rows |= matches!(row.lack, Some(Lack::AllRows));
        if let Some(lack) = &row.lack {
            let first = || (row.warning().unwrap_or_default(), 0);
            self.lacks.entry(discriminant(lack)).or_insert_with(first).1 += 1;
        }
    }

    pub(super) fn count_fields(&mut self, row: &Row) {
        for (name, value) in &row.fields {
            if !is_blank(value) && !self.found.contains(name) {
                self.found.insert(name.clone());
            }
        }
    }

    pub(super) fn notes(self, options: &RowOptions, job: &JobId) -> Vec<String> {
        let lacks = self.lacks.into_values().map(|(first, count)| match count {
            1 => first,
            _ => format!("{first} The same goes for {}.", words::count(count - 1, "other URL")),
        });
        let mut notes = Vec::from_iter(BTreeSet::from_iter(lacks));
        for field in options
            .extraction
            .fields
            .iter()
            .filter(|field| self.pages > 0 && !self.found.contains(&field.name))
        {
            notes.push(format!(
                "No page has the field `{}`. `mosey cat {job} URL` shows a page as it was stored.",
                field.name
            ));
        }
        if self.unstored > 0 {
            let pages = words::count(self.unstored, "page");
            notes.push(format!("{pages} had no stored body: the site asks for noarchive."));
        }
        if self.not_indexable > 0 {
            let pages = words::count(self.not_indexable, "page");
            notes.push(format!("{pages} left out for noindex, or for a canonical URL that is another page."));
        }
        notes
    }
}
