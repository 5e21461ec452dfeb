//! What becomes of a ticket: claimed, renewed, settled, requeued or lapsed.

use std::sync::Arc;
use std::time::Duration;

use mosey_model::job::{Job, Problem};
use mosey_model::journal::Event;
use mosey_model::record::Outcome;
use mosey_model::task::PackedTask;
use mosey_model::{JobId, Ticket, Time, Token};
use rusqlite::{Result, params};

use super::apply::Apply;
use super::sql::Sql;
use super::state::Tx;
use super::url::{QueuedUrl, TicketState};
use crate::limits::{CHUNK, FAILURES_NOTED, LAPSE, OFFERS, RECORDS_IN_A_FILE};
use crate::steps::{AddLinks, Added, CacheChange, Claim, Claimed, OutOfScope, Renew, Requeue, Settle};

/// No worker outlives a loss of this database's writes.
pub(super) const EPOCH: Time = Time(0);

impl Tx<'_> {
    pub(super) fn find_ticket(&self, ticket: &Ticket) -> Result<Option<TicketState>> {
        if let Some(held) = self.tickets.get(ticket) {
            return Ok(Some(held.clone()));
        }
        let sql = "SELECT job, domain, origin, rank, lost, task, claimant FROM tickets WHERE id = ?";
        self.db.one(sql, [ticket], |row| Ok((Arc::new(QueuedUrl::read(row)?), row.get(6)?)))
    }

    /// Returns the ticket's job, unless that has ended. After a permit, its grant and its release have done
    /// all that the gates need.
    fn close_ticket(&mut self, ticket: &Ticket, url: &QueuedUrl, had_permit: bool) -> Result<Option<Job>> {
        self.db.run("DELETE FROM tickets WHERE id = ?", [ticket])?;
        self.tickets.remove(ticket);
        if !had_permit {
            for gate in self.gates_for(&url.job, &url.domain, &url.origin)? {
                self.leases.pending.end(&gate.id, ticket.as_str());
            }
            self.wake_after_one(&url.domain, &url.job, &url.origin)?;
        }
        self.wakes_scheduler = true;
        self.leave_over_if_cancelled(url)?;
        self.open_job(&url.job)
    }

    /// Or they would be settled in its next round.
    pub(super) fn close_tickets_of(&mut self, job: &JobId) -> Result<()> {
        for ticket in self.db.column::<Ticket>("SELECT id FROM tickets WHERE job = ?", [job])? {
            if let Some((url, _)) = self.find_ticket(&ticket)? {
                self.close_ticket(&ticket, &url, false)?;
            }
        }
        Ok(())
    }

    fn close_own_ticket(
        &mut self,
        ticket: &Ticket,
        claimant: Option<&Token>,
        had_permit: bool,
    ) -> Result<Option<(Job, Arc<QueuedUrl>)>> {
        match self.find_ticket(ticket)? {
            Some((url, holder)) if holder.as_ref() == claimant => {
                Ok(self.close_ticket(ticket, &url, had_permit)?.zip(Some(url)))
            }
            _ => Ok(None),
        }
    }

    fn give_back(&mut self, ticket: &Ticket, url: &QueuedUrl) -> Result<()> {
        self.close_ticket(ticket, url, false)?.map_or(Ok(()), |job| self.return_to_queue(&job, url))
    }

    pub(super) fn lapse_tickets(&mut self, by: Time) -> Result<u32> {
        let sql = "SELECT id FROM tickets WHERE lapses <= ? ORDER BY lapses, id LIMIT ?";
        let lapsed: Vec<Ticket> = self.db.column(sql, params![by, CHUNK])?;
        // Backwards, so that they stand in their queue in the order in which they left it.
        for ticket in lapsed.iter().rev() {
            if let Some((url, claimant)) = self.find_ticket(ticket)? {
                self.give_back(
                    ticket,
                    &QueuedUrl {
                        lost: url.lost + u32::from(claimant.is_some()),
                        ..Arc::unwrap_or_clone(url)
                    },
                )?;
            }
        }
        Ok(lapsed.len() as u32)
    }
}

impl Apply for Claim {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Option<Claimed>> {
        let is_free =
            |(_, holder): &TicketState| holder.as_ref().is_none_or(|holder| *holder == self.claimant);
        let Some((url, _)) = tx.find_ticket(&self.ticket)?.filter(is_free) else { return Ok(None) };
        let Some(&Job { round, .. }) = tx.runnable_job(&url.job)? else {
            return tx.give_back(&self.ticket, &url).map(|()| None);
        };
        let values = params![self.claimant, tx.now + LAPSE, self.ticket];
        tx.db.run("UPDATE tickets SET claimant = ?, lapses = ? WHERE id = ?", values)?;
        tx.tickets.insert(self.ticket.clone(), (url.clone(), Some(self.claimant.clone())));
        let robots = tx.known_robots(&url.origin)?;
        let now = tx.now;
        let cached = tx.read_cache(self.cache_key.as_deref())?;
        let QueuedUrl { job, domain, origin, task, .. } = QueuedUrl::clone(&url);
        Ok(Some(Claimed {
            job,
            domain,
            origin,
            task: PackedTask(task),
            epoch: EPOCH,
            widenings: tx.meta.get("")?.widenings,
            robots,
            round,
            now,
            cached,
            // Asking costs a database little.
            token_in: Duration::ZERO,
        }))
    }
}

