//! One request of a rendered page. It goes the way of any other, on its page's ticket.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use mosey_content::page::ScanOptions;
use mosey_content::personal;
use mosey_frontier::steps::{ReadCache, ReadOrigin};
use mosey_model::failure::{Failure, Kind};
use mosey_model::headers::strays;
use mosey_model::job::Policy;
use mosey_model::record::Reason;
use mosey_model::report::Report;
use mosey_model::task::Role;
use mosey_model::{Domain, Fault, Origin, retry};
use reqwest::{StatusCode, header};
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::backing::Backing;
use super::loads::Loads;
use super::messages::{PageRequest, Resource};
use super::patience::{FAILOVER, Patience, patience};
use super::polls::Polls;
use super::unrendered::Unrendered;
use crate::cache::{self, CacheEntry};
use crate::context::Context;
use crate::net;
use crate::net::exchange::{Ask, BodyLimit, Sent};
use crate::net::permits::Unsent;
use crate::reply::Reply;
use crate::robots::{RobotsLookup, RobotsRules};

/// Of one page, which bounds the bodies in memory.
const AT_ONCE: usize = 16;
pub(super) const EXCLUDED: &str = "by --exclude";
pub(super) const SHARD_DOWN: &str = "while a shard of Redis was down";

pub(super) enum Unloaded {
    /// The page goes on without it. The word says why.
    LeftOut(String),
    Halts(Unrendered),
}

pub(super) type LoadTurn<'a> = Option<SemaphorePermit<'a>>;
type Robots = OnceCell<Result<Arc<RobotsRules>, String>>;

pub(super) struct Loader<'a> {
    page: &'a Context<'a>,
    backing: Backing<'a>,
    over: CancellationToken,
    turns: Semaphore,
    robots: Mutex<HashMap<Origin, Arc<Robots>>>,
    /// Cache keys. A page that asks twice is polling, and wants news.
    asked: Mutex<HashSet<String>>,
    /// Requests that wait for a permit.
    waiting: AtomicU32,
    /// Those of them that poll are counted apart, since they would stop the page's clock for ever.
    waiting_polls: AtomicU32,
    polls: Mutex<Polls>,
    loads: Mutex<Loads>,
}

impl From<Fault> for Unloaded {
    fn from(fault: Fault) -> Self {
        Self::Halts(Unrendered::Fault(fault))
    }
}

fn left_out(why: impl ToString) -> Unloaded {
    Unloaded::LeftOut(why.to_string())
}

/// A page that needs no resolver itself, as one on a company's own network, must not wait for one for ever.
fn of_our_own(failure: Failure) -> Unloaded {
    if failure.reason == Reason::Dns {
        left_out(failure.reason)
    } else {
        Unloaded::Halts(Unrendered::Failed(failure))
    }
}

impl<'a> Loader<'a> {
    pub(super) fn new(page: &'a Context<'a>, backing: Backing<'a>, over: CancellationToken) -> Self {
        Self {
            page,
            backing,
            over,
            turns: Semaphore::new(AT_ONCE),
            robots: Mutex::default(),
            asked: Mutex::default(),
            waiting: AtomicU32::new(0),
            waiting_polls: AtomicU32::new(0),
            polls: Mutex::default(),
            loads: Mutex::default(),
        }
    }

