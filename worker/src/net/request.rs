//! The way of every request: address, guard, permit, fetch.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant, SystemTime};

use mosey_content::extent::{self, Extent};
use mosey_frontier::steps::{Charge, Target};
use mosey_model::failure::{Failure, Kind};
use mosey_model::record::Reason;
use mosey_model::report::Report;
use mosey_model::{Domain, Fault, Origin, retry};
use mosey_runtime::Services;
use reqwest::Method;
use reqwest::header::HeaderMap;
use url::Url;

use super::addresses::Addresses;
use super::client::Clients;
use super::errors::Remedy;
use super::exchange::{Ask, BodyLimit, Sent};
use super::fetch::{Fetched, Fetcher, Route};
use super::headers::DomainHeaders;
use super::issuers::{Issuers, LONGEST_CERTIFICATE, MOST_MISSING};
use super::permits::{Permit, Permits, Unsent};
use super::proxies::Proxies;
use super::{guard, observe};
use crate::context::Context;
use crate::fitness::Fitness;
use crate::metrics::METRICS;
use crate::reply::Reply;

/// A worker that is too slow for its permits leaves the URL to another.
const VOID_PERMITS: u32 = 3;
/// With a longer wait its server counts as down, or a URL would go round for ever.
const PATIENCE_FOR_AN_ISSUER: Duration = Duration::from_secs(2);
const AT_ONCE: Unsent = Unsent::NotNow(Duration::ZERO);

