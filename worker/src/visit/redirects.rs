//! A redirect's target becomes a URL of the job, unless it closes a loop or is one hop too many.
//!
//! A URL has one record. So one that a chain comes back to, with a cookie or in another spelling, is asked for
//! once more under the fragment `#again`.

use mosey_content::personal;
use mosey_frontier::Frontier;
use mosey_frontier::limits::HOPS;
use mosey_model::job::Mode;
use mosey_model::record::{NOT_FOLLOWED, Partial, Reason, Record};
use mosey_model::task::seen_mark;
use mosey_model::{Fault, spelling};

use super::links::{LinkSource, Links};
use crate::reply::Target;

pub(super) async fn follow(
    frontier: &Frontier,
    source: &LinkSource,
    target: Target,
    mut record: Record,
) -> Result<(Record, Links), Fault> {
    let LinkSource { job, page, .. } = source;
    let target =
        if job.spec.mode == Mode::Html { target.crawlable() } else { target.crawlable_view(&page.url) };
    let mut target = match target {
        Ok(target) if personal::forbids(job.personal_data, &target) => {
            return Ok(not_followed(record, "its target has personal data in it"));
        }
        Ok(target) => target,
        Err(why) => return Ok(not_followed(record, why)),
    };
    let is_own = page.url.fragment() == Some(spelling::AGAIN)
        && seen_mark(&spelling::again(target.clone())) == seen_mark(&page.url);
    let mut is_loop = is_own || frontier.note_redirect(&job.id, &page.url, &target).await?;
    let is_respelt = target != page.url && spelling::normal(&target) == spelling::normal(&page.url);
    if is_loop && !is_own && (page.has_cookies || is_respelt) {
        target = spelling::again(target);
        is_loop = frontier.note_redirect(&job.id, &page.url, &target).await?;
    }
    if let Some((location, fragment)) = record.location.as_mut().zip(target.fragment()) {
        location.extend(["#", fragment]);
    }
    let record = if is_loop {
        record.ended_by(Reason::RedirectLoop, "its redirect leads back to it")
    } else if page.hops >= HOPS {
        record.ended_by(Reason::TooManyRedirects, format!("more than {HOPS} redirects in a row"))
    } else {
        let target = source.in_its_role(frontier, page.redirect(target)).await?;
        if source.is_led_astray(frontier, &target).await? {
            record.partial = Some(Partial::Links);
            return Ok(not_followed(record, "its target lies outside the job's --scope"));
        }
        return Ok((record, source.redirect(target)));
    };
    Ok((record, Links::default()))
}

fn not_followed(mut record: Record, why: &str) -> (Record, Links) {
    let earlier = record.detail.map(|detail| detail + "; ").unwrap_or_default();
    record.detail = Some(format!("{earlier}{NOT_FOLLOWED}: {why}"));
    (record, Links::default())
}
