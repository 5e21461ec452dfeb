//! Firecrawl's options for a site.

use mosey_model::scope::Scope;
use serde::Deserialize;
use url::Url;

use super::request::Options;
use crate::api::call::ApiCall;
use crate::api::options::{Depth, JobOptions, bounded};
use crate::api::refusal::Refusal;

/// Its `limit` is of pages, and a small one would be spent on the sitemaps that robots.txt names.
const UNCOUNTED_SITEMAPS: usize = 10;

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Sitemap {
    #[default]
    Include,
    Skip,
    Only,
}

/// Firecrawl's own default, or as many as the caller's tier allows if that is fewer.
pub(super) async fn most_pages(call: &ApiCall, default: u64) -> Result<u64, Refusal> {
    call.enter().await?;
    Ok(call
        .services()
        .settings
        .api
        .tiers()
        .get(&call.tier())
        .map_or(default, |tier| tier.max_pages.min(default)))
}

/// What a crawl and a map have in common.
pub(super) fn take_reach(options: &mut Options, job: &mut JobOptions) -> Result<(), Refusal> {
    let sitemap: Sitemap = options.take_or_default("sitemap")?;
    job.sitemaps = Some(sitemap != Sitemap::Skip);
    job.uncounted_sitemaps = UNCOUNTED_SITEMAPS;
    job.depth = Some(match options.take("maxDiscoveryDepth")? {
        _ if sitemap == Sitemap::Only => Depth::Links(0),
        Some(depth) => Depth::Links(depth),
        None => Depth::ALL,
    });
    if options.take_or_default("ignoreQueryParameters")? {
        job.drop_params = Some(vec!["*".into()]);
        job.seeds_keep_params = true;
    }
    Ok(())
}

pub(super) fn take_crawl(options: &mut Options, seed: &Url, job: &mut JobOptions) -> Result<(), Refusal> {
    take_reach(options, job)?;
    let mut include: Vec<String> = options.take_or_default("includePaths")?;
    let exclude: Vec<String> = options.take_or_default("excludePaths")?;
    bounded("includePaths", &include)?;
    bounded("excludePaths", &exclude)?;
    job.patterns_are_of_paths = !options.take_or_default::<bool>("regexOnFullURL")?;

    let has_whole_host = options.take_or_default("crawlEntireDomain")?;
    job.scope = Some(match (options.take_or_default("allowSubdomains")?, has_whole_host) {
        (true, _) => Scope::Domain,
        (false, true) => Scope::Host,
        (false, false) => Scope::Prefix,
    });
    if job.scope == Some(Scope::Domain) && !has_whole_host && include.is_empty() {
        include.push(format!("^(?:[^/]*//[^/]*)?{}(?:[/?]|$)", regex::escape(&folder_of(seed))));
    }
    (job.include, job.exclude) = (Some(include), Some(exclude));

    // One spelling of a URL is always fetched once.
    options.take::<bool>("deduplicateSimilarURLs")?;
    job.rate = options.take::<f64>("delay")?.filter(|seconds| *seconds > 0.0).map(f64::recip);
    job.concurrency = options.take("maxConcurrency")?;
    Ok(())
}

/// With no slash at its end.
fn folder_of(seed: &Url) -> String {
    let anchor = Scope::Prefix.anchor(seed).unwrap_or_default();
    anchor[anchor.find('/').unwrap_or_default()..].trim_end_matches('/').into()
}
