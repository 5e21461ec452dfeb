//! What is known of each URL after a series of jobs. It lies in a temporary database, and not in memory.

use anyhow::Result;
use mosey_model::job::JobSpec;
use mosey_model::record::Record;
use mosey_model::task::Role;
use rusqlite::{Connection, OptionalExtension};

use super::evidence::{Gaps, Observation, Uncompared, ground};
use crate::export::completeness::Completeness;
use crate::export::scratch;

const SCHEMA: &str = "
    CREATE TABLE urls (
        url TEXT UNIQUE,
        job INTEGER,     -- the number of the last job that had it
        is_seed INTEGER,
        referrer TEXT,   -- null for an asset
        is_adrift INTEGER, -- it may lie behind a seed that has been dropped since
        page TEXT,       -- its last good record, unless it has gone since
        latest TEXT      -- its last record, if that is another one
    );
";

/// Whether the page at a URL has given rows in the job that is being read.
pub(super) type HasRows<'a> = &'a dyn Fn(&str) -> Result<bool>;

pub(crate) struct Baseline {
    database: Connection,
    /// The number of the job that is being read, from 1.
    job: u32,
    /// Its options, and those of the job before it. Redis may have lost them.
    spec: Option<JobSpec>,
    previous_spec: Option<JobSpec>,
    gaps: Gaps,
    last_absent: i64,
}

impl Baseline {
    pub(super) fn new() -> Result<Self> {
        let database = scratch::database(SCHEMA)?;
        Ok(Self { database, job: 0, spec: None, previous_spec: None, gaps: Gaps::default(), last_absent: 0 })
    }

    pub(super) fn begin_job(&mut self, spec: Option<JobSpec>) {
        self.job += 1;
        self.previous_spec = std::mem::replace(&mut self.spec, spec);
        self.gaps = Gaps::default();
    }

    pub(super) fn spec(&self) -> Option<&JobSpec> {
        self.spec.as_ref()
    }

    /// Takes in a record, which is stored as `line`. Returns the page that its URL had been.
    pub(super) fn meet(&mut self, now: &Observation, line: &str) -> Result<Option<Observation>> {
        let record = &now.record;
        let (page_line, latest_line): (Option<String>, Option<String>) = self
            .database
            .prepare_cached("SELECT page, latest FROM urls WHERE url = ?")?
            .query_row([&record.url], |row| Ok((row.get(0)?, row.get(1)?)))
            .optional()?
            .unwrap_or_default();
        let page = page_line.as_deref().map(|line| self.earlier(line)).transpose()?;
        let latest = latest_line.as_deref().map(|line| self.earlier(line)).transpose()?;
        if let Some(spec) = &self.spec {
            self.gaps.note(now, latest.as_ref().or(page.as_ref()), spec);
        }

        let is_news = page.as_ref().is_none_or(|page| !now.is_no_newer_than(page));
        let is_no_worse = now.has_whole_body() || page.as_ref().is_none_or(|page| !page.has_whole_body());
        let (new_page, new_latest) = if is_news && record.is_page() && is_no_worse {
            (Some(line), None)
        } else if is_news && now.is_gone() {
            (None, Some(line))
        } else {
            (page_line.as_deref(), Some(line))
        };
        self.database
            .prepare_cached(
                "INSERT INTO urls VALUES (?1, ?2, ?3, ?4, 0, ?5, ?6) ON CONFLICT (url)
                 DO UPDATE SET job = ?2, is_seed = ?3, referrer = ?4, is_adrift = 0, page = ?5, latest = ?6",
            )?
            .execute((&record.url, self.job, record.is_given_seed(), led_by(record), new_page, new_latest))?;
        Ok(page)
    }

    fn earlier(&self, line: &str) -> Result<Observation> {
        Ok(Observation::new(serde_json::from_str(line)?, line, self.previous_spec.as_ref()))
    }

