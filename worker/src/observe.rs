//! The spans, counters and log lines of a visit, kept apart so that the visit reads as its steps.
//! Log lines are redacted where they are written out.

use std::time::{Duration, Instant, SystemTime};

use mosey_shared::frontier::steps::{Charge, Report, Verdict};
use mosey_shared::queue::{Message, WorkQueue};
use mosey_shared::record::{Outcome, Record};
use mosey_shared::task::Task;
use mosey_shared::telemetry::{self, KeyValue, Span, SpanKind, Subject};
use mosey_shared::{JobId, redact};
use reqwest::Version;

use crate::fetch::Ask;
use crate::metrics::METRICS;
use crate::request::Sent;
use mosey_shared::failure::{Failure, Kind};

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

pub(crate) struct PermitWait(Span, Instant);

impl PermitWait {
    pub(crate) fn begin(visit: &Span) -> Self {
        Self(visit.child(|| telemetry::span("wait for permit", SpanKind::Internal, [])), Instant::now())
    }

    pub(crate) fn end(self, granted: bool) {
        self.0.set(|| [KeyValue::new("mosey.permit.granted", granted)]);
        METRICS.permit_wait.observe(self.1.elapsed().as_secs_f64());
    }
}

pub(crate) fn exchange(
    visit: &Span,
    Ask { url, method, .. }: &Ask<'_>,
    resends: u32,
    began: SystemTime,
    Sent { slot, answer }: &Sent<'_>,
) {
    let (status, class) = match answer {
        Ok(reply) if reply.status.is_success() => (Some(reply.status.as_u16()), "ok"),
        Ok(reply) if reply.status.is_redirection() => (Some(reply.status.as_u16()), "redirect"),
        Ok(reply) => (Some(reply.status.as_u16()), "client_error"),
        Err(Failure { kind: Kind::Unreachable | Kind::Hopeless, .. }) => (None, "unreachable"),
        Err(Failure { kind: Kind::Proxy, .. }) => (None, "proxy"),
        Err(Failure { kind: Kind::Last | Kind::Local, status, .. }) => (*status, "unusable"),
        Err(Failure { kind, status, .. }) => (*status, kind.retry_class()),
    };
    METRICS.requests.get_or_create(&[("class", class)]).inc();
    METRICS.request_duration.observe(slot.elapsed().as_secs_f64());

    let span = visit.child(|| {
        let mut attributes = vec![
            KeyValue::new("http.request.method", method.to_string()),
            KeyValue::new("url.full", redact::urls(url.as_str())),
            KeyValue::new(
                "server.address",
                url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned(),
            ),
            KeyValue::new("server.port", i64::from(url.port_or_known_default().unwrap_or_default())),
        ];
        attributes
            .extend((resends > 0).then(|| KeyValue::new("http.request.resend_count", i64::from(resends))));
        attributes.extend(status.map(|status| KeyValue::new("http.response.status_code", i64::from(status))));
        if let Ok(reply) = answer {
            attributes.push(KeyValue::new("network.protocol.version", protocol_version(reply.version)));
            attributes.push(KeyValue::new("http.response.body.size", reply.length.cast_signed()));
            attributes.extend(
                reply.address.map(|address| KeyValue::new("network.peer.address", address.to_string())),
            );
        }
        telemetry::span(method.to_string(), SpanKind::Client, attributes).with_start_time(began)
    });
    match answer {
        Err(failure) => span.fail(failure.cause(), &failure.detail),
        // The conventions count a 404 as a client span's error, though it is a final answer.
        Ok(reply) if reply.status.as_u16() >= 400 => span.fail(reply.status.as_u16(), ""),
        Ok(_) => {}
    }
}

fn protocol_version(version: Version) -> &'static str {
    match version {
        Version::HTTP_10 => "1.0",
        Version::HTTP_2 => "2",
        _ => "1.1",
    }
}

pub(crate) fn retry(
    visit: &Span,
    Charge { job, domain, .. }: &Charge,
    task: &Task,
    failure: &Failure,
    delay: Duration,
) {
    let (class, delay_ms) = (failure.kind.retry_class(), delay.as_millis() as i64);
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
            tracing::warn!(%job, %domain, pause_ms, "{subject} is paused: {}", trouble.fate.detail);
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
