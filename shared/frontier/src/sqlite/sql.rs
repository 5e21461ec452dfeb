//! Shorthands for statements, and values that are stored packed.

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, OptionalExtension, Params, Result, Row, ToSql};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Cached statements in one call each.
pub(super) trait Sql {
    fn run(&self, sql: &str, values: impl Params) -> Result<usize>;
    fn one<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnOnce(&Row<'_>) -> Result<T>,
    ) -> Result<Option<T>>;
    fn all<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>>;

    /// The first column of the first row, unless there is none or it is NULL.
    fn value<T: FromSql>(&self, sql: &str, values: impl Params) -> Result<Option<T>> {
        Ok(self.one(sql, values, |row| row.get(0))?.flatten())
    }

    fn column<T: FromSql>(&self, sql: &str, values: impl Params) -> Result<Vec<T>> {
        self.all(sql, values, |row| row.get(0))
    }

    fn exists(&self, sql: &str, values: impl Params) -> Result<bool> {
        Ok(self.one(sql, values, |_| Ok(()))?.is_some())
    }

    fn count(&self, sql: &str, values: impl Params) -> Result<u64> {
        Ok(self.value::<i64>(sql, values)?.unwrap_or(0).unsigned_abs())
    }
}

impl Sql for Connection {
    fn run(&self, sql: &str, values: impl Params) -> Result<usize> {
        self.prepare_cached(sql)?.execute(values)
    }

    fn one<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnOnce(&Row<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.prepare_cached(sql)?.query_row(values, read).optional()
    }

    fn all<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.prepare_cached(sql)?.query_map(values, read)?.collect()
    }
}

pub(super) struct Packed<T>(pub T);

impl<T: Serialize> ToSql for Packed<T> {
    fn to_sql(&self, to: Assign) -> Result<()> {
        let mut packed = Vec::with_capacity(512);
        rmp_serde::encode::write_named(&mut packed, &self.0)
            .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
        packed.to_sql(to)
    }
}

impl<T: DeserializeOwned> FromSql for Packed<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        rmp_serde::from_slice(value.as_blob()?).map(Self).map_err(FromSqlError::other)
    }
}
