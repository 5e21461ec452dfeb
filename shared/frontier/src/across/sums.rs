//! One answer for the whole fleet. A shard that is down is left out, and the reports on a job and on the fleet
//! name it.

use std::collections::{HashMap, VecDeque};

use futures_util::future::{join_all, try_join_all};
use indexmap::IndexSet;
use mosey_model::job::Job;
use mosey_model::{Fault, JobId, Layout, Shard, Time};

use crate::Frontier;
use crate::limits::CHUNK;
use crate::steps::{
    Condemn, DomainReport, DomainSet, Fleet, JobReport, ListDomains, ListJobs, Load, ReadFleet, ReadJob,
    ReadLoad,
};

/// The answers of the shards that gave one, and the others.
async fn ask<T, F>(
    shards: impl Iterator<Item = Shard>,
    question: impl Fn(Shard) -> F,
) -> Result<(Vec<(Shard, T)>, Vec<Shard>), Fault>
where
    F: Future<Output = Result<T, Fault>>,
{
    let shards: Vec<_> = shards.collect();
    let mut answers = Vec::new();
    let mut down = Vec::new();
    for (&shard, answer) in shards.iter().zip(join_all(shards.iter().copied().map(question)).await) {
        match answer {
            Ok(answer) => answers.push((shard, answer)),
            Err(Fault::Unavailable(_)) if shard != Shard::HOME => down.push(shard),
            Err(fault) => return Err(fault),
        }
    }
    Ok((answers, down))
}

impl Frontier {
    /// `None` if the frontier does not have it.
    pub async fn job(&self, id: &JobId) -> Result<Option<JobReport>, Fault> {
        let read = |shard| async move { self.shard(shard).run(ReadJob { job: id.clone() }).await };
        let Some(mut report) = read(Shard::HOME).await? else { return Ok(None) };
        let (parts, down) = ask(report.job.live_parts(), read).await?;
        report.shards_down = down;
        // A paused address may hold domains in many shards.
        let mut holds = IndexSet::<_, foldhash::fast::RandomState>::from_iter(report.holds.drain(..));
        for (shard, part) in parts {
            let Some(part) = part.filter(|part| part.job.created == report.job.created) else { continue };
            report.job.add_part(shard, &part.job);
            holds.extend(part.holds);
            for retries in part.retries {
                match report.retries.iter_mut().find(|known| known.cause == retries.cause) {
                    Some(known) => {
                        known.count += retries.count;
                        known.next = known.next.min(retries.next);
                    }
                    None => report.retries.push(retries),
                }
            }
        }
        report.holds.extend(holds);
        Ok(Some(report))
    }

    /// Every job that has not been retired, newest first.
    pub async fn jobs(&self) -> Result<Vec<Job>, Fault> {
        let mut jobs = self.jobs_in(Shard::HOME).await?;
        let heads = jobs.iter_mut().filter(|job| job.head.is_some());
        let mut heads: HashMap<_, _> = heads.map(|job| ((job.id.clone(), job.created), job)).collect();
        if !heads.is_empty() {
            for (shard, parts) in
                ask(self.layout().await?.with_domains(), |shard| self.jobs_in(shard)).await?.0
            {
                for part in parts {
                    if let Some(head) = heads.get_mut(&(part.id.clone(), part.created)) {
                        head.add_part(shard, &part);
                    }
                }
            }
        }
        Ok(jobs)
    }

    async fn jobs_in(&self, shard: Shard) -> Result<Vec<Job>, Fault> {
        let mut jobs: Vec<Job> = Vec::new();
        loop {
            let chunk =
                self.shard(shard).run(ListJobs { before: jobs.last().map(|job| job.id.clone()) }).await?;
            let is_last = chunk.len() < CHUNK as usize;
            jobs.extend(chunk);
            if is_last {
                return Ok(jobs);
            }
        }
    }

