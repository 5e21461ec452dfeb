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
use super::places::Places;
use super::queues::Mark;
use super::sql::Sql;
use super::state::Tx;
use super::url::QueuedUrl;
use crate::limits::{
    BEAT, CHUNK, HORIZON, IDLE, LAPSE, LOST_CLAIMS, MEMORY, PENDING, RECHECK, UNARCHIVED, VISIT,
};
use crate::steps::{Dispatch, Dispatched, Hold, Issued};

/// One dispatch.
struct Pass<'a> {
    seed: &'a Token,
    tickets: Vec<Issued>,
    places: Places,
    /// These two bound the tickets and the work of the step.
    room: u32,
    moves: u32,
    /// Domains that wait for a place may still have room, so no other takes one.
    is_calling: bool,
    /// Whose turn it is, until that has been used.
    called: Option<Job>,
}

impl Pass<'_> {
    /// While domains are called, only the job whose turn it is gets places, or one that outranks it at that
    /// domain. It leaves half of its room to the next in turn.
    fn room_at_workers(&mut self, job: &Job, kind: &str) -> u32 {
        let room = self.places.room(&job.id, kind);
        if !self.is_calling {
            return room;
        }
        let has_turn = |called: &mut Job| {
            room > 0 && (called.id == job.id || job.rules.priority > called.rules.priority)
        };
        self.called.take_if(has_turn).map_or(0, |_| room.div_ceil(2))
    }
}

/// What came of serving a job's first queue at a domain.
enum Served {
    /// It has had tickets, or is out of the way.
    GoOn,
    /// Its job or its origin now sleeps.
    Asleep,
    WaitUntil(Time),
    WaitForPlace,
}

