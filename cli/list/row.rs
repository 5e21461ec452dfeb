//! A row of a list, and what the user has said of its form.

use std::io;

use mosey_model::task::Meta;
use url::Url;

use super::address::{parse_url, shown};

pub(crate) struct ListRow {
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

/// Stands in a line for bytes that are not UTF-8. UTF-16 without its BOM has it of itself.
pub(super) const NOT_UTF_8: &str = "\0";

pub(super) fn check_encoding(text: &str) -> Result<(), String> {
    if text.contains(NOT_UTF_8) {
        return Err("it is not UTF-8: save the file as UTF-8, which a spreadsheet calls CSV UTF-8".into());
    }
    Ok(())
}

pub(super) fn row_of(url: &str, meta: Meta) -> Result<ListRow, String> {
    check_encoding(url)?;
    let url = parse_url(url).map_err(|why| format!("{}: {why}", shown(url)))?;
    Ok(ListRow { url, meta: Some(meta).filter(|meta| !meta.is_empty()) })
}

pub(super) fn refusal(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, why.into())
}
