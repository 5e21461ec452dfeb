//! What a browser may do with the dashboard. The listener has already decided who may see it.

use axum::extract::Request;
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::error::DashboardError;

/// Trusted Types make the browser refuse `innerHTML` and its like, should one ever slip in.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

pub(super) async fn confine(mut response: Response) -> Response {
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("x-content-type-options", "nosniff"),
        ("cross-origin-resource-policy", "same-origin"),
        ("referrer-policy", "no-referrer"),
        ("cache-control", "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

pub(super) async fn only_our_page(request: Request, next: Next) -> Response {
    if is_from_our_page(request.headers()) {
        next.run(request).await
    } else {
        DashboardError::OtherSite.into_response()
    }
}

/// A browser lets another origin add a header only after a preflight, which we never approve.
/// `Sec-Fetch-Site` still holds if a proxy does, but is sent only to HTTPS and loopback.
fn is_from_our_page(headers: &HeaderMap) -> bool {
    headers.contains_key("x-mosey-dashboard")
        && headers.get("sec-fetch-site").is_none_or(|site| site == "same-origin")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(headers: &[(&str, &str)]) -> bool {
        let parsed = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        is_from_our_page(&parsed.collect())
    }

    #[test]
    fn an_order_needs_the_pages_header_and_no_sign_of_another_origin() {
        let ours = ("x-mosey-dashboard", "1");
        assert!(passes(&[ours]));
        assert!(passes(&[ours, ("sec-fetch-site", "same-origin")]));
        assert!(!passes(&[]));
        assert!(!passes(&[ours, ("sec-fetch-site", "same-site")]));
        assert!(!passes(&[ours, ("sec-fetch-site", "cross-site")]));
    }
}
