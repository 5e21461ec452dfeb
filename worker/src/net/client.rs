//! The only HTTP client. It follows no redirect and retries nothing: one permit is one exchange.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use mosey_model::Fault;
use mosey_runtime::settings::{ProxyAddress, Settings};
use rustls::ClientConfig;
use rustls::client::Resumption;
use rustls_platform_verifier::Verifier;
use tokio::time::Instant;
use tower::BoxError;
use tower::util::MapFutureLayer;

use super::addresses::{Addresses, Pinned};
use super::connections;
use super::errors::root_cause;
use super::issuers::Issuers;

/// About as large a head as a browser takes.
const MOST_HEADERS: usize = 2000;
const LONGEST_HEAD: u32 = 256 << 10;
/// A server's session saves the next handshake its certificates. rustls counts eight for each server.
const TLS_SESSIONS: usize = 8 * 4000;

pub(crate) struct Client {
    pub pooled: reqwest::Client,
    /// It closes each connection after its request.
    pub unpooled: reqwest::Client,
    /// For a server that offers HTTP/2 and then refuses it.
    pub http1: reqwest::Client,
}

/// Makes the direct client, and one for each proxy.
pub(crate) struct Clients {
    tls: ClientConfig,
    pub(super) issuers: Arc<Issuers>,
    addresses: Arc<Addresses>,
    timeout: Duration,
}

impl Clients {
    pub(crate) fn new(settings: &Settings, addresses: Arc<Addresses>) -> Result<Self, Fault> {
        let tls = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let tls = tls.with_safe_default_protocol_versions().expect("the default provider has them");
        let verifier = Verifier::new(tls.crypto_provider().clone()).map_err(|cause| {
            Fault::Fatal(format!(
                "cannot set up TLS ({cause}): install ca-certificates, or set SSL_CERT_FILE"
            ))
        })?;
        let issuers = Arc::new(Issuers::new(verifier));
        let mut tls = tls.dangerous().with_custom_certificate_verifier(issuers.clone()).with_no_client_auth();
        tls.resumption = Resumption::in_memory_sessions(TLS_SESSIONS);
        Ok(Self { tls, issuers, addresses, timeout: settings.fetch.timeout })
    }

    pub(crate) fn make(&self, proxy: Option<&ProxyAddress>) -> Result<Client, Fault> {
        let both = ["h2", "http/1.1"];
        Ok(Client {
            pooled: self.build(proxy, &both, usize::MAX)?,
            unpooled: self.build(proxy, &both, 0)?,
            http1: self.build(proxy, &both[1..], usize::MAX)?,
        })
    }

    #[expect(clippy::disallowed_methods, reason = "this is the one place")]
    fn build(
        &self,
        proxy: Option<&ProxyAddress>,
        protocols: &[&str],
        most_idle: usize,
    ) -> Result<reqwest::Client, Fault> {
        let unusable =
            |error: reqwest::Error| Fault::Fatal(format!("cannot set up HTTP: {}", root_cause(&error)));
        let request_timeout = self.timeout;
        let mut builder = reqwest::Client::builder().no_proxy();
        if let Some(proxy) = proxy {
            builder = builder.proxy(reqwest::Proxy::all(proxy.reveal().clone()).map_err(unusable)?);
        }
        let proxy = proxy.map(|proxy| proxy.reveal().clone());
        let mut tls = self.tls.clone();
        tls.alpn_protocols = protocols.iter().map(|protocol| protocol.as_bytes().into()).collect();
        builder
            .tls_backend_preconfigured(tls)
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .no_gzip()
            .no_deflate()
            .no_brotli()
            .no_zstd()
            .dns_resolver(Pinned { addresses: self.addresses.clone(), proxy })
            // Before the request's own deadline, so that an unreachable site is told from a slow page.
            .connect_timeout(self.timeout.mul_f64(0.9))
            .connector_layer(MapFutureLayer::new(move |connecting: BoxFuture<'static, _>| {
                unless_overdue(connecting, request_timeout)
            }))
            .pool_idle_timeout(connections::IDLE)
            .pool_max_idle_per_host(most_idle)
            .http2_keep_alive_interval(Duration::from_secs(10))
            .http2_keep_alive_timeout(Duration::from_secs(10))
            .http2_max_header_list_size(LONGEST_HEAD)
            .http1_max_headers(MOST_HEADERS)
            .http1_allow_spaces_after_header_name_in_responses(true)
            .http1_title_case_headers()
            .http1_allow_obsolete_multiline_headers_in_responses(true)
            .http1_ignore_invalid_headers_in_responses(true)
            .build()
            .map_err(unusable)
    }
}

/// A worker that wakes from a stall finds its connections made, and must not use them: their permits have
/// run out. A timeout does not see to that, since it prefers a result that is ready.
async fn unless_overdue<T>(
    connecting: impl Future<Output = Result<T, BoxError>>,
    timeout: Duration,
) -> Result<T, BoxError> {
    let began = Instant::now();
    let connection = connecting.await?;
    if began.elapsed() > timeout {
        return Err("the connection was made after the request's deadline".into());
    }
    Ok(connection)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_connection_that_is_noticed_after_the_deadline_is_not_used() {
        let stalled = || async {
            std::thread::sleep(Duration::from_millis(2));
            Ok(())
        };
        assert!(unless_overdue(stalled(), Duration::from_millis(1)).await.is_err());
        assert!(unless_overdue(stalled(), Duration::from_hours(1)).await.is_ok());
    }
}
