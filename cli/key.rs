//! `key …`: the API's keys.

use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::Subcommand;
use indicatif::HumanCount;
use mosey_frontier::steps::{KeyReport, ListKeys, Unflag};
use mosey_model::orders::Webhook;
use mosey_model::text::parse_duration;
use mosey_model::{Time, keys};
use mosey_runtime::Services;
use mosey_runtime::settings::Settings;
use mosey_scheduler::orders::{self, KeyChange, KeyError};
use serde_json::{Value, json};
use url::Url;

use crate::exit::{Exit, usage};
use crate::terminal::{print, say};

#[derive(Subcommand)]
pub(crate) enum KeyCommand {
    /// Create a key and print it once. One with a revoked key's name takes over its jobs and usage
    Create {
        /// The tenant's name
        #[arg(value_parser = name)]
        name: String,
        /// free, starter, pro, enterprise, or one from the settings
        #[arg(long, required_unless_present = "operator")]
        tier: Option<String>,
        /// It also opens the dashboard, the metrics and every job [default tier: enterprise]
        #[arg(long)]
        operator: bool,
    },
    /// List the keys and their usage
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Make a new key of the same name and print it, once; the old one goes on working for a while
    Rotate {
        /// The key's name
        #[arg(value_parser = name)]
        name: String,
        /// For how long
        #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = parse_duration)]
        grace: Duration,
    },
    /// Give a key another tier
    Set {
        /// The key's name
        #[arg(value_parser = name)]
        name: String,
        /// free, starter, pro, enterprise, or one from the settings
        #[arg(long)]
        tier: String,
    },
    /// End a key at once; its jobs go on
    Revoke {
        /// The key's name
        #[arg(value_parser = name)]
        name: String,
    },
    /// Clear a key's flag for review
    Unflag {
        /// The key's name
        #[arg(value_parser = name)]
        name: String,
    },
    /// Send a key's events to a URL, and print their new signing secret; with no URL, stop
    Webhook {
        /// The key's name
        #[arg(value_parser = name)]
        name: String,
        /// Where the events go
        // Text, because clap would quote a bad value.
        url: Option<String>,
    },
}

/// A whole key stands for its name, since clap would quote it in an error.
fn name(text: &str) -> Result<String, &'static str> {
    match keys::caller(text) {
        Some(caller) if text.len() > 64 => Ok(caller.name),
        _ if keys::is_name(text) => Ok(text.into()),
        _ => Err("expected up to 64 letters, digits, `_`, `-` and `.`"),
    }
}

pub(crate) async fn run(settings: Settings, command: KeyCommand) -> Result<Exit> {
    if !settings.is_fleet() {
        return Err(usage("keys are for a fleet's API: set `redis` and `amqp`"));
    }
    let services = Services::open(settings).await?;
    orders::restore_if_behind(&services).await?;
    let (name, change, secret) = match command {
        KeyCommand::List { json } => return list(&services, json).await,
        KeyCommand::Create { name, tier, operator } => {
            let key = keys::generate(&name);
            let tier = tier.unwrap_or("enterprise".into());
            (name, KeyChange::Create { digest: keys::digest(&key), tier, operator }, Some(key))
        }
        KeyCommand::Rotate { name, grace } => {
            let key = keys::generate(&name);
            (name, KeyChange::Rotate { digest: keys::digest(&key), grace }, Some(key))
        }
        KeyCommand::Set { name, tier } => (name, KeyChange::SetTier(tier), None),
        KeyCommand::Revoke { name } => (name, KeyChange::Revoke, None),
        KeyCommand::Unflag { name } => {
            let is_there = services.frontier.run(Unflag { name: name.clone() }).await?;
            return if is_there { Ok(Exit::Done) } else { Err(KeyError::NoSuchKey(name).into()) };
        }
        KeyCommand::Webhook { name, url: None } => (name, KeyChange::SetWebhook(None), None),
        KeyCommand::Webhook { name, url: Some(url) } => {
            if !Url::parse(&url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
                return Err(usage("a webhook's URL must start with https:// or http://"));
            }
            let secret = keys::generate_webhook_secret();
            (
                name,
                KeyChange::SetWebhook(Some(Webhook { url: url.into(), secret: secret.clone().into() })),
                Some(secret),
            )
        }
    };
    match orders::change_key(&services, &name, &change).await {
        Err(KeyError::NoSuchTier) => {
            let tiers = Vec::from_iter(services.settings.api.tiers().into_keys());
            return Err(usage(format!("--tier must be one of {}", tiers.join(", "))));
        }
        changed => changed?,
    }
    if let Some(secret) = secret {
        print(secret).map_err(|error| {
            anyhow!("the new secret is in force, but cannot be printed: {error}. `mosey key rotate` or `mosey key webhook` makes another")
        })?;
        say("Keep it now: it is not shown again.");
    }
    Ok(Exit::Done)
}

async fn list(services: &Services, json: bool) -> Result<Exit> {
    let mut keys: Vec<KeyReport> = Vec::new();
    while let chunk @ [_, ..] =
        &services.frontier.run(ListKeys { after: keys.last().map(|key| key.name.clone()) }).await?[..]
    {
        keys.extend_from_slice(chunk);
    }
    if json {
        print(Value::from_iter(keys.iter().map(as_json)))?;
    } else {
        print(format!("{:24} {:12} {:>10} {:>10} {:>5}", "NAME", "TIER", "REMAINING", "LIMIT", "JOBS"))?;
        keys.iter().try_for_each(|key| print(row(key)))?;
    }
    Ok(Exit::Done)
}

fn as_json(key: &KeyReport) -> Value {
    json!({
        "name": key.name, "tier": key.tier, "operator": key.operator, "webhook": key.has_webhook, "jobs": key.jobs,
        "dropped_events": key.dropped_events,
        "created_at": key.created.timestamp(), "revoked_at": key.revoked.map(Time::timestamp), "flagged_at": key.flagged.map(Time::timestamp),
        "limit": key.usage.as_ref().map(|usage| usage.limit), "remaining": key.usage.as_ref().map(|usage| usage.remaining),
    })
}

fn row(key: &KeyReport) -> String {
    let [remaining, limit] = key.usage.as_ref().map_or(["?".into(), "?".into()], |usage| {
        [usage.remaining, usage.limit].map(|count| HumanCount(count).to_string())
    });
    let notes = [
        key.revoked.map(|_| "revoked".into()),
        key.usage
            .is_none()
            .then(|| "its limit is unknown, since no scheduler with an `api.listen` has its tier".into()),
        key.operator.then(|| "operator".into()),
        key.has_webhook.then(|| "has a webhook".into()),
        (key.dropped_events > 0).then(|| format!("{} events dropped", key.dropped_events)),
        key.flagged.map(|time| {
            format!("flagged for review: it spent half of its quota in 10 s, at {:.0}", time.timestamp())
        }),
    ];
    let notes = notes.into_iter().flatten().collect::<Vec<String>>().join("; ");
    format!("{:24} {:12} {remaining:>10} {limit:>10} {:>5}  {notes}", key.name, key.tier, key.jobs)
        .trim_end()
        .into()
}
