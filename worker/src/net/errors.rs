//! What the HTTP client's errors mean.

use std::error::Error;

use mosey_model::failure::{Failure, Kind};
use mosey_model::record::Reason;

pub(crate) fn failure_of(error: reqwest::Error) -> Failure {
    let tls = causes(&error).find_map(|cause| cause.downcast_ref::<rustls::Error>());
    let is_not_http = causes(&error).any(|cause| cause.downcast_ref().is_some_and(hyper::Error::is_parse));
    let (kind, reason) = match tls {
        Some(rustls::Error::InvalidCertificate(_)) => (Kind::Hopeless, Reason::Tls),
        Some(_) if error.is_connect() => (Kind::Unreachable, Reason::Tls),
        _ if error.is_connect() && error.is_timeout() => (Kind::Unreachable, Reason::Timeout),
        _ if error.is_connect() => (Kind::Unreachable, Reason::Connection),
        _ if error.is_builder() => (Kind::Last, Reason::BadReply),
        _ if is_not_http => (Kind::Transient, Reason::BadReply),
        _ => (Kind::Transient, Reason::Connection),
    };
    Failure::new(kind, reason, root_cause(&error))
}

/// `io::Error::source` skips the error that it wraps, which is the one that has the kind.
fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<std::io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}

pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string().chars().filter(|c| !c.is_control()).take(300).collect()
}