impl Apply for Renew {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<()> {
        let renew =
            |ticket| tx.db.run("UPDATE tickets SET lapses = ? WHERE id = ?", params![tx.now + LAPSE, ticket]);
        self.tickets.iter().try_for_each(|ticket| renew(ticket).map(drop))
    }
}

impl Apply for AddLinks {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Added> {
        let Some((url, _)) = tx.find_ticket(&self.ticket)? else { return Ok(Added::Stale) };
        match tx.open_job(&url.job)? {
            Some(job) if job.out_of_time => Ok(Added::Closed),
            Some(mut job) => {
                let out_of_scope = tx.admit(&mut job, &self.links, false)?;
                tx.save_job(job).map(|()| Added::Taken(out_of_scope))
            }
            None => Ok(Added::Stale),
        }
    }
}

impl Settle {
    fn tally(&self, Job { counts, problems, offers, .. }: &mut Job) {
        counts.settled += 1;
        counts.bytes += self.bytes;
        counts.pages += u64::from(self.is_page);
        counts.saved_bytes += self.saved_bytes;
        for offer in &self.offers {
            let is_noted =
                offers.iter().any(|noted| noted.kind == offer.kind && noted.domain == offer.domain);
            if !is_noted && offers.len() < OFFERS as usize {
                offers.push(offer.clone());
            }
        }
        *counts.of_outcome(self.outcome) += 1;
        let Some(reason) = self.reason else { return };
        match problems.iter_mut().find(|problem| (problem.reason, problem.status) == (reason, self.refusal)) {
            Some(problem) => problem.count += 1,
            None => problems.push(Problem {
                status: self.refusal,
                outcome: self.outcome,
                reason,
                count: 1,
                example: self.example.clone(),
            }),
        }
    }
}

impl Apply for Settle {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Option<OutOfScope>> {
        let Some((mut job, url)) =
            tx.close_own_ticket(&self.ticket, self.claimant.as_ref(), self.had_permit)?
        else {
            return Ok(None);
        };
        if self.epoch.is_some_and(|epoch| epoch != EPOCH) {
            return tx.return_to_queue(&job, &url).map(|()| None);
        }
        if let Some((file, key)) = &self.stored
            && tx.is_condemned(file)?
        {
            tx.change_cache(&CacheChange { key: key.clone(), entry: None, life: Duration::ZERO })?;
            return tx.return_to_queue(&job, &url).map(|()| None);
        }
        let out_of_scope = tx.admit(&mut job, &self.links, false)?;
        let number = job.counts.settled.cast_signed();
        tx.db.run("INSERT INTO records VALUES (?, ?, ?)", params![job.id, number, self.line])?;
        self.tally(&mut job);
        self.cache.iter().try_for_each(|change| tx.change_cache(change))?;
        if let (Outcome::Failed, Some(reason), ..FAILURES_NOTED) =
            (self.outcome, self.reason, tx.failures_noted)
        {
            tx.failures_noted += 1;
            let job = job.id.clone();
            let example = self.example.clone();
            let trace_id = self.trace_id.clone();
            tx.journal(&url.domain, Event::Failed { job, reason, example, trace_id })?;
        }
        tx.count_unsettled(&job.id, &url.domain, -1);
        if job.counts.settled - job.counts.archived == u64::from(RECORDS_IN_A_FILE) {
            tx.db.run("UPDATE jobs SET to_archive = 1 WHERE id = ?", [&job.id])?;
        }
        tx.end_if_done(job)?;
        Ok(Some(out_of_scope))
    }
}

impl Apply for Requeue {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<()> {
        match (tx.close_own_ticket(&self.ticket, self.claimant.as_ref(), false)?, &self.retry) {
            (Some((job, url)), Some(retry)) => {
                let url =
                    QueuedUrl { task: retry.task.0.clone(), rank: retry.rank, ..Arc::unwrap_or_clone(url) };
                tx.delay_url(&job, &url, &retry.cause, retry.delay)
            }
            (Some((job, url)), None) => tx.return_to_queue(&job, &url),
            (None, _) => Ok(()),
        }
    }
}
