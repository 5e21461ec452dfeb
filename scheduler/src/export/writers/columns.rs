//! The columns of a table.

use anyhow::Result;
use indexmap::IndexSet;
use mosey_content::document::BodyForm;
use mosey_content::fields::Field;
use serde_json::Value;

use crate::export::options::ExportOptions;
use crate::jobs::records::RecordReader;

const OF_RECORDS: &str = "title outcome status reason detail location content_type size digest fetched_at duration_ms \
                          attempts domain depth role referrer redacted trace_id partial address";
const OF_LINKS: &str = "source target text rel outcome status final_url final_status reason";
const MOST_META_COLUMNS: usize = 200;

pub(super) struct Column {
    pub heading: String,
    /// The member of a row that it shows, and the one inside that.
    member: &'static str,
    inner: Option<String>,
    /// What it has whatever the rows are, so that one night's table is like another's.
    pub kind: Option<Kind>,
    pub is_list: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Flag,
    Whole,
    Fraction,
    Time,
    Text,
}

impl Column {
    fn of(member: &'static str) -> Self {
        let kind = match member {
            "status" | "final_status" | "size" | "duration_ms" | "attempts" | "depth" => Kind::Whole,
            "redacted" => Kind::Flag,
            "fetched_at" => Kind::Time,
            _ => Kind::Text,
        };
        Self { heading: member.into(), member, inner: None, kind: Some(kind), is_list: false }
    }

    fn inside(member: &'static str, name: &str) -> Self {
        Self {
            heading: format!("{member}.{name}"),
            member,
            inner: Some(name.into()),
            kind: None,
            is_list: false,
        }
    }

    fn of_field(member: &'static str, field: &Field) -> Self {
        Self {
            kind: field.is_number().then_some(Kind::Fraction),
            is_list: field.is_list(),
            ..Self::inside(member, &field.name)
        }
    }

    pub(super) fn cell<'a>(&self, row: &'a Value) -> &'a Value {
        self.inner.as_ref().map_or(&row[self.member], |name| &row[self.member][name])
    }
}

/// What the user asked for comes first.
pub(super) async fn of(records: &RecordReader<'_>, args: &ExportOptions) -> Result<Vec<Column>> {
    if args.rows.with_links {
        return Ok(OF_LINKS.split_whitespace().map(Column::of).collect());
    }
    let mut columns = vec![Column::of("url")];
    columns.extend(args.changed_since.as_ref().map(|_| Column::of("change")));
    for field in &args.rows.extraction.fields {
        let mut own = OF_RECORDS.split_whitespace().chain(["url", "change", "body", "meta"]);
        let mut column = Column::of_field("fields", field);
        if !own.any(|own| own == field.name) {
            column.heading.clone_from(&field.name);
        }
        columns.push(column);
        columns.extend(args.changed_since.as_ref().map(|_| Column::of_field("previous", field)));
    }
    match if args.follow { None } else { meta_names(records.clone()).await? } {
        Some(names) => columns.extend(names.iter().map(|name| Column::inside("meta", name))),
        None => columns.push(Column::of("meta")),
    }
    columns.extend(OF_RECORDS.split_whitespace().map(Column::of));
    columns.extend(args.rows.body.map(|_| Column::of("body")));
    columns.extend(args.rows.body.filter(|form| *form == BodyForm::Raw).map(|_| Column::of("body_base64")));
    Ok(columns)
}

/// `None` if they are too many for a column each.
async fn meta_names(mut reader: RecordReader<'_>) -> Result<Option<IndexSet<String>>> {
    let mut names = IndexSet::new();
    while let records @ [_, ..] = &reader.next_records().await?[..] {
        names.extend(records.iter().flat_map(|record| &record.meta).flat_map(|meta| meta.keys().cloned()));
        if names.len() > MOST_META_COLUMNS {
            return Ok(None);
        }
    }
    Ok(Some(names))
}
