//! Renders a page that has been fetched. The browser is given that reply, and asks for the rest.
//!
//! - `capture`: waits until the page is ready, and takes its DOM or its picture.
//! - `traffic`: answers its requests, and knows when it is idle.
//! - `resource`: one of them, through robots.txt, the cache, the guard and the budget, which are its `backing`.
//! - `patience`, `polls`: how long that may wait, and whether the page's clock stands still meanwhile.
//! - `session`: the job's cookies in the tab. `loads`: what an archive needs of the page's requests.
//! - `messages`: their form in the browser's protocol.
//! - `browser`: Chromium and its tabs.

mod backing;
pub(crate) mod browser;
mod capture;
mod loads;
mod messages;
mod patience;
mod polls;
mod resource;
mod session;
mod traffic;
mod unrendered;

use mosey_content::media::Content;
use mosey_content::page::{ScanOptions, Scanned};
use mosey_model::Fault;
use mosey_model::failure::Failure;
use mosey_model::job::Policy;
use mosey_runtime::telemetry::{self, SpanKind};
use mosey_store::spool;
use reqwest::header::{self, HeaderValue};

pub(crate) use self::backing::Backing;
use self::browser::Pool;
use self::messages::Resource;
use self::traffic::Traffic;
pub(crate) use self::unrendered::Unrendered;
use crate::context::Context;
use crate::fitness::{Fitness, Need};
use crate::rendering::{Original, Session};
use crate::reply::Reply;

/// Asked before the page is requested, so that a site does not pay for a browser that will not start.
pub(crate) async fn can_start(
    pool: Option<&Pool>,
    fitness: &Fitness,
    context: &Context<'_>,
) -> Result<bool, Fault> {
    let Some(pool) = pool else { return Ok(false) };
    let Err(why) = pool.start().await else { return Ok(true) };
    let settings = &context.services.settings;
    if !settings.is_fleet() && !settings.is_served {
        return Err(Fault::Fatal(why));
    } else if fitness.set(Need::Browser, false) {
        tracing::error!("this worker renders nothing for now: {why}");
    }
    Ok(false)
}

/// A reply that is no page, or that is paywalled, comes back as it is.
pub(crate) async fn render(
    pool: &Pool,
    backing: Backing<'_>,
    context: &Context<'_>,
    mut reply: Box<Reply>,
) -> Result<Box<Reply>, Unrendered> {
    if !matches!(reply.status.as_u16(), 200 | 206) || reply.expected_content() != Content::Html {
        return Ok(reply);
    }
    let Context { services, job, charge, withdraw, span, .. } = context;
    let _span = span.child(|| telemetry::span("render", SpanKind::Internal, []));
    let settings = services.settings.clone();
    let read = job.readers.run(move || {
        let body = reply.whole_body(settings.fetch.max_body.min(Resource::LONGEST))?;
        let Scanned { content, directives, .. } = reply.scan(&body, ScanOptions::no_urls(&settings.agent));
        let is_shown = content == Content::Html && !directives.paywall;
        Ok((is_shown.then(|| Resource::of(&reply, &body)), directives.noarchive, reply))
    });
    let (page, says_noarchive, mut reply) = read.await.map_err(Unrendered::Failed)?;
    let Some(page) = page else { return Ok(reply) };

    let mut lease =
        withdraw.run_until_cancelled(pool.lease(&job.id)).await.ok_or(Unrendered::Withdrawn)??;
    let traffic = Traffic::new(context, backing, &lease.tab, page);
    let work = async {
        let has_jar = job.spec.cookies.is_some();
        let lent = if has_jar { Some(session::lend(context, &lease.tab).await?) } else { None };
        let (dom, rendering) = capture::capture(context, &lease.tab, &traffic).await?;
        if let Some(lent) = lent {
            session::take_back(context, &lease.tab, lent).await?;
        }
        Ok((dom, rendering, lease.has_state || capture::has_state(&lease.tab, &traffic).await))
    };
    let (dom, mut rendering, has_state) = tokio::select! {
        done = traffic.serve_during(&mut lease.events, work) => done?,
        never = pool.watch_memory() => never,
    };
    traffic.into_loads().add_to(&mut rendering, &context.services.store).await.map_err(Unrendered::Fault)?;
    if has_state {
        rendering.session = if lease.is_unused() { Session::Started } else { Session::Inherited };
        lease.has_state = true;
        job.sessions.insert(charge.domain.clone(), ());
    }
    pool.give_back(lease).await;

    // Only the DOM is searched for personal data, and the reply may have some that the DOM lacks.
    rendering.original = if says_noarchive || job.personal_data != Policy::Keep {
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
    reply.set_body(dom.as_bytes()).map_err(|error| Unrendered::Failed(Failure::local(error)))?;
    Ok(reply)
}
