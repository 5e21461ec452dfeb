//! `cat`: one stored body.

use std::io::{self, Write};

use anyhow::{Context, Result, bail};
use mosey_model::Time;
use mosey_model::job::JobRef;
use mosey_model::record::Partial;
use mosey_model::task::Role;
use mosey_runtime::Services;
use mosey_scheduler::jobs::records::RecordReader;
use mosey_store::warc;

use crate::control::named_or_newest;
use crate::exit::Exit;
use crate::list;
use crate::terminal::say;

pub(crate) async fn cat(services: &Services, job: Option<JobRef>, url: &str) -> Result<Exit> {
    let url = list::url_to_look_for(url)?;
    let job = named_or_newest(services, job).await?;
    let Some(record) = RecordReader::open(services, job.clone()).await?.find(&url).await? else {
        bail!("job {job} has no record of {url}: `mosey export {job}` lists those that it has");
    };
    let Some(location) = &record.warc else {
        let fetched = record.fetched_at.map(Time::of);
        let purges = services.store.purges().await?;
        let why = match (&record.detail, record.role) {
            _ if fetched.is_some_and(|fetched| purges.covers(&record.domain, fetched)) => {
                bail!("{url} has no body, since {} has been purged", record.domain)
            }
            (Some(detail), _) => detail,
            (None, Role::Checked) => "the link was only checked",
            (None, _) => "the job was started with --no-bodies",
        };
        bail!("no body was stored for {url}: {why}");
    };
    if record.partial == Some(Partial::Body) {
        say(format!("This is only a part of the page: {}", record.detail.as_deref().unwrap_or_default()));
    }
    if let Some(target) = &record.location {
        tracing::info!("{url} redirects to {target}, which has a record of its own");
    }
    let member = services.store.warc_member(location).await?;
    let copied =
        warc::decoded_body(member).and_then(|mut body| io::copy(&mut body, &mut io::stdout().lock()));
    copied
        .and_then(|_| io::stdout().flush())
        .with_context(|| format!("cannot print the body in {}", location.file))?;
    Ok(Exit::Done)
}
