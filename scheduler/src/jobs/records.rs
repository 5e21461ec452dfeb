//! Reads a job's records, from the frontier or from the store.

use std::cmp::Reverse;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use mosey_frontier::steps::{JobReport, ReadRecords};
use mosey_model::job::{Job, RecordLog};
use mosey_model::record::Record;
use mosey_model::spelling::is_route;
use mosey_model::{Domain, Fault, JobId, Shard};
use mosey_runtime::Services;
use mosey_store::RECORDS_IN_AN_INDEX;
use url::Url;

use super::choice::Choice;
use super::results::{find_job_if_any, missing};
use crate::words;

const INDEXES_AT_ONCE: usize = 8;

/// Reads one log after the other, a file's worth at a time. So a domain's records come in the order in which
/// they settled.
#[derive(Clone)]
pub struct RecordReader<'a> {
    services: &'a Services,
    job: JobId,
    round: u32,
    /// Of the rounds up to `round`.
    choices: Arc<[Choice]>,
    /// As they were at the start, each with how many of its records have been read.
    logs: Vec<(RecordLog, u64)>,
    /// The frontier's number for the first record of the home shard's log. `None` if it has no records left.
    live_from: Option<u64>,
    /// More may yet come.
    is_growing: bool,
}

impl<'a> RecordReader<'a> {
    /// A job that has ended needs only the store.
    pub async fn open(services: &'a Services, job: JobId) -> Result<Self, Fault> {
        let mut reader = Self {
            services,
            job,
            round: 0,
            choices: Arc::default(),
            logs: Vec::new(),
            live_from: None,
            is_growing: false,
        };
        let id = &reader.job;
        // The frontier goes first: if Redis lost writes, the job has gone on since its summary was stored.
        let in_frontier = services.frontier.job(id).await;
        let found = if let Ok(Some(JobReport { job, shards_down, .. })) = in_frontier {
            if let Some(why) = words::shards_down(&shards_down) {
                return Err(Fault::Unavailable(format!("the records of job {id} cannot all be read: {why}")));
            }
            job
        } else if let Some(stored) = services.store.summary(id).await? {
            stored.job
        } else {
            in_frontier?;
            reader.logs = services.store.stored_logs(id, 0).await?.into_iter().map(|log| (log, 0)).collect();
            if reader.logs.is_empty() {
                return Err(missing(services, id).await?);
            }
            tracing::warn!(
                "Redis has lost its data, and job {id} with it: these are the records that had reached the store"
            );
            return Ok(reader);
        };
        (reader.round, reader.choices) = (found.round, Choice::all_of(&found)?.into());
        reader.follow(&found);
        Ok(reader)
    }

    fn follow(&mut self, job: &Job) {
        for log in job.all_logs() {
            match self.logs.iter_mut().find(|(known, _)| (known.round, known.shard) == (log.round, log.shard))
            {
                Some((known, read)) => known.count = log.count.max(*read),
                None => self.logs.push((log, 0)),
            }
        }
        self.live_from = (job.counts.archived < job.counts.settled).then_some(job.logged);
        self.is_growing = !job.state.has_ended() || job.head.is_some();
    }

    /// It reads only that round's records, also those that a later round has replaced.
    pub(crate) fn of_round(mut self, round: u32) -> Self {
        self.logs.iter_mut().filter(|(log, _)| log.round != round).for_each(|(log, read)| *read = log.count);
        if round < self.round {
            self.logs.retain(|(log, _)| log.round == round);
            (self.round, self.live_from, self.is_growing) = (round, None, false);
            self.choices = Arc::default();
        }
        self
    }

    pub(crate) fn round(&self) -> u32 {
        self.round
    }

    /// Also takes the records that have settled since. Returns whether more may yet come.
    pub(crate) async fn catch_up(&mut self) -> Result<bool, Fault> {
        match find_job_if_any(self.services, &self.job).await?.filter(|report| report.job.round == self.round)
        {
            Some(report) if report.shards_down.is_empty() => self.follow(&report.job),
            Some(_) => {}
            None => self.is_growing = false,
        }
        Ok(self.is_growing)
    }

    /// Says how far it has come, unless it has read the job's last record. It is `ROUND-NUMBER` for the home
    /// shard's log of this round, and then `.ROUND_SHARD_NUMBER` for each other that it has begun.
    pub(crate) fn cursor(&self) -> Option<String> {
        let is_own = |log: &RecordLog| (log.round, log.shard) == (self.round, Shard::HOME);
        let own = self.logs.iter().find(|(log, _)| is_own(log)).map_or(0, |(_, read)| *read);
        let others = self.logs.iter().filter(|(log, read)| !is_own(log) && *read > 0);
        let others: String =
            others.map(|(log, read)| format!(".{}_{}_{read}", log.round, log.shard)).collect();
        (self.is_growing || self.has_unread()).then(|| format!("{}-{own}{others}", self.round))
    }

    /// Of the records that have settled so far.
    pub(crate) fn has_unread(&self) -> bool {
        self.logs.iter().any(|(log, read)| *read < log.count)
    }

    /// `None` if the cursor is not of this round of this job.
    pub(crate) fn starting_at(mut self, cursor: &str) -> Option<Self> {
        let cursor = format!("{}_0_{}", self.round, cursor.strip_prefix(&format!("{}-", self.round))?);
        for place in cursor.split('.') {
            let numbers = place.split('_').map(|number| number.parse().ok()).collect::<Option<Vec<u64>>>()?;
            let [round, shard, number] = numbers[..] else { return None };
            let is_it = |log: &RecordLog| (u64::from(log.round), u64::from(log.shard.0)) == (round, shard);
            match self.logs.iter_mut().find(|(log, _)| is_it(log) && number <= log.count) {
                Some((_, read)) => *read = number,
                None if number == 0 => {}
                None => return None,
            }
        }
        Some(self)
    }

