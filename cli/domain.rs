//! `domain …`: see and change what a domain is sent.

use std::io::Write;
use std::time::Duration;

use anyhow::{Result, bail};
use indicatif::HumanCount;
use jiff::Timestamp;
use mosey_frontier::limits::CHUNK;
use mosey_frontier::steps::{DomainReport, DomainSet, ReadDomain, ReadFleet};
use mosey_model::budget::Limits;
use mosey_model::orders::{DomainOrder, Orders};
use mosey_model::{Domain, Time};
use mosey_runtime::Services;
use mosey_scheduler::{orders, words};
use serde::Serialize;

use crate::args::DomainCommand;
use crate::exit::{Exit, usage};
use crate::job_args::checked;
use crate::purge;
use crate::terminal::{print, say};

#[derive(Serialize)]
pub(crate) struct DomainView<'a> {
    domain: &'a Domain,
    rate: f64,
    burst: u32,
    concurrency: u32,
    /// The parts of the budget that `domain set` gave.
    set: Limits,
    /// The domain whose budget it draws on together with others.
    share: Option<&'a Domain>,
    waiting: u64,
    open: u32,
    paused: bool,
    paused_until: Option<Timestamp>,
    /// The reason.
    blocked: Option<&'a str>,
    /// When a site that has been refusing is next probed.
    refusing_until: Option<Timestamp>,
}

impl<'a> DomainView<'a> {
    pub(crate) fn of(
        DomainReport { domain, budget, orders, pool, waiting, open, refusing }: &'a DomainReport,
    ) -> Self {
        Self {
            domain,
            rate: budget.rate,
            burst: budget.burst,
            concurrency: budget.concurrency,
            set: orders.limits,
            share: pool.as_ref(),
            waiting: *waiting,
            open: *open,
            paused: orders.paused_until.is_some(),
            paused_until: orders.paused_until.filter(|time| *time < Time::NEVER).map(Time::timestamp),
            blocked: orders.blocked.as_deref(),
            refusing_until: refusing.as_ref().map(|hold| hold.ends.timestamp()),
        }
    }
}

pub(crate) async fn run(services: &Services, command: DomainCommand) -> Result<Exit> {
    orders::restore_if_behind(services).await?;
    let now = services.frontier.run(ReadFleet {}).await?.now;
    let (domain, order) = match command {
        DomainCommand::List { json } => return list(services, json, now).await,
        DomainCommand::Show { domain, json } => {
            let report = in_force(services, services.frontier.run(ReadDomain { domain }).await?);
            print(if json {
                serde_json::to_string(&DomainView::of(&report))?
            } else {
                describe(&report, now)
            })?;
            return Ok(Exit::Done);
        }
        DomainCommand::Purge { domain, dry_run, yes } => {
            return purge::run(services, domain, dry_run, yes).await;
        }
        DomainCommand::Set { domain, budget } => (domain, DomainOrder::Set(checked(budget.into())?)),
        DomainCommand::Reset { domain } => (domain, DomainOrder::Reset),
        DomainCommand::Pause { domain, length } => {
            (domain, DomainOrder::Pause(length.unwrap_or(Duration::MAX)))
        }
        DomainCommand::Resume { domain } => (domain, DomainOrder::Resume),
        DomainCommand::Block { domain, reason } => {
            (domain, DomainOrder::block(reason).map_err(|why| usage(format!("--reason {why}")))?)
        }
        DomainCommand::Unblock { domain } => (domain, DomainOrder::Unblock),
    };
    let report = in_force(services, orders::order_domain(services, domain, order).await?);
    print(&report.domain)?;
    say(describe(&report, now));
    Ok(Exit::Done)
}

/// In embedded mode the next crawl takes its budgets from the settings as they are now.
pub(crate) fn in_force(services: &Services, report: DomainReport) -> DomainReport {
    if services.settings.is_fleet() || crate::lock::is_crawling(services).unwrap_or(false) {
        return report;
    }
    let budgets = services.settings.budgets();
    let own = budgets.of(&report.domain, Time::of(Timestamp::now()));
    let pool = budgets.domains.get(&report.domain).and_then(|plan| plan.pool.clone());
    DomainReport { budget: report.orders.limits.over(own), pool, ..report }
}

async fn list(services: &Services, json: bool, now: Time) -> Result<Exit> {
    let mut out = std::io::BufWriter::new(std::io::stdout());
    write!(out, "{}", if json { "[".into() } else { heading() })?;
    let mut separator = "";
    for which in [DomainSet::Busy, DomainSet::Ordered] {
        let mut list = services.frontier.domains(which).await?;
        loop {
            let chunk = list.take(CHUNK as usize).await?;
            if let Some(why) = words::shards_down(&list.shards_down) {
                bail!("the domains cannot all be listed: {why}");
            } else if chunk.is_empty() {
                break;
            }
            for report in chunk.into_iter().filter(|report| which == DomainSet::Busy || report.waiting == 0) {
                let report = in_force(services, report);
                if json {
                    write!(
                        out,
                        "{}{}",
                        std::mem::replace(&mut separator, ","),
                        serde_json::to_string(&DomainView::of(&report))?
                    )?;
                } else {
                    write!(out, "\n{}", row(&report, now))?;
                }
            }
        }
    }
    writeln!(out, "{}", if json { "]" } else { "" })?;
    out.flush()?;
    Ok(Exit::Done)
}

pub(crate) fn heading() -> String {
    format!(
        "{:32} {:>11} {:>5} {:>8} {:>6} {:>12}",
        "DOMAIN", "WAITING", "OPEN", "RATE", "BURST", "CONCURRENCY"
    )
}

pub(crate) fn row(report: &DomainReport, now: Time) -> String {
    let DomainReport { domain, budget, waiting, open, .. } = report;
    let waiting = HumanCount(*waiting).to_string();
    let notes = notes(report, now).join("; ");
    let row = format!(
        "{domain:32} {waiting:>11} {open:>5} {:>8} {:>6} {:>12}  {notes}",
        budget.rate, budget.burst, budget.concurrency
    );
    row.trim_end().into()
}

fn describe(report: &DomainReport, now: Time) -> String {
    let DomainReport { domain, budget, waiting, open, .. } = report;
    let mut lines = vec![
        format!(
            "{domain}: rate {} a second, burst {}, concurrency {}",
            budget.rate, budget.burst, budget.concurrency
        ),
        format!(
            "{} waiting, {} open",
            words::count(*waiting, "URL"),
            words::count((*open).into(), "request")
        ),
    ];
    lines.extend(notes(report, now));
    lines.join("\n  ")
}

fn notes(report: &DomainReport, now: Time) -> Vec<String> {
    let set = (report.orders.limits != Limits::default())
        .then(|| "`mosey domain set` outranks the settings".into());
    let blocked = report.orders.blocked.as_ref().map(|reason| format!("blocked: {reason}"));
    let pool =
        report.pool.as_ref().map(|pool| format!("it draws on {pool}'s budget together with other domains"));
    let covers = (report.domain.is_address() && report.orders != Orders::default())
        .then(|| "its orders cover every name that is reached at this address".into());
    blocked
        .into_iter()
        .chain(report.holds().map(|hold| words::hold(&hold, now)))
        .chain(set)
        .chain(pool)
        .chain(covers)
        .collect()
}
