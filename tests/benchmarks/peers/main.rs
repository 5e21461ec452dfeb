//! `peers spider|links|list URL…`: each host gets 10 requests at once, and nothing is kept.

use std::collections::{BTreeMap, HashSet, VecDeque};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use lol_html::{HtmlRewriter, Settings, element};
use reqwest::{Client, Url};
use spider::website::Website;

const AT_ONCE: usize = 10;
/// So as many requests may be open as in one mosey worker.
const HOSTS_AT_ONCE: usize = 100;

async fn with_spider(seed: Url) {
    let mut site = Website::new(seed.as_str());
    site.with_respect_robots_txt(true).with_concurrency_limit(Some(AT_ONCE)).with_user_agent(Some("spider"));
    site.crawl_raw().await;
}

fn links_in(page: &[u8], base: &Url) -> Vec<Url> {
    let mut links = Vec::new();
    let anchors = element!("a[href]", |anchor| {
        links.extend(anchor.get_attribute("href").and_then(|href| base.join(href.split('#').next()?).ok()));
        Ok(())
    });
    let settings = Settings { element_content_handlers: vec![anchors], ..Settings::new() };
    HtmlRewriter::new(settings, |_: &[u8]| {}).write(page).unwrap();
    links.retain(|link| link.origin() == base.origin());
    links
}

async fn with_reqwest(seeds: Vec<Url>, follows_links: bool) {
    let (client, mut open) = (Client::builder().no_proxy().build().unwrap(), FuturesUnordered::new());
    let (mut seen, mut waiting) = (HashSet::<_>::from_iter(seeds.clone()), VecDeque::from(seeds));
    loop {
        while let Some(url) = waiting.pop_front_if(|_| open.len() < AT_ONCE) {
            let request = client.get(url.clone());
            open.push(async { (request.send().await.unwrap().bytes().await.unwrap(), url) });
        }
        let Some((page, url)) = open.next().await else { return };
        if follows_links {
            waiting.extend(links_in(&page, &url).into_iter().filter(|link| seen.insert(link.clone())));
        }
    }
}

#[tokio::main]
async fn main() {
    let mut args = std::env::args().skip(1);
    let (kind, mut by_host) = (args.next().unwrap(), BTreeMap::<_, Vec<Url>>::new());
    for url in args.map(|url| url.parse::<Url>().unwrap()) {
        by_host.entry(url.authority().to_owned()).or_default().push(url);
    }
    let crawls = by_host.into_values().map(|mut urls| match kind.as_str() {
        "spider" => tokio::spawn(with_spider(urls.remove(0))),
        kind => tokio::spawn(with_reqwest(urls, kind == "links")),
    });
    futures_util::stream::iter(crawls)
        .buffer_unordered(HOSTS_AT_ONCE)
        .for_each(async |ran| ran.unwrap())
        .await;
}
