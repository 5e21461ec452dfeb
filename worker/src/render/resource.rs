//! One request of a rendered page. It goes the way of any other, as a visit on its page's ticket.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use mosey_shared::failure::{Failure, Kind};
use mosey_shared::frontier::steps::{ReadCache, ReadOrigin, Report, RobotsProgress};
use mosey_shared::headers::strays;
use mosey_shared::media::Content;
use mosey_shared::personal::Policy;
use mosey_shared::record::Reason;
use mosey_shared::task::Role;
use mosey_shared::{Fault, Origin, retry};
use reqwest::{StatusCode, header};
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Unrendered;
use super::messages::{Resource, Wanted};
use super::patience::{Patience, patience};
use crate::cache::{self, Entry};
use crate::fetch::{Ask, BodyLimit};
use crate::html;
use crate::reply::Reply;
use crate::request::{Sent, Unsent};
use crate::robots::Rules;
use crate::visit::Visit;
use crate::wishes::Wishes;

/// Of one page, which bounds the bodies in memory.
const AT_ONCE: usize = 16;
pub(super) const EXCLUDED: &str = "by --exclude";

pub(super) enum Unloaded {
    /// The page goes on without it. The word says why.
    LeftOut(String),
    Halts(Unrendered),
}

pub(super) type Place<'a> = Option<SemaphorePermit<'a>>;
type Robots = OnceCell<Result<Arc<Rules>, String>>;

pub(super) struct Loader<'a> {
    page: &'a Visit<'a>,
    over: CancellationToken,
    places: Semaphore,
    robots: Mutex<HashMap<Origin, Arc<Robots>>>,
    /// Cache keys. A page that asks twice is polling, and wants news.
    asked: Mutex<HashSet<String>>,
    /// Requests that wait for a permit.
    waiting: AtomicU32,
}

/// Ends a `load` early.
enum Stop {
    Unloaded(Unloaded),
    Fault(Fault),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

fn left_out(why: impl ToString) -> Stop {
    Stop::Unloaded(Unloaded::LeftOut(why.to_string()))
}

fn halts(unrendered: Unrendered) -> Stop {
    Stop::Unloaded(Unloaded::Halts(unrendered))
}

impl<'a> Loader<'a> {
    pub(super) fn new(page: &'a Visit<'a>, over: CancellationToken) -> Self {
        Self {
            page,
            over,
            places: Semaphore::new(AT_ONCE),
            robots: Mutex::default(),
            asked: Mutex::default(),
            waiting: AtomicU32::new(0),
        }
    }

    pub(super) fn waits_for_budget(&self) -> bool {
        self.waiting.load(Ordering::Relaxed) > 0
    }

    /// The place is to be held until the browser has the body.
    pub(super) async fn load(
        &self,
        wanted: Wanted,
    ) -> Result<Result<(Resource, Place<'_>), Unloaded>, Fault> {
        let mut task = self.page.task.beside(wanted.url.clone(), Role::Asset);
        task.strayed =
            self.page.task.strayed || (wanted.was_redirected && strays(&self.page.task.url, &wanted.url));
        let visit = self.page.for_resource(task, &self.over, &self.waiting);
        let load = async {
            let place = self.admit(&visit).await?;
            Ok((self.take_from_cache_or_site(&visit, wanted).await?, place))
        };
        match load.await {
            Ok(loaded) => Ok(Ok(loaded)),
            Err(Stop::Unloaded(unloaded)) => Ok(Err(unloaded)),
            Err(Stop::Fault(fault)) => Err(fault),
        }
    }

