//! For the OpenAPI document, the shapes of the replies that have rows. A row is `export`'s, and has members
//! that the API never gives.
#![expect(dead_code, reason = "they are only described")]

use mosey_model::record::{Outcome, Reason, Record};
use utoipa::ToSchema;

#[derive(ToSchema)]
pub(super) struct Page {
    #[serde(flatten)]
    record: Record,
    #[schema(format = "uuid")]
    job: String,
    /// If it is text.
    body: Option<String>,
    /// If it is not.
    body_base64: Option<String>,
    #[schema(value_type = Option<Object>)]
    fields: (),
    /// With `each`, the fields of each match.
    #[schema(value_type = Option<Vec<Object>>)]
    rows: (),
    warnings: Option<Vec<String>>,
}

#[derive(ToSchema)]
struct Row {
    #[serde(flatten)]
    record: Record,
    body: Option<String>,
    body_base64: Option<String>,
    #[schema(value_type = Option<Object>)]
    fields: (),
    /// With `changed_since`: `new`, `changed` or `removed`.
    change: Option<String>,
    #[schema(value_type = Option<Object>)]
    previous: (),
}

#[derive(ToSchema)]
struct Link {
    source: String,
    target: String,
    text: String,
    rel: Option<String>,
    outcome: Option<Outcome>,
    status: Option<u16>,
    final_url: Option<String>,
    final_status: Option<u16>,
    reason: Option<Reason>,
}

#[derive(ToSchema)]
#[serde(untagged)]
enum RowOrLink {
    Row(Box<Row>),
    Link(Box<Link>),
}

#[derive(ToSchema)]
pub(super) struct Results {
    /// Each domain's are in the order in which they settled. There may be none, though more follow.
    results: Vec<RowOrLink>,
    /// Null once the job has ended and these are its last.
    next_cursor: Option<String>,
    warnings: Option<Vec<String>>,
}
