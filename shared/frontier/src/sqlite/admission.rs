//! Which of the URLs that are offered to a job it takes.

use std::collections::HashMap;

use mosey_model::job::{Job, StoppedBy};
use mosey_model::{Domain, JobId, Time};
use rusqlite::{Result, params};

use super::apply::Apply;
use super::queues::Mark;
use super::sql::Sql;
use super::state::Tx;
use crate::limits::HOPS;
use crate::steps::{Admission, Candidate, NoteRedirect, OutOfScope, Seen, Sift, Sifted};

impl Tx<'_> {
    fn is_in_scope(&self, job: &JobId, needs: &[String]) -> Result<bool> {
        for anchor in needs {
            if self.has_mark(job, Mark::Anchor, anchor)? {
                return Ok(true);
            }
        }
        Ok(needs.is_empty())
    }

    /// When an earlier run of an incremental job fetched it.
    fn known_since(&self, job: &Job, mark: &str) -> Result<Option<Time>> {
        if !job.rules.incremental {
            return Ok(None);
        }
        self.db.value("SELECT fetched FROM known WHERE job = ? AND mark = ?", params![job.id, mark])
    }

    fn limit_reached(&self, job: &Job, domain: &Domain) -> Result<Option<StoppedBy>> {
        let taken =
            || self.db.count("SELECT count FROM taken WHERE job = ? AND domain = ?", params![job.id, domain]);
        Ok(match (job.rules.max_pages, job.rules.max_pages_per_domain) {
            (Some(limit), _) if job.counts.pages_accepted() >= limit => Some(StoppedBy::MaxPages),
            (_, Some(limit)) if taken()? >= limit => Some(StoppedBy::MaxPagesPerDomain),
            _ => None,
        })
    }

    fn count_page(&self, job: &Job, domain: Option<&Domain>) -> Result<()> {
        if domain.is_some() && job.rules.max_pages_per_domain.is_some() {
            self.db.run(
                "INSERT INTO taken VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET count = count + 1",
                params![job.id, domain],
            )?;
        }
        Ok(())
    }

    fn note_redirect(&self, job: &JobId, from: &str, to: &str) -> Result<()> {
        self.db.run("INSERT OR REPLACE INTO redirects VALUES (?, ?, ?)", params![job, from, to]).map(drop)
    }

    fn take_if_new(&self, job: &mut Job, candidate: &Candidate, is_seed: bool) -> Result<bool> {
        let known = self.known_since(job, &candidate.mark)?;
        if known >= Some(candidate.changed) {
            return Ok(false);
        } else if job.out_of_time && !is_seed {
            if !self.has_mark(&job.id, Mark::Seen, &candidate.mark)? {
                self.leave_over(&job.id, Some(&candidate.mark), &candidate.task.0)?;
            }
            return Ok(false);
        }
        if !candidate.is_uncounted
            && let limit @ Some(_) = self.limit_reached(job, &candidate.domain)?
        {
            if job.stopped_by.is_none() && !self.has_mark(&job.id, Mark::Seen, &candidate.mark)? {
                job.stopped_by = limit;
            }
            return Ok(false);
        }
        let is_new = self.mark(&job.id, Mark::Seen, &candidate.mark)?;
        job.counts.accepted += u64::from(is_new);
        job.counts.left_alone -= u64::from(is_new && known.is_some());
        job.counts.deepest = job.counts.deepest.max(if is_new { candidate.rank } else { 0 });
        job.counts.uncounted += u64::from(is_new && candidate.is_uncounted);
        self.count_page(job, Some(&candidate.domain).filter(|_| is_new && !candidate.is_uncounted))?;
        Ok(is_new)
    }

    /// The caller saves the job.
    pub(super) fn admit(
        &mut self,
        job: &mut Job,
        admission: &Admission,
        are_seeds: bool,
    ) -> Result<OutOfScope> {
        let mut is_wider = false;
        for anchor in &admission.anchors {
            is_wider |= self.mark(&job.id, Mark::Anchor, anchor)?;
        }
        if is_wider {
            self.meta.cell("")?.edit().widenings += 1;
        }
        for (mark, fetched) in &admission.known {
            job.counts.left_alone += u64::from(self.known_since(job, mark)?.is_none());
            self.db.run("INSERT OR REPLACE INTO known VALUES (?, ?, ?)", params![job.id, mark, fetched])?;
        }
        for Seen { mark, domain, target } in &admission.seen {
            let is_new = self.mark(&job.id, Mark::Seen, mark)?;
            self.count_page(job, domain.as_ref().filter(|_| is_new))?;
            target.iter().try_for_each(|target| self.note_redirect(&job.id, mark, target))?;
        }
        let mut out_of_scope = Vec::new();
        let mut queues = HashMap::new();
        // Most of a page's links need what the one before did.
        let mut last_met = None;
        for (position, candidate) in admission.candidates.iter().enumerate() {
            let Candidate { domain, origin, rank, task, needs, .. } = candidate;
            if last_met != Some(needs) && !self.is_in_scope(&job.id, needs)? {
                out_of_scope.push(position);
                continue;
            }
            last_met = Some(needs);
            if self.take_if_new(job, candidate, are_seeds)? {
                let (queue, added) = match queues.get(&(domain, origin, *rank)) {
                    Some(known) => *known,
                    None => (self.queue_for(job, domain, origin, *rank)?, 0),
                };
                queues.insert((domain, origin, *rank), (queue, added + 1));
                self.db.run(
                    "INSERT INTO waiting VALUES (?, ?, 0, ?)",
                    params![queue, self.next_number()?, task.0],
                )?;
            }
        }
        for ((domain, ..), (_, added)) in queues {
            self.count_unsettled(&job.id, domain, added);
        }
        Ok(out_of_scope)
    }
}

impl Apply for Sift {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Vec<Sifted>> {
        let Some(job) = tx.open_job(&self.job)? else { return Ok(Vec::new()) };
        let sift = |Candidate { mark, needs, .. }: &Candidate| {
            Ok(Sifted {
                is_in_scope: tx.is_in_scope(&job.id, needs)?,
                is_seen: tx.has_mark(&job.id, Mark::Seen, mark)?,
                known_since: tx.known_since(&job, mark)?,
            })
        };
        self.candidates.iter().map(sift).collect()
    }
}

impl Apply for NoteRedirect {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Option<String>> {
        if tx.open_job(&self.job)?.is_none() {
            return Ok(None);
        }
        tx.note_redirect(&self.job, &self.from, &self.to)?;
        let mut at = self.to.clone();
        for _ in 0..HOPS {
            let sql = "SELECT target FROM redirects WHERE job = ? AND mark = ?";
            match tx.db.value(sql, params![self.job, at])? {
                Some(after) if at != self.from => at = after,
                _ => break,
            }
        }
        Ok(Some(at))
    }
}
