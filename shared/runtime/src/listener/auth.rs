//! Who is calling, and whether that is an operator.

use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use ipnet::IpNet;
use mosey_frontier::steps::{Decide, Decision, Demand, Guard, Ruling};
use mosey_model::keys;

use super::problems::problem;
use crate::services::Services;
use crate::settings::ApiSettings;

const REDIS_TIMEOUT: Duration = Duration::from_secs(2);
/// Tells the dashboard's page to keep this key, in place of the one that it came with.
const KEY_TO_KEEP: &str = "x-mosey-key";

#[derive(Clone)]
pub(super) struct Auth {
    pub services: Services,
    pub on_loopback: bool,
}

/// What the routes for operators ask of a caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Route {
    /// The dashboard's empty page and its scripts, which are the same everywhere and ask for the key.
    PageFile,
    Metrics,
    Other,
}

impl Route {
    fn of(path: &str) -> Self {
        match path {
            "/metrics" => Self::Metrics,
            _ if path == "/" || path.starts_with("/dashboard/page/") => Self::PageFile,
            _ => Self::Other,
        }
    }

    /// Basic makes a browser open its own dialog, which would cover the dashboard's form.
    fn challenge(self) -> &'static str {
        match self {
            Self::Metrics => "Basic realm=\"mosey: an operator key is the password\"",
            Self::PageFile | Self::Other => "Bearer",
        }
    }
}

/// A page whose own name has been pointed at loopback still sends that name as the Host, and some proxies
/// say what they are. Others do not, so this is never enough where a key is set.
fn seems_local(headers: &HeaderMap) -> bool {
    let is_forwarded =
        ["x-forwarded-for", "forwarded", "x-real-ip"].iter().any(|name| headers.contains_key(*name));
    text(headers, "host").is_some_and(names_loopback) && !is_forwarded
}

impl Auth {
    fn is_open(&self, route: Route, headers: &HeaderMap) -> bool {
        let has_key = self.services.settings.api.operator_key.is_some();
        match route {
            Route::PageFile => true,
            Route::Metrics => self.on_loopback && !has_key && seems_local(headers),
            Route::Other => false,
        }
    }
}

pub(super) async fn admit_operators(State(auth): State<Auth>, request: Request, next: Next) -> Response {
    let route = Route::of(request.uri().path());
    let api = &auth.services.settings.api;
    let given = presented_key(request.headers()).or_else(|| basic_password(request.headers()));
    let is_set_key = api
        .operator_key
        .as_ref()
        .zip(given.as_ref())
        .is_some_and(|(key, given)| keys::are_equal(key.reveal(), given));
    if is_set_key || auth.is_open(route, request.headers()) {
        return next.run(request).await;
    }
    if let Some(key) = given.as_ref().and_then(|given| auth.services.login.accept(given, Instant::now())) {
        let mut response = next.run(request).await;
        response.headers_mut().insert(KEY_TO_KEEP, HeaderValue::from_str(key).expect("a key is hex"));
        return response;
    }
    if !auth.services.settings.is_fleet() {
        return refusal(route, given.is_some());
    }
    let caller = given.as_deref().and_then(keys::caller);
    let is_key = caller.is_some();
    let decide = Decide { caller, guard: guard_for(&request, api), call: None, demand: Demand::default() };
    match tokio::time::timeout(REDIS_TIMEOUT, auth.services.frontier.run(decide)).await {
        Ok(Ok(Decision { operator: true, .. })) => next.run(request).await,
        Ok(Ok(Decision { ruling: Ruling::Limited { wait, .. }, .. })) => {
            let refusal = problem(
                StatusCode::TOO_MANY_REQUESTS,
                "rate_limit_exceeded",
                "too many requests without a valid key",
            );
            ([(header::RETRY_AFTER, wait.as_secs() + 1)], refusal).into_response()
        }
        Ok(Ok(Decision { ruling: Ruling::NotReady, .. }) | Err(_)) | Err(_) if is_key => {
            problem(StatusCode::SERVICE_UNAVAILABLE, "unavailable", "keys cannot be checked for now")
        }
        _ => refusal(route, given.is_some()),
    }
}

