//! Renders a page that has been fetched. The browser is given that reply, and asks for the rest.
//!
//! - `traffic`: answers its requests, and knows when it is idle.
//! - `resource`: one of them, through robots.txt, the cache, the guard and the budget.
//! - `patience`: how long that may wait.
//! - `messages`: their form in the browser's protocol.
//! - `rendering`: what comes of it.

mod messages;
mod patience;
mod rendering;
mod resource;
mod traffic;

use std::time::Duration;

use mosey_shared::Fault;
use mosey_shared::failure::{Failure, Kind};
use mosey_shared::job::Mode;
use mosey_shared::media::Content;
use mosey_shared::personal::Policy;
use mosey_shared::record::Reason;
use mosey_shared::store::spool;
use mosey_shared::telemetry::{self, SpanKind};
use reqwest::header::{self, HeaderValue};
use serde_json::json;

use self::messages::Resource;
use self::rendering::Picture;
pub(crate) use self::rendering::{Original, Rendering, Session};
use self::traffic::Traffic;
use crate::browser::{Lost, Tab};
use crate::fitness::Need;
use crate::reply::Reply;
use crate::visit::Visit;
use crate::wishes::Wishes;
use crate::{html, page};

/// As in Playwright and Puppeteer.
const QUIET: Duration = Duration::from_millis(500);
const LOOK_EVERY: Duration = Duration::from_millis(25);
/// A page that is too busy to say what it has stored counts as having stored something.
const STATE_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) enum Unrendered {
    Failed(Failure),
    /// Its job or its worker is stopping.
    Withdrawn,
}

impl From<Lost> for Unrendered {
    fn from(Lost(why): Lost) -> Self {
        Self::Failed(Failure::new(Kind::Transient, Reason::Render, why))
    }
}

fn timed_out(why: &str) -> Unrendered {
    Unrendered::Failed(Failure::new(
        Kind::Transient,
        Reason::Timeout,
        format!("{why} within `browser.timeout`"),
    ))
}

