//! Delivers tenants' events, signed as Standard Webhooks has it. They wait in Redis, so any scheduler may.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use aws_lc_rs::hmac;
use data_encoding::BASE64;
use jiff::Timestamp;
use mosey_frontier::steps::{Announcement, EndWebhook, News, TakeWebhooks};
use mosey_model::orders::Webhook;
use mosey_model::{Fault, guard};
use mosey_runtime::Services;
use mosey_runtime::settings::Settings;
use serde_json::json;
use tokio::task::JoinSet;
use url::Url;

use crate::metrics::METRICS;

const AT_ONCE: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// In seconds, after each failure: about a day in all.
const DELAYS: [u64; 9] = [2, 10, 60, 300, 1800, 7200, 18_000, 28_800, 28_800];

pub(crate) async fn run(services: &Services) -> Result<(), Fault> {
    let mut deliveries = JoinSet::new();
    loop {
        while deliveries.try_join_next().is_some() {}
        let take = TakeWebhooks { count: AT_ONCE - deliveries.len(), lease: TIMEOUT + TIMEOUT / 2 };
        for announcement in services.frontier.insist(take).await? {
            deliveries.spawn(deliver(services.clone(), announcement));
        }
        tokio::select! {
            Some(_) = deliveries.join_next() => {}
            () = tokio::time::sleep(LOOK_EVERY) => {}
        }
    }
}

async fn deliver(services: Services, announcement: Announcement) -> Result<(), Fault> {
    let mut again_in = Duration::ZERO;
    if let Some(webhook) = &announcement.webhook {
        let sent = tokio::time::timeout(TIMEOUT, post(webhook, &announcement, &services.settings)).await;
        let sent = sent.unwrap_or_else(|_| Err("no answer in 10 s".into()));
        METRICS
            .webhooks
            .get_or_create(&[("result", if sent.is_ok() { "delivered" } else { "failed" })])
            .inc();
        if let Err(why) = sent {
            again_in = Duration::from_secs(DELAYS.get(announcement.attempts - 1).copied().unwrap_or(0));
            let next = if again_in.is_zero() { "is given up" } else { "will be tried again" };
            tracing::warn!(
                event = "webhook_failed",
                key = announcement.tenant,
                id = announcement.id,
                "a webhook {next}: {why}"
            );
        }
    }
    services.frontier.insist(EndWebhook { tenant: announcement.tenant, id: announcement.id, again_in }).await
}

fn body(Announcement { tenant, at, event, .. }: &Announcement) -> String {
    let (kind, data) = match event {
        News::QuotaLow { used, limit } => {
            ("quota.warning", json!({ "key": tenant, "used": used, "limit": limit }))
        }
        News::JobEnded { job, state, counts } => (
            "job.ended",
            json!({
                "key": tenant, "id": job, "state": state, "fetched": counts.fetched, "unchanged": counts.unchanged,
                "cached": counts.cached, "skipped": counts.skipped, "failed": counts.failed,
            }),
        ),
    };
    json!({ "type": kind, "timestamp": at.timestamp(), "data": data }).to_string()
}

fn signature(secret: &str, id: &str, timestamp: i64, body: &str) -> String {
    let secret = BASE64.decode(secret.trim_start_matches("whsec_").as_bytes()).unwrap_or_default();
    let tag = hmac::sign(
        &hmac::Key::new(hmac::HMAC_SHA256, &secret),
        format!("{id}.{timestamp}.{body}").as_bytes(),
    );
    format!("v1,{}", BASE64.encode(tag.as_ref()))
}

/// The error never has the URL, which may hold a token.
#[expect(clippy::disallowed_methods, reason = "an endpoint that an operator named is no crawled site")]
async fn post(webhook: &Webhook, announcement: &Announcement, settings: &Settings) -> Result<(), String> {
    let url: Url = webhook.url.reveal().parse().map_err(|_| "its URL is malformed")?;
    let host = url.host_str().unwrap_or_default();
    // Only these are connected to, so the name cannot change its answer after the check.
    let addresses = allowed_addresses(host.trim_matches(['[', ']']), settings).await?;
    let client = reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .resolve_to_addrs(host, &addresses)
        .build();
    let body = body(announcement);
    let id = &announcement.id;
    let now = Timestamp::now().as_second();
    let request = client
        .map_err(|error| error.to_string())?
        .post(url.clone())
        .header("user-agent", concat!("mosey/", env!("CARGO_PKG_VERSION")))
        .header("content-type", "application/json")
        .header("webhook-id", id)
        .header("webhook-timestamp", now)
        .header("webhook-signature", signature(webhook.secret.reveal(), id, now, &body));
    let status = request.body(body).send().await.map_err(|error| error.without_url().to_string())?.status();
    if status.is_success() { Ok(()) } else { Err(format!("it answered {status}")) }
}

async fn allowed_addresses(
    host: &str,
    Settings { network, api, .. }: &Settings,
) -> Result<Vec<SocketAddr>, String> {
    let ranges = [&network.allow[..], &api.webhook_allow].concat();
    let found: Vec<_> = match host.parse::<IpAddr>().ok().or(network.hosts.get(host).copied()) {
        Some(address) => vec![SocketAddr::new(address, 0)],
        None => tokio::net::lookup_host((host, 0)).await.map_err(|error| error.to_string())?.collect(),
    };
    let allowed: Vec<_> = found.into_iter().filter(|address| guard::allows(address.ip(), &ranges)).collect();
    if allowed.is_empty() {
        Err("its address is private, and not in `api.webhook_allow`".into())
    } else {
        Ok(allowed)
    }
}
