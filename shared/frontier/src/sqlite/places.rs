//! Shares the workers' places, as `places.lua` explains. Embedded mode has no tenants, so each kind of work
//! is one share.

use foldhash::HashMap;
use mosey_model::job::Job;
use mosey_model::{Domain, JobId, Origin, Time};
use rusqlite::{Result, params};

use super::sql::Sql;
use super::state::Tx;
use crate::limits::{HELD_FOR_EACH_FREE, LAPSE, PLACE, SILENCE};

const BROWSER: &str = "browser";

/// The places as one dispatch sees them.
pub(super) struct Places {
    free: u64,
    renders: u64,
    /// By kind and job.
    held: HashMap<(String, JobId), u64>,
}

impl Places {
    pub(super) fn read(tx: &Tx<'_>, capacity: u64) -> Result<Self> {
        let sql = "SELECT kind, job, count(*), sum(lapses >= ?) FROM tickets GROUP BY kind, job";
        let groups: Vec<(Option<String>, JobId, u32, u32)> =
            tx.db.all(sql, [tx.now + (LAPSE - SILENCE)], |row| row.try_into())?;
        let out: u64 = groups.iter().map(|(.., heard_of)| u64::from(*heard_of)).sum();
        Ok(Self {
            free: capacity.saturating_sub(out),
            renders: tx.renders()?,
            held: groups
                .into_iter()
                .filter_map(|(kind, job, count, _)| Some(((kind?, job), count.into())))
                .collect(),
        })
    }

    fn in_share(&self, kind: &str) -> u64 {
        self.held.iter().filter(|((own, _), _)| own == kind).map(|(_, count)| count).sum()
    }

    fn in_flow(&self, kind: &str, job: &JobId) -> u64 {
        self.held.get(&(kind.into(), job.clone())).copied().unwrap_or(0)
    }

    pub(super) fn hold(&mut self, kind: &str, job: &JobId) {
        *self.held.entry((kind.into(), job.clone())).or_default() += 1;
        self.free -= 1;
    }

    /// How many of the free places a job may take.
    pub(super) fn room(&self, job: &JobId, kind: &str) -> u32 {
        let in_share = self.in_share(kind);
        let free =
            if kind == BROWSER { self.free.min(self.renders.saturating_sub(in_share)) } else { self.free };
        let greed = u64::from(HELD_FOR_EACH_FREE);
        match (greed * free).saturating_sub(in_share).div_ceil(greed + 1) {
            0 => u32::from(in_share < 2 * greed * free && self.in_flow(kind, job) == 0),
            room => room.try_into().unwrap_or(u32::MAX),
        }
    }
}

/// What a place weighs for a job of this priority, in microseconds.
fn unit_of(priority: i32) -> u64 {
    let weighed =
        PLACE.as_micros() as i64 * i64::from(10 - priority.min(0)) / i64::from(10 + priority.max(0));
    weighed.unsigned_abs()
}

impl Tx<'_> {
    pub(super) fn kind_of_work(&mut self, job: &Job, origin: &Origin) -> Result<&'static str> {
        let is_quick = self.sites.get(origin.as_str())?.is_quick;
        Ok(if job.rules.renders {
            BROWSER
        } else if is_quick {
            "quick"
        } else {
            "slow"
        })
    }

    pub(super) fn wait_for_place(&self, job: &JobId, kind: &str, domain: &Domain) -> Result<()> {
        self.db.run(
            "INSERT OR IGNORE INTO awaiting_place VALUES (?, ?, ?, ?)",
            params![kind, job, domain, self.now],
        )?;
        let sql = "INSERT OR IGNORE INTO last_turns VALUES (?1, ?2, ?3), (?1, '', ?3)";
        self.db.run(sql, params![kind, job, self.now]).map(drop)
    }

    /// For a job that does not run. If it is resumed, it rejoins its domains.
    pub(super) fn forget_waits(&self, job: &JobId) -> Result<()> {
        self.db.run("DELETE FROM awaiting_place WHERE job = ?", [job])?;
        self.drop_idle_turns()
    }

    fn drop_idle_turns(&self) -> Result<()> {
        let sql = "DELETE FROM last_turns AS t WHERE NOT EXISTS
                   (SELECT 1 FROM awaiting_place AS a WHERE a.kind = t.kind AND (t.job = '' OR a.job = t.job))";
        self.db.run(sql, []).map(drop)
    }

    /// Takes the domain whose turn it is out of its flow. `None` if none that waits has room.
    pub(super) fn call_next(&mut self, places: &Places) -> Result<Option<(Job, Domain)>> {
        let score = |turn: Time, held: u64, priority| turn.0.unsigned_abs() + held * unit_of(priority);
        let mut shares: Vec<(String, Time)> =
            self.db.all("SELECT kind, turn FROM last_turns WHERE job = '' ORDER BY kind", [], |row| {
                row.try_into()
            })?;
        shares.sort_by_key(|(kind, turn)| score(*turn, places.in_share(kind), 0));
        for (kind, _) in shares {
            let sql = "SELECT job, turn FROM last_turns WHERE kind = ? AND job != '' ORDER BY job";
            let mut flows = Vec::new();
            for (id, turn) in self.db.all(sql, [&kind], |row| <(JobId, Time)>::try_from(row))? {
                let held = places.in_flow(&kind, &id);
                flows.extend(self.job(&id)?.map(|job| (score(turn, held, job.rules.priority), job.clone())));
            }
            let first = flows.into_iter().min_by_key(|(score, _)| *score);
            let Some((_, job)) = first.filter(|(_, job)| places.room(&job.id, &kind) > 0) else { continue };
            let sql = "DELETE FROM awaiting_place WHERE kind = ?1 AND job = ?2 AND domain =
                       (SELECT domain FROM awaiting_place WHERE kind = ?1 AND job = ?2 ORDER BY since, domain)
                       RETURNING domain";
            let domain = self.db.value(sql, params![kind, job.id])?;
            let sql = "UPDATE last_turns SET turn = ? WHERE kind = ? AND job IN (?, '')";
            self.db.run(sql, params![self.now, kind, job.id])?;
            self.drop_idle_turns()?;
            return Ok(domain.map(|domain| (job, domain)));
        }
        Ok(None)
    }
}
