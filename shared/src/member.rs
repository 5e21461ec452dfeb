//! A scheduler's or a worker's place in the fleet.

use std::time::Duration;

use tokio::sync::watch;

use crate::frontier::steps::{Beat, Role, SetTiers};
use crate::health::Part;
use crate::{Fault, Outage, Services, Token};

const BEAT_EVERY: Duration = Duration::from_secs(2);

/// URLs that a process can hold, for each `Lane`.
pub type Capacity = [u32; 2];

pub struct Member {
    services: Services,
    id: Token,
    role: Role,
}

impl Member {
    /// Waits for the frontier and the store.
    pub async fn join(services: &Services, role: Role) -> Result<Self, Fault> {
        let member = Self { services: services.clone(), id: Token::generate(), role };
        Outage::of("Redis").outlast(|| services.check_durability()).await?;
        member.bind().await?;
        services.health.set(Part::Store, true);
        Ok(member)
    }

    async fn bind(&self) -> Result<(), Fault> {
        let Services { settings, frontier, .. } = &self.services;
        let is_scheduler = self.role == Role::Scheduler;
        let bind = || async {
            self.services.bind(is_scheduler.then(|| settings.budgets())).await?;
            if is_scheduler && settings.is_fleet() && settings.api.listen.is_some() {
                frontier.run(SetTiers { tiers: settings.api.tiers() }).await?;
            }
            Ok(())
        };
        Outage::of("Redis and the store").outlast(bind).await
    }

    /// Says that it lives, with the capacity that it has now, until that has no sender. Then it leaves.
    pub async fn stay(&self, mut capacity: watch::Receiver<Capacity>) -> Result<(), Fault> {
        let beat = |capacity: Option<Capacity>| Beat {
            member: self.id.clone(),
            role: self.role,
            capacity: capacity.map(|[urls, _]| urls),
            renders: capacity.map_or(0, |[_, renders]| renders),
        };
        let Services { frontier, health, .. } = &self.services;
        let mut ending = capacity.clone();
        let stay = async {
            loop {
                let current = Some(*capacity.borrow_and_update());
                let mut joined = frontier.try_once(beat(current)).await?;
                if joined != Some(true) {
                    health.set(Part::Frontier, false);
                    joined = Some(frontier.insist(beat(current)).await?);
                }
                if joined == Some(false) {
                    self.bind().await?;
                }
                health.set(Part::Frontier, true);
                let _ = tokio::time::timeout(BEAT_EVERY, capacity.changed()).await;
            }
        };
        tokio::select! {
            failed = stay => return failed,
            () = async { while ending.changed().await.is_ok() {} } => {}
        }
        // If this is lost, the member lapses.
        let _ = frontier.run(beat(None)).await;
        Ok(())
    }
}