    pub(super) fn into_loads(self) -> Loads {
        self.loads.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn waits_for_budget(&self) -> bool {
        self.waiting.load(Ordering::Relaxed) > 0
    }

    /// The turn is to be held until the browser has the body.
    pub(super) async fn load(&self, wanted: PageRequest) -> Result<(Resource, LoadTurn<'_>), Unloaded> {
        let mut task = self.page.task.beside(wanted.url.clone(), Role::Asset);
        task.strayed =
            self.page.task.strayed || (wanted.was_redirected && strays(&self.page.task.url, &wanted.url));
        let is_poll = self.polls.lock().unwrap_or_else(PoisonError::into_inner).is_poll(
            &wanted.url,
            &wanted.body,
            wanted.is_file,
            Instant::now(),
        );
        let request = self.page.for_resource(
            task,
            &self.over,
            if is_poll { &self.waiting_polls } else { &self.waiting },
        );
        let turn = self.admit(&request).await?;
        if wanted.is_file && request.job.spec.assets {
            self.loads.lock().unwrap_or_else(PoisonError::into_inner).files.push(wanted.url.clone());
        }
        Ok((self.take_from_cache_or_site(&request, wanted).await?, turn))
    }

    async fn admit(&self, request: &Context<'_>) -> Result<LoadTurn<'_>, Unloaded> {
        let job = &request.job;
        let url = &request.task.url;
        if job.filter.excludes(url) {
            Err(left_out(EXCLUDED))
        } else if personal::forbids(job.personal_data, url) {
            Err(left_out(Reason::PersonalData))
        } else if self.robots(request).await?.objection_to(url).is_some() {
            Err(left_out(Reason::Robots))
        } else {
            Ok(self.turns.acquire().await.ok())
        }
    }

    async fn take_from_cache_or_site(
        &self,
        request: &Context<'_>,
        wanted: PageRequest,
    ) -> Result<Resource, Unloaded> {
        let is_trusted = wanted.stays_within(&self.page.charge.domain);
        let PageRequest { url, method, mut headers, body, is_common, is_file, .. } = wanted;
        let Context { services, job, .. } = request;
        let Backing { net, cache, .. } = self.backing;
        let added = net.headers.added_for(request).await?.headers;
        for (name, value) in added.iter().filter(|(_, value)| is_trusted || !value.is_sensitive()) {
            headers.insert(name, value.clone());
        }
        let is_archived = job.spec.assets && !job.spec.no_bodies && !is_file;
        let has_cookie = headers.contains_key(header::COOKIE);
        // Unredacted, it may be stored only under the policy that keeps everything.
        let key = (is_common && job.personal_data == Policy::Keep)
            .then(|| cache::resource_key(&url, &headers, is_file, &job.id, &job.spec));
        let stored = self.stored(request, key.as_deref()).await?;
        let ttl = cache.ttl_for(request);
        let is_first =
            |key: &String| self.asked.lock().unwrap_or_else(PoisonError::into_inner).insert(key.clone());
        let is_polled = !is_file && !key.as_ref().is_some_and(is_first);
        let stored = match stored {
            Some((entry, reply))
                if !is_polled
                    && entry.is_fresh(request.claimed_at, ttl, Default::default())
                    && !net::is_guarded(&net.addresses, request).await? =>
            {
                return Ok(self.read(request, reply, is_archived).await?.0);
            }
            stale => stale,
        };
        headers.extend(stored.iter().flat_map(|(entry, _)| entry.conditions()));
        let limit = BodyLimit::Refuse(services.settings.fetch.max_body);
        let ask = Ask { method, body, abandon: Some(&self.over), ..Ask::get(&url, headers, limit) };
        let mut reply = self.fetch(request, &ask).await?;
        // What a page posts behind a login is likely to have a token in it.
        if is_archived && !job.spec.has_credentials() {
            reply.request.body = ask.body;
        }
        let was_stored = stored.is_some();
        let (resource, entry) = match stored.filter(|_| reply.status == StatusCode::NOT_MODIFIED) {
            Some((entry, old)) => (self.read(request, old, is_archived).await?.0, entry.renewed_by(&reply)),
            None => {
                let (resource, reply) = self.read(request, reply, is_archived).await?;
                // A tab that has no session yet needs one of its own.
                let reply = reply.filter(|reply| {
                    (is_file && has_cookie) || !reply.headers.contains_key(header::SET_COOKIE)
                });
                match reply.filter(|_| key.is_some() && !job.spec.no_bodies) {
                    Some(reply) => (resource, self.store(reply).await?),
                    None => (resource, None),
                }
            }
        };
        // With no new entry, an old one is removed: the site has said something else since.
        if let Some(key) = key.filter(|_| entry.is_some() || was_stored) {
            let change = cache.change(&key, &request.charge.domain, entry.as_ref());
            services.frontier.run_for(&request.charge, change).await?;
        }
        Ok(resource)
    }

    /// Once for each origin, since the fleet knows all of this page's requests by one ticket.
    async fn robots(&self, request: &Context<'_>) -> Result<Arc<RobotsRules>, Unloaded> {
        let once = self
            .robots
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(request.charge.origin.clone())
            .or_default()
            .clone();
        let lookup = RobotsLookup { cache: self.backing.robots, net: self.backing.net, context: request };
        let read = || async {
            match self.patiently(request, || lookup.rules(None)).await {
                Err(Unloaded::LeftOut(why)) => {
                    lookup.give_up().await?;
                    Ok(Err(why))
                }
                read => read.map(Ok),
            }
        };
        once.get_or_try_init(read).await?.clone().map_err(left_out)
    }

    /// Where a ticket would go back to the frontier, this has to wait.
    async fn patiently<T, F>(&self, request: &Context<'_>, attempt: impl Fn() -> F) -> Result<T, Unloaded>
    where
        F: Future<Output = Result<T, Unsent>>,
    {
        let charge = &request.charge;
        let began = Instant::now();
        let mut shard_answered = began;
        loop {
            let wait = match attempt().await {
                Ok(done) => return Ok(done),
                Err(Unsent::Skipped(ending)) => return Err(left_out(ending.reason)),
                Err(Unsent::Withdrawn) => return Err(Unloaded::Halts(Unrendered::Withdrawn)),
                Err(Unsent::NoRobots) => return Err(left_out(Reason::RobotsUnreachable)),
                Err(Unsent::Shortage(failure)) => return Err(of_our_own(failure)),
                Err(Unsent::Fault(fault)) => return Err(fault.into()),
                Err(Unsent::NotNow(wait)) => wait,
            };
            let read = ReadOrigin { domain: charge.domain.clone(), origin: charge.origin.clone() };
            let site = request.services.frontier.run_for(charge, read).await?;
            if site.is_some() {
                shard_answered = Instant::now();
            } else if shard_answered.elapsed() > FAILOVER {
                return Err(left_out(SHARD_DOWN));
            }
            let own_attempts = (charge.domain == self.page.charge.domain).then_some(self.page.task.attempts);
            let is_down =
                site.is_some_and(|site| site.down.is_some()) && charge.origin != self.page.charge.origin;
            match patience(wait, began.elapsed(), own_attempts) {
                Patience::Waits if !is_down => {}
                Patience::Withdraws => return Err(Unloaded::Halts(Unrendered::Withdrawn)),
                _ => return Err(left_out("to a paused or slow site")),
            }
            request.page_waits.inspect(|count| _ = count.fetch_add(1, Ordering::Relaxed));
            let pause = wait
                .saturating_sub(Duration::from_millis(500))
                .clamp(Duration::from_millis(20), Duration::from_secs(1));
            let slept = self.over.run_until_cancelled(tokio::time::sleep(pause)).await;
            request.page_waits.inspect(|count| _ = count.fetch_sub(1, Ordering::Relaxed));
            slept.ok_or(Unloaded::Halts(Unrendered::Withdrawn))?;
        }
    }

    async fn fetch(&self, request: &Context<'_>, ask: &Ask<'_>) -> Result<Box<Reply>, Unloaded> {
        let Sent { slot, answer, .. } =
            self.patiently(request, || self.backing.net.request(request, ask, &request.charge)).await?;
        // A page's parts that fail add no strikes, or a few forbidden images would pause their domain.
        let report = match &answer {
            Ok(_) => retry::answered(),
            Err(failure) if self.over.is_cancelled() && failure.kind != Kind::Throttled => Report::default(),
            Err(failure) => retry::report(failure, (1, 1), &slot.grant, request.moment(slot.now())),
        };
        slot.release(report).await?;
        answer.map_err(|failure| match failure.kind {
            Kind::Throttled if request.charge.domain == self.page.charge.domain => {
                Unloaded::Halts(Unrendered::Failed(failure))
            }
            Kind::Local => of_our_own(failure),
            _ => left_out(if failure.status.is_some() {
                format!("answered {}", failure.cause())
            } else {
                failure.cause()
            }),
        })
    }

    /// Gives the reply back if it may be stored.
    async fn read(
        &self,
        request: &Context<'_>,
        mut reply: Box<Reply>,
        is_archived: bool,
    ) -> Result<(Resource, Option<Box<Reply>>), Unloaded> {
        let settings = request.services.settings.clone();
        let read = request.job.readers.run(move || {
            let body = reply.whole_body(settings.fetch.max_body.min(Resource::LONGEST))?;
            let directives = reply.scan(&body, ScanOptions::no_urls(&settings.agent)).directives;
            if directives.paywall {
                return Err(Failure::last(Reason::Paywall, ""));
            }
            let resource = Resource::of(&reply, &body);
            let member = (is_archived && !directives.noarchive).then(|| reply.member_without_cookies());
            let member = member.transpose().map_err(Failure::local)?;
            Ok((resource, !directives.noarchive && !reply.is_personal(), reply, member))
        });
        let (resource, may_be_stored, reply, member) = read.await.map_err(|failure| match failure.kind {
            Kind::Local => of_our_own(failure),
            _ => left_out(failure.reason),
        })?;
        if let Some(member) = member {
            self.loads.lock().unwrap_or_else(PoisonError::into_inner).add(member, &reply);
        }
        Ok((resource, may_be_stored.then_some(reply)))
    }

    async fn stored(
        &self,
        request: &Context<'_>,
        key: Option<&str>,
    ) -> Result<Option<(CacheEntry, Box<Reply>)>, Fault> {
        let Some(key) = key else { return Ok(None) };
        let read = ReadCache { key: key.into() };
        let entry = request.services.frontier.run_for(&request.charge, read).await?.flatten();
        let Some(entry) = entry.and_then(|entry| serde_json::from_str::<CacheEntry>(&entry).ok()) else {
            return Ok(None);
        };
        Ok(self.backing.cache.stored_reply(request, &entry).await.map(|reply| (entry, reply)))
    }

    /// `None` if it is not to be stored. No record points to it, so `gc` may take it.
    async fn store(&self, mut reply: Box<Reply>) -> Result<Option<CacheEntry>, Fault> {
        let Some(entry) = CacheEntry::of(&reply, 0) else { return Ok(None) };
        reply.drop_cookies();
        let source = (Domain::of(&reply.url), reply.asked_at);
        let member = self.page.job.readers.run(move || reply.members(false).map_err(Failure::local)).await;
        let unwritable = |failure: &Failure| {
            tracing::warn!("cannot write a temporary file (see TMPDIR): {}", failure.detail)
        };
        let Ok(member) = member.inspect_err(unwritable) else { return Ok(None) };
        Ok(Some(entry.stored_at(self.backing.bodies.commit(member, source).await?, false)))
    }
}