fn refusal(route: Route, has_key: bool) -> Response {
    let code = if has_key { "invalid_api_key" } else { "missing_api_key" };
    let challenge = [(header::WWW_AUTHENTICATE, route.challenge())];
    let advice =
        "send an operator key, or `api.operator_key`, as X-API-Key, a Bearer token or the Basic password";
    (challenge, problem(StatusCode::UNAUTHORIZED, code, advice)).into_response()
}

pub fn guard_for(request: &Request, api: &ApiSettings) -> Guard {
    let peer = request.extensions().get().copied().unwrap_or(IpAddr::V6(Ipv6Addr::UNSPECIFIED));
    Guard {
        address: network_of(client_of(peer, request.headers(), &api.trusted_proxies)).to_string(),
        rule: api.ip_limit,
    }
}

/// Each trusted proxy vouches for the address to its left, and anything further left may be made up.
fn client_of(peer: IpAddr, headers: &HeaderMap, trusted: &[IpNet]) -> IpAddr {
    let lines = headers.get_all("x-forwarded-for").into_iter().rev();
    let hops = lines.flat_map(|line| line.to_str().unwrap_or_default().rsplit(','));
    let parse = |hop: &str| hop.parse().ok().or_else(|| Some(hop.parse::<std::net::SocketAddr>().ok()?.ip()));
    let mut hops = hops.map_while(|hop| parse(hop.trim()));
    let mut client = peer.to_canonical();
    while let Some(hop) = hops.next().filter(|_| trusted.iter().any(|range| range.contains(&client))) {
        client = hop.to_canonical();
    }
    client
}

/// Whoever has one IPv6 address has its whole /64.
pub(super) fn network_of(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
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

pub fn presented_key(headers: &HeaderMap) -> Option<String> {
    if let Some(key) = text(headers, "x-api-key") {
        return Some(key.into());
    }
    let (scheme, value) = text(headers, "authorization")?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| value.trim().into())
}

/// Not for the API: a browser sends it with any site's form.
fn basic_password(headers: &HeaderMap) -> Option<String> {
    let (_, value) = text(headers, "authorization")?
        .split_once(' ')
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
    let login = String::from_utf8(data_encoding::BASE64.decode(value.trim().as_bytes()).ok()?).ok()?;
    Some(login.split_once(':')?.1.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(lines: &[(&'static str, &str)]) -> HeaderMap {
        lines.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn only_a_request_that_names_loopback_and_came_through_no_proxy_seems_local() {
        let hosts = ["localhost:7474", "[::1]", "127.0.0.1.example.com", "example.com"];
        assert_eq!(hosts.map(|host| seems_local(&headers(&[("host", host)]))), [true, true, false, false]);
        assert!(!seems_local(&headers(&[("host", "127.0.0.1"), ("x-forwarded-for", "192.0.2.1")])));
    }

    #[test]
    fn a_key_comes_in_two_forms_and_a_browsers_login_is_neither() {
        for line in [("x-api-key", "k"), ("authorization", "bearer k")] {
            assert_eq!(presented_key(&headers(&[line])).as_deref(), Some("k"));
        }
        let login = headers(&[("authorization", "Basic YTpr")]);
        assert_eq!((presented_key(&login), basic_password(&login)), (None, Some("k".into())));
    }

    #[test]
    fn the_client_is_the_first_address_from_the_right_that_is_not_trusted() {
        let client = |peer: &str, forwarded| {
            let headers = headers(&[("x-forwarded-for", forwarded)]);
            let trusted = ["10.0.0.0/8".parse().unwrap()];
            network_of(client_of(peer.parse().unwrap(), &headers, &trusted)).to_string()
        };
        assert_eq!(client("192.0.2.1", "192.0.2.2"), "192.0.2.1");
        assert_eq!(client("::ffff:10.0.0.1", "192.0.2.9, 192.0.2.2:80, 10.0.0.2"), "192.0.2.2");
        assert_eq!(client("10.0.0.1", "192.0.2.9, nonsense"), "10.0.0.1");
        assert_eq!(client("10.0.0.1", "2001:db8:1:2:3:4:5:6"), "2001:db8:1:2::");
    }
}
