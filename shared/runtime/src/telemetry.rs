//! Traces, over OTLP. Unless the `OTEL_*` variables name a collector, every call here does nothing.
//!
//! A URL's trace id and root span id are a hash of its job and itself. So a retry, a URL whose worker
//! died and a link to the parent page all find their trace, and the frontier stores nothing for it.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use mosey_frontier::Outage;
use mosey_model::record::{Outcome, Record};
use mosey_model::task::Task;
use mosey_model::{Domain, Fault, JobId, redact};
use opentelemetry::Context;
pub use opentelemetry::KeyValue;
use opentelemetry::propagation::TextMapPropagator;
pub use opentelemetry::trace::SpanKind;
use opentelemetry::trace::{
    Link, SpanBuilder, SpanContext, SpanId, Status, TraceContextExt, TraceFlags, TraceId, TracerProvider,
};
use opentelemetry_otlp::tonic_types::transport::ClientTlsConfig;
use opentelemetry_otlp::{WithExportConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{
    Config, IdGenerator, RandomIdGenerator, SamplingDecision, SdkTracer, SdkTracerProvider, ShouldSample,
    SpanData, SpanExporter,
};
use sha2::{Digest, Sha256};
use url::Url;

/// A dead collector holds up an exit for no longer than this.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

struct Tracing {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
    sampler: Box<dyn ShouldSample>,
}

static TRACING: OnceLock<Tracing> = OnceLock::new();

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_lowercase()).filter(|value| !value.is_empty())
}

