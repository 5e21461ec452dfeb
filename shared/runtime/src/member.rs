//! A scheduler's or a worker's place in the fleet.

use std::time::Duration;

use mosey_frontier::steps::{Beat, MemberKind, ReadFleet, ReadSchedulers, Schedulers, SetTiers};
use mosey_frontier::{Outage, in_each};
use mosey_model::{Fault, Shard, Token};
use tokio::sync::watch;

use crate::health::Dependency;
use crate::services::Services;

const BEAT_EVERY: Duration = Duration::from_secs(2);

/// URLs that a process can hold, for each `Lane`.
pub type Capacity = [u32; 2];

pub struct Member {
    services: Services,
    id: Token,
    role: MemberKind,
}

impl Member {
    /// Waits for the frontier and the store.
    pub async fn join(services: &Services, role: MemberKind) -> Result<Self, Fault> {
        Outage::of("Redis").outlast(|| services.check_durability()).await?;
        let id = match role {
            MemberKind::Scheduler => Token::of_scheduler(
                services.frontier.insist(ReadFleet {}).await?.now,
                services.settings.api.listen.is_some(),
            ),
            MemberKind::Worker => Token::generate(),
        };
        let member = Self { services: services.clone(), id, role };
        member.bind(Shard::HOME).await?;
        services.health.set(Dependency::Store, true);
        Ok(member)
    }

    pub fn id(&self) -> &Token {
        &self.id
    }

    async fn bind(&self, shard: Shard) -> Result<(), Fault> {
        let Services { settings, frontier, .. } = &self.services;
        let is_scheduler = self.role == MemberKind::Scheduler;
        let bind = || async {
            self.services.bind(shard, is_scheduler.then(|| self.id.clone())).await?;
            if is_scheduler && shard == Shard::HOME && settings.is_fleet() && settings.api.listen.is_some() {
                frontier
                    .run(SetTiers { tiers: settings.api.tiers(), scheduler: Some(self.id.clone()) })
                    .await?;
            }
            Ok(())
        };
        Outage::of("Redis and the store").outlast(bind).await
    }

    /// The settings in force are those of the newest scheduler that is alive, so it puts its own back once a newer
    /// one has gone.
    async fn reclaim_settings(&self, shard: Shard) -> Result<(), Fault> {
        let Services { settings, frontier, .. } = &self.services;
        let Some(Schedulers { alive, budgets_of, tiers_of }) =
            frontier.shard(shard).try_once(ReadSchedulers {}).await?
        else {
            return Ok(());
        };
        let own = Some(&self.id);
        if alive.iter().max() == own && budgets_of.as_ref() != own {
            self.bind(shard).await?;
        } else if shard == Shard::HOME
            && alive.iter().filter(|id| id.serves_api()).max() == own
            && tiers_of.as_ref() != own
        {
            frontier
                .try_once(SetTiers { tiers: settings.api.tiers(), scheduler: Some(self.id.clone()) })
                .await?;
        }
        Ok(())
    }

    /// Says that it lives, with the capacity that it has now, until that has no sender. Then it leaves.
    pub async fn stay(&self, capacity: watch::Receiver<Capacity>) -> Result<(), Fault> {
        in_each(self.services.frontier.layout().await?.all(), |shard| self.stay_in(shard, capacity.clone()))
            .await
    }

    async fn stay_in(&self, shard: Shard, mut capacity: watch::Receiver<Capacity>) -> Result<(), Fault> {
        let beat = |capacity: Option<Capacity>| Beat {
            member: self.id.clone(),
            role: self.role,
            capacity: capacity.map(|[urls, _]| urls),
            renders: capacity.map_or(0, |[_, renders]| renders),
        };
        let frontier = self.services.frontier.shard(shard);
        // The others' work goes on while one shard is down.
        let set_health = |is_up| {
            if shard == Shard::HOME {
                self.services.health.set(Dependency::Frontier, is_up);
            }
        };
        let mut ending = capacity.clone();
        let stay = async {
            if shard != Shard::HOME && self.role == MemberKind::Scheduler {
                self.bind(shard).await?;
            }
            loop {
                let current = Some(*capacity.borrow_and_update());
                let mut joined = frontier.try_once(beat(current)).await?;
                if joined != Some(true) {
                    set_health(false);
                    joined = Some(frontier.insist(beat(current)).await?);
                }
                if joined == Some(false) {
                    self.bind(shard).await?;
                } else if self.role == MemberKind::Scheduler && self.services.settings.is_fleet() {
                    self.reclaim_settings(shard).await?;
                }
                set_health(true);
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
