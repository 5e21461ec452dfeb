//! `config check`. It changes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;

use anyhow::Result;
use mosey_frontier::steps::{ReadFleet, ReadSettings, SettingsInForce};
use mosey_model::budget::Budget;
use mosey_model::{Fault, Time};
use mosey_runtime::settings::Settings;
use mosey_runtime::{Services, queue};
use mosey_store::Store;
use serde_json::Value;

use crate::exit::Exit;
use crate::terminal::print_if_read;

pub(crate) async fn check(settings: Settings) -> Result<Exit> {
    print_if_read("The settings are valid.")?;
    let store = Store::at(&settings.store)?;
    let has_store =
        store.id().await.map(|id| if id.is_some() { "it is there" } else { "there is none yet" }.into());
    let mut works = report(&format!("Store at {}", settings.store), has_store)?;
    let browser = mosey_worker::find_browser(&settings.browser).map(|found| {
        found.map_or("none, so nothing is rendered here".into(), |path| path.display().to_string())
    });
    works &= report("Browser", browser)?;
    if let Some(file) = &settings.network.proxy_file {
        let opened = File::open(file).map_err(|error| Fault::Fatal(error.to_string()));
        works &= report("`network.proxy_file`", opened.map(|_| "it can be read".into()))?;
    }
    if let (Some(redis), Some(amqp)) = (&settings.redis, &settings.amqp) {
        works &= report(
            &format!("RabbitMQ at {amqp}"),
            queue::try_broker(amqp).await.map(|()| "it answers".into()),
        )?;
        let services = Services::open(settings.clone()).await?;
        works &= report(&format!("Redis at {redis}"), look_at_fleet(&services).await)?;
    }
    Ok(if works { Exit::Done } else { Exit::CouldNotRun })
}

/// Returns whether it works.
fn report(subject: &str, found: Result<String, Fault>) -> Result<bool> {
    print_if_read(format!(
        "{subject}: {}",
        found.as_ref().map_or_else(|fault| format!("FAILED: {fault}"), String::clone)
    ))?;
    Ok(found.is_ok())
}

async fn look_at_fleet(services: &Services) -> Result<String, Fault> {
    services.check_durability().await?;
    services.check_store().await?;
    let now = services.frontier.run(ReadFleet {}).await?.now;
    let in_force = services.frontier.run(ReadSettings {}).await?;
    if in_force.budget.is_none() {
        return Ok("it answers, and no scheduler has put any settings in force".into());
    }
    Ok(match differences(&services.settings, in_force, now).join("\n  ") {
        none if none.is_empty() => "it answers, and these budgets and tiers are in force".into(),
        lines => format!("it answers, and the fleet has other settings in force:\n  {lines}"),
    })
}

fn differences(
    settings: &Settings,
    SettingsInForce { budget, address_budget: address, plans, tiers }: SettingsInForce,
    now: Time,
) -> Vec<String> {
    let own = settings.budgets();
    let shown = |Budget { rate, burst, concurrency }| {
        format!("rate {rate}, burst {burst}, concurrency {concurrency}")
    };
    let default = budget.unwrap_or_default();
    let mut lines = Vec::from_iter(
        (default != own.default)
            .then(|| format!("budget: {} here; {} in force", shown(own.default), shown(default))),
    );
    if address != own.address {
        let [here, there] = [own.address, address].map(|budget| budget.map_or("none".into(), shown));
        lines.push(format!("address_budget: {here} here; {there} in force"));
    }
    let theirs = mosey_model::plan::Budgets { default, address, domains: plans.into_iter().collect() };
    for domain in BTreeSet::from_iter(own.domains.keys().chain(theirs.domains.keys())) {
        if !own
            .domains
            .get(domain)
            .zip(theirs.domains.get(domain))
            .is_some_and(|(own, theirs)| own.is_like(theirs, now))
        {
            let [here, there] = [&own, &theirs].map(|budgets| shown(budgets.of(domain, now)));
            let how = if here == there {
                "its hours, hosts or share differ".into()
            } else {
                format!("{here} here; {there} in force")
            };
            lines.push(format!("domains.\"{domain}\": {how}"));
        }
    }
    let (own, theirs) = (settings.api.tiers(), BTreeMap::from_iter(tiers));
    // A fleet with no API has none.
    for name in
        BTreeSet::from_iter(own.keys().chain(theirs.keys())).into_iter().filter(|_| !theirs.is_empty())
    {
        let here = serde_json::to_value(own.get(name)).unwrap_or_default();
        match (&here, theirs.get(name)) {
            (Value::Object(here), Some(there)) => {
                let differing = here.iter().filter(|(key, value)| there[key] != **value);
                lines.extend(differing.map(|(key, value)| {
                    format!("api.tiers.{name}.{key}: {value} here; {} in force", there[key])
                }));
            }
            (_, there) => lines.push(format!(
                "api.tiers.{name}: only {}",
                if there.is_some() { "in force" } else { "here" }
            )),
        }
    }
    lines
}
