//! A fleet's orders are a numbered log in the store, and Redis holds only what follows from it.
//!
//! An order is appended under the next number, which only one writer can take, and is then applied. A Redis
//! that has restarted, or is found empty, serves nothing until it has applied the entries that it lacks.

use futures_util::future::join_all;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use mosey_frontier::limits::{CHUNK, RECHECK};
use mosey_frontier::steps::{
    ApplyOrders, DomainSet, EndRestore, ListDomains, OrderState, ReadKeys, ReadOrderState,
};
use mosey_frontier::{Frontier, Outage};
use mosey_model::orders::{OrderEntry, Orders};
use mosey_model::{Fault, Shard, Time};
use mosey_runtime::Services;
use tokio::time::Instant;

/// For an entry whose writer died before it could apply it.
const LOOK_EVERY: Duration = Duration::from_secs(5);
const READ_AT_ONCE: usize = 16;

/// Appends the entry that `make` computes from what Redis has, and applies it. `make` is given Redis's time,
/// and is called again if another order comes between.
pub(super) async fn append<F, E>(services: &Services, make: impl Fn(Time) -> F) -> Result<(), E>
where
    F: Future<Output = Result<OrderEntry, E>>,
    E: From<Fault>,
{
    let Services { settings, frontier, store, .. } = services;
    services.bind(Shard::HOME, None).await?;
    loop {
        let before = catch_up(services, Shard::HOME).await?;
        let entry = make(before.now).await;
        let after = frontier.run(ReadOrderState {}).await?;
        let is_unchanged = OrderState { now: before.now, ..after } == before;
        if is_unchanged && store.append_order(&settings.namespace, before.applied + 1, entry?).await? {
            break;
        }
    }
    if let Err(fault) = catch_up_everywhere(services).await {
        tracing::warn!("the order is stored, and takes effect when a scheduler can apply it: {fault}");
    }
    Ok(())
}

/// For a command that shows orders, and may run while no scheduler does.
pub async fn restore_if_behind(services: &Services) -> Result<(), Fault> {
    let Services { settings, frontier, store, .. } = services;
    if !settings.is_fleet() {
        return Ok(());
    }
    let state = frontier.run(ReadOrderState {}).await?;
    let layout = frontier.layout().await?;
    let may_be_behind = !state.is_restored || layout.is_split();
    // Restoring raises the format, and a command that only looks must not stop a fleet that has the old one.
    if !may_be_behind
        || state.predates_log
        || !store.has_served(&settings.namespace, layout, Shard::HOME).await?
    {
        return Ok(());
    }
    if !state.is_restored {
        services.bind(Shard::HOME, None).await?;
        catch_up(services, Shard::HOME).await?;
    }
    if layout.is_split() {
        // A shard that is down is named where its domains are missed.
        let _ = catch_up_everywhere(services).await;
    }
    Ok(())
}

/// The home shard goes first, since only it adds to the log.
async fn catch_up_everywhere(services: &Services) -> Result<(), Fault> {
    catch_up(services, Shard::HOME).await?;
    let others = services.frontier.layout().await?.all().skip(1).map(|shard| async move {
        if services.frontier.shard(shard).run(ReadOrderState {}).await?.epoch.is_none() {
            services.bind(shard, None).await?;
        }
        catch_up(services, shard).await.map(drop)
    });
    join_all(others).await.into_iter().collect()
}

/// Keeps a shard in step with the log for as long as the scheduler runs.
pub(crate) async fn follow(services: &Services, shard: Shard) -> Result<(), Fault> {
    let outage = Outage::of("Redis and the store, to apply the orders");
    let mut last_look = Instant::now();
    loop {
        tokio::time::sleep(RECHECK).await;
        let state = services.frontier.shard(shard).insist(ReadOrderState {}).await?;
        // With no epoch, the scheduler has yet to bind the namespace again.
        if state.epoch.is_some() && (!state.is_restored || last_look.elapsed() >= LOOK_EVERY) {
            last_look = Instant::now();
            outage.sift(catch_up(services, shard).await)?;
        }
    }
}

