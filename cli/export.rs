//! `export` and `cat`.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use mosey_scheduler::results::RecordReader;

use mosey_shared::{JobId, Services, warc};

use crate::control::named_or_newest;
use crate::exit::Exit;
use crate::list;

pub(crate) async fn export(services: &Services, job: Option<JobId>, output: Option<PathBuf>) -> Result<Exit> {
    let mut records = RecordReader::open(services, named_or_newest(services, job).await?).await?;
    let output = output.filter(|path| path.as_os_str() != "-");
    let name = output.as_ref().map_or("stdout".into(), |path| path.display().to_string());
    let cannot_write = || format!("cannot write to {name}");
    let mut out: BufWriter<Box<dyn Write>> = BufWriter::new(match &output {
        Some(path) => Box::new(File::create(path).with_context(cannot_write)?),
        None => Box::new(io::stdout()),
    });
    while let lines @ [_, ..] = &records.next().await?[..] {
        lines.iter().try_for_each(|line| writeln!(out, "{line}")).with_context(cannot_write)?;
    }
    out.flush().with_context(cannot_write)?;
    Ok(Exit::Done)
}

pub(crate) async fn cat(services: &Services, job: JobId, url: &str) -> Result<Exit> {
    let url = list::url_to_look_for(url)?;
    let Some(record) = RecordReader::open(services, job.clone()).await?.find(&url).await? else {
        bail!("job {job} has no record of {url}: `mosey export {job}` lists those that it has");
    };
    let Some(location) = &record.warc else {
        let why = record.detail.unwrap_or_else(|| "the job was started with --no-bodies".into());
        bail!("no body was stored for {url}: {why}");
    };
    if let Some(target) = &record.location {
        tracing::info!("{url} redirects to {target}, which has a record of its own");
    }
    let member = services.store.warc_member(location).await?;
    let copied =
        warc::decoded_body(&member).and_then(|mut body| io::copy(&mut body, &mut io::stdout().lock()));
    copied
        .and_then(|_| io::stdout().flush())
        .with_context(|| format!("cannot print the body in {}", location.file))?;
    Ok(Exit::Done)
}
