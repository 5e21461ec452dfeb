//! Turns waiting URLs into tickets.

use std::sync::Arc;
use std::time::Duration;

use mosey_model::job::Job;
use mosey_model::record::Reason;
use mosey_model::report::{Ending, Trouble};
use mosey_model::task::PackedTask;
use mosey_model::{Domain, JobId, Origin, Ticket, Time, Token};
use rusqlite::{Result, params};

use super::apply::Apply;
use super::gates::{Gate, Room};
use super::queues::Mark;
use super::sql::Sql;
use super::state::Tx;
use super::url::QueuedUrl;
use crate::limits::{
    CHUNK, HORIZON, IDLE, LAPSE, LOST_CLAIMS, MEMORY, PENDING, RECHECK, SILENCE, UNARCHIVED, VISIT,
};
use crate::steps::{Dispatch, Dispatched, Hold, Issued};

struct Round<'a> {
    seed: &'a Token,
    tickets: Vec<Issued>,
    room: u32,
    moves: u32,
    called: Vec<(Domain, JobId)>,
}

struct UrlQueue<'a> {
    id: i64,
    job: &'a Job,
    domain: &'a Domain,
    origin: Origin,
    rank: u32,
}

#[derive(Default)]
struct TicketPlan {
    count: u32,
    from_tail: bool,
    gates: Vec<Gate>,
    ending: Option<Ending>,
}

