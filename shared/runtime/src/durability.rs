//! Refuses a Redis that is set up to lose data.

use futures_util::future::join_all;
use mosey_frontier::steps::{Durability, ReadDurability};
use mosey_model::{Fault, Shard};

use crate::services::Services;

impl Services {
    /// For whatever gives Redis work to keep.
    pub async fn check_durability(&self) -> Result<(), Fault> {
        let Some(address) = self.settings.redis.as_ref().filter(|_| !self.settings.redis_may_lose_data)
        else {
            return Ok(());
        };
        // A second try for a connection that was cut. More would hide a wrong address.
        let read = |shard| async move {
            let frontier = self.frontier.shard(shard);
            match frontier.run(ReadDurability {}).await {
                Err(Fault::Unavailable(_)) => frontier.run(ReadDurability {}).await,
                read => read,
            }
        };
        let mut found = objections(read(Shard::HOME).await?.as_ref());
        for read in join_all(self.frontier.layout().await?.all().skip(1).map(read)).await {
            match read {
                Ok(durability) if found.is_empty() => found = objections(durability.as_ref()),
                // A shard that is down stops only its own domains.
                Ok(_) | Err(Fault::Unavailable(_)) => {}
                Err(fault) => return Err(fault),
            }
        }
        match found.join(" ") {
            none if none.is_empty() => Ok(()),
            objections => Err(Fault::Fatal(format!(
                "Redis at {address} may lose jobs. {objections} To accept the risk, set `redis_may_lose_data = true`"
            ))),
        }
    }
}

fn objections(durability: Option<&Durability>) -> Vec<String> {
    let Some(Durability { eviction_policy, has_append_only_file, replicas }) = durability else {
        return vec![
            "It refuses INFO, so mosey cannot notice a restart: run `redis-cli ACL SETUSER USER +info`."
                .into(),
        ];
    };
    let mend =
        |setting| format!("run `redis-cli CONFIG SET {setting}`, and put `{setting}` in its redis.conf.");
    let mut objections = Vec::new();
    if !has_append_only_file && *replicas == 0 {
        objections.push(format!("It has no append-only file and no replica: {}", mend("appendonly yes")));
    }
    if eviction_policy != "noeviction" {
        objections
            .push(format!("It evicts keys by {eviction_policy}: {}", mend("maxmemory-policy noeviction")));
    }
    objections
}
