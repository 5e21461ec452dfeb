//! Rows that are matched by a key, on whatever page they stand. They lie in a temporary database, and not in memory.

use anyhow::Result;
use mosey_model::task::{Meta, Role};
use rusqlite::{Connection, OptionalExtension};
use serde_json::Value;

use crate::export::required::is_blank;
use crate::export::scratch;
use crate::rows::{Change, Lack, Row};
use crate::words;

const SCHEMA: &str = "
    CREATE TABLE rows (
        key TEXT UNIQUE,
        fields TEXT,
        page INTEGER,      -- where it last stood
        job INTEGER,       -- the number of the last job that had it
        spared_by INTEGER  -- that of the last job that could not read that page
    );
    CREATE INDEX rows_by_page ON rows (page);
    CREATE TABLE pages (url TEXT UNIQUE, record TEXT, job INTEGER); -- each as it last had rows
";

pub(super) struct KeyedRows {
    database: Connection,
    /// With none, all of a row's fields are its key.
    key: Option<String>,
    job: u32,
    /// The page whose rows are coming, and its number.
    page: Option<(String, i64)>,
    /// Of this job's rows.
    keyed: u64,
    unkeyed: u64,
    at_odds: u64,
    /// This job's pages that the site was not asked for again.
    pub same_copies: u64,
    last_absent: i64,
}

impl KeyedRows {
    pub(super) fn new(key: Option<String>) -> Result<Self> {
        let database = scratch::database(SCHEMA)?;
        Ok(Self {
            database,
            key,
            job: 0,
            page: None,
            keyed: 0,
            unkeyed: 0,
            at_odds: 0,
            same_copies: 0,
            last_absent: 0,
        })
    }

    pub(super) fn begin_job(&mut self) {
        self.job += 1;
        self.page = None;
        (self.keyed, self.unkeyed, self.at_odds, self.same_copies) = (0, 0, 0, 0);
    }

    pub(super) fn is_empty(&self) -> Result<bool> {
        Ok(!self.database.prepare("SELECT 1 FROM rows")?.exists([])?)
    }

    /// Spares the rows of a page that gives none with a key, unless a listing may just have grown shorter.
    pub(super) fn meet_page(&self, page: &Row) -> Result<()> {
        let may_be_past_the_end = page.record.role == Role::Next && matches!(page.lack, Some(Lack::Rows));
        let rows = page.matches.as_deref().unwrap_or(std::slice::from_ref(&page.fields));
        if may_be_past_the_end || rows.iter().any(|fields| self.has_key(fields)) {
            return Ok(());
        }
        self.spare(&page.record.url)
    }

    fn has_key(&self, fields: &Meta) -> bool {
        match &self.key {
            Some(name) => fields.get(name).is_some_and(|key| !is_blank(key)),
            None => !fields.values().all(is_blank),
        }
    }

    /// Takes in a row, and gives it its `change` if it is one.
    pub(super) fn meet(&mut self, row: &mut Row) -> Result<()> {
        (row.change, row.previous) = (None, Meta::new());
        if !self.has_key(&row.fields) {
            self.unkeyed += 1;
            return Ok(());
        }
        let fields = serde_json::to_string(&row.fields)?;
        let key = self.key.as_ref().map_or_else(|| fields.clone(), |name| row.fields[name].to_string());
        self.keyed += 1;
        let page = self.number_of_page(row)?;
        let mut find = self.database.prepare_cached("SELECT fields, job FROM rows WHERE key = ?")?;
        match find.query_row([&key], |found| <(String, u32)>::try_from(found)).optional()? {
            Some((first, job)) if job == self.job => {
                self.at_odds += u64::from(first != fields);
                return Ok(());
            }
            Some((before, _)) if before == fields => {}
            Some((before, _)) => {
                (row.change, row.previous) = (Some(Change::Changed), serde_json::from_str(&before)?)
            }
            None => row.change = Some(Change::New),
        }
        let put = "INSERT INTO rows VALUES (?1, ?2, ?3, ?4, 0) ON CONFLICT (key) DO UPDATE SET fields = ?2, page = ?3, job = ?4";
        self.database.prepare_cached(put)?.execute((key, fields, page, self.job))?;
        Ok(())
    }

    fn number_of_page(&mut self, Row { record, .. }: &Row) -> Result<i64> {
        if let Some((_, number)) = self.page.as_ref().filter(|(url, _)| *url == record.url) {
            return Ok(*number);
        }
        let put = "INSERT INTO pages VALUES (?1, ?2, ?3) ON CONFLICT (url) DO UPDATE SET record = ?2, job = ?3 RETURNING rowid";
        let page = (&record.url, serde_json::to_string(record)?, self.job);
        let number = self.database.prepare_cached(put)?.query_row(page, |row| row.get(0))?;
        Ok(self.page.insert((record.url.clone(), number)).1)
    }

    /// This job says nothing of the rows that stood on that page.
    pub(super) fn spare(&self, url: &str) -> Result<()> {
        let spare = "UPDATE rows SET spared_by = ? WHERE page = (SELECT rowid FROM pages WHERE url = ?)";
        self.database.prepare_cached(spare)?.execute((self.job, url))?;
        Ok(())
    }

    pub(super) fn has_rows(&self, url: &str) -> Result<bool> {
        Ok(self
            .database
            .prepare_cached("SELECT 1 FROM pages WHERE url = ? AND job = ?")?
            .exists((url, self.job))?)
    }

    /// After a redesign a selector finds nothing, which is not to say that everything has gone.
    pub(super) fn were_found(&self) -> bool {
        self.keyed > self.unkeyed
    }

    pub(super) fn forget_absent(&self) -> Result<()> {
        self.database.execute("DELETE FROM rows WHERE job < ?1 AND spared_by < ?1", [self.job])?;
        Ok(())
    }

    /// The next row that this job lacks, as a removed one, and whether it was spared.
    pub(super) fn next_absent(&mut self) -> Result<Option<(Row, bool)>> {
        let mut next = self.database.prepare_cached(
            "SELECT rows.rowid, fields, record, spared_by = ?2 FROM rows JOIN pages ON pages.rowid = page
             WHERE rows.rowid > ?1 AND rows.job < ?2 ORDER BY rows.rowid LIMIT 1",
        )?;
        let found =
            next.query_row((self.last_absent, self.job), |row| <(i64, String, String, bool)>::try_from(row));
        let Some((number, fields, record, was_spared)) = found.optional()? else { return Ok(None) };
        self.last_absent = number;
        let previous: Meta = serde_json::from_str(&fields)?;
        let kept = |(name, value): (&String, &Value)| {
            (
                name.clone(),
                if self.key.as_ref().is_none_or(|key| key == name) { value.clone() } else { Value::Null },
            )
        };
        let fields = previous.iter().map(kept).collect();
        Ok(Some((Row::removed(serde_json::from_str(&record)?, fields, previous), was_spared)))
    }

    pub(super) fn notes(&self) -> impl Iterator<Item = String> + use<> {
        let key = self.key.as_ref().map_or("field".into(), |name| format!("`{name}`"));
        let unkeyed =
            format!("{} had no {key}, and could not be compared.", words::count(self.unkeyed, "row"));
        let at_odds = format!(
            "{} had the {key} of an earlier one, and other values. The first counts.",
            words::count(self.at_odds, "row")
        );
        let same = format!(
            "The site was not asked again for {}: crawl with --max-age 0s.",
            words::count(self.same_copies, "page")
        );
        [(self.unkeyed, unkeyed), (self.at_odds, at_odds), (self.same_copies, same)]
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(_, note)| note)
    }
}
