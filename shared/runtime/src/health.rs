//! Whether a process can use each of its back ends. This is what `/readyz` reports.

use std::sync::atomic::{AtomicBool, Ordering};

#[derive(Clone, Copy)]
pub enum Dependency {
    Frontier,
    Queue,
    Store,
}

#[derive(Default)]
pub struct Health([AtomicBool; 3]);

impl Health {
    pub fn set(&self, part: Dependency, works: bool) {
        self.0[part as usize].store(works, Ordering::Relaxed);
    }

    pub(crate) fn parts(&self) -> [(&'static str, bool); 3] {
        [(Dependency::Frontier, "frontier"), (Dependency::Queue, "queue"), (Dependency::Store, "store")]
            .map(|(part, name)| (name, self.0[part as usize].load(Ordering::Relaxed)))
    }
}
