//! Tables for what an export must remember, which may be more than fits in memory.

use rusqlite::{Connection, Result};

/// A database in a temporary file, which goes when it is dropped. It never commits, since that is slow.
pub(super) fn database(schema: &str) -> Result<Connection> {
    let database = Connection::open("")?;
    database.execute_batch(&format!("{schema}\n; BEGIN"))?;
    Ok(database)
}
