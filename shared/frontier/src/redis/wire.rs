//! How a batch reaches the script, and its replies come back: as MessagePack values in a row.
//!
//! First come the tickets and the routes that its steps will read, which the script fetches in two commands. Then
//! come runs of like steps: their module, their name, the number of arguments that each has, the number of steps,
//! and the arguments. Most steps are one table. The four of every page are their fields in a row, since a table costs
//! Lua several times as much.

use std::sync::Arc;
use std::time::Duration;

use indexmap::{IndexMap, IndexSet};
use mosey_model::job::Offer;
use mosey_model::journal::Event;
use mosey_model::record::Reason;
use mosey_model::report::{Report, Sample, Verdict};
use mosey_model::time::micros;
use mosey_model::{Domain, JobId, Origin, Ticket, Time};
use redis::Value;
use rmp_serde::{Deserializer, Serializer};
use serde::Serialize;

use super::script;
use crate::limits::QUICK;
use crate::steps::{Acquire, Charge, Claim, Release, Settle, SharedAnswer, StepReply, StepRequest};

type Hasher = foldhash::fast::RandomState;

/// In bytes. With room for this much a batch seldom has to grow.
const USUAL_STEP: usize = 700;
const IN_MEMORY: &str = "memory takes any write";

#[derive(Default)]
struct Row(Vec<u8>);

impl Row {
    fn add(&mut self, value: impl Serialize) -> &mut Self {
        value.serialize(&mut Serializer::new(&mut self.0).with_struct_map()).expect("steps are plain data");
        self
    }

    /// For an item of a list, which a nil would end in Lua.
    fn add_or_false(&mut self, value: Option<impl Serialize>) -> &mut Self {
        match value {
            Some(value) => self.add(value),
            None => self.add(false),
        }
    }

    /// As a text, since Lua's reader knows no binary type.
    fn add_bytes(&mut self, bytes: &[u8]) -> &mut Self {
        rmp::encode::write_str_len(&mut self.0, bytes.len() as u32).expect(IN_MEMORY);
        self.0.extend(bytes);
        self
    }

    /// What comes before the items of a list, or the fields of a struct.
    fn add_length(&mut self, length: usize) -> &mut Self {
        rmp::encode::write_array_len(&mut self.0, length as u32).expect(IN_MEMORY);
        self
    }
}

/// With its tenant, since all borrowers have one job.
type Route<'a> = (&'a JobId, &'a Domain, &'a Origin, Option<&'a str>);

/// See `routes.lua`.
#[derive(Default)]
struct Routes<'a>(IndexMap<Route<'a>, &'a Charge, Hasher>);

impl<'a> Routes<'a> {
    fn number(&mut self, charge: &'a Charge) -> usize {
        let tenant = charge.guest.as_ref().and_then(|guest| guest.tenant.as_deref());
        let entry = self.0.entry((&charge.job, &charge.domain, &charge.origin, tenant));
        let number = entry.index() + 1;
        let known = entry.or_insert(charge);
        if known.guest.is_none() {
            *known = charge;
        }
        number
    }

    fn add_to(&self, row: &mut Row) {
        if self.0.is_empty() {
            row.add(());
            return;
        }
        row.add_length(5 * self.0.len());
        for charge @ Charge { job, domain, origin, guest, .. } in self.0.values() {
            row.add(job).add(domain).add(origin).add(charge.origins_domain()).add_or_false(guest.as_deref());
        }
    }
}

/// Its steps, each with its place among those of the caller. They were all sent at once, so any order is right.
pub(super) struct Batch<'a>(Vec<(usize, &'a StepRequest)>);

/// In the order in which they run. Slots are freed and pauses begin before any permit is granted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Other,
    Release,
    Acquire,
    Claim,
    Settle,
}

impl Kind {
    fn of(step: &StepRequest) -> Self {
        match step {
            StepRequest::Release(_) => Self::Release,
            StepRequest::Acquire(_) => Self::Acquire,
            StepRequest::Claim(_) => Self::Claim,
            StepRequest::Settle(_) => Self::Settle,
            _ => Self::Other,
        }
    }

    /// As many as its function in Lua takes.
    fn arguments(self) -> u8 {
        match self {
            Self::Other => 1,
            Self::Release => 8,
            Self::Acquire => 9,
            Self::Claim => 3,
            Self::Settle => 12,
        }
    }
}

impl<'a> Batch<'a> {
    pub(super) fn of(steps: &'a [Arc<StepRequest>]) -> Self {
        let mut steps = Vec::from_iter(steps.iter().map(|step| &**step).enumerate());
        steps.sort_by_key(|(_, step)| Kind::of(step));
        Self(steps)
    }