    /// Forgets the URLs that the job lacks, unless it may just have missed them.
    pub(super) fn end_job(&mut self, extent: Completeness, has_rows: HasRows<'_>) -> Result<()> {
        if !self.is_whole(extent) {
            return Ok(());
        }
        if !self.has_gaps(has_rows)? {
            self.database.execute("DELETE FROM urls WHERE job < ?", [self.job])?;
        // A seed cannot be missed: it was taken off the list.
        } else if self.database.execute("DELETE FROM urls WHERE job < ? AND is_seed", [self.job])? > 0 {
            self.database.execute("UPDATE urls SET is_adrift = 1 WHERE job < ?", [self.job])?;
        }
        Ok(())
    }

    fn is_whole(&self, extent: Completeness) -> bool {
        extent == Completeness::Whole && self.spec.as_ref().is_some_and(|spec| spec.incremental.is_none())
    }

    /// A seed, a sitemap or a listing's page that leads nowhere any more has likely sent a notice or an empty file,
    /// unless it `has_rows`.
    fn has_gaps(&self, has_rows: HasRows<'_>) -> Result<bool> {
        let mut silent = self.database.prepare_cached(
            "SELECT page FROM urls WHERE job = ?1 AND page NOT NULL AND url IN
             (SELECT referrer FROM urls WHERE job < ?1 EXCEPT SELECT referrer FROM urls WHERE job = ?1)",
        )?;
        for line in silent.query_map([self.job], |row| row.get::<_, String>(0))? {
            let page = self.earlier(&line?)?;
            if page.may_lead_on() && !has_rows(&page.record.url)? {
                return Ok(true);
            }
        }
        Ok(self.gaps.pages)
    }

    /// Why it proves nothing that the job lacks a page. `None` if it proves that nothing leads there.
    pub(super) fn doubt_about_absence(
        &self,
        extent: Completeness,
        has_rows: HasRows<'_>,
    ) -> Result<Option<Uncompared>> {
        if !self.is_whole(extent) || self.has_gaps(has_rows)? {
            return Ok(Some(Uncompared::JobHasGaps));
        }
        let has_same_options = self.spec.as_ref().map(ground) == self.previous_spec.as_ref().map(ground);
        // Credentials are not kept, so they may have been another account's, unless the user gave both jobs one name.
        let name = self.previous_spec.as_ref().and_then(|spec| spec.name.as_ref());
        let has_credentials = self
            .spec
            .as_ref()
            .is_some_and(|spec| spec.has_credentials() && (name.is_none() || spec.name.as_ref() != name));
        let lacks_a_seed =
            self.database.prepare("SELECT 1 FROM urls WHERE job < ? AND is_seed")?.exists([self.job])?;
        Ok((!has_same_options || has_credentials || lacks_a_seed).then_some(Uncompared::OtherGround))
    }

    /// The next page that the job has no record of, and any doubt about the absence of that one.
    pub(super) fn next_absent(&mut self) -> Result<Option<(Record, Option<Uncompared>)>> {
        let mut next = self.database.prepare_cached(
            "SELECT rowid, page, is_adrift FROM urls WHERE rowid > ? AND job < ? AND page NOT NULL
             ORDER BY rowid LIMIT 1",
        )?;
        let row = next.query_row((self.last_absent, self.job), |row| row.try_into());
        let Some((number, line, is_adrift)): Option<(i64, String, bool)> = row.optional()? else {
            return Ok(None);
        };
        self.last_absent = number;
        let page: Record = serde_json::from_str(&line)?;
        // More can lead to an asset than to any other URL.
        let may_be_missed = page.role == Role::Asset && self.gaps.assets;
        let doubt =
            is_adrift.then_some(Uncompared::OtherGround).or(may_be_missed.then_some(Uncompared::JobHasGaps));
        Ok(Some((page, doubt)))
    }
}

/// The URL that led to it, unless it is an asset: a notice in a page's place has a logo too.
pub(super) fn led_by(record: &Record) -> Option<&str> {
    record.referrer.as_deref().filter(|_| !record.role.is_aside())
}
