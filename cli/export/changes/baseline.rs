//! What is known of each URL after a series of jobs. It lies in a temporary database, and not in memory.

use anyhow::Result;
use mosey_shared::job::JobSpec;
use mosey_shared::record::Record;
use mosey_shared::task::Role;
use rusqlite::{Connection, OptionalExtension};

use super::evidence::{Gaps, Observation, Uncompared};
use super::ground;
use crate::export::extent::Extent;

const SCHEMA: &str = "
    CREATE TABLE urls (
        url TEXT UNIQUE,
        job INTEGER,     -- the number of the last job that had it
        is_seed INTEGER,
        page TEXT,       -- its last good record, unless it has gone since
        latest TEXT      -- its last record, if that is another one
    );
    -- The URLs that gave a job entries or sitemaps.
    CREATE TABLE listings (job INTEGER, url TEXT, PRIMARY KEY (job, url)) WITHOUT ROWID;
    BEGIN";

pub(super) struct Baseline {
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
        let database = Connection::open("")?;
        database.execute_batch(SCHEMA)?;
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
                "INSERT INTO urls VALUES (?1, ?2, ?3, ?4, ?5)
                 ON CONFLICT (url) DO UPDATE SET job = ?2, is_seed = ?3, page = ?4, latest = ?5",
            )?
            .execute((&record.url, self.job, is_given_seed(record), new_page, new_latest))?;
        if let (Role::Listed | Role::Sitemap, Some(referrer)) = (record.role, &record.referrer) {
            let mut insert = self.database.prepare_cached("INSERT OR IGNORE INTO listings VALUES (?, ?)")?;
            insert.execute((self.job, referrer))?;
        }
        Ok(page)
    }

    fn earlier(&self, line: &str) -> Result<Observation> {
        Ok(Observation::new(serde_json::from_str(line)?, line, self.previous_spec.as_ref()))
    }

    /// Forgets the URLs that the job lacks, unless it may just have missed them.
    pub(super) fn end_job(&mut self, extent: Extent) -> Result<()> {
        if self.is_whole(extent) {
            // A seed cannot be missed: it was taken off the list.
            let forget = if self.has_gaps()? {
                "DELETE FROM urls WHERE job < ? AND is_seed"
            } else {
                "DELETE FROM urls WHERE job < ?"
            };
            self.database.execute(forget, [self.job])?;
        }
        Ok(())
    }

    fn is_whole(&self, extent: Extent) -> bool {
        extent == Extent::Whole && self.spec.as_ref().is_some_and(|spec| spec.incremental.is_none())
    }

    fn has_gaps(&self) -> Result<bool> {
        // A seed or a sitemap that lists nothing any more has likely sent a notice or an empty file.
        let mut silent = self.database.prepare_cached(
            "SELECT DISTINCT page FROM listings JOIN urls USING (url)
             WHERE urls.job = ?1 AND page NOT NULL AND url NOT IN (SELECT url FROM listings WHERE job = ?1)",
        )?;
        for line in silent.query_map([self.job], |row| row.get::<_, String>(0))? {
            if self.earlier(&line?)?.may_be_listing() {
                return Ok(true);
            }
        }
        Ok(self.gaps.pages)
    }

    /// Why it proves nothing that the job lacks a page. `None` if it proves that nothing leads there.
    pub(super) fn doubt_about_absence(&self, extent: Extent) -> Result<Option<Uncompared>> {
        if !self.is_whole(extent) || self.has_gaps()? {
            return Ok(Some(Uncompared::JobHasGaps));
        }
        let has_same_options = self.spec.as_ref().map(ground) == self.previous_spec.as_ref().map(ground);
        // Credentials are not kept, so they may have been another account's.
        let has_credentials = self.spec.as_ref().is_some_and(JobSpec::has_credentials);
        let lacks_a_seed =
            self.database.prepare("SELECT 1 FROM urls WHERE job < ? AND is_seed")?.exists([self.job])?;
        Ok((!has_same_options || has_credentials || lacks_a_seed).then_some(Uncompared::OtherGround))
    }

    /// The same for one page: more can lead to an asset than to any other URL.
    pub(super) fn doubt_about(&self, absent: &Record) -> Option<Uncompared> {
        (absent.role == Role::Asset && self.gaps.assets).then_some(Uncompared::JobHasGaps)
    }

    /// The next page that the job has no record of.
    pub(super) fn next_absent(&mut self) -> Result<Option<Record>> {
        let mut next = self.database.prepare_cached(
            "SELECT rowid, page FROM urls WHERE rowid > ? AND job < ? AND page NOT NULL ORDER BY rowid LIMIT 1",
        )?;
        let row =
            next.query_row((self.last_absent, self.job), |row| Ok((row.get(0)?, row.get::<_, String>(1)?)));
        let Some((number, line)) = row.optional()? else { return Ok(None) };
        self.last_absent = number;
        Ok(Some(serde_json::from_str(&line)?))
    }
}

/// The target of a seed's redirect has that role too.
pub(super) fn is_given_seed(record: &Record) -> bool {
    record.role == Role::Seed && record.referrer.is_none()
}