/// Returns once the shard has applied every entry.
pub(crate) async fn catch_up(services: &Services, shard: Shard) -> Result<OrderState, Fault> {
    let Services { settings, frontier, store, .. } = services;
    let frontier = &frontier.shard(shard);
    loop {
        let state = frontier.run(ReadOrderState {}).await?;
        let epoch = state.epoch.ok_or_else(|| Fault::Unavailable("Redis has just lost its data".into()))?;
        if !state.is_restored {
            restore(services, shard, epoch, state.applied).await?;
            continue;
        }
        let next = state.applied + 1;
        if let Some(entry) = store.order_entry(&settings.namespace, next).await? {
            apply(frontier, shard, epoch, state.applied, next, entry).await?;
        } else if state.applied == 0
            || shard != Shard::HOME
            || store.order_entry(&settings.namespace, state.applied).await?.is_some()
        {
            return Ok(state);
        } else {
            // The store is an old backup.
            require_store(services).await?;
            store.append_order(&settings.namespace, next, snapshot(frontier).await?).await?;
        }
    }
}

/// A store that has gone, as an unmounted disk has, would look like an empty log.
async fn require_store(services: &Services) -> Result<(), Fault> {
    services.check_store().await.map_err(|fault| Fault::Unavailable(fault.to_string()))
}

/// Gives up without an error if Redis restarts meanwhile.
async fn restore(services: &Services, shard: Shard, epoch: Time, mut applied: u64) -> Result<(), Fault> {
    let Services { settings, frontier, store, .. } = services;
    let (frontier, namespace) = (&frontier.shard(shard), &settings.namespace);
    require_store(services).await?;
    let mut numbers = store.order_numbers(namespace).await?;
    if shard == Shard::HOME && numbers.last().is_none_or(|last| *last < applied) {
        // Redis has orders that the log lacks: they are older than the log, or the store is an old backup.
        let in_redis = snapshot(frontier).await?;
        if !in_redis.is_empty() {
            store.append_order(namespace, applied + 1, in_redis).await?;
            numbers.push(applied + 1);
        }
    }
    numbers.retain(|number| *number > applied);
    let read = |number| async move { Ok::<_, Fault>((number, store.order_entry(namespace, number).await?)) };
    let mut entries = stream::iter(numbers).map(read).buffered(READ_AT_ONCE);
    while let Some((number, entry)) = entries.try_next().await? {
        let Some(entry) = entry.filter(|entry| number == applied + 1 || entry.is_snapshot) else {
            return Err(Fault::Fatal(format!(
                "order {} is missing from orders/{namespace} in the store, and may be a block or a revoked key: \
                 restore that file from a backup",
                applied + 1
            )));
        };
        if !apply(frontier, shard, epoch, applied, number, entry).await? {
            return Ok(());
        }
        applied = number;
    }
    frontier.run(EndRestore { epoch }).await
}

/// In steps of bounded size, the last of which counts the entry as applied.
async fn apply(
    frontier: &Frontier,
    shard: Shard,
    epoch: Time,
    after: u64,
    number: u64,
    mut rest: OrderEntry,
) -> Result<bool, Fault> {
    fn chunk<T>(items: &mut Vec<T>) -> Vec<T> {
        items.split_off(items.len().saturating_sub(CHUNK as usize))
    }
    let mut of_others = Vec::new();
    if shard != Shard::HOME {
        let layout = frontier.layout().await?;
        rest.keys.clear();
        of_others.extend(rest.domains.extract_if(.., |(domain, _)| layout.shard_of(domain) != shard));
        // Only an address's pause or block reaches other domains.
        for (_, orders) in of_others.iter_mut().filter(|(domain, _)| !domain.is_address()) {
            *orders = Orders { limits: orders.limits, ..Orders::default() };
        }
    }
    loop {
        let entry =
            OrderEntry { domains: chunk(&mut rest.domains), keys: chunk(&mut rest.keys), is_snapshot: false };
        let elsewhere = chunk(&mut of_others);
        let is_last = rest.is_empty() && of_others.is_empty();
        let upto = if is_last { number } else { after };
        let is_applied = frontier.run(ApplyOrders { epoch, after, upto, entry, elsewhere }).await?;
        if is_last || !is_applied {
            return Ok(is_applied);
        }
    }
}

async fn snapshot(frontier: &Frontier) -> Result<OrderEntry, Fault> {
    let mut all = OrderEntry { is_snapshot: true, ..OrderEntry::default() };
    loop {
        let reports =
            frontier.run(ListDomains { which: DomainSet::Ordered, from: all.domains.len() as u64 }).await?;
        if reports.is_empty() {
            break;
        }
        all.domains.extend(reports.into_iter().map(|report| (report.domain, report.orders)));
    }
    loop {
        // The least name that sorts after the last.
        let from = all.keys.last().map(|key| format!("{}\0", key.name)).unwrap_or_default();
        let keys = frontier.run(ReadKeys { from, count: CHUNK }).await?;
        if keys.is_empty() {
            return Ok(all);
        }
        all.keys.extend(keys);
    }
}
