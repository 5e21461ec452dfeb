//! Parquet. A column's type must fit all of its values, so the rows wait in a temporary file until the last has come.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::sync::Arc;

use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{Type, TypePtr};
use serde_json::Value;

use super::columns::{Column, Kind};
use super::stream::Stream;

/// Of a group of rows as JSON. It takes several times as much in memory.
const BYTES_OF_A_GROUP: usize = 8 << 20;
/// A larger whole number does not survive in a column of fractions.
const LARGEST_EXACT: u64 = 1 << 53;

pub(super) struct Parquet {
    stream: Stream,
    columns: Vec<(Column, Seen)>,
    waiting: BufWriter<File>,
}

/// The values that a column has had.
#[derive(Clone, Copy, Default)]
struct Seen {
    kind: Option<Kind>,
    lists: bool,
    others: bool,
    large_numbers: bool,
}

impl Seen {
    fn add(&mut self, cell: &Value) {
        match cell {
            Value::Null => {}
            Value::Array(items) => {
                self.lists = true;
                items.iter().for_each(|item| self.add_item(item));
            }
            item => {
                self.others = true;
                self.add_item(item);
            }
        }
    }

    fn add_item(&mut self, item: &Value) {
        self.large_numbers |= item.as_i64().is_some_and(|whole| whole.unsigned_abs() > LARGEST_EXACT);
        let own = match item {
            Value::Null => return,
            Value::Bool(_) => Kind::Flag,
            Value::Number(number) if number.is_i64() => Kind::Whole,
            Value::Number(number) if number.is_f64() => Kind::Fraction,
            _ => Kind::Text,
        };
        self.kind = Some(match (self.kind.unwrap_or(own), own) {
            (before, own) if before == own => own,
            (Kind::Whole | Kind::Fraction, Kind::Whole | Kind::Fraction) => Kind::Fraction,
            _ => Kind::Text,
        });
    }

    /// Its kind, and whether it has lists of that. What fits no other is text, as JSON if it is no string.
    fn shape(self, column: &Column) -> (Kind, bool) {
        match (column.kind.or(self.kind), self.kind) {
            _ if self.lists && self.others => (Kind::Text, false),
            (Some(Kind::Fraction), Some(Kind::Whole)) if self.large_numbers => (Kind::Whole, self.lists),
            (Some(Kind::Fraction), seen) if self.large_numbers || seen == Some(Kind::Text) => {
                (Kind::Text, self.lists)
            }
            (kind, _) => (kind.unwrap_or(Kind::Text), self.lists || column.is_list),
        }
    }
}

impl Parquet {
    pub(super) fn begin(stream: Stream, columns: Vec<Column>) -> io::Result<Self> {
        let columns = columns.into_iter().map(|column| (column, Seen::default())).collect();
        Ok(Self { stream, columns, waiting: BufWriter::new(tempfile::tempfile()?) })
    }

    pub(super) fn write(&mut self, row: &Value) -> io::Result<()> {
        let cells = self.columns.iter_mut().map(|(column, seen)| {
            seen.add(column.cell(row));
            column.cell(row)
        });
        serde_json::to_writer(&mut self.waiting, &Vec::from_iter(cells))?;
        writeln!(self.waiting)
    }

    pub(super) fn finish(self) -> io::Result<()> {
        let mut waiting = self.waiting.into_inner()?;
        waiting.rewind()?;
        let shapes: Vec<_> = self.columns.iter().map(|(column, seen)| seen.shape(column)).collect();
        let fields =
            self.columns.iter().zip(&shapes).map(|((column, _), shape)| type_of(&column.heading, *shape));
        let schema = Type::group_type_builder("row").with_fields(fields.collect::<Result<_>>()?).build()?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let mut file = SerializedFileWriter::new(self.stream, Arc::new(schema), Arc::new(properties))?;
        let mut lines = BufReader::new(waiting).lines().peekable();
        while lines.peek().is_some() {
            let (mut rows, mut bytes) = (Vec::<Vec<Value>>::new(), 0);
            while let Some(line) = lines.next_if(|_| bytes < BYTES_OF_A_GROUP).transpose()? {
                bytes += line.len();
                rows.push(serde_json::from_str(&line)?);
            }
            let mut group = file.next_row_group()?;
            for (number, (kind, is_list)) in shapes.iter().enumerate() {
                let Some(mut column) = group.next_column()? else { break };
                Levels::of(rows.iter().map(|row| &row[number]), *is_list).write(column.untyped(), *kind)?;
                column.close()?;
            }
            group.close()?;
        }
        file.into_inner()?.finish()
    }
}

