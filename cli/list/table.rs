//! The rows of a CSV or TSV file. A quote that is never closed costs its own row, and no other.

use std::cell::RefCell;
use std::io;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use mosey_model::task::Meta;

use super::address::{is_whole_url, unquoted};
use super::lines::{LONGEST_LINE, Line, Lines};
use super::row::{ListRow, check_encoding, row_of};

const MOST_LINES_IN_A_ROW: usize = 200;

pub(super) struct Table {
    pub splitter: Splitter,
    pub column: usize,
    /// Empty if there is none.
    pub header: Vec<String>,
}

/// A reader takes long to build, and no time to reset.
pub(super) struct Splitter(RefCell<Box<Reader>>);

/// `#` also heads a column of numbers, and starts an item's number and a spreadsheet's error, such as `#N/A` or `#REF!`.
pub(super) fn is_comment(text: &str) -> bool {
    let Some(rest) = text.trim_start().strip_prefix('#') else { return false };
    let Some((cell, _)) = rest.split_once([',', ';', '\t', '|']) else { return !rest.starts_with(is_digit) };
    let is_error = ["N/A", "NV", "N/D"].contains(&cell)
        || (cell.ends_with(['!', '?']) && !cell.contains(|c: char| c.is_lowercase() || c == ' '));
    !(cell.is_empty() || cell.starts_with(is_digit) || is_error)
}

fn is_digit(c: char) -> bool {
    c.is_ascii_digit()
}

impl Splitter {
    pub(super) fn at(delimiter: u8) -> Self {
        Self(RefCell::new(Box::new(ReaderBuilder::new().delimiter(delimiter).build())))
    }

    /// `None` if it ends inside quotes.
    fn split(&self, text: &str) -> Option<Vec<String>> {
        let mut reader = self.0.borrow_mut();
        let text = format!("{text}\n");
        let mut cells = Vec::new();
        let mut rest = text.as_bytes();
        let mut cell = vec![0; text.len()];
        reader.reset();
        while let (ReadFieldResult::Field { record_end }, read, written) = reader.read_field(rest, &mut cell)
        {
            cells.push(String::from_utf8_lossy(&cell[..written]).into());
            rest = &rest[read..];
            if record_end {
                return Some(cells);
            }
        }
        None
    }

    /// The row that starts with `first`. `None` if a quote in it is not closed.
    pub(super) fn cells(&self, first: Line, lines: &mut Lines<'_>) -> io::Result<Option<Vec<String>>> {
        let mut text = first.text;
        let mut more = Vec::new();
        let mut cells = self.split(&text);
        while cells.is_none() && more.len() < MOST_LINES_IN_A_ROW && text.len() < LONGEST_LINE {
            let Some(line) = lines.next()? else { break };
            text.extend(["\n", &line.text]);
            cells = line.text.contains('"').then(|| self.split(&text)).flatten();
            more.push(line);
        }
        // Otherwise it was a later row's opening quote that closed it.
        let is_well_quoted = |cell: &String| {
            !cell.contains('\n') || text.contains(&format!("\"{}\"", cell.replace('"', "\"\"")))
        };
        let cells = cells.filter(|cells| cells.iter().all(is_well_quoted));
        if cells.is_none() {
            lines.put_back(more.into_iter());
        }
        Ok(cells.map(|cells| cells.iter().map(|cell| cell.trim().into()).collect()))
    }
}

impl Table {
    /// `None` for a comment, a blank row, or the header again.
    pub(super) fn row(
        &self,
        line: Line,
        lines: &mut Lines<'_>,
    ) -> io::Result<Option<Result<ListRow, String>>> {
        if is_comment(&line.text) {
            // A tag or a colour, as in `#sale`, looks just like a row that was commented out.
            let cells = self.splitter.split(&line.text).unwrap_or_default();
            let may_be_row = self.column > 0
                && !line.text.trim_start().starts_with("# ")
                && cells.get(self.column).is_some_and(|cell| is_whole_url(cell.trim()));
            return Ok(may_be_row.then(|| {
                Err("its `#` makes it a comment: if it is a row, put quotes around its first cell".into())
            }));
        }
        let Some(cells) = self.splitter.cells(line, lines)? else {
            return Ok(Some(Err("a quote in it is not closed".into())));
        };
        let filled = cells.iter().rposition(|cell| !cell.is_empty());
        let url = cells.get(self.column).filter(|url| !url.is_empty());
        Ok(match (filled, url) {
            (None, _) => None,
            _ if cells == self.header => None,
            (_, None) => Some(Err(format!("it has no URL in column {}", self.column + 1))),
            // The URL itself may be what was cut in two.
            (Some(last), _) if !self.header.is_empty() && last >= self.header.len() => Some(Err(
                "it has more cells than the header: put quotes around a cell that has the separator in it"
                    .into(),
            )),
            (_, Some(url)) => {
                let is_readable = cells.iter().try_for_each(|cell| check_encoding(cell));
                Some(is_readable.and_then(|()| row_of(unquoted(url), self.meta(&cells))))
            }
        })
    }

    fn meta(&self, cells: &[String]) -> Meta {
        let mut meta = Meta::new();
        for (at, cell) in cells.iter().enumerate().filter(|(at, _)| *at != self.column) {
            match self.header.get(at).filter(|name| !name.is_empty() && !meta.contains_key(*name)) {
                Some(name) => meta.insert(name.clone(), cell.as_str().into()),
                None if cell.is_empty() => None,
                None => meta.insert(format!("column {}", at + 1), cell.as_str().into()),
            };
        }
        meta
    }
}
