//! `domain purge`.

use std::io::IsTerminal;

use anyhow::{Result, bail};
use indicatif::HumanBytes;
use mosey_model::Domain;
use mosey_runtime::Services;
use mosey_scheduler::purge::{Purged, domains_of, purge};
use mosey_scheduler::words::count;

use crate::exit::{Exit, usage};
use crate::terminal::{print_if_read, say};

pub(crate) async fn run(services: &Services, domain: Domain, dry_run: bool, yes: bool) -> Result<Exit> {
    let must_ask = !dry_run && !yes;
    if must_ask && !std::io::stdin().is_terminal() {
        return Err(usage("a purge cannot be undone: add --yes, or see with --dry-run what would go"));
    }
    let domains = domains_of(services, domain).await?;
    let names = Vec::from_iter(domains.iter().map(Domain::as_str)).join(", ");
    if must_ask {
        say(format!("Block {names}, and remove all that is stored of it for good? Type yes to go on."));
        if std::io::stdin().lines().next().transpose()?.is_none_or(|answer| answer.trim() != "yes") {
            bail!("nothing was purged");
        }
    }
    let Purged { files, records, captures, bytes, damaged } = purge(services, &domains, dry_run).await?;
    files.iter().try_for_each(print_if_read)?;
    say(format!(
        "{} {} ({}), and the `title`, `digest` and `warc` fields from {}.",
        if dry_run {
            format!("Would block {names}, and remove")
        } else {
            format!("Blocked {names}, and removed")
        },
        count(captures, "WARC record"),
        HumanBytes(bytes),
        count(records, "stored record"),
    ));
    if !damaged.is_empty() {
        bail!(
            "these may still have some of its content, and have to be removed by hand:\n  {}",
            damaged.join("\n  ")
        );
    }
    Ok(Exit::Done)
}
