//! Sorts whatever is not a final answer by what should follow from it.

use std::fmt::Display;
use std::time::{Duration, SystemTime};

use http::StatusCode;
use http::header::{self, HeaderMap, HeaderValue};

use crate::Time;
use crate::record::Reason;

const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(24);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// 403: this URL waits long.
    Forbidden,
    /// 429, or 503 with Retry-After: the whole domain waits long.
    Throttled,
    /// The page or the site may be at fault.
    Transient,
    /// No connection, so the URL is not at fault.
    Unreachable,
    /// No such name, or a bad certificate.
    Hopeless,
    /// The site answered, and would answer the same again.
    Last,
    /// This machine is at fault.
    Local,
    /// The proxy is.
    Proxy,
}

impl Kind {
    pub fn is_refusal(self) -> bool {
        matches!(self, Self::Forbidden | Self::Throttled)
    }

    /// Which of `retry.refused` and `retry.transient` it follows.
    pub fn retry_class(self) -> &'static str {
        if self.is_refusal() { "refused" } else { "transient" }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub kind: Kind,
    pub reason: Reason,
    pub status: Option<u16>,
    pub retry_after: Duration,
    pub detail: String,
    /// The proxy that the request went through.
    pub proxy: Option<u32>,
    /// The reply's `Set-Cookie` lines: a site may replace its session even as it fails.
    pub cookies: Vec<HeaderValue>,
}

impl Failure {
    /// The start of the detail of a failure that is an HTTP status.
    pub const ANSWERED: &str = "the site answered ";

    pub fn new(kind: Kind, reason: Reason, detail: impl Display) -> Self {
        Self {
            kind,
            reason,
            status: None,
            retry_after: Duration::ZERO,
            detail: detail.to_string(),
            proxy: None,
            cookies: Vec::new(),
        }
    }

    pub fn last(reason: Reason, detail: impl Display) -> Self {
        Self::new(Kind::Last, reason, detail)
    }

    pub fn too_large(limit: u64) -> Self {
        Self::last(Reason::TooLarge, format!("the body is over `fetch.max_body`, {limit} bytes"))
    }

    pub fn timeout(limit: Duration) -> Self {
        Self::new(Kind::Transient, Reason::Timeout, format!("no complete answer in {limit:?}"))
    }

    pub fn no_such_host(name: &str) -> Self {
        Self::new(Kind::Hopeless, Reason::Dns, format!("the name {name} does not exist"))
    }

    pub fn dns_outage(why: impl Display) -> Self {
        Self::new(Kind::Unreachable, Reason::Dns, format!("DNS failed: {why}"))
    }

    /// This machine's own resolver gives no answer, to any question.
    pub fn resolver_down(why: impl Display) -> Self {
        Self::new(Kind::Local, Reason::Dns, format!("this machine's DNS resolver is failing: {why}"))
    }

    pub fn local(error: std::io::Error) -> Self {
        Self::new(Kind::Local, Reason::BadReply, error)
    }

    /// `None` for a final answer.
    pub fn of_status(status: StatusCode, headers: &HeaderMap, now: Time) -> Option<Self> {
        let retry_after = || retry_after(headers, now);
        let (kind, reason) = match status.as_u16() {
            403 => (Kind::Forbidden, Reason::Refused),
            429 => (Kind::Throttled, Reason::Refused),
            503 if retry_after().is_some() => (Kind::Throttled, Reason::Refused),
            408 => (Kind::Transient, Reason::Timeout),
            500..600 => (Kind::Transient, Reason::ServerError),
            _ => return None,
        };
        let detail = format!(
            "{}{} {}",
            Self::ANSWERED,
            status.as_u16(),
            status.canonical_reason().unwrap_or_default()
        );
        let failure = Self::new(kind, reason, detail.trim_end());
        let as_secret = |mut line: HeaderValue| {
            line.set_sensitive(true);
            line
        };
        Some(Self {
            status: Some(status.as_u16()),
            retry_after: retry_after().unwrap_or_default(),
            cookies: headers.get_all(header::SET_COOKIE).iter().cloned().map(as_secret).collect(),
            ..failure
        })
    }

    /// One word for `status`: the HTTP status if that was the failure, and otherwise the reason.
    pub fn cause(&self) -> String {
        match self.status {
            Some(status @ (403 | 408 | 429 | 500..600)) => status.to_string(),
            _ if self.kind == Kind::Local && self.reason == Reason::Dns => "resolver".into(),
            _ if self.kind == Kind::Local => "local".into(),
            _ => self.reason.to_string(),
        }
    }
}

/// A date is taken against the server's own `Date`, so that neither clock has to be right.
fn retry_after(headers: &HeaderMap, now: Time) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let value = text(header::RETRY_AFTER)?;
    let wait = if let Some(seconds) = value.parse::<f64>().ok().filter(|seconds| *seconds >= 0.0) {
        Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
    } else {
        let sent = text(header::DATE).and_then(|date| httpdate::parse_http_date(date).ok());
        let sent = sent.unwrap_or_else(|| SystemTime::from(now.timestamp()));
        httpdate::parse_http_date(value).ok()?.duration_since(sent).unwrap_or_default()
    };
    Some(wait.min(LONGEST_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sorted(status: u16, headers: &[(&'static str, &str)]) -> Option<(Kind, u64)> {
        let headers =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        let failure = Failure::of_status(StatusCode::from_u16(status).unwrap(), &headers, Time(0))?;
        Some((failure.kind, failure.retry_after.as_secs()))
    }

    #[test]
    fn statuses_fall_into_their_classes() {
        for status in [200, 204, 301, 304, 400, 401, 402, 404, 410, 451] {
            assert_eq!(sorted(status, &[("retry-after", "5")]), None, "{status}");
        }
        for status in [408, 500, 502, 503, 504, 599] {
            assert_eq!(sorted(status, &[]), Some((Kind::Transient, 0)), "{status}");
        }
        assert_eq!(sorted(403, &[]), Some((Kind::Forbidden, 0)));
        assert_eq!(sorted(429, &[]), Some((Kind::Throttled, 0)));
        assert_eq!(sorted(503, &[("retry-after", "7")]), Some((Kind::Throttled, 7)));
    }

    #[test]
    fn retry_after_is_seconds_or_a_date_and_at_most_a_day() {
        let wait = |headers: &[_]| sorted(429, headers).unwrap().1;
        assert_eq!(wait(&[("retry-after", " 120 ")]), 120);
        assert_eq!(wait(&[("retry-after", "Thu, 01 Jan 1970 00:01:30 GMT")]), 90);
        assert_eq!(
            wait(&[
                ("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT"),
                ("date", "Sun, 06 Nov 1994 08:49:07 GMT")
            ]),
            30
        );
        assert_eq!(wait(&[("retry-after", "99999999999999999999999")]), 86_400);
        for nonsense in ["-5", "soon", "NaN", ""] {
            assert_eq!(wait(&[("retry-after", nonsense)]), 0, "{nonsense}");
        }
    }
}
