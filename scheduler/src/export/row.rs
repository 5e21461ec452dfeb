//! One row of an export.

use mosey_model::record::Record;
use mosey_model::task::Meta;
use serde::Serialize;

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
}
