//! Answers a tab's requests, and keeps the times that say when its page is idle or overdue.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use mosey_model::job::Mode;
use mosey_model::record::Reason;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use url::{Position, Url};

use super::backing::Backing;
use super::browser::{BrowserEvent, Events, Lost, Tab};
use super::loads::Loads;
use super::messages::{PageRequest, Resource};
use super::patience::FAILOVER;
use super::resource::{EXCLUDED, LoadTurn, Loader, SHARD_DOWN, Unloaded};
use super::unrendered::Unrendered;
use crate::context::Context;
use crate::rendering::Rendering;

/// They report on the visitor, guess at the next page, or never end.
const NEVER_SENT: [&str; 6] =
    ["Ping", "CSPViolationReport", "Prefetch", "EventSource", "Manifest", "WebSocket"];
const ONLY_SHOWN: [&str; 4] = ["Image", "Media", "Font", "TextTrack"];
/// Events that are being answered at once.
const IN_HAND: usize = 1024;
/// A page may set a cookie or fill its storage, and then start over.
const MOST_RELOADS: u32 = 2;
const TICK: Duration = Duration::from_millis(100);

pub(super) struct Traffic<'a> {
    context: &'a Context<'a>,
    tab: &'a Tab,
    loader: Loader<'a>,
    over: CancellationToken,
    state: Mutex<TrafficState>,
}

struct TrafficState {
    /// Until the browser has asked for it.
    page: Option<Resource>,
    open: u32,
    requests: u32,
    reloads: u32,
    last_activity: Instant,
    /// Requests that were not answered, by why.
    left_out: BTreeMap<String, u32>,
    moved_to: Option<Url>,
    /// Of another site, so in another process.
    has_foreign_frames: bool,
    has_framed_another_origin: bool,
}

enum Choice {
    Refuse,
    /// A failure would set off the page's `onerror`, which often asks for another image.
    GiveBlankImage,
    GivePage(Resource),
    Load(Box<PageRequest>),
}

impl<'a> Traffic<'a> {
    pub(super) fn new(context: &'a Context<'a>, backing: Backing<'a>, tab: &'a Tab, page: Resource) -> Self {
        let over = context.withdraw.child_token();
        let state = TrafficState {
            page: Some(page),
            open: 0,
            requests: 0,
            reloads: 0,
            last_activity: Instant::now(),
            left_out: BTreeMap::new(),
            moved_to: None,
            has_foreign_frames: false,
            has_framed_another_origin: false,
        };
        Self {
            context,
            tab,
            loader: Loader::new(context, backing, over.clone()),
            over,
            state: Mutex::new(state),
        }
    }

    fn state(&self) -> MutexGuard<'_, TrafficState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A request that waits for its budget is open.
    pub(super) fn idle_for(&self) -> Duration {
        Some(self.state())
            .filter(|state| state.open == 0)
            .map_or(Duration::ZERO, |state| state.last_activity.elapsed())
    }

    /// The clock stands still while any request waits for a budget.
    pub(super) async fn until_spent(&self, mut time: Duration) {
        while !time.is_zero() {
            tokio::time::sleep(TICK).await;
            time = time.saturating_sub(if self.loader.waits_for_budget() { Duration::ZERO } else { TICK });
        }
    }

    pub(super) fn has_moved(&self) -> bool {
        self.state().moved_to.is_some()
    }

    pub(super) fn has_reloaded(&self) -> bool {
        self.state().reloads > 0
    }

    pub(super) fn has_foreign_frames(&self) -> bool {
        self.state().has_foreign_frames
    }

    pub(super) fn has_framed_another_origin(&self) -> bool {
        self.state().has_framed_another_origin
    }

    pub(super) fn has_met_an_outage(&self) -> bool {
        self.state().left_out.contains_key(SHARD_DOWN)
    }

    pub(super) fn summary(&self) -> Rendering {
        let state = self.state();
        let counts: Vec<_> = state.left_out.iter().map(|(why, count)| format!("{count} {why}")).collect();
        let note = (!counts.is_empty())
            .then(|| format!("it was rendered without some of its requests: {}", counts.join(", ")));
        let is_ruled_out = |why: &String| why == EXCLUDED || *why == Reason::Robots.to_string();
        Rendering {
            is_partial: !state.left_out.keys().all(is_ruled_out),
            has_exclusions: state.left_out.contains_key(EXCLUDED),
            notes: note.into_iter().collect(),
            moved_to: state.moved_to.clone(),
            ..Rendering::default()
        }
    }

    pub(super) fn into_loads(self) -> Loads {
        self.loader.into_loads()
    }

