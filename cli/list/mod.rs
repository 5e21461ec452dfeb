//! Reads a list of seeds: text, CSV, TSV or JSON Lines, gzipped or not.
//!
//! - `lines`: bytes become numbered lines.
//! - `layout`: what the first of them say of the file's form.
//! - `table`, `address`: a line becomes cells, and a cell a URL.
//! - `repeats`: the rows whose URL an earlier row has.

mod address;
mod layout;
mod lines;
mod repeats;
mod table;
#[cfg(test)]
mod tests;

use std::io::{self, Read};

use mosey_shared::task::Meta;
use serde_json::Value;
use url::Url;

pub(crate) use self::address::{parse_url, shown, url_to_look_for};
use self::layout::Layout;
use self::lines::{LONGEST_LINE, Lines};
pub(crate) use self::repeats::{Repeats, RowLog};

/// A record wraps `meta`, and JSON readers refuse what is nested too deep.
const DEEPEST_META: usize = 32;

pub(crate) struct Row {
    pub url: Url,
    pub meta: Option<Meta>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Hints<'a> {
    /// Its ending settles what the content leaves open.
    pub file_name: &'a str,
    /// `--column`: a name, or a number from 1.
    pub column: Option<&'a str>,
}

/// Calls `take` with each row's line number and its URL or fault, until it returns false. A file whose
/// form is ambiguous or unknown is `InvalidInput`.
pub(crate) fn read(
    from: impl Read,
    hints: Hints<'_>,
    mut take: impl FnMut(u64, Result<Row, String>) -> bool,
) -> io::Result<()> {
    let mut lines = Lines::open(from)?;
    let layout = layout::find(&mut lines, hints)?;
    while let Some(line) = lines.next()? {
        let (number, text) = (line.number, line.text.trim());
        let row = match &layout {
            _ if text.is_empty() => None,
            _ if line.text.len() >= LONGEST_LINE => Some(Err("it is longer than 64 KiB".into())),
            Layout::Table(table) => table.row(line, &mut lines)?,
            _ if text.starts_with('#') => None,
            Layout::Text => Some(row_of(address::unquoted(text), Meta::new())),
            Layout::JsonLines => Some(json_row(text, hints.column)),
        };
        if row.is_some_and(|row| !take(number, row)) {
            break;
        }
    }
    Ok(())
}

fn row_of(url: &str, meta: Meta) -> Result<Row, String> {
    if url.contains(['\0', char::REPLACEMENT_CHARACTER]) {
        return Err("it is not UTF-8: save the file as UTF-8".into());
    }
    let url = parse_url(url).map_err(|why| format!("{}: {why}", shown(url)))?;
    Ok(Row { url, meta: Some(meta).filter(|meta| !meta.is_empty()) })
}

fn json_row(text: &str, column: Option<&str>) -> Result<Row, String> {
    if let Ok(url) = serde_json::from_str::<String>(text) {
        return row_of(&url, Meta::new());
    }
    let mut fields: Meta = serde_json::from_str(text)
        .map_err(|error| format!("it is not a JSON object (column {})", error.column()))?;
    if fields.values().any(|value| nesting(value) > DEEPEST_META) {
        return Err(format!("a field is nested more than {DEEPEST_META} deep"));
    }
    let wanted = column.unwrap_or("url");
    let mut with_url = (0..fields.len())
        .filter(|at| column.is_none() && fields[*at].as_str().is_some_and(address::is_whole_url));
    let only = with_url.next().filter(|_| with_url.next().is_none());
    let at = fields.keys().position(|name| name.eq_ignore_ascii_case(wanted)).or(only);
    match at.and_then(|at| fields.shift_remove_index(at)) {
        Some((_, Value::String(url))) => row_of(url.trim(), fields),
        _ => Err(format!("it has no text in a field {wanted:?}: name the field with --column")),
    }
}

fn nesting(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(nesting).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(nesting).max().unwrap_or(0),
        _ => 0,
    }
}

fn refusal(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, why.into())
}
