//! `--sync`: which of the pages that a folder has are gone.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use mosey_model::job::JobSpec;
use mosey_model::link_filter::LinkFilter;
use mosey_model::record::{Reason, Record};
use mosey_model::task::Role;
use rusqlite::{Connection, OptionalExtension};
use url::Url;

use super::changes::Observation;
use super::completeness::Completeness;
use super::scratch;
use crate::words;

/// What a job has found of each URL. It lies in a temporary database, and not in memory.
pub(super) struct Findings {
    database: Connection,
    spec: Option<JobSpec>,
    /// What its seeds cover.
    anchors: HashSet<String>,
    /// It missed a page that may have links.
    pub has_gaps: bool,
    pages: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Gone,
    /// The job lacks it, and seems to have seen all.
    Absent,
    /// The job lacks it, and may just have missed it.
    InDoubt,
    /// It is there, or is none of this job's business.
    Kept,
}

impl Findings {
    pub(super) fn new(spec: Option<JobSpec>) -> Result<Self> {
        let database =
            scratch::database("CREATE TABLE urls (url TEXT PRIMARY KEY, is_gone INTEGER) WITHOUT ROWID")?;
        Ok(Self { database, spec, anchors: HashSet::new(), has_gaps: false, pages: 0 })
    }

    pub(super) fn meet(&mut self, record: &Record, line: &str) -> Result<()> {
        let seen = Observation::new(record.clone(), line, self.spec.as_ref());
        if let (Some(spec), Ok(url)) = (&self.spec, record.url.parse()) {
            if record.role == Role::Seed {
                self.anchors.extend(spec.scope.anchor(&url));
            }
            let has_links =
                seen.may_lead_on() || (!record.role.is_aside() && spec.follows_links_at(record.depth));
            // These lead where they did before, as far as anyone can tell.
            let is_settled =
                matches!(record.reason, Some(Reason::Robots | Reason::Trap)) && record.role != Role::Seed;
            self.has_gaps |= has_links && !is_settled && !seen.shows_all_links(None);
        }
        self.pages += u64::from(record.is_page());
        self.note(&record.url, seen.is_gone())
    }

    pub(super) fn note(&mut self, url: &str, is_gone: bool) -> Result<()> {
        self.database.prepare_cached("INSERT OR REPLACE INTO urls VALUES (?, ?)")?.execute((url, is_gone))?;
        Ok(())
    }

    /// Call it after the job's last record. `each_file` gives the files that mosey wrote under `root`. Returns notes for people.
    pub(super) fn remove_gone(
        &self,
        extent: Completeness,
        root: &Path,
        each_file: impl FnOnce(&mut dyn FnMut(&Url, PathBuf) -> Result<()>) -> Result<()>,
    ) -> Result<Vec<String>> {
        let judge = self.judge(extent)?;
        let (mut gone, mut absent, mut in_doubt) = (Vec::new(), Vec::new(), 0);
        each_file(&mut |url, file| {
            match judge(url)? {
                Presence::Gone => gone.push(file),
                Presence::Absent => absent.push(file),
                Presence::InDoubt => in_doubt += 1,
                Presence::Kept => {}
            }
            Ok(())
        })?;
        // A notice of maintenance in the place of the home page leads nowhere either.
        if absent.len() as u64 > self.pages {
            in_doubt += absent.len() as u64;
        } else {
            gone.extend(absent);
        }
        for file in &gone {
            fs::remove_file(file)?;
            // This fails at the first that still has something in it.
            let _ =
                file.ancestors().skip(1).take_while(|folder| *folder != root).try_for_each(fs::remove_dir);
        }
        let mut notes =
            vec![format!("Removed {} of pages that are gone.", words::count(gone.len() as u64, "file"))];
        if in_doubt > 0 {
            notes.push(format!(
                "Kept {} of pages that the job lacks: it has a --depth, met a limit, missed a page with links or lacks most of them, so they may still exist.",
                words::count(in_doubt, "file")
            ));
        }
        Ok(notes)
    }

    fn judge(&self, extent: Completeness) -> Result<impl Fn(&Url) -> Result<Presence>> {
        let filter = self.spec.as_ref().map(LinkFilter::new).transpose().map_err(anyhow::Error::msg)?;
        Ok(move |url: &Url| {
            let mut find = self.database.prepare_cached("SELECT is_gone FROM urls WHERE url = ?")?;
            if let Some(is_gone) = find.query_row([url.as_str()], |row| row.get(0)).optional()? {
                return Ok(if is_gone { Presence::Gone } else { Presence::Kept });
            }
            let Some((spec, filter)) = self.spec.as_ref().zip(filter.as_ref()) else {
                return Ok(Presence::InDoubt);
            };
            let is_covered =
                spec.scope.anchors_covering(url).iter().any(|anchor| self.anchors.contains(anchor));
            let has_seen_all = extent == Completeness::Whole
                && spec.incremental.is_none()
                && spec.depth.is_none()
                && !self.has_gaps;
            Ok(match (is_covered && filter.passes(url), has_seen_all) {
                (true, true) => Presence::Absent,
                (true, false) => Presence::InDoubt,
                (false, _) => Presence::Kept,
            })
        })
    }
}
