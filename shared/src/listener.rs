//! What a scheduler and a worker both serve over HTTP, and who may see it.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::health::Health;
use crate::settings::Secret;
use crate::{Fault, Services};

/// Serves `/healthz` and `/readyz` to all, and `for_operators` to those, until the process ends.
pub async fn serve(address: SocketAddr, services: &Services, for_operators: Router) -> Result<(), Fault> {
    let door =
        Door { key: services.settings.api.operator_key.clone(), on_loopback: address.ip().is_loopback() };
    if !door.on_loopback && door.key.is_none() {
        tracing::warn!(
            "{address} is not on loopback and `api.operator_key` is not set, so it serves only the health probes"
        );
    }
    let health = services.health.clone();
    let routes = for_operators
        .layer(middleware::from_fn_with_state(Arc::new(door), admit_operators))
        .route("/healthz", get(async || Json(json!({ "alive": true }))))
        .route("/readyz", get(async move || readiness(&health)))
        .method_not_allowed_fallback(async || {
            problem(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "see the Allow header")
        })
        .fallback(async || problem(StatusCode::NOT_FOUND, "not_found", "there is no such route"));
    let listener = tokio::net::TcpListener::bind(address).await.map_err(|error| {
        Fault::Fatal(format!(
            "cannot listen on {address} ({error}): give each process on a machine its own `listen`"
        ))
    })?;
    tracing::info!("listening on http://{}", listener.local_addr().unwrap_or(address));
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}

/// An RFC 9457 problem document.
pub fn problem(status: StatusCode, code: &str, detail: &str) -> Response {
    let document = json!({
        "type": "about:blank", "title": status.canonical_reason(), "status": status.as_u16(), "detail": detail, "error": code,
    });
    (status, [(header::CONTENT_TYPE, "application/problem+json")], document.to_string()).into_response()
}

fn readiness(health: &Health) -> Response {
    let lacking: Vec<_> =
        health.parts().into_iter().filter(|(_, works)| !works).map(|(name, _)| name).collect();
    if lacking.is_empty() {
        return Json(json!({ "ready": true })).into_response();
    }
    problem(StatusCode::SERVICE_UNAVAILABLE, "not_ready", &format!("waiting for: {}", lacking.join(", ")))
}

/// The reply of `/metrics`: those that `register` adds, and the process's readiness.
pub fn metrics(health: &Health, register: impl FnOnce(&mut Registry)) -> Response {
    let mut registry = Registry::with_prefix("mosey");
    let ready = Family::<[(&str, &str); 1], Gauge>::default();
    for (part, works) in health.parts() {
        ready.get_or_create(&[("part", part)]).set(works.into());
    }
    registry.register("ready", "Whether this process can use each of its back ends", ready);
    register(&mut registry);
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).expect("a String takes any text");
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
        .into_response()
}

struct Door {
    key: Option<Secret>,
    on_loopback: bool,
}

impl Door {
    /// The error's code, and what to do.
    fn refusal(&self, headers: &HeaderMap) -> Option<(&'static str, &'static str)> {
        // A page whose own name has been pointed at loopback still sends that name as the Host.
        if self.on_loopback && text(headers, "host").is_some_and(names_loopback) {
            return None;
        }
        // Comparing digests takes a time that says nothing of the key.
        let is_ours = |given: &str| {
            self.key.as_ref().is_some_and(|key| Sha256::digest(key.reveal()) == Sha256::digest(given))
        };
        match presented_key(headers) {
            Some(given) if is_ours(&given) => None,
            Some(_) => Some(("invalid_api_key", "this is not the key in `api.operator_key`")),
            None => Some((
                "missing_api_key",
                "send `api.operator_key` as X-API-Key, a Bearer token or the Basic password",
            )),
        }
    }
}

async fn admit_operators(State(door): State<Arc<Door>>, request: Request, next: Next) -> Response {
    match door.refusal(request.headers()) {
        None => next.run(request).await,
        Some((code, advice)) => {
            let challenge =
                [(header::WWW_AUTHENTICATE, "Basic realm=\"mosey: the operator key is the password\"")];
            (challenge, problem(StatusCode::UNAUTHORIZED, code, advice)).into_response()
        }
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn names_loopback(host: &str) -> bool {
    let Ok(authority) = host.parse::<axum::http::uri::Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost")
        || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn presented_key(headers: &HeaderMap) -> Option<String> {
    if let Some(key) = text(headers, "x-api-key") {
        return Some(key.into());
    }
    let (scheme, value) = text(headers, "authorization")?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("basic") {
        let login = String::from_utf8(data_encoding::BASE64.decode(value.trim().as_bytes()).ok()?).ok()?;
        return Some(login.split_once(':')?.1.into());
    }
    scheme.eq_ignore_ascii_case("bearer").then(|| value.trim().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(
        on_loopback: bool,
        key: Option<&str>,
        headers: &[(&'static str, &str)],
    ) -> Option<&'static str> {
        let door = Door { on_loopback, key: key.map(|key| serde_json::from_value(key.into()).unwrap()) };
        let headers =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        door.refusal(&headers).map(|(code, _)| code)
    }

    #[test]
    fn loopback_needs_no_key_unless_it_is_reached_by_another_name() {
        for host in ["127.0.0.1:7474", "localhost:7474", "[::1]:7474"] {
            assert_eq!(refusal(true, None, &[("host", host)]), None, "{host}");
            assert_eq!(refusal(false, None, &[("host", host)]), Some("missing_api_key"), "{host}");
        }
        assert_eq!(refusal(true, None, &[("host", "localhost.example.com:7474")]), Some("missing_api_key"));
    }

    #[test]
    fn the_key_is_taken_in_each_of_three_ways() {
        for header in [
            ("x-api-key", "right"),
            ("authorization", "bearer right"),
            ("authorization", "Basic bWU6cmlnaHQ="),
        ] {
            assert_eq!(refusal(false, Some("right"), &[header]), None, "{header:?}");
            assert_eq!(refusal(false, Some("other"), &[header]), Some("invalid_api_key"), "{header:?}");
            assert_eq!(refusal(false, None, &[header]), Some("invalid_api_key"), "{header:?}");
        }
    }
}
