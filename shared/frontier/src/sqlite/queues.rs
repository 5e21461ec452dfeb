//! Where URLs wait: queues, a domain's turns among its jobs, and sleepers.

use mosey_model::job::Job;
use mosey_model::journal::Event;
use mosey_model::{Domain, JobId, Origin, Time};
use rusqlite::{Result, params};

use super::sql::Sql;
use super::state::{Tx, is_runnable};
use super::url::QueuedUrl;
use crate::limits::VISIT;

#[derive(Clone, Copy)]
pub(super) enum Mark {
    Seen = 0,
    Anchor = 1,
    Answered = 2,
}

impl Tx<'_> {
    /// Whether the mark is new.
    pub(super) fn mark(&self, job: &JobId, kind: Mark, mark: &str) -> Result<bool> {
        Ok(self.db.run("INSERT OR IGNORE INTO marks VALUES (?, ?, ?)", params![job, kind as u8, mark])? == 1)
    }

    pub(super) fn has_mark(&self, job: &JobId, kind: Mark, mark: &str) -> Result<bool> {
        self.db.exists(
            "SELECT 1 FROM marks WHERE job = ? AND kind = ? AND mark = ?",
            params![job, kind as u8, mark],
        )
    }

    /// So many half turns behind the first job of its priority at the domain.
    pub(super) fn behind_first(&self, job: &Job, domain: &Domain, half_turns: i64) -> Result<i64> {
        let sql = "SELECT min(turn) FROM turns WHERE domain = ? AND priority = ?";
        Ok(self.db.value::<i64>(sql, params![domain, job.rules.priority])?.unwrap_or(0) + half_turns)
    }

    fn join_turns(&mut self, job: &Job, domain: &Domain) -> Result<()> {
        let values = params![domain, job.id, job.rules.priority, self.behind_first(job, domain, 1)?];
        self.db.run("INSERT OR IGNORE INTO turns VALUES (?, ?, ?, ?)", values)?;
        if job.out_of_time {
            // Ahead of any priority: its URLs only have to end.
            self.db.run(
                "UPDATE turns SET priority = 2000, turn = 0 WHERE domain = ? AND job = ?",
                params![domain, job.id],
            )?;
        }
        let sql = "INSERT INTO ready VALUES (?1, ?2) ON CONFLICT DO UPDATE SET due = ?2 WHERE due > ?2";
        self.db.run(sql, params![domain, self.now])?;
        self.wakes_scheduler = true;
        Ok(())
    }

    pub(super) fn leave_turns(&self, job: &JobId, domain: &Domain) -> Result<()> {
        self.db.run("DELETE FROM turns WHERE domain = ? AND job = ?", params![domain, job]).map(drop)
    }

    pub(super) fn find_queue(&self, job: &JobId, origin: &Origin, rank: u32) -> Result<Option<i64>> {
        self.db.value(
            "SELECT id FROM lines WHERE job = ? AND origin = ? AND rank = ?",
            params![job, origin, rank],
        )
    }

    pub(super) fn queue_for(
        &mut self,
        job: &Job,
        domain: &Domain,
        origin: &Origin,
        rank: u32,
    ) -> Result<i64> {
        if let Some(queue) = self.find_queue(&job.id, origin, rank)? {
            return Ok(queue);
        }
        self.db.run(
            "INSERT INTO lines VALUES (NULL, ?, ?, ?, ?, NULL)",
            params![job.id, domain, origin, rank],
        )?;
        let queue = self.db.last_insert_rowid();
        if is_runnable(job) {
            self.join_turns(job, domain)?;
        }
        Ok(queue)
    }

    pub(super) fn return_to_queue(&mut self, job: &Job, url: &QueuedUrl) -> Result<()> {
        let queue = self.queue_for(job, &url.domain, &url.origin, url.rank)?;
        let values = params![queue, -self.next_number()?, url.lost, url.task];
        self.db.run("INSERT INTO waiting VALUES (?, ?, ?, ?)", values).map(drop)
    }

    pub(super) fn sleep(&self, domain: &Domain, sleeper: &str, ends: Time) -> Result<()> {
        self.db.run("INSERT OR REPLACE INTO naps VALUES (?, ?, ?)", params![domain, sleeper, ends]).map(drop)
    }

    pub(super) fn first_waking(&self, domain: &Domain) -> Result<Option<Time>> {
        self.db.value("SELECT min(ends) FROM naps WHERE domain = ?", [domain])
    }

    /// Returns how many queues it moved.
    fn unpark(&mut self, domain: &Domain, origin: &str) -> Result<u32> {
        let sql = "SELECT id, job FROM lines WHERE origin = ? AND parked IS NOT NULL ORDER BY parked LIMIT ?";
        let parked: Vec<(i64, JobId)> = self.db.all(sql, params![origin, VISIT], |row| row.try_into())?;
        for (queue, job) in &parked {
            self.db.run("UPDATE lines SET parked = NULL WHERE id = ?", [queue])?;
            if let Some(job) = self.runnable_job(job)?.cloned() {
                self.join_turns(&job, domain)?;
            }
        }
        Ok(parked.len() as u32)
    }

    /// Wakes a job that sleeps at the domain, and those there that outrank it.
    pub(super) fn wake_for_turn(&mut self, job: &Job, domain: &Domain) -> Result<()> {
        let sql = "SELECT sleeper FROM naps WHERE domain = ? ORDER BY ends, sleeper LIMIT ?";
        let mut woken = vec![job.clone()];
        for sleeper in self.db.column::<String>(sql, params![domain, VISIT])? {
            let outranks = |other: &Job| is_runnable(other) && other.rules.priority > job.rules.priority;
            woken.extend(self.jobs.get(&sleeper)?.clone().filter(outranks));
        }
        for job in woken {
            if self.db.run("DELETE FROM naps WHERE domain = ? AND sleeper = ?", params![domain, job.id])? == 1
            {
                self.join_turns(&job, domain)?;
            }
        }
        Ok(())
    }

    pub(super) fn wake_sleepers(&mut self, domain: &Domain) -> Result<u32> {
        let sql = "SELECT sleeper FROM naps WHERE domain = ? AND ends <= ? ORDER BY ends, sleeper LIMIT ?";
        let mut moved = 0;
        // A block ends the URLs of parked queues too.
        let by = if self.orders_for(domain)?.blocked.is_some() { Time::NEVER } else { self.now };
        for sleeper in self.db.column::<String>(sql, params![domain, by, VISIT])? {
            let mut count = 1;
            if sleeper.contains("://") {
                count = self.unpark(domain, &sleeper)?;
            } else if let Some(job) = self.jobs.get(&sleeper)?.clone().filter(is_runnable) {
                self.join_turns(&job, domain)?;
            }
            moved += count;
            if count < VISIT {
                self.db.run("DELETE FROM naps WHERE domain = ? AND sleeper = ?", params![domain, sleeper])?;
            }
            if moved >= VISIT {
                break;
            }
        }
        Ok(moved)
    }

    /// Something that the domain, the job or the origin waited for may have happened.
    pub(super) fn wake(
        &mut self,
        domain: &Domain,
        job: Option<&JobId>,
        origin: Option<&Origin>,
    ) -> Result<()> {
        self.shorten_sleep(domain, job, origin)?;
        self.look_again(domain, self.now)
    }

    /// The same after a request or a ticket has ended, but a visit is in vain until the bucket has room.
    /// Once in a batch is enough, until a dispatch has looked.
    pub(super) fn wake_after_one(&mut self, domain: &Domain, job: &JobId, origin: &Origin) -> Result<()> {
        let name = (job.clone(), origin.clone());
        if self.woken.contains(&name) {
            return Ok(());
        }
        let woken = self.shorten_sleep(domain, Some(job), Some(origin))?;
        let gate = self.domain_gate(domain)?;
        let is_routine =
            woken == 0 && !gate.probing && self.sites.get(origin.as_str())?.health.trouble.is_none();
        let pending = self.leases.pending.live(&gate.id, self.now);
        let later = self.room_in_bucket(&gate, pending)?.err().filter(|_| is_routine);
        self.woken.extend(later.is_none().then_some(name));
        self.look_again(domain, later.unwrap_or(self.now))
    }

    fn shorten_sleep(&self, domain: &Domain, job: Option<&JobId>, origin: Option<&Origin>) -> Result<usize> {
        let sql =
            "UPDATE naps SET ends = ?1 WHERE domain = ?2 AND (sleeper = ?3 OR sleeper = ?4) AND ends > ?1";
        self.db.run(sql, params![self.now, domain, job, origin])
    }

    fn look_again(&mut self, domain: &Domain, by: Time) -> Result<()> {
        self.wakes_scheduler = true;
        self.db.run("UPDATE ready SET due = ?1 WHERE domain = ?2 AND due > ?1", params![by, domain]).map(drop)
    }

    pub(super) fn note_hold(&self, domain: &Domain, subject: &str, cause: &str, ends: Time) -> Result<()> {
        self.db
            .run("INSERT OR REPLACE INTO holds VALUES (?, ?, ?, ?)", params![domain, subject, cause, ends])
            .map(drop)
    }

    /// A hold that the journal hears of.
    pub(super) fn note_pause(
        &mut self,
        domain: &Domain,
        subject: &str,
        cause: &str,
        ends: Time,
    ) -> Result<()> {
        self.note_hold(domain, subject, cause, ends)?;
        self.journal(domain, Event::Paused { subject: subject.into(), cause: cause.into(), ends })
    }

    pub(super) fn count_unsettled(&mut self, job: &JobId, domain: &Domain, change: i64) {
        *self.unsettled_changes.entry((job.clone(), domain.clone())).or_default() += change;
    }

    pub(super) fn write_unsettled(&mut self) -> Result<()> {
        let sql = "INSERT INTO unsettled VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET count = count + ?3";
        for ((job, domain), change) in self.unsettled_changes.drain() {
            self.db.run(sql, params![job, domain, change])?;
        }
        Ok(())
    }

    /// Puts a job back in turn at its domains.
    pub(super) fn rejoin(&mut self, job: &Job) -> Result<()> {
        if is_runnable(job) && job.out_of_time {
            for domain in
                self.db.column("SELECT domain FROM unsettled WHERE job = ? AND count > 0", [&job.id])?
            {
                self.join_turns(job, &domain)?;
                self.db.run("UPDATE naps SET ends = 0 WHERE domain = ?", [&domain])?;
            }
        } else if is_runnable(job) {
            let sql = "INSERT OR IGNORE INTO turns SELECT domain, job, ?1,
                       1 + ifnull((SELECT min(turn) FROM turns WHERE domain = unsettled.domain AND priority = ?1), 0)
                       FROM unsettled WHERE job = ?2 AND count > 0";
            self.db.run(sql, params![job.rules.priority, job.id])?;
            let sql = "INSERT INTO ready SELECT domain, ?1 FROM unsettled WHERE job = ?2 AND count > 0
                       ON CONFLICT DO UPDATE SET due = ?1 WHERE due > ?1";
            self.db.run(sql, params![self.now, job.id])?;
            self.wakes_scheduler = true;
        }
        Ok(())
    }
}