fn otlp_variable(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// Needs a Tokio runtime that lives until `stop`.
pub fn start(service: &'static str) -> Result<(), Fault> {
    let endpoint = otlp_variable("ENDPOINT");
    let wanted = variable("OTEL_TRACES_EXPORTER")
        .map_or(endpoint.is_some(), |names| names.split(',').any(|name| name.trim() == "otlp"));
    if !wanted || variable("OTEL_SDK_DISABLED").is_some_and(|disabled| disabled == "true") {
        return Ok(());
    }
    // The exporter's own errors quote the endpoint, which may hold a login.
    let unusable = || {
        Fault::Fatal(
            "OTEL_EXPORTER_OTLP_ENDPOINT must be an http:// or https:// URL, and any compression gzip".into(),
        )
    };
    let protocol = otlp_variable("PROTOCOL");
    let is_grpc = protocol.as_deref() == Some("grpc");
    if let Some(other) = protocol.filter(|protocol| !is_grpc && protocol != "http/protobuf") {
        tracing::warn!(
            "OTEL_EXPORTER_OTLP_PROTOCOL is {other:?}, which is unknown here, so http/protobuf is used"
        );
    }
    // For gRPC it may be a bare HOST:PORT, which has TLS unless it is called insecure.
    let scheme = if otlp_variable("INSECURE").as_deref() == Some("true") { "http" } else { "https" };
    let endpoint = endpoint
        .map(|url| if is_grpc && !url.contains(['/', '@']) { format!("{scheme}://{url}") } else { url });
    if endpoint
        .as_ref()
        .is_some_and(|url| !Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")))
    {
        return Err(unusable());
    }
    let builder = opentelemetry_otlp::SpanExporter::builder();
    let exporter = match endpoint {
        _ if !is_grpc => builder.with_http().build(),
        Some(url) if url.starts_with("https:") => builder
            .with_tonic()
            .with_tls_config(ClientTlsConfig::new().with_native_roots())
            .with_endpoint(url)
            .build(),
        Some(url) => builder.with_tonic().with_endpoint(url).build(),
        None => builder.with_tonic().build(),
    };
    let exporter =
        Watched { exporter: exporter.map_err(|_| unusable())?, outage: Outage::of("the trace collector") };
    let mut resource =
        Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    let is_named =
        variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|attributes| attributes.contains("service.name="));
    if !is_named && variable("OTEL_SERVICE_NAME").is_none() {
        resource = resource.with_service_name(service);
    }
    let provider =
        SdkTracerProvider::builder().with_resource(resource.build()).with_id_generator(Ids::default());
    let provider = provider.with_batch_exporter(exporter).build();
    TRACING.get_or_init(|| Tracing {
        tracer: provider.tracer("mosey"),
        provider,
        sampler: Config::default().sampler,
    });
    Ok(())
}

/// Sends the spans that are still in hand. It blocks.
pub fn stop() {
    if let Some(tracing) = TRACING.get() {
        let _ = tracing.provider.shutdown_with_timeout(FLUSH_TIMEOUT);
    }
}

#[derive(Debug)]
struct Watched {
    exporter: opentelemetry_otlp::SpanExporter,
    outage: Outage,
}

impl SpanExporter for Watched {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let exported = self.exporter.export(batch).await;
        let advice = "spans are dropped meanwhile; check OTEL_EXPORTER_OTLP_ENDPOINT and _PROTOCOL";
        let _ = self.outage.sift(exported.as_ref().map_err(|_| Fault::Unavailable(advice.into())));
        exported
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}

thread_local! {
    /// The ids of the root span that this thread is starting.
    static ROOT: Cell<Option<(TraceId, SpanId)>> = const { Cell::new(None) };
}

#[derive(Debug, Default)]
struct Ids(RandomIdGenerator);

impl IdGenerator for Ids {
    fn new_trace_id(&self) -> TraceId {
        ROOT.get().map_or_else(|| self.0.new_trace_id(), |(trace, _)| trace)
    }

    fn new_span_id(&self) -> SpanId {
        ROOT.get().map_or_else(|| self.0.new_span_id(), |(_, span)| span)
    }
}

impl Tracing {
    /// The root span of a URL's trace, whether or not it has been started.
    fn root_of(&self, job: &JobId, url: &str) -> SpanContext {
        let hash: [u8; 32] = Sha256::new().chain_update(job.as_str()).chain_update(url).finalize().into();
        let trace = TraceId::from_bytes(std::array::from_fn(|at| hash[at]));
        let span = SpanId::from_bytes(std::array::from_fn(|at| hash[16 + at]));
        let sampling = self.sampler.should_sample(None, trace, "", &SpanKind::Producer, &[], &[]);
        let flags =
            TraceFlags::default().with_sampled(sampling.decision == SamplingDecision::RecordAndSample);
        SpanContext::new(trace, span, flags, true, Default::default())
    }
}

/// W3C trace context, on its way through the work queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Carried {
    pub traceparent: String,
    /// On the sender's clock.
    pub sent: SystemTime,
}

/// Ends when it is dropped.
#[derive(Default)]
pub struct Span(Option<Box<Live>>);

struct Live {
    context: Context,
    /// The job and the domain, which every span carries.
    common: Vec<KeyValue>,
}

/// What a span is about.
pub struct Subject<'a> {
    pub job: &'a JobId,
    pub domain: &'a Domain,
    pub task: &'a Task,
    /// The URL has had a span before, which is its root.
    pub again: bool,
}

impl Span {
    /// A span in a URL's trace, under `parent` if that is valid and otherwise under the root, or as the root.
    pub fn of_url(
        subject: &Subject<'_>,
        parent: Option<&Carried>,
        describe: impl FnOnce() -> SpanBuilder,
    ) -> Self {
        let Some(tracing) = TRACING.get() else { return Self(None) };
        let Subject { job, domain, task, again } = *subject;
        let common = vec![
            KeyValue::new("mosey.job", job.to_string()),
            KeyValue::new("mosey.domain", domain.to_string()),
        ];
        let carried = parent
            .map(|parent| &parent.traceparent)
            .or(task.caller.as_ref())
            .map(|parent| context_of(parent));
        let root = tracing.root_of(job, task.url.as_str());
        let mut builder = describe();
        builder
            .attributes
            .get_or_insert_default()
            .push(KeyValue::new("url.full", redact::urls(task.url.as_str())));
        let parent = match carried.filter(|context| context.span().span_context().is_valid()) {
            Some(context) => context,
            None if again => Context::new().with_remote_span_context(root),
            None => {
                builder.links =
                    task.referrer().map(|page| vec![Link::with_context(tracing.root_of(job, &page))]);
                ROOT.set(Some((root.trace_id(), root.span_id())));
                Context::new()
            }
        };
        let span = Self::begin(tracing, builder, &parent, common);
        ROOT.set(None);
        span
    }

