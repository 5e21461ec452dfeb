//! The leases on slots and on places at a gate.

use foldhash::HashMap;
use mosey_model::Time;

/// Slots, and tickets that have no permit yet. They end with the one process that crawls, so they
/// need no table.
#[derive(Default)]
pub(super) struct Leases {
    pub slots: LeaseSets,
    pub pending: LeaseSets,
}

#[derive(Default)]
pub(super) struct LeaseSets(HashMap<String, HashMap<String, Time>>);

impl LeaseSets {
    pub(super) fn live(&self, gate: &str, now: Time) -> u32 {
        self.0.get(gate).map_or(0, |set| set.values().map(|ends| u32::from(*ends > now)).sum())
    }

    pub(super) fn holds(&self, gate: &str, holder: &str, now: Time) -> bool {
        self.0.get(gate).and_then(|set| set.get(holder)).is_some_and(|ends| *ends > now)
    }

    pub(super) fn grant(&mut self, gate: &str, holder: &str, ends: Time) {
        self.0.entry(gate.into()).or_default().insert(holder.into(), ends);
    }

    pub(super) fn end(&mut self, gate: &str, holder: &str) {
        self.0.get_mut(gate).map(|set| set.remove(holder));
    }

    pub(super) fn forget_ended(&mut self, now: Time) {
        self.0.retain(|_, set| {
            set.retain(|_, ends| *ends > now);
            !set.is_empty()
        });
    }
}
