//! A permit needs its domain's budget, and any that the domain shares. In a namespace that is split, they
//! lie in different shards. The domain says how soon it could grant one, the shared budget names the moment, and
//! the domain then grants that moment. Only waits pass between them, since their clocks differ.

use std::time::Duration;

use futures_util::future::try_join_all;
use mosey_model::Fault;
use tokio::time::Instant;

use crate::Frontier;
use crate::limits::{HORIZON, PENDING};
use crate::steps::{
    Acquire, AcquireShared, Acquired, AcquiredShared, Pool, Release, ReleaseShared, Released, SharedAnswer,
};

impl Frontier {
    /// Also gives when the step left this process, which a grant's wait counts from. It never gives
    /// `Acquired::AskShared`.
    pub async fn acquire(&self, step: Acquire) -> Result<(Acquired, Instant), Fault> {
        match self.ask_domain(step.clone()).await? {
            // The two trips that follow count against the permit's slack.
            (Acquired::AskShared { pools, wait }, _) => {
                Box::pin(self.hurried().acquire_shared(step, pools, wait)).await
            }
            answered => Ok(answered),
        }
    }

    async fn acquire_shared(
        &self,
        step: Acquire,
        pools: Vec<Pool>,
        wait: Duration,
    ) -> Result<(Acquired, Instant), Fault> {
        let mut taken = Vec::new();
        let (mut acquired, asked) = self.ask_pools(step, pools, wait, &mut taken).await?;
        if let Acquired::Granted(grant) = &mut acquired {
            grant.address = taken.into_iter().find(|taken| taken.is_address).map(|taken| taken.pool);
        } else {
            try_join_all(taken.into_iter().map(|give_back| self.try_once(give_back))).await?;
        }
        Ok((acquired, asked))
    }

    /// And then the domain again. `taken` gets the steps that undo the pools' grants.
    async fn ask_pools(
        &self,
        step: Acquire,
        pools: Vec<Pool>,
        mut wait: Duration,
        taken: &mut Vec<ReleaseShared>,
    ) -> Result<(Acquired, Instant), Fault> {
        let (mut asked, mut alone_for) = (Instant::now(), Duration::ZERO);
        for pool in pools {
            let Acquire { permit, reach, timeout, charge, .. } = step.clone();
            let give_back = ReleaseShared {
                pool: pool.name.clone(),
                is_address: pool.budget.is_some(),
                permit: permit.clone(),
                unspent: None,
            };
            let shared = AcquireShared { pool, domain: charge.domain, permit, wait, reach, timeout };
            let answer;
            (answer, asked) = match self.run_timed(shared).await {
                Err(Fault::Unavailable(_)) => (AcquiredShared::Later(PENDING), Instant::now()),
                answer => answer?,
            };
            match answer {
                AcquiredShared::Granted { at, wait: granted, alone_for: granted_alone } => {
                    taken.push(ReleaseShared { unspent: Some(at), ..give_back });
                    (wait, alone_for) = (granted, alone_for.max(granted_alone));
                }
                AcquiredShared::Busy => return Ok((Acquired::Busy, asked)),
                AcquiredShared::Later(wait) if wait <= HORIZON => return Ok((Acquired::Later(wait), asked)),
                AcquiredShared::Later(wait) => {
                    return self
                        .ask_domain(Acquire { shared: Some(SharedAnswer::Later(wait)), ..step })
                        .await;
                }
            }
        }
        let shared = Some(SharedAnswer::Granted { wait, alone_for });
        let (acquired, answered) = self.ask_domain(Acquire { shared, ..step }).await?;
        // A permit is void if it is late for the earlier of its two moments.
        let asked = if matches!(acquired, Acquired::Granted(_)) { asked } else { answered };
        Ok((acquired, asked))
    }

    /// It outlasts an outage of the ticket's own shard, and does not wait for another.
    async fn ask_domain(&self, step: Acquire) -> Result<(Acquired, Instant), Fault> {
        if step.charge.is_external() {
            return self.run_timed(step).await;
        } else if self.is_in_own_shard(&step.charge).await? {
            return self.insist_timed(step).await;
        }
        match self.run_timed(step).await {
            Err(Fault::Unavailable(_)) => Ok((Acquired::Later(PENDING), Instant::now())),
            answer => answer,
        }
    }

    /// It outlasts an outage of the domain's shard, since a 429 must not be lost.
    pub async fn release(&self, step: Release) -> Result<Released, Fault> {
        let (permit, address) = (step.permit.clone(), step.address.clone());
        let released = self.insist(step).await?;
        let is_split = address.is_some() && self.layout().await?.is_split();
        for (pool, is_address) in [(released.pool.clone(), false), (address.filter(|_| is_split), true)] {
            if let Some(pool) = pool {
                // If this is lost, the slot's lease runs out.
                self.try_once(ReleaseShared { pool, is_address, permit: permit.clone(), unspent: None })
                    .await?;
            }
        }
        Ok(released)
    }
}
