//! `scheduler` and `worker`.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::Result;
use mosey_runtime::settings::Settings;
use mosey_runtime::{Services, telemetry};
use mosey_scheduler::service::Scheduler;

use crate::exit::{Exit, usage};
use crate::signals::stop_on_signal;
use crate::terminal::print;

/// Of a link that is not printed on a terminal. Such output is often kept, and read by others.
const LINK_LIFE: Duration = Duration::from_mins(15);

pub(crate) async fn scheduler(settings: Settings) -> Result<Exit> {
    let stop = stop_on_signal()?;
    let services = open(settings, "mosey-scheduler").await?;
    let stop = mosey_scheduler::listen(&services).await?.before(stop);
    if services.settings.api.operator_key.is_none() {
        print_login_link(&services);
    }
    if let Some(scheduler) = stop.run_until_cancelled(Scheduler::join(&services)).await {
        scheduler?.run(&stop).await?;
    }
    Ok(Exit::Done)
}

/// On stdout, apart from the log.
fn print_login_link(services: &Services) {
    let life = (!std::io::stdout().is_terminal()).then_some(LINK_LIFE);
    let Some(link) = services.login.make_link(life) else { return };
    let within = life.map(|life| format!(" within {} minutes", life.as_secs() / 60)).unwrap_or_default();
    // A scheduler whose stdout is closed still has its work to do.
    let _ = print(format!("To log in to the dashboard, open this link{within}: {link}"));
}

pub(crate) async fn worker(settings: Settings) -> Result<Exit> {
    let stop = stop_on_signal()?;
    let services = open(settings, "mosey-worker").await?;
    mosey_worker::listen(&services).await?;
    mosey_worker::run(&services, &stop).await?;
    Ok(Exit::Done)
}

async fn open(settings: Settings, service: &'static str) -> Result<Services> {
    let role = service.trim_start_matches("mosey-");
    let (Some(redis), Some(amqp)) = (&settings.redis, &settings.amqp) else {
        return Err(usage(format!(
            "a {role} is part of a fleet: set `redis` and `amqp` (or MOSEY_REDIS and MOSEY_AMQP). \
             `mosey crawl URL` needs neither"
        )));
    };
    let Settings { namespace, store, .. } = &settings;
    tracing::info!(
        "{role} starting in namespace {namespace}: Redis at {redis}, RabbitMQ at {amqp}, store at {store}"
    );
    telemetry::start(service).map_err(usage)?;
    Ok(Services::open(settings).await?)
}
