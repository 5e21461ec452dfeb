//! A record, as a reader gets it.

use std::fmt;

use mosey_content::anchors::{self, Anchor};
use mosey_content::document::{BodyForm, Document};
use mosey_content::fields::Extracted;
use mosey_content::metadata::Metadata;
use mosey_content::selection::{Main, Selection};
use mosey_model::record::Record;
use mosey_model::redact;
use mosey_model::task::Meta;
use serde::Serialize;

use super::options::RowOptions;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    New,
    Changed,
    Removed,
}

/// A record, and what the options add to it.
#[derive(Serialize)]
pub(crate) struct Row {
    #[serde(flatten)]
    pub record: Record,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<Change>,
    #[serde(skip_serializing_if = "Meta::is_empty")]
    pub fields: Meta,
    #[serde(skip_serializing_if = "Meta::is_empty")]
    pub previous: Meta,
    /// `Some(None)` is a body that was asked for, and that this record lacks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body_base64: Option<String>,
    /// With `each`, the fields of its matches. They become `fields` in their turn.
    #[serde(skip)]
    pub matches: Option<Vec<Meta>>,
    #[serde(skip)]
    pub anchors: Vec<Anchor>,
    #[serde(skip)]
    pub metadata: Option<Metadata>,
    /// It is a page, and its body was looked into.
    #[serde(skip)]
    pub was_read: bool,
    #[serde(skip)]
    pub lack: Option<Lack>,
}

/// Only a text that is shorter is worth a second look.
const SHORT: usize = 1000;

/// Why a row does not have all that was asked of its page. As text, it follows the page's URL.
pub(crate) enum Lack {
    TooDeep,
    Scripts,
    Match,
    Text,
    UnreadablePdf(String),
    /// So many of so many.
    PdfPages(usize, usize),
    PdfText,
    Json,
    Rows,
    AllRows,
    /// A field's name, and what is written there.
    Number(String, String),
}

impl Lack {
    /// Call it after the page has been read. `text` is its text or Markdown, if one was asked for.
    pub(crate) fn of(page: &Document, selection: &Selection, text: Option<&Option<String>>) -> Option<Self> {
        let lacks_text = text == Some(&None);
        let is_short = text.is_some_and(|text| text.as_ref().is_some_and(|text| text.len() < SHORT));
        match &page.pdf {
            _ if page.was_too_deep() => Some(Self::TooDeep),
            Some(Err(why)) => Some(Self::UnreadablePdf(why.clone())),
            Some(Ok(pdf)) if pdf.unreadable_pages > 0 => {
                Some(Self::PdfPages(pdf.unreadable_pages, pdf.pages))
            }
            Some(Ok(pdf)) => pdf.text.is_empty().then_some(Self::PdfText),
            None if lacks_text && page.is_html() && matches!(selection.main, Main::Matching(_)) => {
                Some(Self::Match)
            }
            None if is_short && page.is_empty_shell() => Some(Self::Scripts),
            None => lacks_text.then_some(Self::Text),
        }
    }

    fn of_fields(page: &Document, options: &RowOptions, extracted: &Extracted) -> Option<Self> {
        match &extracted.ambiguous {
            _ if options.extraction.reads_json() && page.json().is_none() => Some(Self::Json),
            Some((field, number)) => Some(Self::Number(field.clone(), number.clone())),
            None => extracted.rows.is_empty().then_some(Self::Rows),
        }
    }
}

impl fmt::Display for Lack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooDeep => write!(f, "is nested too deeply, or has too many attributes, to be read"),
            Self::Scripts => {
                write!(
                    f,
                    "has scripts and next to no text: unless it was rendered, try the mode `javascript`"
                )
            }
            Self::Match => write!(f, "has nothing that the selector for its main content matches"),
            Self::Text => write!(f, "is not text, HTML or a PDF"),
            Self::UnreadablePdf(why) => write!(f, "is a PDF that cannot be read: {why}"),
            Self::PdfPages(unread, all) => {
                write!(f, "is a PDF of which {unread} of {all} pages cannot be read whole")
            }
            Self::PdfText => write!(f, "is a PDF with no text, as a scan is"),
            Self::Json => write!(f, "is not JSON"),
            Self::Rows => write!(f, "has nothing that `each` matches"),
            Self::AllRows => write!(
                f,
                "has only its first rows: it gives more than 64 MiB of fields, or its JSON-LD is too tangled"
            ),
            Self::Number(field, number) => {
                write!(
                    f,
                    "has `{number}` in `{field}`, which is null: the page does not say which number that is"
                )
            }
        }
    }
}