pub(crate) struct Net {
    pub addresses: Arc<Addresses>,
    pub headers: DomainHeaders,
    permits: Permits,
    fetcher: Fetcher,
    proxies: Option<Arc<Proxies>>,
    issuers: Arc<Issuers>,
    fitness: Fitness,
    /// How many the process may have open.
    files: u64,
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
            issuers: clients.issuers.clone(),
            files,
            proxies: Proxies::start(&settings.network, clients, addresses.clone(), fitness.clone())?,
            addresses,
            fitness: fitness.clone(),
        })
    }

    /// As much of `wanted` as there are sockets for. The other files are for kept connections and large bodies.
    pub(crate) fn capacity(&self, wanted: u16) -> u16 {
        let most = (self.files / 2).saturating_sub(32).max(1);
        let capacity = wanted.min(most.try_into().unwrap_or(u16::MAX));
        if capacity < wanted {
            tracing::info!("this process may open {} files, so it takes {capacity} URLs at once", self.files);
        }
        capacity
    }

    /// The caller releases the slot, with its verdict on the answer.
    pub(crate) async fn request(
        &self,
        context: &Context<'_>,
        ask: &Ask<'_>,
        charge: &Charge,
    ) -> Result<Sent<'_>, Unsent> {
        let (mut tried, mut issuer_is_down) = (Vec::new(), false);
        loop {
            // After a failure, so that it is known whose the next one is.
            let needs_new_connection = context.task.transients > 0 || tried.contains(&Remedy::NewConnection);
            let (mut sent, remedy) = self.exchange(context, ask, charge, needs_new_connection).await?;
            let is_new = |remedy: &Remedy| !tried.contains(remedy) && tried.len() < 2 + MOST_MISSING;
            let Some(remedy) = remedy.filter(is_new) else {
                if let Some(failure) = sent
                    .answer
                    .as_mut()
                    .err()
                    .filter(|failure| failure.reason == Reason::Tls && issuer_is_down)
                {
                    failure.kind = Kind::Unreachable;
                }
                sent.resends =
                    tried.iter().filter(|remedy| !matches!(remedy, Remedy::Issuer(_))).count() as u32;
                return Ok(sent);
            };
            // It says nothing of the site, and no slot is held while another is waited for.
            sent.slot.answer.iter_mut().for_each(|answer| answer.result = "resent".into());
            Box::pin(sent.slot.release(Report::default())).await?;
            if let Remedy::Issuer(url) = &remedy {
                issuer_is_down = !Box::pin(self.fetch_issuer(context, url)).await?;
            }
            tried.push(remedy);
        }
    }

    /// Returns false if a later try may get it. Without it the next handshake fails as the last did.
    async fn fetch_issuer(&self, context: &Context<'_>, url: &Url) -> Result<bool, Unsent> {
        let charge = Charge { origin: Origin::of(url), ..context.charge_to(Domain::of(url)) };
        let ask = Ask::preliminary(url, HeaderMap::new(), BodyLimit::Refuse(LONGEST_CERTIFICATE));
        let Sent { slot, mut answer, .. } = match self.exchange(context, &ask, &charge, true).await {
            Ok((sent, _)) => sent,
            Err(Unsent::Skipped(_)) => return Ok(true),
            Err(Unsent::NotNow(wait)) if wait > PATIENCE_FOR_AN_ISSUER => return Ok(false),
            Err(unsent) => return Err(unsent),
        };
        let report = match &mut answer {
            Ok(reply) => {
                self.issuers.learn(url.clone(), reply.whole_body(LONGEST_CERTIFICATE).unwrap_or_default());
                retry::answered()
            }
            Err(failure) => retry::report(failure, (1, 1), &slot.grant, context.moment(slot.now())),
        };
        slot.release(report).await?;
        match answer {
            Err(failure) if failure.kind == Kind::Local => Err(Unsent::Shortage(failure)),
            answer => {
                Ok(answer.err().is_none_or(|failure| matches!(failure.kind, Kind::Hopeless | Kind::Last)))
            }
        }
    }

    async fn exchange(
        &self,
        context: &Context<'_>,
        ask: &Ask<'_>,
        charge: &Charge,
        needs_new_connection: bool,
    ) -> Result<(Sent<'_>, Option<Remedy>), Unsent> {
        let url = ask.url;
        let contact = context.job.spec.contact.as_deref().or(context.services.settings.contact.as_deref());
        let (mut is_ipv4, mut addresses) = (false, Vec::new());
        let lookup_failure = match self.addresses.look_up(url).await {
            Ok(found) => {
                is_ipv4 = found.iter().all(IpAddr::is_ipv4);
                addresses = guard::vet(context, url, found, contact.is_some()).await?;
                self.addresses.pin(url, addresses.clone());
                None
            }
            // It takes a permit all the same, since only a release can put the origin on probes.
            Err(failure) => Some(failure),
        };
        let target = Target::new(url, &addresses, ask.is_preliminary);
        let first_asked = Instant::now();
        for voided in 0..VOID_PERMITS {
            let permit =
                self.acquire(context, charge, &target, (voided > 0).then(|| first_asked.elapsed())).await?;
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
            let route = Route { proxy: proxy.as_deref(), needs_new_connection, is_ipv4 };
            let (mut sent, remedy) = match lookup_failure {
                Some(failure) => {
                    (Sent { slot: permit.into_slot(), answer: Err(failure.clone()), resends: 0 }, None)
                }
                None => match self.fetcher.fetch(permit, ask, contact, route).await {
                    Fetched::Sent(sent, remedy) => (sent, remedy),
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
            let resends = if ask.is_preliminary { 0 } else { context.task.attempts };
            observe::exchange(context.span, ask, resends, began, &sent);
            if let Err(failure) = &sent.answer {
                self.fitness.note(failure);
                if let (Kind::Proxy, Some(proxies), Some(proxy)) = (failure.kind, &self.proxies, proxy) {
                    proxies.rest(proxy, &failure.detail);
                    Box::pin(sent.slot.release(Report::default())).await?;
                    return Err(AT_ONCE);
                }
            }
            sent.answer = sent.answer.and_then(|reply| unless_a_part(reply, ask));
            return Ok((sent, remedy));
        }
        self.permits.warn_of_lateness();
        Err(AT_ONCE)
    }

    /// `had_waited` is for how long, if an earlier permit was void.
    async fn acquire(
        &self,
        context: &Context<'_>,
        charge: &Charge,
        target: &Arc<Target>,
        had_waited: Option<Duration>,
    ) -> Result<Permit<'_>, Unsent> {
        let Context { span, page_waits, withdraw, token_due, .. } = context;
        let token_due =
            if charge.domain == context.charge.domain { *token_due } else { tokio::time::Instant::now() };
        let waiting = observe::PermitWait::begin(span);
        page_waits.inspect(|count| _ = count.fetch_add(1, Ordering::Relaxed));
        let acquired =
            self.permits.acquire(charge, target, token_due, page_waits.is_some(), had_waited, withdraw).await;
        page_waits.inspect(|count| _ = count.fetch_sub(1, Ordering::Relaxed));
        waiting.end(acquired.is_ok());
        acquired
    }
}

/// Another try may get the whole: the part often comes from a cache on the way.
fn unless_a_part(reply: Box<Reply>, ask: &Ask<'_>) -> Result<Box<Reply>, Failure> {
    let is_cut_by_us = matches!(ask.limit, BodyLimit::Truncate(most) if reply.length >= most);
    let length = (ask.method != Method::HEAD && !is_cut_by_us).then_some(reply.length);
    if extent::of(reply.status, &reply.headers, length) != Extent::SomeBytes {
        return Ok(reply);
    }
    let failure = Failure::new(Kind::Transient, Reason::BadReply, "the site sent only a part of the body");
    Err(Failure { status: Some(reply.status.as_u16()), ..failure })
}