    pub async fn fleet(&self) -> Result<Fleet, Fault> {
        let read = |shard| async move { self.shard(shard).run(ReadFleet {}).await };
        let (mut shards, shards_down) = ask(self.layout().await?.all(), read).await?;
        let mut fleet = Fleet { shards_down, ..shards.remove(0).1 };
        for (_, shard) in shards {
            fleet.tickets += shard.tickets;
            fleet.full |= shard.full;
            fleet.awaits_orders |= shard.awaits_orders;
            fleet.held_until = fleet.held_until.max(shard.held_until);
            fleet.data_lost_at = fleet.data_lost_at.max(shard.data_lost_at);
        }
        Ok(fleet)
    }

    pub async fn load(&self) -> Result<Load, Fault> {
        let read = |shard| async move { self.shard(shard).run(ReadLoad {}).await };
        let (shards, _) = ask(self.layout().await?.with_domains(), read).await?;
        Ok(Load {
            unserved: shards.iter().map(|(_, load)| load.unserved).sum(),
            holds: shards.iter().map(|(_, load)| load.holds).sum(),
        })
    }

    /// In every shard, or it fails. Returns their epochs.
    pub async fn condemn(&self, files: &[String]) -> Result<Vec<Time>, Fault> {
        let condemn = |shard| async move { self.shard(shard).run(Condemn { files: files.into() }).await };
        try_join_all(self.layout().await?.all().map(condemn)).await
    }

    pub async fn domains(&self, which: DomainSet) -> Result<DomainList, Fault> {
        let layout = self.layout().await?;
        let cursors =
            layout.with_domains().map(|shard| Cursor { shard, from: Some(0), read: VecDeque::new() });
        Ok(DomainList {
            frontier: self.clone(),
            layout,
            which,
            cursors: cursors.collect(),
            shards_down: Vec::new(),
        })
    }
}

/// Merges the shards' lists, in the order of their `DomainSet`.
pub struct DomainList {
    frontier: Frontier,
    layout: Layout,
    which: DomainSet,
    cursors: Vec<Cursor>,
    pub shards_down: Vec<Shard>,
}

struct Cursor {
    shard: Shard,
    /// `None` at the end.
    from: Option<u64>,
    read: VecDeque<DomainReport>,
}

impl Cursor {
    async fn fill(&mut self, frontier: &Frontier, layout: Layout, which: DomainSet) -> Result<(), Fault> {
        while let (true, Some(from)) = (self.read.is_empty(), self.from) {
            self.from = None;
            let chunk = frontier.shard(self.shard).run(ListDomains { which, from }).await?;
            self.from = (chunk.len() == CHUNK as usize).then_some(from + u64::from(CHUNK));
            // A shard also has the limits of other shards' domains.
            self.read
                .extend(chunk.into_iter().filter(|report| layout.shard_of(&report.domain) == self.shard));
        }
        Ok(())
    }
}

impl DomainList {
    /// Fewer only at the end.
    pub async fn take(&mut self, count: usize) -> Result<Vec<DomainReport>, Fault> {
        let Self { frontier, layout, which, cursors, shards_down } = self;
        let mut taken = Vec::new();
        while taken.len() < count {
            let filled =
                join_all(cursors.iter_mut().map(|cursor| cursor.fill(frontier, *layout, *which))).await;
            for (cursor, filled) in cursors.iter().zip(filled) {
                match filled {
                    Err(Fault::Unavailable(_)) if layout.is_split() => shards_down.push(cursor.shard),
                    filled => filled?,
                }
            }
            let next = cursors.iter_mut().filter(|cursor| !cursor.read.is_empty()).min_by(|a, b| {
                let (a, b) = (&a.read[0], &b.read[0]);
                if *which == DomainSet::Busy { b.waiting.cmp(&a.waiting) } else { a.domain.cmp(&b.domain) }
            });
            let Some(next) = next else { break };
            taken.extend(next.read.pop_front());
        }
        Ok(taken)
    }
}
