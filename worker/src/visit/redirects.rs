//! A redirect's target becomes a URL of the job, unless it closes a loop or is one hop too many.

use mosey_content::personal;
use mosey_frontier::Frontier;
use mosey_frontier::limits::HOPS;
use mosey_model::Fault;
use mosey_model::record::{Reason, Record};

use super::links::{LinkSource, Links};
use crate::reply::Target;

pub(super) async fn follow(
    frontier: &Frontier,
    source: &LinkSource,
    target: Target,
    record: Record,
) -> Result<(Record, Links), Fault> {
    let LinkSource { job, page, .. } = source;
    let target = match target.crawlable() {
        Ok(target) if personal::forbids(job.personal_data, &target) => {
            return Ok(not_followed(record, "its target has personal data in it"));
        }
        Ok(target) => target,
        Err(why) => return Ok(not_followed(record, why)),
    };
    let record = if frontier.note_redirect(&job.id, &page.url, &target).await? {
        record.ended_by(Reason::RedirectLoop, "its redirect leads back to it; the site may want cookies")
    } else if page.hops >= HOPS {
        record.ended_by(Reason::TooManyRedirects, format!("more than {HOPS} redirects in a row"))
    } else {
        return Ok((record, source.redirect(target)));
    };
    Ok((record, Links::default()))
}

fn not_followed(mut record: Record, why: &str) -> (Record, Links) {
    let earlier = record.detail.map(|detail| detail + "; ").unwrap_or_default();
    record.detail = Some(format!("{earlier}the redirect was not followed: {why}"));
    (record, Links::default())
}
