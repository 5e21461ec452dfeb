//! Admits the requests to `serve`, which has one key and no quotas.

use std::path::Path;
use std::time::Duration;

use mosey_frontier::steps::{Demand, NewJob, Once};
use mosey_model::job::Mode;
use mosey_model::{Fault, JobId};
use mosey_runtime::Services;
use mosey_store::permissions::{Access, REPLAYS};
use rusqlite::{Connection, OptionalExtension};
use tokio::sync::Mutex;

use super::refusal::Refusal;
use crate::jobs::intake::accepted;

const REPLAYS_LAST: Duration = Duration::from_hours(24);
const SCHEMA: &str = "
    PRAGMA journal_mode = TRUNCATE;
    CREATE TABLE IF NOT EXISTS replays (key TEXT PRIMARY KEY, request TEXT, job TEXT, made INTEGER);
    CREATE INDEX IF NOT EXISTS by_age ON replays (made)";

pub(super) struct SoleUser {
    /// The job that each `Idempotency-Key` has made. Locked while one is made.
    replays: Mutex<Connection>,
}

fn fault(error: impl std::fmt::Display) -> Fault {
    Fault::Fatal(format!("cannot use {REPLAYS} in the store: {error}"))
}

impl SoleUser {
    pub(super) fn open(store: &Path) -> Result<Self, Fault> {
        let path = store.join(REPLAYS);
        Access::of(store).and_then(|access| access.ensure_file(&path)).map_err(fault)?;
        let replays = Connection::open(path).map_err(fault)?;
        replays.execute_batch(SCHEMA).map_err(fault)?;
        Ok(Self { replays: Mutex::new(replays) })
    }

    /// Makes the job that is demanded, unless the same request has made one, which it then returns.
    pub(super) async fn admit(&self, services: &Services, demand: Demand) -> Result<Option<JobId>, Refusal> {
        let Some(NewJob { create, mode, once, .. }) = demand.job.map(|job| *job) else { return Ok(None) };
        if mode != Mode::Html && services.settings.browser.tabs == 0 {
            return Err(Refusal::invalid(
                "this `mode` needs Chromium: install it, and start the server again",
            ));
        }
        let id = create.job.clone();
        let make = async { Ok::<_, Refusal>(accepted(services.frontier.run(create).await?).map(drop)?) };
        let Some(Once { key, request }) = once else { return make.await.map(|()| None) };

        let replays = self.replays.lock().await;
        let now = jiff::Timestamp::now().as_second();
        replays
            .execute("DELETE FROM replays WHERE made < ?", [now - REPLAYS_LAST.as_secs().cast_signed()])
            .map_err(fault)?;
        let first =
            replays.query_row("SELECT request, job FROM replays WHERE key = ?", [&key], |row| row.try_into());
        match first
            .optional()
            .map_err(fault)?
            .map(|(earlier, job): (String, String)| (earlier == request, job))
        {
            Some((true, job)) => Ok(Some(job.parse().map_err(fault)?)),
            Some((false, _)) => Err(Refusal::key_reused()),
            None => {
                make.await?;
                replays
                    .execute("INSERT INTO replays VALUES (?, ?, ?, ?)", (key, request, id.to_string(), now))
                    .map_err(fault)?;
                Ok(None)
            }
        }
    }
}
