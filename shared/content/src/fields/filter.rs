//! What is made of a value once it has been found.

use regex::Regex;
use serde_json::Value;

use super::number::{self, Reading};
use crate::document::Document;

#[derive(Clone)]
pub(super) enum Filter {
    Number,
    Url,
    Pattern(Regex),
}

impl Filter {
    /// Null if the value has no such thing in it. A number that can be read in two ways goes to `ambiguous`.
    pub(super) fn apply(&self, value: Value, page: &Document, ambiguous: &mut Option<String>) -> Value {
        let text = match value {
            Value::String(text) => text,
            Value::Number(_) if matches!(self, Self::Number) => return value,
            Value::Number(_) | Value::Bool(_) => value.to_string(),
            Value::Array(items) => {
                return items.into_iter().map(|item| self.apply(item, page, ambiguous)).collect();
            }
            Value::Null | Value::Object(_) => return Value::Null,
        };
        match self {
            Self::Number => match number::read(&text, || page.metadata().language.as_deref()) {
                Reading::Number(number) => number.into(),
                Reading::Ambiguous(written) => {
                    ambiguous.get_or_insert(written);
                    Value::Null
                }
                Reading::Nothing => Value::Null,
            },
            Self::Url if text.trim().is_empty() => Value::Null,
            Self::Url => page.join(&text).map(String::from).into(),
            Self::Pattern(pattern) => {
                let groups = pattern.captures(&text);
                let found =
                    groups.and_then(|groups| groups.iter().skip(1).flatten().next().or(groups.get(0)));
                found.map(|found| found.as_str()).into()
            }
        }
    }
}