impl Tx<'_> {
    pub(super) fn has_ticket_out(&mut self, origin: &Origin) -> Result<bool> {
        self.db.exists("SELECT 1 FROM tickets WHERE id = ?", [&self.sites.get(origin.as_str())?.lone_ticket])
    }

    /// When the origin's robots.txt expires, if it is known.
    pub(super) fn known_robots(&mut self, origin: &Origin) -> Result<Option<Time>> {
        Ok(self.sites.get(origin.as_str())?.robots.filter(|expires| *expires > self.now))
    }

    fn allows_one_ticket(&mut self, origin: &Origin) -> Result<bool> {
        Ok(self.known_robots(origin)?.is_none() || self.sites.get(origin.as_str())?.health.trouble.is_some())
    }

    /// The domain's and the origin's trouble, each with whether it has ever answered the job.
    fn troubles(&mut self, queue: &UrlQueue<'_>) -> Result<Vec<(Trouble, bool)>> {
        let domain = queue.domain.as_str();
        let origin = queue.origin.as_str();
        let troubles = [
            (domain, self.gates.get(domain)?.health.trouble.clone()),
            (origin, self.sites.get(origin)?.health.trouble.clone()),
        ];
        let troubles = troubles.into_iter().filter_map(|(subject, trouble)| Some((subject, trouble?)));
        troubles
            .map(|(subject, trouble)| Ok((trouble, self.has_mark(&queue.job.id, Mark::Answered, subject)?)))
            .collect()
    }

    fn issue(&mut self, round: &mut Round<'_>, queue: &UrlQueue<'_>, plan: &TicketPlan) -> Result<()> {
        let sql = if plan.from_tail {
            "SELECT place, lost, task FROM waiting WHERE line = ? ORDER BY place DESC"
        } else {
            "SELECT place, lost, task FROM waiting WHERE line = ? ORDER BY place"
        };
        // One more than is wanted, which tells whether the queue is then empty.
        let count = plan.count.min(round.room) as usize;
        let mut select = self.db.prepare_cached(sql)?;
        let items = select.query_map([queue.id], |row| row.try_into())?.take(count + 1);
        let items: Vec<(i64, u32, String)> = items.collect::<Result<_>>()?;
        if items.len() <= count {
            self.db.run("DELETE FROM lines WHERE id = ?", [queue.id])?;
        }
        for (place, lost, task) in items.into_iter().take(count) {
            let meta = self.meta.cell("")?.edit();
            meta.issued += 1;
            let ticket = Ticket::numbered(round.seed, meta.issued);
            self.db.run("DELETE FROM waiting WHERE line = ? AND place = ?", [queue.id, place])?;
            self.db.run(
                "INSERT INTO tickets VALUES (?, ?, NULL, ?, ?, ?, ?, ?, ?)",
                params![
                    ticket,
                    self.now + LAPSE,
                    queue.job.id,
                    queue.domain,
                    queue.origin,
                    queue.rank,
                    lost,
                    task
                ],
            )?;
            let job = queue.job.id.clone();
            let domain = queue.domain.clone();
            let origin = queue.origin.clone();
            let url = QueuedUrl { job, domain, origin, rank: queue.rank, lost, task: task.clone() };
            self.tickets.insert(ticket.clone(), (Arc::new(url), None));
            for gate in &plan.gates {
                self.leases.pending.grant(&gate.id, ticket.as_str(), self.now + PENDING);
            }
            let lost_too_often =
                (lost >= LOST_CLAIMS).then(|| Ending { reason: Reason::WorkerLost, detail: String::new() });
            let job = queue.job.id.clone();
            let domain = queue.domain.clone();
            let ending = plan.ending.clone().or(lost_too_often);
            let renders = queue.job.rules.renders;
            if renders && ending.is_none() {
                self.db.run("INSERT INTO rendering VALUES (?)", [&ticket])?;
            }
            round.tickets.push(Issued {
                renders,
                ticket,
                job,
                domain,
                task: PackedTask(task),
                again: place < 0,
                ending,
            });
            round.room -= 1;
        }
        Ok(())
    }

    pub(super) fn room_at_domain(&mut self, domain: &Domain) -> Result<Room> {
        let by_operator = self.orders_for(domain)?.paused_until;
        let state = self.gates.get(domain.as_str())?;
        let held_until = by_operator.max(state.health.paused_until).max(state.wanted_until);
        if let Some(held_until) = held_until.filter(|time| *time > self.now) {
            return Ok(Err(held_until));
        }
        let gate = self.domain_gate(domain)?;
        let mut room = self.room_at(&gate)?;
        if let (Ok(own), Some(pool)) = (room, self.pool_gate(domain)?) {
            room = self.room_at(&pool)?.map(|in_pool| in_pool.min(own));
            // Each domain may have one ticket waiting for the pool, or a busy one would keep the others out.
            if room.is_err()
                && self.leases.pending.live(domain.as_str(), self.now) == 0
                && self.tokens_at(&pool, self.now + HORIZON)? >= 1.0
            {
                return Ok(Ok(1));
            }
        }
        let changes = self.budget_changes(domain)?;
        Ok(room.map_err(|later| later.min(changes)))
    }

    fn room_in_job(&mut self, queue: &UrlQueue<'_>) -> Result<Room> {
        if queue.job.counts.settled - queue.job.counts.archived >= UNARCHIVED.into() {
            return Ok(Err(self.now + RECHECK));
        }
        self.job_gate(&queue.job.id, queue.domain)?.map_or(Ok(Ok(VISIT)), |gate| self.room_at(&gate))
    }

    fn room_at_origin(&mut self, UrlQueue { domain, origin, .. }: &UrlQueue<'_>) -> Result<Room> {
        let site = self.sites.get(origin.as_str())?;
        if let Some(held_until) =
            site.health.paused_until.max(site.rests_until).filter(|time| *time > self.now)
        {
            return Ok(Err(held_until));
        }
        let mut room = VISIT;
        for (place, gate) in self.origin_gates(domain, origin)?.iter().enumerate() {
            match gate.as_ref().map_or(Ok(Ok(VISIT)), |gate| self.room_at(gate))? {
                Ok(at_gate) => room = room.min(at_gate),
                Err(later) => {
                    if place == 0 && later > self.now + PENDING {
                        self.note_hold(domain, origin.as_str(), Hold::BY_CRAWL_DELAY, later + HORIZON)?;
                    }
                    return Ok(Err(later));
                }
            }
        }
        if self.allows_one_ticket(origin)? {
            return Ok(if self.has_ticket_out(origin)? { Err(self.now + RECHECK) } else { Ok(1) });
        }
        Ok(Ok(room))
    }

    fn free_renders(&self) -> Result<u32> {
        let sql = "SELECT max(0, sum(renders) - (SELECT count(*) FROM rendering)) FROM members";
        Ok(self.db.count(sql, [])? as u32)
    }

    fn call_from_browser_queue(&mut self) -> Result<Vec<(Domain, JobId)>> {
        let sql = "SELECT DISTINCT domain FROM browser_line ORDER BY since, domain LIMIT ?";
        let mut called = Vec::new();
        for domain in self.db.column::<Domain>(sql, [self.free_renders()?.min(VISIT)])? {
            let sql = "SELECT job FROM browser_line WHERE domain = ? ORDER BY priority DESC, turn LIMIT 1";
            let Some(job) = self.db.value(sql, [&domain])? else { continue };
            self.db.run("DELETE FROM browser_line WHERE domain = ? AND job = ?", params![domain, job])?;
            self.db.run("UPDATE browser_line SET since = ? WHERE domain = ?", params![self.now, domain])?;
            self.wake(&domain, Some(&job), None)?;
            called.push((domain, job));
        }
        Ok(called)
    }

    /// With none, it has joined the queue for them.
    fn room_in_browsers(
        &mut self,
        round: &mut Round<'_>,
        UrlQueue { job, domain, .. }: &UrlQueue<'_>,
    ) -> Result<u32> {
        if !job.rules.renders {
            return Ok(VISIT);
        }
        let free = self.free_renders()?;
        let called = round.called.len();
        round.called.retain(|(at, id)| (at, id) != (domain, &job.id));
        if free > 0 && round.called.len() < called {
            return Ok(1);
        } else if free > 0 && called == 0 && !self.db.exists("SELECT 1 FROM browser_line", [])? {
            return Ok(free);
        }
        let since = self.db.value("SELECT since FROM browser_line WHERE domain = ?", [domain])?;
        let values =
            params![domain, job.id, since.unwrap_or(self.now), job.rules.priority, self.next_number()?];
        self.db.run("INSERT OR IGNORE INTO browser_line VALUES (?, ?, ?, ?, ?)", values).map(|_| 0)
    }

    /// Serves a job's first queue, or moves it out of the way. Returns a time if the domain must wait.
    fn serve(&mut self, round: &mut Round<'_>, queue: &UrlQueue<'_>, share: u32) -> Result<Option<Time>> {
        let UrlQueue { job, domain, origin, .. } = queue;
        let troubles = self.troubles(queue)?;
        let given_up = troubles.iter().find(|(trouble, answered)| {
            Some(job.created) <= trouble.drop_all
                || (Some(job.created) <= trouble.drop_unanswered && !answered)
        });
        let blocked =
            self.orders_for(domain)?.blocked.map(|detail| Ending { reason: Reason::Blocked, detail });
        let too_late = job.out_of_time.then(|| Ending { reason: Reason::MaxTime, detail: String::new() });
        if let ending @ Some(_) = blocked.or(too_late).or(given_up.map(|(trouble, _)| trouble.ending.clone()))
        {
            return self
                .issue(round, queue, &TicketPlan { count: VISIT, ending, ..TicketPlan::default() })
                .map(|()| None);
        }
        let mut count = share;
        match self.room_at_domain(domain)? {
            Ok(room) => count = count.min(room),
            Err(later) => return Ok(Some(later)),
        }
        match self.room_in_job(queue)? {
            Ok(room) => count = count.min(room),
            Err(later) => {
                self.leave_turns(&job.id, domain)?;
                return self.sleep(domain, job.id.as_str(), later).map(|()| None);
            }
        }
        match self.room_at_origin(queue)? {
            Ok(room) => count = count.min(room),
            Err(later) => {
                self.db.run("UPDATE lines SET parked = ? WHERE id = ?", [self.next_number()?, queue.id])?;
                return self.sleep(domain, origin.as_str(), later).map(|()| None);
            }
        }
        count = count.min(self.room_in_browsers(round, queue)?);
        if count == 0 {
            self.leave_turns(&job.id, domain)?;
            return self.sleep(domain, job.id.as_str(), self.now + IDLE).map(|()| None);
        }
        // The head of a queue holds the URLs that have just failed, so a probe comes from its tail. While
        // a job has had no answer every other probe is a retry, for sites that fail each first request.
        let from_tail = troubles.iter().any(|(trouble, answered)| trouble.pauses % 2 == 0 || *answered);
        let gates = self.gates_for(&job.id, domain, origin)?;
        self.issue(round, queue, &TicketPlan { count, from_tail, gates, ending: None })?;
        if self.allows_one_ticket(origin)? {
            let lone_ticket = round.tickets.last().map(|issued| issued.ticket.clone());
            self.sites.cell(origin.as_str())?.keep(self.now + MEMORY).lone_ticket = lone_ticket;
        }
        if share == 1 {
            let values = params![self.next_number()?, domain, job.id];
            self.db.run("UPDATE turns SET turn = ? WHERE domain = ? AND job = ?", values)?;
        }
        Ok(None)
    }

    /// Returns when the domain's jobs may next have work, unless it has none.
    fn visit(&mut self, round: &mut Round<'_>, domain: &Domain) -> Result<Option<Time>> {
        let stop_at = round.room.saturating_sub(VISIT);
        for _ in 0..2 * VISIT {
            let sql = "SELECT job FROM turns WHERE domain = ? ORDER BY priority DESC, turn, job LIMIT 2";
            let next_up: Vec<JobId> = self.db.column(sql, [domain])?;
            let Some(first) = next_up.first() else { return Ok(None) };
            if round.room <= stop_at {
                break;
            }
            round.moves += 1;
            let sql = "SELECT id, origin, rank FROM lines WHERE job = ? AND domain = ? AND parked IS NULL
                       ORDER BY rank, origin LIMIT 1";
            let queue = self.db.one(sql, params![first, domain], |row| row.try_into())?;
            let (Some(job), Some((id, origin, rank))) = (self.runnable_job(first)?, queue) else {
                self.leave_turns(first, domain)?;
                continue;
            };
            let share = if next_up.len() > 1 { 1 } else { VISIT };
            if let later @ Some(_) =
                self.serve(round, &UrlQueue { id, job: &job, domain, origin, rank }, share)?
            {
                return Ok(later);
            }
        }
        // Behind the domains that were already due.
        Ok(Some(self.now + Duration::from_micros(1)))
    }

    fn visit_ready_domains(&mut self, round: &mut Round<'_>) -> Result<()> {
        let sql = "SELECT domain FROM ready WHERE due <= ? ORDER BY due, domain LIMIT ?";
        for domain in self.db.column::<Domain>(sql, params![self.now, CHUNK])? {
            if round.room == 0 || round.moves >= CHUNK {
                break;
            }
            round.moves += self.wake_sleepers(&domain)?;
            let later = self.visit(round, &domain)?;
            let wakes = self.db.value("SELECT min(ends) FROM naps WHERE domain = ?", [&domain])?;
            let is_blocked = self.orders_for(&domain)?.blocked.is_some();
            let wakes = wakes.map(|ends| if is_blocked { self.now + Duration::from_micros(1) } else { ends });
            match later.into_iter().chain(wakes).min() {
                Some(due) => {
                    self.db.run("UPDATE ready SET due = ? WHERE domain = ?", params![due, domain])?
                }
                None => self.db.run("DELETE FROM ready WHERE domain = ?", [&domain])?,
            };
        }
        Ok(())
    }
}

