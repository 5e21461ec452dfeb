//! Moves a job's waiting URLs to the store when Redis has no room for them, and back as room comes free.
//! `window.lua` and `spill.lua` have the other half.

use std::time::Duration;

use futures_util::future::try_join_all;
use mosey_frontier::limits::{CHUNK, IDLE, RECHECK};
use mosey_frontier::steps::{
    Backlog, OverflowRange, Pointer, ReadBacklog, ReadOverflow, Refill, SkippedUrls, Spill, Unspill,
    UnspillSource, Unspilled, UrlGroup, new_item, queue_name,
};
use mosey_frontier::{BATCH_WEIGHT, Frontier};
use mosey_model::record::{Reason, Record};
use mosey_model::task::{PackedTask, Task};
use mosey_model::{Domain, Fault, JobId, Origin, Shard, redact};
use mosey_runtime::Services;
use mosey_store::Segments;
use tokio::time::Instant;

use crate::words;

const SEGMENT_BYTES: usize = 4 << 20;
const READ_AT_ONCE: usize = 4000;
const BLOCKS_AT_ONCE: usize = 16;
/// Then it looks whether something else has become more urgent.
const LONGEST_TURN: Duration = Duration::from_millis(100);

struct Mover<'a> {
    frontier: Frontier,
    segments: Segments,
    job: &'a JobId,
    backlog: &'a Backlog,
}

struct WaitingUrl {
    packed: PackedTask,
    task: Task,
    domain: Domain,
    queue: String,
}

impl WaitingUrl {
    fn read(packed: &str) -> Result<Self, Fault> {
        let packed = PackedTask(packed.into());
        let task = packed.unpack()?;
        Ok(Self {
            domain: Domain::of(&task.url),
            queue: queue_name(task.depth, &Origin::of(&task.url)),
            task,
            packed,
        })
    }

    fn read_all<'a>(packed: impl Iterator<Item = &'a str>) -> Result<Vec<Self>, Fault> {
        packed.map(Self::read).collect()
    }
}

/// Returns how long to rest if there is news, and if there is none.
pub(super) async fn tend(
    services: &Services,
    shard: Shard,
    job: &JobId,
) -> Result<(Duration, Duration), Fault> {
    let frontier = services.frontier.shard(shard);
    let began = Instant::now();
    while began.elapsed() < RECHECK {
        let Some(backlog) = &frontier.run(ReadBacklog { job: job.clone() }).await? else {
            return Ok((Duration::ZERO, IDLE));
        };
        let segments = services.store.segments(job, backlog.created, shard);
        let mover = Mover { frontier: frontier.clone(), segments, job, backlog };
        let refills = try_join_all(backlog.refills.iter().map(|refill| mover.refill(refill)));
        let moved = tokio::join!(refills, mover.empty_overflow(), mover.open_segment());
        let [refilled, emptied, opened] = [!moved.0?.is_empty(), moved.1?, moved.2?];
        if !(refilled || emptied || opened) {
            // Nothing tells of room that comes free.
            let waits = backlog.overflow + backlog.stored > 0;
            return Ok((LONGEST_TURN / 10, if waits { RECHECK / 2 } else { IDLE }));
        }
    }
    Ok((Duration::ZERO, Duration::ZERO))
}

