//! Reads back the URLs that a job never got to.

use mosey_frontier::steps::Parcel;
use mosey_model::Fault;
use mosey_model::task::{PackedTask, Task};
use mosey_store::{LeftoverKind, Store};

pub(super) type LeftoverFile = (LeftoverKind, String);

pub(super) struct Leftover {
    pub task: Task,
    /// It is in scope if there are none, or if the job has one of them.
    pub needs: Vec<String>,
}

pub(super) async fn read(store: &Store, (kind, name): &LeftoverFile) -> Result<Vec<Leftover>, Fault> {
    let mut all = Vec::new();
    for line in store.read_leftovers(name).await?.lines() {
        let links = match kind {
            LeftoverKind::Tasks => vec![(PackedTask(line.into()), Vec::new())],
            LeftoverKind::Parcels => {
                let damaged = |error| Fault::damaged(name, error);
                serde_json::from_str::<Parcel>(line).map_err(damaged)?.links
            }
        };
        for (task, needs) in links {
            // As for a URL that failed, its patience starts afresh.
            let mut task = task.unpack()?;
            (task.refusals, task.transients) = (0, 0);
            all.push(Leftover { task, needs });
        }
    }
    Ok(all)
}
