//! Applies the address guard, and the need for a contact, to what a URL's name resolves to.

use mosey_model::Domain;
use std::net::IpAddr;

use mosey_model::record::Reason;
use mosey_model::report::Ending;
use mosey_model::scope::trust_anchor;
use mosey_model::{Fault, guard};
use url::Url;

use super::addresses::Addresses;
use super::permits::Unsent;
use crate::context::Context;

/// The addresses that may be used, of which there is at least one if any was found.
pub(super) async fn vet(
    context: &Context<'_>,
    url: &Url,
    found: Vec<IpAddr>,
    has_contact: bool,
) -> Result<Vec<IpAddr>, Unsent> {
    let (usable, refused) = partition(context, url, found).await?;
    if let ([], [address, ..]) = (&usable[..], &refused[..]) {
        let restart = if context.services.settings.is_fleet() { ", and restart the fleet" } else { "" };
        let detail =
            format!("{address} is not a public address; to crawl it, list it in `network.allow`{restart}");
        return Err(Unsent::Skipped(Ending { reason: Reason::PrivateAddress, detail }));
    }
    if !has_contact && !usable.iter().all(|address| address.to_canonical().is_loopback()) {
        let detail = "a site that is not on loopback must be told whom to contact: set `contact`".into();
        return Err(Unsent::Skipped(Ending { reason: Reason::NoContact, detail }));
    }
    Ok(usable)
}

/// Asked before the cache answers, since the job that filled it may have reached more than this one may.
pub(crate) async fn is_guarded(addresses: &Addresses, context: &Context<'_>) -> Result<bool, Fault> {
    // A machine behind proxies may have no DNS of its own.
    let Ok(found) = addresses.look_up(&context.task.url).await else { return Ok(false) };
    let (usable, _) = partition(context, &context.task.url, found).await?;
    Ok(usable.is_empty())
}

/// The addresses that this job may reach, and those that it may not.
async fn partition(
    context: &Context<'_>,
    url: &Url,
    found: Vec<IpAddr>,
) -> Result<(Vec<IpAddr>, Vec<IpAddr>), Fault> {
    let allowed = &context.services.settings.network.allow;
    let (mut usable, mut refused): (Vec<_>, Vec<_>) =
        found.into_iter().partition(|address| guard::allows(*address, allowed));
    if !refused.is_empty()
        && context.job.spec.trust_seeds
        && context.has_anchor(&Domain::of(url), trust_anchor(url)).await?
    {
        usable.append(&mut refused);
    }
    Ok((usable, refused))
}
