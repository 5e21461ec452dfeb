//! Publishes the URLs that are due.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::try_join_all;
use mosey_frontier::limits::LOST_CLAIMS;
use mosey_frontier::steps::{Dispatch, Dispatched, Issued, Requeue, Settle};
use mosey_frontier::{Frontier, Outage, Wake, in_each};
use mosey_model::failure::Failure;
use mosey_model::record::{Reason, Record};
use mosey_model::report::Ending;
use mosey_model::task::Task;
use mosey_model::{Fault, Layout, Shard, Token};
use mosey_runtime::Services;
use mosey_runtime::health::Dependency;
use mosey_runtime::queue::{Lane, Message, Publisher};
use mosey_runtime::telemetry::{self, Span, SpanKind, Subject};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::places::Places;
use crate::metrics::METRICS;
use crate::words;

/// Changes that come this close together share a dispatch.
const LEAST_REST: Duration = Duration::from_millis(1);
/// The busier it is the longer it rests, so that tickets share a step and a message.
const REST_FOR_A_TICKET: Duration = Duration::from_millis(2);

/// A place that comes free in another shard wakes nobody here.
const LOOK_FOR_A_PLACE: Duration = Duration::from_millis(50);

/// A shard, as a source of tickets.
struct Source<'a> {
    frontier: Frontier,
    shard: Shard,
    /// Set if there are others.
    places: Option<&'a Places>,
    /// Only a dispatcher that has rested listens. Until then changes add up in the frontier, at no cost.
    rested: Notify,
    changed: Notify,
}

impl Source<'_> {
    /// The tickets, and how long to rest. `None` during an outage.
    async fn dispatch(&self, timeout: Duration) -> Result<Option<(Vec<Issued>, Duration)>, Fault> {
        let elsewhere = self.places.map(|places| places.reserve(self.shard));
        let mut reply =
            self.frontier.try_once(Dispatch { seed: Token::generate(), timeout, elsewhere }).await?;
        let usage = reply.as_mut().and_then(|reply| reply.usage.take());
        let most_rest = if usage.as_ref().is_some_and(|usage| usage.has_waiters) {
            LOOK_FOR_A_PLACE
        } else {
            Duration::MAX
        };
        self.places.inspect(|places| places.note(self.shard, usage));
        Ok(reply.map(|Dispatched { tickets, rest, .. }| (tickets, rest.min(most_rest))))
    }
}

/// When stopped, it still publishes the tickets that it holds, which would otherwise have to lapse.
pub(super) async fn run(services: &Services, layout: Layout, stop: &CancellationToken) -> Result<(), Fault> {
    let places = layout.is_split().then(Places::default);
    let source = |shard| {
        let frontier = services.frontier.shard(shard);
        (
            shard,
            Source {
                frontier,
                shard,
                places: places.as_ref(),
                rested: Notify::new(),
                changed: Notify::new(),
            },
        )
    };
    let sources: &HashMap<_, _> = &layout.with_domains().map(source).collect();
    let listen = |shard| async move {
        loop {
            sources[&shard].rested.notified().await;
            sources[&shard].frontier.changed(Wake::Tickets).await?;
            sources[&shard].changed.notify_one();
            tokio::time::sleep(LEAST_REST).await;
        }
    };
    tokio::select! {
        failed = in_each(layout.with_domains(), listen) => failed,
        stopped = reconnect_until_stopped(services, layout, sources, stop) => stopped,
    }
}

/// All shards share one connection.
async fn reconnect_until_stopped(
    services: &Services,
    layout: Layout,
    sources: &HashMap<Shard, Source<'_>>,
    stop: &CancellationToken,
) -> Result<(), Fault> {
    let connecting = Outage::of("the work queue");
    let publishing = &Outage::of("the work queue to take URLs");
    while let Some(publisher) =
        stop.run_until_cancelled(connecting.outlast(|| services.queue.publisher(layout))).await
    {
        let publisher = publisher?;
        services.health.set(Dependency::Queue, true);
        let (shared, failed) = (&*publisher, &stop.child_token());
        let publish = |shard| async move {
            let _ends_the_others = failed.clone().drop_guard();
            publish_until_failure(services, shared, publishing, &sources[&shard], failed).await
        };
        in_each(layout.with_domains(), publish).await?;
        services.health.set(Dependency::Queue, false);
        stop.run_until_cancelled(publisher.close()).await;
        stop.run_until_cancelled(tokio::time::sleep(Duration::from_millis(100))).await;
    }
    Ok(())
}