    /// A reader for each log. The seeds are at their starts.
    pub fn by_log(&self) -> impl Iterator<Item = Self> {
        self.logs.iter().map(|log| Self { logs: vec![*log], ..self.clone() })
    }

    /// This URL's record. It reads one file, and any that have no index yet.
    pub async fn find(&self, url: &Url) -> Result<Option<Record>, Fault> {
        let found = self.find_exactly(url).await?;
        if found.is_some() || !url.fragment().is_some_and(is_route) {
            return Ok(found);
        }
        // Only a job that renders tells a page's routes apart.
        let mut page = url.clone();
        page.set_fragment(None);
        let renders =
            find_job_if_any(self.services, &self.job).await?.is_some_and(|report| report.job.rules.renders);
        if renders { Ok(None) } else { self.find_exactly(&page).await }
    }

    async fn find_exactly(&self, url: &Url) -> Result<Option<Record>, Fault> {
        let layout = self.services.frontier.layout().await.ok().filter(|_| self.logs.len() > 1);
        let likely = layout.map(|layout| layout.shard_of(&Domain::of(url)));
        let mut logs: Vec<_> = self.logs.iter().map(|(log, _)| *log).collect();
        logs.sort_by_key(|log| (Some(log.shard) != likely, Reverse(log.round)));
        for log in logs {
            let starts = (0..log.count).step_by(RECORDS_IN_AN_INDEX as usize);
            let mut found =
                stream::iter(starts).map(|first| self.find_from(log, first, url)).buffered(INDEXES_AT_ONCE);
            while let Some(record) = found.try_next().await? {
                if record.is_some() {
                    return Ok(record);
                }
            }
        }
        Ok(None)
    }

    /// Among the records that one index covers.
    async fn find_from(&self, log: RecordLog, first: u64, url: &Url) -> Result<Option<Record>, Fault> {
        let end = log.count.min(first + RECORDS_IN_AN_INDEX);
        let indexed = match end - first > RecordLog::IN_A_FILE {
            true => self.services.store.look_up(&self.job, log, first, url.as_str()).await?,
            false => None,
        };
        let quoted = serde_json::Value::from(url.as_str()).to_string();
        for start in indexed.unwrap_or_else(|| (first..end).step_by(RecordLog::IN_A_FILE as usize).collect())
        {
            for line in self.lines(log, start).await?.iter().filter(|line| line.contains(&quoted)) {
                let record = self.parse(line)?;
                if record.url == url.as_str() && !self.is_replaced(log, line)? {
                    return Ok(Some(record));
                }
            }
        }
        Ok(None)
    }

    pub fn parse(&self, line: &str) -> Result<Record, Fault> {
        serde_json::from_str(line)
            .map_err(|error| Fault::Fatal(format!("a record of job {} is unreadable: {error}", self.job)))
    }

    /// By the record of a later round.
    fn is_replaced(&self, log: RecordLog, line: &str) -> Result<bool, Fault> {
        let mut later = self.choices.iter().filter(|choice| choice.may_take(log.round, line)).peekable();
        let record = later.peek().map(|_| self.parse(line)).transpose()?;
        Ok(record.is_some_and(|record| later.any(|choice| choice.takes(&record))))
    }

    pub async fn next_records(&mut self) -> Result<Vec<Record>, Fault> {
        self.next().await?.iter().map(|line| self.parse(line)).collect()
    }

    /// Lines of JSON. None are left when there are none.
    pub async fn next(&mut self) -> Result<Vec<String>, Fault> {
        self.next_up_to(RecordLog::IN_A_FILE as usize).await
    }

    pub(crate) async fn next_up_to(&mut self, most: usize) -> Result<Vec<String>, Fault> {
        let mut taken = Vec::new();
        while taken.len() < most
            && let Some(at) = self.logs.iter().position(|(log, read)| *read < log.count)
        {
            let (log, read) = self.logs[at];
            let mut lines = self.lines(log, read).await?.into_iter();
            while taken.len() < most
                && let Some(line) = lines.next()
            {
                self.logs[at].1 += 1;
                taken.extend((!self.is_replaced(log, &line)?).then_some(line));
            }
            // The rest of a file that is left half read would have to be read again.
            if !taken.is_empty() && self.logs[at].1 < log.count {
                break;
            }
        }
        Ok(taken)
    }

    /// From number `from` on, up to a file's worth.
    async fn lines(&self, log: RecordLog, from: u64) -> Result<Vec<String>, Fault> {
        let Services { frontier, store, .. } = self.services;
        let job = &self.job;
        let mut lines = Vec::new();
        if let Some(live_from) = self.live_from.filter(|_| log.round == self.round) {
            let from = Some(if log.shard == Shard::HOME { live_from + from } else { from });
            let read = frontier.shard(log.shard).run(ReadRecords { job: job.clone(), from }).await?;
            lines =
                read.filter(|read| read.job.round == self.round).map(|read| read.lines).unwrap_or_default();
        }
        if lines.is_empty() {
            let within = from % RecordLog::IN_A_FILE;
            let file = store.records(job, log, from - within).await?.unwrap_or_default();
            lines = file.lines().skip(within as usize).map(String::from).collect();
        }
        if lines.is_empty() {
            self.services.check_store().await?;
            let store = store.address();
            return Err(Fault::Fatal(format!(
                "the records of job {job} from number {from} on are missing from {store}"
            )));
        }
        lines.truncate((log.count - from).try_into().unwrap_or(usize::MAX));
        store.without_purged(lines).await
    }
}
