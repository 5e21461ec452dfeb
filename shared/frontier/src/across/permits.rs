//! A permit needs its domain's budget, and any that the domain shares. In a namespace that is split, the two
//! lie in different shards. The domain says how soon it could grant one, the shared budget names the moment, and
//! the domain then grants that moment. Only waits pass between them, since their clocks differ.

use std::time::Duration;

use mosey_model::{Domain, Fault};
use tokio::time::Instant;

use crate::Frontier;
use crate::limits::{HORIZON, PENDING};
use crate::steps::{
    Acquire, AcquireShared, Acquired, AcquiredShared, Release, ReleaseShared, Released, SharedAnswer,
};

impl Frontier {
    /// Also gives when the step left this process, which a grant's wait counts from. It never gives
    /// `Acquired::AskShared`.
    pub async fn acquire(&self, step: Acquire) -> Result<(Acquired, Instant), Fault> {
        match self.ask_domain(step.clone()).await? {
            // The two trips that follow count against the permit's slack.
            (Acquired::AskShared { pool, wait }, _) => {
                Box::pin(self.hurried().acquire_shared(step, pool, wait)).await
            }
            answered => Ok(answered),
        }
    }

    async fn acquire_shared(
        &self,
        step: Acquire,
        pool: Domain,
        wait: Duration,
    ) -> Result<(Acquired, Instant), Fault> {
        let Acquire { permit, reach, timeout, .. } = step.clone();
        let domain = step.charge.domain.clone();
        let shared =
            AcquireShared { pool: pool.clone(), domain, permit: permit.clone(), wait, reach, timeout };
        let (answer, asked) = match self.run_timed(shared).await {
            Err(Fault::Unavailable(_)) => (AcquiredShared::Later(PENDING), Instant::now()),
            answer => answer?,
        };
        let (at, wait) = match answer {
            AcquiredShared::Granted { at, wait } => (at, wait),
            AcquiredShared::Busy => return Ok((Acquired::Busy, asked)),
            AcquiredShared::Later(wait) if wait <= HORIZON => return Ok((Acquired::Later(wait), asked)),
            AcquiredShared::Later(wait) => {
                return self.ask_domain(Acquire { shared: Some(SharedAnswer::Later(wait)), ..step }).await;
            }
        };
        let answer = self.ask_domain(Acquire { shared: Some(SharedAnswer::Granted(wait)), ..step }).await?;
        if matches!(answer.0, Acquired::Granted(_)) {
            // It is void if it is late for the earlier of its two moments.
            return Ok((answer.0, asked));
        }
        self.try_once(ReleaseShared { pool, permit, unspent: Some(at) }).await.map(|_| answer)
    }

    /// It outlasts an outage of the ticket's own shard, and does not wait for another.
    async fn ask_domain(&self, step: Acquire) -> Result<(Acquired, Instant), Fault> {
        if step.charge.is_external() {
            return self.run_timed(step).await;
        } else if self.layout().await?.shard_of(&step.charge.domain) == step.charge.ticket.shard() {
            return self.insist_timed(step).await;
        }
        match self.run_timed(step).await {
            Err(Fault::Unavailable(_)) => Ok((Acquired::Later(PENDING), Instant::now())),
            answer => answer,
        }
    }

    /// It outlasts an outage of the domain's shard, since a 429 must not be lost.
    pub async fn release(&self, step: Release) -> Result<Released, Fault> {
        let permit = step.permit.clone();
        let released = self.insist(step).await?;
        if let Some(pool) = released.pool.clone() {
            // If this is lost, the slot's lease runs out.
            self.try_once(ReleaseShared { pool, permit, unspent: None }).await?;
        }
        Ok(released)
    }
}