async fn publish_until_failure(
    services: &Services,
    publisher: &dyn Publisher,
    outage: &Outage,
    source: &Source<'_>,
    stop: &CancellationToken,
) -> Result<(), Fault> {
    let Source { frontier, rested, changed, .. } = source;
    while !stop.is_cancelled() && publisher.is_connected() {
        let Some((tickets, rest)) = source.dispatch(services.settings.fetch.timeout).await? else {
            tokio::time::sleep(Duration::from_millis(250)).await;
            continue;
        };
        let dispatched_at = tokio::time::Instant::now();
        let (doomed, due): (Vec<_>, Vec<_>) = tickets.into_iter().partition(|issued| issued.ending.is_some());
        let issued = due.len();
        try_join_all(doomed.into_iter().map(|issued| settle_unrequested(frontier, issued))).await?;
        if !due.is_empty() && outage.sift(publish(services, publisher, &due).await)?.is_none() {
            // Only those that no worker has claimed go back.
            let recall = |issued: Issued| {
                frontier.try_once(Requeue { ticket: issued.ticket, claimant: None, retry: None })
            };
            return try_join_all(due.into_iter().rev().map(recall)).await.map(drop);
        }
        if !rest.is_zero() {
            if issued > 1 {
                tokio::time::sleep_until(
                    dispatched_at + publisher.linger().min(REST_FOR_A_TICKET * issued as u32),
                )
                .await;
            }
            if dispatched_at.elapsed() < rest {
                rested.notify_one();
                stop.run_until_cancelled(tokio::time::timeout_at(dispatched_at + rest, changed.notified()))
                    .await;
            }
        }
    }
    Ok(())
}

async fn publish(services: &Services, publisher: &dyn Publisher, due: &[Issued]) -> Result<(), Fault> {
    let mut messages = Vec::new();
    let mut spans = Vec::new();
    for issued @ Issued { ticket, job, domain, .. } in due {
        let task = issued.task.unpack()?;
        let message = Message {
            ticket: ticket.clone(),
            job: job.clone(),
            domain: domain.clone(),
            url: task.url.to_string(),
            lane: if issued.renders { Lane::Browser } else { Lane::Http },
            trace: None,
        };
        let span = Span::of_url(&subject(issued, &task), None, || {
            let (name, attributes) = services.queue.describe("send", &message);
            telemetry::span(name, SpanKind::Producer, attributes)
        });
        messages.push(Message { trace: span.carried(), ..message });
        spans.push(span);
    }
    let published = publisher.publish(messages).await;
    match &published {
        Ok(()) => drop(METRICS.dispatched.inc_by(due.len() as u64)),
        Err(fault) => spans.iter().for_each(|span| span.fail("unconfirmed", &fault.to_string())),
    }
    published
}

fn subject<'a>(issued: &'a Issued, task: &'a Task) -> Subject<'a> {
    Subject { job: &issued.job, domain: &issued.domain, task, again: issued.again }
}

/// `detail` is the frontier's. For a site that was given up on, it says what happened to another request.
fn why_unrequested(reason: Reason, detail: &str, attempts: u32) -> String {
    match reason {
        Reason::WorkerLost => format!("{LOST_CLAIMS} workers were lost while they had this URL"),
        Reason::MaxTime => words::OUT_OF_TIME.into(),
        Reason::Blocked => detail.into(),
        _ => {
            let what = if attempts == 0 { "never requested" } else { "not requested again" };
            let cause = detail.trim_start_matches(Failure::ANSWERED);
            format!("{what}, since mosey gave up on its site after a failed request: {cause}")
        }
    }
}

async fn settle_unrequested(frontier: &Frontier, issued: Issued) -> Result<(), Fault> {
    let Some(Ending { reason, detail }) = &issued.ending else { return Ok(()) };
    let task = issued.task.unpack()?;
    let detail = why_unrequested(*reason, detail, task.attempts);
    let span = Span::of_url(&subject(&issued, &task), None, || {
        telemetry::span("end unrequested", SpanKind::Internal, [])
    });
    let record =
        Record { trace_id: span.trace_id(), ..Record::of(&task, issued.domain) }.ended_by(*reason, detail);
    span.settled(&record);
    frontier.try_once(Settle::new(issued.ticket, None, &record)).await.map(drop)
}
