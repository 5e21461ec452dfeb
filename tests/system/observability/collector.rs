//! An OTLP collector, over HTTP or gRPC, that decodes what it is sent.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::Span as Raw;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use prost::Message;
use tokio::runtime::Runtime;

use crate::support::clock::{PATIENCE, wait_until};
use crate::support::ports;

/// A gRPC message starts with a flag and its length.
const GRPC_PREFIX: usize = 5;

#[derive(Clone, Debug)]
pub(super) struct Span {
    pub service: String,
    pub trace: String,
    pub attributes: HashMap<String, String>,
    pub raw: Raw,
}

pub(super) struct Collector {
    pub endpoint: String,
    pub protocol: &'static str,
    spans: Arc<Mutex<Vec<Span>>>,
    _runtime: Runtime,
}

pub(super) fn hex(id: &[u8]) -> String {
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Collector {
    pub(super) fn start(protocol: &'static str) -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (port, spans) = (ports::free(), Arc::<Mutex<Vec<Span>>>::default());
        let shared = spans.clone();
        let listener = runtime.block_on(async { ports::listen("127.0.0.1", port) });
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (spans, stream) = (shared.clone(), TokioIo::new(stream));
                let service = service_fn(move |request| export(request, spans.clone()));
                if protocol == "grpc" {
                    tokio::spawn(http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service));
                } else {
                    tokio::spawn(http1::Builder::new().serve_connection(stream, service));
                }
            }
        });
        Self { endpoint: format!("http://127.0.0.1:{port}"), protocol, spans, _runtime: runtime }
    }

    pub(super) fn spans(&self) -> Vec<Span> {
        self.spans.lock().unwrap().clone()
    }

    /// A trace's spans in the order they started, once the URL has settled in it.
    pub(super) fn trace(&self, id: &str) -> Vec<Span> {
        self.trace_with(id, |_| true)
    }

    /// The same, once spans from other workers have come too.
    pub(super) fn trace_with(&self, id: &str, has_the_rest: impl Fn(&[Span]) -> bool) -> Vec<Span> {
        let of_trace = || self.spans().into_iter().filter(|span| span.trace == id).collect::<Vec<_>>();
        wait_until("a whole trace", PATIENCE, || {
            let spans = of_trace();
            let has_parent =
                |span: &Span| spans.iter().any(|other| other.raw.span_id == span.raw.parent_span_id);
            has_the_rest(&spans)
                && spans.iter().any(|span| span.attributes.contains_key("mosey.outcome"))
                && spans.iter().all(|span| {
                    span.raw.parent_span_id.is_empty()
                        || span.raw.kind() == SpanKind::Server
                        || has_parent(span)
                })
        });
        let mut spans = of_trace();
        spans.sort_by_key(|span| span.raw.start_time_unix_nano);
        spans
    }
}

fn texts(attributes: &[KeyValue]) -> HashMap<String, String> {
    let text = |pair: &KeyValue| match pair.value.clone().and_then(|any| any.value) {
        Some(Value::StringValue(text)) => text,
        Some(Value::IntValue(number)) => number.to_string(),
        Some(Value::BoolValue(flag)) => flag.to_string(),
        other => format!("{other:?}"),
    };
    attributes.iter().map(|pair| (pair.key.clone(), text(pair))).collect()
}

async fn export(
    request: Request<Incoming>,
    spans: Arc<Mutex<Vec<Span>>>,
) -> hyper::Result<Response<impl hyper::body::Body<Data = Bytes, Error = Infallible>>> {
    let (prefix, content_type) = match request.uri().path() {
        "/v1/traces" => (0, "application/x-protobuf"),
        "/opentelemetry.proto.collector.trace.v1.TraceService/Export" => (GRPC_PREFIX, "application/grpc"),
        other => panic!("a request for {other}"),
    };
    let body = request.collect().await?.to_bytes();
    for batch in ExportTraceServiceRequest::decode(&body[prefix..]).unwrap().resource_spans {
        let service = texts(&batch.resource.unwrap().attributes)["service.name"].clone();
        let read = |raw: Raw| Span {
            service: service.clone(),
            trace: hex(&raw.trace_id),
            attributes: texts(&raw.attributes),
            raw,
        };
        spans.lock().unwrap().extend(batch.scope_spans.into_iter().flat_map(|scope| scope.spans).map(read));
    }
    let status = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]);
    let empty = Full::new(Bytes::from(vec![0; prefix])).with_trailers(std::future::ready(Some(Ok(status))));
    Ok(Response::builder().header("content-type", content_type).body(empty).unwrap())
}