    pub(super) fn pack(&self) -> Vec<u8> {
        let (mut tickets, mut routes) = (IndexSet::<&Ticket, Hasher>::default(), Routes::default());
        let mut runs = Row(Vec::with_capacity(USUAL_STEP * self.0.len()));
        for run in self.0.chunk_by(|(_, one), (_, next)| one.name() == next.name()) {
            let (name, kind) = (run[0].1.name(), Kind::of(run[0].1));
            runs.add(script::module_of(name)).add(name).add(kind.arguments()).add(run.len());
            for (_, step) in run {
                match step {
                    StepRequest::Release(step) => add_release(runs.add(routes.number(&step.charge)), step),
                    StepRequest::Acquire(step) => {
                        tickets.insert(&step.charge.ticket);
                        add_acquire(runs.add(routes.number(&step.charge)), step);
                    }
                    StepRequest::Claim(Claim { ticket, claimant, cache_key }) => {
                        tickets.insert(ticket);
                        runs.add(ticket).add(claimant).add(cache_key);
                    }
                    StepRequest::Settle(step) => {
                        tickets.insert(&step.ticket);
                        add_settle(&mut runs, step);
                    }
                    other => drop(runs.add(other)),
                }
            }
        }
        let mut row = Row::default();
        routes.add_to(row.add((!tickets.is_empty()).then(|| Vec::from_iter(tickets))));
        row.0.extend(runs.0);
        row.0
    }

    /// In the caller's order. `packed.lua` says what the pieces are.
    pub(super) fn read_replies(
        &self,
        pieces: Vec<Value>,
    ) -> Result<Vec<StepReply>, rmp_serde::decode::Error> {
        let mut row = Row::default();
        for piece in &pieces {
            match piece {
                Value::Array(texts) => {
                    row.add_length(texts.len());
                    texts.iter().for_each(|text| _ = row.add_bytes(bytes_of(text)));
                }
                packed => row.0.extend(bytes_of(packed)),
            }
        }
        let mut reader = Deserializer::from_read_ref(&row.0);
        let read = |(place, step): &(usize, &StepRequest)| Ok((*place, step.read_reply(&mut reader)?));
        let mut replies = self.0.iter().map(read).collect::<Result<Vec<_>, rmp_serde::decode::Error>>()?;
        replies.sort_by_key(|(place, _)| *place);
        Ok(replies.into_iter().map(|(_, reply)| reply).collect())
    }
}

/// Anything else stands as the one byte that MessagePack never uses, so that reading it fails.
fn bytes_of(piece: &Value) -> &[u8] {
    if let Value::BulkString(bytes) = piece { bytes } else { &[0xc1] }
}

/// For a value that the script only passes on.
fn packed(value: impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec(&value).expect("steps are plain data")
}

fn add_acquire(row: &mut Row, Acquire { permit, charge, target, timeout, reach, shared, ahead }: &Acquire) {
    #[derive(Serialize)]
    struct Rare {
        shared: Option<SharedAnswer>,
        ahead: bool,
        is_preliminary: bool,
    }
    let rare = Rare { shared: *shared, ahead: *ahead, is_preliminary: target.is_preliminary };
    // The start of an `Event::Granted`, which the script completes.
    let mut entry = Row::default();
    rmp::encode::write_map_len(&mut entry.add(&charge.domain).0, 1).expect(IN_MEMORY);
    entry.add("Granted").add_length(7).add(permit).add(&charge.job);
    let addresses = Vec::from_iter(target.addresses.iter().map(Domain::as_str)).join(" ");
    row.add(permit)
        .add(&charge.ticket)
        .add_bytes(&entry.0)
        .add_bytes(&packed(&target.url))
        .add((!addresses.is_empty()).then_some(addresses))
        .add(micros::count(*timeout))
        .add(micros::count(*reach))
        .add((rare.shared.is_some() || rare.ahead || rare.is_preliminary).then_some(rare));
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
    let event = Event::Released { permit: permit.clone(), answer: report.answer.clone() };
    row.add(permit)
        .add(&charge.ticket)
        .add(address)
        .add_bytes(&[packed(&charge.domain), packed(event)].concat())
        .add(is_quick)
        .add(micros::count(took))
        .add((!is_healthy_page).then_some(report));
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
    row.add(&step.ticket).add(&step.claimant).add(step.had_permit).add(&step.line).add(step.outcome);
    row.add(step.is_page).add(step.bytes).add(step.saved_bytes).add((!links.is_empty()).then_some(links));
    row.add(&step.cache).add(&step.stored).add(rare);
}
