//! CSV that a spreadsheet opens as it is, with no cell that it would run.

use std::io::{self, Write};

use serde_json::Value;

use super::columns::Column;
use super::stream::Stream;
use crate::words;

/// Excel spills a cell of over 32,767 UTF-16 units into the rows below.
const LONGEST_CELL: usize = 32_000;

pub(super) struct Sheet {
    writer: csv::Writer<Stream>,
    columns: Vec<Column>,
    cut_cells: u64,
}

impl Sheet {
    pub(super) fn begin(mut stream: Stream, columns: Vec<Column>) -> io::Result<Self> {
        // Without it Excel reads the file in the machine's old encoding.
        stream.write_all("\u{feff}".as_bytes())?;
        let mut writer = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(stream);
        writer.write_record(columns.iter().map(|column| inert(&column.heading))).map_err(plain_error)?;
        Ok(Self { writer, columns, cut_cells: 0 })
    }

    pub(super) fn write(&mut self, row: &Value) -> io::Result<()> {
        let cells = self.columns.iter().map(|column| {
            let mut text = match column.cell(row) {
                Value::Null => String::new(),
                Value::String(text) => inert(text),
                Value::Number(number) => number.to_string(),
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

    /// Returns a note for people.
    pub(super) fn finish(self) -> io::Result<Option<String>> {
        self.writer.into_inner().map_err(csv::IntoInnerError::into_error)?.finish()?;
        let cells = words::count(self.cut_cells, "cell");
        Ok((self.cut_cells > 0)
            .then(|| format!("{cells} cut to what a spreadsheet holds. JSON Lines has them whole.")))
    }
}

/// So that a closed pipe is known for what it is.
fn plain_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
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
