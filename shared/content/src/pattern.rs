//! The crate's own regular expressions.

use std::str::FromStr;

/// For text or for bytes.
pub(crate) fn pattern<R: FromStr<Err = regex::Error>>(constant: &str) -> R {
    constant.parse().expect("the pattern is a constant")
}