impl Mover<'_> {
    fn no_urls(&self, source: UnspillSource) -> Unspill {
        let skipped = self.backlog.out_of_time.then(SkippedUrls::default);
        Unspill { job: self.job.clone(), source, count: 0, groups: Vec::new(), skipped }
    }

    /// The first items, up to so many and about so many bytes. There are none if another scheduler was first.
    async fn read_overflow(
        &self,
        most: u64,
        most_bytes: usize,
    ) -> Result<(OverflowRange, Vec<String>), Fault> {
        let Backlog { created, epoch, first, .. } = *self.backlog;
        let mut range = OverflowRange { created, epoch, first, count: 0, bytes: 0 };
        let mut items = Vec::new();
        while range.count < most && range.bytes < most_bytes {
            let count = READ_AT_ONCE.min((most - range.count) as usize);
            let read = self
                .frontier
                .run(ReadOverflow { job: self.job.clone(), range: range.clone(), count })
                .await?;
            if read.is_empty() {
                return Ok((range, Vec::new()));
            }
            range.count += read.len() as u64;
            range.bytes += read.iter().map(String::len).sum::<usize>();
            items.extend(read);
        }
        Ok((range, items))
    }

    /// Returns whether there was anything to do.
    async fn empty_overflow(&self) -> Result<bool, Fault> {
        let Backlog { overflow, overflow_fits, spills, .. } = *self.backlog;
        let most = match (overflow_fits, spills) {
            (true, _) => overflow.min(CHUNK.into()),
            (false, true) => overflow,
            (false, false) => 0,
        };
        let (range, items) = self.read_overflow(most, SEGMENT_BYTES).await?;
        if items.is_empty() {
            return Ok(false);
        } else if !overflow_fits {
            return self.spill(range, items).await.map(|()| true);
        }
        let mut urls = WaitingUrl::read_all(items.iter().map(|item| &item[1..]))?;
        urls.sort_by(|a, b| a.queue.cmp(&b.queue));
        let mut step = self.no_urls(UnspillSource::Overflow(range));
        add(&mut step, &urls, None);
        self.frontier.run(step).await.map(|_| true)
    }

    async fn spill(&self, range: OverflowRange, items: Vec<String>) -> Result<(), Fault> {
        // Shallow ones first, and then each queue's together and in their order.
        let sort = move || {
            let keyed = items.iter().map(|item| {
                let WaitingUrl { packed, task, domain, queue } = WaitingUrl::read(&item[1..])?;
                Ok(((task.depth, domain, queue), packed.0))
            });
            let mut keyed = keyed.collect::<Result<Vec<_>, Fault>>()?;
            keyed.sort_by(|(a, _), (b, _)| a.cmp(b));
            Ok(keyed.into_iter().map(|(_, line)| line).collect())
        };
        let lines = tokio::task::spawn_blocking(sort)
            .await
            .map_err(|error| Fault::Unavailable(error.to_string()))??;
        let (name, size) = self.segments.put(lines).await?;
        let segment = Pointer { segment: name.clone(), place: 0..size }.to_string();
        if !self.frontier.run(Spill { job: self.job.clone(), range, segment }).await? {
            self.segments.remove(&name).await?;
        }
        Ok(())
    }

    /// Gives the oldest segment's blocks to their queues. Returns whether it was wanted.
    async fn open_segment(&self) -> Result<bool, Fault> {
        let Some(mut was) = self.backlog.segment.clone() else { return Ok(false) };
        let Pointer { segment, place } = was.parse()?;
        let pointer = |place| Pointer { segment: segment.clone(), place }.to_string();
        let mut blocks = self.segments.read(&segment, place.clone()).await?;
        let began = Instant::now();
        loop {
            let mut step = self.no_urls(UnspillSource::Segment { was: was.clone(), rest: None });
            let mut rest = None;
            for _ in 0..BLOCKS_AT_ONCE {
                let block = blocks.next_block()?;
                add(
                    &mut step,
                    &WaitingUrl::read_all(block.lines.lines())?,
                    Some(pointer(block.place.clone())),
                );
                rest = (!blocks.is_empty()).then(|| pointer(block.place.end..place.end));
                if rest.is_none() || step.weight() >= BATCH_WEIGHT / 2 {
                    break;
                }
            }
            step.source = UnspillSource::Segment { was, rest: rest.clone() };
            let wants_more = self.frontier.run(step).await? == Unspilled::WantsMore;
            match rest.filter(|_| wants_more && began.elapsed() < LONGEST_TURN) {
                Some(rest) => was = rest,
                None => return Ok(true),
            }
        }
    }

    async fn refill(&self, Refill { queue, pointers }: &Refill) -> Result<(), Fault> {
        let mut urls = Vec::new();
        for pointer in pointers {
            let Pointer { segment, place } = pointer.parse()?;
            let block = self.segments.read(&segment, place).await?.next_block()?;
            urls.extend(
                WaitingUrl::read_all(block.lines.lines())?.into_iter().filter(|url| url.queue == *queue),
            );
        }
        let lacking =
            || Fault::Unavailable(format!("a segment of job {} is not as it was written", self.job));
        let domain = urls.first().ok_or_else(lacking)?.domain.clone();
        let items = if self.backlog.out_of_time { Vec::new() } else { items_of(&urls) };
        let source = UnspillSource::Queue { domain, queue: queue.clone(), pointers: pointers.clone(), items };
        let mut step = Unspill { count: urls.len(), ..self.no_urls(source) };
        step.skipped.iter_mut().for_each(|skipped| skip(skipped, &urls));
        self.frontier.run(step).await.map(drop)
    }
}

fn items_of(urls: &[WaitingUrl]) -> Vec<String> {
    urls.iter().map(|url| new_item(&url.packed.0)).collect()
}

/// `urls` are sorted by queue, and `pointer` is to the block that has them.
fn add(step: &mut Unspill, urls: &[WaitingUrl], pointer: Option<String>) {
    step.count += urls.len();
    if let Some(skipped) = &mut step.skipped {
        return skip(skipped, urls);
    }
    for urls in urls.chunk_by(|a, b| a.queue == b.queue) {
        let WaitingUrl { domain, queue, .. } = &urls[0];
        let pointer = pointer.clone();
        let is_long = pointer.is_some() && step.groups.last().is_some_and(|before| before.queue == *queue);
        let items = if is_long { Vec::new() } else { items_of(urls) };
        step.groups.push(UrlGroup {
            domain: domain.clone(),
            queue: queue.clone(),
            count: urls.len(),
            items,
            pointer,
        });
    }
}

fn skip(skipped: &mut SkippedUrls, urls: &[WaitingUrl]) {
    for WaitingUrl { task, domain, .. } in urls {
        if skipped.lines.is_empty() {
            skipped.example = redact::urls(&format!("{}: {}", task.url, words::OUT_OF_TIME));
        }
        let record = Record::of(task, domain.clone()).ended_by(Reason::MaxTime, words::OUT_OF_TIME);
        skipped.lines.push(serde_json::to_string(&record).expect("a record is plain data"));
    }
}
