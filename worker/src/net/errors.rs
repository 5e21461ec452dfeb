//! What the HTTP client's errors mean.

use std::error::Error;
use std::io::{self, ErrorKind};

use mosey_model::failure::{Failure, Kind};
use mosey_model::record::Reason;
use rustix::io::Errno;
use rustls::{AlertDescription, CertificateError};
use url::Url;

use super::issuers::MissingIssuer;

const SHORTAGES: [Errno; 4] = [Errno::MFILE, Errno::NFILE, Errno::NOMEM, Errno::NOBUFS];

/// What may get an answer where an exchange got none. It takes another permit.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Remedy {
    /// The site had closed a kept connection.
    NewConnection,
    Http1,
    /// The certificate at this URL.
    Issuer(Url),
}

/// `is_ipv4` is whether the site has only such addresses. For one of IPv6 this machine may have none at all,
/// which looks like a lack of ports and never passes.
pub(super) fn failure_of(error: &reqwest::Error, is_ipv4: bool) -> Failure {
    let is_ours = |code: Errno| SHORTAGES.contains(&code) || (code == Errno::ADDRNOTAVAIL && is_ipv4);
    if find_all::<io::Error>(error).filter_map(Errno::from_io_error).any(is_ours) {
        return Failure::new(Kind::Local, Reason::Connection, root_cause(error));
    }
    let tls = find_all::<rustls::Error>(error).next();
    let (kind, reason) = match tls {
        Some(rustls::Error::InvalidCertificate(_)) => (Kind::Hopeless, Reason::Tls),
        Some(_) if error.is_connect() => (Kind::Unreachable, Reason::Tls),
        _ if error.is_connect() && error.is_timeout() => (Kind::Unreachable, Reason::Timeout),
        _ if error.is_connect() => (Kind::Unreachable, Reason::Connection),
        _ if error.is_builder() => (Kind::Last, Reason::BadReply),
        _ if find_all(error).any(hyper::Error::is_parse) => (Kind::Transient, Reason::BadReply),
        _ => (Kind::Transient, Reason::Connection),
    };
    let cause = root_cause(error);
    let detail = tls.and_then(in_plain_words).map_or(cause.clone(), |words| format!("{words} ({cause})"));
    Failure::new(kind, reason, detail)
}

fn in_plain_words(error: &rustls::Error) -> Option<&'static str> {
    use CertificateError::*;
    use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage, PeerIncompatible};
    Some(match error {
        InvalidCertificate(Expired | ExpiredContext { .. }) => "the site's certificate has expired",
        InvalidCertificate(NotValidYet | NotValidYetContext { .. }) => {
            "the site's certificate is not valid yet, or this machine's clock is behind"
        }
        InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
            "the site's certificate is for another name"
        }
        InvalidCertificate(UnknownIssuer | Other(_)) => {
            "no authority that this machine trusts vouches for the site's certificate; SSL_CERT_FILE can name one"
        }
        InvalidMessage(_) => "the server does not speak TLS on this port; try http://",
        AlertReceived(AlertDescription::ProtocolVersion) | PeerIncompatible(_) => {
            "the server has only versions of TLS that are no longer safe"
        }
        AlertReceived(AlertDescription::HandshakeFailure | AlertDescription::InsufficientSecurity) => {
            "the server has no safe cipher for this name, or wants a client's certificate"
        }
        AlertReceived(AlertDescription::CertificateRequired) => "the server wants a client's certificate",
        AlertReceived(AlertDescription::UnrecognisedName) => "the server has no site of this name",
        _ => return None,
    })
}

/// For an error that came before any reply. `was_kept` is whether the connection may have served before.
pub(super) fn remedy_for(error: &reqwest::Error, was_kept: bool) -> Option<Remedy> {
    if let Some(rustls::Error::InvalidCertificate(CertificateError::Other(other))) = find_all(error).next() {
        return other.0.downcast_ref().map(|MissingIssuer(url)| Remedy::Issuer(url.clone()));
    }
    let in_http2 = find_all::<h2::Error>(error).next();
    if in_http2.and_then(h2::Error::reason) == Some(h2::Reason::HTTP_1_1_REQUIRED) {
        return Some(Remedy::Http1);
    }
    let closings = [ErrorKind::ConnectionReset, ErrorKind::BrokenPipe, ErrorKind::UnexpectedEof];
    let was_closed = in_http2.is_some_and(|error| error.is_go_away() || error.is_io())
        || find_all::<hyper::Error>(error).any(|error| error.is_incomplete_message() || error.is_canceled())
        || find_all::<io::Error>(error).any(|error| closings.contains(&error.kind()));
    (was_kept && was_closed && !error.is_connect()).then_some(Remedy::NewConnection)
}

/// The server closed the connection in order, though without TLS's goodbye or before the length that it named.
pub(super) fn is_early_close(error: &reqwest::Error) -> bool {
    find_all::<io::Error>(error).any(|error| error.kind() == ErrorKind::UnexpectedEof)
}

fn find_all<T: Error + 'static>(error: &reqwest::Error) -> impl Iterator<Item = &T> {
    causes(error).filter_map(|cause| cause.downcast_ref())
}

/// `io::Error::source` skips the error that it wraps, which is the one that has the kind.
fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}

pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string().chars().filter(|c| !c.is_control()).take(300).collect()
}
