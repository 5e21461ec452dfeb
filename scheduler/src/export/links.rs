//! `--links`: a row for each link, with what became of its target.

use anyhow::Result;
use mosey_content::anchors::Anchor;
use mosey_frontier::limits::HOPS;
use mosey_model::Domain;
use mosey_model::job::{JobSpec, Mode};
use mosey_model::link_filter::LinkFilter;
use mosey_model::record::{Outcome, Reason};
use mosey_model::task::seen_mark;
use rusqlite::{Connection, OptionalExtension};
use serde::{Deserialize, Serialize};
use url::Url;

use super::scratch;
use crate::jobs::filter::Filter;
use crate::jobs::records::RecordReader;

#[derive(Serialize)]
pub(super) struct LinkRow<'a> {
    source: &'a str,
    target: &'a str,
    text: &'a str,
    rel: Option<&'a str>,
    outcome: Option<Outcome>,
    status: Option<u16>,
    /// Where its redirects end, if it has any.
    final_url: Option<String>,
    final_status: Option<u16>,
    /// Of that last URL.
    reason: Option<Reason>,
}

/// As much of a record as a link needs.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Answer {
    outcome: Option<Outcome>,
    status: Option<u16>,
    reason: Option<Reason>,
    location: Option<String>,
}

/// Each URL's answer. They lie in a temporary database, and not in memory.
pub(super) struct Targets {
    database: Connection,
    /// The job's own, by which it spelt its links.
    patterns: LinkFilter,
    keeps_routes: bool,
    /// Links whose target the job did not ask for.
    pub unasked: u64,
}

impl Targets {
    pub(super) async fn of(mut reader: RecordReader<'_>, spec: &JobSpec) -> Result<Self> {
        let database =
            scratch::database("CREATE TABLE answers (mark TEXT PRIMARY KEY, answer TEXT) WITHOUT ROWID")?;
        while let records @ [_, ..] = &reader.next_records().await?[..] {
            let mut insert = database.prepare_cached("INSERT OR REPLACE INTO answers VALUES (?, ?)")?;
            for record in records {
                let location = record.location.clone().filter(|_| record.reason.is_none());
                let answer = Answer {
                    outcome: Some(record.outcome),
                    status: record.status,
                    reason: record.reason,
                    location,
                };
                insert.execute((record.seen_mark(), serde_json::to_string(&answer)?))?;
            }
        }
        let patterns = LinkFilter::new(spec).map_err(anyhow::Error::msg)?;
        Ok(Self { database, patterns, keeps_routes: spec.mode != Mode::Html, unasked: 0 })
    }

    fn answer(&self, url: &Url) -> Result<Answer> {
        let mut find = self.database.prepare_cached("SELECT answer FROM answers WHERE mark = ?")?;
        let found: Option<String> = find.query_row([seen_mark(url)], |row| row.get(0)).optional()?;
        Ok(found.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default())
    }

    /// `None` if neither its target nor the end of that one's redirects passes the filter.
    pub(super) fn row<'a>(
        &mut self,
        source: &'a str,
        link: &'a Anchor,
        filter: &Filter,
    ) -> Result<Option<LinkRow<'a>>> {
        let mut url = link.target.clone();
        if !filter.passes_url(url.as_str(), &Domain::of(&url)) {
            return Ok(None);
        }
        self.patterns.drop_params(&mut url);
        if !self.keeps_routes {
            url.set_fragment(None);
        }
        let first = self.answer(&url)?;
        self.unasked += u64::from(first.outcome.is_none());
        let (mut last, mut final_url) = (first.clone(), None);
        for _ in 0..=HOPS {
            let Some(next) = last.location.as_ref().and_then(|target| target.parse().ok()) else { break };
            (last, final_url) = (self.answer(&next)?, Some(next.into()));
        }
        let passes = [&first, &last].iter().any(|answer| filter.passes_answer(answer.outcome, answer.status));
        Ok(passes.then(|| LinkRow {
            source,
            target: link.target.as_str(),
            text: &link.text,
            rel: link.rel.as_deref(),
            outcome: first.outcome,
            status: first.status,
            final_status: last.status.filter(|_| final_url.is_some()),
            final_url,
            reason: last.reason,
        }))
    }
}