    async fn admit(&self, visit: &Visit<'_>) -> Result<Place<'_>, Stop> {
        let (job, url) = (&visit.job, &visit.task.url);
        if job.filter.excludes(url) {
            Err(left_out(EXCLUDED))
        } else if job.personal_data.forbids(url) {
            Err(left_out(Reason::PersonalData))
        } else if self.robots(visit).await?.objection_to(url).is_some() {
            Err(left_out(Reason::Robots))
        } else {
            Ok(self.places.acquire().await.ok())
        }
    }

    async fn take_from_cache_or_site(&self, visit: &Visit<'_>, wanted: Wanted) -> Result<Resource, Stop> {
        let is_trusted = wanted.stays_within(&self.page.charge.domain);
        let (worker, job, Wanted { url, method, mut headers, body, is_common, is_file, .. }) =
            (visit.worker, &visit.job, wanted);
        let added = visit.added_headers().await?.headers;
        for (name, value) in added.iter().filter(|(_, value)| is_trusted || !value.is_sensitive()) {
            headers.insert(name, value.clone());
        }
        let has_cookie = headers.contains_key(header::COOKIE);
        // Unredacted, it may be stored only under the policy that keeps everything.
        let key = (is_common && job.personal_data == Policy::Keep)
            .then(|| cache::resource_key(&url, &headers, is_file, &job.id, &job.spec));
        let stored = self.stored(visit, key.as_deref()).await?;
        let ttl = job.spec.max_age.unwrap_or_else(|| worker.cache.ttl(&visit.charge.domain));
        let is_first =
            |key: &String| self.asked.lock().unwrap_or_else(PoisonError::into_inner).insert(key.clone());
        let is_polled = !is_file && !key.as_ref().is_some_and(is_first);
        let stored = match stored {
            Some((entry, reply))
                if !is_polled
                    && entry.is_fresh(visit.claimed_at, ttl, Default::default())
                    && !visit.is_guarded().await? =>
            {
                return Ok(self.read(visit, reply).await?.0);
            }
            stale => stale,
        };
        headers.extend(stored.iter().flat_map(|(entry, _)| entry.conditions()));
        let limit = BodyLimit::Refuse(worker.services.settings.fetch.max_body);
        let reply = self
            .fetch(visit, &Ask { method, body, abandon: Some(&self.over), ..Ask::get(&url, headers, limit) })
            .await?;
        let was_stored = stored.is_some();
        let (resource, entry) = match stored.filter(|_| reply.status == StatusCode::NOT_MODIFIED) {
            Some((entry, old)) => (self.read(visit, old).await?.0, entry.renewed_by(&reply)),
            None => {
                let (resource, reply) = self.read(visit, reply).await?;
                // A tab that has no session yet needs one of its own.
                let reply = reply.filter(|reply| {
                    (is_file && has_cookie) || !reply.headers.contains_key(header::SET_COOKIE)
                });
                match reply.filter(|_| key.is_some() && !job.spec.no_bodies) {
                    Some(reply) => (resource, self.store(visit, reply).await?),
                    None => (resource, None),
                }
            }
        };
        // With no new entry, an old one is removed: the site has said something else since.
        if let Some(key) = key.filter(|_| entry.is_some() || was_stored) {
            worker
                .services
                .frontier
                .insist(worker.cache.change(&key, &visit.charge.domain, entry.as_ref()))
                .await?;
        }
        Ok(resource)
    }

    /// Once for each origin, since the fleet knows all of this page's requests by one ticket.
    async fn robots(&self, visit: &Visit<'_>) -> Result<Arc<Rules>, Stop> {
        let once = self
            .robots
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(visit.charge.origin.clone())
            .or_default()
            .clone();
        let read = || async {
            match self.patiently(visit, || visit.robots(None)).await {
                Err(Stop::Unloaded(Unloaded::LeftOut(why))) => {
                    visit.save_robots(RobotsProgress::GivenUp(visit.charge.ticket.clone())).await?;
                    Ok(Err(why))
                }
                read => read.map(Ok),
            }
        };
        once.get_or_try_init(read).await?.clone().map_err(left_out)
    }

    /// Where a ticket would go back to the frontier, this has to wait.
    async fn patiently<T, F>(&self, visit: &Visit<'_>, attempt: impl Fn() -> F) -> Result<T, Stop>
    where
        F: Future<Output = Result<Result<T, Unsent>, Fault>>,
    {
        let (charge, began) = (&visit.charge, Instant::now());
        loop {
            let wait = match attempt().await? {
                Ok(done) => return Ok(done),
                Err(Unsent::Skipped(fate)) => return Err(left_out(fate.reason)),
                Err(Unsent::Withdrawn) => return Err(halts(Unrendered::Withdrawn)),
                Err(Unsent::NoRobots) => return Err(left_out(Reason::RobotsUnreachable)),
                Err(Unsent::NotNow(wait)) => wait,
            };
            let site = visit
                .worker
                .services
                .frontier
                .insist(ReadOrigin { domain: charge.domain.clone(), origin: charge.origin.clone() })
                .await?;
            let own_attempts = (charge.domain == self.page.charge.domain).then_some(self.page.task.attempts);
            let is_down = site.down.is_some() && charge.origin != self.page.charge.origin;
            match patience(wait, began.elapsed(), own_attempts) {
                Patience::Waits if !is_down => {}
                Patience::Withdraws => return Err(halts(Unrendered::Withdrawn)),
                _ => return Err(left_out("to a paused or slow site")),
            }
            self.waiting.fetch_add(1, Ordering::Relaxed);
            let pause = wait
                .saturating_sub(Duration::from_millis(500))
                .clamp(Duration::from_millis(20), Duration::from_secs(1));
            let slept = self.over.run_until_cancelled(tokio::time::sleep(pause)).await;
            self.waiting.fetch_sub(1, Ordering::Relaxed);
            slept.ok_or(halts(Unrendered::Withdrawn))?;
        }
    }

    async fn fetch(&self, visit: &Visit<'_>, ask: &Ask<'_>) -> Result<Reply, Stop> {
        let Sent { slot, answer } =
            self.patiently(visit, || visit.request(ask, visit.charge.clone())).await?;
        // A page's parts that fail add no strikes, or a few forbidden images would pause their domain.
        let report = match &answer {
            Ok(_) => retry::answered(),
            Err(failure) if self.over.is_cancelled() && failure.kind != Kind::Throttled => Report::default(),
            Err(failure) => retry::report(failure, (1, 1), &slot.grant, visit.moment(&slot)),
        };
        slot.release(report).await?;
        answer.map_err(|failure| match failure.kind {
            Kind::Throttled if visit.charge.domain == self.page.charge.domain => {
                halts(Unrendered::Failed(failure))
            }
            Kind::Local => halts(Unrendered::Failed(failure)),
            _ => left_out(if failure.status.is_some() {
                format!("answered {}", failure.cause())
            } else {
                failure.cause()
            }),
        })
    }

    /// Gives the reply back if it may be stored.
    async fn read(&self, visit: &Visit<'_>, mut reply: Reply) -> Result<(Resource, Option<Reply>), Stop> {
        let settings = visit.worker.services.settings.clone();
        let read = visit.off_the_runtime(move || {
            let (body, mut wishes) =
                (reply.whole_body(settings.fetch.max_body)?, Wishes::of(&settings.agent));
            wishes.read_headers(&reply.headers, &reply.url);
            if reply.content() == Content::Html {
                html::scan(&body, reply.charset(), &reply.url, [false; 2], &mut wishes);
            }
            if wishes.paywall {
                return Err(Failure::last(Reason::Paywall, ""));
            }
            Ok((
                Resource::of(&reply, &body),
                Some(reply).filter(|reply| !wishes.noarchive && !reply.is_personal()),
            ))
        });
        read.await.and_then(|read| read).map_err(|failure| left_out(failure.reason))
    }

    async fn stored(&self, visit: &Visit<'_>, key: Option<&str>) -> Result<Option<(Entry, Reply)>, Fault> {
        let Some(key) = key else { return Ok(None) };
        let entry = visit.worker.services.frontier.insist(ReadCache { key: key.into() }).await?;
        let Some(entry) = entry.and_then(|entry| serde_json::from_str::<Entry>(&entry).ok()) else {
            return Ok(None);
        };
        Ok(visit.stored_reply(&entry).await.map(|reply| (entry, reply)))
    }

    /// `None` if it is not to be stored. No record points to it, so `gc` may take it.
    async fn store(&self, visit: &Visit<'_>, mut reply: Reply) -> Result<Option<Entry>, Fault> {
        let Some(entry) = Entry::of(&reply, 0) else { return Ok(None) };
        reply.drop_cookies();
        let member = visit.off_the_runtime(move || reply.members(false).map_err(Failure::local)).await;
        let Ok(member) = member.and_then(|member| member) else { return Ok(None) };
        Ok(Some(entry.stored_at(visit.worker.bodies.commit(member).await?, false)))
    }
}