fn has_piled_records(job: &Job) -> bool {
    job.counts.settled - job.counts.archived >= UNARCHIVED.into()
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
    /// Of their places.
    kind: Option<&'static str>,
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

    fn issue(&mut self, pass: &mut Pass<'_>, queue: &UrlQueue<'_>, plan: &TicketPlan) -> Result<()> {
        let sql = if plan.from_tail {
            "SELECT place, lost, task FROM waiting WHERE line = ? ORDER BY place DESC"
        } else {
            "SELECT place, lost, task FROM waiting WHERE line = ? ORDER BY place"
        };
        // One more than is wanted, which tells whether the queue is then empty.
        let count = plan.count.min(pass.room) as usize;
        let mut select = self.db.prepare_cached(sql)?;
        let items = select.query_map([queue.id], |row| row.try_into())?.take(count + 1);
        let mut items: Vec<(i64, u32, String)> = items.collect::<Result<_>>()?;
        if items.len() <= count {
            self.db.run("DELETE FROM lines WHERE id = ?", [queue.id])?;
        }
        items.truncate(count);
        if let (Some((first, ..)), Some((last, ..))) = (items.first(), items.last()) {
            let sql = "DELETE FROM waiting WHERE line = ? AND place BETWEEN ? AND ?";
            self.db.run(sql, [queue.id, *first.min(last), *first.max(last)])?;
        }
        for (place, lost, task) in items {
            let meta = self.meta.cell("")?.edit();
            meta.issued += 1;
            let ticket = Ticket::numbered(pass.seed, meta.issued);
            let lost_too_often =
                (lost >= LOST_CLAIMS).then(|| Ending { reason: Reason::WorkerLost, detail: String::new() });
            let ending = plan.ending.clone().or(lost_too_often);
            let kind = plan.kind.filter(|_| ending.is_none());
            let url = QueuedUrl {
                job: queue.job.id.clone(),
                domain: queue.domain.clone(),
                origin: queue.origin.clone(),
                rank: queue.rank,
                lost,
                task,
            };
            self.db.run(
                "INSERT INTO tickets VALUES (?, ?, NULL, ?, ?, ?, ?, ?, ?, ?)",
                params![
                    ticket,
                    self.now + LAPSE,
                    url.job,
                    url.domain,
                    url.origin,
                    url.rank,
                    lost,
                    url.task,
                    kind
                ],
            )?;
            for gate in &plan.gates {
                self.leases.pending.grant(&gate.id, ticket.as_str(), self.now + PENDING);
            }
            kind.inspect(|kind| pass.places.hold(kind, &url.job));
            pass.tickets.push(Issued {
                renders: queue.job.rules.renders,
                ticket: ticket.clone(),
                job: url.job.clone(),
                domain: url.domain.clone(),
                task: PackedTask(url.task.clone()),
                again: place < 0,
                ending,
            });
            self.tickets.insert(ticket, (Arc::new(url), None));
            pass.room -= 1;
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
        let changes = self.budget_changes(domain)?.min(self.now + IDLE);
        Ok(room.map_err(|later| later.min(changes)))
    }

    fn room_in_job(&mut self, queue: &UrlQueue<'_>) -> Result<Room> {
        if has_piled_records(queue.job) {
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
                    if place == 0 && later > self.now + PENDING + BEAT {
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

    /// Takes the queue's job out of its domain's turns.
    fn rest(&mut self, UrlQueue { job, domain, .. }: &UrlQueue<'_>, until: Time) -> Result<Served> {
        self.leave_turns(&job.id, domain)?;
        self.sleep(domain, job.id.as_str(), until).map(|()| Served::Asleep)
    }

    /// Serves a job's first queue, or moves it out of the way.
    fn serve(&mut self, pass: &mut Pass<'_>, queue: &UrlQueue<'_>, is_alone: bool) -> Result<Served> {
        let UrlQueue { job, domain, origin, .. } = queue;
        let troubles = self.troubles(queue)?;
        let given_up = troubles.iter().find(|(trouble, answered)| {
            Some(job.created) <= trouble.drop_all
                || (Some(job.created) <= trouble.drop_unanswered && !answered)
        });
        let blocked =
            self.orders_for(domain)?.blocked.map(|detail| Ending { reason: Reason::Blocked, detail });
        let too_late = job.out_of_time.then(|| Ending { reason: Reason::MaxTime, detail: String::new() });
        let is_blocked = blocked.is_some();
        match blocked.or(too_late).or(given_up.map(|(trouble, _)| trouble.ending.clone())) {
            None => {}
            // A block would wake a job that slept.
            Some(_) if has_piled_records(job) && is_blocked => {
                return Ok(Served::WaitUntil(self.now + RECHECK));
            }
            Some(_) if has_piled_records(job) => return self.rest(queue, self.now + RECHECK),
            ending => {
                let plan = TicketPlan { count: CHUNK, ending, ..TicketPlan::default() };
                return self.issue(pass, queue, &plan).map(|()| Served::GoOn);
            }
        }
        let mut count = if is_alone { VISIT } else { 1 };
        match self.room_at_domain(domain)? {
            Ok(room) => count = count.min(room),
            Err(later) => return Ok(Served::WaitUntil(later)),
        }
        match self.room_in_job(queue)? {
            Ok(room) => count = count.min(room),
            Err(later) => return self.rest(queue, later),
        }
        match self.room_at_origin(queue)? {
            Ok(room) => count = count.min(room),
            Err(later) => {
                self.db.run("UPDATE lines SET parked = ? WHERE id = ?", [self.next_number()?, queue.id])?;
                return self.sleep(domain, origin.as_str(), later).map(|()| Served::Asleep);
            }
        }
        let kind = self.kind_of_work(job, origin)?;
        count = count.min(pass.room_at_workers(job, kind));
        if count == 0 {
            self.wait_for_place(&job.id, kind, domain)?;
            if is_alone {
                return Ok(Served::WaitForPlace);
            }
            return self.rest(queue, self.now + IDLE);
        }
        // The head of a queue holds the URLs that have just failed, so a probe comes from its tail. While
        // a job has had no answer every other probe is a retry, for sites that fail each first request.
        let from_tail = troubles.iter().any(|(trouble, answered)| trouble.pauses % 2 == 0 || *answered);
        let gates = self.gates_for(&job.id, domain, origin)?;
        self.issue(pass, queue, &TicketPlan { count, from_tail, gates, kind: Some(kind), ending: None })?;
        if self.allows_one_ticket(origin)? {
            let lone_ticket = pass.tickets.last().map(|issued| issued.ticket.clone());
            self.sites.cell(origin.as_str())?.keep(self.now + MEMORY).lone_ticket = lone_ticket;
        }
        if !is_alone {
            let values = params![self.behind_first(job, domain, 2)?, domain, job.id];
            self.db.run("UPDATE turns SET turn = ? WHERE domain = ? AND job = ?", values)?;
        }
        Ok(Served::GoOn)
    }

    /// Returns when the domain's jobs may next have work, unless it has none or they wait for a place. Also
    /// returns whether one has gone to sleep.
    fn serve_jobs(&mut self, pass: &mut Pass<'_>, domain: &Domain) -> Result<(Option<Time>, bool)> {
        let mut has_slept = false;
        let stop_at = pass.room.saturating_sub(VISIT);
        for _ in 0..2 * VISIT {
            let sql = "SELECT job FROM turns WHERE domain = ? ORDER BY priority DESC, turn, job LIMIT 2";
            let next_up: Vec<JobId> = self.db.column(sql, [domain])?;
            let Some(first) = next_up.first() else { return Ok((None, has_slept)) };
            if pass.room <= stop_at {
                break;
            }
            pass.moves += 1;
            let sql = "SELECT id, origin, rank FROM lines WHERE job = ? AND domain = ? AND parked IS NULL
                       ORDER BY rank, origin LIMIT 1";
            let queue = self.db.one(sql, params![first, domain], |row| row.try_into())?;
            let (Some(job), Some((id, origin, rank))) = (self.runnable_job(first)?.cloned(), queue) else {
                self.leave_turns(first, domain)?;
                continue;
            };
            match self.serve(pass, &UrlQueue { id, job: &job, domain, origin, rank }, next_up.len() == 1)? {
                Served::GoOn => {}
                Served::Asleep => has_slept = true,
                Served::WaitUntil(later) => return Ok((Some(later), has_slept)),
                Served::WaitForPlace => return Ok((None, has_slept)),
            }
        }
        // Behind the domains that were already due.
        Ok((Some(self.now + Duration::from_micros(1)), has_slept))
    }

    fn visit(&mut self, pass: &mut Pass<'_>, domain: &Domain) -> Result<()> {
        let is_blocked = self.orders_for(domain)?.blocked.is_some();
        let mut wakes = self.first_waking(domain)?;
        let is_waking = wakes.is_some_and(|ends| is_blocked || ends <= self.now);
        if is_waking {
            pass.moves += self.wake_sleepers(domain)?;
        }
        let (later, has_slept) = self.serve_jobs(pass, domain)?;
        if is_waking || has_slept {
            wakes = self.first_waking(domain)?;
        }
        let wakes = wakes.map(|ends| if is_blocked { self.now + Duration::from_micros(1) } else { ends });
        match later.into_iter().chain(wakes).min() {
            Some(due) => self.db.run("INSERT OR REPLACE INTO ready VALUES (?, ?)", params![domain, due])?,
            None => self.db.run("DELETE FROM ready WHERE domain = ?", [domain])?,
        };
        Ok(())
    }

    /// Those that wait for a place go first. If they use up their half of the pass, `is_calling` stays set.
    fn call_waiting_domains(&mut self, pass: &mut Pass<'_>) -> Result<()> {
        while pass.room > 0 && pass.moves < CHUNK / 2 {
            let Some((job, domain)) = self.call_next(&pass.places)? else {
                pass.is_calling = false;
                break;
            };
            self.wake_for_turn(&job, &domain)?;
            pass.called = Some(job);
            pass.moves += 1;
            self.visit(pass, &domain)?;
        }
        pass.called = None;
        Ok(())
    }

    fn visit_due_domains(&mut self, pass: &mut Pass<'_>) -> Result<()> {
        let sql = "SELECT domain FROM ready WHERE due <= ? ORDER BY due, domain LIMIT ?";
        for domain in self.db.column::<Domain>(sql, params![self.now, CHUNK])? {
            if pass.room == 0 || pass.moves >= CHUNK {
                break;
            }
            self.visit(pass, &domain)?;
        }
        Ok(())
    }
}

impl Apply for Dispatch {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<Dispatched> {
        let was_woken = tx.wakes_scheduler;
        let capacity = tx.capacity()?;
        if capacity == 0 || tx.meta.get("")?.budget.is_none() {
            return Ok(Dispatched { tickets: Vec::new(), rest: RECHECK, usage: None });
        }
        tx.end_delays()?;
        let mut pass = Pass {
            seed: &self.seed,
            tickets: Vec::new(),
            places: Places::read(tx, capacity)?,
            room: CHUNK,
            moves: 0,
            is_calling: true,
            called: None,
        };
        tx.call_waiting_domains(&mut pass)?;
        tx.visit_due_domains(&mut pass)?;
        tx.wakes_scheduler = was_woken;
        tx.woken.clear();
        let sql =
            "SELECT min(due) FROM (SELECT min(due) AS due FROM ready UNION ALL SELECT min(due) FROM retries)";
        let later = if pass.is_calling { tx.now } else { tx.db.value(sql, [])?.unwrap_or(Time::NEVER) };
        Ok(Dispatched { tickets: pass.tickets, rest: (later - tx.now).min(RECHECK), usage: None })
    }
}
