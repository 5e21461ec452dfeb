//! A job's intake, control and status.

use mosey_model::job::{Counts, Job, JobState, StoppedBy};
use mosey_model::{JobId, Time, Token};
use rusqlite::{Result, params};

use super::apply::Apply;
use super::queues::Mark;
use super::sql::Sql;
use super::state::Tx;
use crate::limits::{CHUNK, INTAKE_LAPSE};
use crate::steps::{
    AddSeeds, Control, CreateJob, HasAnchor, Hold, Intake, JobOrder, JobReport, ListJobs, ReadJob, ReadSpec,
    Reopen, Retries, Seal,
};

impl Tx<'_> {
    fn end_job(&mut self, job: &mut Job, state: JobState) -> Result<()> {
        if job.round > 0 && !job.sealed {
            (job.abandoned, job.counts.archived) = (true, job.counts.settled);
            self.db.run("DELETE FROM records WHERE job = ?", [&job.id])?;
        } else if !job.sealed {
            job.note_stop(Some(StoppedBy::IntakeInterrupted));
        }
        (job.state, job.ended, job.sealed) = (state, Some(self.now), true);
        self.forget_waits(&job.id)?;
        self.db.run("UPDATE jobs SET intake_lapses = NULL, to_archive = 1 WHERE id = ?", [&job.id]).map(drop)
    }

    pub(super) fn end_if_done(&mut self, mut job: Job) -> Result<()> {
        if job.sealed && job.counts.waiting() == 0 {
            self.end_job(&mut job, JobState::Done)?;
        }
        self.save_job(job)
    }

    fn open_intake(&mut self, mut job: Job, spec: &str) -> Result<Intake> {
        self.db.run(
            "INSERT INTO jobs VALUES (?, ?, ?, 0, NULL)",
            params![job.id, spec, self.now + INTAKE_LAPSE],
        )?;
        self.start_clock(&mut job)?;
        self.save_job(job).map(|()| Intake::Open)
    }

    fn start_clock(&mut self, job: &mut Job) -> Result<()> {
        job.pace_from = (self.now, job.counts.settled);
        let ends = job.rules.max_time.map(|length| Time(self.now.0 + length).min(Time::NEVER));
        self.db.run("UPDATE jobs SET time_ends = ? WHERE id = ?", params![ends, job.id]).map(drop)
    }

    fn start_running(&mut self, job: &mut Job) -> Result<()> {
        self.start_clock(job)?;
        self.rejoin(job)
    }

    pub(super) fn end_time_of(&mut self, id: &JobId) -> Result<()> {
        self.db.run("UPDATE jobs SET time_ends = NULL WHERE id = ?", [id])?;
        let Some(job) = self.runnable_job(id)?.cloned() else { return Ok(()) };
        let job = Job { out_of_time: true, stopped_by: job.stopped_by.or(Some(StoppedBy::MaxTime)), ..job };
        self.rejoin(&job)?;
        self.save_job(job)?;
        self.recall_retries(None, Some(id))
    }

    pub(super) fn seal(&mut self, id: &JobId, stopped_by: Option<StoppedBy>) -> Result<()> {
        let Some(mut job) = self.open_job(id)?.filter(|job| !job.sealed) else { return Ok(()) };
        if stopped_by.is_some() && job.round > 0 {
            self.end_job(&mut job, JobState::Cancelled)?;
            return self.save_job(job);
        }
        self.db.run("UPDATE jobs SET intake_lapses = NULL WHERE id = ?", [id])?;
        job.sealed = true;
        job.note_stop(stopped_by);
        if job.rules.follows_links {
            self.start_running(&mut job)?;
        }
        self.end_if_done(job)
    }
}

impl Apply for CreateJob {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Intake> {
        if tx.job(&self.job)?.is_some() {
            return Ok(Intake::Open);
        }
        let job = Job {
            id: self.job.clone(),
            state: JobState::Running,
            sealed: false,
            stopped_by: None,
            round: 0,
            abandoned: false,
            out_of_time: false,
            created: tx.now,
            ended: None,
            pace_from: (tx.now, 0),
            rules: self.rules.clone(),
            account: None,
            counts: Counts::default(),
            problems: Vec::new(),
            offers: Vec::new(),
            logs: Vec::new(),
            retried: Vec::new(),
            logged: 0,
            head: None,
        };
        tx.open_intake(job, &self.spec)
    }
}