fn type_of(name: &str, (kind, is_list): (Kind, bool)) -> Result<TypePtr> {
    let (physical, logical) = match kind {
        Kind::Flag => (Physical::BOOLEAN, None),
        Kind::Whole => (Physical::INT64, None),
        Kind::Fraction => (Physical::DOUBLE, None),
        Kind::Time => (Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MICROS))),
        Kind::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
    };
    let item = Type::primitive_type_builder(if is_list { "element" } else { name }, physical)
        .with_logical_type(logical);
    let item = Arc::new(item.with_repetition(Repetition::OPTIONAL).build()?);
    if !is_list {
        return Ok(item);
    }
    let items = Type::group_type_builder("list")
        .with_repetition(Repetition::REPEATED)
        .with_fields(vec![item])
        .build()?;
    let list = Type::group_type_builder(name)
        .with_repetition(Repetition::OPTIONAL)
        .with_logical_type(Some(LogicalType::List));
    list.with_fields(vec![Arc::new(items)]).build().map(Arc::new)
}

/// A column as Parquet has it: its values, and the numbers that say where nulls and lists are.
#[derive(Default)]
struct Levels<'a> {
    values: Vec<&'a Value>,
    definition: Vec<i16>,
    repetition: Vec<i16>,
}

impl<'a> Levels<'a> {
    fn of(cells: impl Iterator<Item = &'a Value>, is_list: bool) -> Self {
        let mut levels = Self::default();
        for cell in cells {
            match cell.as_array().filter(|_| is_list).map(Vec::as_slice) {
                None => levels.add(cell, 0, 0),
                Some([]) => levels.add(&Value::Null, 1, 0),
                Some(items) => {
                    items.iter().enumerate().for_each(|(at, item)| levels.add(item, 2, i16::from(at > 0)))
                }
            }
        }
        levels
    }

    /// `if_null` is how many of the levels above it are there.
    fn add(&mut self, value: &'a Value, if_null: i16, repetition: i16) {
        self.values.extend(Some(value).filter(|value| !value.is_null()));
        self.definition.push(if_null + i16::from(!value.is_null()));
        self.repetition.push(repetition);
    }

    fn write(&self, column: &mut ColumnWriter<'_>, kind: Kind) -> Result<usize> {
        let (definition, repetition) = (Some(&self.definition[..]), Some(&self.repetition[..]));
        let whole = |value: &Value| match kind {
            Kind::Time => Some(value.as_str()?.parse::<jiff::Timestamp>().ok()?.as_microsecond()),
            _ => value.as_i64(),
        };
        let text = |value: &Value| {
            Some(ByteArray::from(value.as_str().map_or_else(|| value.to_string(), String::from).into_bytes()))
        };
        match column {
            ColumnWriter::BoolColumnWriter(to) => {
                to.write_batch(&self.each(Value::as_bool), definition, repetition)
            }
            ColumnWriter::Int64ColumnWriter(to) => to.write_batch(&self.each(whole), definition, repetition),
            ColumnWriter::DoubleColumnWriter(to) => {
                to.write_batch(&self.each(Value::as_f64), definition, repetition)
            }
            ColumnWriter::ByteArrayColumnWriter(to) => {
                to.write_batch(&self.each(text), definition, repetition)
            }
            _ => unreachable!("`type_of` makes no other"),
        }
    }

    /// The writer refuses a column from which any is missing.
    fn each<T>(&self, convert: impl Fn(&Value) -> Option<T>) -> Vec<T> {
        self.values.iter().filter_map(|value| convert(value)).collect()
    }
}
