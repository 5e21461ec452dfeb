//! `audit DOMAIN`. Times are in UTC, as a site's own log usually is.

use std::io::{BufWriter, Write};

use anyhow::Result;
use clap::Args;
use indicatif::HumanCount;
use mosey_frontier::limits::RESERVE;
use mosey_frontier::steps::Hold;
use mosey_model::{Domain, Time, redact};
use mosey_runtime::Services;
use mosey_scheduler::audit::{Audit, LoggedRefusal, Pause, Peak, Request, Sent, UNREPORTED, sent_to};
use mosey_scheduler::words;
use serde_json::{Value, json};

use crate::exit::{Exit, usage};
use crate::moment::Moment;
use crate::terminal::{print, say};

/// Of refusals, pauses and jobs each. `--json` has them all.
const SHOWN: usize = 20;
const BAR_WIDTH: f64 = 40.0;

#[derive(Args)]
pub(crate) struct AuditArgs {
    /// Such as example.org, or an IP address
    domain: Domain,
    /// A duration such as 3h, or a time such as 2026-05-01T14:00, in UTC unless it has an offset
    #[arg(long, value_name = "T", default_value = "24h")]
    since: Moment,
    /// The same [default: now]
    #[arg(long, value_name = "T")]
    until: Option<Moment>,
    /// Print one line for each request, with its URL
    #[arg(long)]
    requests: bool,
    /// Print one JSON object, or with --requests one for each
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(
    services: &Services,
    AuditArgs { domain, since, until, requests, json }: AuditArgs,
) -> Result<Exit> {
    if services.settings.is_fleet() {
        // Another store would give a calm and wrong answer.
        services.check_store().await?;
    }
    // A permit may be for a moment that is still to come.
    let span = |now| (since.time(now), until.map_or(now + RESERVE, |until| until.time(now)));
    let sent = sent_to(services, &domain, span).await?;
    if sent.since > sent.until {
        let [since, until] = [sent.since, sent.until].map(utc);
        return Err(usage(format!(
            "--since is {since}, which is after --until, {until}: give an earlier --since"
        )));
    } else if requests {
        return list(&sent, json).map(|()| Exit::Done);
    }
    let audit = Audit::of(sent);
    print(if json { as_json(&domain, &audit).to_string() } else { in_words(&domain, &audit).join("\n") })?;
    Ok(Exit::Done)
}

fn list(Sent { requests, since, until, .. }: &Sent, json: bool) -> Result<()> {
    let mut out = BufWriter::new(std::io::stdout());
    for request @ Request { starts, domain, url, address, job, key, answer, .. } in requests {
        let (at, result, url) = (starts.timestamp(), request.result(), url.as_deref().map(redact::urls));
        if json {
            let took = answer.as_ref().map(|(_, answer)| answer.took.as_millis() as u64);
            let line = json!({
                "at": at, "domain": domain, "address": address, "url": url, "result": result, "duration_ms": took,
                "job": job, "key": key,
            });
            writeln!(out, "{line}")?;
        } else {
            let address = address.as_ref().map_or("-", Domain::as_str);
            writeln!(
                out,
                "{at:.3}  {address}  {result}  {job}  {}",
                url.unwrap_or_else(|| format!("({domain})"))
            )?;
        }
    }
    out.flush()?;
    say(format!(
        "{} from {} to {} UTC",
        words::count(requests.len() as u64, "request"),
        utc(*since),
        utc(*until)
    ));
    Ok(())
}

fn as_json(domain: &Domain, audit: &Audit) -> Value {
    let peak = |Peak { at, requests, budget }| json!({ "at": at.timestamp(), "requests": requests, "budget": budget });
    let periods = audit.periods.iter().map(|period| json!({ "start": period.start.timestamp(), "requests": period.requests, "rate": period.rate }));
    let jobs = audit.jobs.iter().map(|(id, share)| {
        json!({
            "id": id, "requests": share.requests, "refusals": share.refusals,
            "first": share.first.timestamp(), "last": share.last.timestamp(),
        })
    });
    let refusals = audit.refusals.iter().map(|LoggedRefusal { at, job, status, paused_until, next_request }| {
        json!({
            "at": at.timestamp(), "job": job, "status": status.parse::<u16>().ok(),
            "paused_until": paused_until.map(Time::timestamp), "next_request": next_request.map(Time::timestamp),
        })
    });
    let pauses = audit.pauses.iter().map(|Pause { at, subject, cause, ends }| {
        json!({ "at": at.timestamp(), "subject": subject, "cause": cause, "until": (*ends < Time::NEVER).then(|| ends.timestamp()) })
    });
    json!({
        "domain": domain,
        "since": audit.since.timestamp(),
        "until": audit.until.timestamp(),
        "requests": audit.requests,
        "over_budget": audit.over_budget,
        "busiest_second": audit.busiest_second.map(peak),
        "peak_concurrency": audit.peak_concurrency.map(peak),
        "results": audit.results,
        "period_seconds": audit.period_length.as_secs(),
        "periods": Value::from_iter(periods),
        "domains": audit.domains,
        "jobs": Value::from_iter(jobs),
        "keys": audit.keys,
        "refusals": Value::from_iter(refusals),
        "pauses": Value::from_iter(pauses),
    })
}

fn utc(time: Time) -> String {
    time.timestamp().strftime("%Y-%m-%d %H:%M:%S").to_string()
}

fn in_words(domain: &Domain, audit: &Audit) -> Vec<String> {
    let requests = words::count(audit.requests, "request");
    let mut lines =
        vec![format!("{domain}: {requests} from {} to {} UTC", utc(audit.since), utc(audit.until))];
    if let (Some(second), Some(open)) = (audit.busiest_second, audit.peak_concurrency) {
        let results: Vec<_> = audit
            .results
            .iter()
            .map(|(result, count)| format!("{} × {result}", HumanCount(*count)))
            .collect();
        lines.extend([
            format!("Over budget:       {}", HumanCount(audit.over_budget)),
            format!(
                "Busiest second:    {} at {}, when the budget was {} a second with a burst of {}",
                second.requests,
                utc(second.at),
                second.budget.rate,
                second.budget.burst
            ),
            format!(
                "Peak concurrency:  {} at {}, when the budget was {}",
                open.requests,
                utc(open.at),
                open.budget.concurrency
            ),
            format!("Answers:           {}", results.join(", ")),
        ]);
        if audit.results.contains_key(UNREPORTED) {
            lines.push(format!(
                "({UNREPORTED}: still in flight, or its worker was lost, perhaps before sending it)"
            ));
        }
        lines.push(format!("\nRequests in each {}", words::span(audit.period_length).replace(".0", "")));
        lines.extend(chart(audit));
    }
    if audit.domains.keys().any(|name| name != domain) {
        let line =
            |(name, requests): (&Domain, &u64)| format!("{name}  {}", words::count(*requests, "request"));
        section(
            &mut lines,
            "Names at this address (the budgets above are each one's own)",
            audit.domains.iter().map(line),
        );
    }
    section(
        &mut lines,
        "Jobs",
        audit.jobs.iter().map(|(id, share)| {
            let requests = words::count(share.requests, "request");
            let refused = HumanCount(share.refusals);
            format!("{id}  {requests}, {refused} refused, {} to {}", utc(share.first), utc(share.last))
        }),
    );
    section(
        &mut lines,
        "Keys",
        audit.keys.iter().map(|(key, requests)| format!("{key}  {}", words::count(*requests, "request"))),
    );
    section(&mut lines, "Refusals", audit.refusals.iter().map(refusal));
    section(&mut lines, "Pauses", audit.pauses.iter().map(pause));
    lines
}

fn chart(audit: &Audit) -> impl Iterator<Item = String> {
    let most = audit.periods.iter().map(|period| period.requests).max().unwrap_or(1);
    let seconds = audit.period_length.as_secs_f64();
    audit.periods.iter().map(move |period| {
        let bar = "█".repeat((BAR_WIDTH * period.requests as f64 / most as f64).ceil() as usize);
        let against = period
            .rate
            .map(|rate| format!("{:.2} of {rate} a second", period.requests as f64 / seconds))
            .unwrap_or_default();
        format!(
            "  {}  {:>9}  {bar:40}  {against}",
            utc(period.start),
            HumanCount(period.requests).to_string()
        )
        .trim_end()
        .to_owned()
    })
}

/// The latest lines.
fn section(lines: &mut Vec<String>, title: &str, items: impl ExactSizeIterator<Item = String>) {
    match items.len() {
        0 => return,
        count if count > SHOWN => {
            lines.push(format!("\n{title} (the last {SHOWN} of {count}; --json has them all)"))
        }
        _ => lines.push(format!("\n{title}")),
    }
    let earlier = items.len().saturating_sub(SHOWN);
    lines.extend(items.skip(earlier).map(|item| format!("  {item}")));
}

fn refusal(LoggedRefusal { at, job, status, paused_until, next_request }: &LoggedRefusal) -> String {
    let response = paused_until.map_or("only that URL was held back".into(), |ends| {
        format!("the domain was paused until {}", utc(ends))
    });
    let next = next_request
        .map_or("no request since".into(), |next| format!("next request {} later", words::span(next - *at)));
    format!("{}  {status} for job {job}: {response}; {next}", utc(*at))
}

fn pause(Pause { at, subject, cause, ends }: &Pause) -> String {
    let what = match cause.as_str() {
        Hold::BY_OPERATOR if ends <= at => "was resumed by an operator".into(),
        Hold::BY_OPERATOR if *ends == Time::NEVER => "was paused by an operator".into(),
        Hold::BY_OPERATOR => format!("was paused by an operator until {}", utc(*ends)),
        _ if ends <= at => "had its pause ended by a `retry`".into(),
        cause => format!("{}, and was paused for {}", words::what_happened(cause), words::span(*ends - *at)),
    };
    format!("{}  {subject} {what}", utc(*at))
}
