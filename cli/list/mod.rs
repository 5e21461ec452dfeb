//! Reads a list of seeds: text, CSV, TSV or JSON Lines, gzipped or not.
//!
//! - `lines`: bytes become numbered lines.
//! - `layout`: what the first of them say of the file's form.
//! - `table`, `address`: a line becomes cells, and a cell a URL.
//! - `row`, `repeats`: a line's URL and values, and the rows whose URL an earlier row has.
//! - `seed_buffer`: groups the seeds by domain on their way in.

mod address;
mod layout;
mod lines;
mod repeats;
mod row;
mod seed_buffer;
mod table;
#[cfg(test)]
mod tests;

use std::io::{self, Read};

use mosey_model::task::{DEEPEST_META, Meta, nesting};
use serde::Deserialize;
use serde_json::Value;

pub(crate) use self::address::{parse_url, shown, url_to_look_for};
use self::layout::Layout;
use self::lines::{LONGEST_LINE, Lines};
pub(crate) use self::repeats::{Repeats, RowLog};
pub(crate) use self::row::{Hints, ListRow};
use self::row::{check_encoding, row_of};
pub(crate) use self::seed_buffer::{SeedBuffer, Unsorted};

/// Calls `take` with each row's line number and its URL or fault, until it returns false. A file whose
/// form is ambiguous or unknown is `InvalidInput`.
pub(crate) fn read(
    from: impl Read,
    hints: Hints<'_>,
    mut take: impl FnMut(u64, Result<ListRow, String>) -> bool,
) -> io::Result<()> {
    let mut lines = Lines::open(from)?;
    let layout = layout::find(&mut lines, hints)?;
    while let Some(line) = lines.next()? {
        let number = line.number;
        let text = line.text.trim();
        let row = match &layout {
            _ if text.is_empty() => None,
            _ if line.text.len() >= LONGEST_LINE => Some(Err("it is longer than 64 KiB".into())),
            Layout::Table(table) => table.row(line, &mut lines)?,
            _ if text.starts_with('#') => None,
            Layout::Text => Some(row_of(address::unquoted(address::without_comment(text)), Meta::new())),
            Layout::JsonLines => Some(check_encoding(text).and_then(|()| json_row(text, hints.column))),
        };
        if row.is_some_and(|row| !take(number, row)) {
            break;
        }
    }
    Ok(())
}

fn json_row(text: &str, column: Option<&str>) -> Result<ListRow, String> {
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
        Some((_, Value::String(url))) => row_of(url.trim(), meta_of(fields, text)),
        _ => Err(format!("it has no text in a field {wanted:?}: name the field with --column")),
    }
}

/// An object `meta` is the row's, as in a record or a request to the API. Of a record, nothing else is kept.
fn meta_of(mut fields: Meta, line: &str) -> Meta {
    #[derive(Deserialize)]
    struct WithMeta {
        meta: Option<Meta>,
    }
    if !fields.contains_key("meta") {
        return fields;
    }
    // Read again, since a `Value` does not keep the order of its names.
    let Ok(WithMeta { meta }) = serde_json::from_str(line) else { return fields };
    let is_record =
        ["outcome", "attempts", "domain", "referrer"].iter().all(|name| fields.contains_key(*name));
    fields.shift_remove("meta");
    match meta.unwrap_or_default() {
        meta if is_record => meta,
        meta if meta.keys().any(|name| fields.contains_key(name)) => {
            fields.insert("meta".into(), Value::from_iter(meta));
            fields
        }
        meta => meta.into_iter().chain(fields).collect(),
    }
}
