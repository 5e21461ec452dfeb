//! A request, and what came of trying to send it.

use mosey_model::Domain;
use mosey_model::failure::{Failure, Kind};
use mosey_model::record::Reason;
use mosey_model::report::Answer;
use reqwest::Method;
use reqwest::header::HeaderMap;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::permits::Slot;
use crate::reply::Reply;

/// What to do with a body of more than this many bytes.
#[derive(Clone, Copy)]
pub(crate) enum BodyLimit {
    Refuse(u64),
    Truncate(u64),
}

pub(crate) struct Ask<'a> {
    pub url: &'a Url,
    pub headers: HeaderMap,
    pub limit: BodyLimit,
    pub method: Method,
    pub body: Vec<u8>,
    /// Its answer is no longer wanted.
    pub abandon: Option<&'a CancellationToken>,
    /// The ticket's own URL comes after it.
    pub is_preliminary: bool,
}

impl<'a> Ask<'a> {
    pub(crate) fn get(url: &'a Url, headers: HeaderMap, limit: BodyLimit) -> Self {
        Self {
            url,
            headers,
            limit,
            method: Method::GET,
            body: Vec::new(),
            abandon: None,
            is_preliminary: false,
        }
    }

    pub(crate) fn preliminary(url: &'a Url, headers: HeaderMap, limit: BodyLimit) -> Self {
        Self { is_preliminary: true, ..Self::get(url, headers, limit) }
    }
}

pub(crate) struct Sent<'a> {
    /// Still held: its release carries the verdict on the answer.
    pub slot: Slot<'a>,
    /// Boxed, since each future that passes it on would otherwise have room for it twice.
    pub answer: Result<Box<Reply>, Failure>,
    /// Earlier requests for it that may have reached the site, and that needed another connection.
    pub resends: u32,
}

impl Sent<'_> {
    pub(super) fn for_the_journal(&self) -> Option<Answer> {
        let (result, refused) = match &self.answer {
            Ok(reply) => (reply.status.as_str().into(), false),
            Err(Failure { kind: Kind::Unreachable | Kind::Hopeless | Kind::Proxy, .. }) => return None,
            Err(Failure { kind: Kind::Local, reason: Reason::Connection | Reason::Dns, .. }) => return None,
            Err(failure) => (failure.cause(), failure.kind.is_refusal()),
        };
        let address = self.answer.as_ref().ok().and_then(|reply| reply.address).map(Domain::of_address);
        Some(Answer { result, refused, took: self.slot.elapsed(), address })
    }
}
