//! Opens a page in its tab, waits until it is ready, and takes its DOM or its picture.

use std::time::Duration;

use mosey_model::failure::Failure;
use mosey_model::job::{Mode, Policy};
use mosey_model::record::Reason;
use mosey_model::spelling::crawlable_view;
use serde_json::{Value, json};

use super::browser::{Lost, Tab};
use super::traffic::Traffic;
use super::unrendered::{Unrendered, timed_out};
use crate::context::Context;
use crate::rendering::{Picture, Rendering};

/// As in Playwright and Puppeteer.
const QUIET: Duration = Duration::from_millis(500);
const LOOK_EVERY: Duration = Duration::from_millis(25);
/// A page that is too busy to say what it has stored counts as having stored something.
const STATE_TIMEOUT: Duration = Duration::from_secs(2);

/// Down to the end of the largest picture and back, for what loads as it comes into view. It gives whether it moved.
const SCROLL: &str = "async tallest => {
    const go = top => new Promise(done => {
        scrollTo({ top, behavior: 'instant' });
        requestAnimationFrame(() => setTimeout(done, 50));
    });
    let top = 0;
    while (top + innerHeight < Math.min(document.documentElement.scrollHeight, tallest)) {
        await go(top += innerHeight);
    }
    return top > 0 && (await go(0), true);
}";

/// Whether the page may leave cookies or storage in its tab, or have found some there.
pub(super) async fn has_state(tab: &Tab, traffic: &Traffic<'_>) -> bool {
    // Only the page's own origin can be asked what it has stored.
    traffic.has_framed_another_origin()
        || !matches!(tokio::time::timeout(STATE_TIMEOUT, tab.is_stateless()).await, Ok(Ok(true)))
}

/// The DOM once the page is ready, and what else the job wants of it.
pub(super) async fn capture(
    context: &Context<'_>,
    tab: &Tab,
    traffic: &Traffic<'_>,
) -> Result<(String, Rendering), Unrendered> {
    let spec = &context.job.spec;
    let timeout = context.services.settings.browser.timeout;
    let is_ready = tokio::select! {
        ready = load(context, tab, traffic) => ready.map(|()| true)?,
        () = traffic.until_spent(timeout) => false,
    };
    if !is_ready && spec.wait_for.is_some() {
        // An outage of ours must not cost the URL one of its tries.
        return Err(if traffic.has_met_an_outage() {
            Unrendered::Withdrawn
        } else {
            timed_out("the --wait-for selector matched nothing")
        });
    }
    // A page that is merely restless still answers, and one that loops does not.
    let dom = tokio::time::timeout(if is_ready { timeout } else { timeout / 10 }, tab.document()).await;
    let dom = dom.map_err(|_| timed_out("the page's scripts did not end"))??;
    let (picture, is_whole) = if spec.mode == Mode::Javascript {
        (None, true)
    } else {
        let taken = tokio::time::timeout(timeout, take_picture(context, tab, traffic)).await;
        let (picture, is_whole) = taken.map_err(|_| timed_out("its picture was not ready"))??;
        (Some(picture), is_whole)
    };
    // Only now, since a page may ask for more as it is printed.
    let mut rendering = Rendering { picture, ..traffic.summary() };
    rendering.is_partial |= !is_ready || !is_whole;
    if !is_ready {
        rendering.notes.push("it was still loading at `browser.timeout`".into());
    }
    if !is_whole {
        rendering.notes.push(format!("the picture was cut at {} by {} pixels", Tab::WIDEST, Tab::TALLEST));
    }
    Ok((dom, rendering))
}

/// With whether it is all of the page.
async fn take_picture(
    context: &Context<'_>,
    tab: &Tab,
    traffic: &Traffic<'_>,
) -> Result<(Picture, bool), Lost> {
    let mode = context.job.spec.mode;
    let (bytes, is_whole) = tab.picture(mode).await?;
    let is_read = context.job.personal_data != Policy::Keep && !traffic.has_foreign_frames();
    let text = if is_read { Some(tab.all_text().await?) } else { None };
    let content_type = if mode == Mode::Pdf { "application/pdf" } else { "image/png" };
    Ok((Picture { content_type, bytes, text }, is_whole))
}

async fn load(context: &Context<'_>, tab: &Tab, traffic: &Traffic<'_>) -> Result<(), Unrendered> {
    if let Some(why) = tab
        .call("Page.navigate", json!({ "url": crawlable_view(context.task.url.clone()).ok() }))
        .await?["errorText"]
        .as_str()
    {
        return Err(Unrendered::Failed(Failure::last(
            Reason::Render,
            format!("the browser does not open it: {why}"),
        )));
    }
    match &context.job.spec.wait_for {
        Some(selector) => until_matched(selector, tab, traffic).await?,
        None => until_idle(tab, traffic).await?,
    }
    if context.job.spec.mode != Mode::Javascript
        && !traffic.has_moved()
        && evaluate(&format!("({SCROLL})({})", Tab::TALLEST), tab, traffic).await? == Ok(true.into())
    {
        until_idle(tab, traffic).await?;
    }
    Ok(())
}

/// A reload takes away the page in which a script was to run.
async fn evaluate(script: &str, tab: &Tab, traffic: &Traffic<'_>) -> Result<Result<Value, ()>, Lost> {
    tab.evaluate(script)
        .await
        .or_else(|lost| if traffic.has_reloaded() { Ok(Ok(Value::Null)) } else { Err(lost) })
}

async fn until_idle(tab: &Tab, traffic: &Traffic<'_>) -> Result<(), Lost> {
    // It is answered only once the scripts that are running have ended, and those may ask for more.
    while evaluate("document.readyState", tab, traffic).await? != Ok("complete".into())
        || traffic.idle_for() < QUIET
    {
        tokio::time::sleep(QUIET.saturating_sub(traffic.idle_for()).max(LOOK_EVERY)).await;
        if traffic.has_moved() && traffic.idle_for() >= QUIET {
            break;
        }
    }
    Ok(())
}

async fn until_matched(selector: &str, tab: &Tab, traffic: &Traffic<'_>) -> Result<(), Unrendered> {
    // While the parser waits for a script, the rest of the page is not there.
    let matches =
        format!("document.querySelector({}) !== null && document.readyState !== 'loading'", json!(selector));
    let malformed =
        |()| Unrendered::Failed(Failure::last(Reason::Render, "--wait-for is not a CSS selector"));
    while evaluate(&matches, tab, traffic).await?.map_err(malformed)? != true && !traffic.has_moved() {
        tokio::time::sleep(LOOK_EVERY).await;
    }
    Ok(())
}
