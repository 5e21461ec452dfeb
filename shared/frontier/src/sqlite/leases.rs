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

impl Leases {
    pub(super) fn commit(&mut self) {
        self.slots.undo.clear();
        self.pending.undo.clear();
    }

    /// Undoes what has changed since the last commit.
    pub(super) fn roll_back(&mut self) {
        self.slots.roll_back();
        self.pending.roll_back();
    }
}

#[derive(Default)]
pub(super) struct LeaseSets {
    by_gate: HashMap<String, HashMap<String, Time>>,
    /// For each change: the gate, the holder, and when its lease was to end before.
    undo: Vec<(String, String, Option<Time>)>,
}

impl LeaseSets {
    pub(super) fn live(&self, gate: &str, now: Time) -> u32 {
        self.by_gate.get(gate).map_or(0, |set| set.values().map(|ends| u32::from(*ends > now)).sum())
    }

    pub(super) fn holds(&self, gate: &str, holder: &str, now: Time) -> bool {
        self.by_gate.get(gate).and_then(|set| set.get(holder)).is_some_and(|ends| *ends > now)
    }

    pub(super) fn grant(&mut self, gate: &str, holder: &str, ends: Time) {
        let before = self.by_gate.entry(gate.into()).or_default().insert(holder.into(), ends);
        self.undo.push((gate.into(), holder.into(), before));
    }

    pub(super) fn end(&mut self, gate: &str, holder: &str) {
        if let Some((holder, ends)) = self.by_gate.get_mut(gate).and_then(|set| set.remove_entry(holder)) {
            self.undo.push((gate.into(), holder, Some(ends)));
        }
    }

    fn roll_back(&mut self) {
        while let Some((gate, holder, before)) = self.undo.pop() {
            let set = self.by_gate.entry(gate).or_default();
            match before {
                Some(ends) => set.insert(holder, ends),
                None => set.remove(&holder),
            };
        }
    }

    pub(super) fn forget_ended(&mut self, now: Time) {
        self.by_gate.retain(|_, set| {
            set.retain(|_, ends| *ends > now);
            !set.is_empty()
        });
    }
}