impl Row {
    /// What it lacks, as a sentence.
    pub(crate) fn warning(&self) -> Option<String> {
        self.lack.as_ref().map(|lack| format!("{} {lack}.", redact::urls(&self.record.url)))
    }

    /// Gives each of the rows that it stands for: itself, or one for each match.
    pub(crate) fn for_each<E>(&mut self, mut take: impl FnMut(&mut Self) -> Result<(), E>) -> Result<(), E> {
        let Some(matches) = self.matches.take() else { return take(self) };
        matches.into_iter().try_for_each(|fields| {
            self.fields = fields;
            take(self)
        })
    }

    pub(crate) fn withhold_content(&mut self) {
        self.matches.iter_mut().for_each(Vec::clear);
        self.body = self.body.take().map(|_| None);
        self.body_base64 = None;
        self.fields.values_mut().for_each(|value| *value = Default::default());
    }

    /// One that stood on this page.
    pub(crate) fn removed(record: Record, fields: Meta, previous: Meta) -> Self {
        Self { fields, previous, ..Self::of(record, Some(Change::Removed), &RowOptions::default(), None) }
    }

    pub(super) fn of(
        mut record: Record,
        change: Option<Change>,
        options: &RowOptions,
        document: Option<&Document>,
    ) -> Self {
        let page = document.filter(|_| record.is_page());
        let is_content = record.role.has_content();
        let has_each = options.extraction.each.is_some();
        let mut extracted =
            options.extraction.read(document.filter(|_| is_content || !has_each), record.is_page());
        let body = options.body.map(|form| document?.as_form(form, &options.selection));
        let is_binary = options.body == Some(BodyForm::Raw) && body == Some(None);
        let body_base64 =
            document.filter(|_| is_binary).map(|document| data_encoding::BASE64.encode(&document.bytes));
        let lack = page.and_then(|page| {
            // First, since only this one makes an export incomplete.
            if extracted.is_cut && is_content {
                return Some(Lack::AllRows);
            }
            Lack::of(page, &options.selection, body.as_ref().filter(|_| options.shows_text()))
                .or_else(|| Lack::of_fields(page, options, &extracted).filter(|_| is_content))
        });
        let fields = if has_each { Meta::new() } else { extracted.rows.pop().unwrap_or_default() };
        if let Some(pdf) = page.filter(|page| page.pdf.is_some()) {
            record.title = record.title.or_else(|| pdf.metadata().title.clone());
        }
        let metadata = page.filter(|page| options.with_metadata && (page.is_html() || page.is_pdf()));
        Self {
            metadata: metadata.map(|page| page.metadata().clone()),
            was_read: page.is_some(),
            matches: has_each.then_some(extracted.rows),
            anchors: page.filter(|_| options.with_links && is_content).map(anchors::of).unwrap_or_default(),
            record,
            change,
            fields,
            previous: Default::default(),
            body,
            body_base64,
            lack,
        }
    }
}

#[cfg(test)]
mod tests {
    use mosey_content::fields::Extraction;
    use mosey_model::Domain;
    use mosey_model::task::Task;

    use super::*;

    #[test]
    fn no_other_lack_hides_that_rows_were_cut() {
        let task = Task::seed("http://a.test/".parse().unwrap());
        let record = Record { status: Some(200), ..Record::of(&task, Domain::of(&task.url)) };
        let html = "<div>".repeat(90) + &"x".repeat(1 << 20);
        let page = Document::new(html.into(), task.url, Some("text/html"));
        let options = RowOptions {
            body: Some(BodyForm::Text),
            selection: Selection {
                main: Main::new(vec![".absent".parse().unwrap()], false),
                ..Selection::default()
            },
            extraction: Extraction { each: None, fields: vec!["x[]=css:div".parse().unwrap()] },
            ..RowOptions::default()
        };

        assert!(matches!(Row::of(record, None, &options, Some(&page)).lack, Some(Lack::AllRows)));
    }
}
