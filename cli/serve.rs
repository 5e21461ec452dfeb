//! `serve`: the API, the dashboard and the crawl in one process.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use mosey_model::keys;
use mosey_runtime::settings::Settings;
use mosey_runtime::{Services, telemetry};
use mosey_scheduler::service::{Scheduler, journal};
use mosey_store::permissions::{API_KEY, Access};

use crate::exit::{Exit, usage};
use crate::lock::{CrawlLock, store_folder};
use crate::signals::stop_on_signal;
use crate::terminal::print;

const PORT: u16 = 7474;

pub(crate) async fn serve(mut settings: Settings) -> Result<Exit> {
    if settings.is_fleet() {
        return Err(usage(
            "`serve` runs without servers, and `redis` is set: in a fleet, `mosey scheduler` serves the API",
        ));
    }
    let stop = stop_on_signal()?;
    telemetry::start("mosey").map_err(usage)?;
    settings.is_served = true;
    settings.api.listen.get_or_insert(SocketAddr::new(Ipv4Addr::LOCALHOST.into(), PORT));
    if mosey_worker::find_browser(&settings.browser)?.is_none() {
        settings.browser.tabs = 0;
    }
    if settings.contact.is_none() {
        tracing::warn!(
            "no `contact` is set, so public sites cannot be crawled: add --contact you@example.com"
        );
    }
    let mut services = Services::open(settings).await?;
    let _lock = CrawlLock::take_to_serve(&services).await?;
    let folder = store_folder(&services)?;
    let made_key = services.settings.api.operator_key.is_none().then(|| kept_key(folder)).transpose();
    let made_key =
        made_key.with_context(|| format!("cannot keep a key in {}", folder.join(API_KEY).display()))?;
    if let Some(key) = &made_key {
        Arc::make_mut(&mut services.settings).api.operator_key = Some(key.clone().into());
    }

    let scheduler = Scheduler::join(&services).await?;
    let stop = mosey_scheduler::listen(&services).await?.before(stop);
    let address = services.login.address().context("the listener has no address")?;
    // On stdout, apart from the log. A server whose stdout is closed still has its work to do.
    let _ = print(match made_key {
        Some(key) => format!("API: http://{address}\nKey: {key}\nDashboard: http://{address}/#key={key}"),
        None => format!("API and dashboard: http://{address}, with `api.operator_key` as the key"),
    });
    tokio::try_join!(scheduler.run(&stop), mosey_worker::run(&services, &stop))?;
    journal::store_all(&services).await?;
    Ok(Exit::Done)
}

/// The same after a restart, so that programs need not be given it again.
fn kept_key(store: &Path) -> std::io::Result<String> {
    let path = store.join(API_KEY);
    Access::of(store)?.ensure_file(&path)?;
    let kept = fs::read_to_string(&path)?;
    if !kept.trim().is_empty() {
        return Ok(kept.trim().into());
    }
    let key = keys::generate_login();
    fs::write(&path, format!("{key}\n")).map(|()| key)
}