impl Visit<'_> {
    /// Asked before the page is requested, so that a site does not pay for a browser that will not start.
    pub(crate) async fn has_browser(&self) -> Result<bool, Fault> {
        let Some(pool) = &self.worker.browser else { return Ok(false) };
        let Err(why) = pool.start().await else { return Ok(true) };
        if !self.worker.services.settings.is_fleet() {
            return Err(Fault::Fatal(why));
        } else if self.worker.fitness.set(Need::Browser, false) {
            tracing::error!("this worker renders nothing for now: {why}");
        }
        Ok(false)
    }

    /// A reply that is no page, or that is paywalled, comes back as it is.
    pub(crate) async fn render(&self, mut reply: Reply) -> Result<Result<Reply, Unrendered>, Fault> {
        let is_page = matches!(reply.status.as_u16(), 200 | 206) && reply.content() == Content::Html;
        let Some(pool) = self.worker.browser.as_ref().filter(|_| is_page) else {
            return Ok(Ok(reply));
        };
        let (settings, _span) = (
            self.worker.services.settings.clone(),
            self.span.child(|| telemetry::span("render", SpanKind::Internal, [])),
        );
        let read = self.off_the_runtime(move || {
            let (body, mut wishes) =
                (reply.whole_body(settings.fetch.max_body)?, Wishes::of(&settings.agent));
            html::scan(&body, reply.charset(), &reply.url, [false; 2], &mut wishes);
            Ok(((!wishes.paywall).then(|| Resource::of(&reply, &body)), wishes.noarchive, reply))
        });
        let (page, says_noarchive, mut reply) = match read.await.and_then(|read| read) {
            Ok((Some(page), says_noarchive, reply)) => (page, says_noarchive, reply),
            Ok((None, _, reply)) => return Ok(Ok(reply)),
            Err(failure) => return Ok(Err(Unrendered::Failed(failure))),
        };
        let mut lease = match self.shift.run_until_cancelled(pool.lease(&self.job.id)).await {
            Some(Ok(lease)) => lease,
            Some(Err(lost)) => return Ok(Err(lost.into())),
            None => return Ok(Err(Unrendered::Withdrawn)),
        };
        let traffic = Traffic::new(self, &lease.tab, page);
        let work = async {
            let (dom, rendering) = self.capture(&lease.tab, &traffic).await?;
            Ok((dom, rendering, lease.has_state || self.has_state(&lease.tab, &traffic).await))
        };
        let (dom, mut rendering, has_state) = match traffic.serve_during(&mut lease.events, work).await? {
            Ok(captured) => captured,
            Err(unrendered) => return Ok(Err(unrendered)),
        };
        drop(traffic);
        if has_state {
            rendering.session = if lease.is_unused() { Session::Started } else { Session::Inherited };
            lease.has_state = true;
            self.job.sessions.insert(self.charge.domain.clone(), ());
        }
        pool.give_back(lease).await;
        // Only the DOM is searched for personal data, and the reply may have some that the DOM lacks.
        rendering.original = if says_noarchive || self.job.personal_data != Policy::Keep {
            Original::Withheld
        } else {
            let body = std::mem::replace(&mut reply.body, spool());
            Original::Kept { headers: Box::new(reply.headers.clone()), body }
        };
        // Validators vouch for the page as it was sent, and not for what its scripts load.
        for name in [header::TRANSFER_ENCODING, header::ETAG, header::LAST_MODIFIED] {
            reply.headers.remove(name);
        }
        reply.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("text/html; charset=utf-8"));
        reply.rendering = rendering;
        Ok(page::set_body(&mut reply, dom.as_bytes())
            .map(|()| reply)
            .map_err(|error| Unrendered::Failed(Failure::local(error))))
    }

    /// Whether the page may leave cookies or storage in its tab, or have found some there.
    async fn has_state(&self, tab: &Tab, traffic: &Traffic<'_>) -> bool {
        // Only the page's own origin can be asked what it has stored.
        traffic.has_framed_another_origin()
            || !matches!(tokio::time::timeout(STATE_TIMEOUT, tab.is_stateless()).await, Ok(Ok(true)))
    }

    async fn capture(&self, tab: &Tab, traffic: &Traffic<'_>) -> Result<(String, Rendering), Unrendered> {
        let (spec, timeout) = (&self.job.spec, self.worker.services.settings.browser.timeout);
        let is_ready = tokio::select! {
            ready = self.load(tab, traffic) => ready.map(|()| true)?,
            () = traffic.until_spent(timeout) => false,
        };
        if !is_ready && spec.wait_for.is_some() {
            return Err(timed_out("the --wait-for selector matched nothing"));
        }
        // A page that is merely restless still answers, and one that loops does not.
        let dom = tokio::time::timeout(if is_ready { timeout } else { timeout / 10 }, tab.document()).await;
        let (dom, mut rendering) =
            (dom.map_err(|_| timed_out("the page's scripts did not end"))??, traffic.summary());
        rendering.is_partial |= !is_ready;
        rendering.notes.extend((!is_ready).then(|| "it was still loading at `browser.timeout`".into()));
        if spec.mode != Mode::Javascript {
            let take = async {
                let (bytes, is_whole) = tab.picture(spec.mode).await?;
                rendering.is_partial |= !is_whole;
                rendering
                    .notes
                    .extend((!is_whole).then(|| "the picture was cut at 4096 by 16384 pixels".into()));
                let is_read = self.job.personal_data != Policy::Keep && !traffic.has_foreign_frames();
                let text = if is_read { Some(tab.all_text().await?) } else { None };
                Ok::<_, Lost>(Picture {
                    content_type: if spec.mode == Mode::Pdf { "application/pdf" } else { "image/png" },
                    bytes,
                    text,
                })
            };
            let picture = tokio::time::timeout(timeout, take)
                .await
                .map_err(|_| timed_out("its picture was not ready"))??;
            rendering.picture = Some(picture);
        }
        Ok((dom, rendering))
    }

    async fn load(&self, tab: &Tab, traffic: &Traffic<'_>) -> Result<(), Unrendered> {
        if let Some(why) =
            tab.call("Page.navigate", json!({ "url": self.task.url })).await?["errorText"].as_str()
        {
            return Err(Unrendered::Failed(Failure::last(
                Reason::Render,
                format!("the browser does not open it: {why}"),
            )));
        }
        let Some(selector) = &self.job.spec.wait_for else {
            // It is answered only once the scripts that are running have ended, and those may ask for more.
            while tab.evaluate("document.readyState").await? != Ok("complete".into())
                || traffic.idle_for() < QUIET
            {
                tokio::time::sleep(QUIET.saturating_sub(traffic.idle_for()).max(LOOK_EVERY)).await;
                if traffic.has_moved() && traffic.idle_for() >= QUIET {
                    break;
                }
            }
            return Ok(());
        };
        // While the parser waits for a script, the rest of the page is not there.
        let matches = format!(
            "document.querySelector({}) !== null && document.readyState !== 'loading'",
            json!(selector)
        );
        let malformed =
            |()| Unrendered::Failed(Failure::last(Reason::Render, "--wait-for is not a CSS selector"));
        while tab.evaluate(&matches).await?.map_err(malformed)? != true && !traffic.has_moved() {
            tokio::time::sleep(LOOK_EVERY).await;
        }
        Ok(())
    }
}
