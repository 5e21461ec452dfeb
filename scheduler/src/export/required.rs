//! `--require`: whether most rows have a field.

use serde_json::Value;

use crate::rows::Row;
use crate::words;

pub(super) struct Required {
    /// Each name, and how many rows lack it.
    fields: Vec<(String, u64)>,
    rows: u64,
}

pub(super) fn is_blank(value: &Value) -> bool {
    match value {
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.is_empty(),
        other => other.is_null(),
    }
}

impl Required {
    pub(super) fn new(names: &[String]) -> Self {
        Self { fields: names.iter().map(|name| (name.clone(), 0)).collect(), rows: 0 }
    }

    /// Only the rows of pages count.
    pub(super) fn count(&mut self, row: &Row) {
        if row.was_read && row.record.role.has_content() {
            self.rows += 1;
            self.fields
                .iter_mut()
                .for_each(|(name, lacking)| *lacking += u64::from(row.fields.get(name).is_none_or(is_blank)));
        }
    }

    /// A sentence for each field that is missing.
    pub(super) fn failures(&self) -> Vec<String> {
        let failure = |(name, lacking): &(String, u64)| match self.rows {
            0 => Some(format!("The field `{name}` is required, and there is no row at all.")),
            rows if 2 * lacking > rows => Some(format!(
                "The field `{name}` is required, and is missing from {lacking} of {}.",
                words::count(rows, "row")
            )),
            _ => None,
        };
        self.fields.iter().filter_map(failure).collect()
    }
}
