//! How a batch reaches the script: as MessagePack values in a row.
//!
//! First come the tickets and the cells that its steps will read, which the script fetches in two commands.
//! Then each step has its module, its name, the number of its arguments, and those. Most steps are one table.
//! The four of every page are their fields in a row, since a table costs Lua several times as much.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexSet;
use mosey_model::job::Offer;
use mosey_model::record::Reason;
use mosey_model::report::{Report, Sample, Verdict};
use mosey_model::time::micros;
use mosey_model::{Domain, Ticket, Time};
use rmp_serde::Serializer;
use serde::Serialize;

use super::script;
use crate::limits::QUICK;
use crate::steps::{Acquire, Charge, Claim, Guest, Release, Settle, SharedAnswer, StepRequest};

type Set<T> = IndexSet<T, foldhash::fast::RandomState>;

#[derive(Default)]
struct Row(Vec<u8>);

impl Row {
    fn add(&mut self, value: impl Serialize) -> &mut Self {
        value.serialize(&mut Serializer::new(&mut self.0).with_struct_map()).expect("steps are plain data");
        self
    }

    /// For a value that the script only passes on.
    fn add_packed(&mut self, value: impl Serialize) -> &mut Self {
        let packed = rmp_serde::to_vec(&value).expect("steps are plain data");
        // Lua's reader knows no binary type, and takes any bytes as a string.
        rmp::encode::write_str_len(&mut self.0, packed.len() as u32).expect("memory takes any write");
        self.0.extend(packed);
        self
    }

    fn add_charge(&mut self, Charge { job, ticket, domain, origin, .. }: &Charge) -> &mut Self {
        self.add(job).add(ticket).add(domain).add(origin)
    }
}

pub(super) fn pack(steps: &[Arc<StepRequest>]) -> Vec<u8> {
    let (mut tickets, mut cells) = (Set::default(), Set::default());
    for step in steps {
        note_reads(step, &mut tickets, &mut cells);
    }
    let cells: Vec<_> = cells.iter().map(|(kind, id)| format!("{kind}:{id}")).collect();
    let mut row = Row::default();
    row.add((!tickets.is_empty()).then(|| Vec::from_iter(tickets))).add((!cells.is_empty()).then_some(cells));
    for step in steps {
        row.add(script::module_of(step.name())).add(step.name());
        match &**step {
            StepRequest::Claim(Claim { ticket, claimant, cache_key }) => {
                row.add(3).add(ticket).add(claimant).add(cache_key);
            }
            StepRequest::Acquire(step) => add_acquire(&mut row, step),
            StepRequest::Release(step) => add_release(&mut row, step),
            StepRequest::Settle(step) => add_settle(&mut row, step),
            other => drop(row.add(1).add(other)),
        }
    }
    row.0
}

fn note_reads<'a>(step: &'a StepRequest, tickets: &mut Set<&'a Ticket>, cells: &mut Set<(&str, &'a str)>) {
    let of_request =
        |charge: &'a Charge| [("gate", charge.domain.as_str()), ("site", charge.origin.as_str())];
    match step {
        StepRequest::Claim(Claim { ticket, .. }) | StepRequest::Settle(Settle { ticket, .. }) => {
            tickets.insert(ticket);
        }
        StepRequest::Acquire(Acquire { charge, .. }) => {
            tickets.insert(&charge.ticket);
            cells.extend(of_request(charge));
        }
        StepRequest::Release(Release { charge, .. }) => {
            cells.extend(of_request(charge));
            cells.insert(("answers", charge.origin.as_str()));
        }
        _ => {}
    }
}

fn add_acquire(row: &mut Row, Acquire { permit, charge, target, timeout, reach, shared, ahead }: &Acquire) {
    #[derive(Serialize)]
    struct Rare<'a> {
        guest: Option<&'a Guest>,
        shared: Option<SharedAnswer>,
        ahead: bool,
    }
    let rare = Rare { guest: charge.guest.as_deref(), shared: *shared, ahead: *ahead };
    let rare = (rare.guest.is_some() || rare.shared.is_some() || rare.ahead).then_some(rare);
    let addresses = Vec::from_iter(target.addresses.iter().map(Domain::as_str)).join(" ");
    row.add(10)
        .add(permit)
        .add_charge(charge)
        .add(&target.url)
        .add((!addresses.is_empty()).then_some(addresses))
        .add(micros::count(*timeout))
        .add(micros::count(*reach))
        .add(rare);
}

fn add_release(row: &mut Row, Release { permit, charge, address, report }: &Release) {
    let is_healthy_page = matches!(
        report,
        Report {
            domain: Verdict::Healthy,
            origin: Verdict::Healthy,
            answered: true,
            answer: _,
            unspent: None,
            sample: Some(Sample { error: false, recovered: false, took: _ }),
            retry_after: None,
        }
    );
    let is_quick = report.sample.and(report.answer.as_ref()).map(|answer| answer.took < QUICK);
    let took = report.sample.map_or(Duration::ZERO, |sample| sample.took);
    row.add(11)
        .add(permit)
        .add_charge(charge)
        .add(address)
        .add_packed(&report.answer)
        .add(is_quick)
        .add(micros::count(took));
    row.add((!is_healthy_page).then_some(report)).add(&charge.guest);
}

fn add_settle(row: &mut Row, step: &Settle) {
    #[derive(Serialize)]
    struct Rare<'a> {
        epoch: Option<Time>,
        reason: Option<Reason>,
        refusal: Option<u16>,
        example: &'a str,
        trace_id: Option<&'a str>,
        offers: &'a [Offer],
    }
    let Settle { epoch, reason, example, trace_id, offers, links, .. } = step;
    let rare = (epoch.is_some() || reason.is_some() || !offers.is_empty()).then_some(Rare {
        epoch: *epoch,
        reason: *reason,
        refusal: step.refusal,
        example,
        trace_id: trace_id.as_deref(),
        offers,
    });
    row.add(12).add(&step.ticket).add(&step.claimant).add(step.had_permit).add(&step.line).add(step.outcome);
    row.add(step.is_page).add(step.bytes).add(step.saved_bytes).add((!links.is_empty()).then_some(links));
    row.add(&step.cache).add(&step.stored).add(rare);
}
