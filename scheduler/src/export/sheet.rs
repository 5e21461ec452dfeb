//! CSV that a spreadsheet opens as it is, with no cell that it would run.

use std::io::{self, Write};

use anyhow::Result;
use indexmap::IndexSet;
use mosey_content::document::BodyForm;
use mosey_model::JobId;
use mosey_runtime::Services;
use serde_json::Value;

use super::files::Stream;
use super::options::ExportOptions;
use crate::jobs::records::RecordReader;
use crate::rows::Row;
use crate::words;

const OF_RECORDS: &str = "title outcome status reason detail location content_type size digest fetched_at duration_ms \
                          attempts domain depth role referrer redacted trace_id partial";
/// Excel spills a cell of over 32,767 UTF-16 units into the rows below.
const LONGEST_CELL: usize = 32_000;
const MOST_META_COLUMNS: usize = 200;

/// A heading, and the field and subfield of a row that it shows.
pub(super) struct Column(String, String, Option<String>);

pub(super) struct Sheet {
    writer: csv::Writer<Stream>,
    columns: Vec<Column>,
    cut_cells: u64,
}

impl Sheet {
    /// What the user asked for comes first.
    pub(super) async fn columns(
        services: &Services,
        job: &JobId,
        args: &ExportOptions,
    ) -> Result<Vec<Column>> {
        let plain = |name: &str| Column(name.into(), name.into(), None);
        let mut columns = vec![plain("url")];
        columns.extend(args.changed_since.as_ref().map(|_| plain("change")));
        for name in args.rows.fields.iter().map(|field| &field.name) {
            let is_taken =
                OF_RECORDS.split_whitespace().chain(["url", "change", "body", "meta"]).any(|own| own == name);
            columns.push(Column(
                if is_taken { format!("fields.{name}") } else { name.clone() },
                "fields".into(),
                Some(name.clone()),
            ));
            columns.extend(
                args.changed_since
                    .as_ref()
                    .map(|_| Column(format!("previous.{name}"), "previous".into(), Some(name.clone()))),
            );
        }
        match if args.follow { None } else { meta_names(services, job).await? } {
            Some(names) => columns.extend(
                names.into_iter().map(|name| Column(format!("meta.{name}"), "meta".into(), Some(name))),
            ),
            None => columns.push(plain("meta")),
        }
        columns.extend(OF_RECORDS.split_whitespace().map(plain));
        columns.extend(args.rows.body.map(|_| plain("body")));
        columns.extend(args.rows.body.filter(|form| *form == BodyForm::Raw).map(|_| plain("body_base64")));
        Ok(columns)
    }

    pub(super) fn begin(mut stream: Stream, columns: Vec<Column>) -> io::Result<Self> {
        // Without it Excel reads the file in the machine's old encoding.
        stream.write_all("\u{feff}".as_bytes())?;
        let mut writer = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(stream);
        writer.write_record(columns.iter().map(|Column(heading, ..)| inert(heading))).map_err(plain_error)?;
        Ok(Self { writer, columns, cut_cells: 0 })
    }

    pub(super) fn write(&mut self, row: &Row) -> io::Result<()> {
        let row = serde_json::to_value(row)?;
        let cells = self.columns.iter().map(|Column(_, field, subfield)| {
            let mut text = match subfield.as_ref().map_or(&row[field], |name| &row[field][name]) {
                Value::Null => String::new(),
                Value::String(text) => inert(text),
                other => inert(&other.to_string()),
            };
            self.cut_cells += u64::from(text.len() > LONGEST_CELL);
            text.truncate(text.floor_char_boundary(LONGEST_CELL));
            text
        });
        self.writer.write_record(cells).map_err(plain_error)
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }

    pub(super) fn note(&self) -> Option<String> {
        let cells = words::count(self.cut_cells, "cell");
        (self.cut_cells > 0)
            .then(|| format!("{cells} cut to what a spreadsheet holds. JSON Lines has them whole."))
    }
}

/// So that a closed pipe is known for what it is.
fn plain_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

/// `None` if they are too many for a column each.
async fn meta_names(services: &Services, job: &JobId) -> Result<Option<IndexSet<String>>> {
    let mut reader = RecordReader::open(services, job.clone()).await?;
    let mut names = IndexSet::new();
    while let records @ [_, ..] = &reader.next_records().await?[..] {
        names.extend(records.iter().flat_map(|record| &record.meta).flat_map(|meta| meta.keys().cloned()));
        if names.len() > MOST_META_COLUMNS {
            return Ok(None);
        }
    }
    Ok(Some(names))
}

/// A leading apostrophe makes a spreadsheet take the rest as text. One that splits at semicolons or tabs
/// would start a cell after each of those too, and after a line break.
fn inert(text: &str) -> String {
    let is_number = |text: &str| text[1..].bytes().all(|byte| byte.is_ascii_digit() || b".,".contains(&byte));
    let is_formula = |part: &str| {
        let part = part.trim_start_matches(|c: char| c.is_whitespace() || c.is_control() || c == '"');
        part.starts_with(['=', '@', '＝', '＋', '－', '＠'])
            || (part.starts_with(['+', '-']) && !is_number(part.trim_end()))
    };
    text.split_inclusive([';', '\t', '\n', '\r'])
        .flat_map(|part| [if is_formula(part) { "'" } else { "" }, part])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_formula_becomes_text_and_a_number_stays_one() {
        for formula in ["=1+1", " @SUM(A1)", "-1+cmd|x", "+A1"] {
            assert_eq!(inert(formula), format!("'{formula}"));
        }
        assert_eq!(inert("a;=1\n=2"), "a;'=1\n'=2");
        for plain in ["-9.50", "a=b", "", "-"] {
            assert_eq!(inert(plain), plain);
        }
    }
}