impl Apply for Reopen {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Intake> {
        let cell = tx.jobs.cell(self.job.id.as_str())?;
        if let (Some(job), None) = (&cell.value, cell.expires.take()) {
            return Ok(if job.round == self.job.round && !job.sealed {
                Intake::Open
            } else {
                Intake::Closed
            });
        }
        let job =
            Job { state: JobState::Running, sealed: false, created: tx.now, ended: None, ..self.job.clone() };
        tx.open_intake(job, &self.spec)
    }
}

/// Only one `retry` runs at a time, but an `enqueue` that was stalled may wake during it.
fn is_opened_by(job: &Job, opener: Option<&Token>) -> bool {
    (job.round > 0) == opener.is_some()
}

impl Apply for AddSeeds {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Intake> {
        let is_own = |job: &Job| !job.sealed && is_opened_by(job, self.opener.as_ref());
        let Some(mut job) = tx.open_job(&self.job)?.filter(is_own) else {
            return Ok(Intake::Closed);
        };
        if self.batch > job.counts.batches + 1 {
            return Ok(Intake::Gap);
        }
        job.counts.batches = job.counts.batches.max(self.batch);
        tx.db
            .run("UPDATE jobs SET intake_lapses = ? WHERE id = ?", params![tx.now + INTAKE_LAPSE, job.id])?;
        tx.admit(&mut job, &self.seeds, true)?;
        tx.save_job(job)?;
        Ok(Intake::Open)
    }
}

impl Apply for Seal {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Option<Job>> {
        if !tx.job(&self.job)?.is_some_and(|job| is_opened_by(job, self.opener.as_ref())) {
            return Ok(None);
        }
        tx.seal(&self.job, self.stopped_by)?;
        Ok(tx.job(&self.job)?.cloned())
    }
}

impl Apply for Control {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Option<Job>> {
        if let Some(mut job) = tx.open_job(&self.job)? {
            match self.order {
                JobOrder::Cancel => tx.end_job(&mut job, JobState::Cancelled)?,
                JobOrder::Pause => {
                    job.state = JobState::Paused;
                    tx.forget_waits(&job.id)?;
                }
                JobOrder::Resume => {
                    job.state = JobState::Running;
                    tx.start_running(&mut job)?;
                }
            }
            tx.save_job(job)?;
        }
        Ok(tx.job(&self.job)?.cloned())
    }
}

impl Apply for ReadJob {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Option<JobReport>> {
        let Some(job) = tx.job(&self.job)?.filter(|job| !job.abandoned).cloned() else { return Ok(None) };
        let mut report = JobReport::of(job, tx.now);
        if !report.job.state.has_ended() {
            report.lacks_browser = report.job.rules.renders && tx.renders()? == 0;
            let sql =
                "SELECT cause, count(*), min(due) FROM retries WHERE job = ? GROUP BY cause ORDER BY cause";
            report.retries = tx.db.all(sql, [&self.job], |row| {
                Ok(Retries {
                    cause: row.get(0)?,
                    count: row.get::<_, i64>(1)?.unsigned_abs(),
                    next: row.get(2)?,
                })
            })?;
            let sql = "SELECT subject, cause, ends FROM holds CROSS JOIN unsettled USING (domain)
                       WHERE job = ? AND count > 0 AND ends > ? ORDER BY ends, domain, subject, cause LIMIT ?";
            let holds = tx.db.all(sql, params![self.job, tx.now, CHUNK], |row| {
                Ok(Hold { subject: row.get(0)?, cause: row.get(1)?, ends: row.get(2)? })
            })?;
            for hold in holds {
                let ends = match hold.subject.parse() {
                    Ok(paused) if hold.cause == Hold::BY_OPERATOR => tx.orders_for(&paused)?.paused_until,
                    _ => Some(hold.ends),
                };
                // A paused address may hold many domains.
                let hold = ends.map(|ends| Hold { ends, ..hold });
                report.holds.extend(hold.filter(|hold| !report.holds.contains(hold)));
            }
        }
        Ok(Some(report))
    }
}

impl Apply for ReadSpec {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Option<String>> {
        tx.db.value("SELECT spec FROM jobs WHERE id = ?", [&self.job])
    }
}

impl Apply for ListJobs {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Vec<Job>> {
        let sql = "SELECT id FROM jobs WHERE ?1 IS NULL OR id < ?1 ORDER BY id DESC LIMIT ?2";
        let ids: Vec<JobId> = tx.db.column(sql, params![self.before, CHUNK])?;
        ids.iter().filter_map(|id| tx.job(id).map(Option::<&Job>::cloned).transpose()).collect()
    }
}

impl Apply for HasAnchor {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<bool> {
        tx.has_mark(&self.job, Mark::Anchor, &self.anchor)
    }
}
