//! The spans and counters of a request.

use std::time::{Instant, SystemTime};

use mosey_model::failure::{Failure, Kind};
use mosey_model::redact;
use mosey_runtime::telemetry::{self, KeyValue, Span, SpanKind};
use reqwest::Version;

use super::exchange::{Ask, Sent};
use crate::metrics::METRICS;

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
    Sent { slot, answer, .. }: &Sent<'_>,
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
