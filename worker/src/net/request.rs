//! The way of every request: address, guard, permit, fetch.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant, SystemTime};

use mosey_content::extent::{self, Extent};
use mosey_frontier::steps::Charge;
use mosey_model::Fault;
use mosey_model::failure::{Failure, Kind};
use mosey_model::record::Reason;
use mosey_model::report::Report;
use mosey_runtime::Services;
use reqwest::Method;

use super::addresses::Addresses;
use super::client::Clients;
use super::exchange::{Ask, BodyLimit, Sent};
use super::fetch::{Fetched, Fetcher};
use super::headers::DomainHeaders;
use super::permits::{Permit, Permits, Unsent};
use super::proxies::Proxies;
use super::{guard, observe};
use crate::context::Context;
use crate::fitness::Fitness;
use crate::metrics::METRICS;
use crate::reply::Reply;

/// A worker that is too slow for its permits leaves the URL to another.
const VOID_PERMITS: u32 = 3;
const AT_ONCE: Unsent = Unsent::NotNow(Duration::ZERO);

pub(crate) struct Net {
    pub addresses: Arc<Addresses>,
    pub headers: DomainHeaders,
    permits: Permits,
    fetcher: Fetcher,
    proxies: Option<Arc<Proxies>>,
    fitness: Fitness,
}

impl Net {
    pub(crate) fn start(services: &Services, fitness: &Fitness) -> Result<Self, Fault> {
        let settings = &services.settings;
        // Each visit may need a socket and two temporary files, and a usual soft limit is 1024.
        let files = rlimit::increase_nofile_limit(u64::MAX).unwrap_or(1024);
        let addresses = Arc::new(Addresses::new(settings));
        let clients = Clients::new(settings, addresses.clone())?;
        Ok(Self {
            headers: DomainHeaders::new(settings),
            permits: Permits::new(services),
            fetcher: Fetcher::new(settings, &clients, files)?,
            proxies: Proxies::start(&settings.network, clients, addresses.clone(), fitness.clone())?,
            addresses,
            fitness: fitness.clone(),
        })
    }

    /// The caller releases the slot, with its verdict on the answer.
    pub(crate) async fn request(
        &self,
        context: &Context<'_>,
        ask: &Ask<'_>,
        charge: &Charge,
    ) -> Result<Sent<'_>, Unsent> {
        let url = ask.url;
        let contact = context.job.spec.contact.as_deref().or(context.services.settings.contact.as_deref());
        let lookup_failure = match self.addresses.look_up(url).await {
            Ok(found) => {
                self.addresses.pin(url, guard::vet(context, url, found, contact.is_some()).await?);
                None
            }
            // It takes a permit all the same, since only a release can put the origin on probes.
            Err(failure) => Some(failure),
        };
        let first_asked = Instant::now();
        for voided in 0..VOID_PERMITS {
            let permit = self.acquire(context, charge, (voided > 0).then(|| first_asked.elapsed())).await?;
            let began = SystemTime::now();
            let refused = permit.refused_proxy().or(context.task.proxy);
            let proxy = self.proxies.as_ref().and_then(|proxies| proxies.pick(refused));
            if self.proxies.is_some() && proxy.is_none() {
                permit.into_slot().hand_back().await?;
                return Err(AT_ONCE);
            }
            // A machine behind proxies may have no DNS of its own.
            let proxy_resolves =
                contact.is_some() && proxy.as_ref().is_some_and(|proxy| proxy.resolves_names());
            let lookup_failure =
                lookup_failure.as_ref().filter(|failure| !proxy_resolves || failure.kind == Kind::Hopeless);
            let mut sent = match lookup_failure {
                Some(failure) => Sent { slot: permit.into_slot(), answer: Err(failure.clone()) },
                None => match self.fetcher.fetch(permit, ask, contact, proxy.as_deref()).await {
                    Fetched::Sent(sent) => *sent,
                    Fetched::Stalled(slot) => {
                        Box::pin(slot.release(Report::default())).await?;
                        return Err(AT_ONCE);
                    }
                    Fetched::Void(slot) => {
                        METRICS.void_permits.inc();
                        Box::pin(slot.hand_back()).await?;
                        continue;
                    }
                },
            };
            sent.slot.answer = sent.for_the_journal().or(sent.slot.answer.take());
            let resends = if *url == context.task.url { context.task.attempts } else { 0 };
            observe::exchange(context.span, ask, resends, began, &sent);
            if let Err(failure) = &sent.answer {
                self.fitness.note(failure);
                if let (Kind::Proxy, Some(proxies), Some(proxy)) = (failure.kind, &self.proxies, proxy) {
                    proxies.rest(proxy, &failure.detail);
                    sent.slot.release(Report::default()).await?;
                    return Err(AT_ONCE);
                }
            }
            sent.answer = sent.answer.and_then(|reply| unless_a_part(reply, ask));
            return Ok(sent);
        }
        self.permits.warn_of_lateness();
        Err(AT_ONCE)
    }

    /// `had_waited` is for how long, if an earlier permit was void.
    async fn acquire(
        &self,
        context: &Context<'_>,
        charge: &Charge,
        had_waited: Option<Duration>,
    ) -> Result<Permit<'_>, Unsent> {
        let Context { span, page_waits, withdraw, token_due, .. } = context;
        let waiting = observe::PermitWait::begin(span);
        page_waits.inspect(|count| _ = count.fetch_add(1, Ordering::Relaxed));
        let acquired =
            self.permits.acquire(charge, *token_due, page_waits.is_some(), had_waited, withdraw).await;
        page_waits.inspect(|count| _ = count.fetch_sub(1, Ordering::Relaxed));
        waiting.end(acquired.is_ok());
        acquired
    }
}

/// Another try may get the whole: the part often comes from a cache on the way.
fn unless_a_part(reply: Reply, ask: &Ask<'_>) -> Result<Reply, Failure> {
    let is_cut_by_us = matches!(ask.limit, BodyLimit::Truncate(most) if reply.length >= most);
    let length = (ask.method != Method::HEAD && !is_cut_by_us).then_some(reply.length);
    if extent::of(reply.status, &reply.headers, length) != Extent::SomeBytes {
        return Ok(reply);
    }
    let failure = Failure::new(Kind::Transient, Reason::BadReply, "the site sent only a part of the body");
    Err(Failure { status: Some(reply.status.as_u16()), ..failure })
}
