//! The spans, counters and log lines of a visit, kept apart so that the visit reads as its steps.
//! Log lines are redacted where they are written out.

use std::time::{Duration, SystemTime};

use mosey_frontier::steps::Charge;
use mosey_model::JobId;
use mosey_model::failure::Failure;
use mosey_model::record::{Outcome, Record};
use mosey_model::report::{Report, Verdict};
use mosey_model::task::Task;
use mosey_runtime::queue::{Message, WorkQueue};
use mosey_runtime::telemetry::{self, KeyValue, Span, SpanKind, Subject};

use crate::metrics::METRICS;

/// The span of the whole visit, after one for the message's time in the queue.
pub(crate) fn delivery(queue: &dyn WorkQueue, message: &Message, task: &Task, received: SystemTime) -> Span {
    let subject = Subject { job: &message.job, domain: &message.domain, task, again: task.attempts > 0 };
    if let Some(carried) = &message.trace {
        // The two times are of two machines' clocks.
        let queued = || {
            telemetry::span("wait in queue", SpanKind::Internal, [])
                .with_start_time(carried.sent.min(received))
        };
        Span::of_url(&subject, Some(carried), queued).end_at(received);
    }
    Span::of_url(&subject, message.trace.as_ref(), || {
        let (name, attributes) = queue.describe("process", message);
        telemetry::span(name, SpanKind::Consumer, attributes).with_start_time(received)
    })
}

pub(crate) fn retry(
    visit: &Span,
    Charge { job, domain, .. }: &Charge,
    task: &Task,
    failure: &Failure,
    delay: Duration,
) {
    let class = failure.kind.retry_class();
    let delay_ms = delay.as_millis() as i64;
    METRICS.retries.get_or_create(&[("class", class)]).inc();
    visit.child(|| {
        let attributes = [
            KeyValue::new("mosey.retry.class", class),
            KeyValue::new("mosey.retry.delay_ms", delay_ms),
            KeyValue::new("mosey.retry.cause", failure.cause()),
            KeyValue::new("mosey.attempts", i64::from(task.attempts)),
        ];
        telemetry::span("retry", SpanKind::Internal, attributes)
    });
    let url = task.url.as_str();
    tracing::info!(%job, %domain, url, class, delay_ms, trace_id = visit.trace_id(), "will retry: {}", failure.detail);
}

pub(crate) fn pause(Charge { job, domain, origin, .. }: &Charge, report: &Report) {
    METRICS.pauses.inc();
    for (subject, verdict) in [(domain.as_str(), &report.domain), (origin.as_str(), &report.origin)] {
        if let Verdict::Failed { pause, trouble, .. } = verdict {
            let pause_ms = pause.as_millis() as i64;
            tracing::warn!(%job, %domain, pause_ms, "{subject} is paused: {}", trouble.ending.detail);
        }
    }
}

pub(crate) fn slowdown(Charge { job, domain, origin, .. }: &Charge, rate: f64) {
    METRICS.slowdowns.inc();
    tracing::info!(%job, %domain, rate, "{origin} is struggling, so it gets {rate:.1} requests a second for now");
}

pub(crate) fn settled(visit: &Span, job: &JobId, record: &Record) {
    METRICS.urls.get_or_create(&[("outcome", record.outcome.name())]).inc();
    visit.settled(record);
    if let (Outcome::Failed, Some(reason), Some(detail)) = (record.outcome, record.reason, &record.detail) {
        let url = record.url.as_str();
        tracing::warn!(%job, domain = %record.domain, url, %reason, trace_id = record.trace_id, "failed: {detail}");
    }
}