impl Apply for Dispatch {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Dispatched> {
        let was_woken = tx.wakes_scheduler;
        let (capacity, _) = tx.capacity_and_tickets()?;
        let out =
            tx.db.count("SELECT count(*) FROM tickets WHERE lapses >= ?", [tx.now + (LAPSE - SILENCE)])?;
        if capacity <= out || tx.meta.get("")?.budget.is_none() {
            return Ok(Dispatched { tickets: Vec::new(), rest: RECHECK });
        }
        tx.end_delays()?;
        let room = (capacity - out).min(CHUNK.into()) as u32;
        let mut round = Round {
            seed: &self.seed,
            tickets: Vec::new(),
            room,
            moves: 0,
            called: tx.call_from_browser_queue()?,
        };
        let calling = !round.called.is_empty();
        tx.visit_ready_domains(&mut round)?;
        tx.wakes_scheduler = was_woken;
        tx.woken.clear();
        let sql =
            "SELECT min(due) FROM (SELECT min(due) AS due FROM ready UNION ALL SELECT min(due) FROM retries)";
        let later = if calling { tx.now } else { tx.db.value(sql, [])?.unwrap_or(Time::NEVER) };
        Ok(Dispatched { tickets: round.tickets, rest: (later - tx.now).min(RECHECK) })
    }
}
