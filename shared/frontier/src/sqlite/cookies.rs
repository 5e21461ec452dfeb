//! A job's jar.

use rusqlite::{Result, params};

use super::apply::Apply;
use super::sql::Sql;
use super::state::Tx;
use crate::limits::JAR_BYTES;
use crate::steps::{JarCookie, ReadCookies, SaveCookies};

impl Apply for ReadCookies {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Vec<String>> {
        let sql = "SELECT cookie FROM cookies WHERE job = ? AND domain = ? ORDER BY rowid";
        tx.db.column(sql, params![self.job, self.domain])
    }
}

impl Apply for SaveCookies {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<()> {
        let Self { job, domain, cookies } = self;
        if tx.open_job(job)?.is_none() {
            return Ok(());
        }
        for JarCookie { name, cookie } in cookies {
            tx.db.run(
                "INSERT OR REPLACE INTO cookies VALUES (?, ?, ?, ?)",
                params![job, domain, name, cookie],
            )?;
        }
        let sql = "DELETE FROM cookies WHERE rowid IN (SELECT id FROM
                   (SELECT rowid AS id, sum(octet_length(cookie)) OVER (ORDER BY rowid DESC) AS bytes
                    FROM cookies WHERE job = ? AND domain = ?) WHERE bytes > ?)";
        tx.db.run(sql, params![job, domain, JAR_BYTES]).map(drop)
    }
}
