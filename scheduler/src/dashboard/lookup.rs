//! Whether what was typed is a domain, and whether mosey knows it.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use mosey_frontier::steps::ReadDomain;
use mosey_model::orders::Orders;
use mosey_model::{Domain, Fault, Time, is_plausible_host};
use mosey_runtime::Services;
use serde::{Deserialize, Serialize};

use super::error::{DashboardError, from_redis};
use super::state::Dashboard;
use crate::audit::has_reached_lately;

/// A busy fleet's journal is too long to search to its end while somebody waits.
const LONGEST_SEARCH: Duration = Duration::from_secs(3);
/// Searched first, since even to list a year's files takes long.
const RECENT: Duration = Duration::from_hours(24);

#[derive(Deserialize)]
pub(super) struct Typed {
    domain: String,
}

#[derive(Serialize)]
pub(super) struct Lookup {
    name: Domain,
    /// Set unless mosey knows it.
    warning: Option<String>,
}

#[derive(PartialEq)]
enum Seen {
    Yes,
    Never,
    /// The search of the journal was cut short.
    NotLately,
}

pub(super) async fn serve(
    State(dashboard): State<Arc<Dashboard>>,
    typed: Result<Query<Typed>, QueryRejection>,
) -> Result<Json<Lookup>, DashboardError> {
    let Query(Typed { domain: typed }) = typed?;
    let name = parse(&typed)?;
    let doubt = match seen(&dashboard, &name).await? {
        Seen::Yes => None,
        _ if !is_plausible(&typed, &name) => return Err(no_domain()),
        Seen::Never => Some(format!("mosey has never seen {name}: its journal has no request to it.")),
        Seen::NotLately => Some(format!(
            "mosey has not seen {name} lately. Not all of its journal could be searched: `mosey audit` does that."
        )),
    };
    let advice = "Check the spelling. An order given now holds for any crawl that reaches it later.";
    Ok(Json(Lookup { name, warning: doubt.map(|doubt| format!("{doubt} {advice}")) }))
}

/// One that may be given orders.
pub(super) async fn domain(dashboard: &Dashboard, typed: &str) -> Result<Domain, DashboardError> {
    let domain = parse(typed)?;
    if is_plausible(typed, &domain) || seen(dashboard, &domain).await? == Seen::Yes {
        Ok(domain)
    } else {
        Err(no_domain())
    }
}

fn parse(typed: &str) -> Result<Domain, DashboardError> {
    typed.parse().map_err(|why| DashboardError::Invalid(format!("that is no domain: {why}")))
}

fn no_domain() -> DashboardError {
    DashboardError::Invalid(
        "that is no domain: it is neither a name under a public suffix, as example.org is, nor an IP address. \
         For a private name that mosey has not met yet, use `mosey domain`"
            .into(),
    )
}

fn is_plausible(typed: &str, domain: &Domain) -> bool {
    // A URL's parser reads `123` as 0.0.0.123, and `10.1.2` as 10.1.0.2.
    let is_guessed = domain.as_str().parse::<Ipv4Addr>().is_ok() && !typed.contains(domain.as_str());
    is_plausible_host(domain.as_str()) && !is_guessed
}

async fn seen(dashboard: &Dashboard, domain: &Domain) -> Result<Seen, DashboardError> {
    if from_redis(is_current(dashboard, domain)).await? {
        return Ok(Seen::Yes);
    }
    Ok(match tokio::time::timeout(LONGEST_SEARCH, is_in_journal(&dashboard.services, domain)).await {
        Ok(Ok(true)) => Seen::Yes,
        Ok(Ok(false)) => Seen::Never,
        Ok(Err(_)) | Err(_) => Seen::NotLately,
    })
}

/// It has settings, orders or URLs, or is in the part of the journal that the store may not have yet.
async fn is_current(Dashboard { services, feed, .. }: &Dashboard, domain: &Domain) -> Result<bool, Fault> {
    let report = services.frontier.run(ReadDomain { domain: domain.clone() }).await?;
    Ok(report.waiting > 0
        || report.orders != Orders::default()
        || report.pool.is_some()
        || report.refusing.is_some()
        || services.settings.by_domain().any(|(own, _)| own == *domain)
        || feed.read().await?.of_domain(domain).mentions(domain))
}

async fn is_in_journal(services @ Services { store, .. }: &Services, domain: &Domain) -> Result<bool, Fault> {
    let quoted = format!("\"{domain}\"");
    // An address may stand in any name's entries.
    let (now, only) =
        (jiff::Timestamp::now(), (!domain.is_address()).then(|| BTreeSet::from([domain.clone()])));
    if domain.is_address() && has_reached_lately(services, domain, Time::of(now)).await? {
        return Ok(true);
    }
    for since in [Time::of(now - RECENT), Time(0)] {
        for file in store.journal_files(only.as_ref(), since, Time::of(now)).await?.iter().rev() {
            if store
                .journal_entries(file, &quoted)
                .await?
                .iter()
                .any(|entry| only.is_none() || entry.domain == *domain)
            {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