    /// It returns only when every slot has been released, or its lease has run out.
    pub(super) async fn serve_during<T>(
        &self,
        events: &mut Events,
        work: impl Future<Output = Result<T, Unrendered>>,
    ) -> Result<T, Unrendered> {
        let mut answering = FuturesUnordered::new();
        let mut work = Box::pin(work);
        let result = loop {
            tokio::select! {
                biased;
                Some(halt) = answering.next() => if let Some(halt) = halt {
                    break Err(halt);
                },
                event = events.recv(), if answering.len() < IN_HAND => match event {
                    Some(event) => answering.push(self.answer(event)),
                    None => break Err(Lost("the browser has ended, or the page floods it".into()).into()),
                },
                done = &mut work => break done,
                () = self.over.cancelled() => break Err(Unrendered::Withdrawn),
            }
        };
        self.over.cancel();
        // What takes longer waits for a server that is down.
        let longest = self.context.services.settings.fetch.timeout.saturating_add(FAILOVER);
        let _ = timeout(longest, async { while answering.next().await.is_some() {} }).await;
        result
    }

    async fn answer(&self, event: BrowserEvent) -> Option<Unrendered> {
        if event.method != "Fetch.requestPaused" {
            self.state().has_foreign_frames |= event.params["targetInfo"]["type"] == "iframe";
            let has_crashed = self.over.run_until_cancelled(self.tab.handle(&event)).await == Some(false);
            return has_crashed
                .then(|| Lost("the page crashed its tab, or took too much memory".into()).into());
        }
        let choice = self.choose(&event.params);
        // A page that asks again for what it is refused would otherwise never be idle.
        let is_activity = !matches!(choice, Choice::Refuse | Choice::GiveBlankImage);
        self.state().open += u32::from(is_activity);
        let (method, mut params, _place) = match self.resource(choice).await {
            Ok(Some((resource, place))) => ("Fetch.fulfillRequest", resource.0, place),
            // With this reason alone a frame keeps what it has.
            Ok(None) => ("Fetch.failRequest", json!({ "errorReason": "Aborted" }), None),
            Err(halt) => return Some(halt),
        };
        params["requestId"] = event.params["requestId"].clone();
        self.over
            .run_until_cancelled(self.tab.call_in(
                event.session_id.as_deref().unwrap_or_default(),
                method,
                params,
            ))
            .await;
        if is_activity {
            let mut state = self.state();
            (state.open, state.last_activity) = (state.open - 1, Instant::now());
        }
        None
    }

    fn choose(&self, paused: &Value) -> Choice {
        let (Some(wanted), kind) =
            (PageRequest::of(paused), paused["resourceType"].as_str().unwrap_or_default())
        else {
            return Choice::Refuse;
        };
        let mut state = self.state();
        if kind == "Document" && paused["frameId"] == self.tab.id {
            let is_own = wanted.url.as_str() == &self.context.task.url[..Position::AfterQuery];
            return match state.page.take() {
                Some(page) => Choice::GivePage(page),
                None if wanted.is_get() && is_own && state.reloads < MOST_RELOADS => {
                    state.reloads += 1;
                    Choice::Load(Box::new(wanted))
                }
                None => {
                    // Another page is a URL of its own, with its own record.
                    state.moved_to =
                        state.moved_to.take().or((wanted.is_get() && !is_own).then_some(wanted.url));
                    Choice::Refuse
                }
            };
        }
        state.has_framed_another_origin |=
            kind == "Document" && wanted.url.origin() != self.context.task.url.origin();
        let is_icon = kind == "Other"
            && paused["request"]["headers"]["Accept"]
                .as_str()
                .is_some_and(|types| types.starts_with("image/"));
        if is_icon
            || wanted.is_event_stream()
            || NEVER_SENT.contains(&kind)
            || (self.context.job.spec.mode == Mode::Javascript && ONLY_SHOWN.contains(&kind))
        {
            return if kind == "Image" { Choice::GiveBlankImage } else { Choice::Refuse };
        }
        state.requests += 1;
        if state.requests > self.context.services.settings.browser.max_requests {
            *state.left_out.entry("over `browser.max_requests`".into()).or_default() += 1;
            return Choice::Refuse;
        }
        Choice::Load(Box::new(wanted))
    }

    async fn resource(&self, choice: Choice) -> Result<Option<(Resource, LoadTurn<'_>)>, Unrendered> {
        let wanted = match choice {
            Choice::Refuse => return Ok(None),
            Choice::GiveBlankImage => return Ok(Some((Resource::blank_image(), None))),
            Choice::GivePage(page) => return Ok(Some((page, None))),
            Choice::Load(wanted) => *wanted,
        };
        match self.loader.load(wanted).await {
            Ok(loaded) => Ok(Some(loaded)),
            Err(Unloaded::Halts(unrendered)) => Err(unrendered),
            Err(Unloaded::LeftOut(why)) => {
                *self.state().left_out.entry(why).or_default() += 1;
                Ok(None)
            }
        }
    }
}
