//! The embedded database as SQL.

use rusqlite::Connection;

use crate::contract::bench::Home;
use crate::support::scratch;

fn column(database: &Connection, sql: &str) -> Vec<String> {
    database.prepare(sql).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

pub(super) fn dump(home: &Home) -> String {
    let Home::Sqlite(folder) = home else { panic!("not SQLite") };
    let database = Connection::open(folder.path().join("frontier.sqlite")).unwrap();
    let mut statements =
        column(&database, "SELECT 'PRAGMA user_version = ' || user_version FROM pragma_user_version");
    statements.extend(column(&database, "SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL"));
    for table in column(&database, "SELECT name FROM sqlite_schema WHERE type = 'table'") {
        let values =
            column(&database, &format!("SELECT 'quote(' || name || ')' FROM pragma_table_info('{table}')"));
        let values = values.join(" || ', ' || ");
        statements.extend(column(
            &database,
            &format!("SELECT 'INSERT INTO {table} VALUES (' || {values} || ')' FROM {table} ORDER BY 1"),
        ));
    }
    statements.join(";\n") + ";\n"
}

pub(super) fn load(dump: &str) -> Home {
    let folder = scratch::folder();
    Connection::open(folder.path().join("frontier.sqlite")).unwrap().execute_batch(dump).unwrap();
    Home::Sqlite(folder)
}