    /// The span of an API request, in its caller's trace if that names one.
    pub fn of_request(traceparent: Option<&str>, describe: impl FnOnce() -> SpanBuilder) -> Self {
        let Some(tracing) = TRACING.get() else { return Self(None) };
        Self::begin(tracing, describe(), &traceparent.map(context_of).unwrap_or_default(), Vec::new())
    }

    fn begin(tracing: &Tracing, mut builder: SpanBuilder, parent: &Context, common: Vec<KeyValue>) -> Self {
        builder.attributes.get_or_insert_default().extend(common.clone());
        let context = parent.with_span(builder.start_with_context(&tracing.tracer, parent));
        Self(Some(Box::new(Live { context, common })))
    }

    pub fn child(&self, describe: impl FnOnce() -> SpanBuilder) -> Self {
        match (TRACING.get(), self.recording()) {
            (Some(tracing), Some(live)) => {
                Self::begin(tracing, describe(), &live.context, live.common.clone())
            }
            _ => Self(None),
        }
    }

    fn recording(&self) -> Option<&Live> {
        self.0.as_deref().filter(|live| live.context.span().is_recording())
    }

    pub fn set<A: IntoIterator<Item = KeyValue>>(&self, attributes: impl FnOnce() -> A) {
        self.recording().inspect(|live| live.context.span().set_attributes(attributes()));
    }

    /// `kind` is one word, such as a status.
    pub fn fail(&self, kind: impl std::fmt::Display, detail: &str) {
        self.set(|| [KeyValue::new("error.type", kind.to_string())]);
        self.recording().inspect(|live| live.context.span().set_status(Status::error(redact::urls(detail))));
    }

    pub fn end_at(self, time: SystemTime) {
        self.recording().inspect(|live| live.context.span().end_with_timestamp(time));
    }

    pub fn settled(&self, record: &Record) {
        self.set(|| {
            let reason = record.reason.map(|reason| KeyValue::new("mosey.reason", reason.to_string()));
            [KeyValue::new("mosey.outcome", record.outcome.to_string())].into_iter().chain(reason)
        });
        if let (Outcome::Failed, Some(reason)) = (record.outcome, record.reason) {
            self.fail(reason, record.detail.as_deref().unwrap_or_default());
        }
    }

    /// Set if the URL is traced.
    pub fn trace_id(&self) -> Option<String> {
        self.recording().map(|live| live.context.span().span_context().trace_id().to_string())
    }

    pub fn carried(&self) -> Option<Carried> {
        let mut headers = HashMap::new();
        TraceContextPropagator::new().inject_context(&self.0.as_ref()?.context, &mut headers);
        Some(Carried { traceparent: headers.remove("traceparent")?, sent: SystemTime::now() })
    }
}

fn context_of(traceparent: &str) -> Context {
    let headers = HashMap::from([("traceparent".to_owned(), traceparent.to_owned())]);
    TraceContextPropagator::new().extract_with_context(&Context::new(), &headers)
}

pub fn span(
    name: impl Into<Cow<'static, str>>,
    kind: SpanKind,
    attributes: impl IntoIterator<Item = KeyValue>,
) -> SpanBuilder {
    SpanBuilder::from_name(name).with_kind(kind).with_attributes(attributes)
}
