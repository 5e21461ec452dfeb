//! `--changed-since`. The earlier job's records lie in a temporary database, and not in memory.

use anyhow::Result;
use mosey_scheduler::results::{RecordReader, find_job_if_any};
use mosey_shared::job::JobState;
use mosey_shared::record::Record;
use mosey_shared::{JobId, Services};
use rusqlite::{Connection, OptionalExtension};
use serde::Serialize;

use super::args::Body;
use super::document::Document;
use super::fields::{self, Field};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Change {
    New,
    Changed,
    Removed,
}

pub(super) struct Earlier {
    /// `answered` is null until the later job's record is met, and then whether that says what the URL is now.
    database: Connection,
    last_unmet: i64,
    unknown: std::cell::Cell<u64>,
}

fn is_gone(record: &Record) -> bool {
    record.outcome.has_reply() && matches!(record.status, Some(301 | 308 | 404 | 410))
}

/// Whether a URL that the job lacks is one that it had no way to.
pub(super) async fn is_whole(services: &Services, job: &JobId) -> Result<bool> {
    let job = find_job_if_any(services, job).await?.map(|report| report.job);
    Ok(job
        .is_some_and(|job| job.state == JobState::Done && job.stopped_by.is_none() && !job.rules.incremental))
}

/// `before` is the URL's earlier record, if that was a page.
pub(super) async fn judge(
    services: &Services,
    before: Option<&Record>,
    now: &Record,
    fields: &[Field],
) -> Result<Option<Change>> {
    let Some(before) = before else { return Ok(now.is_page().then_some(Change::New)) };
    if !now.is_page() || before.digest == now.digest {
        return Ok(is_gone(now).then_some(Change::Removed));
    }
    let (old, new) = (Document::load(services, before).await?, Document::load(services, now).await?);
    let text = |document: &Option<Document>| document.as_ref()?.as_form(Body::Text);
    let is_same = match fields {
        _ if old.is_none() || new.is_none() => false,
        [] => text(&old).is_some_and(|old| Some(old) == text(&new)),
        _ => fields::extract(fields, old.as_ref()) == fields::extract(fields, new.as_ref()),
    };
    Ok((!is_same).then_some(Change::Changed))
}

impl Earlier {
    pub(super) async fn read(services: &Services, job: &JobId) -> Result<Self> {
        let (mut reader, database) =
            (RecordReader::open(services, job.clone()).await?, Connection::open("")?);
        database.execute_batch(
            "CREATE TABLE urls (url TEXT UNIQUE, referrer TEXT, page TEXT, answered INTEGER); BEGIN",
        )?;
        while let lines @ [_, ..] = &reader.next().await?[..] {
            let mut insert = database.prepare_cached("INSERT OR IGNORE INTO urls VALUES (?, ?, ?, NULL)")?;
            for line in lines {
                let record = reader.parse(line)?;
                insert.execute((&record.url, &record.referrer, record.is_page().then_some(line)))?;
            }
        }
        Ok(Self { database, last_unmet: 0, unknown: 0.into() })
    }

    /// The earlier record of the same URL, if that was a page.
    pub(super) fn meet(&self, now: &Record) -> Result<Option<Record>> {
        let answered = now.is_page() || is_gone(now);
        let mut update =
            self.database.prepare_cached("UPDATE urls SET answered = ? WHERE url = ? RETURNING page")?;
        let page: Option<String> =
            update.query_row((answered, &now.url), |row| row.get(0)).optional()?.flatten();
        self.unknown.update(|count| count + u64::from(page.is_some() && !now.is_page() && !is_gone(now)));
        Ok(page.map(|line| serde_json::from_str(&line)).transpose()?)
    }

    /// The next page that the later job lacks, and not because the way to it failed. A page comes after its
    /// referrer, so each takes over that one's answer.
    pub(super) fn next_unmet(&mut self, is_whole: bool) -> Result<Option<Record>> {
        let mut next = self.database.prepare_cached(
            "UPDATE urls SET answered = coalesce((SELECT answered FROM urls AS way WHERE way.url = urls.referrer), 1)
             WHERE rowid = (SELECT rowid FROM urls WHERE rowid > ? AND answered IS NULL ORDER BY rowid LIMIT 1)
             RETURNING rowid, page, answered",
        )?;
        while let Some((number, page, answered)) = next
            .query_row([self.last_unmet], |row| {
                Ok((row.get(0)?, row.get::<_, Option<String>>(1)?, row.get::<_, bool>(2)?))
            })
            .optional()?
        {
            self.last_unmet = number;
            match page {
                Some(line) if answered && is_whole => return Ok(Some(serde_json::from_str(&line)?)),
                Some(_) => self.unknown.update(|count| count + 1),
                None => {}
            }
        }
        Ok(None)
    }

    /// Earlier pages of which the later job says nothing.
    pub(super) fn unknown(&self) -> u64 {
        self.unknown.get()
    }
}
