//! Why a crawl got next to nothing, and what to try.

use mosey_content::document::Document;
use mosey_model::cookies::sends_to_login;
use mosey_model::job::{Job, JobSpec, JobState, Mode};
use mosey_model::record::{Reason, Record, SAYS_NOFOLLOW};
use mosey_model::task::Role;
use mosey_model::{Fault, redact};
use mosey_runtime::Services;

use super::records::RecordReader;
use super::results::find_spec;

/// A job with more has got beyond its seeds, or has too many for one piece of advice.
const MOST_RECORDS: u64 = 20;
/// A shell is small.
const LONGEST_SHELL: u64 = 1 << 20;

pub async fn for_job(services: &Services, job: &Job) -> Result<Option<String>, Fault> {
    if job.state != JobState::Done || job.stopped_by.is_some() || job.counts.settled > MOST_RECORDS {
        return Ok(None);
    }
    let Some(spec) = find_spec(services, &job.id).await? else { return Ok(None) };
    let mut records = RecordReader::open(services, job.id.clone()).await?.next_records().await?;
    records.retain(|record| !record.role.is_aside());
    if spec.incremental.is_some()
        || records.iter().any(|record| record.role != Role::Seed && record.is_page())
    {
        return Ok(None);
    }
    for seed in records.iter().filter(|record| record.role == Role::Seed) {
        if let Some(advice) = for_seed(services, &spec, seed).await {
            return Ok(Some(format!("{} {advice}.", redact::urls(&seed.url))));
        }
    }
    Ok(None)
}

async fn for_seed(services: &Services, spec: &JobSpec, seed: &Record) -> Option<&'static str> {
    let is_sent_to_log_in = seed.referrer.as_ref().is_some_and(|from| sends_to_login(from, &seed.url));
    if seed.reason == Some(Reason::Robots) {
        return Some(
            "is forbidden by its robots.txt, which mosey obeys. Look for a feed or an API, or ask its owner",
        );
    } else if !seed.is_page() || seed.location.is_some() {
        return None;
    } else if is_sent_to_log_in {
        // With credentials, the job's `Shortfall` says that they were not accepted.
        return (!spec.has_credentials()).then_some(
            "is where a seed redirects to, and looks like a login form. Try --cookies, from a browser that has logged in",
        );
    } else if seed.detail.as_ref().is_some_and(|detail| detail.contains(SAYS_NOFOLLOW)) {
        return Some(
            "says nofollow, so its links were left alone. Try --sitemaps, or give the pages as a list",
        );
    }
    let place = seed.warc.as_ref().filter(|_| spec.mode == Mode::Html && seed.size < Some(LONGEST_SHELL));
    if let Some(place) = place
        && let Ok(body) = services.store.body(place).await
        && Document::new(body, seed.url.parse().ok()?, seed.content_type.as_deref()).is_empty_shell()
    {
        return Some("looks like an empty shell that scripts fill. Try --mode javascript");
    }
    (spec.follows_links_at(0) && seed.referrer.is_some()).then_some(
        "is where a seed redirects to, and nothing in the job's scope is linked from it. \
         If it is the site that you meant, give it as the seed, or try a wider --scope",
    )
}
